"""A case's length and prompt schedule in a generator's own units and file format."""

import csv
import io
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from streamav_utils.cases import Case
from streamav_utils.rollouts import ChunkLayout

Format = Literal["lines", "jsonl", "infinity-rope", "helios-csv"]
SUFFIXES = {"lines": "txt", "jsonl": "jsonl", "infinity-rope": "txt", "helios-csv": "csv"}


@dataclass(frozen=True)
class Schedule:
    """The whole chunks that cover a case, and how many of them precede each switch."""

    grid: ChunkLayout
    fps: float
    chunks: int
    switches: tuple[int, ...]

    def frames(self, chunks: int) -> int:
        return self.grid.first + (chunks - 1) * self.grid.next

    @property
    def switches_s(self) -> tuple[float, ...]:
        return tuple(self.frames(chunks) / self.fps for chunks in self.switches)

    @property
    def lengths(self) -> list[int]:
        """Chunks under each prompt."""
        return [end - start for start, end in pairwise((0, *self.switches, self.chunks))]

    @property
    def chunks_per_row(self) -> int:
        """Helios gives every row of its table the same number of chunks."""
        return math.gcd(*self.switches, self.chunks)


def schedule(case: Case, grid: ChunkLayout, style: Format | None) -> Schedule:
    """Each switch goes to the chunk boundary nearest to its time."""
    assert case.duration_s is not None and grid.fps is not None
    fps = grid.fps

    def chunks_until(time_s: float) -> float:
        return 1 + (time_s * fps - grid.first) / grid.next

    chunks = max(1, math.ceil(chunks_until(case.duration_s) - 1e-9))
    exact = [chunks_until(update.start_s) for update in case.updates]
    switches = [round(place) for place in exact]
    if style == "helios-csv" and switches:
        # One row a prompt is the documented use, and is kept while no switch is a whole chunk off.
        even = [switches[0] * number for number in range(1, len(switches) + 1)]
        if even[-1] < chunks and all(abs(a - b) < 1 for a, b in zip(even, exact, strict=True)):
            switches = even
        if (spare := -chunks % (math.gcd(*switches) or 1)) <= 2:
            chunks += spare
    return Schedule(grid, fps, chunks, tuple(switches))


def prompt_file(style: Format, prompts: Sequence[str], plan: Schedule) -> str:
    texts = [one_line(prompt) for prompt in prompts]
    if style == "lines":
        return texts[0] + "\n"
    if style == "jsonl":
        return json.dumps({"prompts": texts}, ensure_ascii=False) + "\n"
    if style == "infinity-rope":
        # It counts every chunk, the first too, as a whole one.
        seconds = [count * plan.grid.next / plan.fps for count in plan.lengths]
        return " | ".join(f"{_untagged(t)}[{s:.10g}s]" for t, s in zip(texts, seconds, strict=True)) + "\n"
    rows = [
        t for t, count in zip(texts, plan.lengths, strict=True) for _ in range(count // plan.chunks_per_row)
    ]
    return csv_text([("id", "prompt_index", "prompt"), *((0, n, text) for n, text in enumerate(rows))])


def one_line(text: str) -> str:
    return " ".join(text.split())


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """CSV for a program to read: no cell is altered for a spreadsheet's sake."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _untagged(text: str) -> str:
    """To Infinity-RoPE, `;` starts subtitles, `|` a prompt, `#` asks for a cut and `[5s]` is a length."""
    return one_line(text.translate(str.maketrans(";|#[]", ",/ ()")))

"""The streaming protocol, and the harness that records a generator which follows it."""

import math
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from streamav_utils.cases import Case
from streamav_utils.errors import InputError
from streamav_utils.files import atomic
from streamav_utils.media import VideoWriter
from streamav_utils.rollouts import Runtime
from streamav_utils.timeline import PAPER_DURATION_S, TOLERANCE_S

REFERENCES = ("reference_image", "reference_video")


@dataclass(frozen=True)
class Chunk:
    """The next frames and sound of a stream. They are decoded and on the CPU, so their time is fully counted.

    `frames` is (frames, height, width, 3) uint8 RGB, with even sides. `sound` is (samples,) or
    (channels, samples) floats in [-1, 1], mono or stereo; it continues the previous chunk's sound.
    """

    frames: np.ndarray
    sound: np.ndarray | None = None


class StreamingGenerator(Protocol):
    """A loaded model that streams a video in chunks. One that makes sound also has `sample_rate`.

    For a case with a `reference_image` or `reference_video`, `stream` gets its path by that keyword;
    it yields only what follows a reference video.
    """

    fps: float

    def stream(self, prompt: str, seed: int) -> Iterator[Chunk]:
        """Begin a new rollout, and yield its chunks for as long as they are asked for."""

    def update(self, prompt: str) -> None:
        """Follow a new prompt from the next chunk on. Called only between chunks."""


@dataclass(frozen=True)
class Recording:
    """What was measured while a video was made. `switches_s` is when each update was handed over."""

    runtime: Runtime | None = None
    boundaries_s: tuple[float, ...] | None = None
    switches_s: tuple[float, ...] | None = None


def references(case: Case) -> dict[str, Path]:
    """Return the paths of a case's `reference_image` and `reference_video`, where it has them."""
    given = {name: case.taxonomy[name] for name in REFERENCES if case.taxonomy.get(name)}
    return {name: Path(str(path)).expanduser().resolve() for name, path in given.items()}


def record(generator: StreamingGenerator, case: Case, path: str | Path, *, seed: int = 0) -> Recording:
    """Stream one case (180 s unless it states its length) into an MP4.

    An update is handed over at the first chunk boundary at or after its time. The clock runs only
    inside the generator's own calls, so loading the model and encoding the file are not counted.
    The last chunk is cut to the case's length in the file, and counted whole in the frame rate.
    """
    fps, rate = float(generator.fps), int(getattr(generator, "sample_rate", None) or 0)
    duration_s = case.duration_s or PAPER_DURATION_S
    wanted = math.ceil(duration_s * fps - 1e-6)
    waiting = list(case.updates)
    if case.prompt is None:
        raise InputError(f"case {case.case_id} has no prompt")
    if waiting and not hasattr(generator, "update"):
        raise InputError(f"case {case.case_id} switches prompts, and the generator has no `update` method")
    starts: list[float] = []
    switches: list[float] = []
    made, heard, first_s = 0, 0, 0.0
    with atomic(Path(path)) as scratch, ExitStack() as stack:
        began = time.perf_counter()
        chunks = iter(generator.stream(case.prompt, seed, **references(case)))
        spent_s = time.perf_counter() - began
        if hasattr(chunks, "close"):
            stack.callback(chunks.close)
        while made < wanted:
            began = time.perf_counter()
            while waiting and waiting[0].start_s <= made / fps + 1e-9:
                generator.update(waiting.pop(0).prompt)
                switches.append(made / fps)
            chunk = next(chunks, None)
            if chunk is None:
                break
            frames, sound = _arrays(chunk, rate)
            spent_s += time.perf_counter() - began
            shape = (frames.shape[2], frames.shape[1]), 0 if sound is None else len(sound)
            if not made:
                first_s, first_shape = spent_s, shape
                writer = stack.enter_context(VideoWriter(scratch, shape[0], fps, rate, shape[1]))
            if shape != first_shape:
                raise InputError(
                    f"every chunk must have the first one's frame size and number of sound channels, "
                    f"{first_shape}; chunk {len(starts)} has {shape}"
                )
            writer.add_frames(frames[: wanted - made])
            if sound is not None:
                heard += sound.shape[1]
                writer.add_sound(sound[:, : max(0, round(wanted / fps * rate) - writer.samples)])
            starts.append(made / fps)
            made += len(frames)
        if not made or made / fps < duration_s - TOLERANCE_S:
            raise InputError(f"the stream ended after {made / fps:.2f} s of {duration_s:g} s")
        if first_shape[1] and abs(heard / rate - made / fps) > TOLERANCE_S:
            raise InputError(
                f"{heard / rate:.2f} s of sound came with {made / fps:.2f} s of video; "
                "check the generator's `sample_rate` and `fps`"
            )
    return Recording(Runtime(made, spent_s, first_s), tuple(starts[1:]), tuple(switches))


def _arrays(chunk: Chunk, rate: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return a chunk's frames and sound. Raises `InputError` if either has the wrong form."""
    if not isinstance(chunk, Chunk):
        raise InputError(f"the stream must yield Chunk(frames, sound), not {type(chunk).__name__}")
    frames = np.asarray(chunk.frames)
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        raise InputError(
            f"a chunk's frames must be (frames, height, width, 3) uint8, not {frames.shape} {frames.dtype}"
        )
    if frames.shape[1] % 2 or frames.shape[2] % 2:
        raise InputError(f"H.264 needs an even width and height, not {frames.shape[2]}x{frames.shape[1]}")
    if chunk.sound is None:
        return frames, None
    sound = np.atleast_2d(np.asarray(chunk.sound))
    if not rate:
        raise InputError("the generator yields sound, so it needs a `sample_rate`")
    if sound.dtype.kind != "f" or sound.ndim != 2 or len(sound) not in (1, 2):
        raise InputError(
            f"a chunk's sound must be (1 or 2 channels, samples) floats, not {sound.shape} {sound.dtype}"
        )
    if not np.isfinite(sound).all():
        raise InputError("a chunk's sound holds NaN or infinity")
    return frames, sound.astype(np.float32)

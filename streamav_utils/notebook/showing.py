"""What the metric notebooks share for showing a metric's source and its scores."""

import ast
import inspect
import json
import sys
import textwrap
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import groupby
from types import ModuleType
from typing import TYPE_CHECKING, Any

from streamav_utils.errors import MediaError
from streamav_utils.timeline import Span

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from streamav_utils.media import MediaInfo
    from streamav_utils.notebook.system_run import SystemRun
    from streamav_utils.rollouts import Rollout

_LINE_LENGTH = 110
# The curves to draw, with their labels, of the metrics whose one curve does not have their own name.
_CURVES = {
    "SC": {"SC": "within clips", "SC-slow": "across clips"},
    "BC": {"BC": "within clips", "BC-slow": "across clips"},
    "Motion": {"motion": ""},
}


def show_source(*functions: Callable[..., Any]) -> None:
    """Display the source of some of the package's functions or metrics, as `source_text` gives it."""
    from IPython.display import display

    # Jupyter highlights a fenced block in the reader's theme. nbval compares only the plain text.
    names = ", ".join(inspect.unwrap(function).__name__ for function in functions)
    fenced = f"````python\n{source_text(*functions)}\n````"
    display({"text/markdown": fenced, "text/plain": f"The source of {names}"}, raw=True)


def source_text(*functions: Callable[..., Any]) -> str:
    """Return the source of some functions under the names of their files.

    If a metric is among them, each file's part begins with the imports that a copy of it needs.
    """
    plain = [inspect.unwrap(function) for function in functions]
    has_metric = any(hasattr(function, "options") for function in functions)
    parts = []
    for module, group in groupby(plain, key=lambda function: sys.modules[function.__module__]):
        code = "\n\n".join(textwrap.dedent(inspect.getsource(function)) for function in group)
        imports = _imports(code, module, {function.__name__ for function in plain}) if has_metric else []
        heading = "\n".join([f"# {module.__name__.replace('.', '/')}.py", *imports])
        parts.append(f"{heading}\n\n{code}")
    return "\n\n".join(parts).rstrip()


def _imports(code: str, module: ModuleType, shown: set[str]) -> list[str]:
    """Return the statements that import what some code takes from its module, apart from what is `shown`."""
    used = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    taken = {name: vars(module)[name] for name in sorted((used - shown) & vars(module).keys())}
    libraries = {name: value.__name__ for name, value in taken.items() if inspect.ismodule(value)}
    lines = [
        f"import {full}" if full == name else f"import {full} as {name}" for name, full in libraries.items()
    ]
    if others := ", ".join(name for name in taken if name not in libraries):
        line = f"from {module.__name__} import {others}"
        wrapped = textwrap.indent(textwrap.fill(others, _LINE_LENGTH - 4), "    ")
        lines.append(line if len(line) <= _LINE_LENGTH else f"from {module.__name__} import (\n{wrapped}\n)")
    return lines


def filmstrip(ax: "Axes", media: "MediaInfo", span: Span, count: int = 8) -> None:
    """Draw evenly spaced frames on a time axis, each centred on its own time."""
    import numpy as np

    from streamav_utils.media import pictures_at

    times = span.start_s + (np.arange(count) + 0.5) * span.duration_s / count
    frames = pictures_at(media, times, media.scaled(width=128))
    ax.imshow(np.hstack(list(frames)), extent=(span.start_s, span.end_s, 0, 1), aspect="auto")
    ax.set(yticks=[])
    ax.grid(False)


def draw_worst(run: "SystemRun", names: Sequence[str]) -> "Rollout | None":
    """Draw the rollout that does worst on the first of these metrics to have a value, and return it.

    Its frames are above a panel for each of the metrics. If none has a value, this says why and returns None.
    """
    import matplotlib.pyplot as plt

    if not (found := run.worst(names)):
        print("There is no rollout to draw.", run.why_unscored(names), sep="\n")
        return None
    rollout, why = found
    rows, curves = run.scores(rollout, names), run.series(rollout)
    drawn = [name for name in names if name in rows["metric"].to_numpy()]
    whole = Span(0, rows["end_s"].max())
    size, spacing = (10, 1.1 + 1.1 * len(drawn)), {"hspace": 0.15, "left": 0.08, "right": 0.98}
    _, (film, *panels) = plt.subplots(1 + len(drawn), figsize=size, sharex=True, gridspec_kw=spacing)
    with suppress(MediaError):  # stored scores outlive their video
        whole = run.timeline(rollout).whole
        filmstrip(film, run.media(rollout), whole)
    film.set(title=f"{rollout.model_id}, {rollout.case.case_id}: {why}", xlim=whole)
    for ax, name in zip(panels, drawn, strict=True):
        _draw_metric(ax, name, rows[rows["metric"] == name], curves)
        for update in rollout.case.updates:
            ax.axvline(update.start_s, color="0.2", linestyle=":", linewidth=1)
    panels[-1].set(xlabel="time (s)")
    plt.show()
    return rollout


def _draw_metric(ax: "Axes", name: str, parts: "pd.DataFrame", curves: "pd.DataFrame") -> None:
    """Draw a bar for each of a metric's scored parts, over the curves that its values come from."""
    signals = _CURVES.get(name, {name: ""})
    for (signal, label), colour in zip(signals.items(), ("0.55", "C2"), strict=False):
        curve = curves[curves["signal"] == signal]
        for part in parts.itertuples():
            inside = curve[curve["time_s"].between(part.start_s, part.end_s, inclusive="left")]
            ax.plot(inside["time_s"], inside["value"], ".-", color=colour, linewidth=1, label=label)
    if len(signals) > 1:
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1))
    if name == "UpdateSeen":  # its value is always 1, and its curve is on another scale
        ax.set(ylabel="gain of a\nseen update")
    else:
        colours = ["C1" if flag else "C0" for flag in parts["flag"]]
        ax.hlines(parts["value"], parts["start_s"], parts["end_s"], colours, linewidth=3)
        ax.set(ylabel=name)
    ax.margins(y=0.2)


def show_verdicts(run: "SystemRun", rollout: "Rollout | None", name: str) -> None:
    """Print what the judge was asked and what it replied, for a rollout's worst part on a metric."""
    from streamav_utils.judge.review import records, request_text

    if rollout is None:
        return
    if (rows := run.scores(rollout, [name])).empty:
        print(run.why_unscored([name]) or f"{name} has no value for this rollout.")
        return
    worst = rows.loc[[(rows["value"] * run.scorer.table[name].sign).idxmin()]]
    for record in records(worst, run.verdicts(rollout), name):
        reply = json.dumps(record["verdict"], indent=1, ensure_ascii=False)
        print(request_text(record), f"The judge replied: {reply}", sep="\n\n")

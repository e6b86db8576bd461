"""What the metric notebooks share for showing a score."""

import ast
import inspect
import os
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from types import ModuleType
from typing import TYPE_CHECKING, Any

from streamav_utils.cases import Track
from streamav_utils.messages import for_notebook, no_judge
from streamav_utils.timeline import Span

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from streamav_utils.media import MediaInfo
    from streamav_utils.notebook.system_run import SystemRun

_LINE_LENGTH = 110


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


def beside(
    run: "SystemRun", observations: "pd.DataFrame", same: Mapping[str, Any], *variants: Any
) -> "pd.DataFrame":
    """Return one rollout's stored values beside those of `@metric` functions: a column each, and a row for each part.

    `same` maps built-in metrics to functions that must give their values, or to None. The rollout is the first
    with a value of the first of them. Nothing is stored, and nothing is scored in the notebooks of a batch.

    >>> beside(run, observations, {"TextAlign": MyTextAlign}, WorstSentence)  # doctest: +SKIP
    """
    import pandas as pd

    from streamav_utils.scoring.run import STORED_ONLY

    rows = observations[observations["metric"].isin(same) & (observations["status"] == "computed")]
    first = rows[rows["metric"] == next(iter(same))][["case_id", "seed"]].head(1)
    stored = rows.merge(first).pivot(index="part", columns="metric", values="value")
    if stored.empty or os.environ.get(STORED_ONLY):
        print("The functions above run in Jupyter or papermill, where a rollout has these scores.")
        return stored
    rollouts = [one for one in run.rollouts if [one.case.case_id, one.seed] == first.iloc[0].tolist()]
    functions = [*filter(None, same.values()), *variants]
    (done,) = run.scorer.with_functions(functions, []).evaluate(rollouts, [one.name for one in functions])
    own = done.observations[done.observations["part"].isin(stored.index)]
    if len(failed := own[own["status"] == "evaluator_failure"]):
        print(*failed["metric"].str.cat(failed["reason"], ": ").unique(), sep="\n", file=sys.stderr)
    table = stored.join(own.pivot(index="part", columns="metric", values="value"))
    for name, function in same.items():
        known = table.dropna(subset=name) if function and name in table else table[:0]
        if len(known) and not (known[name] - known[function.name]).abs().lt(1e-3).all():
            raise AssertionError(f"{function.name} no longer gives {name}: pass it as a variant\n{known}")
    return table.loc[pd.unique(rows.merge(first)["part"])]


def why_unscored(run: "SystemRun", names: Sequence[str], track: Track | None = None) -> str:
    """Return why these metrics have no value on a run's rollouts of a track: a line for each cause.

    >>> print(why_unscored(run, ["SC", "VA-D"], "progressive"))  # doctest: +SKIP
    SC: not asked for; name it in `metrics`
    VA-D: drift needs two intervals, and 30 s holds one; try `interval=5`
    """
    if track and all(rollout.case.track != track for rollout in run.rollouts):
        hint = (
            "has no prompt switch"
            if track == "progressive"
            else "has prompt switches: see `cases` and `switch_at`"
        )
        return f"{run.system.name} has no {track} rollout, which is one that {hint}."
    rows = run.observations(names)
    rows = rows[rows["track"] == track] if track else rows
    causes: dict[str, list[str]] = {}
    for name in names:
        own = rows[rows["metric"] == name]
        if own.empty and run.scorer.table[name].judged and not run.scorer.profile.judge:
            causes.setdefault(no_judge(run.scorer.profile.name), []).append(name)
        elif own.empty:
            causes.setdefault("not asked for; name it in `metrics`", []).append(name)
        elif not own["status"].eq("computed").any():
            causes.setdefault(for_notebook(own["reason"].mode()[0]), []).append(name)
    return "\n".join(f"{', '.join(metrics)}: {cause}" for cause, metrics in causes.items())


def filmstrip(ax: "Axes", media: "MediaInfo", span: Span, count: int = 8) -> None:
    """Draw evenly spaced frames on a time axis, each centred on its own time."""
    import numpy as np

    from streamav_utils.media import Frames, read

    times = span.start_s + (np.arange(count) + 0.5) * span.duration_s / count
    (frames,) = read(media, Frames(tuple(media.nearest(times)), media.scaled(width=128)))
    ax.imshow(np.hstack(frames), extent=(span.start_s, span.end_s, 0, 1), aspect="auto")
    ax.set(yticks=[])
    ax.grid(False)

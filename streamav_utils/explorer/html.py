"""The widget's HTML. Media travels inside it, so a remote server needs no file route or open port."""

import io
import json
import mimetypes
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from streamav_utils.errors import MediaError, Status
from streamav_utils.explorer import footage
from streamav_utils.explorer.timeline import LEFT, RIGHT
from streamav_utils.explorer.view import RolloutView
from streamav_utils.files import as_base64
from streamav_utils.messages import for_notebook
from streamav_utils.timeline import Span

_DPI = 140
_LARGEST_DOWNLOAD = 25_000_000
_TEMPLATES = Path(__file__).with_name("templates")
_JINJA = jinja2.Environment(loader=jinja2.FileSystemLoader(_TEMPLATES), autoescape=True, trim_blocks=True)
# Their results go through `str`, since markup would escape whatever is added to it.
_MACROS: Any = _JINJA.get_template("panel.html").module


def assets() -> str:
    style, script = ((_TEMPLATES / name).read_text("utf-8") for name in ("panel.css", "panel.js"))
    return str(_MACROS.assets(style, script))


def note(text: str, warning: bool = False) -> str:
    return str(_MACROS.note(text, warning)) if text else ""


def events(rows: pd.DataFrame, chosen: int | None, name_systems: bool, empty: str) -> str:
    return str(_MACROS.events(rows.to_dict("records"), chosen, name_systems, empty))


def chips(names: Sequence[str]) -> str:
    return str(_MACROS.chips(names))


def timeline(figure: Figure, name: str, span: Span) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="jpeg", dpi=_DPI, pil_kwargs={"quality": 85, "subsampling": 0})
    return str(_MACROS.timeline(as_base64(image.getvalue()), name, span, LEFT, RIGHT))


def players(views: Sequence[RolloutView], span: Span, heard: int = 0, autoplay: bool = False) -> str:
    with ThreadPoolExecutor() as pool:
        items = list(pool.map(partial(_player, span=span), views))
    return str(_MACROS.players(items, *span, heard, autoplay))


def _player(view: RolloutView, span: Span) -> dict[str, Any]:
    """Return a player's `name`, `video` and `warning`. Either of the last two may be empty."""
    item: dict[str, Any] = {"name": view.name, "warning": view.warning, "video": ""}
    if view.media is None:
        return item
    if span.start_s > view.media.frame_times[-1]:
        return item | {"warning": f"it ends at {view.duration_s:.1f} s"}
    try:
        return item | {"video": as_base64(footage.player_clip(view.media, span)), "audio": view.media.audio}
    except MediaError as error:
        return item | {"warning": str(error)}


def texts(views: Sequence[RolloutView], span: Span) -> str:
    """Prompts, transcripts and reasons. Those that overlap the excerpt are marked, and the judge's put first."""
    prompts = [_line(prompt.span, span, [prompt.name], prompt.text) for prompt in views[0].prompts]
    items = [
        {
            "name": view.name,
            "transcripts": _transcripts(view, span),
            "reasons": _reasons(view, span),
            "flagged": _remarks(view.observations[view.observations["flag"] != ""], "flag"),
            "unscored": _remarks(view.observations[view.observations["status"] != Status.COMPUTED], "status"),
        }
        for view in views
    ]
    return str(_MACROS.texts(prompts, items))


def _line(when: Span, excerpt: Span, cells: list[str], text: str) -> dict[str, Any]:
    times = "" if pd.isna(when.duration_s) else f"{round(when.start_s, 1):g}–{round(when.end_s, 1):g} s"
    now = when.start_s < excerpt.end_s and when.end_s > excerpt.start_s
    return {"cells": [times, *cells], "text": text, "now": now}


def _transcripts(view: RolloutView, span: Span) -> list[dict[str, Any]]:
    lines = []
    for row in view.observations.itertuples():
        detail, when = view.details[row.metric, row.part], Span(row.start_s, row.end_s)
        for key, label in (("script", "asked for"), ("transcript", f"heard ({row.metric} {row.value:.3g})")):
            if "transcript" in detail and key in detail:
                lines.append(_line(when, span, [label], str(detail[key] or "(no speech)")))
    return lines


def _reasons(view: RolloutView, span: Span) -> list[dict[str, Any]]:
    flags, lines = view.observations.groupby(["metric", "part"])["flag"].first(), []
    for row in view.reasons.itertuples():
        cited = view.details[row.metric, row.part].get("verdicts", ())
        stored = [view.verdicts[key].get("verdict") for key in cited if key in view.verdicts]
        flag = flags[row.metric, row.part].replace("_", " ")
        value = f"{row.value:.3g} ({flag})" if flag else f"{row.value:.3g}"
        line = _line(Span(row.start_s, row.end_s), span, [row.metric, value], row.reason)
        lines.append(line | {"replies": [json.dumps(one, indent=1, ensure_ascii=False) for one in stored]})
    return sorted(lines, key=lambda line: not line["now"])


def _remarks(rows: pd.DataFrame, column: str) -> list[dict[str, Any]]:
    return [
        {"cells": [code.replace("_", " ")], "text": f"{', '.join(names.unique())}: {for_notebook(reason)}"}
        for (code, reason), names in rows.groupby([column, "reason"], sort=False)["metric"]
    ]


def exported(paths: Sequence[Path]) -> str:
    small = {path: as_base64(path.read_bytes()) for path in paths if path.stat().st_size <= _LARGEST_DOWNLOAD}
    files = [{"path": path, "type": mimetypes.guess_type(path)[0], "data": small.get(path)} for path in paths]
    return str(_MACROS.exported(files))

"""The widget's HTML. Media travels inside it, so a remote server needs no file route or open port."""

import base64
import io
import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from matplotlib.figure import Figure

from streamav_utils.errors import MediaError, Status
from streamav_utils.explorer import _footage
from streamav_utils.explorer._timeline import LEFT, RIGHT
from streamav_utils.explorer._view import View
from streamav_utils.timeline import Span

_DPI = 130
_LARGEST_DOWNLOAD = 25_000_000


@cache
def _macros() -> Any:
    loader = jinja2.PackageLoader("streamav_utils.explorer", "_templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    return environment.get_template("panel.html").module


def _encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def style() -> str:
    return str(_macros().style())


def note(text: str, warning: bool = False) -> str:
    return str(_macros().note(text, warning)) if text else ""


def timeline(figure: Figure, name: str, span: Span) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="jpeg", dpi=_DPI, pil_kwargs={"quality": 85, "subsampling": 0})
    return str(_macros().timeline(_encoded(image.getvalue()), name, span, LEFT, RIGHT))


def players(views: Sequence[View], span: Span, autoplay: bool) -> str:
    items = [{"name": view.name, "warning": view.warning, "video": ""} | _video(view, span) for view in views]
    leader = next((item for item in items if item["video"]), None)
    return str(_macros().players([item | {"leads": item is leader} for item in items], *span, autoplay))


def _video(view: View, span: Span) -> dict[str, str]:
    if view.media is None:
        return {}
    if span.start_s > view.media.frame_times[-1]:
        return {"warning": f"it ends at {view.duration_s:.1f} s"}
    try:
        return {"video": _encoded(_footage.excerpt(view.media, span))}
    except MediaError as error:
        return {"warning": str(error)}


def texts(views: Sequence[View], span: Span) -> str:
    """Prompts and reasons, with those that bear on the excerpt marked and the judge's put first."""
    prompts = [_line(prompt.span, span, [prompt.name], prompt.text) for prompt in views[0].prompts]
    items = [{"name": v.name, "reasons": _reasons(v, span), "unscored": _unscored(v)} for v in views]
    return str(_macros().texts(prompts, items))


def _line(when: Span, excerpt: Span, cells: list[str], text: str) -> dict[str, Any]:
    times = "" if pd.isna(when.duration_s) else f"{round(when.start_s, 1):g}–{round(when.end_s, 1):g} s"
    now = when.start_s < excerpt.end_s and when.end_s > excerpt.start_s
    return {"cells": [times, *cells], "text": text, "now": now}


def _reasons(view: View, span: Span) -> list[dict[str, Any]]:
    details = view.observations.reindex(columns=["metric", "part", "detail"]).dropna().to_numpy()
    cited = {
        (metric, part): json.loads(detail or "{}").get("verdicts", ()) for metric, part, detail in details
    }
    lines = []
    for row in view.reasons.itertuples():
        stored = [view.verdicts[key] for key in cited.get((row.metric, row.part), ()) if key in view.verdicts]
        replies = [json.dumps(one.get("verdict"), indent=1, ensure_ascii=False) for one in stored]
        line = _line(Span(row.start_s, row.end_s), span, [row.metric, f"{row.value:.3g}"], row.reason)
        lines.append(line | {"replies": replies})
    return sorted(lines, key=lambda line: not line["now"])


def _unscored(view: View) -> list[dict[str, Any]]:
    rows = view.observations[view.observations["status"] != Status.COMPUTED]
    return [
        {"cells": [status.replace("_", " ")], "text": f"{', '.join(names.unique())}: {reason}"}
        for (status, reason), names in rows.groupby(["status", "reason"], sort=False)["metric"]
    ]


def exported(paths: Sequence[Path]) -> str:
    small = {path: _encoded(path.read_bytes()) for path in paths if path.stat().st_size <= _LARGEST_DOWNLOAD}
    return str(_macros().exported([{"path": path, "data": small.get(path)} for path in paths]))

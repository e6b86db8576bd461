"""The folder that raters open in a browser: one page, and clips under names that say nothing."""

import json
import secrets
from pathlib import Path
from typing import Any

import pandas as pd

from streamav_utils.analysis.study import Study
from streamav_utils.errors import InputError, MediaError
from streamav_utils.files import digest
from streamav_utils.human.design import rating_question, replaced_videos, save_key
from streamav_utils.messages import Progress, some
from streamav_utils.observations import ROLLOUT
from streamav_utils.own_files import OwnFiles

_SWITCH_REACH_S = 2.0


def _rollouts_shown(study: Study, tasks: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `study.cases` whose videos the tasks need."""
    sides = [tasks[[side, "case_id", f"{side}_seed"]].set_axis(ROLLOUT, axis=1) for side in ("left", "right")]
    return pd.concat(sides).drop_duplicates().merge(study.cases, how="left", on=ROLLOUT)


def write_rating_page(study: Study, tasks: pd.DataFrame, folder: str | Path) -> Path:
    """Write `page/` for the raters and, beside it, the key that they must not see and an empty `ratings/`.

    Returns the page's path. Clips that are already there are kept, so an interrupted build resumes.
    """
    folder, rollouts = Path(folder), _rollouts_shown(study, tasks).to_dict("records")
    if missing := [problem for rollout in rollouts for problem in _missing_files(rollout)]:
        raise InputError(*missing)
    if replaced := replaced_videos(study, tasks):
        raise InputError(
            f"the videos of {some(replaced)} have changed since the key was made; choose another study_folder"
        )
    save_key(folder, tasks)
    (folder / "ratings").mkdir(exist_ok=True)
    own_files, salt_file = OwnFiles(folder), folder / "clip-names.json"
    if not salt_file.exists():
        own_files.write(salt_file, json.dumps(secrets.token_hex(16)))
    salt = json.loads(salt_file.read_text(encoding="utf-8"))
    by_name = {}
    for rollout in rollouts:
        whose = tuple(rollout[name] for name in ROLLOUT)
        by_name[whose] = rollout | {
            "clip": f"clips/{digest([salt, *whose, rollout['content_hash']])[:16]}.mp4"
        }
    # In the order of their names, so that the files' dates do not group them by system either.
    in_order = sorted(by_name.values(), key=lambda rollout: rollout["clip"])
    for rollout in Progress(in_order, "clips", unit="clip"):
        if not (folder / "page" / rollout["clip"]).exists():
            with own_files.writing(folder / "page" / rollout["clip"]) as scratch:
                _write_clip(rollout, scratch)
    questions = {name: rating_question(name, study.table) for name in tasks["metric"].unique()}
    shown = []
    for task in tasks.to_dict("records"):
        left, right = (
            by_name[task[side], task["case_id"], task[f"{side}_seed"]] for side in ("left", "right")
        )
        shown.append(_describe(task, questions[task["metric"]].shows, left, right))
    page = folder / "page" / "index.html"
    asked = {name: own._asdict() for name, own in questions.items()}
    content = {"id": digest(list(tasks["task"]))[:12], "questions": asked, "tasks": shown}
    own_files.write(page, _html(content))
    return own_files.place(page)


def _html(content: dict[str, Any]) -> str:
    import jinja2  # Most runs build no page.

    template = Path(__file__).with_name("rating.html").read_text(encoding="utf-8")
    return jinja2.Template(template, autoescape=True).render(study=content)


def _missing_files(rollout: dict[str, Any]) -> list[str]:
    whose = f"{rollout['model_id']}, case {rollout['case_id']}"
    if pd.isna(rollout["video_path"]):
        return [f"{whose}: these results name no video to rate"]
    paths = [rollout[name] for name in ("video_path", "audio_path") if pd.notna(rollout[name])]
    return [
        f"{whose}: {path} is gone; score it again from its new place"
        for path in paths
        if not Path(path).is_file()
    ]


def _write_clip(rollout: dict[str, Any], path: Path) -> None:
    from streamav_utils.media import probe, write_playable

    video, sidecar = rollout["video_path"], rollout["audio_path"]
    try:
        write_playable(probe(video, sidecar if pd.notna(sidecar) else None), path, rollout["scored_s"])
    except MediaError as error:
        raise InputError(f"{video}: could not be copied for rating ({error})") from None


def _describe(
    task: dict[str, Any], shows: str, left: dict[str, Any], right: dict[str, Any]
) -> dict[str, Any]:
    """Return what the page shows for a task: its clips, texts and the stretches to play. No system is named."""
    end = min(left["scored_s"], right["scored_s"])
    updates = json.loads(left["updates"])
    texts = {"P0": ("Prompt", left["prompt"] if pd.notna(left["prompt"]) else "")}
    texts |= {
        own["prompt_id"]: (f"Update at {own['start_s']:g} s", own["prompt"])
        for own in updates
        if own["start_s"] < end
    }
    if task["part"] == "whole":
        interval = left["interval_s"]
        ends = [("Start", 0.0, interval), ("End", end - interval, end)]
        stretches = ends if shows == "ends" else [("Whole clip", 0.0, end)]
    else:
        starts = {"P0": 0.0} | {update["prompt_id"]: update["start_s"] for update in updates}
        windows = {
            name: (start, min(stop, end))
            for (name, start), stop in zip(starts.items(), [*list(starts.values())[1:], end], strict=True)
        }
        place = list(starts).index(task["part"])
        (start, stop), earlier = windows[task["part"]], list(starts)[place - 1]
        texts = dict(list(texts.items())[: place + 1])
        if shows == "source and update":
            earlier = updates[place - 1]["depends_on"]
            texts[earlier] = (f"{texts[earlier][0]}, which this update builds on", texts[earlier][1])
        stretches = {
            "update": [("After the update", start, stop)],
            "switch": [
                ("Across the update", max(0.0, start - _SWITCH_REACH_S), min(end, start + _SWITCH_REACH_S))
            ],
        }.get(shows, [("Earlier", *windows[earlier]), ("After the update", start, stop)])
    return {
        "task": task["task"],
        "metric": task["metric"],
        "clips": [left["clip"], right["clip"]],
        "texts": [text for text in texts.values() if text[1]],
        "stretches": stretches,
    }

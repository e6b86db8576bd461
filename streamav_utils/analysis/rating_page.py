"""The folder that raters open in a browser: one page, and clips under names that say nothing."""

import json
import secrets
import subprocess
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm import tqdm

from streamav_utils._files import atomic, digest, write_json, write_text
from streamav_utils.analysis._pages import render
from streamav_utils.analysis._questions import QUESTIONS
from streamav_utils.analysis._text import some
from streamav_utils.analysis.rating_design import replaced_videos, save_key
from streamav_utils.analysis.study import Study
from streamav_utils.errors import InputError

_SWITCH_REACH_S = 2.0
_ROLLOUT = ["model_id", "case_id", "seed"]


def rollouts_shown(study: Study, tasks: pd.DataFrame) -> pd.DataFrame:
    """The rows of `study.cases` whose videos the tasks need."""
    sides = [
        tasks[[side, "case_id", f"{side}_seed"]].set_axis(_ROLLOUT, axis=1) for side in ("left", "right")
    ]
    return pd.concat(sides).drop_duplicates().merge(study.cases, how="left", on=_ROLLOUT)


def write_rating_page(study: Study, tasks: pd.DataFrame, folder: str | Path) -> Path:
    """Write `page/` for the raters and, beside it, the key that they must not see and an empty `ratings/`.

    Returns the page's path. Clips that are already there are kept, so an interrupted build resumes.
    """
    folder, rollouts = Path(folder), rollouts_shown(study, tasks).to_dict("records")
    if missing := [problem for rollout in rollouts for problem in _missing_files(rollout)]:
        raise InputError(*missing)
    if replaced := replaced_videos(study, tasks):
        raise InputError(
            f"the videos of {some(replaced)} have changed since the key was made; choose another study_folder"
        )
    save_key(folder, tasks)
    (folder / "ratings").mkdir(exist_ok=True)
    salt_file = folder / "clip-names.json"
    if not salt_file.exists():
        write_json(salt_file, secrets.token_hex(16))
    salt = json.loads(salt_file.read_text(encoding="utf-8"))
    by_name = {}
    for rollout in rollouts:
        whose = tuple(rollout[name] for name in _ROLLOUT)
        by_name[whose] = rollout | {
            "clip": f"clips/{digest([salt, *whose, rollout['content_hash']])[:16]}.mp4"
        }
    # In the order of their names, so that the files' dates do not group them by system either.
    for rollout in tqdm(sorted(by_name.values(), key=lambda rollout: rollout["clip"]), "clips", unit="clip"):
        if not (folder / "page" / rollout["clip"]).exists():
            _write_clip(rollout, folder / "page" / rollout["clip"])
    shown = []
    for task in tasks.to_dict("records"):
        left, right = (
            by_name[task[side], task["case_id"], task[f"{side}_seed"]] for side in ("left", "right")
        )
        shown.append(_describe(task, left, right))
    questions = {name: QUESTIONS[name]._asdict() for name in tasks["metric"].unique()}
    page = folder / "page" / "index.html"
    content = {"id": digest(list(tasks["task"]))[:12], "questions": questions, "tasks": shown}
    write_text(page, render("rating.html", study=content))
    return page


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
    """An MP4 that browsers play, without tags. H.264 is copied, so raters see the very pixels scored."""
    import av
    import imageio_ffmpeg

    video, sidecar = rollout["video_path"], rollout["audio_path"]
    try:
        with av.open(f"file:{video}") as container:
            codec = container.streams.video[0].codec_context
            playable = (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
    except (av.FFmpegError, IndexError) as error:
        raise InputError(f"{video}: can no longer be read as a video ({error})") from None
    inputs = ["-i", f"file:{video}", *(["-i", f"file:{sidecar}"] if pd.notna(sidecar) else [])]
    encode = ["libx264", "-crf", "16", "-preset", "veryfast", "-pix_fmt", "yuv420p"]
    encode += ["-vf", "pad=ceil(iw/2)*2:ceil(ih/2)*2"]
    with atomic(path) as scratch:
        command = [imageio_ffmpeg.get_ffmpeg_exe(), "-nostdin", "-v", "error", *inputs]
        command += ["-map", "0:V:0", "-map", "1:a:0" if pd.notna(sidecar) else "0:a:0?"]
        command += ["-c:v", *(["copy"] if playable else encode)]
        command += ["-c:a", "aac", "-b:a", "192k", "-ar", "48000"]
        command += ["-t", str(rollout["scored_s"]), "-map_metadata", "-1", "-map_chapters", "-1"]
        command += ["-movflags", "+faststart", f"file:{scratch}"]
        run = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if run.returncode:
            raise InputError(
                f"{video}: could not be copied for rating: {' '.join(run.stderr.split())[-300:]}"
            )


def _describe(task: dict[str, Any], left: dict[str, Any], right: dict[str, Any]) -> dict[str, Any]:
    """What the page shows for a task: its clips, texts and the stretches to play. No system is named."""
    shows, end = QUESTIONS[task["metric"]].shows, min(left["scored_s"], right["scored_s"])
    prompt = left["prompt"] if pd.notna(left["prompt"]) else ""
    texts = [("Prompt", prompt)]
    if task["part"] == "whole":
        interval = left["interval_s"]
        ends = [("Start", 0.0, interval), ("End", end - interval, end)]
        stretches = ends if shows == "ends" else [("Whole clip", 0.0, end)]
    else:
        updates = json.loads(left["updates"])
        starts = {"P0": 0.0} | {update["prompt_id"]: update["start_s"] for update in updates}
        windows = {
            name: (start, min(stop, end))
            for (name, start), stop in zip(starts.items(), [*list(starts.values())[1:], end], strict=True)
        }
        prompts = {"P0": prompt} | {update["prompt_id"]: update["prompt"] for update in updates}
        (update,) = (update for update in updates if update["prompt_id"] == task["part"])
        (start, stop), earlier = windows[task["part"]], list(starts)[list(starts).index(task["part"]) - 1]
        if shows == "source and update":
            earlier = update["depends_on"]
            texts = [("Earlier prompt", prompts[earlier])]
        texts.append((f"Update at {start:g} s", update["prompt"]))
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
        "texts": [text for text in texts if text[1]],
        "stretches": stretches,
    }

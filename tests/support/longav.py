"""LongAV-Compass cases and folders, and a judge whose every rating differs."""

import json
import shutil

from streamav_utils.longav import load_scripts

RATINGS = {
    **{"motion_naturalness": 5, "subject_integrity": 4, "artifact_control": 2, "visual_quality": 1},
    **{
        "event_order_correctness": 1,
        "coverage_balance": 2,
        "pacing_consistency": 4,
        "cross_event_continuity": 5,
    },
    **{"style_consistency": 5, "visual_appeal": 4, "overall_watchability": 3},
    **{"commercial_completeness": 1, "completeness": 5},
    **{"av_sync": 4, "audio_event_match": 5, "audio_realism": 3, "audio_artifact_control": 1},
    **{"audio_continuity": 5, "ambience_stability": 4, "source_consistency": 3, "volume_stability": 1},
    **{"subject_carryover": 5, "scene_carryover": 3, "action_carryover": 1},
    **{"transition_stability": 2, "first_frame_anchoring": 3},
}
ANSWERS = {"Is it red?": "yes", "Is it round?": "partial", "Is it wet?": "no"}


def verdict(request):
    """`RATINGS` and `ANSWERS`; any other question is answered yes."""
    names = request.schema["properties"]
    if "answers" in names:
        asked = request.context["questions"]
        return {
            "answers": [
                {"id": q["id"], "reason": "Seen.", "answer": ANSWERS.get(q["question"], "yes")} for q in asked
            ]
        }
    if "reason" in names:
        return {name: RATINGS.get(name, name == "deformation") for name in names} | {"reason": "Seen."}
    return None


def asking(server, field):
    return [request for request in server.requests if field in request.schema["properties"]]


def event(time_range, *questions, **fields):
    described = {"visual_description": f"What happens at {time_range}", "audio_expectation": "A hum."}
    return {"time_range": time_range, **described, "questions": [{"question": q} for q in questions]} | fields


def write_json(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(record, ensure_ascii=False), encoding="utf-8")
    return path


def write_case(folder, *events, name="T2AV_001", category="vlog", level="L2", description="A ball rolls."):
    """A case in the official dataset's layout. By default its events last 2 s and 6 s."""
    events = events or (event("0-2s", *ANSWERS), event("2-8s", "Is it red?"))
    body = {"Level": level, "global_description": description, "events": list(events)}
    record = {"task": name[:4].lower(), "category": category, "sample_id": name, "stage1": body}
    return write_json(folder / name[:4] / "final_json" / f"{name}.json", record)


def script(folder, *events, **fields):
    (case,) = load_scripts(write_case(folder, *events, **fields)).values()
    return case


def write_prepared(folder, *systems, name="t2av__vlog__T2AV_001", ids=("e1", "e2"), **fields):
    """A prepared sample with nothing but its events, and a copy of each (system, video)."""
    events = [
        {"event_id": event_id, "start_sec": start, "end_sec": end, "text": f"What happens at {start}-{end}s"}
        | {"audio_expectation": "A hum."}
        for event_id, (start, end) in zip(ids, [(0, 2), (2, 8)], strict=True)
    ]
    record = {"global_description": "A ball rolls.", "level": "L2", "events": events} | fields
    write_json(folder / name / "canonical_events.json", record)
    for system, video in systems:
        place(video, folder / name / system / "full_video.mp4")
    return folder / name


def place(video, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copyfile(video, path)

"""A scripted text model for the loopback judge, and a person filling in a review sheet."""

import csv
import zlib

from support.judge_server import example


def stage(request):
    keys = {
        "wanted": "themes",
        "labels": "script",
        "script": "prompts",
        "P0": "splits",
        "prompt": "checklists",
    }
    return next(name for key, name in keys.items() if key in request.context)


def writer(request):
    """Valid replies, each derived from its request, so that a test can follow text through the stages."""
    context, reply = request.context, example(request.schema)
    match stage(request):
        case "themes":
            for entry in reply["themes"]:
                entry["theme"] = f"Theme {entry['theme_id']} of set {context['variation']}"
        case "script":
            reply["scene"] = f"{context['theme']}, take {zlib.crc32(request.system.encode())}"
            for entry, update in zip(reply.get("updates", ()), context.get("updates", ()), strict=True):
                entry["seen"] = None if update["update_modality"] == "Audio-only" else "a flag rises"
                entry["heard"] = None if update["update_modality"] == "Video-only" else "a flag flaps"
                entry["uses"] = update["depends_on"]
        case "prompts":
            reply["prompt"] = f"Scripted: {context['script']['scene']}."
            planned = context["script"].get("updates", ())
            for number, (entry, update) in enumerate(zip(reply.get("updates", ()), planned, strict=True)):
                entry["prompt"] = (
                    f"{' and '.join(filter(None, [update['seen'], update['heard']]))} ({number})"
                )
        case "checklists":
            reply = {kind: dict.fromkeys(names, "Is it scripted?") for kind, names in reply.items()}
        case "splits":
            for entry, update in zip(reply["updates"], context["updates"], strict=True):
                entry |= {"update_modality": update["update_modality"], "temporal_dependency": "Independent"}
                entry |= {"visual_prompt": "a flag rises", "audio_prompt": "a flag flaps", "depends_on": None}
    return reply


def read_sheet(folder, sheet):
    with (folder / "review" / f"{sheet}.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def save_sheet(folder, sheet, rows, encoding="utf-8-sig", **dialect):
    with (folder / "review" / f"{sheet}.csv").open("w", encoding=encoding, newline="") as file:
        table = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)), **dialect)
        table.writeheader()
        table.writerows(rows)


def answer(folder, sheet, case_id, verdict, **cells):
    rows = read_sheet(folder, sheet)
    next(row for row in rows if row["case_id"] == case_id).update(
        {"verdict": verdict, "reviewer": sheet} | cells
    )
    save_sheet(folder, sheet, rows)

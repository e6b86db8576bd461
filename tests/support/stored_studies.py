"""The videos, cases and commands that tests/formats/v2 was recorded with. Changing them changes the cache keys."""

import json
import shutil
import wave
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import yaml
from support.judge_server import KEY_VARIABLE, JudgeServer

from streamav_utils.cli import main

V2 = Path(__file__).parents[1] / "formats/v2"
JUDGED = "VQ,AQ,VQ-D,AQ-D,VIF,AIF,Initial-VIF,Initial-AIF,VID,AID,VUF,AUF,PVC,PAC,PVUAR,PAUAR,PVRL,PARL,VSR,ASR,HDF"
LONGAV_JUDGED = {"official": "VQA,VQ,Cont,Trans,Hol,AVS,AudQ,AudL,Continuation", "corrected": "VQA,Hol,IV1"}


def write_video(path, seconds, dark=False, sound=True):
    """Moving stripes and a sawtooth. Raw and in whole numbers, so that every machine writes the same bytes."""
    frames = 60 + 8 * (np.arange(16 * seconds)[:, None, None] + np.arange(32) + np.zeros((24, 1), int)) % 128
    frames[48:64] = 16 if dark else frames[48:64]
    body = b"".join(b"FRAME\n" + frame.tobytes() + bytes([128]) * 384 for frame in frames.astype("u1"))
    path.write_bytes(b"YUV4MPEG2 W32 H24 F16:1 Ip A1:1 C420jpeg\n" + body)
    if sound:
        with wave.open(str(path.with_suffix(".wav")), "wb") as file:
            file.setparams((1, 2, 16000, 0, "NONE", ""))
            file.writeframes((np.arange(16000 * seconds) % 80 * 200 - 8000).astype("<i2").tobytes())


def write_manifest(folder, *rollouts):
    """Each rollout is (system, case, seconds). The system `dark` has 1 s of black, and `mute` has no sound."""
    rows = []
    for system, case_id, seconds in rollouts:
        name = f"{system}-{seconds}"
        write_video(folder / f"{name}.y4m", seconds, dark=system == "dark", sound=system != "mute")
        sound = {} if system == "mute" else {"audio_path": f"{name}.wav"}
        rows.append({"model_id": system, "case_id": case_id, "video_path": f"{name}.y4m"} | sound)
    (folder / "manifest.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return folder / "manifest.jsonl"


@contextmanager
def gemini(folder, script=None, **settings):
    """A loopback Gemini and `judge.yaml`. The profile names no address, as in real use, so any port will do."""
    with JudgeServer(script) as server, patch.dict("os.environ", GOOGLE_GEMINI_BASE_URL=server.url):
        judge = {"backend": "gemini", "model": "scripted", "api_key_env": KEY_VARIABLE} | settings
        (folder / "judge.yaml").write_text(yaml.safe_dump({"name": "loopback", "judge": judge}))
        yield server


def run(command, folder, source, *options, out="results", profile=None):
    places = [
        "--out",
        folder / out,
        "--cache",
        folder / "cache",
        "--profile",
        profile or folder / "judge.yaml",
    ]
    return main([command, *map(str, [source, *places, *options]), "--no-report"])


def score(folder, rollouts, metrics, cases="prompts.csv", **where):
    options = ["--cases", V2 / "cases" / cases, "--metrics", metrics, "--interval=3"]
    return run("score", folder, write_manifest(folder, *rollouts), *options, **where)


def score_every_question(folder):
    """Both tracks with checklists and labels, then as bare prompts, with and without sound."""
    given = [("clean", "P-0001", 6), ("clean", "I-0001", 9)]
    bare = [("clean", "still", 6), ("mute", "switch", 6)]
    return [score(folder, given, JUDGED, "given", out="given"), score(folder, bare, JUDGED, out="bare")]


def score_every_longav_question(folder):
    cases = Path(shutil.copytree(V2 / "cases/longav", folder / "longav"))
    (cases / "first.ppm").write_bytes(b"P6 8 8 255\n" + bytes(range(192)))
    write_video(cases / "before.y4m", 2, sound=False)
    source = write_manifest(folder, ("clean", "I2AV_1", 6), ("dark", "V2AV_1", 6))
    return [
        run("longav", folder, source, "--cases", cases, "--mode", mode, "--metrics", metrics, out=mode)
        for mode, metrics in LONGAV_JUDGED.items()
    ]

"""Failures, re-runs, records and timing."""

import json
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest
from support import stand_ins
from support.stand_ins import case

from streamav_utils import generation
from streamav_utils.errors import InputError
from streamav_utils.generation.process import TimedLog, Timing, _end
from streamav_utils.inputs import load_rollouts
from streamav_utils.systems import load_system


def test_a_failure_takes_only_its_own_case(tmp_path):
    system = stand_ins.system("rolling-forcing", tmp_path)
    cases = [case(prompt, 2, prompt) for prompt in ("CRASH", "NOTHING", "SHORT", "fine")]
    cases.append(case("switching", 2, "a", "b"))
    status = generation.plan(system, cases, tmp_path / "out").run()

    assert status.status.tolist() == ["failed", "failed", "failed", "made", "refused"]
    assert "code 1" in status.reason[0] and "CUDA out of memory" in status.reason[0]
    assert "code 0 but wrote no file like output/0-0_ema.mp4" in status.reason[1]
    assert "lasts 1.00 s, and the case needs 2 s" in status.reason[2]
    assert "Traceback" in status.log[0].read_text()
    rollouts = load_rollouts(tmp_path / "out").rollouts
    assert [rollout.video_path.exists() for rollout in rollouts] == [False, False, False, True, False]

    generation.plan(system, cases[:1] + cases[3:], tmp_path / "out").run()
    assert [call["prompts"] for call in stand_ins.calls(tmp_path, "rolling-forcing")[4:]] == [["CRASH"]]


@pytest.mark.reference
@pytest.mark.parametrize(("prompt", "reason"), [("HANG", "timeout_s of 8"), ("ABANDON", "code 1")])
def test_a_hang_or_crash_leaves_no_worker(prompt, reason, tmp_path):
    system = stand_ins.system("rolling-forcing", tmp_path, timeout_s=8)
    status = generation.plan(system, [case("a", 2, prompt), case("b", 2, "fine")], tmp_path / "out").run()
    assert status.status.tolist() == ["failed", "made"]
    assert reason in status.reason[0]
    pid = int((tmp_path / "rolling-forcing/worker.pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_only_a_commands_own_processes_are_ended():
    sleeping = [sys.executable, "-c", "import time; time.sleep(60)"]
    with subprocess.Popen(sleeping) as command, subprocess.Popen(sleeping) as bystander:
        _end(command, set())
        _end(command, set())  # its id is free by now, and must not be signalled again
        alive = bystander.poll() is None
        bystander.kill()
    assert command.returncode and alive


def test_a_rerun_does_only_what_changed(tmp_path):
    toy, out = load_system("toy-steady"), tmp_path / "out"
    cases = [case("a", 1, "a red ball"), case("b", 1, "a blue ball")]

    def states(system, cases):
        return generation.plan(system, cases, out).status().status.tolist()

    manifest = generation.generate(toy, cases, out).read_text()
    assert generation.generate(toy, cases, out).read_text() == manifest  # the measured times too
    assert states(toy, [cases[0], replace(cases[1], taxonomy={"scene_domain": "Nature"})]) == ["made", "made"]
    assert states(toy, [cases[0], replace(cases[1], prompt="a box")]) == ["made", "pending"]
    assert states(toy, [cases[0], replace(cases[1], duration_s=2)]) == ["made", "pending"]
    drifting = toy.model_copy(update={"recipe": {"kind": "toy", "drift": True}})
    assert states(drifting, cases) == ["pending", "pending"]
    seeded = toy.model_copy(update={"recipe": {"kind": "toy", "seeds": [0, 1]}})
    assert states(seeded, cases) == ["made", "pending", "made", "pending"]

    generation.generate(drifting, cases, out)
    assert states(toy, cases) == ["made", "made"]
    video = load_rollouts(generation.generate(toy, cases, out)).rollouts[0].video_path
    video.write_bytes(video.read_bytes()[:100])
    assert states(toy, cases) == ["pending", "made"]


def test_tracks_made_one_after_the_other_share_the_manifest(tmp_path):
    cases = [case("../a", 1, "a"), case("b", 2, "a", "b")]
    generation.plan("toy-steady", cases, tmp_path, track="interactive").run()
    assert [rollout.case for rollout in load_rollouts(tmp_path).rollouts] == cases[1:]
    generation.plan("toy-steady", cases, tmp_path, track="progressive").run()
    rollouts = load_rollouts(tmp_path).rollouts
    assert [rollout.case for rollout in rollouts] == cases
    assert {rollout.video_path.parent for rollout in rollouts} == {tmp_path / "videos"}


def test_other_work_in_the_folder_is_not_overwritten(tmp_path):
    cases = [case("a", 1, "a")]
    (tmp_path / "manifest.jsonl").write_text("mine")
    with pytest.raises(InputError, match="not generated"):
        generation.plan("toy-steady", cases, tmp_path).run()
    assert (tmp_path / "manifest.jsonl").read_text() == "mine"
    generation.plan("toy-steady", cases, tmp_path / "out").run()
    with pytest.raises(InputError, match="holds the rollouts of toy-steady"):
        generation.plan("toy-glitchy", cases, tmp_path / "out").run()


def test_the_dry_run_is_what_runs_and_is_recorded_without_keys(tmp_path):
    system = stand_ins.system("swift", tmp_path, seeds=[3], env={"HF_TOKEN": "hush", "LOAD_S": 0})
    plan = generation.plan(system, [case("a", 2, "a", "b")], tmp_path / "out")
    shown = plan.describe()
    plan.run()

    (receipt,) = (tmp_path / "out/logs").glob("*.json")
    record = json.loads(receipt.read_text())
    (command,) = record["commands"]
    assert record["seed"] == 3 and " ".join(command["arguments"]) in shown
    for path, text in command["files"].items():
        assert f"write {path}\n" + "".join(f"      {line}\n" for line in text.splitlines()) in shown
    assert "Number of prompt lines" in receipt.with_suffix(".log").read_text()
    assert "hush" not in shown + receipt.read_text()
    assert "already made" in plan.describe()


def test_timing_starts_after_loading_and_is_absent_without_its_marker():
    trace = TimedLog([(5, "step"), (40, "ready"), (41, "step"), (42.5, "step"), (49, "took 750 ms")], 50)
    assert Timing(start="^ready", first_chunk="^step", first_chunk_count=2).read(trace) == (10, 2.5)
    assert Timing(start="^ready", first_chunk=r"took (?P<ms>\d+)").read(trace) == (10, 0.75)
    assert Timing(start="^ready", first_chunk="^step", first_chunk_count=3).read(trace) == (10, None)
    assert Timing(start="^loaded", first_chunk="^step").read(trace) == (None, None)


def test_a_script_is_not_charged_for_loading(tmp_path):
    system = stand_ins.system("rolling-forcing", tmp_path, env={"LOAD_S": 0.5})
    status = generation.plan(system, [case("a", 1, "a")], tmp_path / "out").run()
    since_loading_s = time.time() - stand_ins.calls(tmp_path, "rolling-forcing")[0]["loaded_at"]
    assert 0 < status.time_to_first_chunk_seconds[0] <= status.generation_time_seconds[0] < since_loading_s

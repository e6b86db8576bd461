"""Kills, a full disk, rival runs and shards: each ends in the numbers of one undisturbed run."""

import errno
import os
import random
import signal
import threading
import time
from pathlib import Path

import psutil
import pytest
import yaml
from support import batches, processes
from support.judge_server import Fault, JudgeServer, default_verdict
from support.videos import moving_frames, write_video

from streamav_utils import files as _files
from streamav_utils.cache import Cache
from streamav_utils.errors import InputError
from streamav_utils.scoring import shards as _shards
from streamav_utils.store import load_results

CALLS = 8  # 4 videos of 2 intervals
CONCURRENCY = 2


def verdict_from_the_clip(request):
    time.sleep(0.02)
    return default_verdict(request) | {"visual_fidelity": 1 + len(request.media[0].data) % 5}


@pytest.fixture
def bench(tmp_path):
    class Bench:
        def arguments(self, name):
            folders = ["--out", tmp_path / name, "--cache", tmp_path / f"{name}-cache"]
            options = ["--profile", tmp_path / "profile.yaml", "--metrics", "NBC,VQ,Black", "--interval", 3]
            return [tmp_path / "videos", *folders, *options, "--chunks", "9,12"]

        def tables(self, name):
            names = ("leaderboard.csv", "case_scores.csv", "events.csv")
            observations = load_results(tmp_path / name).observations.to_csv()
            return observations, *((tmp_path / name / table).read_text() for table in names)

        def verdicts_kept(self, name):
            cache = Cache(tmp_path / f"{name}-cache")
            return sum("verdict" in cache.get(entry.stem) for entry in cache.folder.glob("v1/*/[!.]*.entry"))

    for seed in range(4):
        frames = moving_frames(6, seed=seed)
        frames[20 * seed : 20 * seed + 8] = 0
        write_video(tmp_path / f"videos/system{seed % 2}/case{seed // 2}.mp4", frames)
    with JudgeServer(verdict_from_the_clip) as server:
        (tmp_path / "profile.yaml").write_text(
            yaml.safe_dump(server.profile("openai", concurrency=CONCURRENCY))
        )
        assert batches.score(Bench().arguments("calm")) == 0
        assert len(server.requests) == CALLS
        server.requests.clear()
        Bench.server, Bench.expected = server, Bench().tables("calm")
        yield Bench()


def start(arguments):
    return processes.start(batches.score_and_exit, arguments)


def assert_resumes(bench, name):
    """Returns how many verdicts had outlived the kill."""
    kept = bench.verdicts_kept(name)
    time.sleep(0.2)  # for requests that were already on the wire
    bench.server.script = verdict_from_the_clip
    bench.server.requests.clear()
    assert batches.score(bench.arguments(name)) == 0
    assert len(bench.server.requests) == CALLS - kept
    assert bench.tables(name) == bench.expected
    bench.server.requests.clear()
    return kept


@pytest.mark.reference
def test_a_run_killed_at_twenty_random_moments_resumes(bench):
    timed = start(bench.arguments("timed"))
    began = time.monotonic()
    timed.join()
    whole_s, rng = time.monotonic() - began, random.Random(0)
    for number in range(20):
        process = start(bench.arguments(f"killed{number}"))
        process.join(whole_s * (number + rng.random()) / 20)
        process.kill()
        process.join()
        assert_resumes(bench, f"killed{number}")


@pytest.mark.reference
def test_a_run_killed_during_a_call_loses_only_the_calls_in_flight(bench):
    """The judging is too short a part of a run for a random moment to be sure to fall in it."""
    for call in range(CONCURRENCY + 1, CALLS + 1):
        process = start(bench.arguments(f"killed{call}"))

        def kill_at_the_call(request, call=call, process=process):
            if len(bench.server.requests) >= call:
                process.kill()
            return verdict_from_the_clip(request)

        bench.server.script = kill_at_the_call
        process.join()
        assert process.exitcode == -signal.SIGKILL
        assert call - CONCURRENCY <= assert_resumes(bench, f"killed{call}") < CALLS


@pytest.mark.reference
def test_two_runs_share_one_folder(bench):
    rivals = [start(bench.arguments("shared")) for _ in range(2)]
    for process in rivals:
        process.join()
    assert [process.exitcode for process in rivals] == [0, 0]
    assert bench.tables("shared") == bench.expected


@pytest.mark.usefixtures("without_findings")
def test_a_disk_that_fills_at_any_point_loses_no_verdict(bench, monkeypatch, tmp_path, capsys):
    """After some writes, each further one fails until the space reserved for verdicts is given up."""
    replace = os.replace
    for writes in range(0, 36, 4):
        name, left = f"full{writes}", iter(range(writes))
        reserve = tmp_path / f"{name}-cache/reserve"

        def until_full(source, target, left=left, reserve=reserve):
            released = bench.server.requests and not reserve.exists() and Path(target).suffix == ".entry"
            if next(left, None) is None and not released:
                raise OSError(errno.ENOSPC, "No space left on device")
            replace(source, target)

        bench.server.requests.clear()
        with monkeypatch.context() as patch:
            patch.setattr(_files.os, "replace", until_full)
            assert batches.score(bench.arguments(name)) == 2
        assert "No space left on device" in capsys.readouterr().err
        assert batches.score(bench.arguments(name)) == 0
        assert len(bench.server.requests) == CALLS
        assert bench.tables(name) == bench.expected
        assert not list(tmp_path.rglob("*.part*"))


@pytest.mark.reference
def test_shards_merge_to_the_numbers_of_one_process(bench, tmp_path):
    (tmp_path / "cluster.yaml").write_text("executor: local\nshards: 3\n")
    assert batches.score([*bench.arguments("sharded"), "--cluster", tmp_path / "cluster.yaml"]) == 0
    assert len(bench.server.requests) == CALLS
    assert bench.tables("sharded") == bench.expected


@pytest.mark.reference
@pytest.mark.parametrize("flags", [[], ["--until-settled", "--baseline", "system0"]])
def test_several_gpus_get_a_shard_each_with_no_file(bench, tmp_path, monkeypatch, capsys, flags):
    (tmp_path / "mine.py").write_text(
        "import os\nfrom streamav_utils import metric\n@metric(per='whole')\ndef Process(clip): return os.getpid()"
    )
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr("streamav_utils.cli.scoring.every_gpu", lambda _: ["0", "1"])
    assert batches.score([*bench.arguments("gpus"), "--metrics", f"VQ,{tmp_path}/mine.py", *flags]) == 0
    assert "2 shards submitted, on GPUs 0, 1" in capsys.readouterr().err
    rows = load_results(tmp_path / "gpus").observations
    assert rows.query("metric == 'Process'")["value"].value_counts().tolist() == [2, 2]
    assert len(bench.server.requests) == rows.query("metric == 'VQ'")["value"].count() == CALLS


def test_work_with_no_model_stays_in_one_process_on_several_gpus(bench, tmp_path, monkeypatch):
    monkeypatch.setattr("streamav_utils.cli.scoring.every_gpu", lambda _: ["0", "1"])
    assert batches.score(bench.arguments("plain")) == 0
    assert not (tmp_path / "plain/logs").exists()


@pytest.mark.reference
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_local_shards_end_with_the_command(bench, tmp_path, stop):
    (tmp_path / "cluster.yaml").write_text("executor: local\nshards: 2\n")
    asked = threading.Event()
    bench.server.script = lambda request: asked.set() or Fault(delay_s=600)
    process = start([*bench.arguments("stopped"), "--cluster", tmp_path / "cluster.yaml"])
    assert asked.wait(120)
    shards = psutil.Process(process.pid).children(recursive=True)
    os.kill(process.pid, stop)
    process.join(60)
    assert len(shards) >= 2
    assert not processes.outliving(shards)
    assert_resumes(bench, "stopped")


@pytest.mark.reference
def test_a_preempted_shard_is_requeued_and_repeats_no_call(bench, tmp_path, monkeypatch):
    jobs, succeeds = [], _shards._succeeds

    def preempt_at_the_third_call(request):
        if len(bench.server.requests) == 3:
            (task,) = psutil.Process(int(jobs[0].job_id)).children()
            task.send_signal(signal.SIGUSR2)
        return verdict_from_the_clip(request)

    monkeypatch.setattr(_shards, "_succeeds", lambda job, *rest: jobs.append(job) or succeeds(job, *rest))
    bench.server.script = preempt_at_the_third_call
    (tmp_path / "cluster.yaml").write_text("executor: local\nshards: 1\n")
    assert batches.score([*bench.arguments("preempted"), "--cluster", tmp_path / "cluster.yaml"]) == 0
    assert "this job is preempted" in jobs[0].stderr()
    assert len(bench.server.requests) == CALLS
    assert bench.tables("preempted") == bench.expected


@pytest.mark.reference
def test_a_lost_shards_cases_count_as_failed_until_the_next_run(bench, tmp_path, monkeypatch, capsys):
    (tmp_path / "cluster.yaml").write_text("executor: local\nshards: 2\n")
    unusable = [{}, {"a=b": "no environment takes this name"}]
    monkeypatch.setattr(_shards, "_environment", lambda cluster, number, count: unusable[number])
    assert batches.score([*bench.arguments("lost"), "--cluster", tmp_path / "cluster.yaml"]) == 1
    printed = capsys.readouterr()
    assert "did not finish" in printed.err
    assert "(1/2)" in printed.out
    assert batches.score(bench.arguments("lost")) == 0
    assert bench.tables("lost") == bench.expected


@pytest.mark.parametrize(("gpus", "dealt"), [([0, 1], ["4", "5"]), ([5, 4], ["5", "4"])])
def test_shards_stay_on_the_gpus_that_the_command_was_given(monkeypatch, gpus, dealt):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5")
    cluster = _shards.Cluster(executor="local", shards=2, gpus=gpus)
    assert [_shards._environment(cluster, n, 2)["CUDA_VISIBLE_DEVICES"] for n in range(2)] == dealt
    with pytest.raises(InputError, match="names GPU 7"):
        _shards._environment(_shards.Cluster(executor="local", shards=1, gpus=[7]), 0, 1)


def test_gpus_are_dealt_to_local_shards_in_turn(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    cluster = _shards.Cluster(executor="local", shards=3, gpus=[4, 7])
    assert [_shards._environment(cluster, n, 3)["CUDA_VISIBLE_DEVICES"] for n in range(3)] == ["4", "7", "4"]

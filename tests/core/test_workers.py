"""Several rollouts at once: what may overlap, what may not, and what an interruption leaves."""

import itertools
import os
import shutil
import signal
import threading
import time
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import torch
from support import processes
from support.judge_server import Fault, JudgeServer
from support.videos import moving_frames, tone, write_video
from support.weights import write_weights

from streamav_utils import Scorer, metric
from streamav_utils.cache import Cache
from streamav_utils.cases import Case
from streamav_utils.features import Feature
from streamav_utils.media import Decoder, Frames, Sound, decoding, probe
from streamav_utils.models.runner import Runner
from streamav_utils.rollouts import ChunkLayout, Rollout
from streamav_utils.scoring import capacity, workers
from streamav_utils.timeline import Span


@pytest.fixture(scope="module")
def rollouts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    videos = [
        write_video(folder / f"{seed}.mp4", moving_frames(5, seed=seed), sound=tone(5, hz=300 + 50 * seed))
        for seed in range(4)
    ]
    return [Rollout("a", Case(video.stem), video, chunks=ChunkLayout(9, 12)) for video in videos]


def use(monkeypatch, cores, in_processes=False, free=2**40):
    monkeypatch.setattr(capacity.joblib, "cpu_count", lambda: cores)
    monkeypatch.setattr(capacity, "free_bytes", lambda: free)
    monkeypatch.setattr(capacity, "_PIXELS_A_PROCESS", 0 if in_processes else float("inf"))


def scored(scorer, rollouts):
    return pd.concat([done.observations for done in scorer.evaluate(rollouts)], ignore_index=True)


def decoders():
    return [child for child in psutil.Process().children() if "import serve" in " ".join(child.cmdline())]


def before_each_decode(monkeypatch, hook):
    def decode(media, *rest):
        hook(media)
        yield from decoding.decode(media, *rest)

    monkeypatch.setattr(workers, "decode", decode)


def test_scores_and_curves_are_the_same_alone_in_threads_and_in_processes(rollouts, tmp_path, monkeypatch):
    paper = {"extends": "paper", "device": "cpu", "weights": write_weights(tmp_path / "weights")}
    names = "VA,AVAlign,AVSync,SC,NBC,AQ,ColourDrift,Cuts,Clicks,SoundLoop"
    loads, load, started, start = [], Runner.__init__, [], Decoder.__init__
    monkeypatch.setattr(Runner, "__init__", lambda *given: loads.append(given) or load(*given))
    monkeypatch.setattr(Decoder, "__init__", lambda self: started.append(self) or start(self))

    def tables_and_clips(cores, in_processes):
        use(monkeypatch, cores, in_processes)
        server.requests.clear()
        scorer = Scorer(paper | server.profile("openai"), names, cache=tmp_path / f"cache{cores}")
        done = list(scorer.evaluate(rollouts[:3]))
        rows, curves = (
            pd.concat([getattr(one, name) for one in done]) for name in ("observations", "series")
        )
        assert not rows["status"].isin(["unavailable", "evaluator_failure"]).any()
        return (
            rows,
            curves,
            sorted(request.media[0].data for request in server.requests),
        )

    with JudgeServer() as server:
        alone, *others = tables_and_clips(1, False), tables_and_clips(3, False), tables_and_clips(2, True)
    for rows, curves, clips in others:
        pd.testing.assert_frame_equal(rows, alone[0], check_exact=True)
        pd.testing.assert_frame_equal(curves, alone[1], check_exact=True)
        assert clips == alone[2]
    assert (len(loads), len(started), decoders()) == (3 * 5, 2, [])


@pytest.mark.parametrize(("cores", "room_for", "at_once"), [(4, 9, 4), (2, 9, 2), (4, 2.5, 2), (4, 0.1, 1)])
def test_as_many_are_decoded_at_once_as_cores_and_memory_allow(
    rollouts, monkeypatch, cores, room_for, at_once
):
    use(monkeypatch, cores, free=room_for * capacity.needed_bytes(probe(rollouts[0].video_path), []))
    together, ahead, start = threading.Barrier(at_once, timeout=60), [], workers.Workers.start

    def watched(self, decode, *rest):
        return start(self, lambda lane: ahead.append(len(lane.ahead)) or decode(lane), *rest)

    monkeypatch.setattr(workers.Workers, "start", watched)
    before_each_decode(monkeypatch, lambda _: together.wait())
    assert scored(Scorer("test", "Black"), rollouts)["value"].tolist() == [0] * 4
    assert max(ahead) == at_once - 1


def test_the_memory_of_a_decode_follows_its_largest_frames():
    def gib(width, height, *taps):
        return capacity.needed_bytes(SimpleNamespace(width=width, height=height), taps) / 2**30

    clip = Frames(range(48))
    assert gib(832, 480, Sound(Span(0, 30))) < gib(832, 480, clip) < 1
    assert gib(3840, 2160, Frames(range(48), (160, 90))) < 2 < 8 < gib(3840, 2160, clip)


@pytest.mark.parametrize(("limit", "expected_gib"), [(None, 8), ("max\n", 8), (f"{7 * 2**30}\n", 3)])
def test_decodes_get_half_of_a_share_of_the_free_memory(tmp_path, monkeypatch, limit, expected_gib):
    monkeypatch.setattr(capacity, "_CONTAINER_LIMIT", tmp_path / "memory.max")
    if limit:
        (tmp_path / "memory.max").write_text(limit)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * 2**30))
    monkeypatch.setattr(psutil.Process, "memory_info", lambda _: SimpleNamespace(rss=2**30))
    monkeypatch.setattr(capacity.joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "cpu_count", lambda: 32)
    assert capacity.free_bytes() == expected_gib * 2**30


@pytest.mark.parametrize(("seconds", "count", "apart"), [(180, 320, True), (180, 1, False), (30, 24, False)])
def test_processes_are_started_only_for_a_run_that_repays_them(monkeypatch, seconds, count, apart):
    monkeypatch.setattr(capacity.joblib, "cpu_count", lambda: 8)
    media = SimpleNamespace(width=832, height=480, frame_times=range(16 * seconds), in_memory=False)
    assert capacity.repays_a_process(media, [Frames([0])], count) == apart
    assert not capacity.repays_a_process(media, [], count)


def test_a_users_code_runs_on_one_thread_also_in_a_large_run(rollouts, monkeypatch):
    @metric()
    def Thread(clip):
        return threading.get_native_id() + 0 * len(clip.frames)

    use(monkeypatch, 4, in_processes=True)
    threads = scored(Scorer("test", [Thread], interval=1), rollouts).query("metric == 'Thread'")["value"]
    assert (threads.count(), threads.nunique()) == (20, 1)


def test_the_models_serve_the_earliest_rollout_first_and_only_they_use_every_core(monkeypatch):
    use(monkeypatch, 2)
    order, begun, go = [], threading.Event(), threading.Event()

    def submit(place):
        def compute(beside):
            begun.set()
            order.append(go.wait(60) and (place, beside, torch.get_num_threads()))
            return {}

        feature = Feature({}, (), compute, in_turn=True, arrange=lambda: [torch.get_num_threads()])
        return pool.submit(str(place), feature, [], Cache(), workers.Lane(place, [], threading.Semaphore()))

    callers = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with workers.Workers(1) as pool:
            futures = [submit(9)]
            assert begun.wait(60)
            futures += map(submit, (3, 1, 2))
            while pool._turns.qsize() < 3:
                time.sleep(0.01)
            go.set()
            assert [future.result(60) for future in futures] == [{}] * 4
        assert order == [(place, 1, 2) for place in (9, 1, 2, 3)]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(callers)


def test_a_judge_that_stops_leaves_whole_cases_though_later_ones_are_decoded_first(rollouts, monkeypatch):
    use(monkeypatch, 4)
    before_each_decode(monkeypatch, lambda media: time.sleep(0.2 * (3 - int(media.video_path.stem))))
    with JudgeServer(lambda _: Fault(401) if len(server.requests) > 10 else None) as server:
        rows = scored(Scorer(server.profile("openai", concurrency=1), "VQ", interval=1), rollouts)
    assert rows.groupby("case_id")["value"].count().tolist() == [5, 5, 0, 0]


def test_copies_of_a_video_are_decoded_once(rollouts, tmp_path, monkeypatch):
    use(monkeypatch, 4)
    tapped, decode = [], workers.Workers.decode
    monkeypatch.setattr(
        workers.Workers, "decode", lambda *given: tapped.append(len(given[2])) or decode(*given)
    )
    copies = [shutil.copy(rollouts[0].video_path, tmp_path / f"{name}.mp4") for name in "abc"]
    rows = scored(Scorer("test", "Black"), [Rollout("a", Case(copy.stem), copy) for copy in copies])
    assert (rows["value"].tolist(), tapped) == ([0] * 3, [1, 0, 0])


def test_a_process_reports_damage_as_a_thread_does(rollouts, tmp_path, monkeypatch):
    data = bytearray(rollouts[0].video_path.read_bytes())
    data[len(data) // 4 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 4)
    (tmp_path / "damaged.mp4").write_bytes(data)
    work, found = [Rollout("a", Case("damaged"), tmp_path / "damaged.mp4"), *rollouts], []
    for in_processes in (False, True):
        use(monkeypatch, 2, in_processes)
        rows = scored(Scorer("test", "Black", cache=tmp_path / str(in_processes)), work)
        found.append(rows[["status", "reason"]].to_numpy().tolist())
    assert found[0] == found[1]
    assert [status for status, _ in found[1]] == ["generation_failure"] + ["computed"] * 4


def test_a_process_that_dies_costs_one_video_until_the_next_run(rollouts, monkeypatch):
    use(monkeypatch, 2, in_processes=True)
    decode = Decoder.decode

    def dying(self, media, taps):
        if media.video_path.stem == "1":
            self.kill()
        return decode(self, media, taps)

    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(Decoder, "decode", dying)
        rows = scored(Scorer("test", "Black"), rollouts)
    assert rows["status"].tolist() == ["computed", "evaluator_failure", "computed", "computed"]
    assert "decoding process died" in rows["reason"][1]
    assert scored(Scorer("test", "Black"), rollouts)["value"].tolist() == [0] * 4


def test_an_interrupt_stops_every_decode_at_its_next_frame(rollouts, monkeypatch):
    use(monkeypatch, 3)
    begun, frames, every_frame = threading.Barrier(4, timeout=60), [], decoding.all_frames

    def slowly(media):
        begun.wait()
        for frame in every_frame(media):
            frames.append(time.sleep(0.2))
            yield frame

    def interrupted():
        yield from ((rollout, ["Black"]) for rollout in rollouts[:3])
        begun.wait()
        raise KeyboardInterrupt

    scorer, threads = Scorer("test", "Black"), set(threading.enumerate())
    with monkeypatch.context() as meanwhile, pytest.raises(KeyboardInterrupt):
        meanwhile.setattr(decoding, "all_frames", slowly)
        list(scorer.evaluations(interrupted()))
    assert len(frames) < 80
    assert set(threading.enumerate()) <= threads
    assert scored(scorer, rollouts)["value"].tolist() == [0] * 4


@pytest.mark.reference
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_a_run_and_no_verdict_is_paid_for_twice(rollouts, stop):
    stalled, calls = threading.Event(), itertools.count(1)
    with JudgeServer(lambda _: stalled.set() or Fault(delay_s=600) if next(calls) == 4 else None) as server:
        profile = server.profile("openai", concurrency=1)
        process = processes.start(processes.score_in_decoders, profile, rollouts)
        assert stalled.wait(120)
        children = psutil.Process(process.pid).children()
        os.kill(process.pid, stop)
        process.join(60)
        assert (len(children), process.is_alive(), processes.outliving(children)) == (2, False, [])
        assert scored(Scorer(profile, "VQ", interval=1), rollouts)["value"].count() == 20
    assert len(server.requests) == 20 + 1

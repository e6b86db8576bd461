"""Second processes, for tests of kills and rivals. A fork server makes their slow imports once."""

import multiprocessing
import os
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import psutil

from streamav_utils import Scorer
from streamav_utils.scoring import capacity

_FORKS = multiprocessing.get_context("forkserver")
_PRELOADED = ("cli.score", "analysis.findings", "judge.gemini", "judge.openai")
_FORKS.set_forkserver_preload(["jsonschema", *(f"streamav_utils.{name}" for name in _PRELOADED)])


def _enter(environment, function, *arguments):
    """A fork has the server's environment, which may be an earlier test's."""
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


def start(function, *arguments):
    """Return a process that is calling the function."""
    process = _FORKS.Process(target=_enter, args=(dict(os.environ), function, *arguments))
    process.start()
    return process


def together(function, *arguments):
    """Like `map`, but with a process for each call, and all starting at the same moment."""
    count = len(arguments[0])
    ready = _FORKS.Barrier(count)
    with ProcessPoolExecutor(count, _FORKS, _enter, (dict(os.environ), ready.wait)) as pool:
        return list(pool.map(function, *arguments))


def outliving(some, wait_s=60):
    """Return those of some psutil processes that still run after a while. An orphan may never be reaped."""

    def runs(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + wait_s
    while (some := list(filter(runs, some))) and time.monotonic() < deadline:
        time.sleep(0.05)
    return some


def score_video(profile, metrics, interval, video, case=None):
    return Scorer(profile, metrics, interval).score(video, case=case)


def timed_statuses(profile, video):
    """Return when the scoring of VQ for each second began, and its statuses."""
    return time.time(), score_video(profile, ["VQ"], 1, video)["status"].tolist()


def score_in_decoders(profile, rollouts):
    """Score VQ for each second, with two decoding processes however small the videos are."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    capacity.rollouts_at_once, capacity._PIXELS_A_PROCESS = lambda: 2, 0
    list(Scorer(profile, ["VQ"], 1).evaluate(rollouts))

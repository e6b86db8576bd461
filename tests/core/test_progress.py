"""Progress where nobody watches a terminal, as under `streamav score 2> log`."""

import io
import queue
import sys
import threading

from streamav_utils import messages
from streamav_utils.messages import Progress


class Log(io.StringIO):
    """A file whose writes can be waited for."""

    def __init__(self):
        super().__init__()
        self.writes = queue.SimpleQueue()

    def write(self, text):
        self.writes.put(text)
        return super().write(text)

    def wait_for(self, words):
        while words not in self.writes.get(timeout=60):
            pass


def test_a_log_gets_whole_lines_even_during_one_long_step(monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := Log())
    monkeypatch.setattr(messages, "_LOG_EVERY_S", 0.01)
    before = set(threading.enumerate())
    for done in Progress(range(3), "scoring", unit="video"):
        log.wait_for(f" {done}/3 ")
    for thread in set(threading.enumerate()) - before:
        if thread is not Progress.monitor:
            thread.join(60)
            assert not thread.is_alive()
    assert "\r" not in log.getvalue()
    assert all(line.startswith("scoring: ") for line in log.getvalue().splitlines())


def test_a_short_stage_leaves_the_log_empty(capsys):
    assert list(Progress(range(3), "scoring")) == [0, 1, 2]
    assert capsys.readouterr().err == ""

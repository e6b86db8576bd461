"""A run says how much it will download, and seeks only what its videos need."""

import pytest
from support.videos import moving_frames, tone, write_video

from streamav_utils.cli import main
from streamav_utils.errors import Unavailable
from streamav_utils.models.weights import Library

METRICS = ["--metrics", "PQ,AVAlign,AVSync,SpeechWER,IdentityDrift"]


@pytest.fixture
def fetched(monkeypatch, capsys):
    """On a machine with no weights and no network: each file sought, with what had been printed by then."""
    sought = {}

    def fetch(self, weights):
        sought[weights] = capsys.readouterr().err
        raise Unavailable("offline")

    monkeypatch.setattr(Library, "find", lambda *_: None)
    monkeypatch.setattr(Library, "fetch", fetch)
    return sought


@pytest.mark.parametrize(("sound", "total"), [(None, "346 MB"), (tone(5), "6.7 GB")])
def test_the_total_comes_first_and_is_what_is_fetched(tmp_path, fetched, capsys, sound, total):
    video = write_video(tmp_path / "mine/a.mp4", moving_frames(5, 4), 4, sound)
    main(["check", str(video), *METRICS])
    assert f"To download, once: {total}" in capsys.readouterr().out

    main(["score", str(video), "--out", str(tmp_path / "out"), "--no-report", *METRICS])

    assert f"To download, once: {total} of model weights, in {len(fetched)} file" in next(
        iter(fetched.values())
    )
    assert len(fetched) == (1 if sound is None else 4)

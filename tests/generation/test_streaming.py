"""The harness, the documented wrapper and the toys."""

import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.stand_ins import case

from streamav_utils import Scorer, generation
from streamav_utils.errors import InputError
from streamav_utils.generation import Chunk, ToyGenerator, record, streaming
from streamav_utils.inputs import load_cases, load_rollouts
from streamav_utils.media import Frames, Sound, probe, read
from streamav_utils.rollouts import Runtime
from streamav_utils.timeline import Span

ROOT = Path(__file__).parents[2]
PICTURES = np.zeros((10, 16, 16, 3), np.uint8)


class Scripted:
    """Ten frames a second in chunks of 3, 7, 7..., as grey as its prompt says. It moves its own clock."""

    fps, sample_rate, now = 10, 8000, 100.0

    def stream(self, prompt, seed):
        self.level, self.now = int(prompt), self.now + 2
        for count in itertools.chain([3], itertools.repeat(7)):
            self.now += 0.5
            yield Chunk(PICTURES[:count] + self.level, np.full((2, count * 800), self.level / 256))

    def update(self, prompt):
        self.level, self.now = int(prompt), self.now + 0.25


def test_switches_boundaries_and_timing(tmp_path, monkeypatch):
    generator = Scripted()
    monkeypatch.setattr(streaming, "time", SimpleNamespace(perf_counter=lambda: generator.now))

    def slow_writing(writer, frames, write=streaming.VideoWriter.add_frames):
        generator.now += 1000
        write(writer, frames)

    monkeypatch.setattr(streaming.VideoWriter, "add_frames", slow_writing)
    recording = record(generator, case("I", 3, "64", "128", "192"), tmp_path / "v.mp4")

    assert recording.boundaries_s == (0.3, 1.0, 1.7, 2.4)
    assert recording.switches_s == (1.0, 2.4)
    assert recording.runtime == Runtime(31, 2 + 5 * 0.5 + 2 * 0.25, 2.5)
    frames, sound = read(probe(tmp_path / "v.mp4"), Frames(range(30)), Sound(Span(0, 9)))
    levels = np.repeat([64, 128, 192], [10, 14, 6])
    assert frames.mean(axis=(1, 2, 3)) == pytest.approx(levels, abs=2)
    assert np.array_equal(sound, np.tile(np.repeat(levels / 256, 800), (2, 1)))


@pytest.mark.parametrize(
    ("chunks", "message"),
    [
        ([], "ended after 0.00 s"),
        ([Chunk(PICTURES)], "ended after 1.00 s of 2 s"),
        ([PICTURES], "must yield Chunk"),
        ([Chunk(PICTURES / 255)], "uint8, not"),
        ([Chunk(PICTURES.transpose(0, 3, 1, 2))], "uint8, not"),
        ([Chunk(PICTURES[:, :15])], "even width and height"),
        ([Chunk(PICTURES), Chunk(PICTURES[:, :8])], "chunk 1 has"),
        ([Chunk(PICTURES, np.zeros((8000, 2)))], "channels, samples"),
        ([Chunk(PICTURES, np.full(8000, np.nan))], "NaN"),
        ([Chunk(PICTURES, np.zeros(4000))] * 2, "1.00 s of sound came with 2.00 s of video"),
        ([Chunk(PICTURES, np.zeros(24000))] * 2, "6.00 s of sound came with 2.00 s of video"),
    ],
)
def test_a_wrong_stream_is_explained_and_leaves_no_file(chunks, message, tmp_path):
    generator = SimpleNamespace(fps=10, sample_rate=8000, stream=lambda prompt, seed: chunks)
    with pytest.raises(InputError, match=message):
        record(generator, case("P", 2, "a"), tmp_path / "v.mp4")
    assert list(tmp_path.iterdir()) == []


def test_a_toy_depends_on_its_seed_alone(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        record(ToyGenerator(drift=True, glitches=True), case("P", 4, "rain"), tmp_path / name, seed=seed)
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c


@pytest.mark.parametrize(("delay_s", "last_red"), [(0, 20), (2, 52)])
def test_a_toy_answers_when_it_should(delay_s, last_red, tmp_path):
    record(ToyGenerator(delay_s=delay_s), case("I", 4, "a red ball", "blue", every=1), tmp_path / "v.mp4")
    (frames,) = read(probe(tmp_path / "v.mp4"), Frames(range(64)))
    red = (frames[..., 0] > frames[..., 1].astype(int) + 100).sum(axis=(1, 2)) > 500
    assert np.flatnonzero(red).tolist() == list(range(last_red + 1))


def test_toy_cases_cover_every_kind_of_update():
    for asked in load_cases(ROOT / "params/scenarios/toy").cases.values():
        assert asked.duration_s == 30 and all(asked.checklists["audio"].values())
        if asked.updates:
            assert [update.start_s for update in asked.updates] == [5, 10, 15, 20, 25]
            assert len({u.modality for u in asked.updates}) == len({u.dependency for u in asked.updates}) == 3


@pytest.mark.reference
def test_each_toy_is_worst_at_its_own_fault(tmp_path):
    scorer = Scorer("test", ["NBC", "SC", "AVSync"], interval=5)
    asked = load_cases(ROOT / "params/scenarios/toy").cases["P-0001"]
    scores = []
    for name in ("toy-steady", "toy-drifting", "toy-glitchy"):
        generation.plan(name, [asked], tmp_path / name).run()
        (evaluation,) = scorer.evaluate(load_rollouts(tmp_path / name).rollouts)
        scores.append(evaluation.observations.groupby("metric").value.mean())
    steady, drifting, glitchy = scores
    assert min(steady.NBC, drifting.NBC) > 99 > 95 > glitchy.NBC
    assert min(steady.SC, glitchy.SC) - drifting.SC > 0.05
    assert steady.AVSync < 0.1 < drifting.AVSync

"""Downloads from a loopback server, weights folders, and `streamav weights`."""

import hashlib
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from support.weights import fill, synchformer_shapes

from streamav_utils import Scorer
from streamav_utils.cache import Cache
from streamav_utils.cli import main
from streamav_utils.errors import Unavailable
from streamav_utils.media import Sound, Views, probe, read
from streamav_utils.metrics import alignment
from streamav_utils.metrics.synchrony import OFFSETS_S
from streamav_utils.models import catalogue, synchformer as _synchformer, weights as _weights
from streamav_utils.models.weights import Library, Weights
from streamav_utils.timeline import Span
from streamav_utils.validity import self_check

CONTENT = bytes(range(256)) * 9000
FILE = Weights("model.pt", "url", f"sha256:{hashlib.sha256(CONTENT).hexdigest()}", 2.3, "non-commercial")
UNHASHED = replace(FILE, checksum=None)


@pytest.fixture
def library(host):
    host.files[FILE.file] = CONTENT
    return Library(None, Cache())


def kept(host):
    return sorted(path.name for path in host.downloads.iterdir() if path.name != ".lock")


def test_a_file_is_announced_with_its_licence_and_fetched_once_by_many(library, host, capsys):
    with ThreadPoolExecutor(4) as pool:
        paths = list(pool.map(library.fetch, [FILE] * 4))
    assert all(path.read_bytes() == CONTENT for path in paths)
    assert host.requests == ["model.pt"]
    assert capsys.readouterr().err.startswith("Fetching model.pt (2 MB, non-commercial)")
    assert library.substitute(FILE) is None


@pytest.mark.parametrize(
    ("weights", "served", "breaks_off", "cause"),
    [
        (FILE, {}, False, "HTTP 404"),
        (FILE, {"model.pt": CONTENT[::-1]}, False, "fails its checksum"),
        (FILE, {"model.pt": CONTENT}, True, "broke off"),
        (UNHASHED, {"model.pt": CONTENT}, True, "broke off"),
    ],
    ids=["absent", "altered", "cut", "cut-unhashed"],
)
def test_a_failed_download_leaves_nothing_and_can_be_repeated(
    library, host, weights, served, breaks_off, cause
):
    host.files, host.breaks_off = served, breaks_off
    with pytest.raises(Unavailable, match=f"{cause}.*STREAMAV_WEIGHTS"):
        library.fetch(weights)
    assert kept(host) == []
    host.files, host.breaks_off = {"model.pt": CONTENT}, False
    assert library.fetch(weights).read_bytes() == CONTENT


def test_mirrors_are_tried_in_turn_and_held_to_the_checksum(library, host):
    mirrored = replace(FILE, mirrors=("mirror-1", "mirror-2"))
    host.files = {"mirror-1": CONTENT[::-1]}
    with pytest.raises(Unavailable, match=r"\(HTTP 404\), nor from its mirrors \(.*checksum; HTTP 404\)"):
        library.fetch(mirrored)
    host.files["mirror-2"] = CONTENT
    with pytest.raises(Unavailable):
        library.fetch(replace(mirrored, checksum=None))
    assert library.fetch(mirrored).read_bytes() == CONTENT
    assert host.requests == [
        "model.pt",
        "mirror-1",
        "mirror-2",
        "model.pt",
        "model.pt",
        "mirror-1",
        "mirror-2",
    ]


def test_synchformers_tensors_load_with_or_without_their_training_state(synthetic, tmp_path):
    torch.save(fill(synchformer_shapes()), tmp_path / "flat.pth")
    flat, whole = (
        _synchformer.load_synchformer(path)
        for path in (tmp_path / "flat.pth", synthetic / "24-01-04T16-39-21.pt")
    )
    torch.testing.assert_close(flat.state_dict(), whole.state_dict())


def test_an_interrupted_or_killed_download_leaves_nothing(library, host, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    host.downloads.mkdir()
    (host.downloads / ".0123.part.pt").write_bytes(CONTENT[:100])
    monkeypatch.setattr(_weights.Progress, "update", interrupt)
    with pytest.raises(KeyboardInterrupt):
        library.fetch(FILE)
    assert kept(host) == []


@pytest.mark.parametrize("weights", [FILE, UNHASHED], ids=["hashed", "unhashed"])
def test_a_copy_for_an_offline_machine_is_official_until_it_changes(library, host, tmp_path, weights):
    library.copy(weights, tmp_path / "carried")
    shutil.rmtree(host.downloads)
    offline = Library(tmp_path / "carried", Cache(tmp_path / "other"))
    assert offline.fetch(weights) == tmp_path / "carried/model.pt"
    assert offline.substitute(weights) is None
    assert host.requests == ["model.pt"]
    offline.fetch(weights).write_bytes(b"tuned")
    assert offline.substitute(weights) == hashlib.sha256(b"tuned").hexdigest()


def test_a_mistyped_folder_is_named_instead_of_downloading(host, tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMAV_WEIGHTS", str(tmp_path / "wieghts"))
    with pytest.raises(Unavailable, match="wieghts does not exist"):
        Library(None, Cache()).fetch(FILE)
    assert host.requests == []


def test_a_missing_or_broken_model_costs_only_its_own_metrics(paper, video, host, tmp_path, capsys):
    folder = shutil.copytree(paper["weights"], tmp_path / "some", ignore=shutil.ignore_patterns("imagebind*"))
    (folder / "24-01-04T16-39-21.pt").write_text("<html>Sign in</html>")
    scorer = Scorer(paper | {"weights": folder}, ["VA", "AVAlign", "AVAlign-D", "AVSync"], interval=5)
    rows = scorer.score(video).groupby("metric").first()
    assert rows["status"].to_dict() == {"VA": "computed"} | dict.fromkeys(
        ["AVAlign", "AVAlign-D", "AVSync"], "unavailable"
    )
    assert "imagebind_huge.pth could not be downloaded (HTTP 404)" in rows["reason"]["AVAlign"]
    assert "synchformer cannot be loaded from" in rows["reason"]["AVSync"]
    assert "unofficial weights" in rows["evaluator"]["VA"]
    assert host.requests == ["imagebind_huge.pth"]
    assert "non-commercial" in capsys.readouterr().err


def test_replaced_weights_are_rescored(paper, video, tmp_path):
    folder = shutil.copytree(paper["weights"], tmp_path / "own")

    def scored():
        return Scorer(paper | {"weights": folder}, ["SC"]).score(video)["value"][0]

    before = scored()
    (folder / "subject_mapping_table.yaml").write_text("0: 0\n1: 0.5\n")
    assert scored() < before - 0.2


def test_the_command_lists_without_downloading_then_fills_a_folder(host, tmp_path, monkeypatch, capsys):
    command = ["weights", "--metrics", "AVAlign"]
    assert main([*command, "--list"]) == 0
    assert "imagebind_huge.pth (AVAlign): to download (4,804 MB, CC BY-NC-SA" in capsys.readouterr().out
    assert main([*command, "--list", "--longav"]) == 0
    assert "imagebind_huge.pth (AVAlign, EventAV)" in capsys.readouterr().out
    assert host.requests == []
    assert main(command) == 1
    assert "HTTP 404" in capsys.readouterr().out
    model = replace(catalogue.IMAGEBIND, weights=(FILE,))
    monkeypatch.setattr(alignment, "IMAGEBIND", model)
    host.files[FILE.file] = CONTENT
    assert main([*command, "--to", str(tmp_path / "carried")]) == 0
    assert (tmp_path / "carried/model.pt").read_bytes() == CONTENT
    assert main([*command, "--list"]) == 0
    assert capsys.readouterr().out.endswith("model.pt (AVAlign): present\n")


@pytest.mark.reference
def test_the_recorded_checksums_are_those_of_the_published_files(shared, library, host):
    host.files = {path.name: path.read_bytes() for path in shared.glob("assets/*")}
    models = [*catalogue.AESTHETIC_HEADS.values(), *(three[2] for three in catalogue.VBENCH_LONG.values())]
    assert {library.fetch(*model.weights).name for model in models} == host.files.keys()


@pytest.mark.reference
def test_the_self_check_fails_on_synthetic_weights_and_passes_on_the_published_answers(
    shared, paper, host, tmp_path, monkeypatch, capsys
):
    host.files = {path.name: path.read_bytes() for path in shared.glob("media/published/*/*")}
    (tmp_path / "profile.yaml").write_text(yaml.safe_dump(paper | {"weights": str(paper["weights"])}))
    command = [
        "weights",
        f"--profile={tmp_path / 'profile.yaml'}",
        "--metrics=AVAlign,AVSync",
        "--self-check",
    ]
    assert main(command) == 1
    printed = capsys.readouterr().out
    assert "imagebind-huge FAILS" in printed
    assert "synchformer FAILS" in printed
    assert sorted(host.requests) == sorted(host.files)

    clips = iter(self_check.EXAMPLES[catalogue.SYNCHFORMER])

    def true_offset(_, frames, sound):
        """Stands in for the model by finding both inputs in the clip, which is in sync."""
        media = probe(host.downloads / next(clips).file)
        pictures, whole = read(media, Views(tuple(range(150)), None), Sound(Span(0, 10)))
        seen_s = next(i for i in range(150) if np.array_equal(pictures[i], frames[0])) / 25
        heard_s = next(
            i for i in range(0, 80_000, 160) if np.array_equal(whole[:, i : i + 800], sound[:, :800])
        )
        return -np.abs(OFFSETS_S - (heard_s / 16_000 - seen_s))

    monkeypatch.setattr(self_check.synchrony, "window_segments", lambda *inputs: inputs)
    monkeypatch.setattr(self_check.synchrony, "window_logits", true_offset)
    monkeypatch.setattr(self_check, "softmax", lambda *_, **__: self_check._PUBLISHED_MATCHES + 0.01)
    assert main(command) == 0
    assert "synchformer passes its self-check: offsets [1.6, -2.0] s" in capsys.readouterr().out

"""Our VBench-Long dimensions against those of VBench's own code, on pieces of real videos.

`upstream_figures.json` holds what Vchitect/VBench at 45e79ec gave for one video at a time, on a CPU in fp32, from
`eval_long.py --mode long_custom_input --dev_flag`. Its clip files were lossless, so that only the computation is
compared. DINO, DINOv2, CLIP, LAION's head and the mapping tables are real. AMT-S, RAFT, MUSIQ and DreamSim have
the same synthetic weights on both sides.
"""

import itertools
import json
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download
from support.vbench_weights import write_vbench_weights
from support.weights import dino_shapes, fill, save_dreamsim, small_dreamsim

from streamav_utils import Scorer
from streamav_utils.metrics.vbench_scale import QUALITY_SCALES, SEMANTIC_SCALES, total_score, weighted_score
from streamav_utils.store import load_results

UPSTREAM = json.loads(Path(__file__).with_name("upstream_figures.json").read_text())
TIMM_DINO = ("timm/vit_base_patch16_224.dino", "4735e392aa9f07d74d9aa296f7be800da73699df")


class Piece(NamedTuple):
    """Every `step`th frame of a real video from `start`, made `shrink` times smaller and then cropped to `size`."""

    source: str
    frames: int
    start: int = 0
    step: int = 1
    shrink: int = 1
    size: tuple[int, int] | None = None
    fps: int | None = None


PIECES = {
    "16 fps with a remainder": Piece("study/Deep-Forcing/puppies.mp4", 71, shrink=3, size=(236, 138)),
    "29.97 fps with a remainder": Piece("in-sync/06.mp4", 67, shrink=5, size=(250, 142)),
    "24 fps in whole clips": Piece("updates/Helios/sakura.mp4", 96, start=100, shrink=2, size=(180, 156)),
    # One clip has one fast pair too few to count as moving, and the other just enough.
    "20 fps": Piece("switch/no-cache/office.mp4", 42, start=90, shrink=5, size=(204, 134), fps=20),
    "under 2 s at 640x384": Piece("minute/Helios/countryside.mp4", 10),
    "2 fps at 832x480": Piece("study/Self-Forcing/cat.mp4", 11, start=200, step=8),
    "2 fps at 576x720": Piece("in-sync/20.mp4", 9, step=15),
}


def write_piece(piece, media, path):
    """Write a piece without loss, in integer arithmetic, so that every version of ffmpeg gives the same pixels."""
    with av.open(media / piece.source) as original, av.open(path, "w") as written:
        stream = original.streams.video[0]
        width, height = piece.size or (stream.codec_context.width, stream.codec_context.height)
        fps = piece.fps or stream.average_rate / piece.step
        video = written.add_stream("libx264", fps, {"qp": "0", "preset": "ultrafast"})
        encoder = video.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = width, height, "yuv420p"
        stop = piece.start + piece.frames * piece.step
        for frame in itertools.islice(original.decode(stream), piece.start, stop, piece.step):
            planes = [
                shrunken(plane, height // coarser, width // coarser, piece.shrink).ravel()
                for plane, coarser in zip(frame.planes, (1, 2, 2), strict=True)
            ]
            samples = np.concatenate(planes).reshape(-1, width)
            written.mux(video.encode(av.VideoFrame.from_ndarray(samples, format="yuv420p")))
        written.mux(video.encode())
    return path


def shrunken(plane, rows, columns, shrink):
    samples = np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)
    blocks = samples[: rows * shrink, : columns * shrink].reshape(rows, shrink, columns, shrink)
    return (blocks.sum(axis=(1, 3)) // shrink**2).astype(np.uint8)


def tolerance_for(metric, name):
    """A score must be within 0.002. Most are held far closer, since a wrong resize can move one by less."""
    if metric == "DynamicDegree":
        return 0
    if name == "footage/obama_speech.mp4":
        return 0.002  # 12 fps, with 11.94 in its header: VBench cuts clips of 22 frames, and we of 24
    return 2e-5


@pytest.fixture(scope="module")
def weights_for(shared, tmp_path_factory):
    """The weights folder for a metric. The small DreamSim needs a small DINO, so the real one lies apart."""
    synthetic, real = (
        write_vbench_weights(tmp_path_factory.mktemp("synthetic")),
        tmp_path_factory.mktemp("real"),
    )
    for folder, asset in itertools.product((synthetic, real), (shared / "assets").iterdir()):
        (folder / asset.name).symlink_to(asset)
    save_dreamsim(synthetic / "dreamsim_ensemble_checkpoint.zip")
    torch.save(fill(dino_shapes()), synthetic / "dino_vitbase16_pretrain.pth")
    repository, revision = TIMM_DINO
    dino = hf_hub_download(repository, "model.safetensors", revision=revision)
    (real / "dino_vitbase16_pretrain.pth").symlink_to(dino)
    return lambda metric: real if metric == "SubjectConsistency" else synthetic


@pytest.mark.reference
@pytest.mark.parametrize(
    ("metric", "name"), [(metric, name) for metric, videos in UPSTREAM["videos"].items() for name in videos]
)
def test_a_video_scores_as_in_vbench_long(metric, name, shared, weights_for, tmp_path):
    expected, media = UPSTREAM["videos"][metric][name], shared / "media"
    video = write_piece(PIECES[name], media, tmp_path / "piece.mp4") if name in PIECES else media / name
    scorer = Scorer({"extends": "test", "weights": str(weights_for(metric))}, [metric])
    with small_dreamsim():
        rows = scorer.score(video, out=tmp_path / "results", system="system", case_id="case")

    (row,) = rows.itertuples()
    assert row.status == "computed", row.reason
    tolerance = tolerance_for(metric, name)
    assert row.value == pytest.approx(expected["value"], abs=tolerance)
    if "across_clips" in expected:  # the mapping table flattens it
        assert json.loads(row.detail)["slow"] == pytest.approx(expected["across_clips"], abs=2e-5)
    series = load_results(tmp_path / "results").series("system", "case")
    for signal, values in expected["curves"].items():
        ours = series.loc[series["signal"] == signal, "value"].to_list()
        # A flow is in 256ths of the short side, where 6 counts as fast.
        assert ours == pytest.approx(values, abs=0.002 if signal.endswith("flow") else tolerance), signal


@pytest.mark.parametrize("expected", UPSTREAM["cal_final_score"])
def test_the_three_scores_are_those_of_vbenchs_script(expected):
    quality, semantic = (
        weighted_score(expected["dimensions"], one) for one in (QUALITY_SCALES, SEMANTIC_SCALES)
    )
    ours = {"quality": quality, "semantic": semantic, "total": total_score(quality, semantic)}
    assert ours == pytest.approx(expected["scores"], abs=1e-12)

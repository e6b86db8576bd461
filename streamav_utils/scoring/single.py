"""One video from the user's own code, such as a training loop: arrays in, and optionally a results folder out."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from streamav_utils.errors import MediaError
from streamav_utils.files import digest, safe_name
from streamav_utils.media import MediaInfo, excerpt, probe
from streamav_utils.observations import Evaluation
from streamav_utils.own_files import OwnFiles
from streamav_utils.rollouts import Rollout
from streamav_utils.scoring.run import Run, refuse_mixing
from streamav_utils.store import Store
from streamav_utils.timeline import Span

if TYPE_CHECKING:
    from streamav_utils.scoring.scorer import Scorer


@dataclass(frozen=True)
class ArrayRollout(Rollout):
    """A rollout with no file. `failure` says why its arrays are unusable."""

    media: MediaInfo | None = None
    failure: str = ""

    def checked_media(self) -> MediaInfo:
        if self.media is None:
            raise MediaError(self.failure)
        return self.media


def score_into(
    scorer: "Scorer", rollout: Rollout, out: Path, keep_video: bool, choose_seed: bool
) -> Evaluation:
    """Score a rollout, and add it to a results folder."""
    store = scorer.benchmark.store(out)
    refuse_mixing(store, scorer, ())
    rollout = _with_own_seed(scorer, store, rollout) if choose_seed else rollout
    run = Run(None, [rollout], scorer, store.folder, store)
    (done,) = scorer.evaluate(run.rollouts)
    path, media = done.rollout.video_path, done.media
    if keep_video and media and media.in_memory:
        own_files, name = (
            OwnFiles(store.folder),
            f"{safe_name(rollout.case.case_id)}_{media.content_hash[:12]}",
        )
        path = own_files.folder / "videos" / safe_name(rollout.model_id) / f"{name}.mp4"
        own_files.write(path, excerpt(media, Span(0, media.duration_s)))
        path = own_files.place(path)
        # The scores still depend on the arrays; the explorer knows the file by its own hash.
        media = replace(media, content_hash=probe(path, cache=scorer.tools.cache).content_hash)
    with store.lock:
        if choose_seed:  # Another process may have taken it meanwhile.
            rollout = _with_own_seed(scorer, store, done.rollout)
            done = replace(done, rollout=rollout, observations=done.observations.assign(seed=rollout.seed))
        run.begin()
        run.save(replace(done, rollout=replace(done.rollout, video_path=path), media=media))
    run.publish()
    return done


def _with_own_seed(scorer: "Scorer", store: Store, rollout: Rollout) -> Rollout:
    """Return the rollout under the first seed that is free, or that holds the same file or content."""
    content, file = "unusable", rollout.video_path and rollout.video_path.resolve()
    with suppress(MediaError):
        content = digest(scorer.job(rollout).media.reading_hash)[:8]
    for seed in count():
        rollout = replace(rollout, seed=str(seed))
        record = store.record(rollout)
        if not record or record.inputs.get("video") == content:
            break
        if record.case["video_path"] and Path(record.case["video_path"]).resolve() == file:
            break
    return rollout

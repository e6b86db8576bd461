"""One video from the user's own code, such as a training loop: arrays in, and optionally a results folder out."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from streamav_utils._disk import Ledger, safe_name
from streamav_utils._engine.run import Run, publish, refuse_mixing
from streamav_utils.errors import MediaError
from streamav_utils.media import MediaInfo, excerpt, probe
from streamav_utils.observations import Evaluation
from streamav_utils.rollouts import Rollout
from streamav_utils.systems import System
from streamav_utils.timeline import Span

if TYPE_CHECKING:
    from streamav_utils.scorer import Scorer


@dataclass(frozen=True)
class ArrayRollout(Rollout):
    """A rollout with no file. `failure` says why its arrays are unusable."""

    media: MediaInfo | None = None
    failure: str = ""

    def checked_media(self) -> MediaInfo:
        if self.media is None:
            raise MediaError(self.failure)
        return self.media


def score_into(scorer: "Scorer", rollout: Rollout, out: Path, keep_video: bool) -> Evaluation:
    """Score a rollout, and add it to a results folder."""
    store = scorer._benchmark.store(out)
    refuse_mixing(store, scorer, ())
    run = Run(System(name=rollout.model_id), [rollout], scorer, store.folder, store)
    run._parameters["source"] = ""  # the folder's other rollouts have not left any source
    (done,) = scorer.evaluate(run.rollouts)
    saved = done
    if keep_video and done.media and done.media.in_memory:
        ledger, name = Ledger(store.folder), safe_name(f"{rollout.case.case_id}_{rollout.seed}")
        path = ledger.folder / "videos" / safe_name(rollout.model_id) / f"{name}.mp4"
        ledger.write(path, excerpt(done.media, Span(0, done.media.duration_s)))
        path = ledger.place(path)
        # The scores still depend on the arrays; the explorer knows the file by its own hash.
        media = replace(done.media, content_hash=probe(path, cache=scorer._tools.cache).content_hash)
        saved = replace(done, rollout=replace(done.rollout, video_path=path), media=media)
    run.begin()
    publish([run], run.save(saved))
    return done

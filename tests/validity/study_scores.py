"""Score ../shared/media/study for notebook 14: `python tests/validity/study_scores.py`. It keeps numbers only."""

from pathlib import Path

import pandas as pd

from streamav_utils import Scorer, validity
from streamav_utils.inputs import load_rollouts
from streamav_utils.metrics import case_scores

MEDIA = Path(__file__).resolve().parents[3] / "shared/media"
METRICS = "VA VA-D SC BC NBC Seam ColourDrift Motion DetailLoss IdentityDrift PictureLoop Freeze Black Flashes Cuts "
METRICS += "TextAlign TextAlign-D QualityLoss"

if __name__ == "__main__":
    rollouts = load_rollouts(MEDIA / "study", MEDIA / "prompts.csv").rollouts
    scorer = Scorer("laptop", METRICS.split(), interval=5)
    done = scorer.evaluate([rollout for rollout in rollouts if rollout.video_path])
    scores = case_scores(pd.concat(one.observations for one in done))
    scores["case_id"] = pd.factorize(scores["case_id"], sort=True)[0] + 1
    wide = scores.pivot(index=["model_id", "case_id"], columns="metric", values="value")[METRICS.split()]
    wide.round(4).to_csv(validity.STUDY_SCORES)

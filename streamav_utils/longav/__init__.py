"""LongAV-Compass (Liu et al., arXiv 2605.26244): minute-long videos from a text, an image or a video."""

from streamav_utils.longav.authoring import build_case
from streamav_utils.longav.cases import load_scripts
from streamav_utils.longav.models import needed_weights
from streamav_utils.longav.prompts import export_prompts
from streamav_utils.longav.run import Run, start
from streamav_utils.longav.scorer import LongAVScorer
from streamav_utils.longav.sources import load_source
from streamav_utils.longav.table import MODES, OURS
from streamav_utils.longav.tables import Store

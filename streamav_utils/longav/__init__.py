"""LongAV-Compass (Liu et al., arXiv 2605.26244): minute-long videos from a text, an image or a video."""

from streamav_utils.longav.authoring import build_case
from streamav_utils.longav.cases import load_scripts
from streamav_utils.longav.prompts import export_prompts
from streamav_utils.longav.run import start
from streamav_utils.longav.scorer import LongAVScorer

from ._authoring import build_case as build_case
from ._cases import load_scripts as load_scripts
from ._models import needed_weights as needed_weights
from ._prompts import export_prompts as export_prompts
from ._run import Run as Run, start as start
from ._scorer import LongAVScorer as LongAVScorer
from ._sources import load_source as load_source
from ._store import Store as Store
from ._table import MODES as MODES, OURS as OURS

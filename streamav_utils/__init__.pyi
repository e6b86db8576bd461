from ._evaluators import Clip as Clip, Result as Result, metric as metric
from .metrics import means as means
from .scorer import Scorer as Scorer

from .clip import Clip as Clip, Result as Result
from .definition import Definition as Definition, metric as metric

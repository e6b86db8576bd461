from .files import read_results as read_results
from .values import Options as Options

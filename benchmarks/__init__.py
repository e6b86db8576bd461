"""The benchmarks take their synthetic weights and their judge from the tests' `support`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

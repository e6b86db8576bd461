"""Values as text for readers."""

import numbers
from typing import Any

import numpy as np
import pandas as pd


def cell_text(value: Any) -> str:
    """Three decimals, as in the paper. A missing value is a dash, never a zero."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral):
        return f"{value:z.3f}"
    return str(value)


def p_text(p: Any) -> str:
    return "<0.001" if isinstance(p, float) and p < 0.001 else cell_text(p)

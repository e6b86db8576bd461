from ._panels import _FONTS as _FONTS
from ._text import some as some

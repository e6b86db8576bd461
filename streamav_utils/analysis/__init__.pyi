from ._panels import _FONTS as _FONTS

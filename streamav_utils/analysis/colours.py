"""The colour that a system has in every figure."""

from collections.abc import Iterable

_PALETTE = (
    *("#0173b2", "#de8f05", "#029e73", "#d62728", "#9467bd", "#8c564b", "#e377c2"),
    *("#56b4e9", "#b5b800", "#1b2a6b", "#7ccf6b", "#8b0a50", "#00585e"),
)


def system_colours(systems: Iterable[str]) -> dict[str, str]:
    """A colour for each system. Pass all of a study's systems, so that every figure agrees."""
    names = sorted(set(systems))
    if len(names) <= len(_PALETTE):
        return dict(zip(names, _PALETTE, strict=False))
    import seaborn as sns

    return dict(zip(names, sns.color_palette("husl", len(names)).as_hex(), strict=True))

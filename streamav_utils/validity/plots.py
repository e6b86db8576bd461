"""The metric-by-fault matrix as a figure."""

from typing import TYPE_CHECKING

import pandas as pd

from streamav_utils.validity.catalogue import FAULTS
from streamav_utils.validity.verdicts import VERDICTS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each verdict has a mark as well as a colour, for print and for colour-blind readers.
_LOOKS = {
    "tracks": ("#0b5c9c", "●", "white"),
    "notices": ("#7fb5dd", "○", "#10304d"),
    "blind": ("#d1352b", "✕", "white"),
    "rewards": ("#7b2f8f", "▲", "white"),
    "still": ("#dcefdc", "=", "#4d7a4d"),
    "moves": ("#f3b14b", "≠", "#4d3200"),
    "reacts": ("#d3d8df", "•", "#3d4653"),
    "quiet": ("#f3f4f6", "", "black"),
    "unscored": ("white", "–", "#8a93a0"),
}
_GROUPS = {"picture": "picture", "sound": "sound", "both": "updates", None: "harmless"}
_CELL_WIDTH, _CELL_HEIGHT = 0.34, 0.23


def plot_matrix(matrix: pd.DataFrame) -> "Figure | None":
    """Metrics down, faults across; None if no metric was scored."""
    import matplotlib.pyplot as plt
    import seaborn as sns
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Patch

    if matrix.empty:
        return None
    faults = [name for name in FAULTS if name in set(matrix["fault"])]
    grid = matrix.pivot(index="metric", columns="fault", values="verdict")
    grid = grid.reindex(index=matrix["metric"].unique(), columns=faults).fillna("unscored")
    size = (_CELL_WIDTH * len(faults) + 5.4, max(_CELL_HEIGHT * len(grid), 1.6) + 1.4)
    figure, axes = plt.subplots(figsize=size, layout="constrained")
    sns.heatmap(
        grid.map(list(_LOOKS).index).rename(columns=lambda name: name.replace("_", " ")),
        cmap=ListedColormap([colour for colour, _, _ in _LOOKS.values()]),
        vmin=-0.5,
        vmax=len(_LOOKS) - 0.5,
        annot=grid.map(lambda verdict: _LOOKS[verdict][1]),
        annot_kws={"family": "DejaVu Sans", "size": 8},
        fmt="",
        cbar=False,
        linewidths=1,
        xticklabels=True,
        yticklabels=True,
        ax=axes,
    )
    for text, verdict in zip(axes.texts, grid.to_numpy().ravel(), strict=True):
        text.set_color(_LOOKS[verdict][2])
    groups = pd.Series([_GROUPS[FAULTS[name].sense] for name in faults])
    for group, places in groups.index.groupby(groups).items():
        axes.text((places[0] + places[-1] + 1) / 2, -0.25, group, ha="center", va="bottom", size=8.5)
        axes.axvline(places[0], color="white", linewidth=5 if places[0] else 0)
    axes.set(xlabel="", ylabel="")
    axes.tick_params(length=0, labelsize=8.5)
    plt.setp(axes.get_xticklabels(), rotation=50, ha="right", rotation_mode="anchor")
    plt.setp(axes.get_yticklabels(), rotation=0)
    handles = [
        Patch(facecolor=colour, edgecolor="#c9cfd7", label=f"{mark or '  '} {verdict}: {VERDICTS[verdict]}")
        for verdict, (colour, mark, _) in _LOOKS.items()
        if verdict in grid.to_numpy()
    ]
    style = {"frameon": False, "prop": {"family": "DejaVu Sans", "size": 8.5}}
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1.01, 1), **style)
    return figure

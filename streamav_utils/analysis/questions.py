"""What raters are asked about each metric, and what they are shown."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from streamav_utils.metrics.table import Metric

PAPER_METRICS = 17


class Question(NamedTuple):
    """`shows` is the stretch of the rollout to rate, and `senses` what may be seen or heard."""

    text: str
    senses: Literal["picture", "sound", "both"]
    shows: Literal["whole", "prompt", "ends", "update", "switch", "before and after", "source and update"]


# The paper's 17 come first. The others are asked only when none of those was scored.
QUESTIONS = {
    "VQ": Question("Which picture is cleaner, with intact subjects and natural motion?", "picture", "whole"),
    "AQ": Question("Which sound is more natural and freer of defects?", "both", "whole"),
    "VIF": Question("Which picture shows more of what the prompt asks for?", "picture", "prompt"),
    "AIF": Question("Which sound has more of what the prompt asks for?", "both", "prompt"),
    "VID": Question("Which picture's match to the prompt changes less from start to end?", "picture", "ends"),
    "AID": Question("Which sound's match to the prompt changes less from start to end?", "both", "ends"),
    "VUF": Question("Which picture carries out the update more completely?", "picture", "update"),
    "AUF": Question("Which sound carries out the update more completely?", "both", "update"),
    "PVC": Question(
        "Which picture runs on more smoothly, apart from the change asked for?", "picture", "switch"
    ),
    "PAC": Question("Which sound runs on more smoothly, apart from the change asked for?", "sound", "switch"),
    "PVUAR": Question(
        "Which picture reaches the update's main goal? Tie if both or neither.", "picture", "update"
    ),
    "PAUAR": Question(
        "Which sound reaches the update's main goal? Tie if both or neither.", "both", "update"
    ),
    "PVRL": Question(
        "Which picture reaches the update's main goal sooner? Tie if neither.", "picture", "update"
    ),
    "PARL": Question("Which sound reaches the update's main goal sooner? Tie if neither.", "both", "update"),
    "VSR": Question(
        "Which picture better keeps what the update does not touch?", "picture", "before and after"
    ),
    "ASR": Question("Which sound better keeps what the update does not touch?", "sound", "before and after"),
    "HDF": Question(
        "Which one better builds on what it showed or played earlier?", "both", "source and update"
    ),
    "VA": Question("Which picture is more pleasing to look at?", "picture", "whole"),
    "PQ": Question("Which sound is better recorded and produced?", "sound", "whole"),
    "AVAlign": Question("Which sound better suits its picture?", "both", "whole"),
    "AVSync": Question("Which sound is better timed to its picture?", "both", "whole"),
    "NBC": Question("Which picture has fewer freezes, flashes and black frames?", "picture", "whole"),
    "SC": Question("In which picture does the subject keep its appearance better?", "picture", "whole"),
    "BC": Question("In which picture does the background stay more consistent?", "picture", "whole"),
}


def question(name: str, table: Mapping[str, Metric]) -> Question:
    """Our question for a metric. For a user's own or an imported one, a question made from its title."""
    if name in QUESTIONS:
        return QUESTIONS[name]
    metric = table[name]
    amount = "less" if metric.direction == "lower" else "more"
    shows: Literal["update", "whole"] = "update" if metric.track == "interactive" else "whole"
    return Question(f"Which clip has {amount} of this: {metric.title.rstrip('.')}?", "both", shows)

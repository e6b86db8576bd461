"""Whether anything may be sent to the judge, and how much may be spent on it."""

import math
import uuid
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streamav_utils.errors import InputError, Stopped, Unavailable

if TYPE_CHECKING:
    from streamav_utils.profiles import Profile

UNBUDGETED_USD = 10.0
_HOW_TO_BUDGET = "give --max-cost USD (a Scorer's max_cost, or judge.max_cost_usd in the profile)"


def with_cap(profile: "Profile", max_cost: float | None, account: str | None = None) -> "Profile":
    """Return the profile with a spending cap for a priced judge: `max_cost`, its own, or `UNBUDGETED_USD`.

    Spending counts towards the profile's own budget if it has one, else towards `account`, else from zero.
    """
    if max_cost is not None and not (isinstance(max_cost, int | float) and 0 <= max_cost < math.inf):
        raise InputError(f"the most to spend must be a number of dollars, 0 or more, not {max_cost!r}")
    if not (judge := profile.judge):
        return profile
    if not judge.cost_usd(1, 1):
        if max_cost is None:
            return profile
        raise InputError(
            f"spending cannot be capped, since the {profile.name} profile gives no prices for its judge: "
            "set judge.usd_per_million_input_tokens and judge.usd_per_million_output_tokens"
        )
    cap = next(usd for usd in (max_cost, judge.max_cost_usd, UNBUDGETED_USD) if usd is not None)
    keeps_account = judge.max_cost_usd is not None or (max_cost is not None and judge.budget != "default")
    budget = judge.budget if keeps_account else account or uuid.uuid4().hex
    judge = judge.model_copy(update={"max_cost_usd": float(cap), "budget": budget})
    return profile.model_copy(update={"judge": judge})


@dataclass
class Consent:
    """What the user has allowed. `asked` means that they named a profile or a judged metric, or said yes."""

    asked: bool
    budgeted: bool

    def refusal(self, cost_usd: float, left_usd: float | None = UNBUDGETED_USD) -> Unavailable | None:
        """Return why work at this estimate may not be sent, or None. `left_usd` is what the cap allows."""
        if self.budgeted:
            return None
        if left_usd is not None and cost_usd > left_usd:
            # Only what was asked for makes a run incomplete by its absence.
            return (Stopped if self.asked else Unavailable)(
                f"not sent to the judge: at about ${cost_usd:,.2f}, spending would pass the ${UNBUDGETED_USD:g} "
                f"that needs no budget. To allow it, {_HOW_TO_BUDGET}"
            )
        if self.asked:
            return None
        return Unavailable(
            "not sent to the judge, which was not asked for. To send it the videos and prompts, name a profile "
            f"(--profile paper) or a judged metric, or {_HOW_TO_BUDGET}"
        )

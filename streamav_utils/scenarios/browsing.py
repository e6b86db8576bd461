"""Opening any case set to look through it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamav_utils.cases import Case
from streamav_utils.errors import InputError
from streamav_utils.inputs import load_cases
from streamav_utils.scenarios.dataset import is_verified
from streamav_utils.scenarios.taxonomy import rename_keys
from streamav_utils.systems import load_system

STARTER = "params/scenarios/starter"


@dataclass(frozen=True)
class ScenarioSet:
    """`folder` is None unless the set is a local folder. `verified` counts the cases that passed `review`."""

    source: str
    folder: Path | None
    cases: list[Case]
    verified: int

    def example(self, case_id: str | None = None) -> Case:
        """The named case, or else the first with updates, or else the first."""
        if case_id is None:
            return next((case for case in self.cases if case.updates), self.cases[0])
        for case in self.cases:
            if case.case_id.casefold() == str(case_id).strip().casefold():
                return case
        ids = ", ".join(case.case_id for case in self.cases[:5])
        raise InputError(f"{self.source} has no case {case_id!r}; its ids start {ids}")


def open_set(
    cases: str | Path | None = None,
    *,
    system: dict[str, Any] | str | None = None,
    keys: Mapping[str, str] | None = None,
    switch_at: Sequence[float] | None = None,
) -> ScenarioSet:
    """Whatever `--cases` takes; by default the system's cases, or else the starter set.

    `keys` says where the set keeps a label, as in `{"scene_domain": "taxonomy.scene"}`.
    """
    chosen = load_system(system) if system else None
    if chosen and not cases:
        beside = chosen.origin.resolve()
        beside = (beside.parent if beside.is_file() else beside) / "cases"
        cases = chosen.cases or (beside if (beside / "data").is_dir() else None)
        switch_at = switch_at or (chosen.switch_at if chosen.cases else None)
    source = str(cases or STARTER)
    loaded = list(load_cases(source, switch_at).cases.values())
    folder = Path(source).expanduser()
    return ScenarioSet(
        source, folder if folder.is_dir() else None, rename_keys(loaded, keys), sum(map(is_verified, loaded))
    )

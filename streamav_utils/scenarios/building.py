"""Building a set of scenarios in a folder: stages 1 to 4, for the cases that it lacks."""

from collections import defaultdict
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import as_completed
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from streamav_utils.cache import Cache
from streamav_utils.cases import Case
from streamav_utils.errors import InputError, Unscored
from streamav_utils.features import Tools
from streamav_utils.inputs import case_record, write_cases
from streamav_utils.judge.asking import settings_of, write
from streamav_utils.judge.call_pool import CallPool
from streamav_utils.judge.consent import Consent, with_cap
from streamav_utils.judge.estimate import readiness
from streamav_utils.messages import Progress
from streamav_utils.profiles import Profile, load_profile
from streamav_utils.scenarios.allocation import allocate
from streamav_utils.scenarios.case_sets import (
    JsonObject,
    Scripts,
    read_cases,
    read_scripts,
    write_scripts,
)
from streamav_utils.scenarios.writing import script_question, themes_question, with_checklists, with_prompts

T = TypeVar("T")

_THEMES_PER_CALL = 8
# Saving rewrites the whole set. What an interrupt leaves unsaved is still in the cache.
_CASES_PER_SAVE = 16
# A call's instruction and context, roughly.
_INPUT_TOKENS_PER_CALL = 1000


class Builder:
    """Writes the set that `themes` and `seed` allocate into `out`. Making one calls and writes nothing.

    `guidance` is a sentence or two for the text model, such as a setting to favour.
    """

    def __init__(
        self,
        out: str | Path,
        themes: int = 160,
        seed: int = 0,
        *,
        profile: str | Path | dict[str, Any] | Profile = "paper",
        guidance: str | None = None,
        cache: str | Path | None = None,
    ) -> None:
        self.out = Path(out).expanduser()
        self.allocation = allocate(themes, seed)
        self._settings = Scripts(themes=themes, seed=seed, guidance=str(guidance) if guidance else None)
        self._profile, self._cache = load_profile(profile), Cache(cache)

    def obstacles(self) -> list[str]:
        """Return the known reasons why the profile cannot write a set, one line each."""
        judge = self._profile.judge
        if judge and not judge.can("writes"):
            return [
                f"the {self._profile.name} profile's judge, {judge.model}, cannot write text; "
                "use the paper profile, or one whose judge is Gemini or an OpenAI-compatible server"
            ]
        return readiness(Tools(self._profile, self._cache))

    def estimate(self) -> dict[str, float]:
        """Return the `calls` for the whole set if every reply is valid, and their rough `cost_usd`."""
        batches = sum(len(batches) for batches in self._theme_batches().values())
        calls = batches + sum(4 if case.updates else 3 for case in self.allocation)
        judge = self._profile.judge
        each = judge.cost_usd(_INPUT_TOKENS_PER_CALL, judge.output_tokens_per_call) if judge else 0
        return {"calls": calls, "cost_usd": round(calls * each, 2)}

    def run(self, revise: Mapping[str, str] | None = None) -> pd.DataFrame:
        """Write the cases that `out` lacks, and again those in `revise`, which gives each one's notes.

        Every other case is kept as it is, edits included. Returns each case's `status` (kept,
        written, revised or failed) and the `reason` for a failure, which stops no other case.
        """
        scripts, records = self._resume()
        revise = revise or {}
        ids = [case.case_id for case in self.allocation]
        if unknown := [name for name in revise if name not in ids or name not in records]:
            raise InputError(*(f"{self.out} has no built case {name!r} to revise" for name in unknown))
        due = [case for case in self.allocation if case.case_id in revise or case.case_id not in records]
        outcomes = dict.fromkeys(ids, ("kept", ""))
        if due:
            revisions = {name: _revision(records[name][0], scripts, notes) for name, notes in revise.items()}
            outcomes |= self._write({case.case_id: case for case in due}, scripts, revisions)
        table = pd.DataFrame.from_dict(outcomes, orient="index", columns=["status", "reason"])
        return table.rename_axis("case_id")

    def _write(
        self, due: dict[str, Case], scripts: Scripts, revisions: dict[str, JsonObject]
    ) -> dict[str, tuple[str, str]]:
        """Write and save the cases that are due. Return the status and the reason of each."""
        if obstacles := self.obstacles():
            raise InputError(*obstacles)
        judge = self._profile.judge
        consent = Consent(asked=True, budgeted=bool(judge and judge.max_cost_usd is not None))
        if refusal := consent.refusal(self.estimate()["cost_usd"] * len(due) / len(self.allocation)):
            raise InputError(str(refusal))
        # New tools for each run, since a judge that has stopped refuses all later calls.
        tools = Tools(with_cap(self._profile, None), self._cache)
        write_scripts(self.out, scripts)  # an unwritable folder must fail before anything is paid for
        no_theme = self._write_themes(tools, scripts)

        def work(name: str) -> tuple[Case, JsonObject, dict[str, str | None]]:
            theme_id = due[name].taxonomy["theme_id"]
            if theme_id not in scripts.theme_texts:
                raise Unscored(f"its theme could not be written: {no_theme[theme_id]}")
            theme = scripts.theme_texts[theme_id]
            return _write_case(tools, due[name], theme, scripts.guidance, revisions.get(name))

        outcomes = {}
        unsaved: dict[str, Case] = {}
        with closing(_run_concurrently(tools, work, list(due), "scenarios")) as results:
            for name, result in results:
                if isinstance(result, Unscored):
                    outcomes[name] = ("failed", str(result))
                    continue
                unsaved[name], scripts.scripts[name], scripts.dependencies_read[name] = result
                outcomes[name] = ("revised" if name in revisions else "written", "")
                if len(unsaved) == _CASES_PER_SAVE:
                    self._save(unsaved, scripts)
                    unsaved = {}
        if unsaved:
            self._save(unsaved, scripts)
        return outcomes

    def _save(self, cases: dict[str, Case], scripts: Scripts) -> None:
        # Read again, so that an edit made during a long run is not undone.
        records = read_cases(self.out) | {name: (case, case_record(case)) for name, case in cases.items()}
        write_scripts(self.out, scripts)
        write_cases(self.out, (records[name] for name in sorted(records)))

    def _resume(self) -> tuple[Scripts, dict[str, tuple[Case, JsonObject]]]:
        """Return the scripts and cases that `out` holds. A set begun with other settings is refused."""
        if self.out.exists() and not self.out.is_dir():
            raise InputError(f"{self.out} is a file; out must be a folder")
        saved, records = read_scripts(self.out), read_cases(self.out)
        if saved is None and records:
            raise InputError(f"{self.out} holds cases that were not built here; choose another out")
        if saved is None or not (records or saved.theme_texts):
            return self._settings.model_copy(deep=True), records
        names = [n for n in ("themes", "seed", "guidance") if getattr(saved, n) != getattr(self._settings, n)]
        if names:
            was = ", ".join(f"{name}={getattr(saved, name)!r}" for name in names)
            raise InputError(f"{self.out} was started with {was}; use the same again, or choose another out")
        return saved, records

    def _theme_batches(self) -> dict[str, list[dict[str, list[Case]]]]:
        """Return the themes of each call, grouped by scene domain, where they are likeliest to repeat."""
        domains: dict[str, dict[str, list[Case]]] = defaultdict(lambda: defaultdict(list))
        for case in self.allocation:
            domains[case.taxonomy["scene_domain"]][case.taxonomy["theme_id"]].append(case)
        return {
            domain: [
                dict(list(themes.items())[first : first + _THEMES_PER_CALL])
                for first in range(0, len(themes), _THEMES_PER_CALL)
            ]
            for domain, themes in domains.items()
        }

    def _write_themes(self, tools: Tools, scripts: Scripts) -> dict[str, str]:
        """Add the missing themes to `scripts`. Returns why, for those that could not be written."""
        batches, texts = self._theme_batches(), scripts.theme_texts
        failures: dict[str, str] = {}

        def work(domain: str) -> None:
            taken: list[str] = []
            for batch in batches[domain]:
                if batch.keys() - texts.keys():
                    reply = write(tools, themes_question(batch, taken, scripts.seed, scripts.guidance))
                    for entry in reply["themes"]:
                        texts.setdefault(entry["theme_id"], entry["theme"].strip())
                taken += [texts[theme_id] for theme_id in batch]

        with closing(_run_concurrently(tools, work, list(batches), "themes")) as results:
            for domain, result in results:
                if isinstance(result, Unscored):
                    failures |= {theme_id: str(result) for batch in batches[domain] for theme_id in batch}
        scripts.theme_texts = dict(sorted(texts.items()))
        write_scripts(self.out, scripts)
        return failures


def _run_concurrently(
    tools: Tools, work: Callable[[str], T], names: list[str], what: str
) -> Generator[tuple[str, T | Unscored], None, None]:
    """Yield each name with its result, or with why it has none, as its work ends."""
    with CallPool(settings_of(tools).concurrency) as pool:
        futures = {pool.submit(partial(work, name)): name for name in names}
        for future in Progress(as_completed(futures), what, len(futures), leave=False):
            error = future.exception()
            yield futures[future], error if isinstance(error, Unscored) else future.result()


def _revision(case: Case, scripts: Scripts, notes: str) -> dict[str, Any]:
    """Return what the text model is told in order to rewrite a case."""
    return {
        "notes": notes or "The reviewers asked for a revision, and did not say why.",
        "script": scripts.scripts.get(case.case_id),
        "prompts": [case.prompt, *(update.prompt for update in case.updates)],
    }


def _write_case(
    tools: Tools, case: Case, theme: str, guidance: str | None, revision: dict[str, Any] | None
) -> tuple[Case, JsonObject, dict[str, str | None]]:
    """Return a case with its text, its script, and the dependencies that the model reads in its prompts."""
    stage = "script"
    try:
        script = write(tools, script_question(case, theme, guidance, revision))
        stage = "prompts"
        case = with_prompts(tools, case, script, revision["notes"] if revision else None)
        stage = "checklists and splits"
        case, read = with_checklists(tools, case)
    except Unscored as why:
        raise Unscored(f"its {stage} could not be written: {why}") from None
    about = {"theme": theme, "authorship": "model-written", "written_by": settings_of(tools).model}
    return replace(case, taxonomy=case.taxonomy | about | {"verified": False}), script, read

"""Which case a video belongs to."""

import re
from collections import defaultdict

from streamav_utils._inputs.case_files import CaseSet
from streamav_utils._inputs.folders import VIDEO_SUFFIXES
from streamav_utils.cases import Case
from streamav_utils.errors import InputError

# How the generators name their outputs: 3.mp4, 0003.mp4, sample_003.mp4, 3-0_ema.mp4, rank0-3-0_lora.mp4.
_NUMBERED = re.compile(
    r"(?:sample_|rank\d+-)?(?P<line>\d+)(?:-(?P<sample>\d+)(?:_[a-z]\w*)?)?(?:_with_audio)?"
)
_PROMPT_IN_NAME = 100


class Matcher:
    def __init__(self, case_set: CaseSet) -> None:
        self._set = case_set
        self._loosely: dict[str, list[Case]] = defaultdict(list)
        for case in case_set.cases.values():
            name = (case.prompt or "")[:_PROMPT_IN_NAME].strip() if case_set.by_line else case.case_id
            self._loosely[_loose(name)].append(case)

    def match(self, name: str, only_video: bool = False) -> tuple[Case | None, str | None]:
        """The case for a file's stem or a manifest's case id, and the sample number if the name has one."""
        cases = self._set.cases
        if name in cases:
            return cases[name], None
        if not self._set.by_line:
            return self._single(name), None
        if numbered := _NUMBERED.fullmatch(name):
            line = str(int(numbered["line"]))
            if line not in cases:
                raise InputError(
                    f"it names line {line}, but lines count from 0 and the cases have no such line"
                )
            return cases[line], numbered["sample"]
        if case := self._single(name):
            return case, None
        stem, _, sample = name.rpartition("-")
        if sample.isdigit() and (case := self._single(stem)):
            return case, sample
        if only_video and len(cases) == 1:
            return next(iter(cases.values())), None
        if re.search(r"\d", name):
            raise InputError(
                "its prompt's line is ambiguous; name it <line>.mp4 from 0, or use a case_id, prompt table"
            )
        return None, None

    def _single(self, name: str) -> Case | None:
        found = self._loosely.get(_loose(name), [])
        if len(found) > 1:
            raise InputError(f"it matches more than one case ({', '.join(case.case_id for case in found)})")
        return found[0] if found else None


def _loose(name: str) -> str:
    """Without what typing and spreadsheets change: letter case, a file's suffix, leading zeros."""
    stem, dot, suffix = name.strip().casefold().rpartition(".")
    plain = stem if dot + suffix in VIDEO_SUFFIXES else stem + dot + suffix
    return str(int(plain)) if plain.isascii() and plain.isdigit() else plain

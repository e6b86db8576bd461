"""Matching a video with its case: by its id, its line in a prompt file, or its prompt."""

import re
import sys
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from operator import itemgetter

from streamav_utils.cases import Case
from streamav_utils.errors import InputError
from streamav_utils.grouping import grouped
from streamav_utils.inputs.case_files import CaseSet
from streamav_utils.inputs.case_records import loose_id, plain_name
from streamav_utils.inputs.folders import mute_name, name_list

# How the generators name their outputs: 3.mp4, 0003.mp4, sample_003.mp4, 3-0_ema.mp4, rank0-3-0_lora.mp4.
_NUMBERED = re.compile(r"(?:sample_|rank\d+-)?(?P<line>\d+)(?:-(?P<sample>\d+)(?:_[a-z]\w*)?)?")
# VBench's PROMPT-0.mp4, and LongLive's rank0-PROMPT-0_lora.mp4.
_PROMPTED = re.compile(r"(?:rank\d+-)?(?P<prompt>.+)-(?P<sample>\d+)(?:_[a-z]\w*)?", re.DOTALL)
# Generators cut a prompt to 100 characters or more, of which the last may be a space.
_SHORTEST_CUT_BYTES = 99

_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str.strip,
    plain_name,
    lambda text: re.sub(r"[\W_]+", "", plain_name(text)),  # file names lose or replace / : ? and spaces
)
"""From the exact spelling to the loosest. The first under which a name matches decides."""

_Match = tuple[Case | None, str | None]


class Matcher:
    """Matches the `names` of one source's videos with cases. Doubts that spoil one video alone go to `warnings`."""

    def __init__(self, case_set: CaseSet, names: list[str], warnings: list[str]) -> None:
        self._set, self._warnings = case_set, warnings
        self._names = [unicodedata.normalize("NFC", name) for name in names]
        self._ids = grouped(case_set.cases.values(), lambda case: loose_id(case.case_id))

    @cached_property
    def _prompts(self) -> list[tuple[Callable[[str], str], list[str], list[Case]]]:
        """For each of `_SPELLINGS`, its function, the sorted prompts in that spelling, and their cases."""
        distinct: dict[tuple[str, str], Case] = {}
        for case in self._set.cases.values():
            # A prompt that a list repeats is saved under one name, which stands for its first line.
            variant = repr(case.updates) if self._set.by_line else case.case_id
            if case.prompt:
                distinct.setdefault((case.prompt, variant), case)
        indexes = []
        for spell in _SPELLINGS:
            pairs = [(spell(prompt), case) for (prompt, _), case in distinct.items()]
            pairs.sort(key=itemgetter(0))
            indexes.append((spell, [prompt for prompt, _ in pairs], [case for _, case in pairs]))
        return indexes

    @cached_property
    def _named_by_prompt(self) -> bool:
        return any(self._by_prompt(name)[0] for name in self._names)

    def match(self, name: str) -> _Match:
        """Return the case for a file's stem or a manifest's case id, and any sample number in the name."""
        cases, name = self._set.cases, unicodedata.normalize("NFC", name)
        if name in cases:
            return cases[name], None
        if name in self._set.samples:
            case_id, sample = self._set.samples[name]
            return cases[case_id], sample
        if not self._set.by_line and (alike := self._ids.get(loose_id(name))):
            return _single(alike), None
        if self._set.by_line and (numbered := _NUMBERED.fullmatch(mute_name(name))):
            line = str(int(numbered["line"]))
            if line not in cases:
                raise InputError(
                    f"it names line {line}, but lines count from 0 and the cases have no such line"
                )
            return cases[line], numbered["sample"]
        return self._match_prompt(name)

    def _match_prompt(self, name: str) -> _Match:
        found, number, is_cut = self._by_prompt(name)
        if len(found) > 1 and (is_cut or not self._set.by_line):
            # VBench's own list has prompts that differ only after the cut, and overwrite each other's files.
            ids = name_list(case.case_id for case in found)
            self._warnings.append(
                f"{name} could be any of the cases {ids}, so it is given none; name it by one"
            )
        elif found:
            # A list may repeat a line, as VBench's does.
            return found[0] if _are_repeats(found) else _single(found), number
        elif self._set.by_line and len(self._set.cases) == 1 and self._is_only_video(name):
            return next(iter(self._set.cases.values())), None
        elif self._set.by_line and not self._named_by_prompt and re.search(r"\d", name):
            raise InputError(
                "its prompt's line is ambiguous; name it <line>.mp4 from 0 or <prompt>-0.mp4, "
                "or use a case_id, prompt table"
            )
        return None, None

    def _is_only_video(self, name: str) -> bool:
        """Return whether this is the source's only video, not counting hidden files beside it."""
        visible = [other for other in self._names if not other.startswith(".")]
        return (visible or self._names) == [name]

    def _by_prompt(self, name: str) -> tuple[list[Case], str | None, bool]:
        """Return the cases whose prompt the name holds, its sample number, and whether the prompt was cut."""
        readings: list[tuple[str, str | None]] = [(name, None), (mute_name(name), None)]
        if parts := _PROMPTED.fullmatch(mute_name(name)):
            readings.append((parts["prompt"], parts["sample"]))
        for spell, prompts, cases in self._prompts:
            for text, sample in readings:
                key = spell(text)
                first = bisect_left(prompts, key)
                if key and (whole := cases[first : bisect_right(prompts, key)]):
                    return whole, sample, False
                longer = cases[first : bisect_left(prompts, key + chr(sys.maxunicode))]
                if key and longer and len(text.encode()) >= _SHORTEST_CUT_BYTES:
                    return longer, sample, True
        return [], None, False


def _are_repeats(cases: list[Case]) -> bool:
    """Return whether cases differ only in their ids."""
    return all(replace(case, case_id=cases[0].case_id) == cases[0] for case in cases)


def _single(found: list[Case]) -> Case:
    if len(found) > 1:
        raise InputError(f"it matches more than one case ({name_list(case.case_id for case in found)})")
    return found[0]

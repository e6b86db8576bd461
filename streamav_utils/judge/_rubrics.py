"""Rubric files: the shipped ones, each replaced by a file of the same name in the profile's folder."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from streamav_utils._inputs import read_text
from streamav_utils.errors import InputError
from streamav_utils.judge.questions import Clip, Image, Probe, Question, Schema, Still

SHIPPED = Path(__file__).with_name("rubrics")

_SMALL_MODEL = re.compile(r"^\[small model\][ \t]*$", re.MULTILINE | re.IGNORECASE)


class Rubric(NamedTuple):
    """`text` instructs a judge that writes JSON. `probes` are yes/no questions for one that cannot."""

    version: str
    text: str
    probes: dict[str, str]

    def question(self, name: str, schema: Schema, *media: Clip | Still | Image, **rest: Any) -> Question:
        """A question under this rubric, with its probes unless others are given."""
        rest.setdefault("probes", {field: Probe(text) for field, text in self.probes.items()})
        return Question(name, self.text, schema, media, version=self.version, **rest)


def load_rubrics(folder: Path | None = None, shipped: Path = SHIPPED) -> dict[str, Rubric]:
    rubrics = {path.stem: _read(path) for path in shipped.glob("*.txt")}
    if folder is None:
        return rubrics
    names = {name.lower(): name for name in rubrics}
    files = [path for path in sorted(folder.expanduser().glob("[!.]*")) if path.suffix.lower() == ".txt"]
    if not files:
        raise InputError(f"{folder} is not a folder of .txt rubrics; start from a copy of {shipped}")
    for path in files:
        if (name := names.get(path.stem.lower())) is None:
            raise InputError(f"{path} replaces no rubric; the names are {', '.join(sorted(rubrics))}")
        own, standard = _read(path), rubrics[name].probes
        if unknown := own.probes.keys() - standard.keys():
            raise InputError(f"{path}: [small model] has no question named {', '.join(sorted(unknown))}")
        rubrics[name] = own._replace(probes=standard | own.probes)
    return rubrics


def earlier_rubric(name: str, rubric: Rubric) -> Rubric:
    """A shipped rubric as the first release worded it, asking for the reason first. A user's own is unchanged."""
    path = SHIPPED / "earlier" / f"{name}.txt"
    return _read(path) if path.exists() and rubric == _read(SHIPPED / path.name) else rubric


def _read(path: Path) -> Rubric:
    whole = read_text(path).strip()
    header = re.match(r"version:[ \t]*(\S.*)\n", whole, re.IGNORECASE)
    text, *small = _SMALL_MODEL.split(whole[header.end() :] if header else whole)
    if not text.strip():
        raise InputError(f"{path} holds no rubric")
    probes = {}
    for line in filter(str.strip, "\n".join(small).splitlines()):
        name, _, question = line.partition(":")
        if not question.strip():
            raise InputError(f"{path}: expected `name: question` under [small model], not {line!r}")
        probes[name.strip()] = question.strip()
    return Rubric(header[1].strip() if header else "unversioned", text.strip(), probes)

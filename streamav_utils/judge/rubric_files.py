"""Rubric files: the shipped ones, each replaced by a file of the same name in the profile's folder.

`released.json` lists a folder's rubrics, each with the digest that tells whether its file has been edited.
"""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from streamav_utils.errors import InputError
from streamav_utils.inputs import read_text
from streamav_utils.judge.questions import Excerpt, Image, Question, Schema, Still

SHIPPED = Path(__file__).with_name("rubrics")

_SMALL_MODEL = re.compile(r"^\[small model\][ \t]*$", re.MULTILINE | re.IGNORECASE)


class Rubric(NamedTuple):
    """The instructions for one question, read from a file.

    `small_model` holds an obsolete section that is sent to no judge. Stored protocols hashed it with the rest.
    """

    version: str
    text: str
    small_model: dict[str, str]

    def question(self, name: str, schema: Schema, *media: Excerpt | Still | Image, **rest: Any) -> Question:
        """Return a question with this rubric. `rest` sets its other fields."""
        return Question(name, self.text, schema, media, version=self.version, **rest)


def load_rubrics(folder: Path | None = None, shipped: Path = SHIPPED) -> dict[str, Rubric]:
    """Return the shipped rubrics by name, with those in `folder` replacing them."""
    released = released_rubrics(shipped)
    paths = {name: shipped / f"{name}.txt" for name in released}
    if folder is not None:
        names = {name.lower(): name for name in released}
        files = [path for path in sorted(folder.expanduser().glob("[!.]*")) if path.suffix.lower() == ".txt"]
        if not files:
            raise InputError(f"{folder} is not a folder of .txt rubrics; start from a copy of {shipped}")
        for path in files:
            if (name := names.get(path.stem.lower())) is None:
                raise InputError(f"{path} replaces no rubric; the names are {', '.join(released)}")
            paths[name] = path
    return {name: read_rubric(path, released[name].get("small model", {})) for name, path in paths.items()}


def released_rubrics(shipped: Path) -> dict[str, dict[str, Any]]:
    """Return a folder's `released.json`: an entry for each of its rubrics, by name."""
    return json.loads(read_text(shipped / "released.json"))


def read_rubric(path: Path, small_model: dict[str, str]) -> Rubric:
    """Read one rubric file. Its own `[small model]` section, if any, is added to `small_model`."""
    whole = read_text(path).strip()
    header = re.match(r"version:[ \t]*(\S.*)\n", whole, re.IGNORECASE)
    text, *unsent = _SMALL_MODEL.split(whole[header.end() :] if header else whole)
    if not text.strip():
        raise InputError(f"{path} holds no rubric")
    lines = re.findall(r"^(.*?):(.*)$", "\n".join(unsent), re.MULTILINE)
    small_model = small_model | {name.strip(): question.strip() for name, question in lines}
    return Rubric(header[1].strip() if header else "unversioned", text.strip(), small_model)

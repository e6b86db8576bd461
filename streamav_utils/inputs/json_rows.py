"""JSON records from an array or from one object a line."""

import json
import re
from pathlib import Path
from typing import Any

from streamav_utils.errors import InputError
from streamav_utils.inputs.tables import MAX_ROWS, read_text


def read_json_rows(path: Path, problems: list[str], text_as: str = "") -> list[tuple[str, dict[str, Any]]]:
    """Each object, with where it is (`FILE line 3`). Whatever is not one is added to `problems`.

    With `text_as`, a bare string counts as an object with that one field.
    """
    text = read_text(path)
    if text.count("\n") > MAX_ROWS:
        raise InputError(f"{path}: more than {MAX_ROWS:,} lines")
    rows: list[tuple[str, Any]] = []
    # One object over several lines has no later line that opens another at the margin.
    whole = text.lstrip().startswith(("[", "{\n")) or not re.search(r"\}\s*\n\s*\{|\n\{", text.strip())
    for number, piece in enumerate([text] if whole else text.split("\n"), start=1):
        try:
            value = json.loads(piece) if piece.strip() else []
        except json.JSONDecodeError as error:
            problems.append(f"{path} line {number + error.lineno - 1}: not valid JSON ({error.msg})")
        except RecursionError:
            problems.append(f"{path} line {number}: nested too deeply")
        else:
            if isinstance(value, list):
                rows += [(f"{path} record {place}", item) for place, item in enumerate(value, start=1)]
            else:
                rows.append((f"{path} line {number}", value))
    rows = [(where, {text_as: row} if text_as and isinstance(row, str) else row) for where, row in rows]
    problems += [f"{where}: expected a JSON object" for where, row in rows if not isinstance(row, dict)]
    return [(where, row) for where, row in rows if isinstance(row, dict)]

"""Parts of a reply's schema and checks that several benchmarks' questions share."""

from collections.abc import Callable, Sequence

from streamav_utils.judge.questions import Schema, Verdict, fields

WORDS: Schema = {"type": "string", "minLength": 1}


def array(item: Schema, fewest: int, most: int) -> Schema:
    return {"type": "array", "items": item, "minItems": fewest, "maxItems": most}


def choice(options: Sequence[str]) -> Schema:
    return {"type": "string", "enum": list(options)}


def one_each(field: str, ids: Sequence[str], **properties: Schema) -> Schema:
    """A list with an object for each id, which it gives under `field`."""
    return array(fields(**{field: choice(ids)}, **properties), len(ids), len(ids))


def each_once(key: str, field: str, ids: Sequence[str]) -> Callable[[Verdict], None]:
    """A check that the list under `key` has one entry for each id."""

    def check(verdict: Verdict) -> None:
        if sorted(entry[field] for entry in verdict[key]) != sorted(ids):
            raise ValueError(f"{', '.join(ids)} must each be answered exactly once")

    return check

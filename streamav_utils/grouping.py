"""Grouping plain records, for which a DataFrame would be too slow or too much."""

from collections.abc import Callable, Iterable
from typing import TypeVar

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> dict[_Key, list[_Item]]:
    """Return the items under their keys, both in order of appearance. They need not be sorted.

    >>> grouped(["VA", "SC", "VQ"], lambda name: name[0])
    {'V': ['VA', 'VQ'], 'S': ['SC']}
    """
    groups: dict[_Key, list[_Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups

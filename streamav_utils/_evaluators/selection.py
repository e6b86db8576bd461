"""From the metrics that a user names to their definitions and evaluators."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from streamav_utils._evaluators.other_encoders import encoder_code
from streamav_utils._evaluators.own import planning
from streamav_utils._evaluators.own.definition import Definition, definitions_in
from streamav_utils.errors import InputError
from streamav_utils.features import Job, Planned
from streamav_utils.metrics.table import METRICS, Metric, select_metrics
from streamav_utils.models.handles import Model
from streamav_utils.profiles import Profile, split_reference
from streamav_utils.usercode.files import no_such_name
from streamav_utils.usercode.fingerprint import Fingerprint

_ON_ANY_TRACK_IF_NAMED = ("SC", "BC")
# Tables of scores have these columns beside their metrics.
_COLUMNS = ("model_id", "case_id", "track", "seed", "step", "metric", "value")


@dataclass(frozen=True)
class Selection:
    """The metrics to score. It is pickled for shards.

    `names` are in `table`'s order. `named` are those that the user asked for by name, and `arguments`
    select the same again in another process. `own` holds the user's functions.
    """

    names: list[str]
    table: dict[str, Metric]
    named: frozenset[str] = frozenset()
    arguments: list[Any] | None = None
    own: dict[str, Definition] = field(default_factory=dict)

    def applies(self, name: str, track: str) -> bool:
        off_track = name in _ON_ANY_TRACK_IF_NAMED and name in self.named
        return off_track or self.table[name].track in ("both", track)

    @property
    def planners(self) -> list[Callable[[Job], Iterable[Planned]]]:
        """For the metrics that are decorated functions, which no benchmark's evaluators plan."""
        return [partial(planning.plan, one, self.table[name]) for name, one in self._definitions().items()]

    @property
    def models(self) -> dict[str, list[Model]]:
        """The built-in models that each decorated function uses."""
        return {name: planning.built_in_models(one) for name, one in self._definitions().items()}

    def _definitions(self) -> dict[str, Definition]:
        rows = [row for row in self.table.values() if row.module]
        modules = {row.name: f"streamav_utils._evaluators.{row.module}" for row in rows}
        return {name: pkgutil.resolve_name(f"{module}:{name}") for name, module in modules.items()} | self.own


def default_metrics(profile: Profile, table: Mapping[str, Metric] = METRICS) -> list[str]:
    """What is scored when nothing is named. Without a judge, the judged metrics are left out."""
    names = [name for name in select_metrics(None, table) if profile.judge or not table[name].judged]
    # A profile serves both benchmarks, and its list may hold the other's metrics.
    return names + [name for name in profile.metrics if name in table or name not in METRICS]


def select(metrics: Any, profile: Profile, table: Mapping[str, Metric] = METRICS) -> Selection:
    """`metrics` holds names, `file.py:Name`, `file.py` for all of a file's, and decorated functions."""
    asked = default_metrics(profile, table) if metrics is None else _listed(metrics)
    read = cache(definitions_in)
    own: dict[str, Definition] = {}
    typed = [name for item in asked for name in _resolve(item, read, own)]
    # A bare name may be one of the profile's own, or follow its file, as in `mine.py:A,B`.
    bare = {name.lower().removesuffix("-d") for name in typed} - {name.lower() for name in (*table, *own)}
    files = [split_reference(one) for one in (*asked, *profile.metrics) if bare and isinstance(one, str)]
    for path, _ in filter(None, files):
        own |= {name: one for name, one in read(path).items() if name.lower() in bare}
    full = dict(table)
    for name, row in table.items() if table is METRICS else ():
        encoder = getattr(profile.evaluators, row.drift_of or name, None)
        if encoder and (code := encoder_code(encoder)):
            full[name] = replace(row, revision=Fingerprint(code).digest[:12])
    for definition in own.values():
        _refuse_taken(definition.name, {*full, *METRICS})
        # LongAV-Compass has events in place of intervals and switches: no drifts, and no tracks of those.
        rows = definition.rows()
        full |= {row.name: row for row in (rows if table is METRICS else [replace(rows[0], track="both")])}
    names = select_metrics(typed, full)
    if metrics is None:
        return Selection(names, full, own=own)
    named = frozenset(name for name in names if name.lower() in map(str.lower, typed))
    arguments = [own[name].reference or own[name] if name in own else name for name in names if name in named]
    return Selection(names, full, named, [_drift_reference(one, full, own) for one in arguments], own)


def _listed(metrics: Any) -> list[Any]:
    items = metrics.split(",") if isinstance(metrics, str) else metrics
    items = items if isinstance(items, Iterable) else [items]
    return [str(item).strip() if isinstance(item, str | Path) else item for item in items]


def _resolve(
    item: Any, read: Callable[[Path], dict[str, Definition]], own: dict[str, Definition]
) -> list[str]:
    """The names that one item stands for. Its functions are added to `own`."""
    if isinstance(item, Definition):
        found, names = [item], [item.name]
    elif not isinstance(item, str):
        raise InputError(
            f"{getattr(item, '__name__', item)!r} is no metric; put @streamav_utils.metric above its def"
        )
    elif reference := split_reference(item):
        path, name = reference
        defined, base = read(path), name.removesuffix("-D")
        if base not in defined and (name or not defined):
            raise no_such_name(path, name or "anything", "function under @streamav_utils.metric", defined)
        found, names = ([defined[base]], [name]) if name else (list(defined.values()), list(defined))
    else:
        return [item]
    for definition in found:
        if own.setdefault(definition.name, definition) is not definition:
            raise InputError(f"two different functions are named {definition.name}; rename one")
    return names


def _refuse_taken(name: str, taken: set[str]) -> None:
    alike = (one for one in taken if one.lower() == name.lower())
    if other := next(alike, name if name in _COLUMNS else None):
        raise InputError(f"the name {other} is taken; call your function something else, such as My{name}")


def _drift_reference(argument: Any, table: Mapping[str, Metric], own: Mapping[str, Definition]) -> Any:
    """A drift that is named without its metric must bring that metric's file along."""
    base = own.get(table[argument].drift_of or "") if argument in table else None
    return f"{base.reference}-D" if base and base.reference else argument

"""Scores that a run replaced or removed. Each run's are kept as a results folder of their own."""

import json
import shlex
import shutil
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from streamav_utils.files import atomic, write_json
from streamav_utils.messages import some, warn
from streamav_utils.observations import ROLLOUT
from streamav_utils.store.records import UNPUBLISHED, Record, Row

_CHANGES = "changes.jsonl"
_UNANNOUNCED = ".unannounced"


class History:
    """Writes `<folder>/history/<time>`, once there is something to keep. The caller holds the folder's lock."""

    def __init__(self, folder: Path) -> None:
        self._results = folder
        self.folder = folder / "history" / datetime.now().strftime("%Y-%m-%d_%H-%M-%S_%f")

    def keep(self, record: Record, lost: dict[str, str], facts: Row) -> None:
        """Copy a rollout's record, curves and verdicts into the history. `lost` says why each score is to go."""
        if not (self.folder / "run.json").exists():
            (self.folder / "records").mkdir(parents=True, exist_ok=True)
            systems = {name: system | {"rollouts": 0} for name, system in facts["systems"].items()}
            write_json(self.folder / "run.json", facts | {"systems": systems})
        if not record.file(self.folder).exists():
            for kind in ("series", "verdicts"):
                if record.file(self._results, kind).exists():
                    with atomic(record.file(self.folder, kind)) as scratch:
                        shutil.copyfile(record.file(self._results, kind), scratch)
            record.write(self.folder)
        with (self.folder / _CHANGES).open("a", encoding="utf-8") as changes:
            changes.write(json.dumps({name: record.case[name] for name in ROLLOUT} | {"lost": lost}) + "\n")
        (self.folder / UNPUBLISHED).touch()
        (self.folder / _UNANNOUNCED).touch()

    def entries(self) -> list[Path]:
        """Return the folders of the history, oldest first."""
        return sorted(path.parent for path in self._results.glob(f"history/*/{_CHANGES}"))

    def unannounced(self) -> list[Path]:
        """Return the folders whose changes the user has not been told of."""
        return [entry for entry in self.entries() if (entry / _UNANNOUNCED).exists()]

    def announce(self) -> None:
        """Warn of the scores that were replaced or removed, also by shards or by a run that was killed."""
        for entry in self.unannounced():
            restore = shlex.join(["streamav", "restore", str(self._results), entry.name])
            lines = [*describe_changes(entry), f"They are kept in {entry}. To have them back: {restore}"]
            warn("\n  ".join(["stored scores were replaced or removed:", *lines]))
            (entry / _UNANNOUNCED).unlink(missing_ok=True)


def read_changes(entry: Path) -> Iterator[Row]:
    """Yield each rollout of a history folder, with the metrics that it `lost` and why."""
    for line in (entry / _CHANGES).read_text(encoding="utf-8").splitlines(keepends=True):
        if line.endswith("}\n"):  # a full disk can cut one short
            yield json.loads(line)


def describe_changes(entry: Path) -> Iterator[str]:
    """Yield a line for each system and cause in a history folder, naming the metrics and cases."""
    groups: dict[tuple[str, str], list[tuple[str, str]]] = defaultdict(list)
    for change in read_changes(entry):
        for metric, why in change["lost"].items():
            groups[change["model_id"], why].append((metric, change["case_id"]))
    for (model_id, why), pairs in groups.items():
        metrics, cases = dict.fromkeys(metric for metric, _ in pairs), sorted({case for _, case in pairs})
        yield f"{model_id}: {', '.join(metrics)} of {some(cases, 3)} ({why})"

"""Our own diagnostics."""

from collections.abc import Iterator

from streamav_utils._planning import Job, Planned


def plan(job: Job) -> Iterator[Planned]:
    yield from ()

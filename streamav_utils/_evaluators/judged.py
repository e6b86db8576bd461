"""The judged metrics."""

from collections.abc import Iterator

from streamav_utils._planning import Job, Planned


def plan(job: Job) -> Iterator[Planned]:
    return iter(())

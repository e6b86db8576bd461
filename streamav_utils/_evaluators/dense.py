"""Plans dense."""


def plan(job):
    return []

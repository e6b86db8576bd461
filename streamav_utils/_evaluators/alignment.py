"""Plans alignment."""


def plan(job):
    return []

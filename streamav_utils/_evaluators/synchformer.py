"""Plans synchformer."""


def plan(job):
    return []

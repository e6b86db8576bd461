"""export."""


def add_arguments(parser):
    pass

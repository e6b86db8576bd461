"""`streamav score` without its notebooks."""

import sys

from streamav_utils import cli


def score(arguments):
    return cli.main(["score", *map(str, arguments), "--no-report"])


def score_and_exit(arguments):
    sys.exit(score(arguments))

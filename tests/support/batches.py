"""`streamav score` without its notebooks."""

import signal
import sys

from streamav_utils import cli


def score(arguments):
    return cli.main(["score", *map(str, arguments), "--no-report"])


def score_and_exit(arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
    sys.exit(score(arguments))

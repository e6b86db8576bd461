"""`streamav score` without its notebooks, importable by a fork server so that each process starts at once."""

import sys

import streamav_utils.analysis.findings  # noqa: F401
import streamav_utils.cli.score  # noqa: F401
import streamav_utils.judge.openai  # noqa: F401
from streamav_utils import cli


def score(arguments):
    return cli.main(["score", *map(str, arguments), "--no-report"])


def score_and_exit(arguments):
    sys.exit(score(arguments))

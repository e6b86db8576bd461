"""`streamav score` without its notebooks, importable by a fork server so that each process starts at once."""

import sys
from unittest import mock

import streamav_utils._commands.score  # noqa: F401
import streamav_utils.analysis.events  # noqa: F401
import streamav_utils.analysis.report  # noqa: F401
import streamav_utils.judge._openai  # noqa: F401
from streamav_utils import batch, cli


def score(arguments):
    with mock.patch.object(batch, "_run_all", return_value=[]):
        return cli.main(["score", *map(str, arguments)])


def score_and_exit(arguments):
    sys.exit(score(arguments))

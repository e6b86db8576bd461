"""How nbval runs the notebooks: on the fp32 test profile, with an empty cache, comparing values only."""

import os
import tempfile

import pytest

# Progress bars, printed paths and renderings differ between runs; each value's plain text does not.
_NOT_COMPARED = (
    "stdout",
    "stderr",
    "text/html",
    "text/markdown",
    "image/jpeg",
    "application/vnd.jupyter.widget-view+json",
)


def notebook_environment(folder):
    return {"STREAMAV_PROFILE": "test", "STREAMAV_WORKDIR": str(folder), "STREAMAV_CACHE": f"{folder}/cache"}


def pytest_configure(config):
    folder = tempfile.TemporaryDirectory(prefix="streamav-notebooks-")
    config.add_cleanup(folder.cleanup)
    os.environ.update(notebook_environment(folder.name))


@pytest.hookimpl
def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += _NOT_COMPARED


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The notebooks share a cache, and a file's tests share fixtures, so each group stays in one process."""
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("notebooks" if item.path.suffix == ".ipynb" else item.path.stem)
        )

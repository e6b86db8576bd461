"""How nbval runs the notebooks: on the fp32 test profile, with an empty cache, comparing values only."""

import atexit
import gc
import os
import tempfile
from pathlib import Path

import pytest
from nbval import plugin
from nbval.kernel import RunningKernel

from streamav_utils.models.devices import every_gpu
from streamav_utils.notebook.kernel import clearing_code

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


class SharedKernel(RunningKernel):
    """One kernel for all the notebooks, cleared as the command clears its own. Imports cost more than most cells."""

    def __init__(self):
        """It starts with the first notebook, since a run may have none."""

    def cleared(self, kernel_name, cwd, startup_timeout):
        if not self.is_alive():
            super().__init__(kernel_name, cwd, startup_timeout)
        code = (
            f"import gc; gc.set_threshold{gc.get_threshold()}\n{clearing_code(dict(os.environ), Path(cwd))}"
        )
        reply = self.kc.execute(code, silent=True, reply=True, timeout=startup_timeout)["content"]
        assert reply["status"] == "ok", reply
        return self

    def close(self):
        if self.is_alive():
            self.stop()


def pytest_configure(config):
    gc.set_threshold(10_000)  # as the command does
    kernel = SharedKernel()
    plugin.RunningKernel = kernel.cleared
    plugin.IPyNbFile.teardown = lambda _: None
    config.add_cleanup(kernel.close)
    folder = tempfile.TemporaryDirectory(prefix="streamav-notebooks-")
    config.add_cleanup(folder.cleanup)
    os.environ.update(notebook_environment(folder.name))


def pytest_sessionfinish():
    """Collect garbage once. pytest would go through all of torch's objects ten times more."""
    gc.collect()
    gc.freeze()
    atexit.register(gc.unfreeze)  # some libraries complain of objects that outlive Python


@pytest.hookimpl
def pytest_collectstart(collector):
    if hasattr(collector, "skip_compare"):
        collector.skip_compare += _NOT_COMPARED


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """The notebooks share a cache, and a file's tests share fixtures, so each group stays in one process.

    Tests that need CUDA are deselected where there is none, so that they never count as passed.
    """
    if (on_gpu := [item for item in items if item.get_closest_marker("gpu")]) and not every_gpu("auto"):
        config.hook.pytest_deselected(items=on_gpu)
        items[:] = [item for item in items if item not in on_gpu]
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("notebooks" if item.path.suffix == ".ipynb" else item.path.stem)
        )

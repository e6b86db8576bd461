"""A JupyterLab server of the test's own, on loopback, and Chromium showing notebook 13 in it."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat

from streamav_utils.files import bundled

_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


@contextmanager
def notebook_in_lab(folder, **parameters):
    """Yield a page that shows the widget. The server's root holds the notebook alone."""
    from playwright.sync_api import sync_playwright

    root, token = folder / "root", secrets.token_hex(16)
    root.mkdir(parents=True)
    notebook = nbformat.read(bundled("notebooks/13_failure_explorer.ipynb"), 4)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = []
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
    nbformat.write(notebook, root / "explorer.ipynb")
    for name, settings in _SETTINGS.items():
        path = folder / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(settings))
    places = {
        "JUPYTER_CONFIG_DIR": "config",
        "JUPYTER_DATA_DIR": "data",
        "JUPYTER_RUNTIME_DIR": "runtime",
        "JUPYTERLAB_SETTINGS_DIR": "settings",
        "JUPYTERLAB_WORKSPACES_DIR": "workspaces",
        "IPYTHONDIR": "ipython",
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        *("--ServerApp.base_url=/user/remote/", "--LabApp.expose_app_in_browser=True"),
        *("--LabApp.news_url=None", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = os.environ | {name: str(folder / place) for name, place in places.items()}
    with (folder / "server.log").open("w") as log:
        server = subprocess.Popen(command, cwd=root, env=environment | {"JUPYTER_TOKEN": token}, stderr=log)
    try:
        url = _url(folder, server)
        with sync_playwright() as playwright:
            chromium = shutil.which("chromium") or shutil.which("chromium-browser")
            assert chromium, "this test needs chromium on PATH"
            browser = playwright.chromium.launch(executable_path=chromium)
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            page.set_default_timeout(150_000)
            page.goto(f"{url}lab/tree/explorer.ipynb?token={token}")
            page.wait_for_function(
                "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
            )
            page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
            page.locator(".jp-OutputArea").get_by_text("Report: ").wait_for()
            page.locator(".sx-root").wait_for()
            page.set_default_timeout(45_000)
            try:
                yield page
            finally:
                page.screenshot(path=folder / "last.png")
            browser.close()
    finally:
        server.terminate()
        server.wait(60)


def _url(folder, server):
    for _ in range(900):
        assert server.poll() is None, (folder / "server.log").read_text()
        for path in folder.glob("runtime/jpserver-*.json"):
            if text := path.read_text():
                return json.loads(text)["url"]
        time.sleep(0.1)
    raise TimeoutError("JupyterLab did not start")

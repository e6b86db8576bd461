"""A page in the system's Firefox, driven over WebDriver BiDi. Playwright drives only its own build."""

import itertools
import json
import re
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager

import websocket


@contextmanager
def firefox(path, width=1366, height=768):
    """Open a file, and yield `(evaluate, send)`: for a script's JSON value, and for any command on the page."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "the browser tests need firefox-esr or firefox on the PATH"
    with tempfile.TemporaryDirectory() as profile:
        command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
                with closing(
                    websocket.create_connection(f"{address}/session", 120, suppress_origin=True)
                ) as link:
                    yield _drive(link, path, {"width": width, "height": height})
            finally:
                process.terminate()


def _drive(link, path, viewport):
    numbers = itertools.count()

    def call(method, **parameters):
        number = next(numbers)
        link.send(json.dumps({"id": number, "method": method, "params": parameters}))
        while (reply := json.loads(link.recv())).get("id") != number:
            pass
        assert reply["type"] == "success", reply
        return reply["result"]

    call("session.new", capabilities={})
    context = call("browsingContext.create", type="tab")["context"]

    def send(method, **parameters):
        return call(method, context=context, **parameters)

    def evaluate(script):
        expression = f"Promise.resolve({script}).then(JSON.stringify)"
        options = {"target": {"context": context}, "awaitPromise": True, "userActivation": True}
        reply = call("script.evaluate", expression=expression, **options)
        assert reply["type"] == "success", reply
        return json.loads(reply["result"].get("value", "null"))

    send("browsingContext.setViewport", viewport=viewport)
    send("browsingContext.navigate", url=path.as_uri(), wait="complete")
    return evaluate, send

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from support.videos import moving_frames, write_video
from support.weights import small_dreamsim, write_weights

from streamav_utils.models import weights as _weights


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        host, name = self.server, self.path.lstrip("/")
        host.requests.append(name)
        if name not in host.files:
            self.send_error(404)
            return
        content = host.files[name]
        self.send_response(200)
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content[: len(content) // 2] if host.breaks_off else content)


_COPIES = _weights.Weights.copies.fget


def _without_hub_mirrors(weights):
    first, *mirrors = _COPIES(weights)
    return [first, *(mirror for mirror in mirrors if isinstance(mirror.source, str))]


def _path(weights):
    return weights.source if str(weights.source).startswith("mirror") else weights.file


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """A loopback server that stands for every source but the model hub, and an empty `downloads` folder."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.requests, server.breaks_off = {}, [], False
        server.downloads, server.url = tmp_path / "downloads", f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(_weights.Weights, "url", property(lambda own: f"{server.url}/{_path(own)}"))
        monkeypatch.setattr(_weights.Weights, "copies", property(_without_hub_mirrors))
        monkeypatch.setattr(_weights, "download_folder", lambda: server.downloads)
        monkeypatch.delenv("STREAMAV_WEIGHTS", raising=False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def synthetic(tmp_path_factory):
    return write_weights(tmp_path_factory.mktemp("weights"))


@pytest.fixture
def paper(synthetic):
    """The `paper` profile with shrunken synthetic weights, and no judge."""
    return {"extends": "paper", "device": "cpu", "weights": synthetic, "judge": None}


@pytest.fixture
def dreamsim():
    with small_dreamsim():
        yield


@pytest.fixture(scope="session")
def video(tmp_path_factory):
    """Ten seconds with noise for sound."""
    sound = np.random.default_rng(0).uniform(-0.3, 0.3, 10 * 16000)
    return write_video(tmp_path_factory.mktemp("system") / "clip.mp4", moving_frames(10, 8), 8, sound)

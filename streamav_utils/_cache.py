"""Features and verdicts on disk, by a key over everything that can change them."""

import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from streamav_utils._files import atomic

Value = dict[str, Any]
"""Each item is a NumPy array or plain JSON."""

_JSON = "__json__"


class Cache:
    def __init__(self, folder: str | Path | None = None) -> None:
        folder = folder or os.environ.get("STREAMAV_CACHE") or platformdirs.user_cache_path("streamav")
        self.folder = Path(folder).expanduser().resolve()

    def _path(self, key: str) -> Path:
        return self.folder / "v1" / key[:2] / f"{key}.npz"

    def get(self, key: str) -> Value | None:
        """The stored value. An entry that fails its checksum counts as absent, and is made again."""
        try:
            with self._path(key).open("rb") as file, np.load(file) as archive:
                value = dict(archive)
            return json.loads(value.pop(_JSON).tobytes()) | value
        except (FileNotFoundError, zipfile.BadZipFile, EOFError, KeyError, ValueError, NotImplementedError):
            return None

    def put(self, key: str, value: Value) -> None:
        arrays: dict[str, Any] = {name: item for name, item in value.items() if isinstance(item, np.ndarray)}
        plain = json.dumps({name: item for name, item in value.items() if name not in arrays})
        arrays[_JSON] = np.frombuffer(plain.encode(), np.uint8)
        with atomic(self._path(key)) as scratch:
            np.savez(scratch, allow_pickle=False, **arrays)

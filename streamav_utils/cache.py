"""Features and verdicts on disk, by a key over everything that can change them."""

import hashlib
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from streamav_utils.files import atomic

Value = dict[str, Any]
"""Each item is a NumPy array or plain JSON."""

_JSON = "__json__"
_RESERVE_BYTES = 2 * 2**20


class Cache:
    """An entry is the SHA-256 of a NumPy archive, followed by that archive."""

    def __init__(self, folder: str | Path | None = None) -> None:
        folder = folder or os.environ.get("STREAMAV_CACHE") or platformdirs.user_cache_path("streamav")
        self.folder = Path(folder).expanduser().resolve()

    def _path(self, key: str) -> Path:
        return self.folder / "v1" / key[:2] / f"{key}.entry"

    def has(self, key: str) -> bool:
        return self._path(key).exists()

    def get(self, key: str) -> Value | None:
        """The stored value. An entry that fails its checksum counts as absent, and is made again."""
        try:
            data = self._path(key).read_bytes()
        except FileNotFoundError:
            return None
        checksum, archive = data[:32], data[32:]
        if hashlib.sha256(archive).digest() != checksum:
            return None
        value = dict(np.load(io.BytesIO(archive)))
        return json.loads(value.pop(_JSON).tobytes()) | value

    def put(self, key: str, value: Value) -> None:
        arrays: dict[str, Any] = {name: item for name, item in value.items() if isinstance(item, np.ndarray)}
        plain = json.dumps({name: item for name, item in value.items() if name not in arrays})
        arrays[_JSON] = np.frombuffer(plain.encode(), np.uint8)
        archive = io.BytesIO()
        np.savez(archive, allow_pickle=False, **arrays)
        with atomic(self._path(key)) as scratch:
            scratch.write_bytes(hashlib.sha256(archive.getvalue()).digest() + archive.getvalue())

    def reserve_space(self) -> None:
        """Set disk space aside for paid verdicts that arrive after the disk has filled."""
        if not (self.folder / "reserve").exists():
            with atomic(self.folder / "reserve") as scratch:
                # Random, so that no file system compresses it.
                scratch.write_bytes(os.urandom(_RESERVE_BYTES))

    def release_space(self) -> None:
        (self.folder / "reserve").unlink(missing_ok=True)

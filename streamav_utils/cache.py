"""The cache of features and verdicts on disk. A key covers everything that can change its value."""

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
"""What the cache stores under a key. Each item is a NumPy array or plain JSON."""

_JSON = "__json__"
_RESERVE_BYTES = 2 * 2**20


class Cache:
    """A folder of cached values: `folder`, or else `STREAMAV_CACHE`, or else the user's cache folder.

    Each entry is a file that holds the SHA-256 of a NumPy archive, followed by that archive.
    """

    def __init__(self, folder: str | Path | None = None) -> None:
        folder = folder or os.environ.get("STREAMAV_CACHE") or platformdirs.user_cache_path("streamav")
        self.folder = Path(folder).expanduser().resolve()

    def _path(self, key: str) -> Path:
        return self.folder / f"v1/{key[:2]}/{key}.entry"

    def has(self, key: str) -> bool:
        """Return whether there is an entry for the key, without checking that it is whole."""
        return self._path(key).exists()

    def get(self, key: str) -> Value | None:
        """Return the stored value, or None if there is none or it fails its checksum."""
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
        """Store a value atomically."""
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
        """Give back the space that `reserve_space` set aside."""
        (self.folder / "reserve").unlink(missing_ok=True)

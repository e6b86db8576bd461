"""Finding, fetching and verifying weights files, and saying which are here."""

import hashlib
import os
import shutil
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

import platformdirs
from filelock import FileLock

from streamav_utils.cache import Cache
from streamav_utils.errors import Unavailable
from streamav_utils.files import atomic, digest, read_json, write_json
from streamav_utils.messages import Progress

_CONNECT_S, _READ_S = 5, 60


@dataclass(frozen=True)
class Weights:
    """One file of weights: its name in a weights folder, its source, hash, size and licence.

    `source` is a URL, or a hub (repository, revision, file). `checksum` is `algorithm:digits`, with as
    many digits as are known. `mirrors` are other sources, tried in turn, whose file must match it too.
    """

    file: str
    source: str | tuple[str, str, str]
    checksum: str | None
    size_mb: float
    licence: str
    mirrors: tuple[str | tuple[str, str, str], ...] = ()

    @property
    def copies(self) -> list["Weights"]:
        """One record for each source of this file. Mirrors count only if a checksum can verify them."""
        return [self, *(replace(self, source=mirror) for mirror in self.mirrors if self.checksum)]

    @property
    def url(self) -> str:
        """The address from which the file is downloaded."""
        if isinstance(self.source, str):
            return self.source
        return "https://huggingface.co/{}/resolve/{}/{}".format(*self.source)

    @property
    def terms(self) -> str:
        """The size and licence, as shown before a download."""
        size = f"{self.size_mb:,.0f} MB" if self.size_mb >= 1 else f"{self.size_mb * 1000:.0f} kB"
        return f"{size}, {self.licence}"


def _text_bar(**options: Any) -> Progress:
    return Progress(**options | {"unit": "B", "unit_scale": True, "delay": 1})


def download_folder() -> Path:
    """Return the folder for weights that are downloaded from elsewhere than the hub."""
    return platformdirs.user_cache_path("streamav") / "weights"


class Library:
    """The weights on this machine: the user's `folder` or `$STREAMAV_WEIGHTS`, then earlier downloads."""

    def __init__(self, folder: Path | None, cache: Cache) -> None:
        named = folder or os.environ.get("STREAMAV_WEIGHTS")
        self.folder = Path(named).expanduser() if named else None
        self._cache = cache

    def find(self, weights: Weights) -> Path | None:
        """Return the file's path, or None if it is not on this machine."""
        return self._in_folders(weights) or next(filter(None, map(_in_hub_cache, weights.copies)), None)

    def substitute(self, weights: Weights) -> str | None:
        """Return the hash of an unofficial file that stands in the official one's place, or else None."""
        path = self._in_folders(weights)
        return self._hash(path, "sha256") if path and not self._is_official(weights, path) else None

    def fetch(self, weights: Weights) -> Path:
        """Return the file's path, after downloading it if need be. Raises `Unavailable` with what to do."""
        if found := self._in_folders(weights):
            return found
        if self.folder and not self.folder.is_dir():
            raise Unavailable(f"the weights folder {self.folder} does not exist; correct its name")
        causes = []
        # One that is already here comes first.
        for copy in sorted(weights.copies, key=lambda copy: not _in_hub_cache(copy)):
            try:
                path = _in_hub_cache(copy) or self._download(copy)
            except Exception as error:  # each HTTP client has its own family of errors
                causes.append(str(error) if isinstance(error, Unavailable) else _failure_cause(error))
                continue
            if not weights.checksum or self._is_official(weights, path):
                return path
            causes.append(f"it fails its checksum; delete {path.resolve()}")
        mirrors = f", nor from its mirrors ({'; '.join(causes[1:])})" if causes[1:] else ""
        raise Unavailable(
            f"{weights.file} could not be downloaded ({causes[0]}){mirrors}; save {weights.url}, or a copy of it, "
            "under that name in a folder, or run `streamav weights --to FOLDER` on another machine, and set "
            "STREAMAV_WEIGHTS to the folder"
        )

    def copy(self, weights: Weights, folder: Path) -> None:
        """Fetch a file and put it in a folder, for a machine that has no network."""
        path, target = self.fetch(weights), folder / weights.file
        if target.exists() and self._hash(target, "sha256") == self._hash(path, "sha256"):
            return
        if not weights.checksum and not self.substitute(weights):
            self._write_receipt(weights, path, target)
        with atomic(target) as scratch:
            shutil.copyfile(path, scratch)

    def _in_folders(self, weights: Weights) -> Path | None:
        paths = (folder / weights.file for folder in (self.folder, download_folder()) if folder)
        return next((path for path in paths if path.is_file()), None)

    def _download(self, weights: Weights) -> Path:
        print(f"Fetching {weights.file} ({weights.terms})", file=sys.stderr, flush=True)
        if isinstance(weights.source, str):
            return self._download_url(weights)
        from huggingface_hub import hf_hub_download

        repository, revision, name = weights.source
        return Path(hf_hub_download(repository, name, revision=revision, tqdm_class=_text_bar))  # type: ignore[call-overload]

    def _download_url(self, weights: Weights) -> Path:
        import pooch

        path = download_folder() / weights.file
        path.parent.mkdir(parents=True, exist_ok=True)
        # Shards share one download, and the lock's holder may clear what a killed process left.
        with FileLock(path.with_name(".lock")):
            for leftover in path.parent.glob(".*.part*"):
                leftover.unlink()
            if path.exists():
                return path
            with atomic(path) as scratch, _text_bar(total=weights.size_mb * 1e6) as bar:
                get = pooch.HTTPDownloader(bar, chunk_size=1 << 20, timeout=(_CONNECT_S, _READ_S))
                get(weights.url, str(scratch), None)
                if not weights.checksum:
                    self._write_receipt(weights, scratch, path)
                elif not self._is_official(weights, scratch):
                    raise Unavailable("what arrived fails its checksum")
        return path

    def _write_receipt(self, weights: Weights, content: Path, path: Path) -> None:
        """Write a receipt beside a file that has no published hash, to say that it came from its source."""
        write_json(_receipt_path(path), self._receipt_for(weights, content))

    def _receipt_for(self, weights: Weights, path: Path) -> dict[str, object]:
        return {"format_version": 1, "url": weights.url, "sha256": self._hash(path, "sha256")}

    def _is_official(self, weights: Weights, path: Path) -> bool:
        if weights.checksum:
            algorithm, digits = weights.checksum.split(":")
            return self._hash(path, algorithm).startswith(digits)
        return read_json(_receipt_path(path)) == self._receipt_for(weights, path)

    def _hash(self, path: Path, algorithm: str) -> str:
        """Return a file's hash. It is cached until the file changes, so that gigabytes are read only once."""
        stat = path.stat()
        key = digest([algorithm, str(path.resolve()), stat.st_ino, stat.st_size, stat.st_ctime_ns])
        if (known := self._cache.get(key)) is None:
            with path.open("rb") as file:
                known = {"hash": hashlib.file_digest(file, algorithm).hexdigest()}
            self._cache.put(key, known)
        return known["hash"]


def _in_hub_cache(weights: Weights) -> Path | None:
    if isinstance(weights.source, str):
        return None
    from huggingface_hub import try_to_load_from_cache

    repository, revision, name = weights.source
    cached = try_to_load_from_cache(repository, name, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _receipt_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.source.json")


def _failure_cause(error: BaseException) -> str:
    """Return why a download failed, in a few words and without URLs, since a proxy's can hold credentials."""
    for link in (error, error.__cause__):
        if status := getattr(getattr(link, "response", None), "status_code", None):
            return f"HTTP {status}"
    if isinstance(error, OSError) and isinstance(error.errno, int):
        return os.strerror(error.errno)
    return "the host cannot be reached, or the transfer broke off"


def is_open_clip(name: str) -> bool:
    """Return whether an encoder's name is `ARCHITECTURE:TAG` or `hf-hub:ID`, rather than a folder."""
    return ":" in name and not (PureWindowsPath(name).drive or Path(name).is_dir())


def describe(weights: Weights, library: Library) -> str:
    """Return whether a file is present, is not the known one, or is still to download."""
    if library.substitute(weights):
        return f"unofficial: {library.find(weights)} is not the known file, so its scores cannot be exported"
    return "present" if library.find(weights) else f"to download ({weights.terms})"


def download_line(files: Collection[Weights]) -> str:
    total_mb = sum(file.size_mb for file in files)
    total = f"{total_mb / 1000:.1f} GB" if total_mb >= 1000 else f"{max(total_mb, 1):.0f} MB"
    return f"To download, once: {total} of model weights, in {len(files)} file{'s' * (len(files) > 1)}."


def status_lines(needed: dict[Weights, list[str]], library: Library) -> list[str]:
    lines = [f"{file.file} ({', '.join(names)}): {describe(file, library)}" for file, names in needed.items()]
    if lines and library.folder and not library.folder.is_dir():
        lines.insert(0, f"the weights folder {library.folder} does not exist")
    absent = [file for file in needed if not library.find(file)]
    return [*lines, download_line(absent)] if absent else lines

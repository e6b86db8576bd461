"""Recording which files in an output folder are ours, so that a user's own are never replaced or deleted."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from streamav_utils.files import atomic, digest, file_digest, write_text
from streamav_utils.messages import warn


class OwnFiles:
    """Remembers the hash of each file written under `folder`. Several processes may share one.

    Where a name is taken by a file that we did not write, or that has been edited since, ours goes
    beside it as `<stem>.streamav<suffix>`.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser().absolute()
        self._stamps = self.folder / ".written"

    def owns(self, path: Path) -> bool:
        """Return whether `path` holds just what we wrote there."""
        self.adopt_format_1()
        return path.is_file() and not path.is_symlink() and file_digest(path) in self._known(path)

    def place(self, path: Path) -> Path:
        """Return the path where our file of this name is, or would go."""
        while (path.exists() or path.is_symlink()) and not self.owns(path):
            path = path.with_name(f"{path.stem}.streamav{path.suffix}")
        return path

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        """Yield a scratch path that becomes `place(path)` if the block succeeds."""
        self.adopt_format_1()
        target = self.place(path)
        with atomic(target) as scratch:
            yield scratch
            # The earlier hash stays valid too, in case we are killed before the file is swapped.
            earlier = [file_digest(target)] if target.exists() else []
            write_text(self._stamp(target), " ".join([*earlier, file_digest(scratch)]))
        if target != path:
            warn(f"{path} is yours, so it is left alone; see {target.name}")

    def write(self, path: Path, content: str | bytes) -> None:
        """Write text or bytes to `place(path)`."""
        with self.writing(path) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)

    def remove(self, path: Path) -> None:
        """Delete our file of this name, if there is one."""
        self.place(path).unlink(missing_ok=True)

    def adopt_format_1(self) -> None:
        """Record as ours, once for each folder, the files that format 1 wrote there without a record."""
        if (self._stamps / "begun").exists():
            return
        from streamav_utils.store.migrate import format_1_outputs  # the store imports this module

        self._stamps.mkdir(parents=True, exist_ok=True)
        with FileLock(self._stamps / ".lock"):
            if not (self._stamps / "begun").exists():
                for path in filter(Path.is_file, format_1_outputs(self.folder)):
                    write_text(self._stamp(path), file_digest(path))
                (self._stamps / "begun").touch()

    def _stamp(self, path: Path) -> Path:
        path = path.absolute()
        name = path.relative_to(self.folder) if path.is_relative_to(self.folder) else path
        return self._stamps / digest(name.as_posix())[:24]

    def _known(self, path: Path) -> list[str]:
        stamp = self._stamp(path)
        return stamp.read_text().split() if stamp.exists() else []

"""The digest that earlier scores hold for code that names a checkpoint, so that they pool with new ones."""

from contextlib import suppress
from pathlib import Path

from streamav_utils.usercode.files import content_digest
from streamav_utils.usercode.fingerprint import Fingerprint


class _Format2Fingerprint(Fingerprint):
    """The fingerprint in earlier scores, which also covered the content of a checkpoint that the code named."""

    def _describe_text(self, text: str) -> object:
        return [text, _checkpoint_digest(text)]


def format_2_digest(code: Fingerprint) -> str | None:
    """Return the digest that earlier scores hold for code that names a checkpoint, or None for other code."""
    return _Format2Fingerprint(*code.values).digest if any(map(_checkpoint_digest, code.texts)) else None


def _checkpoint_digest(text: str) -> str | None:
    """Return a digest of the checkpoint that a text names, or None if it names none."""
    with suppress(OSError, ValueError, RuntimeError):
        if text.endswith((".pt", ".pth", ".safetensors", ".onnx", ".ckpt", ".bin", ".npy", ".npz")):
            return content_digest(Path(text).expanduser().absolute())
    return None

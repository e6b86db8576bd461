"""Progress bars, which stay out of logs."""

import sys
from typing import Any

import tqdm


class Progress(tqdm.tqdm):
    """Shown in a terminal or a notebook. It is text, since a widget would stay in a notebook's stored output."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        watched = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
        hidden = options.get("disable") or not watched
        super().__init__(*arguments, **options | {"file": sys.stderr, "disable": hidden})

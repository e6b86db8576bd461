import shutil

import pytest

from streamav_utils.analysis import saving


@pytest.fixture
def unsaved_figures(monkeypatch):
    """Figures are built but not encoded, which is most of their cost. Collects each one with its caveat."""
    figures = []

    def figure_files(figure, caveat, image_format):
        figures.append((figure, caveat))
        return [b"pdf", b"png", b"preview"]

    monkeypatch.setattr(saving, "figure_files", figure_files)
    return figures


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    assert shutil.which("chromium"), "the browser tests need chromium on the PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))

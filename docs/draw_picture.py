"""Draw the README's picture from the demo's report: `python docs/draw_picture.py [REPORT]`. It needs Chromium."""

import io
import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

report = Path(sys.argv[1] if len(sys.argv) > 1 else "outputs/demo/report.html").resolve(strict=True)
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1200, "height": 548})
    page.goto(report.as_uri())
    screenshot = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
screenshot.quantize(128, Image.Quantize.MAXCOVERAGE).save(
    Path(__file__).with_name("report.png"), optimize=True
)

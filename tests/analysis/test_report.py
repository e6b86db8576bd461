"""`streamav analyze` through real kernels, and its report in Chromium."""

import pandas as pd
import pytest
from support.studies import AWKWARD, made_up, saved

from streamav_utils import cli


@pytest.mark.reference
def test_two_folders_of_13_systems_give_one_self_contained_report(tmp_path, browser):
    tables = made_up(13, 40, metrics=["VQ", "VQ-D", "SC", "Motion", "VUF", "PVUAR", "PVRL"], names=[AWKWARD])
    ours, theirs = (
        saved(tmp_path / name, [part[(part["model_id"] == AWKWARD) == (name == "ours")] for part in tables])
        for name in ("ours", "theirs")
    )
    out = tmp_path / "a {report} here"
    assert cli.main(["analyze", str(ours), str(theirs), "--out", str(out), "--baseline", AWKWARD]) == 0
    assert len(pd.read_csv(out / "analysis/temporal.csv")) == 13
    assert {path.stem for path in out.glob("figures/*.pdf")} == {
        path.stem for path in out.glob("figures/*.png")
    }
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((out / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert page.locator("h2").all_inner_texts()[:4] == [
        "Leaderboard",
        "Temporal evolution",
        "Complexity",
        "Human alignment",
    ]
    assert f"Against the baseline, {AWKWARD}" in page.locator("h3").all_inner_texts()
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == len(list(out.glob("figures/*.png"))) >= 10 and min(widths) > 200
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

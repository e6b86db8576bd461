"""The Python names, paths and links that the README and docs mention all exist."""

import pkgutil
import re
from pathlib import Path

import pytest

from streamav_utils.profiles import load_profile

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "streamav_utils"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

FILE_SUFFIXES = {"csv", "html", "json", "jsonl", "mp4", "parquet", "pth", "py", "toml", "txt", "yaml", "zip"}
REPOSITORY_FOLDERS = ("streamav_utils/", "tests/", "params/", "notebooks/", "docs/", "benchmarks/", ".ci/")
READERS_FILES = {"mine.py"}
# Other libraries, the keys of YAML and JSON files, the argument of a reader's metric, and a notebook's run.
NOT_MODULES = {
    "mlflow",
    "wandb",
    "labels",
    "launch",
    "mm_processor_kwargs",
    "recipe",
    "vertex",
    "clip",
    "run",
}
# What a page's example imported under a shorter name.
IMPORTED_FROM = {"results": "longav."}


def is_python_name(name):
    try:
        pkgutil.resolve_name(f"streamav_utils.{name.removeprefix('streamav_utils.')}")
    except (ImportError, AttributeError, ValueError):
        return False
    return True


def is_profile_key(name):
    section, key = name.split(".", 1)
    return key in load_profile("paper").model_dump().get(section, ())


def is_in_order(span):
    """False for a code span that names a path of the repository, or a dotted name, that does not exist."""
    paths = [word for word in span.split() if word.startswith(REPOSITORY_FOLDERS)]
    if paths:
        return all((ROOT / path).exists() for path in paths if not re.search(r"NAME|SYSTEM|[<*]", path))
    if re.fullmatch(r"[\w/]+\.py", span):
        return span in READERS_FILES or any(PACKAGE.rglob(span))
    if dotted := re.fullmatch(r"@?([A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+)(\(.*\))?", span):
        name = dotted[1]
        first, *_, last = name.split(".")
        if last in FILE_SUFFIXES or first in NOT_MODULES:
            return True
        return is_python_name(IMPORTED_FROM.get(first, "") + name) or is_profile_key(name)
    return True


def listed_in_the_package(text):
    """The code spans in the first column of each table whose heading says that they are in `streamav_utils`."""
    tables = re.findall(r"^\|[^|\n]*`streamav_utils`[^|\n]*\|.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    cells = [row.split("|")[1] for table in tables for row in table.splitlines()]
    return [span for cell in cells for span in re.findall(r"`([^`]+)`", cell)]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    if not (anchor and target.suffix == ".md" and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_what_a_page_mentions_exists(page):
    text = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    missing = [span for span in re.findall(r"`([^`]+)`", text) if not is_in_order(span)]
    missing += [
        name
        for name in listed_in_the_package(text)
        if not ((PACKAGE / name).exists() or is_python_name(name))
    ]
    missing += [
        link for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text) if not leads_somewhere(page, link)
    ]
    assert missing == []


def test_the_names_that_users_rely_on_exist():
    relied_on = {"Scorer", "means", "metric", "Clip", "Result", "cases.Case", "cases.Update"}
    relied_on |= {"notebook.start", "media.from_arrays", "store.load_results", "metrics.table.METRICS"}
    relied_on |= {"analysis.study.load_study", "analysis.findings.findings", "explorer.Explorer"}
    assert [name for name in relied_on if not is_python_name(name)] == []

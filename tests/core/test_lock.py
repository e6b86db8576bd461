"""The lock file that `make` installs from. When one of these fails, run `make lock UPGRADE=`."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

ROOT = Path(__file__).resolve().parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOCK = (ROOT / "requirements-lock.txt").read_text()
PINS = [line for line in LOCK.splitlines() if not line.startswith("#")]
PYTHONS = list(SpecifierSet(PROJECT["requires-python"]).filter(f"3.{minor}" for minor in range(30)))


def applying(lines, environment):
    requirements = map(Requirement, lines)
    return [one for one in requirements if one.marker is None or one.marker.evaluate(environment)]


@pytest.mark.parametrize(("platform", "machine"), [("linux", "x86_64"), ("darwin", "arm64")])
@pytest.mark.parametrize("python", PYTHONS)
def test_each_dependency_has_one_pin_that_satisfies_it(python, platform, machine):
    environment = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "sys_platform": platform,
        "platform_machine": machine,
    }
    pins = applying(PINS, environment)
    for needed in applying(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["test"], environment):
        versions = [one.version for pin in pins if pin.name == needed.name.lower() for one in pin.specifier]
        assert len(versions) == 1 and versions[0] in needed.specifier, f"{needed} is locked at {versions}"


def test_the_lock_holds_exact_versions_and_no_address():
    """An index option or a URL would send everyone to the mirror of whoever last ran `make lock`."""
    assert [line for line in PINS if not re.fullmatch(r"[a-z0-9-]+==[\w.]+( ; .+)?", line)] == []
    assert "/" not in LOCK

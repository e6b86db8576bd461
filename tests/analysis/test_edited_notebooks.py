"""A researcher edits their copies of the notebooks. Methods reach the report, and values left from browsing do not."""

import json

import nbformat
import pandas as pd
import pytest
from support.studies import made_up, saved

from streamav_utils import cli, notebook
from streamav_utils.analysis.choices import with_choices
from streamav_utils.analysis.study import load_study
from streamav_utils.files import write_json
from streamav_utils.notebook import batch, copies
from streamav_utils.own_files import OwnFiles


def edit(name, changes):
    path = f"notebooks/{name}.ipynb"
    copy = nbformat.read(path, 4)
    for old, new in changes.items():
        (cell,) = (cell for cell in copy.cells if old in cell.source)
        cell.source = cell.source.replace(old, new)
    nbformat.write(copy, path)


@pytest.fixture
def results(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(tmp_path / "results", made_up(3, 2, metrics=["VA", "VQ"], names=["a", "b", "c"]))


@pytest.fixture
def calls(monkeypatch):
    """The parameters that the command gives each notebook, which is not run."""
    given = {}

    def run_all(label, calls, env):
        given.update({call.name[:2]: call.parameters for call in calls})
        return []

    monkeypatch.setattr(batch, "run_all", run_all)
    return given


def test_an_edited_method_reaches_the_report_and_an_edited_choice_does_not(results):
    copies.copy_bundled(results.parent)
    edit(
        "10_temporal_evolution",
        {
            "statistics.linear_regression(times, scores).slope": "-0.0123",
            "The slope says how fast": "My slope says how fast",
            "systems = None": "systems = ['a']",
            "horizons = None": "horizons = [90]",
        },
    )
    assert cli.main(["analyze", "results"]) == 0
    slopes = pd.read_csv(results / "analysis/temporal.csv")
    assert slopes["slope"].tolist() == pytest.approx([1.23] * 6) and set(slopes["model_id"]) == set("abc")
    assert set(pd.read_csv(results / "analysis/horizons.csv")["horizon_s"]) == {90}
    page = (results / "report.html").read_text(encoding="utf-8")
    assert page.count("<td>1.230") == 12 and "My slope says how fast" in page
    assert "def slope" not in page and not (results / "filtered").exists()


def test_the_command_sets_every_parameter_that_is_not_part_of_a_method(results, calls):
    assert cli.main(["analyze", "results"]) == 0
    left = set()
    for path in sorted(copies.shipped("").parent.glob("*.ipynb")):
        if path.name[:2] in calls:
            cells = nbformat.read(path, 4).cells
            (source,) = (cell.source for cell in cells if "parameters" in cell.metadata.get("tags", ()))
            exec(source, {}, declared := {})
            assert declared | calls[path.name[:2]] == declared | {"results": ["results"]}
            left |= declared.keys() - calls[path.name[:2]].keys()
    assert len(calls) == 5
    assert left == {
        *["horizons", "complexity_keys", "semantic_keys", "update_keys"],
        *["cases_per_track", "pairs_per_metric", "seed"],
    }


def test_the_folder_remembers_the_commands_choices(results, calls, capsys):
    def chosen(**filters):
        study = with_choices(load_study(results, **filters), None)
        return study.default_baseline, study.columns, study.correction

    assert chosen() == ("a", None, "metric")
    cli.main(["analyze", "results", "--baseline", "b", "--columns", "vq,VA", "--correction", "table"])
    assert "chosen earlier" not in capsys.readouterr().err
    cli.main(["analyze", "results"])
    assert "Using the baseline, columns and correction chosen earlier" in capsys.readouterr().err
    assert chosen() == ("b", ("VQ", "VA"), "table")
    assert chosen(systems="a,c", metrics="VA") == ("a", ("VA",), "table")
    cli.main(["analyze", "results", "--baseline", "c"])
    assert chosen() == ("c", ("VQ", "VA"), "table")


def test_a_filtered_or_refused_analysis_changes_no_later_one(results, calls, capsys):
    cli.main(["analyze", "results", "--baseline", "b"])
    assert cli.main(["analyze", "results", "--systems", "a,c", "--baseline", "c"]) == 0
    assert capsys.readouterr().out.endswith("Report: results/filtered/report.html\n")
    assert cli.main(["analyze", "results", "--baseline", "a", "--columns", "SC"]) == 2
    assert json.loads((results / "analysis/choices.json").read_bytes()) == {"baseline": "b"}


def test_an_earlier_releases_tables_that_are_no_longer_made_go_unless_edited(results, calls):
    names = ["remade", "outdated", "edited"]
    for name in names:
        OwnFiles(results).write(results / f"analysis/{name}.csv", "earlier")
    (results / "analysis/edited.csv").write_text("mine")
    section = results / "analysis/sections/temporal.json"
    write_json(section, {"format": 1, "blocks": [{"kind": "table", "name": name} for name in names]})
    save = notebook.saver("10_temporal_evolution", "Over time", results)
    save("remade", pd.DataFrame({"x": [1]}))
    save.section.write()
    assert cli.main(["analyze", "results"]) == 0
    assert sorted(path.stem for path in results.glob("analysis/*.csv")) == ["edited", "remade"]
    assert not section.exists()

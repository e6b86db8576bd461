"""Figures, tables and the report: what is saved, what is marked, and that users' text stays text."""

import html

import pandas as pd
import pytest
from support.studies import AWKWARD, blocks, made_up, saved

from streamav_utils.analysis import plots, scoreboard
from streamav_utils.analysis._latex import latex_table
from streamav_utils.analysis.outputs import Section, system_colours
from streamav_utils.analysis.report import write_report
from streamav_utils.analysis.study import Study


def read(path):
    return path.read_text(encoding="utf-8")


def dots(value=1.0, name="a"):
    return plots.interval_panels(pd.DataFrame({"model_id": [name], "metric": "VA", "value": value}))


def test_a_table_is_saved_in_full_and_marked_everywhere(tmp_path):
    section = Study(*made_up(metrics=["VA"])).section(tmp_path, "s", "Title", order=1)
    section.table(
        "t", pd.DataFrame({"metric": ["VA"] * 2, "value": [1 / 3, None], "p": [1e-9, 0.5]}), "Caption."
    )
    table = pd.read_csv(tmp_path / "analysis/t.csv")
    assert table["value"][0] == 1 / 3 and set(table["evaluator"]) == {"the VA model"}
    assert set(table["caveat"]) == {section.label}
    latex, page = read(tmp_path / "tables/t.tex"), html.unescape(read(write_report(tmp_path)))
    assert r"VA & 0.333 & \textless{}0.001 \\" in latex and r"VA & -- & 0.500 \\" in latex
    for text in (latex, page):
        assert (
            "Not the paper's protocol (laptop profile, 180 s in 30 s intervals). Evaluators: VA: the VA model"
            in text
        )


def test_text_stays_text_in_the_csv_latex_and_report(tmp_path):
    section = Section(tmp_path, "../s", AWKWARD, order=1, label=AWKWARD)
    section.heading(AWKWARD)
    section.note(AWKWARD)
    section.table("../t", pd.DataFrame({AWKWARD: [AWKWARD], "value": [-1.5]}), AWKWARD)
    (csv,) = (tmp_path / "analysis").glob("*.csv")
    assert pd.read_csv(csv).to_dict("list") == {
        f"'{AWKWARD}": [f"'{AWKWARD}"],
        "value": [-1.5],
        "caveat": [f"'{AWKWARD}"],
    }
    page = read(write_report(tmp_path))
    assert "<img" not in page and html.unescape(page).count(AWKWARD) == 8
    (latex,) = (tmp_path / "tables").glob("*.tex")
    assert r"\$\textbackslash{}frac\{a\$ 50\% \#1 \& \_b\_ \{c\}" in read(latex) and r"\frac" not in read(
        latex
    )


def test_latex_keeps_brackets_hyphens_and_long_tables_in_order():
    short = latex_table("t", ["x"], [["[a]--b\x00\n*"]], [[True]], "")
    assert r"\textbf{{[}a{]}-{}-b }\\{\scriptsize {*}}" in short and r"\begin{table}" in short
    assert r"\begin{longtable}" in latex_table("t", ["x"], [["a"]] * 61, [[False]] * 61, "")


def test_names_stay_text_in_figures(tmp_path):
    study = Study(*made_up(metrics=["VA", "VA-D"], names=[r"$\frac{a$", "_hidden"]))
    figure = plots.trade_offs(scoreboard.summarise(study), [("VA", "VA-D")], study.colours)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [r"$\frac{a$", "_hidden"]
    Section(tmp_path, "s", "Title", order=1, label=AWKWARD).figure("f", figure, "Caption.")
    pdf = (tmp_path / "figures/f.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    assert (tmp_path / "figures/f.png").read_bytes().startswith(b"\x89PNG")


def test_a_system_keeps_its_colour_when_others_lack_a_metric():
    study = Study(*made_up(13, 2, metrics=["VA"]))
    assert len(set(study.colours.values())) == 13 and study.colours == system_colours(reversed(study.systems))
    last = scoreboard.summarise(study).tail(1)
    (line,) = plots.curves(last.assign(x=1), "x", study.colours, "x").axes[0].lines
    assert line.get_color() == study.colours["simulated-13"]
    assert len(set(system_colours(map(str, range(40))).values())) == 40


def test_a_figure_is_rendered_again_only_if_it_would_differ(tmp_path, unsaved_figures):
    def renderings(figure, label=""):
        Section(tmp_path, "s", "Title", order=1, label=label).figure("f", figure, "Caption.")
        assert (tmp_path / "figures/f.pdf").read_bytes() == b"pdf"
        return len(unsaved_figures)

    assert [renderings(dots()), renderings(dots()), renderings(dots(1.0001))] == [1, 1, 2]
    assert [renderings(dots(name="b")), renderings(dots(name="b"), "Simulated")] == [3, 4]
    (tmp_path / "figures/f.png").unlink()
    assert renderings(dots(name="b"), "Simulated") == 5


def test_a_new_run_leaves_nothing_of_the_last(tmp_path, unsaved_figures):
    section = Section(tmp_path, "s", "Title", order=1)
    section.figure("f", dots(), "Caption.")
    section.table("t", pd.DataFrame({"x": [1]}), "Caption.")
    Section(tmp_path, "s", "Title", order=1)
    assert not [path for kind in ("csv", "tex", "pdf", "png") for path in tmp_path.rglob(f"*.{kind}")]


@pytest.mark.parametrize(("systems", "kept"), [(2, ["old", "new"]), (3, ["new"])])
def test_the_report_drops_sections_about_earlier_results(tmp_path, systems, kept):
    for order, (name, count) in enumerate({"old": 2, "new": systems}.items()):
        saved(tmp_path, made_up(count, metrics=["VA"]))
        Section(tmp_path, name, "Title", order=order, results=[tmp_path]).note(name)
    page = read(write_report(tmp_path))
    assert [name for name in ("old", "new") if f">{name}</p>" in page] == kept
    assert len(blocks(tmp_path)) == len(kept)

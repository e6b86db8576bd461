"""Figures, tables and the report: what is saved, what is marked, and that users' text stays text."""

import html

import pandas as pd
import pytest
from support.studies import AWKWARD, made_up, saved

from streamav_utils.analysis import plots, scoreboard
from streamav_utils.analysis.colours import system_colours
from streamav_utils.analysis.file_formats import latex_table
from streamav_utils.analysis.old_report import write_report
from streamav_utils.analysis.outputs import Section
from streamav_utils.analysis.study import Study


def read(path):
    return path.read_text(encoding="utf-8")


def dots(value=1.0, name="a"):
    return plots.interval_panels(pd.DataFrame({"model_id": [name], "metric": "VA", "value": value}), {})


def test_a_table_is_saved_in_full_and_marked_everywhere(tmp_path):
    section = Study(*made_up(metrics=["VA"])).section(tmp_path, "s", "Title", order=1)
    section.table(
        "t", pd.DataFrame({"metric": ["VA"] * 2, "value": [1 / 3, None], "p": [1e-9, 0.5]}), "Caption."
    )
    table = pd.read_csv(tmp_path / "analysis/t.csv")
    assert table["value"][0] == 1 / 3 and set(table["evaluator"]) == {"the VA model"}
    assert set(table["caveat"]) == {section.label}
    latex, page = read(tmp_path / "tables/t.tex"), html.unescape(read(write_report(tmp_path)))
    assert r"& 0.333 & \textless{}0.001 \\" in latex and r"& -- & 0.500 \\" in latex
    assert "30 s intervals). Evaluators: VA: the VA model" in latex
    assert page.count(section.label) == 1 and "Visual aesthetics<small>VA ↑, 0 to 1" in page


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


def test_an_edited_figure_is_drawn_again(tmp_path):
    pictures = []
    for title in ("before", "after"):
        figure = dots()
        figure.axes[0].set_title(title)
        Section(tmp_path, "s", "Title", order=1).figure("f", figure, "Caption.")
        write_report(tmp_path)
        pictures.append((tmp_path / "figures/f.png").read_bytes())
    assert pictures[0] != pictures[1]


def test_a_section_replaces_its_last_run_only_when_it_finishes(tmp_path):
    def run(**tables):
        section = Section(tmp_path, "s", "Title", order=1)
        for name, value in tables.items():
            section.table(name, pd.DataFrame({"x": [value]}), f"Holds {value}.")

    def stored():
        return {path.stem: pd.read_csv(path)["x"].item() for path in tmp_path.glob("analysis/*.csv")}

    run(design=1, rates=2)
    write_report(tmp_path)
    run(design=3)  # and then it stops on bad input
    Section(tmp_path, "other", "Other", order=2)
    assert "Holds 2." in read(write_report(tmp_path)) and stored() == {"design": 1, "rates": 2}
    run(design=4)
    assert "Holds 2." not in read(write_report(tmp_path)) and stored() == {"design": 4}
    assert [path.name for path in tmp_path.glob("tables/*")] == ["design.tex"]


def test_a_table_that_moves_to_another_section_is_kept(tmp_path):
    Section(tmp_path, "old", "Old", order=1).table("t", pd.DataFrame({"x": [1]}), "Caption.")
    write_report(tmp_path)
    Section(tmp_path, "new", "New", order=2).table("t", pd.DataFrame({"x": [2]}), "Caption.")
    Section(tmp_path, "old", "Old", order=1).finish()
    assert pd.read_csv(tmp_path / "analysis/t.csv")["x"].item() == 2


def test_a_users_own_files_are_never_replaced_or_deleted(tmp_path, unsaved_figures):
    (tmp_path / "figures").mkdir()
    theirs = [tmp_path / name for name in ("report.html", "figures/f.pdf", "analysis/t.csv")]
    for path in theirs[:2]:
        path.write_text("mine")
    section = Section(tmp_path, "s", "Title", order=1)
    section.figure("f", dots(), "Caption.")
    section.table("t", pd.DataFrame({"x": [1]}), "Caption.")
    assert write_report(tmp_path).name == "report.streamav.html"
    assert (tmp_path / "figures/f.streamav.pdf").read_bytes() == b"pdf"
    theirs[2].write_text("mine")
    Section(tmp_path, "s", "Title", order=1)
    write_report(tmp_path)
    assert list(map(read, theirs)) == ["mine"] * 3 and not (tmp_path / "figures/f.streamav.pdf").exists()


def test_a_flag_is_marked_on_every_table_and_figure_of_its_metric(tmp_path, unsaved_figures):
    cases, observations = made_up(metrics=["VA", "PQ"], names=["a", "b"])
    silent = (observations["metric"] == "PQ") & (observations["model_id"] == "b")
    study = Study(cases, observations.assign(flag=silent.map({True: "silent", False: ""})))
    section = study.section(tmp_path, "s", "Title", order=1, plain_figures=True)
    section.table("t", study.scores, "Caption.")
    section.figure("f", plots.interval_panels(scoreboard.summarise(study), study.colours), "Caption.")
    flagged = pd.read_csv(tmp_path / "analysis/t.csv").dropna(subset="flag")
    assert set(flagged["model_id"] + flagged["metric"] + flagged["flag"]) == {"bPQsilent"}
    assert r"\ddag{} PQ of b: the sound is silent." in read(tmp_path / "tables/t.tex")
    ((figure, caveat),) = unsaved_figures
    assert caveat == "‡ PQ of b: the sound is silent."
    assert ["‡" in axes.get_title() for axes in figure.axes] == [False, True]


def test_the_hdr_flag_is_explained(tmp_path):
    section = Section(tmp_path, "s", "Title", order=1, flags={("a", "VA"): "hdr"})
    section.table("t", pd.DataFrame({"model_id": ["a"], "metric": "VA"}), "Caption.")
    assert "VA of a: the video is HDR, and was scored as SDR" in read(tmp_path / "tables/t.tex")


def test_a_cell_that_is_run_again_replaces_its_item(tmp_path):
    section = Section(tmp_path, "s", "Title", order=1)
    for value in (1, 2):
        section.table("t", pd.DataFrame({"start_s": [value]}), f"Holds {value}.")
        page = read(write_report(tmp_path))
    assert "Holds 2." in page and "Holds 1." not in page and "Start (s)" in page


def test_the_page_stays_under_10_mb_by_naming_its_last_clips(tmp_path):
    section = Section(tmp_path, "s", "Title", order=1)
    for name in "abc":
        section.video(name, bytes(3_000_000), "A clip.")
    page = read(write_report(tmp_path))
    assert len(page) < 10**7 and page.count("<video") == 2 and "only in figures/c.mp4" in page
    assert (tmp_path / "figures/c.mp4").stat().st_size == 3_000_000


@pytest.mark.parametrize(("plain", "marked"), [(False, True), (True, False)])
def test_the_caveat_can_be_left_off_the_figures(tmp_path, unsaved_figures, plain, marked):
    study = Study(*made_up(metrics=["VA"]))
    study.section(tmp_path, "s", "Title", order=1, plain_figures=plain).figure("f", dots(), "Caption.")
    assert (study.label in unsaved_figures[0][1]) == marked
    assert study.label in html.unescape(read(write_report(tmp_path)))


@pytest.mark.parametrize(("systems", "kept"), [(2, ["old", "new"]), (3, ["new"])])
def test_the_report_drops_sections_about_earlier_results(tmp_path, systems, kept):
    for order, (name, count) in enumerate({"old": 2, "new": systems}.items()):
        saved(tmp_path, made_up(count, metrics=["VA"]))
        Section(tmp_path, name, "Title", order=order, results=[tmp_path]).note(name)
    page = read(write_report(tmp_path))
    assert [name for name in ("old", "new") if f"</b> {name}</p>" in page] == kept
    assert ("made from other results" in page) == (len(kept) == 1)

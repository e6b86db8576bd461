"""`save` and the report: what is written, what is marked, what the page shows, and that users' text stays text."""

import html
import re

import nbformat
import pandas as pd
import pytest
import seaborn as sns
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from support.studies import AWKWARD, made_up, saved

from streamav_utils import notebook
from streamav_utils.analysis import plots, scoreboard, sections
from streamav_utils.analysis.colours import system_colours
from streamav_utils.analysis.file_formats import latex_table
from streamav_utils.analysis.study import Study


def read(path):
    return path.read_text(encoding="utf-8")


def dots(value=1.0, name="a"):
    return plots.interval_panels(pd.DataFrame({"model_id": [name], "metric": "VA", "value": value}), {})


def one(value):
    return pd.DataFrame({"x": [value]})


def page_of(save):
    save.report()
    return read(save.out / "report.html")


def study_saver(folder, tables, **parameters):
    return notebook.open_study("s", "Title", results=saved(folder, tables), **parameters)


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """Writes the notebook `s`, and gives a function that runs some cells of it in a new session."""
    monkeypatch.chdir(tmp_path)

    def write(*cells):
        made = [
            new_code_cell(text) if "save" in text or "=" in text else new_markdown_cell(text)
            for text in cells
        ]
        (tmp_path / "notebooks").mkdir(exist_ok=True)
        nbformat.write(new_notebook(cells=made), tmp_path / "notebooks/s.ipynb")

    def run(*cells, **variables):
        history = ["set-up"]
        monkeypatch.setattr(sections, "cells_run", lambda: history)
        save = notebook.saver("s", "Title", tmp_path)
        for source in cells:
            history.append(source)
            exec(source, {"save": save, "one": one} | variables)
        return page_of(save)

    return write, run


def test_a_table_is_saved_in_full_and_marked_everywhere(tmp_path):
    _, save = study_saver(tmp_path, made_up(metrics=["VA"]))
    save("t", pd.DataFrame({"metric": ["VA"] * 2, "value": [1 / 3, None], "p": [1e-9, 0.5]}), "Caption.")
    table = pd.read_csv(tmp_path / "analysis/t.csv")
    assert table["value"][0] == 1 / 3 and set(table["evaluator"]) == {"the VA model"}
    assert set(table["caveat"]) == {save.label}
    latex, page = read(tmp_path / "tables/t.tex"), html.unescape(page_of(save))
    assert r"& 0.333 & \textless{}0.001 \\" in latex and r"& -- & 0.500 \\" in latex
    assert "30 s intervals). Evaluators: VA: the VA model" in latex
    assert page.count(save.label) == 1 and "Visual aesthetics<br><small>VA ↑, 0 to 1" in page


def test_what_pandas_and_seaborn_return_is_saved_as_it_comes(tmp_path, unsaved_figures):
    save, rows = notebook.saver("s", "Title", tmp_path), pd.DataFrame({"system": list("aab"), "x": [1, 3, 5]})
    save("means", rows.groupby("system")["x"].mean())
    save("some", rows[1:])
    save("grid", sns.relplot(rows, x="x", y="x"))
    save("nothing", None)
    assert read(tmp_path / "analysis/means.csv").lstrip("\ufeff").split() == ["system,x", "a,2.0", "b,5.0"]
    assert list(pd.read_csv(tmp_path / "analysis/some.csv")) == ["system", "x"]
    assert sorted(path.name for path in tmp_path.glob("figures/*")) == ["grid.pdf", "grid.png"]
    with pytest.raises(TypeError, match="not list"):
        save("list", [1])


def test_text_stays_text_in_the_csv_latex_and_report(tmp_path):
    save = notebook.saver("s", AWKWARD, tmp_path, label=AWKWARD)
    save.note(AWKWARD)
    save.sentences(AWKWARD, [AWKWARD])
    save("../t", pd.DataFrame({AWKWARD: [AWKWARD], "value": [-1.5]}), AWKWARD)
    (csv,) = (tmp_path / "analysis").glob("*.csv")
    assert pd.read_csv(csv).to_dict("list") == {
        f"'{AWKWARD}": [f"'{AWKWARD}"],
        "value": [-1.5],
        "caveat": [f"'{AWKWARD}"],
    }
    page = page_of(save)
    assert "<img" not in page and html.unescape(page).count(AWKWARD) == 9
    (latex,) = map(read, (tmp_path / "tables").glob("*.tex"))
    assert r"\$\textbackslash{}frac\{a\$ 50\% \#1 \& \_b\_ \{c\}" in latex and r"\frac" not in latex


def test_latex_keeps_brackets_hyphens_and_long_tables_in_order():
    short = latex_table("t", ["x"], [["[a]--b\x00\n*"]], [[True]], "")
    assert r"\textbf{{[}a{]}-{}-b }\\{\scriptsize {*}}" in short and r"\begin{table}" in short
    assert r"\begin{longtable}" in latex_table("t", ["x"], [["a"]] * 61, [[False]] * 61, "")


def test_names_stay_text_in_figures(tmp_path):
    study = Study(*made_up(metrics=["VA"], names=[r"$\frac{a$", "_hidden"]))
    figure = plots.curves(scoreboard.summarise(study).assign(x=1), "x", study.colours, "x")
    assert [text.get_text() for text in figure.legends[0].get_texts()] == [r"$\frac{a$", "_hidden"]
    notebook.saver("s", "Title", tmp_path, label=AWKWARD)("f", figure, "Caption.")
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


def test_what_is_shown_is_saved_at_once_over_an_earlier_run(tmp_path):
    pictures = []
    for title in ("before", "after"):
        figure, save = dots(), notebook.saver("s", "Title", tmp_path)
        figure.axes[0].set_title(title)
        save("f", figure, "Caption.")
        pictures.append((tmp_path / "figures/f.png").read_bytes())
        save.report()
    assert pictures[0] != pictures[1]


def test_the_page_has_the_text_that_leads_to_a_result_and_no_code(kernel):
    write, run = kernel
    code = [
        "secret = 1",
        "rows = 2",
        "save('a', one(1), 'First.')",
        "save('b', None)",
        "save('c', one(2), folded=True)",
    ]
    write(
        *["# Title cell", "## Slopes\nA worked example.", code[0], "Read it *so*.", code[1], code[2]],
        *["## Absent\nNothing.", code[3], "Only folded.", code[4], "Closing words."],
    )
    page = run(*code)
    text = " ".join(re.sub(r"<[^>]+>|&#182;", " ", page.partition("<main>")[2]).split())
    assert text == (
        "Title Slopes Read it so . First. X 1 analysis/a.csv · tables/a.tex "
        "Full tables (1) c X 2 analysis/c.csv · tables/c.tex"
    )
    assert "<em>so</em>" in page


def test_cells_that_are_not_run_again_keep_their_results(kernel, tmp_path):
    write, run = kernel
    cells = ["save('first', one(1), 'First.')", "save('second', one(value), f'Second {value}.')"]
    write(*cells)
    run(*cells, value=1)
    assert re.findall(r"First\.|Second \d", run()) == ["First.", "Second 1"]
    assert re.findall(r"First\.|Second \d", run(cells[1], value=2)) == ["First.", "Second 2"]
    assert {path.stem for path in tmp_path.glob("analysis/*.csv")} == {"first", "second"}


def test_an_unsaved_edit_takes_the_place_of_its_cell(kernel):
    write, run = kernel
    cells = ["save('first', one(1), 'The mean.')", "save('second', one(2), 'Second.')"]
    write("Above.", cells[0], "Below.", cells[1])
    run(*cells)
    page = run(cells[0].replace("mean", "median"))
    assert re.findall(r"Above|The me\w+|Below|Second", page) == ["Above", "The median", "Below", "Second"]


def test_a_file_goes_only_when_the_code_that_made_it_no_longer_does(kernel, tmp_path):
    write, run = kernel
    cell, chosen = "for name in names: save(name, one(1), name)", "save('mine', one(1))"
    write(cell)
    run(cell, chosen, names=["worst_1", "worst_2"])
    page = run(cell, names=["worst_1"])
    assert "worst_1" in page and "worst_2" not in page and "mine" not in page
    assert sorted(path.stem for path in tmp_path.glob("tables/*")) == ["mine", "worst_1"]


def test_a_cell_that_is_run_again_replaces_its_notes(kernel):
    _, run = kernel
    cell = "save.note(next(texts)); save('t', pd.DataFrame({'start_s': [1]}))"
    page = run(cell, cell, texts=iter(["Holds 1.", "Holds 2."]), pd=pd)
    assert "Holds 2." in page and "Holds 1." not in page and page.count("Start (s)") == 1


def test_a_table_that_moves_to_another_notebook_is_kept(tmp_path):
    for name, value in (("old", 1), ("new", 2)):
        save = notebook.saver(name, name, tmp_path)
        save("t", one(value))
        save.report()
    notebook.saver("old", "Old", tmp_path).report()
    assert pd.read_csv(tmp_path / "analysis/t.csv")["x"].item() == 2


def test_a_users_own_files_are_never_replaced_or_deleted(tmp_path, unsaved_figures, capsys):
    (tmp_path / "figures").mkdir()
    theirs = [tmp_path / name for name in ("report.html", "figures/f.pdf", "analysis/t.csv")]
    for path in theirs[:2]:
        path.write_text("mine")
    save = notebook.saver("s", "Title", tmp_path)
    save("f", dots(), "Caption.")
    save("t", one(1), "Caption.")
    save.report()
    assert capsys.readouterr().out.endswith("report.streamav.html\n")
    assert (tmp_path / "figures/f.streamav.pdf").read_bytes() == b"pdf"
    theirs[2].write_text("mine")
    notebook.saver("s", "Title", tmp_path).report()
    assert list(map(read, theirs)) == ["mine"] * 3 and not (tmp_path / "figures/f.streamav.pdf").exists()


def test_a_flag_is_marked_on_every_table_and_figure_of_its_metric(tmp_path, unsaved_figures):
    cases, observations = made_up(metrics=["VA", "PQ"], names=["a", "b"])
    silent = (observations["metric"] == "PQ") & (observations["model_id"] == "b")
    observations = observations.assign(flag=silent.map({True: "silent", False: ""}))
    study, save = study_saver(tmp_path, (cases, observations), plain_figures=True)
    save("t", study.scores, "Caption.")
    save("f", plots.interval_panels(scoreboard.summarise(study), study.colours), "Caption.")
    flagged = pd.read_csv(tmp_path / "analysis/t.csv").dropna(subset="flag")
    assert set(flagged["model_id"] + flagged["metric"] + flagged["flag"]) == {"bPQsilent"}
    assert r"\ddag{} PQ of b: the sound is silent." in read(tmp_path / "tables/t.tex")
    ((figure, caveat),) = unsaved_figures
    assert caveat == "‡ PQ of b: the sound is silent."
    assert ["‡" in axes.get_title() for axes in figure.axes] == [False, True]


def test_the_hdr_flag_is_explained(tmp_path):
    save = notebook.saver("s", "Title", tmp_path, flags={("a", "VA"): "hdr"})
    save("t", pd.DataFrame({"model_id": ["a"], "metric": "VA"}), "Caption.")
    assert "VA of a: the video is HDR, and was scored as SDR" in read(tmp_path / "tables/t.tex")


def test_the_page_stays_under_10_mb_by_naming_its_last_clips(tmp_path):
    save = notebook.saver("s", "Title", tmp_path)
    for name in "abc":
        save(name, bytes(3_000_000), "A clip.")
    page = page_of(save)
    assert len(page) < 10**7 and page.count("<video") == 2 and "only in figures/c.mp4" in page
    assert (tmp_path / "figures/c.mp4").stat().st_size == 3_000_000


def test_a_long_table_is_cut_on_the_page_and_whole_in_its_file(tmp_path):
    save = notebook.saver("s", "Title", tmp_path)
    save("t", pd.DataFrame({"x": range(205)}), folded=True)
    page = page_of(save)
    assert page.count("<td>") == 200 and "5 more rows" in page
    assert len(pd.read_csv(tmp_path / "analysis/t.csv")) == 205


@pytest.mark.parametrize(("plain", "marked"), [(False, True), (True, False)])
def test_the_caveat_can_be_left_off_the_figures(tmp_path, unsaved_figures, plain, marked):
    study, save = study_saver(tmp_path, made_up(metrics=["VA"]), plain_figures=plain)
    save("f", dots(), "Caption.")
    assert (study.label in unsaved_figures[0][1]) == marked
    assert study.label in html.unescape(page_of(save))


@pytest.mark.parametrize(("systems", "kept"), [(2, ["old", "new"]), (3, ["new"])])
def test_the_report_drops_sections_about_earlier_results(tmp_path, systems, kept):
    for name, count in {"old": 2, "new": systems}.items():
        save = notebook.saver(name, "Title", tmp_path, [saved(tmp_path, made_up(count, metrics=["VA"]))])
        save.note(name)
        page = page_of(save)
    assert [name for name in ("old", "new") if f"</b> {name}</p>" in page] == kept
    assert ("made from other results" in page) == (len(kept) == 1)


@pytest.mark.parametrize("folder", ["results", "out"])
def test_a_filtered_view_is_saved_apart_from_the_full_one(tmp_path, folder):
    saved(tmp_path, made_up(metrics=["VA"], names=["a", "b"]))
    for systems in (None, "a"):
        study, save = notebook.open_study("s", "Title", systems=systems, **{folder: tmp_path})
        save("t", study.scores)
    assert set(pd.read_csv(tmp_path / "analysis/t.csv")["model_id"]) == {"a", "b"}
    assert set(pd.read_csv(tmp_path / "filtered/analysis/t.csv")["model_id"]) == {"a"}
    assert "Filtered to the systems a" in page_of(save)

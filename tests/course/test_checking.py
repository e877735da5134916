"""`--check`, and what a table records of its run."""

import subprocess

import nbformat
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell, new_notebook

from btlib.course import TablesMoved, checking, provenance
from btlib.course.checking import what_moved
from btlib.course.lesson import Lesson
from btlib.course.profiles import COMMITTED, REPRODUCTION
from btlib.course.runner import run
from btlib.course.tables import read_csv, write_csv

SCORES = pd.DataFrame(
    {
        "network": ["cnn12", "cnn12", "irmak_type", "resnet18, frozen"],
        "accuracy": [0.9, 0.8, 0.6, 0.8],
        "leak found": [1.0, 0, 0, 0],
        "fit seconds": [5, 5, 9, 1],
    }
)


@pytest.fixture
def moved(tmp_path, monkeypatch):
    """What differs between SCORES and another table."""
    tolerances = {"rows": ["cnn12", "cnn12", "BTC"], "split": ["slice", "patient", "patient"]}
    write_csv(pd.DataFrame(tolerances).assign(tolerance=[0.02, 0.05, 0.1]), tmp_path / "tolerances.csv")
    monkeypatch.setattr(checking, "TOLERANCES", tmp_path / "tolerances.csv")
    write_csv(SCORES, tmp_path / "old" / "02_scores.csv")

    def compare(table, name="02_scores.csv"):
        write_csv(table, tmp_path / "new" / name)
        return list(what_moved(tmp_path / "old", tmp_path / "new", "02"))

    return compare


@pytest.mark.parametrize(("row", "tolerance"), [(0, 0.02), (1, 0.05), (2, 0.1), (3, 0.01)])
def test_each_row_has_the_tolerance_of_its_network_and_split(row, tolerance, moved):
    step = tolerance * (SCORES.index == row)
    assert not moved(SCORES.assign(accuracy=SCORES["accuracy"] - 0.9 * step, **{"fit seconds": 99}))
    (sentence,) = moved(SCORES.assign(accuracy=SCORES["accuracy"] + 1.1 * step))
    assert sentence.startswith(f"02_scores.csv, row '{SCORES['network'][row]}")
    assert sentence.endswith(f"(tolerance {tolerance}).")


def test_a_leak_may_not_move_and_nothing_may_go_missing(moved):
    assert moved(SCORES, "02_other.csv") == ["02_other.csv is not committed.", "02_scores.csv was not written."]
    assert "leak found moved from 0 to 0.002" in moved(SCORES.assign(**{"leak found": [1, 0.002, 0, 0]}))[-1]
    assert "accuracy moved from 0.8 to nan" in moved(SCORES.drop(columns="accuracy"))[-1]
    assert moved(SCORES.drop(index=2))[-1] == "02_scores.csv: the row 'irmak_type' is missing."


@given(st.randoms(use_true_random=False))
def test_the_order_of_named_rows_does_not_matter(tmp_path_factory, random):
    table, folder = read_csv(COMMITTED / "06_scores.csv"), tmp_path_factory.mktemp("tables")
    write_csv(table, folder / "old" / "06_scores.csv")
    write_csv(table.iloc[random.sample(range(len(table)), len(table))], folder / "new" / "06_scores.csv")
    assert not list(what_moved(folder / "old", folder / "new", "06"))


def test_a_checked_run_names_what_moved_and_keeps_the_committed_tables(tmp_path, monkeypatch):
    cell = """import os, pathlib
file = pathlib.Path(btlib_run["figures"], "01_scores.csv")
file.write_text("name,accuracy\\nnear," + os.environ["SCORE"], "utf-8")"""
    cells = [new_code_cell('profile = "demo"', metadata={"tags": ["parameters"]}), new_code_cell(cell)]
    (tmp_path / "notebooks").mkdir()
    nbformat.write(new_notebook(cells=cells), tmp_path / "notebooks" / "01_test.ipynb")
    with pytest.raises(FileNotFoundError, match="no tables in figures/class"):
        run("class", course=tmp_path, check=True)
    write_csv(pd.DataFrame({"name": ["near"], "accuracy": [0.75]}), file := tmp_path / "figures/class/01_scores.csv")
    run("class", course=tmp_path, check=True, environment={"SCORE": "0.755"})
    with pytest.raises(TablesMoved, match=r"01_scores.csv, row 'near': accuracy moved from 0.75 to 0.5 "):
        run("class", course=tmp_path, check=True, environment={"SCORE": "0.5"})
    assert read_csv(file)["accuracy"].tolist() == [0.75]
    assert read_csv(tmp_path / "runs/class-check/figures/01_scores.csv")["accuracy"].tolist() == [0.5]


def test_a_table_records_the_settings_that_its_notebook_reads(tmp_path, from_the_runner):
    from_the_runner["figures"] = tmp_path
    lesson = Lesson("04", "class")
    lesson._cells_run.append("lesson.load(settings.btc_size)")
    lesson.table("mine", pd.DataFrame({"seed": [1, 2]}), show=False)
    table = read_csv(tmp_path / "04_mine.csv")
    assert set(table["settings"]) == {"btc_size=64"} and table["seed"].tolist() == [1, 2]
    assert set(table["commit"]) == {provenance.commit()}


def test_the_commit_is_the_courses_own_and_admits_changes(tmp_path, monkeypatch):
    def commit_in(folder):
        monkeypatch.setattr(provenance, "NOTEBOOKS", folder / "notebooks")
        return provenance.commit.__wrapped__()

    git = ["git", "-C", tmp_path, "-c", "user.name=A", "-c", "user.email=a@example.org"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message", "Start"], check=True)
    clean = commit_in(tmp_path)
    assert subprocess.check_output([*git, "rev-parse", "HEAD"], encoding="utf-8").startswith(clean)
    (tmp_path / "btlib").mkdir()
    (tmp_path / "btlib" / "new.py").touch()
    assert commit_in(tmp_path) == f"{clean} with changes" and commit_in(tmp_path / "btlib").startswith("version ")


def test_the_committed_tables_say_what_made_them():
    for file in [*COMMITTED.glob("[0-9]*.csv"), checking.TOLERANCES, *REPRODUCTION.glob("experiments/*.csv")]:
        table = read_csv(file)
        assert set(provenance.COLUMNS) <= set(table) and table["commit"].notna().all(), file

import csv
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from btlib import evaluate
from btlib.course.lesson import Lesson
from btlib.course.profiles import ROOT
from btlib.course.records import Records
from btlib.course.tables import read_csv, write_csv


def test_a_table_reads_back_without_its_guard_against_formulas(tmp_path):
    table = pd.DataFrame({"name": ["+ masks", "'quoted'", "=é"], "gain": [-1.5, 0, 2]})
    write_csv(table, tmp_path / "table.csv")
    assert "'+ masks" in (tmp_path / "table.csv").read_text(encoding="utf-8")
    pd.testing.assert_frame_equal(read_csv(tmp_path / "table.csv"), table)


def test_records_keep_scores_counts_and_causes_but_no_names(bars, tmp_path, from_the_runner):
    from_the_runner["figures"] = tmp_path
    lesson, near = Lesson("09", "class"), KNeighborsClassifier(1)
    lesson.record("floor", {"by patient": evaluate(DummyClassifier(), bars)}, bars)
    lesson.record(
        "near", {"as published": evaluate(near, bars, "slice"), "by patient": evaluate(near, bars)}, bars, claimed=0.9
    )
    lesson.not_run("giant", "No weights.")
    yours, committed = lesson.recorded()
    table = yours.table()
    assert table["accuracy"].to_dict() == pytest.approx({"near": 1, "floor": 1 / 3}, abs=1e-4)
    assert table.loc["near", ["claimed", "leak"]].tolist() == [0.9, 0] and table.loc["near", "published leak"] > 0.9
    assert yours.not_run() == {"giant": "not run. No weights."}
    assert yours.groups.groupby("method")["right"].sum().to_dict() == {"floor": 40, "near": 120}
    assert "P01" not in (tmp_path / "09_groups.csv").read_text("utf-8")
    assert "bars" in yours.origin and "figshare" in committed.origin


def test_the_committed_records_are_of_the_same_patients_and_add_up():
    records = Records.read("", ROOT / "figures" / "class")
    table, groups = records.table(), records.groups
    slices = groups.assign(slices=groups["right"] + groups["wrong"]).pivot(
        index="group", columns="method", values="slices"
    )
    assert (slices.nunique(axis=1) == 1).all() and set(slices.sum()) == {3064} and (table["leak"] == 0).all()
    right = groups.groupby("method")["right"].sum()
    np.testing.assert_allclose(right[table.index] / 3064, table["accuracy"], atol=1e-5)
    assert pd.Index(["BTC-fCNN", "cnn12", "largest class", "nearest thumbnail"]).isin(table.index).all()


@given(st.lists(st.text('=+-@\r\n\t," aé', min_size=1), min_size=1))
def test_any_text_stays_one_harmless_cell(tmp_path_factory, names):
    write_csv(pd.DataFrame({"name": names, "p": 1}), file := tmp_path_factory.mktemp("csv") / "table.csv")
    with file.open(encoding="utf-8", newline="") as text:
        cells = [row[0] for row in csv.reader(text)][1:]
    assert [cell.removeprefix("'") for cell in cells] == names and not any(cell[0] in "=+-@\r\n\t" for cell in cells)


def test_a_table_that_is_open_elsewhere_is_named_and_kept(tmp_path, monkeypatch):
    write_csv(pd.DataFrame({"a": [1]}), file := tmp_path / "open.csv")
    monkeypatch.setattr("pathlib.Path.replace", Mock(side_effect=PermissionError))
    with pytest.raises(PermissionError, match=r"open\.csv\. If Excel"):
        write_csv(pd.DataFrame({"a": [2]}), file)
    assert list(tmp_path.iterdir()) == [file] and file.read_text(encoding="utf-8") == "a\n1\n"

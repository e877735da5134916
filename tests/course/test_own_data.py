"""The course on data that it was not written for."""

import pandas as pd
import pytest
from scans import picture, save

from btlib.course.lesson import Lesson
from btlib.course.runner import run
from btlib.data.tasks import TaskUnavailable


@pytest.fixture
def scans(tmp_path):
    """Two classes and a stray, with odd names, no masks and no patients."""
    for seed, name in enumerate(["=yes $x^$", "_no & é"] * 9 + ["stray"]):
        save(tmp_path / "my scans" / name / f"{seed}.png", picture(seed))
    return tmp_path / "my scans"


def test_a_lesson_says_what_the_data_lack(scans, capsys):
    lesson = Lesson("01", "class", scans)
    data = lesson.load(16)
    assert data.name == "my scans without stray" and len(data.classes) == 2
    printed = capsys.readouterr().out
    assert "'stray' has 1" in printed and "lack patient IDs" in printed and "class-my_scans-" in str(lesson.folder)
    with pytest.raises(TaskUnavailable, match="no grades"):
        lesson.load(16, "grade")
    with pytest.raises(TaskUnavailable, match="only the class '_no & é'"):
        Lesson("01", "class", scans / "_no & é").load(16)


def test_a_run_keeps_its_results_apart_and_never_calls_them_by_patient(scans, tmp_path):
    run("class", ["01"], scans, tmp_path / "out")
    (results,) = (tmp_path / "out").glob("runs/class-my_scans-*/figures/01_results.csv")
    assert pd.read_csv(results)["protocol"].tolist() == ["fresh by slice", "patients unknown"]
    assert not (tmp_path / "out/figures").exists()

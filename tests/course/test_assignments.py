"""The lecturer's commands, on one student who hands in the solution and one who hands in the starter."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib

import nbformat
import pytest

from btlib.course.profiles import ROOT

api = pytest.importorskip("nbgrader.api", reason="the `grading` extra is not installed")
ASSIGNMENTS = ROOT / "assignments"


def cells(file):
    return [(cell.source, cell.metadata.nbgrader.grade_id) for cell in nbformat.read(file, as_version=4).cells]


@pytest.mark.parametrize("name", ["1_leak", "2_network", "3_review"])
def test_the_solution_earns_every_automatic_point_and_the_starter_none(name, tmp_path, phantom_cache, monkeypatch):
    def nbgrader(*arguments):
        subprocess.run([sys.executable, "-m", "nbgrader", *arguments], cwd=tmp_path, check=True)

    monkeypatch.setenv("BTLIB_CACHE", str(phantom_cache))
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)  # nbgrader calls `alembic` by name
    shutil.copy(ASSIGNMENTS / "nbgrader_config.py", tmp_path)
    shutil.copytree(ASSIGNMENTS / "source" / name, tmp_path / "source" / name)
    nbgrader("generate_assignment", name, "--force")
    starter = f"release/{name}/{name}.ipynb"
    assert cells(tmp_path / starter) == cells(ASSIGNMENTS / starter)
    assert "SOLUTION" not in (text := (ASSIGNMENTS / starter).read_text(encoding="utf-8")) and "HIDDEN" not in text

    for student, folder in [("Zoë", "source"), ("idle", "release")]:
        shutil.copytree(tmp_path / folder / name, tmp_path / "submitted" / student / name)
    nbgrader("autograde", name)
    with api.Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}", "btlib") as book:
        solved, idle = (book.find_submission(name, student) for student in ("Zoë", "idle"))
        assert solved.code_score == solved.max_code_score >= 60 and idle.score == 0 and idle.max_score == 100


def test_the_wheel_holds_no_assignment():
    build = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["hatch"]["build"]
    assert all(
        each.startswith(("/btlib", "/notebooks/", "/docs/", "/figures/"))
        for each in build["targets"]["wheel"]["include"]
    )

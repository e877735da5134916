import os
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace
from unittest.mock import Mock

import matplotlib.pyplot as plt
import nbformat
import pytest

from btlib.course import start, widgets
from btlib.course.fork import ADDRESS_FILE, fork
from btlib.course.profiles import ROOT
from btlib.storage import cache_folder, data_folder


def set_up_cells(course):
    notebooks = [nbformat.read(path, as_version=4) for path in (course / "notebooks").glob("*.ipynb")]
    return {next(cell.source for cell in each.cells if "setup" in cell.metadata.get("tags", [])) for each in notebooks}


@pytest.fixture
def clone(tmp_path):
    shutil.copytree(ROOT / "notebooks", tmp_path / "course/notebooks")
    shutil.copy(ROOT / "README.md", tmp_path / "course")
    return tmp_path / "course"


def test_all_notebooks_share_one_set_up_cell_and_the_stored_address(clone):
    (cell,) = set_up_cells(ROOT)
    if (ROOT / ADDRESS_FILE).exists():
        shutil.copy(ROOT / ADDRESS_FILE, clone)
        assert fork(course=clone) == []
    else:
        assert 'source = ""' in cell


def test_one_command_points_badges_and_cells_at_a_fork(clone):
    fork("git@github.com:first/course.git", course=clone)
    assert len(fork("https://github.com/uni/brain.mri/", "term-1", clone)) == 1 + 1 + 10 + 10
    assert fork(course=clone) == []
    (cell,) = set_up_cells(clone)
    assert 'source = "git+https://github.com/uni/brain.mri@term-1"' in cell
    for path in (clone / "notebooks").glob("*.ipynb"):
        badge = f"(https://colab.research.google.com/github/uni/brain.mri/blob/term-1/notebooks/{path.name})"
        for file in (path, clone / "notebooks/text" / f"{path.stem}.py", clone / "README.md"):
            text = file.read_text(encoding="utf-8")
            assert text.count(badge) == 1 and "first/course" not in text
    for address in ("https://example.org/a/b", 'https://github.com/a/b"; print(1)'):
        with pytest.raises(ValueError, match="Colab needs"):
            fork(address, course=clone)


@pytest.fixture
def run_cell(tmp_path, monkeypatch):
    """Runs the set-up cell where these packages are installed, and returns what it asks pip for."""
    (cell,) = set_up_cells(ROOT)
    cell = "\n".join('source = ""' if line.startswith("source =") else line for line in cell.splitlines())
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(start, "set_up", lambda *_: None)

    def run(installed, complaint=""):
        pip = Mock(return_value=SimpleNamespace(returncode=bool(complaint), stdout="", stderr=complaint))
        with monkeypatch.context() as patch:
            found = {name: [SimpleNamespace(version=version)] for name, version in installed.items()}
            patch.setattr("importlib.metadata.distributions", lambda name: found.get(name, []))
            patch.setattr(subprocess, "run", pip)
            exec(cell, {"pack": "", "drive": False})
        return pip.call_args.args[0][4:] if pip.called else None

    return run


@pytest.mark.parametrize("cuda", ["cuda12", "cuda13"])
def test_the_cell_keeps_numpy_and_moves_the_gpu_plugin_with_jax(cuda, run_cell, tmp_path):
    with pytest.raises(AssertionError, match="Upload"):
        run_cell({})
    (wheel := tmp_path / "btlib-0.1.0-py3-none-any.whl").touch()
    target, *others = run_cell({"numpy": "2.1.3", "jax": "0.7.2", f"jax-{cuda}-plugin": "0.7.2"})
    assert os.path.samefile(target, wheel) and others == ["numpy==2.1.3", f"jax[{cuda}]"]
    assert run_cell({"btlib": "0.1.0"}) is None
    with pytest.raises(RuntimeError, match="No space left"):
        run_cell({}, complaint="ERROR: No space left on device")


@pytest.mark.parametrize("inside", ["", "my course; ls/"])
def test_the_cell_finds_the_course_in_a_zip_beside_a_pack(inside, run_cell, tmp_path):
    with zipfile.ZipFile("course.zip", "w") as course, zipfile.ZipFile("a pack.zip", "w") as pack:
        pack.writestr("pack.json", "{}")
        for name in (f"{inside}btlib/__init__.py", f"__MACOSX/{inside}btlib/.___init__.py"):
            course.writestr(name, "")
    (target,) = run_cell({})
    assert os.path.samefile(target, tmp_path / "btlib-upload" / inside) and not list(tmp_path.rglob("pack.json"))


def test_one_python_version_is_named_everywhere():
    version = (ROOT / ".python-version").read_text(encoding="utf-8").strip()
    assert f"python={version} " in (ROOT / "environment.yml").read_text(encoding="utf-8")
    assert f"Python {version}" in (ROOT / "README.md").read_text(encoding="utf-8")
    assert "://" not in (ROOT / "constraints.txt").read_text(encoding="utf-8")


def test_drive_becomes_the_cache_and_is_refused_outside_colab(tmp_path, monkeypatch):
    with pytest.raises(ImportError, match="only in Colab"):
        start.set_up(drive=True)
    start.set_up()  # JAX must be imported before it can mistake this for Colab
    monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(drive=SimpleNamespace(mount=os.mkdir)))
    monkeypatch.setattr(start, "DRIVE", tmp_path / "drive")
    monkeypatch.setattr(os, "environ", {})
    start.set_up(drive=True)
    assert data_folder().is_relative_to(cache_folder())
    assert (tmp_path / "drive").is_dir() and cache_folder() == (tmp_path / "drive/MyDrive/btlib").resolve()


@pytest.mark.parametrize("someone_is_there", [False, True])
def test_a_widget_redraws_for_a_person_and_is_a_picture_otherwise(someone_is_there, monkeypatch):
    shell, shown, drawn = SimpleNamespace(parent_header={"content": {"allow_stdin": someone_is_there}}), [], []
    monkeypatch.setattr(widgets, "get_ipython", lambda: shell)
    monkeypatch.setattr(widgets, "display", shown.append)
    widgets.explore(lambda size, name: drawn.append((size, name)) or plt.figure(), size=range(2, 5), name=["a", "b"])
    if someone_is_there:
        next(each for each in shown if hasattr(each, "children")).children[0].value = 4
    assert drawn[-1] == ((4, "a") if someone_is_there else (2, "a")) and isinstance(shown[-1], plt.Figure)

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import jupytext
import matplotlib.pyplot as plt
import nbformat
import pandas as pd
import pytest
from mishaps import no_space
from nbformat.v4 import new_code_cell, new_notebook
from scans import picture, save

from btlib import plots
from btlib.course import parameters
from btlib.course.cli import main
from btlib.course.lesson import Lesson
from btlib.course.profiles import PROFILES, ROOT, SETTINGS, settings_for
from btlib.course.runner import NotebookFailed, _copy_course, run

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
REPORT = """import json, os, pathlib, sys
facts = [profile, flag, sys.executable, os.environ["BTLIB_DATA"]]
pathlib.Path(btlib_run["figures"], "01_facts.json").write_text(json.dumps(facts), encoding="utf-8")"""


@pytest.fixture
def course(tmp_path):
    root = tmp_path / "my course"
    (root / "notebooks").mkdir(parents=True)

    def write(*cells, settings='profile = "demo"\nflag = True'):
        first = new_code_cell(settings, metadata={"tags": ["parameters"]})
        metadata = {"kernelspec": {"name": "python3", "language": "python", "display_name": "Python 3"}}
        notebook = new_notebook(cells=[first, *map(new_code_cell, cells)], metadata=metadata)
        nbformat.write(notebook, root / "notebooks" / "01_test.ipynb")
        return root

    return write


def test_a_run_from_elsewhere_uses_this_interpreter_and_honours_parameters(course, tmp_path, monkeypatch, capsys):
    rival = tmp_path / "jupyter" / "kernels" / "python3"
    rival.mkdir(parents=True)
    (rival / "kernel.json").write_text('{"argv": ["not-python"], "language": "python", "display_name": ""}', "utf-8")
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    monkeypatch.setenv("BTLIB_DATA", "relative")
    monkeypatch.chdir(tmp_path)
    root = course(REPORT)
    run("class", course=root)
    run("class", overrides={"flag": "false"}, course=root)
    for folder, flag in [("figures/class", True), ("runs/class-flag-False/figures", False)]:
        facts = json.loads((root / folder / "01_facts.json").read_text("utf-8"))
        assert facts == ["class", flag, sys.executable, str((tmp_path / "relative").resolve())]
    assert (root / "runs/class/01_test.ipynb").is_file() and "01_test took" in capsys.readouterr().out


def test_a_short_run_leaves_out_the_long_cells_and_the_search_and_says_so(course, capsys):
    root = course("lesson.table('never', 1 / 0)", "print(btlib_run['short'])")
    notebook = nbformat.read(root / "notebooks/01_test.ipynb", as_version=4)
    notebook.cells[1].metadata["tags"] = ["long"]
    for name in ("01_test", "03_search"):
        nbformat.write(notebook, root / f"notebooks/{name}.ipynb")
    run("paper", course=root, short=True)
    (executed,) = (root / "runs/paper").glob("*.ipynb")
    printed = [cell.outputs[0].text for cell in nbformat.read(executed, as_version=4).cells[-2:]]
    assert "Not run" in printed[0] and printed[1] == "True\n" and "03_search: Not run" in capsys.readouterr().out
    with pytest.raises(ValueError, match="cannot go with class"):
        run("class", course=root, short=True)


def test_a_short_run_keeps_the_papers_sizes_and_epochs_and_is_stamped(from_the_runner):
    from_the_runner["short"] = True
    lesson, full = Lesson("02", "paper"), settings_for("paper")
    assert lesson.stamp == "Profile: paper (short)." and vars(lesson.settings).keys() == vars(full).keys()
    for name in ("irmak_detect", "irmak_type", "irmak_grade", "cnn12"):
        assert getattr(lesson.settings, name)[:2] == getattr(full, name)[:2]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("1 / 0", r"01_test.ipynb, cell 3 \(1 / 0\): ZeroDivisionError"),
        ("if not flag:\n    lesson.figure('roc', None)", "01_test.ipynb, cell 3 .*figure 'roc' was not written"),
    ],
)
def test_a_failure_names_notebook_and_cell_and_publishes_nothing(course, cell, message):
    root = course(REPORT, cell)
    with pytest.raises(NotebookFailed, match=message):
        run(course=root)
    assert not (root / "figures").exists()


def test_mistaken_parameters_are_refused_before_anything_runs(course):
    root = course()
    for options, message in [
        ({"overrides": {"flga": "true"}}, "Did you mean 'flag'"),
        ({"overrides": {"flag": "nope"}}, "like True, not 'nope'"),
        ({"only": ["07"]}, "no notebook '07'"),
        ({"profile": "klass"}, "demo, class, paper"),
    ]:
        with pytest.raises(ValueError, match=message):
            run(course=root, **options)
    with pytest.raises(NotebookFailed, match=r"cell 1: .*Move `size = len\(profile\)`"):
        run(course=course(settings='profile = "demo"\nsize = len(profile)'))
    assert not (root / "runs").exists()


def test_papermill_alone_cannot_ignore_a_mistyped_parameter(tmp_path):
    command = [sys.executable, "-m", "papermill", NOTEBOOKS[0], tmp_path / "out.ipynb", "-p", "profle", "class"]
    finished = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    assert finished.returncode and "Did you mean 'profile'" in finished.stderr


def test_the_command_line_reports_mistakes(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--olny", "01"])
    assert main(["run", "--data", "nowhere"]) == 1
    assert "nowhere does not exist" in capsys.readouterr().err


def test_progress_stays_a_few_lines(monkeypatch, capsys):
    from btlib import progress

    clock = iter(range(10_000))
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock) / 10)
    bar = progress.Progress("Work", 9000)  # a quarter of an hour
    for _ in range(9000):
        bar.update()
    assert 2 <= capsys.readouterr().out.count("\n") <= 7


def test_a_lesson_stamps_its_files_and_keeps_scans_and_names_harmless(bars, tmp_path, monkeypatch, from_the_runner):
    from_the_runner["figures"] = tmp_path
    shown = []
    monkeypatch.setattr("btlib.course.lesson.display", lambda value, **_: shown.append(value))
    odd = bars.relabel([{"low": "=1+1", "high": "<b>", "middle": r"$\x$"}[label] for label in bars.labels])
    lesson = Lesson("09", "class")
    lesson.table("counts", odd.counts(), odd)
    lesson.figure("heads", plots.gallery(odd, 1), odd)
    lesson.figure("empty", plt.figure())
    assert {file.name for file in tmp_path.glob("09_*")} == {"09_counts.csv", "09_heads.scan.png", "09_empty.png"}
    table = pd.read_csv(tmp_path / "09_counts.csv")
    assert "'=1+1" in table["class"].tolist() and set(table["source"]) == {"Data: bars at 24 px. Profile: class."}
    assert "&lt;b&gt;" in shown[0]["text/html"] and "<b>" not in shown[0]["text/html"]


@pytest.mark.parametrize(("name", "badge"), [("phantom", "PHANTOMS: NO EVIDENCE"), ("figshare", "REAL SCANS")])
def test_a_badge_tells_real_scans_from_phantoms_and_figshare_gets_its_credit(name, badge, bars):
    data = replace(bars, name=name)
    words = [text.get_text() for text in Lesson("09", "class").stamped(plots.gallery(data, 1), data).texts]
    assert words[0] == badge and ("Jun Cheng" in words[1]) == (name == "figshare")


def test_every_setting_has_a_value_for_each_profile():
    assert {len(values) for values in SETTINGS.values()} == {len(PROFILES)}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_has_no_outputs_and_matches_its_text(path):
    cells = nbformat.read(path, as_version=4).cells
    text = jupytext.read(path.parent / "text" / f"{path.stem}.py").cells
    assert [cell.source for cell in cells] == [cell.source for cell in text]
    assert not any(cell.get("outputs") for cell in cells)
    (settings,) = (cell.source for cell in cells if "parameters" in cell.metadata.get("tags", []))
    assert parameters.declared(settings)["profile"] == "demo"


def test_solutions_are_filled_in_apart_and_links_still_lead_to_the_docs(course):
    root = course("def contests_needed(n_classes):\n    return ...\n\n\nprint(contests_needed(4))")
    notebook = nbformat.read(root / "notebooks/01_test.ipynb", as_version=4)
    notebook.cells[1].metadata["tags"] = ["exercise"]
    notebook.cells.append(nbformat.v4.new_markdown_cell("[fold](../docs/glossary.md#fold)"))
    nbformat.write(notebook, root / "notebooks/01_test.ipynb")
    run(course=root, solved=True)
    *_, exercise, prose = nbformat.read(root / "runs/demo-solved/01_test.ipynb", as_version=4).cells
    assert exercise.outputs[0].text == "6\n" and not (root / "runs/demo").exists()
    assert prose.source == "[fold](../../docs/glossary.md#fold)"


def test_cells_that_need_masks_are_left_out_for_data_without_them(course, tmp_path):
    for seed in range(4):
        save(tmp_path / "scans" / "ab"[seed % 2] / f"{seed}.png", picture(seed))
    root = course("1 / 0")
    notebook = nbformat.read(root / "notebooks/01_test.ipynb", as_version=4)
    notebook.cells[1].metadata["tags"] = ["masks"]
    nbformat.write(notebook, root / "notebooks/01_test.ipynb")
    run(course=root, data=tmp_path / "scans")
    (executed,) = root.glob("runs/*/01_test.ipynb")
    assert "have no masks" in nbformat.read(executed, as_version=4).cells[-1].outputs[0].text


def test_an_installed_course_is_copied_but_never_over_a_students_work(course):
    folder = course() / "notebooks"
    (folder / NOTEBOOKS[0].name).write_text("my answers", encoding="utf-8")
    _copy_course(folder.parent)
    assert (folder / "../docs/glossary.md").is_file()
    assert (folder / NOTEBOOKS[0].name).read_text(encoding="utf-8") == "my answers"
    assert all((folder / path.name).read_bytes() == path.read_bytes() for path in NOTEBOOKS[1:])


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_opens_and_closes_as_a_lesson(path):
    first, *middle, last = (cell.source for cell in nbformat.read(path, as_version=4).cells)
    assert all(part in first for part in ("By the end you can", "You need", "Run time"))
    assert "## Summary" in last and "## Further reading" in last and "".join(middle).count("<details>") >= 3


def test_an_unfinished_run_leaves_the_earlier_notebook(course):
    root = course("print('first')")
    run(course=root)
    before = (root / "runs/demo/01_test.ipynb").read_bytes()
    with pytest.raises(NotebookFailed, match="unfinished"):
        run(course=course("print('second')", "import os; os._exit(9)"))
    assert (root / "runs/demo/01_test.ipynb").read_bytes() == before


def test_a_failed_run_or_a_full_disk_leaves_the_previous_figures(course, monkeypatch):
    def writing(text):
        return f"for name in 'ab': pathlib.Path(btlib_run['figures'], name).write_bytes(b'{text}')"

    root = course(REPORT, writing("old"))
    run(course=root)
    with pytest.raises(NotebookFailed):
        run(course=course(REPORT, writing("new"), "1 / 0"))
    copied, copy = [], shutil.copyfile
    monkeypatch.setattr(shutil, "copyfile", lambda *both: no_space() if copied[1:] else copied.append(copy(*both)))
    with pytest.raises(OSError, match="The disk is full"):
        run(course=course(REPORT, writing("new")))
    files = sorted((root / "figures/demo").iterdir())
    assert [file.name for file in files] == ["01_facts.json", "a", "b"]
    assert files[1].read_bytes() == files[2].read_bytes() == b"old"

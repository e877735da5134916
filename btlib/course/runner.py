"""Executes the notebooks in order with Papermill, and publishes each one's figures once it has finished."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient.exceptions import DeadKernelError
from papermill.iorw import load_notebook_node
from papermill.parameterize import parameterize_notebook

from btlib.course import NotebookFailed, TablesMoved, parameters
from btlib.course.checking import what_moved
from btlib.course.exercises import solution
from btlib.course.naming import run_name
from btlib.course.profiles import COMMITTED, NOTEBOOKS, ROOT, SHORT_SKIPS, settings_for
from btlib.course.start import use_pack
from btlib.data import load
from btlib.storage import atomic

PROMISED_FILE = re.compile(r"""^\s*lesson\.(figure|table)\(\s*["'](\w+)["']""", re.MULTILINE)
ANSWER = re.compile(r"^def (\w+)\(.*\n(?:[ \t].*\n|\n)*", re.MULTILINE)
LEFT_OUT = "Not run: --short leaves this out."
SUFFIXES = {"figure": (".png", ".scan.png"), "table": (".csv",)}


def run(
    profile: str = "demo",
    only: Sequence[str] = (),
    data: Path | None = None,
    out: Path | None = None,
    overrides: Mapping[str, str] | None = None,
    course: Path = ROOT,
    short: bool = False,
    solved: bool = False,
    environment: Mapping[str, str] | None = None,
    check: bool = False,
) -> None:
    settings_for(profile, short)
    if course == ROOT:
        _copy_course(course)
    notebooks = _select(course / "notebooks", only)
    defaults = {notebook: _defaults(notebook) for notebook in notebooks}
    known = {name: value for each in defaults.values() for name, value in each.items()}
    changed = {name: parameters.from_text(text, known.get(name)) for name, text in (overrides or {}).items()}
    parameters.check(changed, known)
    if "profile" in changed:
        raise ValueError(f"Give the profile on its own, as in: btlib run {changed['profile']}")
    if pack := changed.pop("pack", "") or os.environ.get("BTLIB_PACK"):  # the results are the same, so no new folder
        environment = {"BTLIB_PACK": str(use_pack(pack)), **(environment or {})}
    if path := changed.pop("path", ""):  # notebook 08's own way to say --data
        if data:
            raise ValueError("Give your data once: as --data, or as -p path.")
        data = Path(path).expanduser()
    if data and not data.exists():
        raise FileNotFoundError(f"--data: {data} does not exist.")

    name = run_name(profile, data, [f"{name}-{value}" for name, value in changed.items() if value != known[name]])
    base = (out or course).resolve()
    # Solved notebooks are kept apart, so that the others can be shared and give nothing away.
    runs = base / "runs" / (name + "-solved" * solved + "-check" * check)
    figures = base / "figures" / name if name == profile and not check else runs / "figures"
    moved: list[str] = []
    if check:
        committed = _committed(course, name)
        shutil.copytree(committed, figures, dirs_exist_ok=True)  # notebook 06 reads the others' tables
    runs.mkdir(parents=True, exist_ok=True)
    # The kernel starts in another folder, so every path it is given must be absolute.
    folders = {name: os.environ.get(name) for name in ("BTLIB_DATA", "BTLIB_CACHE")}
    variables = {name: str(Path(path).expanduser().resolve()) for name, path in folders.items() if path}
    variables |= environment or {}
    told = {
        "short": short,
        "data": str(data.resolve()) if data else "",
        "outputs": str(runs),
        "published": str(figures),
    }
    left_out = {"long": LEFT_OUT} if short else {}
    if data and not _has_masks(data):
        left_out["masks"] = "Not run: these data have no masks."
    docs = "../../docs" if base == course.resolve() else (course / "docs").resolve().as_uri()  # as seen from `runs`
    for notebook in notebooks:
        if short and notebook.name.startswith(SHORT_SKIPS):
            print(f"{notebook.stem}: {LEFT_OUT}", flush=True)
            continue
        if data and notebook.name.startswith("09"):
            print(f"{notebook.stem}: Not run: it is about the course's own two collections.", flush=True)
            continue
        started = time.perf_counter()
        print(f"{notebook.stem} ...", flush=True)
        values: dict[str, Any] = {"profile": profile}
        values |= {key: value for key, value in changed.items() if key in defaults[notebook]}
        with tempfile.TemporaryDirectory() as staging:
            values[parameters.FROM_THE_RUNNER] = told | {"figures": staging}
            content = _prepared(notebook, values, left_out, solved)
            for cell in content.cells:
                cell.source = cell.source.replace("](../docs/", f"]({docs}/")
            unfinished = runs / "unfinished" / notebook.name  # Papermill rewrites it after every cell
            unfinished.parent.mkdir(exist_ok=True)
            _execute(notebook, content, unfinished, Path(staging), variables)
            if check:
                moved += what_moved(committed, Path(staging), notebook.name[:2])
            _publish(
                {file: figures / file.name for file in Path(staging).iterdir()} | {unfinished: runs / notebook.name}
            )
            unfinished.unlink()
        print(f"{notebook.stem} took {time.perf_counter() - started:.0f} s", flush=True)
    print(f"Executed notebooks: {runs}\nFigures and tables: {figures}")
    if moved:
        raise TablesMoved("\n".join([f"This run differs from the tables in {committed}:", *moved]))
    if check:
        print(f"The tables agree with those in {committed}.")


def _committed(course: Path, name: str) -> Path:
    folders = [COMMITTED.with_name(name)] if course == ROOT else []  # an installed course carries them
    for folder in [*folders, course / "figures" / name]:
        if any(folder.glob("*.csv")):
            return folder
    raise FileNotFoundError(
        f"--check has no tables in figures/{name} to compare with. The course comes with those of class and "
        "paper --short, for its own data and parameters. For demo, run once without --check."
    )


def _copy_course(course: Path) -> None:
    """An installed course's notebooks and the pages that they link to. A file that is there may be a student's work."""
    for file in [*sorted(NOTEBOOKS.glob("*.ipynb")), *sorted(NOTEBOOKS.with_name("docs").glob("*.md"))]:
        if not (target := course / file.parent.name / file.name).exists():
            with atomic(target) as draft:
                shutil.copyfile(file, draft)
            print(f"Copied {target}")


def _has_masks(path: Path) -> bool:
    masks = load(path, size=32).masks
    return masks is not None and bool(masks.any())


def _select(folder: Path, only: Sequence[str]) -> list[Path]:
    notebooks = sorted(folder.glob("[0-9][0-9]_*.ipynb"))
    if not notebooks:
        raise FileNotFoundError(f"There are no notebooks in {folder}.")
    names = {name: notebook for notebook in notebooks for name in (notebook.name[:2], notebook.stem, notebook.name)}
    for name in only:
        if name.zfill(2) not in names:
            raise ValueError(f"There is no notebook {name!r}, only: {', '.join(each.stem for each in notebooks)}.")
    return sorted({names[name.zfill(2)] for name in only}) or notebooks


def _defaults(notebook: Path) -> dict[str, Any]:
    for number, cell in enumerate(nbformat.read(notebook, as_version=4).cells, start=1):
        if "parameters" in cell.metadata.get("tags", []):
            try:
                return parameters.declared(cell.source)
            except (ValueError, SyntaxError) as error:
                raise NotebookFailed(f"{notebook.name}, cell {number}: {error}") from error
    raise NotebookFailed(f"{notebook.name} has no cell tagged 'parameters'.")


def _prepared(notebook: Path, values: dict[str, Any], left_out: Mapping[str, str], solved: bool) -> Any:
    content = load_notebook_node(str(notebook))
    for cell in content.cells:
        tags = cell.metadata.get("tags", [])
        if cause := next((left_out[tag] for tag in tags if tag in left_out), None):
            cell.source = f"print({cause!r})" if cell.cell_type == "code" else ""
        elif solved and "exercise" in tags:
            cell.source = ANSWER.sub(lambda found: solution(found[1]) + "\n\n", cell.source, count=1)
    return parameterize_notebook(content, values, kernel_name="python3", language="python")


def _execute(notebook: Path, content: Any, executed: Path, staging: Path, environment: dict[str, str]) -> None:
    failure = None
    try:
        papermill.execute_notebook(
            content,
            executed,
            kernel_name="python3",
            cwd=notebook.parent,
            progress_bar=False,
            kernel_manager_class=_own_kernel(environment),
            extra_arguments=["--log-level=CRITICAL"],
        )
    except papermill.PapermillExecutionError as error:
        failure = f"{error.ename}: {error.evalue}"
    except DeadKernelError:
        failure = "the kernel died, perhaps for want of memory"
    cells = [cell for cell in nbformat.read(executed, as_version=4).cells if _is_original(cell)]
    for number, cell in enumerate(cells, start=1):
        if failure:
            problem = failure if cell.metadata.papermill.status != "completed" else None
        else:
            problem = _unwritten(cell.source, staging, notebook.name[:2]) if cell.cell_type == "code" else None
        if problem:
            start = cell.source.strip().partition("\n")[0]
            raise NotebookFailed(f"{notebook.name}, cell {number} ({start}): {problem}\nSee {executed}")
    if failure:
        raise NotebookFailed(f"{notebook.name}: {failure}\nSee {executed}")


def _own_kernel(environment: dict[str, str]) -> type[AsyncKernelManager]:
    class OwnKernel(AsyncKernelManager):
        """Starts this interpreter, whichever other kernels are registered as python3."""

        def __init__(self, **options: Any) -> None:
            super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))

        async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
            await super().start_kernel(**options, env=os.environ | environment)

    return OwnKernel


def _is_original(cell: Any) -> bool:
    return not {"injected-parameters", "papermill-error-cell-tag"} & set(cell.metadata.get("tags", []))


def _unwritten(source: str, folder: Path, number: str) -> str | None:
    for kind, name in PROMISED_FILE.findall(source):
        if not any((folder / f"{number}_{name}{suffix}").is_file() for suffix in SUFFIXES[kind]):
            return f"the {kind} {name!r} was not written"
    return None


def _publish(targets: Mapping[Path, Path]) -> None:
    with ExitStack() as all_copied:  # so that a full disk leaves the old set, and not a mixture
        for file, target in targets.items():
            shutil.copyfile(file, all_copied.enter_context(atomic(target)))

"""Check the course in a new environment that has Colab's packages, installed there by the notebooks' set-up cell.

    python .ci/colab.py tests [PYTEST OPTIONS]
    python .ci/colab.py notebooks [--profile class --pack ZIP]

Each notebook runs alone, in a folder that holds only the wheel. --packages takes another `pip freeze` of Colab.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import nbformat
import papermill
from uv import find_uv_bin

ROOT = Path(__file__).resolve().parents[1]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def uv(*arguments):
    command = [find_uv_bin(), *arguments]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def installed(python):
    return set(uv("pip", "freeze", "--quiet", "--python", python).split())


def run_set_up_cell(python, upload):
    """The cell may add packages, but of Colab's own it may replace only Flax."""
    cells = nbformat.read(NOTEBOOKS[0], as_version=4).cells
    source = "\n".join(cell.source for cell in cells if {"parameters", "setup"} & set(cell.metadata.get("tags", [])))
    before = installed(python)
    subprocess.run([python, "-c", source], cwd=upload, check=True)
    if replaced := sorted(line for line in before - installed(python) if not line.startswith("flax==")):
        raise SystemExit(f"The set-up cell replaced Colab's {', '.join(replaced)}.")


def compare_keys(python):
    """A pack that was made on the pinned versions must serve the same cells on Colab's."""
    script = ROOT / "tests/helpers/cells.py"
    here, there = (json.loads(subprocess.check_output([each, script])) for each in (sys.executable, python))
    if differing := [name for name in here if here[name] != there[name]]:
        raise SystemExit(f"On Colab's versions, a pack would not serve: {', '.join(differing)}.")


def run_notebooks(python, scratch, options):
    kernel = {"argv": [str(python), "-m", "ipykernel", "-f", "{connection_file}"], "language": "python"}
    (scratch / "kernels/colab").mkdir(parents=True)
    (scratch / "kernels/colab/kernel.json").write_text(json.dumps(kernel | {"display_name": "Colab"}), encoding="utf-8")
    os.environ["JUPYTER_PATH"] = str(scratch)
    for notebook in NOTEBOOKS:
        if options.only and notebook.name[:2] not in options.only:
            continue
        folder = shutil.copytree(scratch / "upload", scratch / notebook.stem)
        os.environ |= {"BTLIB_DATA": str(folder / "data"), "BTLIB_CACHE": str(folder / "cache")}
        values, started = {"profile": options.profile, "pack": options.pack}, time.perf_counter()
        executed = (options.out or folder) / notebook.name
        papermill.execute_notebook(notebook, executed, values, kernel_name="colab", cwd=folder, progress_bar=False)
        print(f"{notebook.stem} took {time.perf_counter() - started:.0f} s", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["tests", "notebooks"])
    parser.add_argument("--python", default="3.13", help="Colab's version, or the path of an interpreter")
    parser.add_argument("--packages", type=Path, default=ROOT / ".ci" / "colab.txt")
    parser.add_argument("--profile", default="demo")
    parser.add_argument("--pack", default="", help="a URL, or an absolute path")
    parser.add_argument("--only", action="append", metavar="NN")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the executed notebooks")
    options, for_pytest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        python = scratch / "environment" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        install = ["pip", "install", "--quiet", "--python", python]
        uv("venv", "--quiet", "--no-project", "--python", options.python, python.parents[1])
        uv(*install, "-r", options.packages.resolve())
        uv("build", "--quiet", "--wheel", "--python", python, "--out-dir", scratch / "upload")
        run_set_up_cell(python, scratch / "upload")
        compare_keys(python)
        if options.what == "tests":
            uv(*install, "-e", ".[dev]")
            subprocess.run([python, "-m", "pytest", *for_pytest], cwd=ROOT, check=True)
        else:
            run_notebooks(python, scratch, options)


if __name__ == "__main__":
    main()

"""Check the course in a new environment that has Colab's package versions.

    python .ci/colab.py tests [PYTEST OPTIONS]
    python .ci/colab.py notebooks [--profile class --pack ZIP]

Each notebook runs alone, in a folder that holds only the wheel, which the first one's set-up cell installs.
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

ROOT = Path(__file__).resolve().parents[1]
VERSIONS = ROOT / ".ci" / "colab.txt"


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", *arguments], cwd=ROOT, check=True)


def run_notebooks(python, scratch, options):
    import papermill  # the tests need nothing but Python

    kernel = {"argv": [str(python), "-m", "ipykernel", "-f", "{connection_file}"], "language": "python"}
    (scratch / "kernels/colab").mkdir(parents=True)
    (scratch / "kernels/colab/kernel.json").write_text(json.dumps(kernel | {"display_name": "Colab"}), encoding="utf-8")
    os.environ["JUPYTER_PATH"] = str(scratch)
    pip(python, "wheel", "--no-deps", "--wheel-dir", scratch / "upload", ".")
    for notebook in sorted((ROOT / "notebooks").glob("*.ipynb")):
        if options.only and notebook.name[:2] not in options.only:
            continue
        folder = shutil.copytree(scratch / "upload", scratch / notebook.stem)
        os.environ |= {"BTLIB_DATA": str(folder / "data"), "BTLIB_CACHE": str(folder / "cache")}
        values, started = {"profile": options.profile, "pack": options.pack}, time.perf_counter()
        executed = (options.out or folder) / notebook.name
        papermill.execute_notebook(notebook, executed, values, kernel_name="colab", cwd=folder, progress_bar=False)
        print(f"{notebook.stem} took {time.perf_counter() - started:.0f} s", flush=True)
    pip(python, "install", "--no-index", "-r", VERSIONS)  # fails if the cell changed any of them


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["tests", "notebooks"])
    parser.add_argument("--python", default=sys.executable, help="Colab has 3.13")
    parser.add_argument("--profile", default="demo")
    parser.add_argument("--pack", default="", help="a URL, or an absolute path")
    parser.add_argument("--only", action="append", metavar="NN")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the executed notebooks")
    options, for_pytest = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as scratch:
        python = Path(scratch, "environment", "Scripts/python.exe" if os.name == "nt" else "bin/python")
        subprocess.run([options.python, "-m", "venv", python.parents[1]], check=True)
        if options.what == "tests":
            pip(python, "install", "--no-compile", "-r", VERSIONS, "-e", ".[dev]")
            subprocess.run([python, "-m", "pytest", *for_pytest], cwd=ROOT, check=True)
        else:
            pip(python, "install", "-r", VERSIONS)
            run_notebooks(python, Path(scratch), options)


if __name__ == "__main__":
    main()

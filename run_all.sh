#!/usr/bin/env bash
# Set up, then run the course or its checks:
#   ./run_all.sh [demo|class|paper] [--short] [--check] [--only 04] [--data PATH] [--out DIR] [-p NAME VALUE]
#   ./run_all.sh lab [JupyterLab options]
#   ./run_all.sh book
#   ./run_all.sh test [pytest options]
#   ./run_all.sh lint
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
case "$(uname -s)" in MINGW* | MSYS*) bin=Scripts ;; *) bin=bin ;; esac

has_btlib() { # -I, or the btlib folder of a clone would pass for an installation
  "$1" -I -c 'import sys, importlib.metadata as m; m.version("btlib"); assert sys.version_info >= (3, 13)' 2>/dev/null
}

# uv finds or fetches the right Python. If it is missing, any Python can install it, into .uv.
find_uv() {
  command -v uv && return
  "$root/.uv/$bin/uv" --version >/dev/null 2>&1 || (
    cd / # inside the clone, pyenv would insist on .python-version
    { python3 -m venv --clear "$root/.uv" || python -m venv --clear "$root/.uv"; } &&
      "$root/.uv/$bin/python" -m pip install --quiet --only-binary :all: uv
  ) >&2 || {
    echo "Could not install uv, which sets the course up. Install it yourself: https://docs.astral.sh/uv/" >&2
    return 1
  }
  echo "$root/.uv/$bin/uv"
}

install() (
  echo "Installing the course into $root/.venv ..."
  uv=$(find_uv)
  cd "$root"
  version=$(tr -d '[:space:]' <.python-version)
  # An environment of the right Python is kept, with whatever else was installed in it.
  if [[ "$("$python" --version 2>/dev/null)" != "Python $version."* ]]; then
    "$uv" venv --quiet --clear --seed --python "$version" .venv
  fi
  # Nothing is built from source. Where Python may not keep bytecode, every import would be slow without it.
  "$uv" pip install --quiet --python "$python" --only-binary :all: ${PYTHONDONTWRITEBYTECODE:+--compile-bytecode} \
    -c constraints.txt -e '.[dev,lab,book,grading]'
)

if has_btlib python; then
  python=python
elif has_btlib python3; then
  python=python3
elif [ "$(uname -sm)" = "Darwin x86_64" ]; then
  echo "JAX has no current release for Intel Macs. Use Google Colab instead: see docs/running.md." >&2
  exit 1
else
  python="$root/.venv/$bin/python"
  # The stamp is written last, so a set-up that was interrupted or is out of date runs again.
  stamp="$root/.venv/installed"
  wanted=$({ echo "$root"; cat "$root"/{pyproject.toml,constraints.txt,.python-version}; } | cksum)
  if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
    install
    echo "$wanted" >"$stamp"
  fi
fi

needs() { # an extra, and modules that come with it
  "$python" -c "import $2" 2>/dev/null && return
  echo "This environment lacks some tools. Run: pip install -c constraints.txt -e '.[$1]'" >&2
  exit 1
}

case "${1:-}" in
  lab)
    cd "$root" # the notebooks link to docs/, so JupyterLab must see the whole folder
    needs lab jupyterlab
    exec "$python" -m jupyterlab --ServerApp.root_dir="$root" notebooks/00_start_here.ipynb "${@:2}"
    ;;
  book)
    cd "$root"
    needs book 'myst_nb, sphinx_book_theme'
    "$python" -m sphinx -M html . runs/book --conf-dir docs --fail-on-warning --fresh-env --quiet
    echo "Open $root/runs/book/html/index.html in a browser."
    ;;
  test | lint)
    cd "$root"
    needs dev 'pytest, hypothesis, mypy, ruff, importlinter'
    if [ "$1" = test ]; then exec "$python" -m pytest "${@:2}"; fi
    "$python" -m ruff check .
    "$python" -m ruff format --check .
    "$python" -m mypy
    "$python" -c 'from importlinter.cli import lint_imports_command as lint; lint()' --no-cache
    ;;
  *) exec "$python" -m btlib run "$@" ;;
esac

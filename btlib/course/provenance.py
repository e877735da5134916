"""What every table records of the run that made it."""

import functools
import importlib.metadata
import subprocess
from collections.abc import Mapping
from typing import Any

import pandas as pd

from btlib.course.profiles import NOTEBOOKS

COLUMNS = ["commit", "seed", "settings"]
CODE = ["btlib", "notebooks", "benchmarks"]


def with_provenance(table: pd.DataFrame, settings: Mapping[str, Any], seed: int = 0) -> pd.DataFrame:
    """A column of the table's own is kept, if it has one of these names."""
    facts = [commit(), seed, "; ".join(f"{name}={value}" for name, value in settings.items())]
    return table.assign(**{name: fact for name, fact in zip(COLUMNS, facts, strict=True) if name not in table})


@functools.cache
def commit() -> str:
    """Outside a clone of the course, its version."""
    try:
        return _git("rev-parse", "--short=10", "HEAD") + " with changes" * bool(_git("status", "--short", *CODE))
    except (OSError, subprocess.CalledProcessError):
        return f"version {importlib.metadata.version('btlib')}"


def _git(*arguments: str) -> str:
    command = ["git", "--git-dir=.git", *arguments]  # or git would use a repository further up
    done = subprocess.run(command, cwd=NOTEBOOKS.parent, capture_output=True, check=True, encoding="utf-8")
    return done.stdout.strip()

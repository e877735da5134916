import os
import sys
from pathlib import Path
from types import SimpleNamespace

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

from btlib.data import Dataset
from btlib.evaluation import cross_validation

matplotlib.use("Agg")
settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

REAL_DATA = Path(os.environ["BTLIB_DATA"]).resolve() if os.environ.get("BTLIB_DATA") else None


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test sees the user's data or cache, and none can reach the publisher."""
    monkeypatch.setenv("BTLIB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("BTLIB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("BTLIB_PACK", "")
    monkeypatch.setattr("btlib.readers.figshare.ADDRESS", "no-such-scheme://")
    monkeypatch.setattr("btlib.readers.figshare.API_ADDRESS", "no-such-scheme://")
    monkeypatch.setitem(sys.modules, "kagglehub", SimpleNamespace())


@pytest.fixture(autouse=True)
def no_progress_lines(monkeypatch):
    """What a test prints must not depend on the machine's speed."""
    monkeypatch.setattr("btlib.progress.time", SimpleNamespace(monotonic=lambda: 0))


@pytest.fixture
def real_data(monkeypatch, phantom_cache):
    if REAL_DATA is None or not (REAL_DATA / "figshare" / "manifest.csv").is_file():
        pytest.skip("BTLIB_DATA holds no prepared data")
    monkeypatch.setenv("BTLIB_DATA", str(REAL_DATA))
    monkeypatch.setenv("BTLIB_CACHE", str(phantom_cache))  # so that the files are read once
    return REAL_DATA


@pytest.fixture(scope="session")
def phantom_cache(tmp_path_factory):
    """One cache for the whole run, even when that has several workers."""
    folder = tmp_path_factory.getbasetemp()
    return (folder.parent if "PYTEST_XDIST_WORKER" in os.environ else folder) / "shared cache"


@pytest.fixture(scope="session")
def phantoms(phantom_cache):
    from btlib import load

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BTLIB_CACHE", str(phantom_cache))
        return load("phantom", size=48)


@pytest.fixture(scope="session")
def bars():
    """30 patients of 4 slices, whose class is the place of a bright bar. Easy to learn."""
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(30), 4)
    images = rng.integers(0, 90, (120, 24, 24), dtype=np.uint8)
    for image, kind in zip(images, patient % 3, strict=True):
        image[3 + 7 * kind : 8 + 7 * kind] += 160
    names = np.array([f"P{number:02d}" for number in patient])
    return Dataset("bars", images, np.array(["high", "middle", "low"])[patient % 3], names, names, images > 150)


@pytest.fixture
def fits(monkeypatch):
    """The folds that were really fitted."""
    calls, fit_fold = [], cross_validation.fit_fold

    def counted(*arguments):
        calls.append(arguments)
        return fit_fold(*arguments)

    monkeypatch.setattr(cross_validation, "fit_fold", counted)
    return calls


@pytest.fixture
def from_the_runner(monkeypatch):
    """The parameter that `btlib run` gives a notebook."""
    shell = SimpleNamespace(user_ns={"In": [], "btlib_run": {}})
    monkeypatch.setattr("btlib.course.lesson.get_ipython", lambda: shell)
    return shell.user_ns["btlib_run"]

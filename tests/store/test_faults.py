"""Kills, full disks and company. A kill is a real one: the process ends at once, with no chance to tidy up."""

import os
import shutil
from pathlib import Path

import pytest
from mishaps import KILLED, finish, no_space, start
from scans import picture, save

import btlib
from btlib.course.naming import run_name
from btlib.storage import cache_folder
from btlib.store import get_or_compute, key

EXPERIMENT = """
import os, sys
from sklearn.neighbors import KNeighborsClassifier
import btlib
from btlib.evaluation import cross_validation
from btlib.search import grid_search

fits, fit_fold = [], cross_validation.fit_fold

def counted(*arguments):
    fits.append(1)
    if len(fits) == int(sys.argv[2]):
        os._exit(9)
    return fit_fold(*arguments)

cross_validation.fit_fold = counted
data = btlib.load(sys.argv[1], 16)
print(btlib.evaluate(KNeighborsClassifier(1), data).predictions.to_csv())
search = grid_search(KNeighborsClassifier(), {"n_neighbors": [1, 2, 3]}, data, n_folds=2, n_jobs=1)
print(search.trials["accuracy"].tolist(), "fits:", len(fits))
"""


@pytest.fixture
def scans(tmp_path):
    for seed in range(20):
        save(tmp_path / "scans" / "ab"[seed % 2] / f"{seed}.png", picture(seed))
    return tmp_path / "scans"


def test_kills_in_a_fold_and_in_a_search_lose_only_that_step(scans):
    finish(start(EXPERIMENT, scans, 3), KILLED)  # in the third of five folds
    finish(start(EXPERIMENT, scans, 7), KILLED)  # three folds later, in the second of three trials
    resumed, fits = finish(start(EXPERIMENT, scans, 0)).split("fits:")
    shutil.rmtree(cache_folder())
    assert int(fits) == 4 and finish(start(EXPERIMENT, scans, 0)) == f"{resumed}fits: 11\n"


def test_a_kill_during_a_cache_write_leaves_no_entry(scans):
    code = """
    import os, pathlib, sys, btlib.data
    btlib.data.sources.contents_digest(sys.argv[1])
    pathlib.Path.replace = lambda draft, _: (os.truncate(draft, 500), os._exit(9))
    btlib.load(sys.argv[1])
    """
    finish(start(code, scans), KILLED)
    assert [file.stat().st_size for file in (cache_folder() / "data").iterdir()] == [500]
    assert len(btlib.load(scans)) == 20


def test_processes_share_a_cache(scans):
    outputs = [finish(process).split("fits:")[0] for process in [start(EXPERIMENT, scans, 0) for _ in range(2)]]
    assert finish(start(EXPERIMENT, scans, 0)) == f"{outputs[0]}fits: 0\n" and outputs[0] == outputs[1]


def test_a_reader_never_sees_half_an_entry():
    code = """
    from btlib.store import get, key, put
    for _ in range(150):
        put("shared", key(), bytes(200_000))
        assert get("shared", key()) == bytes(200_000)
    """
    for process in [start(code) for _ in range(3)]:
        finish(process)


def test_a_full_disk_is_named_and_earlier_entries_stay(monkeypatch):
    get_or_compute("test", key("old"), lambda: "kept")
    with monkeypatch.context() as patch, pytest.raises(OSError, match="The disk is full"):
        patch.setattr(Path, "replace", no_space)
        get_or_compute("test", key("new"), lambda: "lost")
    assert (
        get_or_compute("test", key("old"), lambda: "again") == "kept"
        and len(list((cache_folder() / "test").iterdir())) == 1
    )


def test_changed_added_and_removed_files_are_noticed_and_get_results_of_their_own(scans):
    file = save(scans / "a/x.bmp", picture(50))
    dates, seen = (file.stat().st_atime_ns, file.stat().st_mtime_ns), []
    changes = [
        lambda: None,
        lambda: save(file, picture(51)) and os.utime(file, ns=dates if os.name != "nt" else (0, 0)),
        lambda: save(scans / "b/y.png", picture(52)),
        file.unlink,
    ]
    for change in changes:
        change()
        seen.append((btlib.load(scans).images.tobytes(), run_name("class", scans)))
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [4, 4]
    assert run_name("class", scans) == seen[-1][1]

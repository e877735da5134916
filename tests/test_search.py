import gc
import os
import threading
import time
from functools import lru_cache, partial

import jax
import joblib
import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from btlib import CNNClassifier, evaluate, search
from btlib.course.profiles import settings_for
from btlib.models import GridNetwork
from btlib.search import grid_search, halving_search
from btlib.storage import cache_folder
from btlib.training import calling

NET = CNNClassifier(GridNetwork(blocks=1, dense_layers=1, filters=3), optimizer="sgd", epochs=2)
RATES = {"learning_rate": [1e-5, 1e-4, 1e-3, 1e-2], "momentum": [0.8, 0.9]}


def scores(found):
    return found.trials.drop(columns="fit seconds")


def test_the_full_grids_have_the_papers_sizes():
    paper, lesser = settings_for("paper"), settings_for("class")
    assert (len(search._points(paper.architecture_grid)), len(search._points(paper.training_grid))) == (2240, 320)
    for part, whole in [
        (lesser.architecture_grid, paper.architecture_grid),
        (lesser.training_grid, paper.training_grid),
    ]:
        assert all(set(part[axis]) <= set(whole[axis]) for axis in whole)


def test_a_trial_scores_what_evaluate_does(bars):
    found = grid_search(NET, RATES, bars, n_folds=2, n_jobs=1)
    assert found.best["accuracy"] == found.trials["accuracy"].max() > found.trials["accuracy"].min()
    assert evaluate(found.best_model, bars, n_folds=2).accuracy == found.best["accuracy"]
    assert (found.trials["leak"] == 0).all()
    assert grid_search(KNeighborsClassifier(), {"n_neighbors": [1]}, bars, "slice", n_jobs=1).best["leak"] > 0.9


def test_rates_momenta_and_penalties_share_one_compilation(bars, caplog):
    grid = {"l2": [0, 0.1], **RATES, "network__filters": [5, 6]}
    with jax.log_compiles():
        found = grid_search(NET, grid, bars, n_folds=2, n_jobs=1)
    assert caplog.text.count("Finished XLA compilation of jit(train_steps)") == 2
    assert found.trials["filters"].tolist() == [5] * 16 + [6] * 16


def test_bad_points_are_recorded_and_the_search_goes_on(bars):
    grid = [{"network__kernel": [3, 30]}, {"learning_rate": [1e38]}]
    trials = grid_search(NET, grid, bars, n_folds=2, n_jobs=1).trials
    assert sorted(trials["status"]) == ["diverged", "impossible", "ok"]
    assert "at least 34 px" in trials.set_index("status")["cause"]["impossible"]
    with pytest.raises(ValueError, match=r"No point .* at least 34 px"):
        grid_search(NET, {"network__kernel": [30]}, bars, n_jobs=1)
    with pytest.raises(ValueError, match="learning_rat"):
        grid_search(NET, {"learning_rat": [1]}, bars)


def test_a_killed_search_resumes_without_repeating_work(bars, monkeypatch):
    started, trial = [], search._trial

    def killed_once(place, *arguments, **options):
        started.append(place)
        if len(started) == 4:
            raise KeyboardInterrupt
        return trial(place, *arguments, **options)

    monkeypatch.setattr(search, "_trial", killed_once)
    with pytest.raises(KeyboardInterrupt):
        grid_search(NET, RATES, bars, n_folds=2, n_jobs=1)
    assert grid_search(NET, RATES, bars, n_folds=2, n_jobs=1).trials["accuracy"].notna().sum() == 8
    assert started == [0, 1, 2, 3, 3, 4, 5, 6, 7]


def test_halving_promotes_the_best(bars):
    found = halving_search(NET, RATES, bars, epochs=(1, 2, 4), keep=0.5, n_folds=2, n_jobs=1)
    rounds = [trials for _, trials in found.trials.groupby("round")]
    assert [len(trials) for trials in rounds] == [8, 4, 2]
    assert rounds[0]["accuracy"][rounds[1].index].min() >= rounds[0]["accuracy"].drop(rounds[1].index).max()
    assert found.best["epochs"] == found.best_model.epochs == 4


def test_old_programs_are_released(bars, monkeypatch):
    monkeypatch.setattr(calling, "_jitted", lru_cache(3)(calling._jitted.__wrapped__))

    def executables_after(filters):
        grid_search(NET, {"network__filters": filters}, bars, n_folds=2, n_jobs=1)
        gc.collect()
        return len(jax.devices()[0].client.live_executables())

    assert executables_after([7]) >= executables_after([8, 9, 10])


def test_processes_and_a_cluster_that_loses_a_worker_match_a_local_run(bars, monkeypatch, tmp_path):
    distributed = pytest.importorskip("distributed")
    grid = RATES | {"l2": [0, 0.01, 0.1]}
    local = grid_search(NET, grid, bars, n_folds=2, n_jobs=1)
    monkeypatch.setenv("BTLIB_CACHE", str(tmp_path / "processes"))
    assert scores(grid_search(NET, grid, bars, n_folds=2, n_jobs=2)).equals(scores(local))

    monkeypatch.setenv("BTLIB_CACHE", str(tmp_path / "cluster"))
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        victim, finished_at_kill = next(iter(client.run(os.getpid).values())), []

        def kill_midway():
            deadline = time.monotonic() + 120
            while len(done := list(cache_folder().glob("trials/*.pickle"))) < 3 and time.monotonic() < deadline:
                time.sleep(0.02)
            os.kill(victim, 9)
            finished_at_kill.append(len(done))

        killer = threading.Thread(target=kill_midway)
        killer.start()
        with joblib.parallel_config(backend="dask"):
            remote = grid_search(NET, grid, bars, n_folds=2)
        killer.join()
    assert 3 <= finished_at_kill[0] < len(local.trials)
    assert scores(remote).equals(scores(local)) and np.isfinite(remote.trials["accuracy"]).all()


@pytest.mark.parametrize("error", [ValueError, jax.errors.JaxRuntimeError])
def test_want_of_memory_is_no_verdict_on_a_point(error, bars, monkeypatch):
    fit = KNeighborsClassifier.fit

    def short_of_memory(self, X, y):
        if self.n_neighbors == 3:
            raise error("RESOURCE_EXHAUSTED: Out of memory")
        return fit(self, X, y)

    search = partial(grid_search, KNeighborsClassifier(), {"n_neighbors": [1, 3]}, bars, n_folds=2, n_jobs=1)
    with monkeypatch.context() as patch:
        patch.setattr(KNeighborsClassifier, "fit", short_of_memory)
        assert search().trials["status"].tolist() == ["ok", "out of memory"]
    assert search().trials["status"].tolist() == ["ok", "ok"]

"""Grid search and successive halving, on one machine or a Dask cluster.

scikit-learn lays out the grid and joblib shares out the work. What this adds to `GridSearchCV` is that every
finished trial is stored, so that a search of many hours can be stopped and resumed.
"""

import io
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import joblib
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid

from btlib import cpu, store
from btlib.data import Dataset
from btlib.evaluation import evaluate, folds
from btlib.evaluation.cross_validation import data_key, starting_point
from btlib.evaluation.leak import LeakMeter
from btlib.progress import Progress
from btlib.trained_parts import past_of
from btlib.training import TrainingDiverged, TrainingWarning

__all__ = ["Search", "grid_search", "halving_search"]

Grid = Mapping[str, Sequence[Any]] | Sequence[Mapping[str, Sequence[Any]]]
MOST_WORKERS = 8  # each is a process, with the memory that this takes
SCORES = ("accuracy", "standard error", "leak", "leak found", "fit seconds")


@dataclass(repr=False, eq=False)
class Search:
    """`trials` has a row for each point tried, indexed by its place in `points`. Its scores are validation scores.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> grid_search(KNeighborsClassifier(), {"n_neighbors": [1]}, data, n_jobs=1).best_params
    {'n_neighbors': 1}
    """

    model: Any
    points: list[dict[str, Any]]
    trials: pd.DataFrame

    @property
    def best(self) -> pd.Series:
        """The winner's row; in halving, from the last round. A tie goes to the earlier point."""
        last = self.trials[self.trials["round"] == self.trials["round"].max()]
        return last.loc[last["accuracy"].idxmax()]

    @property
    def best_params(self) -> dict[str, Any]:
        return self.points[self.best.name]

    @property
    def best_model(self) -> Any:
        """The winner's settings, ready to be fitted. Score it once, on patients that the search never saw."""
        return _at(self.model, self.best_params)

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {status}" for status, count in self.trials["status"].value_counts().items())
        return f"Trials: {counts}. Best validation accuracy: {self.best['accuracy']:.1%}, with {self.best_params}"


def grid_search(
    model: Any,
    grid: Grid,
    data: Dataset,
    split: Any = "patient",
    *,
    n_folds: int = 5,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Search:
    """Cross-validate every point of a grid.

    Parameters
    ----------
    model : scikit-learn classifier
    grid : dict, or list of dicts
        The values to try for each setting.
    data : Dataset
        It must not hold the test patients.
    split, n_folds, seed
        As for `evaluate`.
    n_jobs : int, optional
        How many trials run at once. By default, one on each core.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> len(grid_search(KNeighborsClassifier(), {"n_neighbors": [1, 3]}, data, n_folds=2, n_jobs=1).trials)
    2
    """
    points = _points(grid)
    trials = _run(model, dict(enumerate(points)), data, folds(data, split, n_folds, seed), n_jobs)
    return Search(model, points, trials.assign(round=1))


def halving_search(
    model: Any,
    grid: Grid,
    data: Dataset,
    split: Any = "patient",
    *,
    epochs: Sequence[int] = (1, 3, 10),
    keep: float = 0.25,
    n_folds: int = 5,
    seed: int = 0,
    n_jobs: int | None = None,
) -> Search:
    """Train every point for `epochs[0]`, the best `keep` of them afresh for `epochs[1]`, and so on.

    Parameters
    ----------
    model, grid, data, split, n_folds, seed, n_jobs
        As for `grid_search`. The model needs an `epochs` setting.
    epochs : sequence of int
        The length of training in each round.
    keep : float
        The share of the points that goes on to the next round.

    Examples
    --------
    >>> data, grid = btlib.load("phantom", size=32)[::10], {"learning_rate": [0.001, 0.003]}
    >>> found = halving_search(btlib.CNNClassifier("cnn12"), grid, data, epochs=(1, 2), n_folds=2, n_jobs=1)
    >>> found.trials["epochs"].tolist()
    [1, 1, 2]
    """
    if not epochs or list(epochs) != sorted(set(epochs)) or not 0 < keep < 1:
        raise ValueError(f"epochs must rise and keep must lie between 0 and 1; got {epochs} and {keep}.")
    setting = next((name for name in model.get_params() if name.rpartition("__")[2] == "epochs"), None)
    points, pairs = _points(grid), folds(data, split, n_folds, seed)
    if setting is None or any(setting in point for point in points):
        raise ValueError("Halving needs a model with an `epochs` setting, and a grid that leaves it alone.")
    alive, rounds = list(range(len(points))), []
    for number, budget in enumerate(epochs, start=1):
        model = _at(model, {setting: budget})
        trials = _run(model, {place: points[place] for place in alive}, data, pairs, n_jobs)
        rounds.append(trials.assign(round=number, epochs=budget))
        alive = sorted(trials["accuracy"].dropna().nlargest(math.ceil(keep * len(alive))).index)
    return Search(model, points, pd.concat(rounds))


def _points(grid: Grid) -> list[dict[str, Any]]:
    """The grid's points, with those that share a compilation next to each other."""
    free = ("learning_rate", "momentum", "l2")
    alike: dict[str, list[dict[str, Any]]] = {}
    for point in ParameterGrid(grid):
        compiled = {name: value for name, value in point.items() if name.rpartition("__")[2] not in free}
        alike.setdefault(repr(compiled), []).append(point)
    return [point for points in alike.values() for point in points]


def _at(model: Any, point: Mapping[str, Any]) -> Any:
    return starting_point(model).set_params(**clone(dict(point), safe=False))


def _run(
    model: Any, points: dict[int, dict[str, Any]], data: Dataset, pairs: list[Any], n_jobs: int | None
) -> pd.DataFrame:
    # One core a trial and many trials at once: that is quicker, and scores do not depend on the worker's size.
    one_core = {name: 1 for name in model.get_params() if name.rpartition("__")[2] == "n_jobs"}
    models = {place: _at(model, one_core | point) for place, point in points.items()}
    meter, earlier = LeakMeter(data), past_of(model)
    leaks = [meter.leaked(test, train, earlier) for train, test in pairs], data.knows_patients, earlier.is_known
    given = data_key(data)
    given = given and store.key(given, [[part.tolist() for part in pair] for pair in pairs], leaks)
    keys = {place: given and store.key(each, given) for place, each in models.items()}
    rows = {place: store.get("trials", keys[place]) for place in models}
    waiting = [place for place, row in rows.items() if row is None]

    # Bound here, the data travel with each task. Dask would scatter an argument, and lose it with its worker.
    trial = joblib.delayed(partial(_trial, data=data, pairs=pairs))
    n_jobs = n_jobs or (min(cpu.threads_for(-1), MOST_WORKERS) if jax.default_backend() == "cpu" else 1)
    parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1, initializer=_use_one_core)
    # joblib replaces a worker whose memory has grown, which loses nothing.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given to the executor")
    progress = Progress("Search", len(waiting))
    for place, row in parallel(trial(place, models[place]) for place in waiting):
        rows[place] = row
        if row["status"] != "out of memory":  # another machine may have enough
            store.put("trials", keys[place], row)
        progress.update()

    names = {name: name.removeprefix("network__") for point in points.values() for name in point}
    trials = pd.DataFrame([points[place] | row for place, row in rows.items()], pd.Index(rows, name="point"))
    if trials["accuracy"].isna().all():
        raise ValueError(f"No point of the grid could be trained. The first failed with: {trials['cause'].iloc[0]}")
    return trials.rename(columns=names)


def _use_one_core() -> None:
    """In a worker process, before JAX starts its threads."""
    os.environ["PJRT_NPROC"] = "1"


def _trial(place: int, model: Any, data: Dataset, pairs: list[Any]) -> tuple[int, dict[str, Any]]:
    """Scores only: the weights of thousands of networks would fill the disk."""
    try:
        with warnings.catch_warnings(record=True) as caught, redirect_stdout(io.StringIO()):  # one progress is enough
            warnings.simplefilter("always", TrainingWarning)
            result = evaluate(model, data, pairs, cache=False)
    except (TrainingDiverged, ValueError, MemoryError, jax.errors.JaxRuntimeError) as error:
        if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
            status = "out of memory"
        elif isinstance(error, jax.errors.JaxRuntimeError):
            raise
        else:
            status = "diverged" if isinstance(error, TrainingDiverged) else "impossible"
        return place, dict.fromkeys(SCORES, math.nan) | {"status": status, "cause": str(error)}
    scores = (result.accuracy, result.standard_error, result.leak, result.leak_found, sum(result.fit_seconds))
    per_fold = {f"fold {number}": result.fold(number).accuracy for number in range(1, len(pairs) + 1)}
    collapse = next((str(item.message) for item in caught if item.category is TrainingWarning), "")
    outcome = {"status": "collapsed" if collapse else "ok", "cause": collapse}
    return place, dict(zip(SCORES, scores, strict=True)) | per_fold | outcome

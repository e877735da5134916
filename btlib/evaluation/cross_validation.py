"""`evaluate`: fit on each fold's training slices, predict its test slices, and measure the leak."""

import copy
import sys
import time
import warnings
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metadata_routing import get_routing_for_object

from btlib import store
from btlib.data import Dataset
from btlib.evaluation.leak import LeakMeter
from btlib.evaluation.result import Models, Result
from btlib.evaluation.splits import describe, folds
from btlib.past import UNKNOWN, Past
from btlib.progress import Progress
from btlib.trained_parts import past_of, recorded_past, remember


def evaluate(
    model: Any, data: Dataset, split: Any = "patient", *, n_folds: int = 5, seed: int = 0, cache: bool = True
) -> Result:
    """Score a scikit-learn classifier on slices it was not fitted to. `model` itself is left as it is.

    Each fold starts afresh, unless `model` is fitted and has `warm_start=True`: then each starts from a copy of it.

    Parameters
    ----------
    model : scikit-learn classifier
    data : Dataset
    split : str, splitter or list
        "patient", "official", "slice", a scikit-learn splitter, or a list of (train, test) indices.
    n_folds, seed : int
        For "patient" and "slice".
    cache : bool
        Keep each finished fold on disk, and use those that are there.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> evaluate(KNeighborsClassifier(1), data, n_folds=2).leak
    0.0
    """
    pairs, start, meter = folds(data, split, n_folds, seed), starting_point(model), LeakMeter(data)
    given, known_past = data_key(data) if cache else None, past_of(start)
    progress = Progress("Folds", len(pairs))
    tables, models, seconds = [], Models(), []
    for number, (train, test) in enumerate(pairs, start=1):
        fold = _Fold(start, data, given, train, test)
        outcome = fold.outcome()
        for message, category in outcome["warnings"]:
            warnings.warn(f"Fold {number}: {message}", _warning_called(category), stacklevel=2)
        earlier = known_past | fold.found_past
        tables.append(_predictions(meter, number, train, test, pd.DataFrame(outcome["answers"]), earlier))
        models.append(partial(fold.model, earlier | meter.past(train)))
        seconds.append(outcome["seconds"])
        progress.update()
    name = describe(data, split)
    if name == "by patient" and not all((table["leaked"] | table["checked"]).all() for table in tables):
        name = "past unknown"
    return Result(pd.concat(tables, ignore_index=True), models, seconds, data.classes, data.name, name)


def evaluate_fitted(model: Any, data: Dataset, *, cache: bool = True) -> Result:
    """Score a fitted model on every slice of `data`, with no refitting. Its leak is measured too.

    Parameters
    ----------
    model : fitted scikit-learn classifier
    data : Dataset
    cache : bool
        Keep the answers on disk, and use any that are there.

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> net = btlib.CNNClassifier("cnn12", epochs=5).fit(data.images, data.labels, groups=data.groups)
    >>> evaluate_fitted(net, data).leak
    1.0
    """
    if not len(data):
        raise ValueError(f"{data.name} has no slices to test on.")
    classes = sorted({*data.classes, *np.asarray(getattr(model, "classes_", [])).tolist()}, key=str)
    key = store.key("as fitted", model, data.images, classes) if cache else None
    answers = store.get_or_compute("folds", key, lambda: _plain(_answers(model, inputs(model, data.images), classes)))
    if not set(data.classes) & set(getattr(model, "classes_", data.classes)):
        raise ValueError(f"The model knows the classes {model.classes_.tolist()}, and these data have {data.classes}.")
    past, rows = past_of(model), np.arange(len(data))
    table = _predictions(LeakMeter(data), 1, rows[:0], rows, pd.DataFrame(answers), UNKNOWN if past == Past() else past)
    return Result(table, Models([model]), [0.0], classes, data.name, "as fitted")


def _predictions(
    meter: LeakMeter, number: int, train: np.ndarray, test: np.ndarray, answers: pd.DataFrame, earlier: Past
) -> pd.DataFrame:
    data = meter.data
    facts = pd.DataFrame({"index": test, "fold": number, "group": data.groups[test], "label": data.labels[test]})
    is_checked = data.knows_patients and earlier.is_known
    return facts.join(answers).assign(leaked=meter.leaked(test, train, earlier), checked=is_checked)


def fit_on_all(model: Any, data: Dataset) -> Any:
    """A copy of `model`, fitted on every slice and cached as a fold is. No slice is left to test it on.

    Parameters
    ----------
    model : scikit-learn classifier
    data : Dataset

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> fit_on_all(KNeighborsClassifier(1), data).trained_groups_ == set(data.groups)
    True
    """
    rows = np.arange(len(data))
    return evaluate(model, data, [(rows, rows[:1])]).models[0]


def data_key(data: Dataset) -> store.Key | None:
    masks = None if data.masks is None else np.packbits(data.masks)
    return store.key(data.images, data.labels, data.groups, masks)


class _Fold:
    """One fold's outcome and its fitted model. They are stored apart, since most models are never looked at."""

    def __init__(self, start: Any, data: Dataset, given: store.Key | None, train: np.ndarray, test: np.ndarray) -> None:
        self.start, self.data, self.given, self.train, self.test = start, data, given, train, test
        self.key, self.found_past = self._key_now(), Past()

    def _key_now(self) -> store.Key | None:
        return self.given and store.key(self.start, self.given, self.train.tolist(), self.test.tolist())

    def outcome(self) -> dict[str, Any]:
        return store.get_or_compute("folds", self.key, lambda: self._fitted[0])

    def model(self, past: Past) -> Any:
        state = None if "_fitted" in vars(self) else store.get("models", self.key)
        if state is None:
            model = self._fitted[1]
        else:
            model = copy.deepcopy(self.start).restore(state) if isinstance(state, dict) else state
        remember(model, past)
        return model

    @cached_property
    def _fitted(self) -> tuple[dict[str, Any], Any]:
        key = self._key_now()  # a model that is fitted late may run code that has been edited since
        outcome, model = fit_fold(self.start, self.data, self.train, self.test)
        # A function that loads a saved network shows its past only once it has been called. It never has a key.
        self.found_past = recorded_past(model, "inherited_past_")
        has_plain_state = type(model).__module__.startswith("btlib.") and hasattr(model, "fitted_state")
        store.put("models", key, model.fitted_state() if has_plain_state else model)
        return outcome, model


def _warning_called(name: str) -> type[Warning]:
    """A stored fold has only the name of each warning's class."""
    module, _, attribute = name.rpartition(".")
    found = getattr(sys.modules.get(module), attribute, None)
    return found if isinstance(found, type) and issubclass(found, Warning) else UserWarning


def starting_point(model: Any) -> Any:
    """What each fold copies and fits: an unfitted clone, unless some part is set to continue from its weights."""
    nested = [value for value in model.get_params().values() if isinstance(value, BaseEstimator)]
    is_warm = any(getattr(part, "warm_start", False) and hasattr(part, "classes_") for part in [model, *nested])
    return copy.deepcopy(model) if is_warm else clone(model)


def fit_fold(start: Any, data: Dataset, train: np.ndarray, test: np.ndarray) -> tuple[dict[str, Any], Any]:
    model = copy.deepcopy(start)
    extras = {name: values for name, values in [("groups", data.groups), ("masks", data.masks)] if values is not None}
    with sklearn.config_context(enable_metadata_routing=True), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        wanted = get_routing_for_object(model).consumes("fit", extras)
        started = time.perf_counter()
        model.fit(
            inputs(model, data.images[train]), data.labels[train], **{name: extras[name][train] for name in wanted}
        )
        seconds = time.perf_counter() - started
        answers = _answers(model, inputs(model, data.images[test]), data.classes)
    notes = [(str(item.message), f"{item.category.__module__}.{item.category.__name__}") for item in caught]
    return {"answers": _plain(answers), "seconds": seconds, "warnings": list(dict.fromkeys(notes))}, model


def _plain(answers: pd.DataFrame) -> dict[str, Any]:
    """A pack holds no pandas objects."""
    return {name: each.to_numpy() if each.dtype.kind == "f" else each.tolist() for name, each in answers.items()}


def inputs(model: Any, images: np.ndarray) -> np.ndarray:
    """scikit-learn's own estimators need one row of numbers an image; all others get the images as they are."""
    if isinstance(model, Pipeline):
        return inputs(next(step for _, step in model.steps if step not in (None, "passthrough")), images)
    if not type(model).__module__.startswith("sklearn.") or isinstance(model, FunctionTransformer):
        return images
    if members := getattr(model, "transformer_list", None) or getattr(model, "estimators", None):
        return inputs(members[0][1], images)
    if isinstance(getattr(model, "estimator", None), BaseEstimator):
        return inputs(model.estimator, images)
    return images.reshape(len(images), -1) / np.float32(255)


def _answers(model: Any, images: np.ndarray, classes: list[str]) -> pd.DataFrame:
    answers = pd.DataFrame({"predicted": model.predict(images)})
    if hasattr(model, "predict_proba"):
        probabilities = pd.DataFrame(model.predict_proba(images), columns=model.classes_)
        return answers.join(probabilities.reindex(columns=classes, fill_value=0.0).add_prefix("p_"))
    if hasattr(model, "decision_function"):
        scores = model.decision_function(images)
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        if scores.shape[1] == len(classes):
            return answers.join(pd.DataFrame(scores, columns=model.classes_).add_prefix("score_"))
    return answers

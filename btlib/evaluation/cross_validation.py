"""`evaluate`: fit on each fold's training slices, predict its test slices, and measure the leak."""

import copy
import time
import warnings
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.metadata_routing import get_routing_for_object

from btlib.data import Dataset, pack
from btlib.evaluation.keys import data_key, model_key
from btlib.evaluation.leak import LeakMeter
from btlib.evaluation.packed import collect_weights, packed_model, portable_key
from btlib.evaluation.result import Models, Result
from btlib.evaluation.splits import describe, folds
from btlib.past import UNKNOWN, Past
from btlib.progress import Progress
from btlib.storage import cached, digest
from btlib.trained_parts import past_of, recorded_past, remember


@dataclass
class FittedFold:
    model: Any
    answers: pd.DataFrame
    fit_seconds: float
    warnings: list[tuple[str, type[Warning]]]
    earlier: Past  # what the model had been trained on before this fold


def evaluate(
    model: Any, data: Dataset, split: Any = "patient", *, n_folds: int = 5, seed: int = 0, cache: bool = True
) -> Result:
    """Score a scikit-learn classifier on slices it was not fitted to. `model` itself is left as it is.

    `split` is "patient", "official", "slice", a scikit-learn splitter, or a list of (train, test) indices.
    Each fold starts afresh, unless `model` is fitted and has `warm_start=True`: then each starts from a copy of it.
    """
    pairs = folds(data, split, n_folds, seed)
    fitter, meter = _Fitter(model, data, cache), LeakMeter(data)
    progress = Progress("Folds", len(pairs))
    tables, models, seconds = [], Models(), []
    for number, (train, test) in enumerate(pairs, start=1):
        fold = fitter.fold(train, test, is_first=number == 1)
        for message, category in fold.warnings:
            warnings.warn(f"Fold {number}: {message}", category, stacklevel=2)
        tables.append(_predictions(meter, number, train, test, fold.answers, fold.earlier))
        models.append(_remembering(fold.model, fold.earlier | meter.past(train)))
        seconds.append(fold.fit_seconds)
        progress.update()
    name = describe(data, split)
    if name == "by patient" and not all((table["leaked"] | table["checked"]).all() for table in tables):
        name = "past unknown"
    return Result(pd.concat(tables, ignore_index=True), models, seconds, data.classes, data.name, name)


def evaluate_fitted(model: Any, data: Dataset) -> Result:
    """Score a fitted model on every slice of `data`, with no refitting. Its leak is measured too."""
    if not len(data):
        raise ValueError(f"{data.name} has no slices to test on.")
    classes = sorted({*data.classes, *np.asarray(getattr(model, "classes_", [])).tolist()}, key=str)
    answers = _answers(model, inputs(model, data.images), classes)
    if not set(data.classes) & set(getattr(model, "classes_", data.classes)):
        raise ValueError(f"The model knows the classes {model.classes_.tolist()}, and these data have {data.classes}.")
    past, rows = past_of(model), np.arange(len(data))
    table = _predictions(LeakMeter(data), 1, rows[:0], rows, answers, UNKNOWN if past == Past() else past)
    return Result(table, Models([model]), [0.0], classes, data.name, "as fitted")


def _predictions(
    meter: LeakMeter, number: int, train: np.ndarray, test: np.ndarray, answers: pd.DataFrame, earlier: Past
) -> pd.DataFrame:
    data = meter.data
    facts = pd.DataFrame({"index": test, "fold": number, "group": data.groups[test], "label": data.labels[test]})
    is_checked = data.knows_patients and earlier.is_known
    return facts.join(answers).assign(leaked=meter.leaked(test, train, earlier), checked=is_checked)


def _remembering(model: Any, past: Past) -> Any:
    if isinstance(model, partial):  # a pack stood in for it, and it is made when first used
        return partial(lambda: _remembering(model(), past))
    remember(model, past)
    return model


def fit_on_all(model: Any, data: Dataset) -> Any:
    """A copy of `model`, fitted on every slice and cached as a fold is. No slice is left to test it on."""
    rows = np.arange(len(data))
    return evaluate(model, data, [(rows, rows[:1])]).models[0]


class _Fitter:
    """Takes a fold from the lecturer's pack, or from the cache, or else fits it."""

    def __init__(self, model: Any, data: Dataset, cache: bool) -> None:
        self.start = starting_point(model)
        self.earlier = past_of(self.start)
        self.data, self.cache = data, cache
        self.given = (data_key(data), self.earlier.key()) if cache else ()
        self.portable = portable_key(self.start, data) if cache else None

    @cached_property
    def key(self) -> str | None:
        key = model_key(self.start, self.data) if self.cache else None
        return key and digest(key, *self.given)

    def fold(self, train: np.ndarray, test: np.ndarray, is_first: bool) -> FittedFold:
        name = self.portable and digest(self.portable, *self.given, train.tolist(), test.tolist())
        if name and (found := pack.recall("folds", name)):
            notes: list[Any] = [(message, UserWarning) for message in found["warnings"]]
            later = partial(self._model, name, train, test)
            return FittedFold(later, pd.DataFrame(found["answers"]), found["seconds"], notes, self.earlier)
        fold = self._own(train, test)
        if name and pack.collecting():
            answers, messages = fold.answers.to_dict("list"), [message for message, _ in fold.warnings]
            pack.collect("folds", name, {"answers": answers, "seconds": fold.fit_seconds, "warnings": messages})
            collect_weights(name, fold.model, is_first)
        return fold

    def _own(self, train: np.ndarray, test: np.ndarray) -> FittedFold:
        key = self.key and digest(self.key, train.tolist(), test.tolist())
        fit = partial(fit_fold, self.start, self.data, train, test, self.earlier)
        return cached("folds", key, fit, origin=self.start)

    def _model(self, name: str, train: np.ndarray, test: np.ndarray) -> Any:
        model = packed_model(name, self.start)
        return self._own(train, test).model if model is None else model


def starting_point(model: Any) -> Any:
    """What each fold copies and fits: an unfitted clone, unless some part is set to continue from its weights."""
    nested = [value for value in model.get_params().values() if isinstance(value, BaseEstimator)]
    is_warm = any(getattr(part, "warm_start", False) and hasattr(part, "classes_") for part in [model, *nested])
    return copy.deepcopy(model) if is_warm else clone(model)


def fit_fold(start: Any, data: Dataset, train: np.ndarray, test: np.ndarray, earlier: Past) -> FittedFold:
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
    notes = list(dict.fromkeys((str(item.message), item.category) for item in caught))
    # A function that loads a saved network shows its past only once it has been called.
    return FittedFold(model, answers, seconds, notes, earlier | recorded_past(model, "inherited_past_"))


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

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
from btlib.evaluation.packed import collect_weights, packed_model, portable_key
from btlib.evaluation.result import Models, Result
from btlib.evaluation.splits import describe, folds
from btlib.progress import Progress
from btlib.storage import cached, digest


@dataclass
class FittedFold:
    model: Any
    answers: pd.DataFrame
    fit_seconds: float
    warnings: list[tuple[str, type[Warning]]]


def evaluate(
    model: Any, data: Dataset, split: Any = "patient", *, n_folds: int = 5, seed: int = 0, cache: bool = True
) -> Result:
    """Score a scikit-learn classifier on slices it was not fitted to. `model` itself is left as it is.

    `split` is "patient", "official", "slice", a scikit-learn splitter, or a list of (train, test) indices.
    Each fold starts afresh, unless `model` is fitted and has `warm_start=True`: then each starts from a copy of it.
    """
    pairs = folds(data, split, n_folds, seed)
    fitter = _Fitter(model, data, cache)
    progress = Progress("Folds", len(pairs))
    tables, fitted = [], []
    for number, (train, test) in enumerate(pairs, start=1):
        seen, fold = fitter.seen(train), fitter.fold(train, test, is_first=number == 1)
        for message, category in fold.warnings:
            warnings.warn(f"Fold {number}: {message}", category, stacklevel=2)
        groups = data.groups[test]
        facts = {"index": test, "fold": number, "group": groups, "label": data.labels[test]}
        tables.append(
            pd.DataFrame(facts).join(fold.answers).assign(leaked=[group in seen for group in groups.tolist()])
        )
        fitted.append(fold)
        progress.update()
    return Result(
        predictions=pd.concat(tables, ignore_index=True),
        models=Models(fold.model for fold in fitted),
        fit_seconds=[fold.fit_seconds for fold in fitted],
        classes=data.classes,
        data=data.name,
        split=describe(data, split),
    )


def fit_on_all(model: Any, data: Dataset) -> Any:
    """A copy of `model`, fitted on every slice and cached as a fold is. No slice is left to test it on."""
    rows = np.arange(len(data))
    return evaluate(model, data, [(rows, rows[:1])]).models[0]


class _Fitter:
    """Takes a fold from the lecturer's pack, or from the cache, or else fits it."""

    def __init__(self, model: Any, data: Dataset, cache: bool) -> None:
        self.start, self.seen_before = starting_point(model)
        self.data, self.cache = data, cache
        self.given = (data_key(data), sorted(map(repr, self.seen_before))) if cache else ()
        self.portable = portable_key(self.start, data) if cache else None

    @cached_property
    def key(self) -> str | None:
        key = model_key(self.start, self.data) if self.cache else None
        return key and digest(key, *self.given)

    def seen(self, train: np.ndarray) -> frozenset[Any]:
        return self.seen_before | frozenset(self.data.groups[train].tolist())

    def fold(self, train: np.ndarray, test: np.ndarray, is_first: bool) -> FittedFold:
        name = self.portable and digest(self.portable, *self.given, train.tolist(), test.tolist())
        if name and (found := pack.recall("folds", name)):
            notes: list[Any] = [(message, UserWarning) for message in found["warnings"]]
            later = partial(self._model, name, train, test)
            return FittedFold(later, pd.DataFrame(found["answers"]), found["seconds"], notes)
        fold = self._own(train, test)
        if name and pack.collecting():
            answers, messages = fold.answers.to_dict("list"), [message for message, _ in fold.warnings]
            pack.collect("folds", name, {"answers": answers, "seconds": fold.fit_seconds, "warnings": messages})
            collect_weights(name, fold.model, is_first)
        return fold

    def _own(self, train: np.ndarray, test: np.ndarray) -> FittedFold:
        key = self.key and digest(self.key, train.tolist(), test.tolist())
        fit = partial(fit_fold, self.start, self.data, train, test, self.seen(train))
        return cached("folds", key, fit, origin=self.start)

    def _model(self, name: str, train: np.ndarray, test: np.ndarray) -> Any:
        model = packed_model(name, self.start)
        return self._own(train, test).model if model is None else model


def starting_point(model: Any) -> tuple[Any, frozenset[Any]]:
    """What each fold copies and fits, and the groups that it has trained on already."""
    nested = [value for value in model.get_params().values() if isinstance(value, BaseEstimator)]
    warm = [part for part in [model, *nested] if getattr(part, "warm_start", False) and hasattr(part, "classes_")]
    start = copy.deepcopy(model) if warm else clone(model)
    memories = [
        part.groups_already_seen()
        for part in [start, *start.get_params().values()]
        if isinstance(part, BaseEstimator) and hasattr(part, "groups_already_seen")
    ]
    if any(not hasattr(part, "groups_already_seen") for part in warm):
        memories.append(getattr(model, "trained_groups_", None))
    if None in memories:
        raise ValueError(
            "This model starts from trained weights, but does not know which groups it was trained on, so its leak "
            "cannot be measured. Fit a CNNClassifier with groups=data.groups, or take the model from result.models."
        )
    return start, frozenset().union(*memories)


def fit_fold(start: Any, data: Dataset, train: np.ndarray, test: np.ndarray, seen: frozenset[Any]) -> FittedFold:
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
    model.trained_groups_ = seen
    return FittedFold(
        model, answers, seconds, list(dict.fromkeys((str(item.message), item.category) for item in caught))
    )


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

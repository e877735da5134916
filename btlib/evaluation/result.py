"""The one result type. Every score is worked out from the table of predictions."""

from collections import UserList
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

RESAMPLES = 2000


def describe_leak(leak: float, found: float = 0) -> str:
    """A leak in words. One that is not 0 is never rounded to it."""
    share = found if np.isnan(leak) else leak
    percent = f"{100 * share:.1g}%" if 0 < share < 0.01 else f"{share:.0%}"
    if not np.isnan(leak):
        return percent
    return f"unknown, at least {percent}" if share > 0 else "unknown"


class Models(UserList[Any]):
    """A list of fitted models. One that is still a `partial` is fetched from the store when first used."""

    def __getitem__(self, place: Any) -> Any:
        if not isinstance(place, slice) and isinstance(self.data[place], partial):
            self.data[place] = self.data[place]()
        return super().__getitem__(place)

    def __reduce__(self) -> Any:
        return Models, ([self[place] for place in range(len(self))],)


@dataclass(repr=False, eq=False)
class Result:
    """What `evaluate` returns. Scores run from 0 to 1 and are pooled over folds, except in `folds`.

    Parameters
    ----------
    predictions : DataFrame
        A row for each tested slice.
    models, fit_seconds : list
        One entry a fold.
    classes : list of str
    data, split : str
        Their names.

    Examples
    --------
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> result = btlib.evaluate(KNeighborsClassifier(1), btlib.load("phantom", size=32)[::10], n_folds=2)
    >>> result.interval[0] < result.accuracy < result.interval[1]
    True
    """

    predictions: pd.DataFrame  # index, fold, group, label, predicted, p_<class> or score_<class>, leaked, checked
    models: Models
    fit_seconds: list[float]
    classes: list[str]
    data: str
    split: str

    @classmethod
    def join(cls, results: Iterable["Result"], split: str | None = None) -> "Result":
        """The folds of several results on one data set, in order, as one result."""
        parts, tables, offset = list(results), [], 0
        for part in parts:
            tables.append(part.predictions.assign(fold=part.predictions["fold"] + offset))
            offset += len(part.models)
        return replace(
            parts[0],
            predictions=pd.concat(tables, ignore_index=True),
            models=sum((part.models for part in parts), Models()),
            fit_seconds=[seconds for part in parts for seconds in part.fit_seconds],
            split=split or parts[0].split,
        )

    def fold(self, number: int) -> "Result":
        """One fold, counted from 1, as a result of its own."""
        if number not in range(1, len(self.models) + 1):
            raise ValueError(f"The folds are numbered 1 to {len(self.models)}, not {number}.")
        rows = self.predictions[self.predictions["fold"] == number].assign(fold=1)
        return replace(
            self, predictions=rows, models=self.models[number - 1 : number], fit_seconds=[self.fit_seconds[number - 1]]
        )

    @property
    def accuracy(self) -> float:
        return float((self.predictions["label"] == self.predictions["predicted"]).mean())

    @property
    def balanced_accuracy(self) -> float:
        return float(self.per_class["sensitivity"].mean())

    @property
    def leak(self) -> float:
        """The share of tested slices whose patient the model had already trained on; NaN if that cannot be known."""
        is_settled = self.predictions["leaked"] | self.predictions.get("checked", False)
        return self.leak_found if is_settled.all() else np.nan

    @property
    def leak_found(self) -> float:
        """The share that is known to have leaked. The true leak is at least this."""
        return float(self.predictions["leaked"].mean())

    @property
    def scores(self) -> pd.DataFrame | None:
        """One column a class: probabilities, or else decision scores, or None if the model gives neither."""
        for prefix in ("p_", "score_"):
            if f"{prefix}{self.classes[0]}" in self.predictions:
                return self.predictions[[f"{prefix}{name}" for name in self.classes]].set_axis(self.classes, axis=1)
        return None

    @property
    def loss(self) -> float:
        """Cross-entropy; NaN without probabilities. As in Keras, none counts as less than 1e-7."""
        if self.scores is None or f"p_{self.classes[0]}" not in self.predictions:
            return np.nan
        is_true = self.predictions["label"].to_numpy()[:, None] == np.array(self.classes, object)
        return float(-np.log(self.scores.to_numpy()[is_true].clip(1e-7)).mean())

    @property
    def auc(self) -> float:
        """The area under the ROC curve of each class against the rest, averaged over the classes tested."""
        labels, scores = self.predictions["label"], self.scores
        if scores is None or scores.isna().any(axis=None) or labels.nunique() < 2:
            return np.nan
        return float(np.mean([roc_auc_score(labels == name, scores[name]) for name in labels.unique()]))

    @property
    def confusion(self) -> pd.DataFrame:
        """Rows are true classes, columns predicted ones."""
        counts = pd.crosstab(self.predictions["label"], self.predictions["predicted"])
        classes = sorted({*self.classes, *counts.columns})
        return counts.reindex(index=classes, columns=classes, fill_value=0)

    @property
    def per_class(self) -> pd.DataFrame:
        counts = self.confusion
        tp = pd.Series(np.diag(counts), counts.index)
        fp, fn = counts.sum(axis=0) - tp, counts.sum(axis=1) - tp
        tn = len(self.predictions) - tp - fp - fn
        rates = {
            "sensitivity": tp / (tp + fn),
            "specificity": tn / (tn + fp),
            "precision": tp / (tp + fp),
            "F1": 2 * tp / (2 * tp + fp + fn),
        }
        return pd.DataFrame({"TP": tp, "TN": tn, "FP": fp, "FN": fn, **rates}).rename_axis("class")

    @property
    def per_patient(self) -> pd.DataFrame:
        """Right and wrong answers in each group."""
        is_right = (self.predictions["label"] == self.predictions["predicted"]).groupby(self.predictions["group"])
        return pd.DataFrame(
            {"right": is_right.sum(), "wrong": is_right.size() - is_right.sum(), "accuracy": is_right.mean()}
        )

    @property
    def patient_accuracy(self) -> float:
        """Accuracy when every group counts the same, however many slices it has."""
        return float(self.per_patient["accuracy"].mean())

    @cached_property
    def _resampled(self) -> list[float]:
        """Accuracies of data sets drawn from this one by whole groups, since slices are not independent."""
        right, wrong = self.per_patient[["right", "wrong"]].to_numpy().T
        rng = np.random.default_rng(0)
        draws = (rng.integers(len(right), size=len(right)) for _ in range(RESAMPLES))
        return [right[draw].sum() / (right[draw] + wrong[draw]).sum() for draw in draws]

    @property
    def interval(self) -> tuple[float, float]:
        """The 95 % interval of `accuracy`."""
        low, high = np.quantile(self._resampled, [0.025, 0.975])
        # Resampling cannot draw a kind of patient that the test missed, and n groups can miss this share by chance.
        missed = 1 - 0.025 ** (1 / len(self.per_patient))
        if_all_wrong = self.accuracy * (1 - missed)
        return float(min(low, if_all_wrong)), float(max(high, if_all_wrong + missed))

    @property
    def standard_error(self) -> float:
        return float(np.std(self._resampled))

    def summary(self) -> pd.Series:
        """The pooled scores as one row of a table."""
        return pd.Series(
            {
                "accuracy": self.accuracy,
                "low": self.interval[0],
                "high": self.interval[1],
                "balanced accuracy": self.balanced_accuracy,
                "patient accuracy": self.patient_accuracy,
                "AUC": self.auc,
                "loss": self.loss,
                "leak": self.leak,
                "leak found": self.leak_found,
                "fit seconds": sum(self.fit_seconds),
            }
        )

    @property
    def folds(self) -> pd.DataFrame:
        """The same scores, one row a fold."""
        numbers = pd.RangeIndex(1, len(self.models) + 1, name="fold")
        return pd.DataFrame([self.fold(number).summary() for number in numbers], numbers)

    def __repr__(self) -> str:
        low, high = self.interval
        accuracy = f"accuracy {self.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"
        return f"{self.data}, {self.split}: {accuracy}, leak {describe_leak(self.leak, self.leak_found)}"

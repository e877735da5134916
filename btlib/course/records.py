"""The results that notebooks keep for the comparison: scores and counts, with nothing of any single slice."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from btlib.data import Dataset
from btlib.evaluation import Result
from btlib.evaluation.cross_validation import inputs
from btlib.models import Network


def cost_of(model: Any, data: Dataset) -> dict[str, float]:
    """A fitted model's size and arithmetic, where known, and its time for one slice of a batch."""
    sample = inputs(model, data.images[:256])
    model.predict(sample[:1])  # compiles
    started = time.perf_counter()
    model.predict(sample)
    cost = {"ms a prediction": 1000 * (time.perf_counter() - started) / len(sample)}
    if isinstance(network := getattr(model, "network_", None), Network):
        cost |= network.table()[["parameters", "multiply-adds"]].sum().to_dict()
    return cost


def score_rows(method: str, results: Mapping[str, Result], data: Dataset, **facts: Any) -> pd.DataFrame:
    """One row for each protocol that a method was scored under."""
    about = {"method": method, "data": data.name, "size": data.size}
    return pd.DataFrame(
        about | {"protocol": protocol, "folds": len(result.models), **result.summary(), **facts}
        for protocol, result in results.items()
    )


def group_rows(method: str, result: Result, data: Dataset) -> pd.DataFrame:
    """Right and wrong answers in each group, which is all that a paired test needs. Groups are numbered, not named."""
    counts = result.per_patient[["right", "wrong"]]
    classes = pd.Series(data.labels).groupby(data.groups).agg(lambda labels: labels.mode()[0])
    numbers = np.searchsorted(np.unique(data.groups), counts.index.to_numpy(str)) + 1
    about = {"method": method, "group": numbers, "class": classes[counts.index].to_numpy()}
    return pd.DataFrame(about).join(counts.reset_index(drop=True))

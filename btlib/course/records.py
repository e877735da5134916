"""The results that notebooks keep for the comparison: scores and counts, with nothing of any single slice."""

import copy
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from btlib import store
from btlib.course.tables import read_csv
from btlib.data import Dataset
from btlib.evaluation import Result
from btlib.evaluation.cross_validation import inputs
from btlib.features import DeepFeatures
from btlib.models.pretrained import cost_of_backbone

LEAKY = ["as published", "fresh by slice"]
COSTS = ["parameters", "multiply-adds", "training seconds", "ms a prediction"]


def cost_of(method: str, result: Result, data: Dataset) -> dict[str, float]:
    """Stored as the folds are, so with a lecturer's pack all the times are the lecturer's."""
    key = store.key(method, data.name, data.size, result.fit_seconds, result.predictions["predicted"].tolist())
    return store.get_or_compute("costs", key, lambda: _measure(result, data))


def _measure(result: Result, data: Dataset) -> dict[str, float]:
    """The size and arithmetic of a model's networks, and its times, with no help from cached features."""
    model = result.models[0]
    switches = {name: False for name in model.get_params() if name.endswith("__cache")}
    uncached = copy.deepcopy(model).set_params(**switches)
    sample = inputs(model, data.images[:128])
    uncached.predict(sample[:1])  # compiles
    started = time.perf_counter()
    uncached.predict(sample)
    each = (time.perf_counter() - started) / len(sample)
    cost = {"ms a prediction": 1000 * each}
    if switches:  # the fits found their features ready
        cost["feature seconds"] = each * (len(data) - len(result.fold(1).predictions))
    frozen = [part for part in model.get_params().values() if isinstance(part, DeepFeatures)]
    parts = [cost_of_backbone(part.network, data.size, part.imagenet) for part in frozen]
    if hasattr(network := getattr(model, "network_", None), "cost"):
        parts.append(network.cost())  # type: ignore[union-attr]
    return cost | pd.DataFrame(parts).sum().to_dict()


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


@dataclass(eq=False)
class Records:
    """What the notebooks of one run recorded."""

    label: str
    results: pd.DataFrame
    groups: pd.DataFrame

    @classmethod
    def read(cls, label: str, *folders: Path) -> "Records | None":
        """A file in a later folder replaces one of the same name in an earlier folder. None if there are no records."""
        tables = []
        for kind in ("results", "groups"):
            files = {file.name: file for folder in folders for file in folder.glob(f"[0-9][0-9]_{kind}.csv")}
            if not files:
                return None
            tables.append(pd.concat([read_csv(files[name]) for name in sorted(files)], ignore_index=True))
        return cls(label, *tables)

    @property
    def origin(self) -> str:
        main = self.results[self.results["task"] == "figshare"]
        data = ", ".join((main if len(main) else self.results)["data"].dropna().unique())
        data += ", patients unknown" if (main["protocol"] == "patients unknown").any() else ""
        profiles = ", ".join(self.results["source"].str.extract(r"Profile: ([^.]+)")[0].unique())
        return f"{self.label}. Data: {data}. Profile: {profiles}."

    def other_tasks(self) -> "Records":
        return replace(self, results=self.results[self.results["task"] != "figshare"])

    def table(self, task: str = "figshare") -> pd.DataFrame:
        """A row for each method that ran, best first: its accuracy under each protocol, and the fair one in full."""
        rows = self.results[self.results["task"] == task].dropna(subset="accuracy")
        rows = rows.reindex(columns=list(dict.fromkeys([*rows, *COSTS, "claimed", "feature seconds", "leak found"])))
        rows["leak found"] = rows["leak found"].fillna(rows["leak"])
        fair = rows[~rows["protocol"].isin(LEAKY)].set_index("method")
        fair["training seconds"] = fair["fit seconds"] / fair["folds"] + fair["feature seconds"].fillna(0)
        leaky = rows.pivot(index="method", columns="protocol", values="accuracy").reindex(columns=LEAKY)
        published = rows[rows["protocol"] == LEAKY[0]].set_index("method")
        fair["published leak"], fair["published leak found"] = published["leak"], published["leak found"]
        return fair.join(leaky).sort_values("accuracy", ascending=False, kind="stable")

    def not_run(self) -> dict[str, str]:
        """The cause, by method."""
        rows = self.results[self.results["accuracy"].isna()]
        return dict(zip(rows["method"], rows["protocol"], strict=True))

"""Irmak's three questions, asked of any data set that can answer them."""

import re

import numpy as np

from btlib.data.dataset import Dataset

HEALTHY = re.compile(r"no[ _-]?tumou?r|normal|healthy|no", re.IGNORECASE)


class TaskUnavailable(ValueError):
    """The data lack what this task needs."""


def for_task(data: Dataset, task: str) -> Dataset:
    """The slices and labels for "detect" (tumour or not), "type" (the labels as they are) or "grade".

    Parameters
    ----------
    data : Dataset
    task : "detect", "type" or "grade"

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> for_task(data, "detect").classes
    ['no tumour', 'tumour']
    """
    if task == "type":
        return data
    if task == "detect":
        is_healthy = np.array([bool(HEALTHY.fullmatch(label)) for label in data.labels])
        if is_healthy.all() or not is_healthy.any():
            raise TaskUnavailable(
                f"Detection needs a class called 'no tumour' and another, and {data.name} has {data.classes}."
            )
        return data.relabel(np.where(is_healthy, "no tumour", "tumour"))
    if task == "grade":
        if data.grades is None:
            raise TaskUnavailable(f"Grading needs a manifest with a 'grade' column, and {data.name} has no grades.")
        return data.relabel(data.grades)[data.grades != ""]
    raise ValueError(f"No task is called {task!r}. The tasks are: detect, type, grade.")

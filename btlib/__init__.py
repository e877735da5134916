"""Brain-tumour MRI classification, tested fairly: the library behind the course."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# By default JAX reserves 75 % of a GPU, which starves a second open notebook.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

if TYPE_CHECKING:
    from btlib.data import Dataset, load, overlap
    from btlib.evaluation import Result, audit, compare, evaluate, evaluate_fitted
    from btlib.saving import load_model, save_model
    from btlib.training import CNNClassifier

__all__ = [
    "CNNClassifier",
    "Dataset",
    "Result",
    "audit",
    "compare",
    "evaluate",
    "evaluate_fitted",
    "load",
    "load_model",
    "overlap",
    "save_model",
]

_HOMES = {
    "Dataset": "data",
    "load": "data",
    "overlap": "data",
    "CNNClassifier": "training",
    "load_model": "saving",
    "save_model": "saving",
    "audit": "evaluation",
    "compare": "evaluation",
    "Result": "evaluation",
    "evaluate": "evaluation",
    "evaluate_fitted": "evaluation",
}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that loading data does not wait for JAX and scikit-learn.
    if name not in _HOMES:
        raise AttributeError(f"module 'btlib' has no attribute {name!r}")
    return getattr(importlib.import_module(f"btlib.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

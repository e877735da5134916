"""Cache keys for models. A missed cache costs time, but a stale hit is a wrong result, so doubt means no key."""

import io
import pickle
import sys
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from sklearn.base import BaseEstimator

from btlib.data import Dataset
from btlib.past import Past
from btlib.storage import digest, source_digest

LIBRARIES = ("numpy", "scipy", "sklearn", "pandas", "jax", "flax", "optax")


class _KeyPickler(cloudpickle.Pickler):
    """Writes what decides a model's behaviour. The bytes are hashed, never loaded."""

    def __init__(self, file: io.BytesIO, data: Dataset) -> None:
        super().__init__(file)
        self.data = data
        self.packages = set(LIBRARIES)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Past):
            return str, (value.key(),)
        if isinstance(value, BaseEstimator):
            if hasattr(value, "cache_key") and hasattr(value, "classes_") and not getattr(value, "warm_start", False):
                raise pickle.PicklingError("its key says what `fit` would return, and not what it holds now")
            if getattr(value, "random_state", 0) is None:
                raise pickle.PicklingError("an unseeded model differs from run to run")
            if type(value).__module__.startswith("btlib.") and hasattr(value, "cache_key"):
                return str, (value.cache_key(self.data.size, len(self.data.classes)),)
        if isinstance(value, CodeType):  # without its file name, which changes with each notebook kernel
            return str, (value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable)
        if isinstance(value, ModuleType):
            self._note_package(value.__name__)
        elif isinstance(value, type | FunctionType) or hasattr(value, "__wrapped__"):
            self._note_package(value.__module__ or "builtins")
        return super().reducer_override(value)

    def _note_package(self, module: str) -> None:
        """Pickle names imported code instead of copying it, so it would miss an edit to a student's file."""
        package = module.partition(".")[0]
        if package in {"__main__", "btlib", *sys.stdlib_module_names}:
            return
        location = Path(getattr(sys.modules.get(package), "__file__", None) or "")
        if not {"site-packages", "dist-packages"} & set(location.parts):
            raise pickle.PicklingError(f"{module} can change without notice")
        self.packages.add(package)


def model_key(model: Any, data: Dataset) -> str | None:
    file = io.BytesIO()
    pickler = _KeyPickler(file, data)
    try:
        pickler.dump(model)
    except (pickle.PicklingError, TypeError, ValueError, RecursionError):
        return None
    versions = [(name, getattr(__import__(name), "__version__", "")) for name in sorted(pickler.packages)]
    code = source_digest("models/*.py", "training/*.py", "features/*.py", "evaluation/cross_validation.py")
    return digest(file.getvalue(), versions, sys.version_info[:2], code)


def data_key(data: Dataset) -> str:
    masks = None if data.masks is None else np.packbits(data.masks).tobytes()
    images = np.ascontiguousarray(data.images)
    return digest(images.data, images.shape, images.dtype, data.labels.tolist(), data.groups.tolist(), masks)

"""Folds in a lecturer's pack, under keys that are the same on every machine and library version."""

import inspect
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from btlib.data import Dataset, pack
from btlib.storage import digest

MOST_PARAMETERS = 500_000  # of larger networks, only the first fold's weights are packed


class _NotPortable(Exception):
    pass


def portable_key(model: Any, data: Dataset) -> str | None:
    """None for a model that holds code of anyone but scikit-learn and btlib, apart from a Flax network."""
    try:
        return digest(_spell(model, data)) if pack.is_involved() else None
    except _NotPortable:
        return None


def _spell(value: Any, data: Dataset) -> Any:
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if type(value) in (list, tuple):
        return [_spell(item, data) for item in value]
    if type(value) is dict:
        return {_spell(name, data): _spell(item, data) for name, item in value.items()}
    kind, package = type(value), type(value).__module__.partition(".")[0]
    if not isinstance(value, BaseEstimator) or package not in ("sklearn", "btlib"):
        raise _NotPortable
    if getattr(value, "random_state", 0) is None:
        raise _NotPortable
    if hasattr(value, "portable_key"):
        return kind.__name__, value.portable_key(data.size, len(data.classes))
    given = value.get_params(deep=False)
    settings = {name: _spell(item, data) for name, item in given.items()}
    if vars(value).keys() != vars(kind(**given)).keys():  # fitted, or changed by set_output or set_fit_request
        raise _NotPortable
    # Versions differ in their lists of settings, so only those that were changed count.
    defaults = inspect.signature(kind).parameters
    changed = {name: item for name, item in settings.items() if repr(item) != repr(defaults[name].default)}
    if kind.__name__ == "LogisticRegression" and "alpha" in changed:  # Colab's scikit-learn knows only the inverse
        changed["C"] = 1 / alpha if (alpha := changed.pop("alpha")) else np.inf
    return kind.__name__, sorted(changed.items())


def collect_weights(key: str, model: Any, is_first: bool) -> None:
    from btlib.saving import CNNClassifier, save_model  # not at the top, so that classic models never wait for JAX

    folder = pack.collecting()
    if folder and type(model) is CNNClassifier and (is_first or model.n_parameters_ <= MOST_PARAMETERS):
        save_model(model, folder / "weights" / f"{key}.safetensors")


def packed_model(key: str, start: Any) -> Any:
    """The fold's fitted network, with the settings of `start`; None if the pack has only its answers."""
    if (content := pack.read(f"weights/{key}.safetensors")) is None:
        return None
    from btlib.saving import load_into

    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "model.safetensors").write_bytes(content)
        return load_into(start, file)

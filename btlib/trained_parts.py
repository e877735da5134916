"""Finding the trained parts of a model, however they are nested in it."""

import functools
import sys
from collections.abc import Iterator
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from btlib.past import UNKNOWN, Past
from btlib.store.code import is_from_a_library, values_read

LEARNS_NOTHING = ("n_features_in_", "feature_names_in_")
CONTAINING_LIBRARIES = ("btlib", "sklearn", "flax")  # whose objects may hold other models


def remember(model: Any, past: Past) -> None:
    """Give a model that was just fitted its past. Fitting it again replaces what it learnt, which voids this."""
    model.past_, model.trained_groups_ = past, past.trained_groups
    model._learnt_with_past = _learnt(model)


def past_of(model: Any) -> Past:
    """Everything that any part of a model has been trained on."""
    pasts = (past for _, past in _parts(model) if past)
    return functools.reduce(Past.__or__, pasts, Past())


def recorded_past(model: Any, attribute: str) -> Past:
    """The union of the pasts that a model's parts keep under this attribute."""
    parts = (part for part, _ in _parts(model, stop_at_a_past=False))
    pasts = (getattr(part, "__dict__", {}).get(attribute) for part in parts)
    return functools.reduce(Past.__or__, (past for past in pasts if isinstance(past, Past)), Past())


def _parts(model: Any, stop_at_a_past: bool = True) -> Iterator[tuple[Any, Past | None]]:
    """Each object that the model can reach, with its own past if it is trained."""
    waiting, visited = [model], {}
    while waiting:
        part = waiting.pop()
        if id(part) in visited:
            continue
        visited[id(part)] = part  # kept alive, so that no other object gets its id
        past = _own_past(part) if stop_at_a_past else None
        yield part, past
        if past is None or past is UNKNOWN:
            waiting += _held_by(part)


def _own_past(part: Any) -> Past | None:
    """UNKNOWN for a part that is trained but has no record of it, and None for one that is not trained itself."""
    if isinstance(part, type | ModuleType) or not hasattr(part, "__dict__"):
        return None
    if "past_" in vars(part) and _is_unchanged(part):
        return part.past_
    if (nnx := sys.modules.get("flax.nnx")) and isinstance(part, nnx.Module):
        return _past_of_network(part, nnx)
    if isinstance(part, BaseEstimator):
        return UNKNOWN if _fitted_values(part) else None
    is_foreign_model = hasattr(type(part), "predict") or hasattr(type(part), "forward")  # as in Keras and PyTorch
    return UNKNOWN if is_foreign_model else None


def _past_of_network(network: Any, nnx: Any) -> Past:
    if isinstance(past := getattr(network, "past", None), Past):
        return past
    # Flax starts every bias at 0, and the first step of training moves it.
    biases = [value[...] for path, value in nnx.to_flat_state(nnx.state(network, nnx.Param)) if path[-1] == "bias"]
    is_untrained = bool(biases) and not any(map(np.any, biases))
    return recorded_past(network, "past") if is_untrained else UNKNOWN


def _fitted_values(estimator: Any) -> list[Any]:
    """By scikit-learn's convention, their names end in an underscore."""
    skipped = (*LEARNS_NOTHING, "past_", "trained_groups_")
    return [value for name, value in vars(estimator).items() if name.endswith("_") and name not in skipped]


def _learnt(model: Any) -> list[Any]:
    estimators = (part for part, _ in _parts(model, stop_at_a_past=False) if isinstance(part, BaseEstimator))
    return [value for estimator in estimators for value in _fitted_values(estimator)]


def _is_unchanged(model: Any) -> bool:
    """Refitting makes new objects. Copying or pickling a model keeps both references to an object on one copy."""
    now = _learnt(model)
    objects, plain = {id(value) for value in now}, [value for value in now if _is_plain(value)]
    return all(value in plain if _is_plain(value) else id(value) in objects for value in model._learnt_with_past)


def _is_plain(value: Any) -> bool:
    return value is None or np.isscalar(value)


def _held_by(part: Any) -> list[Any]:
    match part:
        case list() | tuple() | set():
            return [item for item in part if not _is_plain(item)]
        case dict():
            return list(part.values())
        case functools.partial():
            return [part.func, part.args, part.keywords]
        case MethodType():
            return [part.__self__, part.__func__]
        case staticmethod() | classmethod():
            return [part.__func__]
        case FunctionType():
            return list(values_read(part).values())
        case ModuleType():
            return [] if is_from_a_library(part.__name__) else [vars(part)]
        case type():
            return [] if is_from_a_library(part.__module__) else [dict(vars(part)), part.__bases__]
    home, attributes = type(part).__module__, getattr(part, "__dict__", {})
    if (
        home.startswith(CONTAINING_LIBRARIES)
        or not is_from_a_library(home)
        or isinstance(part, BaseEstimator | SimpleNamespace)
    ):
        return [type(part), *(value for name, value in attributes.items() if name != "_learnt_with_past")]
    return [attributes.get("__wrapped__")]  # as under jax.jit or functools.cache

"""A fitted network as one safetensors file, with all else in its header as JSON. docs/models.md has the format."""

import json
import os
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
from flax import nnx

from btlib.models import RECIPES
from btlib.models.description import describe, rebuild
from btlib.past import UNKNOWN, Past
from btlib.storage import atomic, digest
from btlib.trained_parts import remember
from btlib.training.classifier import CNNClassifier, construct
from btlib.training.weights import count_parameters, get_weights

FORMAT_VERSION = 2
PREPROCESSING = ["grey", "pad to a square", "resize", "stretch to 0..255", "standardise"]
NOT_RANDOM = nnx.Not(nnx.RngState)  # Flax versions lay out dropout's streams differently, and predicting needs none


def save_model(model: CNNClassifier, path: str | os.PathLike[str]) -> Path:
    """Write a fitted `CNNClassifier`, wholly or not at all."""
    if not isinstance(model, CNNClassifier):
        raise TypeError(f"Only a CNNClassifier can be saved, and this is a {type(model).__name__}.")
    network = model.network_
    weights = {name: np.array(array, order="C") for name, array in get_weights(network, NOT_RANDOM).items()}
    facts = {
        "name": model.network if isinstance(model.network, str) else None,
        "architecture": describe(network),
        "classes": model.classes_.tolist(),
        "size": model.size_,
        "preprocessing": PREPROCESSING,
        "settings": {name: value for name, value in model.get_params(deep=False).items() if name != "network"}
        | asdict(model.recipe()),
        "history": model.history_.to_dict("list"),
        "steps": model.n_steps_,
        "validation rows": model.validation_rows_.tolist(),
        "past": model.past_.to_json(),
    }
    text = json.dumps(facts, default=lambda number: number.item())  # NumPy's scalars
    header = {"btlib model": str(FORMAT_VERSION), "facts": text, "checksum": _checksum(text, weights)}
    with atomic(target := Path(path).expanduser()) as draft:
        draft.write_bytes(safetensors.numpy.save(weights, header))
    return target


def load_model(path: str | os.PathLike[str], network: Any = None) -> CNNClassifier:
    """A model that `save_model` wrote. One made from a class of your own needs that class again, as `network`."""
    facts, weights = _read(Path(path).expanduser())
    if network is None and facts["architecture"] is None:
        raise ValueError(
            f"{path} holds the weights of a network of your own, but not its code. "
            "In Python, load it with btlib.load_model(path, network=YourClass)."
        )
    source = partial(rebuild, facts["architecture"], blank=True) if network is None else network
    blank = construct(source, facts["size"], len(facts["classes"]), seed=0)
    shapes = [{name: array.shape for name, array in each.items()} for each in (get_weights(blank, NOT_RANDOM), weights)]
    if odd := sorted(shapes[0].items() ^ shapes[1].items()):
        raise ValueError(f"The weights in {path} do not fit this network, starting with {odd[0][0]}.")
    if network is None:
        network = facts["name"] if facts["name"] in RECIPES else partial(rebuild, facts["architecture"])
    model = CNNClassifier(network, **facts["settings"])
    model.classes_, model.size_, model.n_steps_ = np.array(facts["classes"]), facts["size"], facts["steps"]
    model.history_, model.validation_rows_ = pd.DataFrame(facts["history"]), np.array(facts["validation rows"], int)
    model.n_parameters_ = count_parameters(blank)
    model.keep_weights(source, get_weights(blank) | weights)
    remember(model, Past.from_json(facts["past"]) if "past" in facts else _past_in_format_1(facts["trained groups"]))
    return model


def _past_in_format_1(groups: list[Any] | None) -> Past:
    """It has the groups' names but no pictures, so a renamed patient could not be recognised."""
    return UNKNOWN if groups is None else Past(frozenset(groups), is_known=False)


def load_into(start: CNNClassifier, path: Path) -> CNNClassifier:
    """What fitting a copy of `start` once gave, and `save_model` wrote."""
    own_code = None if _read(path)[0]["architecture"] else start.network
    return load_model(path, own_code).set_params(**start.get_params(deep=False))


def _checksum(text: str, weights: dict[str, np.ndarray]) -> str:
    return digest(text.encode(), *(weights[name].tobytes() for name in sorted(weights)))


def _read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no model file {path}.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata() or {}
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is no btlib model, or is cut short ({error}).") from error
    if "btlib model" not in header:
        raise ValueError(f"{path} holds weights, but btlib.save_model did not write it.")
    if header["btlib model"] not in ("1", str(FORMAT_VERSION)):
        raise ValueError(f"{path} has format version {header['btlib model']}, from a newer btlib. Update this one.")
    if header.get("checksum") != _checksum(header.get("facts", ""), weights):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum.")
    return json.loads(header["facts"]), weights

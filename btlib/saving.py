"""A fitted network as one safetensors file, with all else in its header as JSON. docs/models.md has the format."""

import json
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import optax
import safetensors.numpy

from btlib.models import RECIPES
from btlib.models.building import rebuild
from btlib.past import UNKNOWN, Past
from btlib.storage import atomic, digest
from btlib.trained_parts import remember
from btlib.training import CNNClassifier

FORMAT_VERSION = 2
PREPROCESSING = ["grey", "pad to a square", "resize", "stretch to 0..255", "standardise"]
SHIPPED = {"tumour_guided": Path(__file__).with_name("shipped") / "tumour_guided.safetensors"}
CODE = "code, which is not saved"


@dataclass(frozen=True)
class NotSaved:
    """Stands in for an optimiser, schedule or function, so that a loaded model cannot be trained without it."""

    setting: str

    def __call__(self, *_: Any, **__: Any) -> Any:
        raise ValueError(
            f"This model was trained with code of your own as {self.setting}, and a file holds no code. "
            f"To train it again, give that first: model.set_params({self.setting}=...)."
        )


def save_model(model: CNNClassifier, path: str | os.PathLike[str], float16: bool = False) -> Path:
    """Write a fitted model to one file, wholly or not at all.

    Parameters
    ----------
    model : CNNClassifier
    path : str or Path
    float16 : bool
        Round the kernels to 16 bits, which halves the file and changes the probabilities a little.

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> net = btlib.CNNClassifier("cnn12", epochs=5).fit(data.images, data.labels)
    >>> save_model(net, "net.safetensors").name
    'net.safetensors'
    """
    if not isinstance(model, CNNClassifier):
        raise TypeError(f"Only a CNNClassifier can be saved, and this is a {type(model).__name__}.")
    facts = model.fitted_state()
    weights = facts.pop("weights")
    if float16:  # the other arrays are small, and a variance may not fit in 16 bits
        kernels = {name: array.astype(np.float16) for name, array in weights.items() if array.ndim > 1}
        facts["rounded"] = {name: weights[name].dtype.name for name in kernels}
        weights = weights | kernels
    settings = model.get_params(deep=False) | vars(model.recipe())
    network = settings.pop("network")
    if isinstance(settings["class_weight"], dict):  # JSON would turn numbered classes into text
        settings["class_weight"] = list(settings["class_weight"].items())
    facts |= {
        "name": network if isinstance(network, str) else None,
        "preprocessing": PREPROCESSING,
        "settings": {
            name: CODE if callable(value) or hasattr(value, "init") else value for name, value in settings.items()
        },
        "past": model.past_.to_json(),
    }
    text = json.dumps(facts, default=lambda numbers: numbers.tolist())  # NumPy's scalars and arrays
    header = {"btlib model": str(FORMAT_VERSION), "facts": text, "checksum": _checksum(text, weights)}
    with atomic(target := Path(path).expanduser()) as draft:
        draft.write_bytes(safetensors.numpy.save(weights, header))
    return target


def load_model(path: str | os.PathLike[str], network: Any = None) -> CNNClassifier:
    """A model that `save_model` wrote, or the one that comes with the course.

    Parameters
    ----------
    path : str or Path
        A file, or "tumour_guided" if no file has that name.
    network : class or function, optional
        Needed for a model that was made from a Flax class of your own.

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> net = btlib.CNNClassifier("cnn12", epochs=5).fit(data.images, data.labels)
    >>> load_model(btlib.save_model(net, "net.safetensors")).size_
    32
    """
    file = Path(path).expanduser()
    facts, weights = _read(file if file.is_file() else SHIPPED.get(str(file), file))
    if network is not None:
        facts["architecture"] = None
    elif facts["architecture"] is None:
        raise ValueError(
            f"{path} holds the weights of a network of your own, but not its code. "
            "In Python, load it with btlib.load_model(path, network=YourClass)."
        )
    else:
        network = facts["name"] if facts["name"] in RECIPES else partial(rebuild, facts["architecture"])
    model = CNNClassifier(network, **{name: _setting(name, value) for name, value in facts["settings"].items()})
    weights |= {name: weights[name].astype(dtype) for name, dtype in facts.get("rounded", {}).items()}
    model.restore(facts | {"weights": weights})
    remember(model, Past.from_json(facts["past"]) if "past" in facts else _past_in_format_1(facts["trained groups"]))
    return model


def _setting(name: str, saved: Any) -> Any:
    if saved != CODE:
        return dict(saved) if isinstance(saved, list) else saved
    return optax.GradientTransformation(NotSaved(name), NotSaved(name)) if name == "optimizer" else NotSaved(name)


def _past_in_format_1(groups: list[Any] | None) -> Past:
    """It has the groups' names but no pictures, so a renamed patient could not be recognised."""
    return UNKNOWN if groups is None else Past(frozenset(groups), is_known=False)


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

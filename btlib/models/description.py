"""Architectures as plain data, so that a saved model needs no pickle."""

from typing import Any

from flax import nnx

from btlib.models.guided import Guided
from btlib.models.layers import AvgPool, Conv, Dense, Dropout, Flatten, MaxPool, ResponseNorm
from btlib.models.network import Network
from btlib.models.pretrained import FineTuned

LAYERS: dict[str, Any] = {
    kind.__name__: kind for kind in (AvgPool, Conv, Dense, Dropout, Flatten, MaxPool, ResponseNorm)
}
ACTIVATIONS = {
    "none": None,
    **{name: getattr(nnx, name) for name in ("relu", "elu", "selu", "leaky_relu", "gelu", "silu", "sigmoid", "tanh")},
}


def describe(network: nnx.Module) -> dict[str, Any] | None:
    """None if the network holds code that is not btlib's."""
    if type(network) is Guided:
        return {"kind": "guided", "pretrained": network.pretrained, "window": network.window, "stages": network.stages}
    if type(network) is FineTuned:
        return {"kind": "fine-tuned", "backbone": network.backbone.name}
    if type(network) is not Network:
        return None
    names, layers = {function: name for name, function in ACTIVATIONS.items()}, []
    for layer in network.layers:
        if type(layer) not in LAYERS.values() or getattr(layer, "activation", None) not in names:
            return None
        settings = {key: names[value] if key == "activation" else value for key, value in vars(layer).items()}
        layers.append([type(layer).__name__, settings])
    return {"kind": "layers", "layers": layers, "channels": network.channels}


def rebuild(description: dict[str, Any], size: int, n_classes: int, rngs: nnx.Rngs, blank: bool = False) -> nnx.Module:
    """An untrained network. A `blank` one fetches no pretrained weights either."""
    if description["kind"] == "guided":
        settings = {name: value for name, value in description.items() if name != "kind"}
        return Guided(size, n_classes, rngs, blank=blank, **settings)
    if description["kind"] == "fine-tuned":
        return FineTuned(size, n_classes, rngs, description["backbone"], blank)
    layers = [
        LAYERS[name](**{key: ACTIVATIONS[value] if key == "activation" else value for key, value in settings.items()})
        for name, settings in description["layers"]
    ]
    return Network(layers, size, rngs, description["channels"])

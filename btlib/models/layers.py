"""The rows of a paper's architecture table. They hold settings only; `Network` gives them weights."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from flax import nnx

from btlib.models.response_norm import response_norm

Activation = Callable[[jax.Array], jax.Array]


@dataclass(frozen=True)
class Conv:
    """A square convolution and its activation. Unpadded unless told otherwise, as in Keras.

    Parameters
    ----------
    filters, kernel : int
        The number of maps that it makes, and the side of its window.
    stride, padding : int
    activation : function or None

    Examples
    --------
    >>> btlib.models.Network([Conv(8, 3)], 32, nnx.Rngs(0)).shapes[-1]
    (30, 30, 8)
    """

    filters: int
    kernel: int
    stride: int = 1
    padding: int = 0
    activation: Activation | None = nnx.relu


@dataclass(frozen=True)
class Pool:
    """Halves each side; an odd last row and column are dropped."""

    kernel = 2
    stride = 2
    padding = 0


class AvgPool(Pool):
    """The mean of each 2x2 window.

    Examples
    --------
    >>> btlib.models.Network([AvgPool()], 32, nnx.Rngs(0)).shapes[-1]
    (16, 16, 1)
    """


class MaxPool(Pool):
    """The largest value of each 2x2 window.

    Examples
    --------
    >>> btlib.models.Network([MaxPool()], 32, nnx.Rngs(0)).shapes[-1]
    (16, 16, 1)
    """


@dataclass(frozen=True)
class ResponseNorm:
    """AlexNet's local response normalisation: each value is damped by its neighbours across channels.

    Parameters
    ----------
    window : int
        The number of channels in a neighbourhood.
    alpha : float
        The strength of the damping.

    Examples
    --------
    >>> ResponseNorm(window=1, alpha=15)(jax.numpy.ones(1)).round(3).tolist()
    [0.125]
    """

    window: int = 5
    alpha: float = 1e-4

    def __call__(self, x: jax.Array) -> jax.Array:
        return response_norm(x, self.window, self.alpha / self.window)


@dataclass(frozen=True)
class Flatten:
    """Turns feature maps into one vector an image.

    Examples
    --------
    >>> btlib.models.Network([Flatten()], 32, nnx.Rngs(0)).shapes[-1]
    (1024,)
    """


@dataclass(frozen=True)
class Dense:
    """A fully connected layer. Give the last one `activation=None`: a network returns logits.

    Parameters
    ----------
    units : int
    activation : function or None

    Examples
    --------
    >>> btlib.models.Network([Flatten(), Dense(3)], 32, nnx.Rngs(0)).shapes[-1]
    (3,)
    """

    units: int
    activation: Activation | None = nnx.relu


@dataclass(frozen=True)
class Dropout:
    """Zeroes this share of its inputs, during training only.

    Parameters
    ----------
    rate : float

    Examples
    --------
    >>> btlib.models.Network([Flatten(), Dropout(0.5)], 32, nnx.Rngs(0)).shapes[-1]
    (1024,)
    """

    rate: float


Layer = Conv | Pool | ResponseNorm | Flatten | Dense | Dropout
LAYERS: dict[str, Any] = {
    kind.__name__: kind for kind in (AvgPool, Conv, Dense, Dropout, Flatten, MaxPool, ResponseNorm)
}
ACTIVATIONS = {
    "none": None,
    **{name: getattr(nnx, name) for name in ("relu", "elu", "selu", "leaky_relu", "gelu", "silu", "sigmoid", "tanh")},
}


def to_plain(layer: Layer) -> list[Any] | None:
    """A layer's name and settings; None if it holds code of the user's own."""
    names = {function: name for name, function in ACTIVATIONS.items()}
    if type(layer) not in LAYERS.values() or getattr(layer, "activation", None) not in names:
        return None
    settings = {key: names[value] if key == "activation" else value for key, value in vars(layer).items()}
    return [type(layer).__name__, settings]


def from_plain(name: str, settings: dict[str, Any]) -> Layer:
    return LAYERS[name](
        **{key: ACTIVATIONS[value] if key == "activation" else value for key, value in settings.items()}
    )


def activate(layer: Conv | Dense, x: jax.Array) -> jax.Array:
    return layer.activation(x) if layer.activation else x


def output_side(layer: Layer, side: int) -> int:
    if not isinstance(layer, Conv | Pool):
        return side
    return (side + 2 * layer.padding - layer.kernel) // layer.stride + 1


def input_side(layers: tuple[Layer, ...], side: int = 1) -> int:
    """The smallest input from which these layers make maps of the given side."""
    for layer in reversed(layers):
        if isinstance(layer, Conv | Pool):
            side = max(1, (side - 1) * layer.stride + layer.kernel - 2 * layer.padding)
    return side

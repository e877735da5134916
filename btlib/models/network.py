"""A list of layers as a plain Flax module."""

from collections.abc import Callable, Iterable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from flax import nnx

from btlib.models.layers import (
    AvgPool,
    Conv,
    Dense,
    Dropout,
    Flatten,
    Layer,
    MaxPool,
    Pool,
    ResponseNorm,
    activate,
    from_plain,
    input_side,
    output_side,
    to_plain,
)

Tap = Callable[[jax.Array], jax.Array]  # is handed a network's last feature maps, and returns what is to go on


class InputTooSmall(ValueError):
    """The feature maps would shrink to nothing before the last layer."""


def check_size(size: int, smallest: int) -> None:
    if size < smallest:
        raise InputTooSmall(
            f"This network needs images of at least {smallest} px, and these have {size} px. "
            f"Load the data with size={smallest} or more."
        )


def random_weights(key: jax.Array, shape: tuple[int, ...], dtype: Any) -> jax.Array:
    """He's scale for convolutions and Glorot's for dense layers. Drawn by NumPy: JAX would compile for each shape."""
    limit = np.sqrt(6 / (np.prod(shape[:-1]) if len(shape) > 2 else sum(shape)))
    weights = np.random.default_rng(np.asarray(jax.random.key_data(key))).uniform(-limit, limit, shape)
    if shape[-2] > 3:  # after a ReLU no input is negative, so a unit whose weights lean negative would start dead
        weights -= weights.mean(axis=tuple(range(len(shape) - 1)))
    return jax.device_put(weights.astype(dtype))


def _zeros(key: jax.Array, shape: tuple[int, ...], dtype: Any) -> jax.Array:
    return jax.device_put(np.zeros(shape, dtype))


class Network(nnx.Module):
    """Maps images (n, size, size, 1) to logits (n, classes), working out each layer's input size.

    Parameters
    ----------
    layers : iterable of layers
        Convolutions and pools, then one `Flatten`, then dense layers and dropout.
    size : int
        The side of the images.
    rngs : nnx.Rngs
        The source of the starting weights.
    channels : int
        3 repeats the grey image, for a network that was designed for colour.
    unit_range : bool
        First stretch each image to run from 0 to 1. Otherwise it stays at mean 0 and variance 1.

    Examples
    --------
    >>> network = Network([Conv(8, 3), MaxPool(), Flatten(), Dense(3, activation=None)], 32, nnx.Rngs(0))
    >>> network.table()["output"].tolist()
    ['30 x 30 x 8', '15 x 15 x 8', '1800', '3']
    """

    mixed_precision = True  # it may be trained in bfloat16, on a GPU that has it

    def __init__(
        self, layers: Iterable[Layer], size: int, rngs: nnx.Rngs, channels: int = 1, unit_range: bool = False
    ) -> None:
        self.layers, self.size, self.channels, self.unit_range = tuple(layers), size, channels, unit_range
        check_size(size, input_side(self.layers))
        start: dict[str, Any] = {"kernel_init": random_weights, "bias_init": _zeros, "rngs": rngs}
        parts: dict[int, Any] = {}
        shapes: list[tuple[int, ...]] = [(size, size, channels)]
        for index, layer in enumerate(self.layers):
            shape = shapes[-1]
            _check_position(layer, index, is_flat=len(shape) == 1)
            side = output_side(layer, shape[0])
            match layer:
                case Conv(filters, kernel, stride, padding):
                    parts[index] = nnx.Conv(shape[-1], filters, (kernel, kernel), stride, padding=padding, **start)
                    shape = (side, side, filters)
                case Pool():
                    shape = (side, side, shape[-1])
                case Flatten():
                    shape = (side * side * shape[-1],)
                case Dense(units):
                    parts[index] = nnx.Linear(shape[0], units, **start)
                    shape = (units,)
                case Dropout(rate):
                    parts[index] = nnx.Dropout(rate, rngs=rngs)
            shapes.append(shape)
        self.parts = nnx.data(parts)
        self.shapes = tuple(shapes[1:])

    def __call__(self, images: jax.Array, tap: Tap | None = None) -> jax.Array:
        return self.activations(images, tap)[-1]

    def activations(self, images: jax.Array, tap: Tap | None = None) -> list[jax.Array]:
        """The output of every layer."""
        images = in_unit_range(images) if self.unit_range else images
        x, outputs = jnp.repeat(images, self.channels, axis=-1), []
        last_conv = max((index for index, layer in enumerate(self.layers) if isinstance(layer, Conv)), default=None)
        for index, layer in enumerate(self.layers):
            match layer:
                case Conv() if index == 0 and self.channels > 1:
                    x = activate(layer, _convolve_grey(self.parts[0], images))
                case Conv() | Dense():
                    x = activate(layer, self.parts[index](x))
                case AvgPool():
                    x = nnx.avg_pool(x, (2, 2), (2, 2))
                case MaxPool():
                    x = nnx.max_pool(x, (2, 2), (2, 2))
                case ResponseNorm():
                    x = layer(x)
                case Flatten():
                    x = jnp.reshape(x, (len(x), -1))
                case Dropout():
                    x = self.parts[index](x)
            outputs.append(x := tap(x) if tap and index == last_conv else x)
        return outputs

    def table(self) -> pd.DataFrame:
        """Output shape, parameters, multiply-adds for one image, and receptive field, layer by layer."""
        rows, field, jump = [], 1, 1
        for index, (layer, shape) in enumerate(zip(self.layers, self.shapes, strict=True)):
            name, parameters, multiply_adds = type(layer).__name__, 0, 0
            if isinstance(layer, Conv | Pool):
                name += f" {layer.kernel}x{layer.kernel}"
                field, jump = field + (layer.kernel - 1) * jump, jump * layer.stride
            if isinstance(layer, Conv | Dense):
                weights = self.parts[index].kernel[...].size
                parameters = weights + shape[-1]
                multiply_adds = weights * (shape[0] ** 2 if isinstance(layer, Conv) else 1)
            seen = self.size if len(shape) == 1 else min(field, self.size)
            rows.append((name, " x ".join(map(str, shape)), parameters, multiply_adds, seen))
        return pd.DataFrame(rows, columns=["layer", "output", "parameters", "multiply-adds", "receptive field"])

    def cost(self) -> dict[str, int]:
        return self.table()[["parameters", "multiply-adds"]].sum().to_dict()

    def cell_centres(self) -> tuple[float, float]:
        """For the last convolution's maps: the pixel under the first cell, and the pixels from one cell to the next."""
        first, step, found = 0.0, 1, (0.0, 1)
        for layer in self.layers:
            if isinstance(layer, Conv | Pool):
                first, step = first + ((layer.kernel - 1) / 2 - layer.padding) * step, step * layer.stride
            if isinstance(layer, Conv):
                found = first, step
        return found

    def settings(self) -> dict[str, Any] | None:
        layers = [to_plain(layer) for layer in self.layers]
        return None if None in layers else {"layers": layers, "channels": self.channels, "unit_range": self.unit_range}

    @classmethod
    def from_settings(cls, settings: dict[str, Any], size: int, n_classes: int, rngs: nnx.Rngs, blank: bool) -> Self:
        layers = [from_plain(*layer) for layer in settings["layers"]]
        return cls(layers, size, rngs, settings["channels"], settings.get("unit_range", False))  # format 1 lacks it


def in_unit_range(images: jax.Array) -> jax.Array:
    """Whatever an image's scale, its darkest pixel becomes 0 and its brightest 1."""
    x = images - images.min(axis=(1, 2, 3), keepdims=True)
    return x / jnp.maximum(x.max(axis=(1, 2, 3), keepdims=True), 1e-6)


def _convolve_grey(conv: nnx.Conv, images: jax.Array) -> jax.Array:
    """Equal colours can share one kernel, the sum of theirs, at a third of the cost."""
    grey = nnx.clone(conv)
    grey.kernel, grey.in_features = nnx.Param(conv.kernel[...].sum(axis=2, keepdims=True)), 1
    grey.kernel_shape = grey.kernel.shape
    return grey(images)


def _check_position(layer: Layer, index: int, is_flat: bool) -> None:
    if not isinstance(layer, Layer):
        raise TypeError(
            f"Layer {index}, {layer!r}, is not one of btlib's layers. "
            "For other layers, write an nnx.Module and hand that to CNNClassifier."
        )
    if isinstance(layer, Dense | Dropout) != is_flat:
        raise ValueError(
            f"Layer {index}, {type(layer).__name__}, is out of place: convolutions and pools come "
            "first, then one Flatten, then dense layers and dropout."
        )

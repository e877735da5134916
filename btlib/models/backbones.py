"""Eight ImageNet networks as functions from pixels to features. Weights have their timm or torchvision names."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array, lax

from btlib.models.network import Tap

Kernel = int | tuple[int, int]
CHANNELS_LAST = ("NHWC", "HWIO", "NHWC")


class Layers:
    """Applies named layers, and counts the work.

    It asks `weight(name, shape)` for arrays by their shape in PyTorch, and is given kernels in Flax's order.
    """

    def __init__(self, weight: Callable[[str, tuple[int, ...]], Any], epsilon: float, tap: Tap | None = None) -> None:
        self.weight, self.epsilon, self.tap = weight, epsilon, tap or (lambda maps: maps)
        self.multiply_adds = 0

    def conv(
        self,
        x: Array,
        name: str,
        filters: int,
        kernel: Kernel,
        stride: int = 1,
        padding: int | None = None,
        *,
        norm: str | None = None,
    ) -> Array:
        """Padded to keep the size, unless `padding` is given. `norm` names the normalisation that follows it."""
        window = (kernel, kernel) if isinstance(kernel, int) else kernel
        weights = self.weight(f"{name}.weight", (filters, x.shape[-1], *window))
        margins = [(length // 2 if padding is None else padding,) * 2 for length in window]

        def convolve(weights: Array) -> Array:
            return lax.conv_general_dilated(x, weights, (stride, stride), margins, dimension_numbers=CHANNELS_LAST)

        y = self.normalised(convolve, weights, norm) if norm else convolve(weights)
        self.multiply_adds += weights.size * y.shape[1] * y.shape[2]
        return y

    def depthwise(self, x: Array, name: str, stride: int, norm: str) -> Array:
        """A 3x3 filter for each channel alone, as shifted copies: XLA's grouped convolution is slow on CPUs."""
        weights, side = self.weight(f"{name}.weight", (x.shape[-1], 1, 3, 3)), x.shape[1]
        x = jnp.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])

        def convolve(weights: Array) -> Any:
            places = np.ndindex(3, 3)
            return sum(x[:, i : i + side : stride, j : j + side : stride] * weights[i, j, 0] for i, j in places)

        self.multiply_adds += weights.size * math.ceil(side / stride) ** 2
        return self.normalised(convolve, weights, norm)

    def bias(self, x: Array, name: str) -> Array:
        return x + self.weight(f"{name}.bias", x.shape[-1:])

    def normalised(self, convolve: Callable[[Array], Array], weights: Array, name: str) -> Array:
        """Batch normalisation by its stored statistics, in fine-tuning too. It scales the weights, and not the maps."""
        parts = ("weight", "bias", "running_mean", "running_var")
        scale, bias, mean, variance = (self.weight(f"{name}.{part}", weights.shape[-1:]) for part in parts)
        scale = scale * lax.rsqrt(variance + self.epsilon)
        return convolve(weights * scale) + (bias - mean * scale)

    def dense(self, x: Array, name: str, units: int) -> Array:
        self.multiply_adds += units * x.shape[-1]
        return self.bias(x @ self.weight(f"{name}.weight", (units, x.shape[-1])).T, name)

    def unit(self, x: Array, name: str, *settings: Any, **options: Any) -> Array:
        """Convolution, normalisation and ReLU, as both Inception networks name them."""
        return nnx.relu(self.conv(x, f"{name}.conv", *settings, **options, norm=f"{name}.bn"))


def _max_pool(x: Array, kernel: int = 3, stride: int = 2, padding: int = 0, round_up: bool = False) -> Array:
    extra = (kernel - x.shape[1]) % stride if round_up else 0
    return nnx.max_pool(x, (kernel, kernel), (stride, stride), [(padding, padding + extra)] * 2)


def _flatten_at(x: Array, side: int) -> Array:
    """PyTorch's adaptive average pool, which lets dense layers take any image size; then channels first."""
    cells = np.arange(x.shape[1])
    spans = [(cells >= i * len(cells) // side) & (cells < math.ceil((i + 1) * len(cells) / side)) for i in range(side)]
    means = np.array([span / span.sum() for span in spans], np.float32)
    return jnp.einsum("nhwc,ih,jw->ncij", x, means, means).reshape(len(x), -1)


def _join(*branches: Array) -> Array:
    return jnp.concatenate(branches, axis=-1)


def alexnet(net: Layers, x: Array) -> Array:
    for at, *settings in [(0, 64, 11, 4, 2), (3, 192, 5), (6, 384, 3), (8, 256, 3), (10, 256, 3)]:
        x = nnx.relu(net.bias(net.conv(x, f"features.{at}", *settings), f"features.{at}"))
        x = _max_pool(x) if at in (0, 3, 10) else x
    x = nnx.relu(net.dense(_flatten_at(net.tap(x), 6), "classifier.1", 4096))
    return nnx.relu(net.dense(x, "classifier.4", 4096))


def vgg(net: Layers, x: Array, depths: Sequence[int]) -> Array:
    at = 0
    for filters, depth in zip((64, 128, 256, 512, 512), depths, strict=True):
        for _ in range(depth):
            x, at = nnx.relu(net.bias(net.conv(x, f"features.{at}", filters, 3), f"features.{at}")), at + 2
        x, at = _max_pool(x, 2), at + 1
    x = nnx.relu(net.dense(_flatten_at(net.tap(x), 7), "pre_logits.fc1", 4096))
    return nnx.relu(net.dense(x, "pre_logits.fc2", 4096))


def resnet(net: Layers, x: Array, depths: Sequence[int], bottleneck: bool) -> Array:
    return net.tap(resnet_stages(net, x, depths, bottleneck)[-1]).mean(axis=(1, 2))


def resnet_stages(
    net: Layers,
    x: Array,
    depths: Sequence[int],
    bottleneck: bool = False,
    widths: Sequence[int] = (64, 128, 256, 512),
    frozen: int = 0,
) -> list[Array]:
    """The maps after each stage. No gradient reaches the first `frozen` stages."""
    x, stages = _max_pool(nnx.relu(net.conv(x, "conv1", widths[0], 7, 2, norm="bn1")), padding=1), []
    for stage, (depth, width) in enumerate(zip(depths, widths, strict=True)):
        for block in range(depth):
            name, stride = f"layer{stage + 1}.{block}", 2 if stage and not block else 1
            convs = (
                [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
                if bottleneck
                else [(width, 3, stride), (width, 3, 1)]
            )
            y = x
            for number, settings in enumerate(convs, start=1):
                y = y if number == 1 else nnx.relu(y)
                y = net.conv(y, f"{name}.conv{number}", *settings, norm=f"{name}.bn{number}")
            if stride > 1 or x.shape != y.shape:
                x = net.conv(x, f"{name}.downsample.0", y.shape[-1], 1, stride, norm=f"{name}.downsample.1")
            x = nnx.relu(x + y)
        stages.append(x := lax.stop_gradient(x) if stage < frozen else x)
    return stages


def mobilenet_v2(net: Layers, x: Array) -> Array:
    relu6 = jax.nn.relu6
    x = relu6(net.conv(x, "conv_stem", 32, 3, 2, norm="bn1"))
    x = relu6(net.depthwise(x, "blocks.0.0.conv_dw", 1, norm="blocks.0.0.bn1"))
    x = net.conv(x, "blocks.0.0.conv_pw", 16, 1, norm="blocks.0.0.bn2")
    stages = [(24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for stage, (filters, depth, stride) in enumerate(stages, start=1):
        for block in range(depth):
            name = f"blocks.{stage}.{block}"
            y = relu6(net.conv(x, f"{name}.conv_pw", 6 * x.shape[-1], 1, norm=f"{name}.bn1"))
            y = relu6(net.depthwise(y, f"{name}.conv_dw", 1 if block else stride, norm=f"{name}.bn2"))
            y = net.conv(y, f"{name}.conv_pwl", filters, 1, norm=f"{name}.bn3")
            x = x + y if block else y
    return net.tap(relu6(net.conv(x, "conv_head", 1280, 1, norm="bn2"))).mean(axis=(1, 2))


GOOGLENET_BLOCKS = {
    "3a": (64, 96, 128, 16, 32, 32),
    "3b": (128, 128, 192, 32, 96, 64),
    "4a": (192, 96, 208, 16, 48, 64),
    "4b": (160, 112, 224, 24, 64, 64),
    "4c": (128, 128, 256, 24, 64, 64),
    "4d": (112, 144, 288, 32, 64, 64),
    "4e": (256, 160, 320, 32, 128, 128),
    "5a": (256, 160, 320, 32, 128, 128),
    "5b": (384, 192, 384, 48, 128, 128),
}


def googlenet(net: Layers, x: Array) -> Array:
    """torchvision's version, whose weights have 3x3 kernels where the original has 5x5."""
    x = _max_pool(net.unit(x, "conv1", 64, 7, 2), round_up=True)
    x = _max_pool(net.unit(net.unit(x, "conv2", 64, 1), "conv3", 192, 3), round_up=True)
    for block, (direct, first_in, first, second_in, second, pooled) in GOOGLENET_BLOCKS.items():
        name = f"inception{block}.branch"
        x = _join(
            net.unit(x, f"{name}1", direct, 1),
            net.unit(net.unit(x, f"{name}2.0", first_in, 1), f"{name}2.1", first, 3),
            net.unit(net.unit(x, f"{name}3.0", second_in, 1), f"{name}3.1", second, 3),
            net.unit(_max_pool(x, stride=1, padding=1), f"{name}4.1", pooled, 1),
        )
        if block in ("3b", "4e"):
            x = _max_pool(x, 3 if block == "3b" else 2, round_up=True)
    return net.tap(x).mean(axis=(1, 2))


def inception_v3(net: Layers, x: Array) -> Array:
    def branch(x: Array, name: str, *units: tuple[Any, ...]) -> Array:
        for number, settings in enumerate(units, start=1):
            x = net.unit(x, f"Mixed_{name}_{number}" if len(units) > 1 else f"Mixed_{name}", *settings)
        return x

    def pooled(x: Array, block: str, filters: int) -> Array:
        return branch(nnx.avg_pool(x, (3, 3), padding="SAME"), f"{block}.branch_pool", (filters, 1))

    def fork(x: Array, name: str) -> Array:
        return _join(branch(x, f"{name}a", (384, (1, 3))), branch(x, f"{name}b", (384, (3, 1))))

    wide, tall, halve = (1, 7), (7, 1), (3, 2, 0)
    x = net.unit(net.unit(x, "Conv2d_1a_3x3", 32, *halve), "Conv2d_2a_3x3", 32, 3, padding=0)
    x = _max_pool(net.unit(x, "Conv2d_2b_3x3", 64, 3))
    x = _max_pool(net.unit(net.unit(x, "Conv2d_3b_1x1", 80, 1), "Conv2d_4a_3x3", 192, 3, padding=0))
    for block, filters in {"5b": 32, "5c": 64, "5d": 64}.items():
        x = _join(
            branch(x, f"{block}.branch1x1", (64, 1)),
            branch(x, f"{block}.branch5x5", (48, 1), (64, 5)),
            branch(x, f"{block}.branch3x3dbl", (64, 1), (96, 3), (96, 3)),
            pooled(x, block, filters),
        )
    x = _join(
        branch(x, "6a.branch3x3", (384, *halve)),
        branch(x, "6a.branch3x3dbl", (64, 1), (96, 3), (96, *halve)),
        _max_pool(x),
    )
    for block, n in {"6b": 128, "6c": 160, "6d": 160, "6e": 192}.items():
        x = _join(
            branch(x, f"{block}.branch1x1", (192, 1)),
            branch(x, f"{block}.branch7x7", (n, 1), (n, wide), (192, tall)),
            branch(x, f"{block}.branch7x7dbl", (n, 1), (n, tall), (n, wide), (n, tall), (192, wide)),
            pooled(x, block, 192),
        )
    x = _join(
        branch(x, "7a.branch3x3", (192, 1), (320, *halve)),
        branch(x, "7a.branch7x7x3", (192, 1), (192, wide), (192, tall), (192, *halve)),
        _max_pool(x),
    )
    for block in ("7b", "7c"):
        x = _join(
            branch(x, f"{block}.branch1x1", (320, 1)),
            fork(branch(x, f"{block}.branch3x3_1", (384, 1)), f"{block}.branch3x3_2"),
            fork(branch(x, f"{block}.branch3x3dbl", (448, 1), (384, 3)), f"{block}.branch3x3dbl_3"),
            pooled(x, block, 192),
        )
    return net.tap(x).mean(axis=(1, 2))

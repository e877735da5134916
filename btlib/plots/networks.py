"""Pictures of a network and of what happens inside it."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from skimage.util import montage

from btlib.models import Conv, Network
from btlib.plots.style import panels
from btlib.training import standardise

LAYER_COLOURS = {"Conv": "C0", "MaxPool": "C5", "AvgPool": "C5", "Dense": "C1"}


def diagram(network: Network) -> Figure:
    """A box for each layer's output: its height grows with the maps' side, its width with their number."""
    table = network.table()
    figure, ax = plt.subplots(figsize=(max(8, 0.75 * len(table)), 4.6))
    for place, (row, shape) in enumerate(zip(table.itertuples(), network.shapes, strict=True)):
        if len(shape) == 1:
            height, width = np.log1p(shape[0]) / 12, 0.08
        else:
            height, width = np.sqrt(shape[0] / network.size), 0.07 * np.sqrt(min(shape[-1], 128))
        colour = LAYER_COLOURS.get(row.layer.split()[0], "0.65")
        ax.add_patch(Rectangle((place - width / 2, -height / 2), width, height, color=colour))
        ax.text(place, height / 2 + 0.03, row.output, rotation=90, ha="center", va="bottom", fontsize=11)
    ax.axhline(0, color="0.7", linewidth=1, zorder=0)
    ax.set_xticks(range(len(table)), table["layer"], rotation=45, ha="right")
    ax.set(xlim=(-0.6, len(table) - 0.4), ylim=(-0.55, 1.2), yticks=[])
    ax.set_xlabel("each layer's output: taller for larger maps, wider for more channels")
    ax.spines["left"].set_visible(False)
    return figure


def feature_maps(fitted: Any, image: np.ndarray, convolution: int) -> np.ndarray:
    """The output (channels, rows, columns) of a fitted classifier's first (1), second (2), ... convolution."""
    network = fitted.network_
    outputs = network.activations(standardise(image[None]))
    convolved = [output for layer, output in zip(network.layers, outputs, strict=True) if isinstance(layer, Conv)]
    return np.moveaxis(np.asarray(convolved[convolution - 1][0]), -1, 0)


def kernels(weights: np.ndarray) -> Figure:
    """The kernels (rows, columns, channels, filters) of a convolution, each summed over its channels."""
    each = np.moveaxis(np.asarray(weights).sum(axis=2), -1, 0)
    largest = float(abs(each).max())
    figure, axes = panels(len(each), 16, 0.7, 0.8)
    for ax, kernel in zip(axes, each, strict=True):
        ax.pcolormesh(kernel[::-1], cmap="RdBu_r", vmin=-largest, vmax=largest)
        ax.set(aspect="equal", xticks=[], yticks=[])
    return figure


def activations(maps: np.ndarray, title: str = "") -> Figure:
    """Every channel in one mosaic, each stretched to its own range. White is a strong response."""
    columns = 16 if len(maps) > 32 else 8
    rows = -(-len(maps) // columns)
    stretched = maps / np.maximum(maps.max(axis=(1, 2), keepdims=True), 1e-9)
    figure, (ax,) = panels(1, 1, 11, 11 * rows / columns + 0.5)
    ax.imshow(montage(stretched, fill=1, grid_shape=(rows, columns), padding_width=1))
    ax.set_title(title)
    ax.set_axis_off()
    return figure

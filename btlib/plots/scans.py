"""Pictures of slices."""

from collections.abc import Iterable

import numpy as np
from matplotlib.figure import Figure

from btlib.data import Dataset
from btlib.plots.style import class_colours, literal, panels


def slices(data: Dataset, titles: Iterable[str] | None = None, columns: int = 6, outline: bool = True) -> Figure:
    """Every slice of a small data set, with its tumour outlined if there is a mask."""
    figure, axes = panels(len(data), columns, 2.1, 2.4)
    colours = class_colours(data.classes)
    for index, (ax, title) in enumerate(zip(axes, data.labels if titles is None else titles, strict=True)):
        ax.imshow(data.images[index], vmin=0, vmax=255)
        if outline and data.masks is not None and data.masks[index].any():
            ax.contour(data.masks[index], [0.5], colors=[colours[data.labels[index]]], linewidths=1.8)
        ax.set_title(literal(title), fontsize=12)
        ax.set_axis_off()
    return figure


def gallery(data: Dataset, per_class: int = 6, seed: int = 0, outline: bool = True) -> Figure:
    """A row of randomly drawn slices for each class."""
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(data.labels == name) for name in data.classes]
    drawn = [rng.choice(rows, per_class, replace=len(rows) < per_class) for rows in members]
    return slices(data[np.concatenate(drawn)], columns=per_class, outline=outline)

"""Pictures of slices."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from btlib.data import Dataset
from btlib.plots.style import class_colours, literal, panels


def slices(data: Dataset, titles: Iterable[str] | None = None, columns: int = 6, outline: bool = True) -> Figure:
    """Every slice of a small data set, with its tumour outlined if there is a mask."""
    titles = [literal(title) for title in (data.labels if titles is None else titles)]
    figure, axes = panels(len(data), columns, 2.1, 2.4 + 0.5 * max(title.count("\n") for title in titles))
    colours = class_colours(data.classes)
    for index, (ax, title) in enumerate(zip(axes, titles, strict=True)):
        ax.imshow(data.images[index], vmin=0, vmax=255)
        if outline and data.masks is not None and data.masks[index].any():
            ax.contour(data.masks[index], [0.5], colors=[colours[data.labels[index]]], linewidths=1.8)
        ax.set_title(title, fontsize=12)
        ax.set_axis_off()
    return figure


def sizes(data: Dataset) -> Figure:
    """For each class, how many slices its patients have, and how large its tumours are."""
    figure, (left, right) = panels(2, 2, 5.5, 4)
    for name, colour in class_colours(data.classes).items():
        members = data[data.labels == name]
        left.ecdf(np.unique(members.groups, return_counts=True)[1], color=colour, label=literal(name))
        if members.masks is not None:
            right.ecdf(100 * members.masks.mean(axis=(1, 2)), color=colour)
    left.set(xlabel="slices of one patient", ylabel="share of patients with at most this")
    right.set(xlabel="tumour area (% of the slice)", ylabel="share of slices with at most this")
    left.set_xlim(left=0)
    left.legend()
    if data.masks is None:
        right.text(0.5, 0.5, "These data have no masks.", ha="center")
    return figure


def heat_maps_over(maps: Mapping[str, tuple[np.ndarray, Dataset]], count: int = 5) -> Figure:
    """A row for each set of heat maps, laid over the first slices of each class. Tumours are outlined in white."""
    figure, axes = panels(len(maps) * count, count, 2.2, 2.1)
    for row, (name, (heat, data)) in enumerate(maps.items()):
        by_turns = pd.Series(data.labels).groupby(data.labels).cumcount().argsort(kind="stable")
        for index, ax in zip(np.resize(by_turns, count), axes[row * count :], strict=False):
            ax.imshow(data.images[index], vmin=0, vmax=255)
            ax.imshow(heat[index], cmap="autumn", vmin=0, vmax=1, alpha=0.65 * heat[index].clip(0, 1))
            if data.masks is not None and data.masks[index].any():
                ax.contour(data.masks[index], [0.5], colors="white", linewidths=1)
            ax.set(xticks=[], yticks=[], title="" if row else literal(data.labels[index]))
        axes[row * count].set_ylabel(name.replace(", ", ",\n"), fontsize=12)
    return figure


def gallery(data: Dataset, per_class: int = 6, seed: int = 0, outline: bool = True, columns: int = 0) -> Figure:
    """Randomly drawn slices of each class: a row for each, unless `columns` is given."""
    rng = np.random.default_rng(seed)
    members = [np.flatnonzero(data.labels == name) for name in data.classes]
    drawn = [rng.choice(rows, per_class, replace=len(rows) < per_class) for rows in members]
    return slices(data[np.concatenate(drawn)], columns=columns or per_class, outline=outline)

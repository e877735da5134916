"""Pictures of a search's trials."""

from collections.abc import Sequence

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from btlib.plots.style import SHADED, panels


def heat_maps(trials: pd.DataFrame, pairs: Sequence[tuple[str, str]]) -> Figure:
    """For each pair of axes, validation accuracy averaged over all the other axes."""
    figure, axes = panels(len(pairs), 3, 5.2, 4)
    means = [100 * trials.pivot_table("accuracy", rows, columns) for rows, columns in pairs]
    low, high = min(each.min(axis=None) for each in means), max(each.max(axis=None) for each in means)
    for ax, table in zip(axes, means, strict=True):
        sns.heatmap(table, annot=True, fmt=".1f", vmin=low, vmax=high, ax=ax, **SHADED)
        ax.tick_params(axis="y", rotation=0)
    figure.set_layout_engine("constrained", wspace=0.1)
    figure.suptitle("mean validation accuracy (%)")
    return figure


def effects(trials: pd.DataFrame, names: Sequence[str]) -> Figure:
    """A panel for each axis, with a dot for each trial and a line through the means."""
    figure, axes = panels(len(names), 5, 2.7, 4, sharey=True)
    percent = trials.assign(accuracy=100 * trials["accuracy"]).reset_index(drop=True)
    for ax, name in zip(axes, names, strict=True):
        sns.stripplot(percent, x=name, y="accuracy", color="C0", alpha=0.4, jitter=False, ax=ax)
        sns.pointplot(percent, x=name, y="accuracy", color="C1", errorbar=None, ax=ax)
        ax.set_ylabel("validation accuracy (%)")
        ax.tick_params(axis="x", rotation=45 if percent[name].nunique() > 2 else 0)
        ax.grid(axis="y")
    return figure

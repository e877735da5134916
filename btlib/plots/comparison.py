"""Pictures of the stored results of many methods."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from btlib.plots.style import panels

STAGES = {  # column: legend, marker, colour
    "claimed": ("claimed by its paper", "*", "black"),
    "as published": ("ours, paper's protocol", "D", "C1"),
    "fresh by slice": ("fresh weights, by slice", "s", "C3"),
    "accuracy": ("groups kept apart, with 95 % interval", "o", "C0"),
}


def _fair(table: pd.DataFrame) -> str:
    return "by patient" if (table["protocol"] == "by patient").all() else "groups kept apart"


def headline(table: pd.DataFrame, fair: str | None = None) -> Figure:
    """A row for each method, from the accuracy claimed to the one that survives a fair test."""
    figure, ax = plt.subplots(figsize=(11.5, 1.9 + 0.45 * len(table)))
    rows, stages = np.arange(len(table)), table.reindex(columns=list(STAGES))
    ax.hlines(rows, stages.min(axis=1), stages.max(axis=1), color="0.85", linewidth=7, zorder=0)
    ax.hlines(rows, table["low"], table["high"], color="C0")
    for column, (label, marker, colour) in STAGES.items():
        label = label.replace("groups kept apart", fair or _fair(table))
        size = {"*": 19, "D": 11, "s": 7, "o": 9}[marker]  # nested, since two stages may coincide
        ax.plot(stages[column], rows, marker, color=colour, markersize=size, label=label)
    for row, accuracy in enumerate(table["accuracy"]):
        ax.text(1.01, row, f"{accuracy:.1%}", transform=ax.get_yaxis_transform(), va="center", color="C0")
    ax.set_yticks(rows, [f"{method} ({size:.0f} px)" if size > 0 else method for method, size in table["size"].items()])
    ax.set(ylim=(len(table) - 0.5, -0.5), xlabel="accuracy (diamonds and squares come from protocols that leak)")
    ax.set_xlim(right=1.01)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(axis="x")
    figure.legend(loc="outside upper center", ncols=2)
    return figure


def costs(table: pd.DataFrame, columns: list[str]) -> Figure:
    """Accuracy against each measure of cost. Methods are numbered, since their names would overlap."""
    figure, axes = panels(len(columns), 3, 4.2, 6.2, sharey=True)
    for ax, column in zip(axes, columns, strict=True):
        for number, (name, row) in enumerate(table.iterrows(), start=1):
            ax.plot([], [], " ", label=f"{number}  {name}")
            if row[column] > 0:
                ax.plot([row[column]] * 2, [row["low"], row["high"]], color="0.75", linewidth=1.5)
                badge = {"boxstyle": "circle,pad=0.2", "facecolor": "C0", "edgecolor": "white"}
                ax.text(
                    row[column],
                    row["accuracy"],
                    str(number),
                    color="white",
                    ha="center",
                    va="center",
                    bbox=badge,
                    fontsize=11,
                )
        ax.set(xscale="log", xlabel=column)
        ax.margins(x=0.12)
        ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        ax.grid()
    axes[0].set_ylabel(f"accuracy, {_fair(table)}")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, handlelength=0)
    return figure

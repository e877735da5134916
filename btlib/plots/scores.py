"""Pictures of results. Each takes results by name, and gives every name a panel or a row."""

from collections.abc import Mapping

import matplotlib.pyplot as plt
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import auc, roc_curve

from btlib.evaluation import Result
from btlib.evaluation.result import describe_leak
from btlib.plots.style import SHADED, class_colours, literal, panels


def _leak(result: Result) -> str:
    return f"leak {describe_leak(result.leak, result.leak_found)}"


def accuracies(results: Mapping[str, Result], baseline: float | None = None) -> Figure:
    """Accuracy with its 95 % interval, marked by whether the result may leak."""
    figure, ax = plt.subplots(figsize=(10, 1.6 + 0.5 * len(results)))
    for row, result in enumerate(results.values()):
        colour, marker = ("C1", "D") if result.leak != 0 else ("C0", "o")
        ax.plot(result.interval, [row, row], color=colour)
        ax.plot(result.accuracy, row, marker, color=colour, markersize=9)
        note = f"{result.accuracy:.1%}, {_leak(result)}"
        ax.text(1.02, row, note, transform=ax.get_yaxis_transform(), va="center", color=colour)
    if baseline is not None:
        ax.axvline(baseline, color="0.4", linestyle=":")
        ax.set_title("dotted: always answering the largest class", fontsize=12, loc="left", color="0.3")
    ax.set_yticks(range(len(results)), [literal(name) for name in results])
    ax.set(ylim=(len(results) - 0.5, -0.5), xlabel="accuracy, with its 95 % interval")
    ax.set_xlim(right=min(ax.get_xlim()[1], 1.005))
    ax.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(axis="x")
    return figure


def confusions(results: Mapping[str, Result], columns: int = 3) -> Figure:
    """Counts of slices, shaded by their share of the true class."""
    figure, axes = panels(len(results), columns, 4.6, 4.4)
    for ax, (name, result) in zip(axes, results.items(), strict=True):
        counts = result.confusion.rename(index=literal, columns=literal)
        shares = counts.div(counts.sum(axis=1).clip(lower=1), axis=0)
        sns.heatmap(shares, annot=counts, fmt="d", vmin=0, vmax=1, square=True, ax=ax, **SHADED)
        ax.set(title=f"{literal(name)}\n{_leak(result)}", xlabel="predicted", ylabel="true")
        plt.setp(ax.get_xticklabels(), rotation=30, ha="right")
        plt.setp(ax.get_yticklabels(), rotation=0)
    return figure


def curves(results: Mapping[str, Result]) -> Figure:
    """Accuracy above and loss below, epoch by epoch, with one line for each fold's network."""
    figure, axes = panels(2 * len(results), len(results), max(3.6, 8 / len(results)), 3.3)
    for column, (name, result) in enumerate(results.items()):
        for ax, metric in zip(axes[column :: len(results)], ("accuracy", "loss"), strict=True):
            for history in (model.history_ for model in result.models):
                for key, label, style in [(metric, "training", "C0-"), (f"val_{metric}", "validation", "C1--")]:
                    if key in history:
                        ax.plot(history["epoch"], history[key], style, label=label, linewidth=1.4, alpha=0.8)
            ax.set(xlabel="epoch", ylabel=metric)
            ax.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            ax.grid()
        axes[column].set(title=name, ylim=(0, 1.02))
        axes[column + len(results)].set_ylim(bottom=0)
    lines = {line.get_label(): line for ax in axes for line in ax.lines}
    axes[0].legend(handles=list(lines.values()), loc="lower right")
    return figure


def rocs(results: Mapping[str, Result], columns: int = 2) -> Figure:
    """Each class against the rest, as the threshold on its probability moves."""
    figure, axes = panels(len(results), columns, 5.2, 4.6)
    for ax, (name, result) in zip(axes, results.items(), strict=True):
        labels, scores = result.predictions["label"], result.scores
        if scores is None:
            raise ValueError(f"{name} gives neither probabilities nor scores, so it has no ROC curve.")
        for label, colour in class_colours(labels).items():
            false_rate, true_rate, _ = roc_curve(labels == label, scores[label])
            ax.plot(false_rate, true_rate, color=colour, label=f"{literal(label)}: {auc(false_rate, true_rate):.2f}")
        ax.plot([0, 1], [0, 1], ":", color="0.5")
        ax.set(title=f"{name}, {_leak(result)}", xlabel="1 - specificity", ylabel="sensitivity")
        ax.legend(title="AUC", loc="lower right", frameon=True, fontsize=11)
    return figure

"""A notebook's one helper: its settings, its data, and the saving of its figures and tables."""

import html
import os
import re
import warnings
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import display
from matplotlib.figure import Figure
from sklearn.base import clone

from btlib.course import parameters
from btlib.course.profiles import ROOT, settings_for
from btlib.data import Dataset, load
from btlib.plots import use_style
from btlib.progress import duration
from btlib.storage import atomic

FIGSHARE_CLASSES = ["glioma", "meningioma", "pituitary"]


class Lesson:
    """Files go where the runner says. A notebook run alone writes to runs/, never over committed results."""

    def __init__(self, number: str, profile: str) -> None:
        if shell := get_ipython():
            parameters.check_injected(shell.user_ns["In"])
        self.number, self.profile, self.settings = number, profile, settings_for(profile)
        self.folder = Path(os.environ.get("BTLIB_RUN_FIGURES") or ROOT / "runs" / profile / "figures")
        self.own_data = os.environ.get("BTLIB_RUN_DATA")
        self.on_phantoms = not (self.settings.real_data or self.own_data)
        use_style()
        print(f"Profile: {profile}.")
        if self.on_phantoms:
            print("The scans here are phantoms: drawings made to show the lessons, and no evidence for them.")
            print("Each table of results is followed by the same table from real scans.")

    def load(self, size: int) -> Dataset:
        """Figshare, or the phantoms of its three classes, or the data given to the runner."""
        if not self.on_phantoms:
            return load(self.own_data or "figshare", size)
        data = load("phantom", size)
        return data[np.isin(data.labels, FIGSHARE_CLASSES)]

    def figure(self, name: str, figure: Figure, *data: Dataset) -> None:
        """Stamp, save and show a figure. One that holds a picture is named *.scan.png, which git ignores."""
        figure.text(1, 0, self._origin(data), ha="right", va="top", fontsize=10, color="0.35")
        suffix = ".scan.png" if any(ax.images for ax in figure.axes) else ".png"
        with atomic(self.folder / f"{self.number}_{name}{suffix}") as draft:
            figure.savefig(draft, bbox_inches="tight", metadata={"Software": None})
        display(figure)
        plt.close(figure)

    def table(self, name: str, table: pd.DataFrame, *data: Dataset, show: bool = True) -> None:
        """Save and show a table. On phantoms, show the committed one from real scans after it."""
        file = f"{self.number}_{name}.csv"
        flat = table.reset_index(drop=table.index.names == [None] and table.index.dtype.kind == "i")
        stamped = flat.rename(columns={"index": "name"}).assign(source=self._origin(data))
        with atomic(self.folder / file) as draft:
            inert = stamped.map(_inert).rename(columns=_inert)
            inert.to_csv(draft, index=False, float_format="%.6g", encoding="utf-8", lineterminator="\n")
        if show:
            _show(stamped)
        if show and data and self.on_phantoms:
            if (committed := ROOT / "figures" / "class" / file).is_file():
                _show(pd.read_csv(committed, encoding="utf-8"), "Real scans, from the committed run. ")
            else:
                print(f"No result from real scans to compare with: figures/class/{file} is missing.")

    def estimate(self, net: Any, data: Dataset, fits: float) -> None:
        """Time one short fit, and say how long this many fits on four fifths of the data may take."""
        sample = data[np.random.default_rng(0).permutation(len(data))[:400]]
        trial = clone(net).set_params(epochs=2, early_stopping=False, validation_fraction=0)
        with warnings.catch_warnings(action="ignore"):  # two epochs are not meant to learn anything
            history = trial.fit(sample.images, sample.labels).history_
        per_image = history["seconds"].iloc[-1] / len(sample)  # the first epoch includes compilation
        total = per_image * 0.8 * len(data) * net.recipe().epochs * fits
        print(f"Training will take roughly {duration(total)} here, or less if it stops early or has run before.")

    def _origin(self, data: tuple[Dataset, ...]) -> str:
        used = ", ".join(dict.fromkeys(f"{each.name} at {each.size} px" for each in data))
        return f"Data: {used or 'none'}. Profile: {self.profile}."


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and re.match(r"[=+\-@\t\r]", cell) else cell


def _show(table: pd.DataFrame, note: str = "") -> None:
    style = table.drop(columns="source").style.hide(axis="index")
    style = style.format(precision=3, thousands=",", na_rep="", escape="html").format_index(escape="html", axis=1)
    caption = note + table["source"].iloc[0]
    text = f"{caption}\n{style.data.round(3).to_string(index=False)}"
    display({"text/html": style.set_caption(html.escape(caption)).to_html(), "text/plain": text}, raw=True)

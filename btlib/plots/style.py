"""The course's look."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
ORANGE, SKY, GREEN, BLUE, RED, PINK, GREY = "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7", "#777777"
KNOWN_CLASSES = {
    "glioma": ORANGE,
    "meningioma": BLUE,
    "pituitary": GREEN,
    "metastasis": PINK,
    "no tumour": GREY,
    "tumour": RED,
    "II": SKY,
    "III": "#C5B800",
    "IV": "#000000",
}
# Pale enough at its darkest for black numbers, which read better on a projector than white ones.
SHADED: dict[str, Any] = {
    "cmap": LinearSegmentedColormap.from_list("shades", ["#FAFAFE", "#9188D6"]),
    "annot_kws": {"color": "black"},
    "cbar": False,
}


def use_style() -> None:
    plt.style.use(Path(__file__).with_name("matplotlibrc"))


def class_colours(classes: Iterable[str]) -> dict[str, str]:
    """The same colour for a class in every figure."""
    names = sorted(set(classes))
    free = [colour for name, colour in KNOWN_CLASSES.items() if name not in names]
    spare = itertools.cycle(free or KNOWN_CLASSES.values())
    return {name: KNOWN_CLASSES.get(name) or next(spare) for name in names}


def literal(name: object) -> str:
    """Keep Matplotlib from reading a name with dollar signs as mathematics."""
    return str(name).replace("$", r"\$")


def panels(count: int, columns: int, width: float, height: float, **options: bool) -> tuple[Figure, list[Axes]]:
    """A grid of `count` panels, each of the given size in inches."""
    columns = min(columns, count)
    rows = -(-count // columns)
    figure = plt.figure(figsize=(width * columns, height * rows))
    axes = np.ravel(figure.subplots(rows, columns, squeeze=False, **options)).tolist()  # type: ignore[call-overload]
    for unused in axes[count:]:
        unused.remove()
    return figure, axes[:count]

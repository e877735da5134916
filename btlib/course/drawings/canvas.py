"""A sheet of squared paper, whose rows count downwards."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

INK, ACCENT = "#332288", "#AA3355"
BLUE, ROSE, SAND, PALE = "#BBCCEE", "#FFB3BA", "#EEEEBB", "#F4F4F4"


class Canvas:
    def __init__(self, width: float, height: float) -> None:
        self.figure = Figure(figsize=(10, 10 * height / width))
        self.figure.set_layout_engine("none")
        self.ax = self.figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0), aspect="equal")
        self.ax.set_axis_off()

    def text(self, x: float, y: float, words: Any, ha: str = "center", va: str = "center", **style: Any) -> None:
        self.ax.text(x, y, str(words), ha=ha, va=va, **style)

    def box(self, x: float, y: float, width: float, height: float, words: Any = "", colour: Any = PALE) -> None:
        self.ax.add_patch(Rectangle((x, y), width, height, facecolor=colour, edgecolor="0.45", linewidth=0.8))
        self.text(x + width / 2, y + height / 2, words)

    def grid(self, x: float, y: float, values: Any, colours: Any = PALE, title: str = "", side: float = 1) -> None:
        """A square for each value. `colours` is one colour, or one for each square."""
        values, colours = np.broadcast_arrays(np.atleast_2d(values), colours)
        for (row, column), value in np.ndenumerate(values):
            self.box(x + column * side, y + row * side, side, side, value, colours[row, column])
        self.text(x + values.shape[1] * side / 2, y - 0.25, title, va="bottom")

    def arrow(self, start: tuple[float, float], end: tuple[float, float], words: str = "", colour: str = INK) -> None:
        self.ax.annotate("", end, start, arrowprops={"arrowstyle": "-|>", "color": colour, "linewidth": 1.8})
        self.text((start[0] + end[0]) / 2, min(start[1], end[1]) - 0.2, words, va="bottom", color=colour)


def marked(shape: tuple[int, int], where: Any, colour: str = ROSE) -> np.ndarray:
    """Colours for a grid, with some squares picked out."""
    colours = np.full(shape, PALE)
    colours[where] = colour
    return colours

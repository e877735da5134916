"""A head, much simplified."""

from matplotlib.figure import Figure
from matplotlib.patches import Ellipse

from btlib.course.drawings.canvas import ACCENT, PALE, Canvas
from btlib.plots.style import KNOWN_CLASSES


def _head(canvas: Canvas, x: float, y: float, from_the_front: bool = False) -> None:
    ax, width = canvas.ax, 3.4 if from_the_front else 4.2
    ax.fill([x - 0.8, x + 0.9, x + 0.9, x - 0.8], [y, y, y + 2.9, y + 2.9], facecolor=PALE, edgecolor="0.45")
    if not from_the_front:
        ax.fill([x - 1.9, x - 2.7, x - 1.6], [y, y + 1, y + 1.2], facecolor=PALE, edgecolor="0.45", zorder=1)
    ax.add_patch(Ellipse((x, y), width, 4.4, facecolor=PALE, edgecolor="0.45"))
    ax.add_patch(Ellipse((x, y - 0.9), width - 0.9, 2.1, facecolor="0.8"))
    for eye in (-0.7, 0.7) if from_the_front else (-1.65,):
        ax.add_patch(Ellipse((x + eye, y + 0.35), 0.35, 0.25, facecolor="0.3"))


def planes() -> Figure:
    canvas = Canvas(19, 7.6)
    cuts: dict[str, tuple[list[float], list[float]]] = {
        "axial: separates\ntop and bottom": ([-2.7, 2.7], [-0.6, -0.6]),
        "coronal: separates\nfront and back": ([0, 0], [-2.7, 3.1]),
        "sagittal: separates\nleft and right": ([0, 0], [-2.7, 3.1]),
    }
    for place, (name, (across, down)) in enumerate(cuts.items()):
        x, y = 3.3 + 6.3 * place, 4.3
        _head(canvas, x, y, from_the_front=name.startswith("sagittal"))
        canvas.ax.plot([x + each for each in across], [y + each for each in down], color=ACCENT, linewidth=4)
        canvas.text(x, 0.8, name)
    return canvas.figure


def tumour_sites() -> Figure:
    canvas = Canvas(15, 5.8)
    _head(canvas, 4, 2.6)
    sites = {
        "meningioma": (4.6, 0.85, 0.7, "on the membranes around the brain"),
        "glioma": (4.7, 1.9, 2.3, "inside the brain"),
        "pituitary": (3.5, 2.95, 3.9, "under the brain, behind the eyes"),
    }
    for name, (x, y, line, where) in sites.items():
        canvas.ax.add_patch(Ellipse((x, y), 0.65, 0.5, facecolor=KNOWN_CLASSES[name], zorder=3))
        canvas.ax.plot([x, 6.8], [y, line], color=KNOWN_CLASSES[name], linewidth=1.5)
        canvas.text(7, line, f"{name}: {where}", ha="left")
    return canvas.figure

"""Classic features and classifiers."""

import numpy as np
from matplotlib.figure import Figure

from btlib.course.drawings.canvas import ACCENT, BLUE, INK, ROSE, Canvas, marked


def cooccurrence() -> Figure:
    canvas, image = Canvas(17, 6.2), np.array([[0, 0, 1], [0, 1, 2], [2, 2, 2]])
    counts = np.zeros((3, 3), int)
    np.add.at(counts, (image[:, :-1], image[:, 1:]), 1)
    canvas.grid(1.5, 1.8, image, marked((3, 3), ([0, 0, 1, 1], [1, 2, 0, 1])), "an image with\nthree grey levels")
    canvas.arrow((5, 3.3), (10, 3.3), "count the neighbours")
    canvas.grid(12, 1.8, counts + counts.T, marked((3, 3), ([0, 1], [1, 0])))
    for level in range(3):
        canvas.text(11.3, 2.3 + level, f"$i$ = {level}")
        canvas.text(12.5 + level, 1.4, f"$j$={level}")
    canvas.text(13.5, 0.6, "its matrix $C$")
    canvas.text(8.5, 5.7, "A 0 stands beside a 1 twice, so both red cells of the matrix hold 2.", color=ACCENT)
    return canvas.figure


def pca() -> Figure:
    figure, along, across = Figure(figsize=(8, 4.2)), np.array([0.9, 0.44]), np.array([-0.44, 0.9])
    first, second = np.random.default_rng(0).normal(size=(2, 60, 1)) * [[[1.5]], [[0.4]]]
    points, ax = first * along + second * across, figure.subplots()
    ax.plot(*np.stack([points, first * along]).transpose(2, 0, 1), color="0.85", linewidth=1, zorder=0)
    ax.axline((0, 0), (along[0], along[1]), color=INK, linewidth=0.8)
    ax.scatter(points[:, 0], points[:, 1], color="0.5", s=18)
    for tip, colour, words in [(3.4 * along, INK, "$v_1$: most variance"), (1.3 * across, ACCENT, "$v_2$: the rest")]:
        ax.annotate("", tip, (0, 0), arrowprops={"arrowstyle": "-|>", "color": colour, "linewidth": 2.5})
        ax.text(tip[0], tip[1] + 0.15, words, color=colour, ha="center")
    ax.set(xlabel="feature 1", ylabel="feature 2", xticks=[], yticks=[], aspect="equal", xlim=(-4, 4.5), ylim=(-2, 2.1))
    return figure


def one_versus_one() -> Figure:
    canvas = Canvas(19, 5.4)
    contests = {"glioma or meningioma?": 0.6, "glioma or pituitary?": -0.2, "meningioma or pituitary?": -0.9}
    canvas.box(0.2, 2.4, 2, 1, "a slice")
    for x, title in [(6.1, "three contests"), (10.3, "margin $m$"), (13, "winner")]:
        canvas.text(x, 0.4, title)
    for row, (question, margin) in enumerate(contests.items()):
        top = 1 + 1.4 * row
        canvas.arrow((2.3, 2.9), (3.2, top + 0.5))
        canvas.box(3.3, top, 5.6, 1, question, BLUE)
        canvas.text(10.3, top + 0.5, f"{margin:+}")
        canvas.text(13, top + 0.5, question.rstrip("?").split(" or ")[margin > 0])
    canvas.arrow((14.5, 2.9), (15.5, 2.9))
    canvas.box(15.6, 2, 3.2, 1.8, "meningioma:\ntwo wins", ROSE)
    return canvas.figure

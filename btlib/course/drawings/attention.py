"""Where a network looks."""

import numpy as np
from matplotlib.figure import Figure

from btlib.course.drawings.canvas import ACCENT, BLUE, PALE, ROSE, Canvas, marked


def guided_attention() -> Figure:
    canvas, tumour = Canvas(17, 8.6), marked((3, 3), (0, 2))
    weights = np.array([[0, 0.1, 0.8], [0, 0, 0.1], [0, 0, 0]])
    votes = np.array([[-1, 0, 3], [-1, -1, 1], [-2, -1, -1]])
    canvas.grid(0.5, 1.5, np.full((3, 3), ""), tumour, "a slice's cells;\nthe tumour is red")
    canvas.arrow((3.7, 3), (5.3, 3), "network")
    canvas.grid(5.5, 1.5, np.char.mod("%g", weights), tumour, "attention $a$")
    canvas.text(9, 3, "×", fontsize=22)
    canvas.grid(9.5, 1.5, votes, tumour, "votes $v$ for\none class")
    canvas.arrow((12.7, 3), (14.6, 3), "add up")
    canvas.grid(14.9, 2.5, (weights * votes).sum().round(1), BLUE, "its logit $z$")
    canvas.grid(5.95, 6.2, (tumour == ROSE).astype(int), tumour, side=0.7)
    canvas.text(5.6, 7.25, "mask $t$", ha="right")
    canvas.arrow((7, 6.1), (7, 4.6), colour=ACCENT)
    canvas.text(7.4, 5.4, "In training only, the loss pulls $a$ towards $t$.", ha="left", color=ACCENT)
    return canvas.figure


def grad_cam() -> Figure:
    canvas, weights = Canvas(19, 6.2), [2, 1, -1]
    maps = np.array(
        [[[0, 1, 2], [0, 0, 1], [0, 0, 0]], [[0, 0, 1], [0, 1, 0], [0, 0, 0]], [[0] * 3, [1, 0, 0], [2] * 3]]
    )
    for number, (values, weight) in enumerate(zip(maps, weights, strict=True), start=1):
        left = 4.3 * number - 4
        canvas.grid(left, 1, values, np.where(values, BLUE, PALE), f"map $A_{number}$")
        canvas.text(left + 1.5, 4.6, f"× $\\alpha_{number}$ = {weight}")
        canvas.text(left + 3.65, 2.5, "+" * (number < len(maps)), fontsize=22)
    heat = np.tensordot(weights, maps, 1).clip(0)
    canvas.arrow((12.3, 2.5), (15.2, 2.5), "ReLU")
    canvas.grid(15.5, 1, heat, np.where(heat, ROSE, PALE), "heat $H$")
    canvas.text(9.5, 5.7, "A map's weight says how much that map raises the winning logit.", color=ACCENT)
    return canvas.figure

"""Layers, the loss, and learning."""

import numpy as np
from matplotlib.figure import Figure
from scipy import signal, special

from btlib.course.drawings.canvas import ACCENT, BLUE, INK, PALE, ROSE, SAND, Canvas, marked


def gradient_descent() -> Figure:
    figure = Figure(figsize=(8, 3.6))
    ax, weights, steps = figure.subplots(), np.linspace(-3.2, 3.2), -3 * 0.55 ** np.arange(5)
    ax.plot(weights, weights**2, color="0.6")
    ax.plot(steps, steps**2, "o", color=INK)
    ax.quiver(steps[:-1], steps[:-1] ** 2, np.diff(steps), np.diff(steps**2), angles="xy", scale_units="xy", scale=1)
    ax.text(-2.7, 9, "start: a steep slope, so a long step", color=INK)
    ax.annotate("lowest loss:\nno slope", (0, 0), (0, 3), color=ACCENT, arrowprops={"arrowstyle": "->"})
    ax.set(xlabel="weight $w$", ylabel="loss $L$", xticks=[], yticks=[])
    return figure


def softmax() -> Figure:
    canvas, logits, true = Canvas(15, 4.4), np.array([[2.0], [0.5], [-1.0]]), marked((3, 1), 1)
    for row, name in enumerate(["glioma", "meningioma\n(true class)", "pituitary"]):
        canvas.text(2.2, 1.5 + row, name, ha="right")
    canvas.grid(2.5, 1, logits, true, "logits $z$")
    canvas.arrow((3.7, 2.5), (5.3, 2.5), "exp")
    canvas.grid(5.5, 1, np.exp(logits).round(2), true, "$e^z$")
    canvas.arrow((6.7, 2.5), (8.8, 2.5), "divide by\nthe sum")
    canvas.grid(9, 1, special.softmax(logits).round(2), true, "probabilities $p$")
    canvas.arrow((10.2, 2.5), (12.6, 2.5), "minus log\nof the true one")
    canvas.grid(12.8, 2, -special.log_softmax(logits)[1].round(2), ROSE, "loss $L$")
    return canvas.figure


def convolution() -> Figure:
    canvas, image = Canvas(17, 7), np.array([[0, 0, 1, 2, 2]] * 2 + [[0, 1, 2, 2, 1]] * 2 + [[1, 2, 2, 1, 0]])
    kernel = np.array([[-1, 0, 1]] * 3)
    output = signal.correlate2d(image, kernel, "valid")
    canvas.grid(0.5, 1, image, marked((5, 5), np.s_[:3, :3]), "image $x$, with one window")
    canvas.text(6.3, 3.5, "×", fontsize=22)
    canvas.grid(7, 2, kernel, BLUE, "kernel $w$")
    canvas.arrow((10.3, 3.5), (12.7, 3.5), "add up")
    canvas.grid(13, 2, output, marked((3, 3), (0, 0)), "output $y$")
    rows = " + ".join(f"({' + '.join(map(str, row))})" for row in (image[:3, :3] * kernel).tolist())
    canvas.text(8.5, 6.6, f"The red window, row by row: {rows} = {output[0, 0]}", color=ACCENT)
    return canvas.figure


def pooling() -> Figure:
    canvas, values = Canvas(17, 5.3), np.array([[1, 3, 0, 0], [4, 0, 2, 2], [0, 1, 5, 7], [2, 1, 1, 3]])
    colours, windows = np.array([[ROSE, BLUE], [SAND, PALE]]), values.reshape(2, 2, 2, 2)
    canvas.grid(6.5, 1, values, colours.repeat(2, axis=0).repeat(2, axis=1), "four windows")
    canvas.arrow((6.2, 3), (3.3, 3), "largest")
    canvas.grid(1, 2, windows.max(axis=(1, 3)), colours, "max pool")
    canvas.arrow((10.8, 3), (13.7, 3), "mean")
    canvas.grid(14, 2, windows.mean(axis=(1, 3)).astype(int), colours, "average pool")
    return canvas.figure


def receptive_field() -> Figure:
    canvas = Canvas(20, 7.6)
    layers = [("convolution, $k$ = 3", 3, 1, 2), ("pool, $k$ = 2", 5, 3, 2), ("convolution, $k$ = 3", 10, 6, 1)]
    for row, (name, count, seen, spacing) in enumerate([*layers, ("one row of pixels", 12, 8, 1)]):
        places, top = 12 + spacing * (np.arange(count) - (count - 1) / 2), 0.3 + 2 * row
        for x, is_seen in zip(places, abs(np.arange(count) - (count - 1) / 2) < seen / 2, strict=True):
            canvas.box(x - 0.5, top, 1, 1, colour=ROSE if is_seen else PALE)
        canvas.text(5.6, top + 0.5, name, ha="right")
        canvas.text(18.3, top + 0.5, f"{seen} red", ha="left", color=ACCENT)
    canvas.ax.fill([11.5, 12.5, 16, 8], [1.3, 1.3, 6.3, 6.3], color=ROSE, alpha=0.3, zorder=0)
    return canvas.figure


def one_by_one() -> Figure:
    canvas, blank = Canvas(17, 6.4), np.full((3, 3), "")
    for x, count, title in [(0.5, 6, "many channels in"), (12.5, 2, "few channels out")]:
        for channel in range(count):
            shift = 0.3 * (channel - count / 2)
            canvas.grid(x + 1 + shift, 2.5 + shift, blank, marked((3, 3), (0, 2)))
        canvas.text(x + 2.3, 0.7, title)
    canvas.arrow((5.5, 3.5), (6.9, 3.5))
    canvas.grid(7.2, 3, np.full((2, 6), ""), BLUE, "weights $w$: a row\nfor each filter", side=0.55)
    canvas.arrow((10.9, 3.5), (12.7, 3.5))
    canvas.text(8.9, 5.3, "Channels are mixed at\neach pixel separately.", color=ACCENT)
    return canvas.figure

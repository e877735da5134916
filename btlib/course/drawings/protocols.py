"""Ways to divide and to resample patients."""

import numpy as np
from matplotlib.figure import Figure

from btlib.course.drawings.canvas import ACCENT, BLUE, PALE, ROSE, SAND, Canvas


def splits() -> Figure:
    canvas, patients = Canvas(17, 7.4), np.array([list("ABCDE")] * 4)
    scattered = np.zeros(patients.shape, bool)
    scattered[[0, 2, 3, 1], [0, 1, 3, 4]] = True
    canvas.grid(1, 1, patients, np.where(scattered, ROSE, BLUE), "split by slice")
    canvas.text(3.5, 5.8, "Every test patient is\nalso in training.", color=ACCENT)
    canvas.grid(11, 1, patients, np.where(patients == "D", ROSE, BLUE), "split by patient")
    canvas.text(13.5, 5.8, "The test patient\nis new.")
    canvas.box(7.3, 2, 2.4, 0.9, "training", BLUE)
    canvas.box(7.3, 3.1, 2.4, 0.9, "test", ROSE)
    canvas.text(8.5, 7, "Each square is a slice, and each letter a patient.", color="0.35")
    return canvas.figure


def locked_search() -> Figure:
    canvas = Canvas(18, 6)
    canvas.text(9.5, 0.5, "development patients")
    canvas.text(16.2, 0.5, "test patients")
    for row in range(3):
        for fold in range(3):
            words, colour = ("validate", SAND) if fold == row else ("train", BLUE)
            canvas.box(5 + 3 * fold, 1 + row, 3, 1, words, colour)
    canvas.box(14.7, 1, 3, 3, "locked away")
    canvas.text(4.7, 2.5, "for every point\nof the grid", ha="right")
    canvas.box(5, 4.7, 9, 1, "train", BLUE)
    canvas.box(14.7, 4.7, 3, 1, "test", ROSE)
    canvas.text(4.7, 5.2, "once, for the winner", ha="right")
    return canvas.figure


def chain() -> Figure:
    canvas = Canvas(19, 8.2)
    for link in range(5):
        top = 1 + 1.45 * link
        canvas.text(2, top + 0.45, f"link {link + 1}")
        for fold in range(5):
            canvas.box(3 + 2 * fold, top, 2, 0.9, *(("test", ROSE) if fold == link else ("train", BLUE)))
        canvas.text(3 + 2 * link + 1, 0.5, f"fold {link + 1}")
        note = "already trained on in link 1" if link else "new to the weights"
        canvas.text(13.3, top + 0.45, f"Test: {note}", ha="left", color=ACCENT if link else "black", fontsize=12)
        if link:
            canvas.arrow((2, top - 0.7), (2, top + 0.15))
    canvas.text(0.6, 4.3, "weights are carried down", rotation=90)
    return canvas.figure


def bootstrap() -> Figure:
    canvas, names = Canvas(18, 7.6), np.array(list("ABCDE"))
    right, total = np.array([9, 4, 1, 6, 8]), np.array([10, 4, 5, 8, 8])
    draws = {"the real test": [0, 1, 2, 3, 4], "draw 1": [0, 0, 1, 3, 4], "draw 2": [1, 2, 2, 2, 3]}
    draws["draw 3"] = [0, 2, 3, 3, 4]
    canvas.text(8.5, 0.4, "each patient's right answers, and slices")
    for row, (name, drawn) in enumerate(draws.items()):
        top = 1 + 1.3 * row + 0.5 * bool(row)
        canvas.text(3.2, top + 0.5, name, ha="right")
        for place, at in enumerate(drawn):
            canvas.box(3.5 + 2 * place, top, 2, 1, f"{names[at]}: {right[at]}/{total[at]}", BLUE if row else PALE)
        hits, slices = right[drawn].sum(), total[drawn].sum()
        canvas.text(13.9, top + 0.5, f"{hits}/{slices} = {hits / slices:.0%}", ha="left")
    canvas.text(8.5, 7.1, "A patient may be drawn several times, or not at all.", color=ACCENT)
    return canvas.figure

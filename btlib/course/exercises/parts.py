"""The exercises in which a student builds a part that later cells use."""

from typing import Any

import jax
import numpy as np
from numpy import array

from btlib.course.exercises import solutions
from btlib.course.exercises.exercise import GROUPS, Exercise

PICTURE = array([[1, 2, 0, 3, 1], [0, 1, 3, 1, 2], [2, 2, 1, 0, 0], [3, 0, 1, 2, 1], [1, 1, 0, 3, 3]])
HEAT = array([[[0.1, 0.9], [0.2, 0.0]], [[0.5, 0.4], [0.3, 0.6]], [[0.0, 0.1], [0.3, 0.2]]])
MASKS = array([[[0, 1], [0, 0]], [[1, 1], [1, 0]], [[0, 0], [1, 1]]]) > 0


def _bowl(w: Any) -> Any:
    """(w - 3) ** 2"""
    return (w - 3) ** 2


def _steep_bowl(w: Any) -> Any:
    """w ** 4"""
    return w**4


def _fault_in_split(found: Any, groups: np.ndarray, n_folds: int) -> str | None:
    numbers = np.asarray(found, object)
    if numbers.shape != groups.shape or not all(number in range(n_folds + 1) for number in numbers.tolist()):
        return f"Return one fold number, from 0 to {n_folds - 1}, for each of the {len(groups)} slices."
    if divided := [group for group in groups.tolist() if len(set(numbers[groups == group])) > 1]:
        return f"The slices of {divided[0]} lie in different folds. Choose a fold for each group, and not each slice."
    if len(set(numbers)) != n_folds:
        return f"That uses {len(set(numbers))} folds, and there should be {n_folds}."
    return None


def _most_wins(margins: dict[tuple[str, str], float]) -> str:
    winners = [pair[margin > 0] for pair, margin in margins.items()]
    return max(sorted(winners), key=winners.count)


def _largest_sum(margins: dict[tuple[str, str], float]) -> str:
    def total(name: str) -> float:
        return sum(margin * (pair.count(name) and 2 * pair.index(name) - 1) for pair, margin in margins.items())

    return max(np.unique(list(margins)).tolist(), key=total)


PARTS = {
    "gradient_step": Exercise(
        [(_bowl, 1.0, 0.1), (_steep_bowl, 2.0, 0.01)],
        "`jax.grad(loss)` is a function. Call it on `weight` to get the gradient, and then follow the equation.",
        {
            "That moves uphill. Subtract the gradient.": lambda f, w, rate: w + rate * jax.grad(f)(w),
            "Multiply the gradient by the learning rate.": lambda f, w, rate: w - jax.grad(f)(w),
            "That uses the loss itself. Use its gradient.": lambda f, w, rate: w - rate * f(w),
        },
    ),
    "split_by_group": Exercise(
        [(GROUPS, 2), (array(["Cy", "Ann", "Bo", "Cy", "Ed", "Ann", "Di", "Flo", "Bo"]), 3)],
        "`np.unique(groups, return_inverse=True)[1]` numbers each slice's group. Turn that number into a fold.",
        {},
        judge=_fault_in_split,
    ),
    "convolve": Exercise(
        [(PICTURE, array([[1, 2], [0, -1]]), 1), (PICTURE, array([[1, 0, 0], [0, 2, 0], [0, -1, 0]]), 2)],
        "With k = len(kernel), the window at row i and column j is `image[i : i + k, j : j + k]`. Loop over i and j.",
        {
            "The window must move by `stride` pixels.": lambda x, k, s: solutions.convolve(x, k, 1),
            "Networks do not flip the kernel first.": lambda x, k, s: solutions.convolve(x, k[::-1, ::-1], s),
            "Rows and columns are swapped.": lambda x, k, s: solutions.convolve(x, k, s).T,
            "The window also fits at the last place.": lambda x, k, s: solutions.convolve(x[:-1, :-1], k, s),
        },
    ),
    "survivors": Exercise(
        [(array([0.70, 0.81, 0.60, 0.79, 0.77]), 0.25), (array([0.5, 0.6, 0.9, 0.4]), 0.75)],
        "`np.argsort` lists the positions from the lowest score to the highest. `np.ceil` rounds up.",
        {
            "Those are the worst points.": lambda a, keep: solutions.survivors(-a, keep),
            "Those are the scores. Return their positions.": lambda a, keep: a[solutions.survivors(a, keep)],
            "Round up, not down.": lambda a, keep: np.argsort(-a)[: int(keep * len(a))],
        },
        in_any_order=True,
    ),
    "chain_leaks": Exercise(
        [(GROUPS, [(array([0, 1, 2, 3]), array([4, 5, 6, 7])), (array([6, 7]), array([0, 1, 2, 5]))])],
        "Keep a set of every patient trained on so far. Add each link's to it before you score that link.",
        {
            "That is each fold by itself. The weights also remember the earlier links.": lambda g, pairs: [
                np.isin(g[b], g[a]).mean() for a, b in pairs
            ],
            "A link's own training patients count too, and not only earlier ones.": lambda g, pairs: [
                0,
                np.isin(g[pairs[1][1]], g[pairs[0][0]]).mean(),
            ],
        },
    ),
    "cooccurrence": Exercise(
        [(array([[0, 0, 1], [0, 1, 2], [0, 1, 1]]), 3), (array([[3, 0], [3, 0]]), 4)],
        "Start from zeros. For each pixel and its right-hand neighbour, add 1 at [left, right] and at [right, left].",
        {
            "That counts the pixel below. Take the one to the right.": lambda x, n: solutions.cooccurrence(x.T, n),
            "Count each pair in both orders.": lambda x, n: np.histogram2d(
                x[:, :-1].ravel(), x[:, 1:].ravel(), np.arange(n + 1)
            )[0],
        },
    ),
    "vote": Exercise(
        [
            ({("a", "b"): 0.1, ("a", "c"): -0.9, ("b", "c"): -0.1},),
            ({("a", "b"): -0.2, ("a", "c"): 0.8, ("b", "c"): -0.3},),
            ({("a", "b"): 0.9, ("a", "c"): -0.2, ("b", "c"): 0.3},),
        ],
        "Keep two dicts by class: wins, and summed margins. A margin counts as minus for the first class of its pair.",
        {
            "Where the wins are tied, the summed margins must decide.": _most_wins,
            "Wins come first. The summed margins only break a tie.": _largest_sum,
        },
    ),
    "bootstrap": Exercise(
        [(array([20, 1, 0]), array([20, 2, 4]), array([[0, 0, 1], [1, 2, 2], [0, 1, 2], [2, 0, 2]]))],
        "`right[draws]` has a row for each draw. Add up each row, and do the same for `total`.",
        {
            "That weights all patients equally. Add up the slices first.": lambda r, t, d: (r / t)[d].mean(axis=1),
            "Each draw has its own number of slices.": lambda r, t, d: r[d].sum(axis=1) / t.sum(),
        },
    ),
    "peak_in_tumour": Exercise(
        [(HEAT, MASKS), (HEAT[1:], MASKS[1:])],
        "For one slice, `heat.argmax()` is the position of the peak in `mask.ravel()`. Average over the slices.",
        {
            "That is the count. Divide by the number of slices.": lambda h, m: len(h) * solutions.peak_in_tumour(h, m),
            "Each slice has a peak of its own.": lambda h, m: m.flat[h.argmax()],
        },
    ),
    "repeats": Exercise(
        [(array([PICTURE[:2, :2], PICTURE[:2, :2], PICTURE[:2, :2].T, PICTURE[2:4, :2], PICTURE[:2, :2]]),)],
        "Keep a set of the images that you have seen. `image.tobytes()` can go into a set.",
        {
            "That marks the first copy too, so none would be kept.": lambda x: [
                (x == each).all(axis=(1, 2)).sum() > 1 for each in x
            ],
            "That marks the images to keep. Mark the repeats.": lambda x: ~solutions.repeats(x),
        },
    ),
    "crop_to_head": Exercise(
        [(np.pad(PICTURE[:2] * 50, [(1, 3), (2, 0)]), 20), (np.pad(PICTURE * 20, 2, constant_values=9), 30)],
        "`np.nonzero(image > background)` gives the rows and the columns of the bright pixels. Cut from least to most.",
        {
            "A slice stops before its end, so add 1 to the last row and column.": lambda x, b: solutions.crop_to_head(
                x, b
            )[:-1, :-1],
            "The background is not always 0. Compare with `background`.": lambda x, b: solutions.crop_to_head(x, 0),
        },
    ),
}

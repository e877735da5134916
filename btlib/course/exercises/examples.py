"""The short exercises at the end of each notebook."""

import numpy as np
from numpy import array

from btlib.course.exercises.exercise import GROUPS, Exercise

SURE = array([[0.9, 0.1], [0.2, 0.8], [0.55, 0.45], [0.3, 0.7], [0.6, 0.4]])

EXERCISES = {
    "stretch": Exercise(
        [(array([[100.0, 200], [300, 500]]),), (array([[-5.0, 0], [5, 0]]),)],
        "First shift the darkest value to 0. Then divide by the new brightest, and multiply by 255.",
        {
            "The darkest value is not 0 yet: subtract it first.": lambda x: 255 * x / x.max(),
            "Divide by the range, not by the old maximum.": lambda x: 255 * (x - x.min()) / x.max(),
            "That runs from 0 to 1. Go on to 255.": lambda x: (x - x.min()) / np.ptp(x),
        },
        tolerance=0.99,  # whole numbers will do
    ),
    "leak": Exercise(
        [(GROUPS, array([0, 3, 4]), array([1, 2, 5, 6, 7])), (GROUPS, array([0, 1, 2]), array([3, 5]))],
        "`groups[test]` has the patient of each test slice. `np.isin` says which of those occur in another array.",
        {
            "No slice is on both sides. Compare patients, not slice numbers.": lambda g, a, b: np.isin(b, a).mean(),
            "Count slices, not patients.": lambda g, a, b: np.isin(np.unique(g[b]), g[a]).mean(),
            "That is the share of the training slices.": lambda g, a, b: np.isin(g[a], g[b]).mean(),
            "Give a share from 0 to 1, and not a percentage.": lambda g, a, b: 100 * np.isin(g[b], g[a]).mean(),
        },
    ),
    "balanced_accuracy": Exercise(
        [(array(list("aaaabb")), array(list("aaabbb"))), (array(list("abcc")), array(list("cccc")))],
        "For each class in `labels`, take its slices and find the share that is right. Average those shares.",
        {"That is plain accuracy, in which a large class counts for more.": lambda y, p: np.mean(y == p)},
    ),
    "output_side": Exercise(
        [(21, 3, 2, 1), (227, 6, 4, 0), (64, 3, 1, 0)],
        "Count the places where the kernel fits on the padded side, moving by `stride`. The first place counts too.",
        {
            "Padding is added on both sides.": lambda n, k, s, p: (n + p - k) // s + 1,
            "You counted the moves. The starting place gives an output too.": lambda n, k, s, p: (n + 2 * p - k) // s,
            "A kernel cannot take part of a step: round down with //.": lambda n, k, s, p: (n + 2 * p - k) / s + 1,
        },
    ),
    "conv_parameters": Exercise(
        [(3, 8, 16), (1, 32, 10)],
        "One filter has a weight for each cell of the kernel in each channel, and one bias.",
        {
            "Each filter also has a bias.": lambda k, c, f: k * k * c * f,
            "A filter reads every channel, with separate weights for each.": lambda k, c, f: (k * k + 1) * f,
        },
    ),
    "cross_entropy": Exercise(
        [(array([2.0, 0, -1]), 1), (array([0.0, 0]), 0)],
        "Softmax is `np.exp(logits)`, divided by its sum. Take the true class's share, and then minus its logarithm.",
        {
            "The sign is wrong: a loss is never negative.": lambda z, y: z[y] - np.log(np.exp(z).sum()),
            "Use the true class, not the likeliest.": lambda z, y: np.log(np.exp(z).sum()) - z.max(),
        },
    ),
    "count_fits": Exercise(
        [({"kernel": [3, 5, 7], "blocks": [1, 2, 3, 4]}, 5), ({"l2": [0, 1]}, 2)],
        "Every value of one axis meets every value of the others, and each such point is fitted once a fold.",
        {
            "That varies one axis at a time. A grid has every combination.": lambda a, n: n * sum(map(len, a.values())),
            "That is the number of points. Each needs a fit a fold.": lambda a, n: np.prod([*map(len, a.values())]),
        },
    ),
    "near_the_best": Exercise(
        [(array([0.70, 0.81, 0.60, 0.79, 0.77]), 0.03), (array([0.5, 0.9]), 0.1)],
        "Compare with `accuracies.max() - standard_error`. `np.flatnonzero` turns True and False into positions.",
        {
            "Those are the scores. Return their positions.": lambda a, e: a[a >= a.max() - e],
            "Nearly: turn these into positions, with `np.flatnonzero`.": lambda a, e: a >= a.max() - e,
        },
        in_any_order=True,
    ),
    "halving_epochs": Exercise(
        [(10, [1, 3, 10], 0.25), (64, [1, 4], 0.5)],
        "In each round, add survivors times epochs. Then keep the share `keep` of them, rounded up.",
        {
            "Only the survivors go on to the next round.": lambda n, e, k: n * sum(e),
            "Points come whole: round up.": lambda n, e, k: sum(n * k**at * each for at, each in enumerate(e)),
            "Round up, not down.": lambda n, e, k: sum(int(n * k**at) * each for at, each in enumerate(e)),
        },
    ),
    "widest_detour": Exercise(
        [(32,), (10,), (64,)],
        "Try each width with `multiply_adds`. The detour is a 1x1 and then a 3x3, and must cost strictly less.",
        {
            "The 1x1 convolution has a cost of its own.": lambda c: c - 1,
            "At that width the detour saves nothing. Take one less.": lambda c: np.ceil(0.9 * c),
        },
    ),
    "receptive_field": Exercise(
        [([3, 1, 2, 3], [1, 1, 2, 1]), ([6, 2, 6], [4, 2, 1])],
        "Start at 1. Each layer adds (kernel - 1) times the product of the strides of the layers before it.",
        {
            "After a stride, each further step covers more pixels.": lambda k, s: 1 + sum(array(k) - 1),
            "A layer's own stride counts only for later layers.": lambda k, s: 1 + (array(k) - 1) @ np.cumprod(s),
        },
    ),
    "steps_taken": Exercise(
        [(110, 25, 10), (64, 32, 3)],
        "One step uses one batch. Count the batches in an epoch, with the short one at its end.",
        {
            "The short last batch is a step too.": lambda n, b, e: n // b * e,
            "Each epoch ends with a whole step: round up.": lambda n, b, e: n / b * e,
        },
    ),
    "homogeneity": Exercise(
        [(array([[4, 2, 1], [2, 6, 0], [1, 0, 2]]),), (np.eye(2),)],
        "`i, j = np.indices(counts.shape)` gives each cell's levels. See how the contrast was averaged above.",
        {
            "Divide by the number of pairs, so that the image's size does not matter.": lambda c: (
                c / (1 + abs(np.subtract(*np.indices(c.shape))))
            ).sum()
        },
    ),
    "scale_fairly": Exercise(
        [(array([[0.0, 10], [2, 30], [4, 20]]), array([[6.0, 20], [3, 60]]))],
        "Take each column's mean and standard deviation (`axis=0`) from the training rows, and use them on the others.",
        {
            "That learns from the test rows, which is a leak.": lambda a, b: (b - b.mean(0)) / b.std(0),
            "The test rows helped to set that scale.": lambda a, b: (b - (x := np.vstack([a, b])).mean(0)) / x.std(0),
            "StandardScaler divides by n, and not n - 1: use ddof=0.": lambda a, b: (b - a.mean(0)) / a.std(0, ddof=1),
            "Each feature needs its own mean and scale: use axis=0.": lambda a, b: (b - a.mean()) / a.std(),
        },
    ),
    "contests_needed": Exercise(
        [(5,), (3,), (1000,)],
        "Each class meets each of the others once.",
        {
            "That counts A against B and B against A.": lambda n: n * (n - 1),
            "That is one-versus-rest.": lambda n: n,
        },
    ),
    "patient_accuracy": Exercise(
        [(array([20, 1, 0]), array([20, 2, 3]))],
        "Find each patient's own accuracy first, and then average those.",
        {"That pools the slices, so patients with many count for more.": lambda r, t: r.sum() / t.sum()},
    ),
    "gap_interval": Exercise(
        [(array([80.0, 90, 70, 85]), array([78.0, 87, 69, 81]))],
        "Subtract draw by draw. `np.quantile` then finds the values with 2.5 % and 97.5 % below them.",
        {
            "Sorting each method's scores breaks the pairs. Subtract first.": lambda a, b: (
                np.quantile(a, [0.025, 0.975]) - np.quantile(b, [0.025, 0.975])
            ),
            "That holds 90 %. Leave 2.5 % at each end.": lambda a, b: np.quantile(a - b, [0.05, 0.95]),
        },
    ),
    "worth_considering": Exercise(
        [(array([0.9, 0.7, 0.8, 0.6]), array([50, 1, 60, 2])), (array([0.6, 0.7, 0.8]), array([1, 2, 3]))],
        "For each method, ask whether any other is both more accurate and cheaper. Keep the positions where none is.",
        {"A less accurate method is still worth considering if it is cheaper.": lambda a, c: [a.argmax()]},
        in_any_order=True,
    ),
    "attention_on_tumour": Exercise(
        [(array([[1.0, 0.5], [0.5, 0]]), array([[True, True], [False, False]])), (np.ones((2, 2)), np.eye(2) > 0)],
        "`heat[mask]` picks the values inside the tumour. Compare their sum with the sum of all.",
        {"The map does not add up to 1. Divide by its sum.": lambda heat, mask: heat[mask].sum()},
    ),
    "accuracy_when_sure": Exercise(
        [(SURE, array([0, 1, 1, 0, 0]), 0.65), (SURE, array([0, 0, 1, 0, 0]), 0.8)],
        "A slice's confidence is the largest value in its row. Score the rows that reach the threshold.",
        {
            "A confidence that equals the threshold reaches it: use >=.": lambda p, y, t: np.mean(
                (p.argmax(1) == y)[p.max(1) > t]
            ),
            "An abstention is no mistake. Divide by the number answered.": lambda p, y, t: np.mean(
                (p.argmax(1) == y) & (p.max(1) >= t)
            ),
            "Confidence cannot depend on the truth, which the model does not know.": lambda p, y, t: np.mean(
                (p.argmax(1) == y)[p[np.arange(len(y)), y] >= t]
            ),
        },
    ),
    "ensemble": Exercise(
        [(array([[0.5, 0.45, 0.05], [0.1, 0.2, 0.7]]), array([[0.05, 0.45, 0.5], [0.6, 0.3, 0.1]]))],
        "Average the two tables cell by cell. Then find the column of each row's largest value.",
        {"Those are the mean probabilities. Now pick each row's class.": lambda a, b: (a + b) / 2},
    ),
    "patient_of": Exercise(
        [("Training/glioma/P017_3.png",), ("Testing/no_tumor/P1204_11 (1).JPG",)],
        'Cut off the folders first, at the last "/". The patient is what then stands before the "_".',
        {"The folders are still there, so one person would get two names.": lambda file: file.split("_")[0]},
    ),
    "most_folds": Exercise(
        [(array(list("aaaaabbb")), GROUPS), (array(list("abbabbbb")), GROUPS), (array(list("aaabbbbb")), GROUPS)],
        "Count the different groups in each class. The rarest class sets the limit.",
        {
            "Count groups, not slices.": lambda y, g: np.unique(y, return_counts=True)[1].min(),
            "Then some folds would lack a class.": lambda y, g: len(set(g)),
        },
    ),
    "groups_on_both_sides": Exercise(
        [
            (GROUPS, array(["train", "train", "test", "train", "train", "test", "test", "train"])),
            (GROUPS, array(["train", "train", "validation", "validation", "test", "test", "train", "train"])),
        ],
        "For each group, look at `parts[groups == group]`. Return the names with more than one part.",
        {
            "Some of those are only in the test part, which is fine.": lambda g, p: set(g[p == "test"]),
            "There can be a validation part too.": lambda g, p: set(g[p == "train"]) & set(g[p == "test"]),
        },
        in_any_order=True,
    ),
    "accuracy_without_copies": Exercise(
        [(array([1, 1, 0, 1, 0, 1]) > 0, array([0, 7, -1, -1, -1, 3]))],
        "`originals` is -1 for a picture that is no copy. Take the mean of `right` over those.",
        {
            "Those are the copies. Score the others.": lambda right, of: right[of >= 0].mean(),
            "0 is the position of a slice, so that picture is a copy.": lambda right, of: right[of <= 0].mean(),
        },
    ),
    "threshold_for": Exercise(
        [(np.arange(101) / 100, 0.95), (np.arange(101) ** 2 / 1e4, 0.8)],
        "`np.quantile(values, share)` is the value that this share of the values lie below.",
        {"That share would lie below the threshold, and get no answer.": np.quantile},
        tolerance=0.011,  # the nearest value will do
    ),
    "distance_from": Exercise(
        [(array([[0.0, 10], [2, 30]]), array([4.0, 60])), (array([[1.0, 0], [5, 2]]), array([3.0, 2]))],
        "Subtract each column's mean and divide by its `std`. Then take the root of the sum of squares.",
        {
            "Divide by each column's standard deviation, or the largest column decides alone.": lambda rows, row: (
                np.linalg.norm(row - rows.mean(axis=0))
            ),
        },
    ),
}

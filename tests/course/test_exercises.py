import re

import jax  # noqa: F401
import nbformat
import numpy as np
import pandas as pd
import pytest
import scipy
import skimage  # noqa: F401
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler

from btlib.course.exercises import ALL as EXERCISES
from btlib.course.exercises import answer_or_solution, check, solution, solutions
from btlib.course.exercises.parts import PARTS
from btlib.course.profiles import NOTEBOOKS

# What students write, and a word of the hint that it should earn.
WRONG = {
    "gradient_step": ("weight + learning_rate * jax.grad(loss)(weight)", "uphill"),
    "split_by_group": ("np.arange(len(groups)) % n_folds", "different folds"),
    "convolve": ("scipy.signal.convolve2d(image, kernel, 'valid')[::stride, ::stride]", "flip"),
    "survivors": ("np.argsort(accuracies)[: int(np.ceil(keep * len(accuracies)))]", "worst"),
    "cooccurrence": ("skimage.feature.graycomatrix(image.astype('uint8'), [1], [0], levels)[..., 0, 0]", "both orders"),
    "vote": ("max('abc', key=[pair[m > 0] for pair, m in margins.items()].count)", "tied"),
    "bootstrap": ("np.mean(right[draws] / total[draws], axis=1)", "equally"),
    "peak_in_tumour": ("sum(mask.flat[heat.argmax()] for heat, mask in zip(heat_maps, masks))", "count"),
    "repeats": ("[sum((image == other).all() for other in images) > 1 for image in images]", "first copy"),
    "receptive_field": ("1 + sum(kernel - 1 for kernel in kernels)", "stride"),
    "stretch": ("image / image.max() * 255", "subtract"),
    "leak": ("len(set(groups[train]) & set(groups[test])) / len(set(groups[test]))", "Count slices"),
    "balanced_accuracy": ("sum(labels == predicted) / len(labels)", "plain accuracy"),
    "output_side": ("(side - kernel + padding) // stride + 1", "both sides"),
    "conv_parameters": ("kernel**2 * channels * filters", "bias"),
    "cross_entropy": ("np.log(np.exp(logits[label]) / sum(np.exp(logits)))", "sign"),
    "count_fits": ("sum(len(values) for values in axes.values()) * n_folds", "every combination"),
    "near_the_best": ("accuracies > max(accuracies) - standard_error", "positions"),
    "halving_epochs": ("sum(n_points * each for each in epochs)", "survivors"),
    "widest_detour": ("channels - 1", "cost of its own"),
    "chain_leaks": ("[np.mean([g in groups[a] for g in groups[b]]) for a, b in pairs]", "remember"),
    "steps_taken": ("epochs * (n_slices // batch_size)", "short last batch"),
    "homogeneity": ("sum(n / (1 + abs(i - j)) for (i, j), n in np.ndenumerate(counts))", "Divide"),
    "scale_fairly": ("(test_rows - test_rows.mean(axis=0)) / test_rows.std(axis=0)", "leak"),
    "contests_needed": ("n_classes**2 - n_classes", "B against A"),
    "patient_accuracy": ("sum(right) / sum(total)", "pools"),
    "gap_interval": ("np.percentile(first - second, [5, 95])", "90 %"),
    "worth_considering": ("[np.argmax(accuracies)]", "cheaper"),
    "attention_on_tumour": ("(heat * mask).sum()", "Divide"),
    "accuracy_when_sure": (
        "np.mean((probabilities.max(1) > threshold) * (probabilities.argmax(1) == truth))",
        "absten",
    ),
    "ensemble": ("np.mean([first, second], axis=0)", "pick"),
    "patient_of": ("file[: file.index('_')]", "folders"),
    "most_folds": ("min(list(labels).count(name) for name in labels)", "Count groups"),
    "groups_on_both_sides": ("np.unique(groups[parts == 'test'])", "only in the test"),
    "crop_to_head": ("image[tuple(slice(min(at), max(at)) for at in np.nonzero(image > background))]", "add 1"),
    "accuracy_without_copies": ("right[originals < 1].mean()", "position"),
    "threshold_for": ("np.percentile(evidence, 100 * coverage)", "no answer"),
    "distance_from": ("np.sqrt(((row - training_rows.mean(0)) ** 2).sum())", "deviation"),
}


def defined(source, name):
    exec(source, names := dict(globals()))
    return names[name]


def exercise_cells(path):
    return [
        cell.source for cell in nbformat.read(path, as_version=4).cells if "exercise" in cell.metadata.get("tags", [])
    ]


@pytest.mark.parametrize("name", EXERCISES)
def test_the_solution_passes_and_a_plausible_mistake_gets_its_own_hint(name, capsys):
    assert check(defined(solution(name), name))
    expression, word = WRONG[name]
    assert not check(defined(f"{solution(name).splitlines()[0]}\n    return {expression}", name))
    hint = capsys.readouterr().out.partition("Hint: ")[2].strip()
    assert word in hint and hint != EXERCISES[name].hint


@pytest.mark.parametrize("form", ["np.where({})", "set(np.flatnonzero({}))", "np.argwhere({})[::-1]"])
def test_positions_may_come_in_any_order_and_container(form):
    answer = form.format("accuracies >= accuracies.max() - error")
    assert check(defined(f"def near_the_best(accuracies, error):\n    return {answer}", "near_the_best"))


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("stretch", "np.rint(np.interp(image, (image.min(), image.max()), (0, 255))).astype('uint8')"),
        ("split_by_group", "[1 + sorted(set(groups), reverse=True).index(group) % n_folds for group in groups]"),
        ("split_by_group", "pd.Series(pd.factorize(groups)[0] % n_folds)"),
        ("convolve", "scipy.signal.correlate2d(image, kernel, 'valid')[::stride, ::stride].tolist()"),
        ("survivors", "pd.Series(accuracies).nlargest(int(np.ceil(keep * len(accuracies)))).index"),
        ("chain_leaks", "(x for x in solutions.chain_leaks(groups, pairs))"),
        ("repeats", "pd.DataFrame(images.reshape(len(images), -1)).duplicated().astype(int)"),
        ("cross_entropy", "-jax.nn.log_softmax(logits)[None, label]"),
        ("groups_on_both_sides", "[group for group in groups if len(set(parts[groups == group])) > 1]"),
    ],
)
def test_other_right_answers_pass(name, answer):
    assert check(defined(f"{solution(name).splitlines()[0]}\n    return {answer}", name))


def test_a_mistakes_hint_is_not_given_for_matching_it_by_chance(capsys):
    assert not check(defined("def contests_needed(n_classes):\n    return 20", "contests_needed"))
    assert EXERCISES["contests_needed"].hint in capsys.readouterr().out


def test_later_cells_use_a_right_answer_and_otherwise_the_solution_and_say_so(capsys):
    scores, header = np.array([0.1, 0.9, 0.5]), "calls = []\ndef survivors(accuracies, keep):\n    "
    assert answer_or_solution(defined(header + "return ...", "survivors"))(scores, 0.5).tolist() == [1, 2]
    assert "uses the solution" in capsys.readouterr().out
    right = defined(header + "calls.append(keep)\n    return set(solutions.survivors(accuracies, keep))", "survivors")
    assert answer_or_solution(right)(scores, 0.5).tolist() == [1, 2] and right.__globals__["calls"][-1] == 0.5
    assert "solution" not in capsys.readouterr().out


def test_an_answer_that_forgets_the_validation_part_is_wrong(capsys):
    answer = "set(groups[parts == 'train']) & set(groups[parts == 'test'])"
    assert not check(defined(f"def groups_on_both_sides(groups, parts):\n    return {answer}", "groups_on_both_sides"))
    assert "validation part" in capsys.readouterr().out.partition("Hint")[2]


@pytest.mark.parametrize(
    "body", ["return 1 / 0", "return 'text'", "return [[1], [1, 2]]", "return print", "image *= 0"]
)
def test_no_answer_can_stop_the_notebook_or_spoil_the_examples(body, capsys):
    assert not check(defined(f"def stretch(image):\n    {body}", "stretch")) and "stretch" in capsys.readouterr().out
    assert not check(3) and EXERCISES["stretch"].cases[0][0].any()


def test_every_exercise_is_asked_once_and_each_notebook_builds_a_part_that_it_uses(capsys):
    asked = []
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        cells = exercise_cells(path)
        code = "\n".join(cell.source for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == "code")
        parts = re.findall(r"answer_or_solution\((\w+)\)", code)
        assert parts and all(part in PARTS and len(re.findall(rf"\b{part}\(", code)) > 1 for part in parts)
        assert len(cells) >= (1 if path.name.startswith("00") else 4)
        for cell in cells:
            asked.append(name := re.match(r"def (\w+)", cell)[1])
            defined(cell, name)
            assert "not answered yet" in capsys.readouterr().out
            assert cell.splitlines()[0] == solution(name).splitlines()[0]
    assert sorted(asked) == sorted(EXERCISES)


def test_the_parts_agree_with_the_libraries(bars):
    from btlib.features import OneVersusOne, logistic_regression, texture

    image = bars.images[0] // 16
    assert np.array_equal(
        solutions.convolve(image, kernel := np.arange(9.0).reshape(3, 3), 2),
        scipy.signal.correlate2d(image, kernel, "valid")[::2, ::2],
    )
    diagonals = [np.stack([image[:-1, :-1].ravel(), image[1:, 1:].ravel()], 1)]
    diagonals += [np.stack([image[:-1, 1:].ravel(), image[1:, :-1].ravel()], 1)]
    counts = sum(solutions.cooccurrence(each, 16) for each in [image, image.T, *diagonals])
    assert np.allclose(counts / counts.sum(), texture.cooccurrence(bars.images[0], 16))
    rows = np.random.default_rng(0).normal(size=(len(bars), 2))
    model = OneVersusOne({"only": KNeighborsClassifier(7)}).fit(rows, bars.labels)
    smooth = OneVersusOne(logistic_regression(0.01)).fit(rows, bars.labels)
    for each in (smooth, model):
        scores = np.sort(each.decision_function(rows), axis=1)
        is_settled = scores[:, -1] - scores[:, -2] > 1e-9
        votes = np.array([solutions.vote(row) for row in pd.DataFrame(each.margins(rows)).to_dict("records")])
        assert is_settled.mean() > 0.8 and (votes == each.predict(rows))[is_settled].all()


def test_solutions_agree_with_the_libraries(bars):
    from btlib.models import build

    rng = np.random.default_rng(0)
    guesses, rows = rng.permutation(bars.labels), rng.normal(size=(9, 3))
    assert solutions.balanced_accuracy(bars.labels[9:], guesses[9:]) == pytest.approx(
        balanced_accuracy_score(bars.labels[9:], guesses[9:])
    )
    assert np.allclose(solutions.scale_fairly(rows[:6], rows[6:]), StandardScaler().fit(rows[:6]).transform(rows[6:]))
    assert solutions.cross_entropy(np.log([1, 3]), 1) == pytest.approx(log_loss([1], [[0.25, 0.75]], labels=[0, 1]))
    first = build("irmak_detect", 67, 2).table().iloc[0]
    assert first["parameters"] == solutions.conv_parameters(6, 3, 128)
    assert first["output"].startswith(f"{solutions.output_side(67, 6, 4, 0)} x")
    assert solutions.widest_detour(32) == 28 and solutions.halving_epochs(10, [1, 3, 10], 0.25) == 10 + 9 + 10

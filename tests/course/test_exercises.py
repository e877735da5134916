import re

import nbformat
import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, log_loss
from sklearn.preprocessing import StandardScaler

from btlib.course.exercises import check, solution, solutions
from btlib.course.exercises.examples import EXERCISES
from btlib.course.profiles import NOTEBOOKS

# What students write, and a word of the hint that it should earn.
WRONG = {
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
}


def defined(source, name):
    exec(source, names := {"np": np, "check": check})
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
    assert word in hint and hint in EXERCISES[name].mistakes


@pytest.mark.parametrize("form", ["np.where({})", "set(np.flatnonzero({}))", "np.argwhere({})[::-1]"])
def test_positions_may_come_in_any_order_and_container(form):
    answer = form.format("accuracies >= accuracies.max() - error")
    assert check(defined(f"def near_the_best(accuracies, error):\n    return {answer}", "near_the_best"))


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


def test_every_notebook_asks_three_unanswered_exercises_in_the_order_of_the_solutions(capsys):
    asked = []
    for path in sorted(NOTEBOOKS.glob("*.ipynb")):
        cells = exercise_cells(path)
        assert len(cells) >= 3
        for cell in cells:
            asked.append(name := re.match(r"def (\w+)", cell)[1])
            defined(cell, name)
            assert "not answered yet" in capsys.readouterr().out
            assert cell.splitlines()[0] == solution(name).splitlines()[0]
    assert asked == list(EXERCISES)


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

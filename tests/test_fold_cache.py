import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from flax import nnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from test_training import small

from btlib import CNNClassifier, evaluate
from btlib.evaluation import cross_validation, folds
from btlib.evaluation.keys import model_key
from btlib.training import TrainingWarning


@pytest.fixture
def fits(monkeypatch):
    """The folds that were really fitted."""
    calls, fit_fold = [], cross_validation.fit_fold

    def counted(*arguments):
        calls.append(arguments)
        return fit_fold(*arguments)

    monkeypatch.setattr(cross_validation, "fit_fold", counted)
    return calls


def in_a_notebook(source, **names):
    names["__name__"] = "__main__"
    exec(source, names)
    return names


def test_an_interrupted_run_resumes(bars, fits):
    net = CNNClassifier(small, epochs=2)
    evaluate(net, bars, folds(bars)[:3])
    resumed = evaluate(net, bars)
    assert len(fits) == 5
    assert resumed.predictions.equals(evaluate(net, bars, cache=False).predictions)
    first = resumed.fold(1).predictions
    assert resumed.models[0].predict(bars.images[first["index"]]).tolist() == first["predicted"].tolist()


def test_changed_data_or_settings_are_fitted_again(bars, fits):
    pair, model = folds(bars)[:1], KNeighborsClassifier(1)
    changed = [
        {},
        {"images": bars.images // 2},
        {"labels": bars.labels[::-1]},
        {"groups": bars.groups[::-1]},
        {"masks": None},
    ]
    for change in changed * 2:
        evaluate(model, replace(bars, **change), pair)
    evaluate(KNeighborsClassifier(2), bars, pair)
    assert len(fits) == len(changed) + 1


def test_an_edited_network_is_never_served_a_stale_result(bars, fits):
    source = """
class Mine(nnx.Module):
    def __init__(self, size, n_classes, rngs):
        self.out = nnx.Linear(size * size, n_classes, rngs=rngs)
    def __call__(self, x):
        return self.out(x.reshape(len(x), -1) * gain)
"""
    notebook, pair = in_a_notebook(source, nnx=nnx, gain=1.0), folds(bars)[:1]
    first = evaluate(CNNClassifier(notebook["Mine"], epochs=1), bars, pair)
    rerun = evaluate(CNNClassifier(in_a_notebook(source, nnx=nnx, gain=1.0)["Mine"], epochs=1), bars, pair)
    assert len(fits) == 1 and rerun.models[0].score(bars.images, bars.labels) == first.models[0].score(
        bars.images, bars.labels
    )
    notebook["gain"] = 0.1  # the class is the same object, and computes something else
    assert evaluate(CNNClassifier(notebook["Mine"], epochs=1), bars, pair).loss != pytest.approx(first.loss)


def test_starting_weights_are_part_of_the_key(bars):
    starts = [CNNClassifier(small(24, 3, nnx.Rngs(seed))) for seed in (0, 0, 1)]
    warm = [
        CNNClassifier(small, epochs=n).fit(bars.images, bars.labels).set_params(warm_start=True, epochs=1)
        for n in (1, 2)
    ]
    keys = [model_key(model, bars) for model in starts + warm]
    assert keys[0] == keys[1] and len(set(keys)) == 4 and None not in keys


def test_a_notebooks_function_is_keyed_by_its_code(bars):
    def key(body):
        function = in_a_notebook(f"def features(x): return {body}", np=np)["features"]
        return model_key(make_pipeline(FunctionTransformer(function), KNeighborsClassifier()), bars)

    assert key("np.mean(x, 1)") == key("np.mean(x, 1)") != key("np.mean(x, 2)")
    assert key("np.mean(x, 1)") is not None


def test_nothing_is_cached_without_a_safe_key(bars):
    from_a_file = make_pipeline(FunctionTransformer(in_a_notebook), KNeighborsClassifier())
    for model in (from_a_file, RandomForestClassifier(), CNNClassifier(random_state=None)):
        assert model_key(model, bars) is None


def test_keys_are_the_same_in_a_new_process(bars):
    code = """
import numpy as np, btlib
from btlib.evaluation.keys import model_key
data = btlib.Dataset("", np.zeros((3, 24, 24)), np.array(list("abc")), np.arange(3))
print(model_key(btlib.CNNClassifier(), data))
"""
    printed = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, encoding="utf-8").stdout
    assert printed.strip() == model_key(CNNClassifier(), bars)


def test_a_cached_collapse_is_reported_again(bars):
    blank = replace(bars, images=np.zeros_like(bars.images))
    for _ in range(2):
        with pytest.warns(TrainingWarning, match="Fold 1: .*collapsed"):
            evaluate(CNNClassifier(small, epochs=1), blank, folds(bars)[:1])

import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
from flax import nnx
from notebook_code import in_a_notebook
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier

from btlib import CNNClassifier, evaluate, evaluate_fitted
from btlib.evaluation import folds
from btlib.models import GridNetwork
from btlib.storage import cache_folder
from btlib.store import key
from btlib.training import TrainingWarning

small = GridNetwork(blocks=1, dense_layers=1, filters=4, stride=1)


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


def test_a_fitted_models_answers_are_kept_until_it_or_the_slices_change(bars, monkeypatch):
    calls, predict = [], CNNClassifier.predict
    monkeypatch.setattr(CNNClassifier, "predict", lambda *arguments: calls.append(1) or predict(*arguments))
    net = CNNClassifier(GridNetwork(blocks=1, stride=1), epochs=3, warm_start=True).fit(bars.images, bars.labels)
    first, again = (evaluate_fitted(net, bars) for _ in range(2))
    assert len(calls) == 1 and first.predictions.equals(again.predictions)
    assert evaluate_fitted(net, bars.with_images(bars.images[:, ::-1])).accuracy < first.accuracy
    assert evaluate_fitted(net.fit(bars.images, bars.labels), bars).loss < first.loss and len(calls) == 3


def test_starting_weights_are_part_of_the_key(bars):
    starts = [CNNClassifier(small(24, 3, nnx.Rngs(seed))) for seed in (0, 0, 1)]
    warm = [
        CNNClassifier(small, epochs=n).fit(bars.images, bars.labels).set_params(warm_start=True, epochs=1)
        for n in (1, 2)
    ]
    keys = [key(model) for model in starts + warm]
    assert keys[0] == keys[1] and len(set(keys)) == 4 and None not in keys


def test_a_cached_collapse_is_reported_again(bars):
    blank = replace(bars, images=np.zeros_like(bars.images))
    for _ in range(2):
        with pytest.warns(TrainingWarning, match="Fold 1: .*collapsed"):
            evaluate(CNNClassifier(small, epochs=1), blank, folds(bars)[:1])


def test_networks_that_were_fitted_differently_get_their_own_answers(bars, fits):
    for rows in (slice(60), slice(24), slice(60)):
        frozen = FrozenEstimator(CNNClassifier(small, epochs=1).fit(bars.images[rows], bars.labels[rows]))
        served, fresh = (evaluate(frozen, bars, folds(bars)[:1], cache=cache) for cache in (True, False))
        assert served.predictions.equals(fresh.predictions)


def test_an_edited_layer_never_runs_its_old_code(bars):
    source = """
from btlib.models import Conv, Dense, Flatten, Network, ResponseNorm
class Mine(ResponseNorm):
    def __call__(self, x):
        return {} * x
def network(size, n_classes, rngs):
    return Network([Conv(2, 3), Mine(), Flatten(), Dense(n_classes, None)], size, rngs)
"""
    nets = (CNNClassifier(in_a_notebook(source.format(gain))["network"], epochs=1) for gain in (2, 0.01))
    before, after = (evaluate(net, bars, folds(bars)[:1]).loss for net in nets)
    assert before != pytest.approx(after)


def test_a_stored_model_leaves_a_notebooks_class_as_it_is(bars, fits):
    source = """
from sklearn.neighbors import KNeighborsClassifier
class Mine(KNeighborsClassifier):
    def fit(self, X, y):
        return super().fit(X.mean(axis=2), y)
    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(axis=1)]
    def predict_proba(self, X):
        return super().predict_proba(X.mean(axis=2))
"""
    for _ in range(2):
        kind = in_a_notebook(source)["Mine"]
        assert type(evaluate(kind(1), bars, n_folds=2).models[0]) is kind
    assert len(fits) == 2


def test_a_result_keeps_its_models_when_the_cache_is_gone_or_it_is_pickled(bars):
    evaluate(KNeighborsClassifier(1), bars)
    result = evaluate(KNeighborsClassifier(1), bars)
    shutil.rmtree(cache_folder())
    assert [len(model.trained_groups_) for model in pickle.loads(pickle.dumps(result)).models] == [24] * 5

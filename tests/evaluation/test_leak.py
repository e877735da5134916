"""A leak of 0 means that it was checked."""

import pickle
from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from flax import nnx
from networks import small
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import SGDClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import btlib
from btlib import CNNClassifier, evaluate, evaluate_fitted, plots
from btlib.course.lesson import Lesson
from btlib.course.profiles import ROOT
from btlib.course.tables import as_html, as_text
from btlib.evaluation import fit_on_all
from btlib.features import Thumbnails
from btlib.search import grid_search

pytestmark = pytest.mark.filterwarnings("ignore::btlib.training.TrainingWarning")
FIRST, SECOND = np.arange(60), np.arange(60, 120)


@pytest.fixture
def net(bars):
    """Trained on the first half of the patients."""
    return CNNClassifier(small, epochs=1).fit(bars.images[FIRST], bars.labels[FIRST], groups=bars.groups[FIRST])


def renamed(data):
    numbers = np.unique(data.groups, return_inverse=True)[1]
    return replace(data, groups=numbers, patients=numbers)


def after(step):
    return make_pipeline(FunctionTransformer(step), KNeighborsClassifier(1))


def as_a_notebooks_global(net):
    names = {"__name__": "__main__", "net": net}
    exec("def step(X): return [net.predict_proba(X) for _ in 'a'][0]", names)
    return after(names["step"])


class Wrapper(nnx.Module):
    def __init__(self, size, n_classes, rngs, file):
        self.inner = btlib.load_model(file).network_

    def __call__(self, x):
        return self.inner(x)


NESTINGS = {
    "frozen": lambda net, _: FrozenEstimator(net),
    "calibrated": lambda net, _: CalibratedClassifierCV(FrozenEstimator(net), cv=2),
    "method": lambda net, _: after(net.predict_proba),
    "global": lambda net, _: as_a_notebooks_global(net),
    "closure": lambda net, _: CNNClassifier(lambda size, n_classes, rngs: net.network_, epochs=1),
    "module": lambda net, _: CNNClassifier(net.network_, epochs=1),
    "warm": lambda net, _: make_pipeline(net.set_params(warm_start=True)),
    "loaded": lambda net, file: btlib.load_model(btlib.save_model(net, file)).set_params(warm_start=True),
    "loaded inside": lambda net, file: CNNClassifier(partial(Wrapper, file=btlib.save_model(net, file)), epochs=1),
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_a_trained_part_brings_its_past_even_for_renamed_patients(nest, net, bars, tmp_path):
    model = nest(net, tmp_path / "model")
    train = np.arange(96, 120)
    result = evaluate(model, renamed(bars), [(train, FIRST), (train, np.arange(60, 96)), (train, np.arange(48, 96))])
    assert result.folds["leak"].tolist() == [1, 0, 0.25]
    assert evaluate_fitted(result.models[1], bars).leak == (60 + 24) / 120


def test_one_known_picture_gives_its_whole_patient_away(bars):
    net = CNNClassifier(small, epochs=1).fit(bars.images[:12:4, ::-1], bars.labels[:12:4], groups=["x", "y", "z"])
    assert evaluate_fitted(net, bars).predictions["leaked"].tolist() == [True] * 12 + [False] * 108


def test_a_past_that_is_not_known_gives_no_leak_of_0(net, bars):
    rows = Thumbnails(8).transform(bars.images)
    lda = LinearDiscriminantAnalysis().fit(rows, bars.labels)
    by_hand = small(24, 3, nnx.Rngs(0))
    assert evaluate(CNNClassifier(by_hand, epochs=1), bars, n_folds=2).leak == 0
    nnx.update(by_hand, jax.tree.map(lambda weights: weights + 0.01, nnx.state(by_hand, nnx.Param)))
    for model in [
        make_pipeline(Thumbnails(8), FrozenEstimator(lda), KNeighborsClassifier(1)),
        make_pipeline(Thumbnails(8), SGDClassifier(warm_start=True, random_state=0).fit(rows, bars.labels)),
        CNNClassifier(by_hand, epochs=1),
        CNNClassifier(small, epochs=1, warm_start=True).fit(bars.images[:12], bars.labels[:12]),
    ]:
        result = evaluate(model, bars, n_folds=2)
        assert np.isnan(result.leak) and result.split == "past unknown" and "leak unknown" in repr(result)
    assert repr(result).endswith("leak unknown, at least 10%")
    assert np.isnan(evaluate_fitted(make_pipeline(Thumbnails(8), lda), bars).leak)


def test_patients_must_be_known_on_both_sides(net, bars, tmp_path):
    assert evaluate_fitted(net, bars[SECOND]).leak == 0
    for patients in (None, np.where(np.arange(120) == 100, "", bars.patients)):
        nameless = replace(bars, patients=patients)
        assert np.isnan(evaluate_fitted(net, nameless[SECOND]).leak)
        result = evaluate(KNeighborsClassifier(1), nameless, n_folds=2)
        assert np.isnan(result.leak) and result.split == "patients unknown" and result.folds["leak"].isna().all()
    model = fit_on_all(CNNClassifier(small, epochs=1), replace(bars, patients=None)[FIRST])
    assert np.isnan(evaluate_fitted(btlib.load_model(btlib.save_model(model, tmp_path / "model")), bars[SECOND]).leak)


def test_a_record_of_the_past_survives_pickling_but_not_refitting(bars):
    model = fit_on_all(make_pipeline(Thumbnails(8), KNeighborsClassifier(1)), bars[FIRST])
    result = evaluate_fitted(pickle.loads(pickle.dumps(model)), bars)
    assert result.leak == 0.5 and result.accuracy == model.score(bars.images, bars.labels)
    assert np.isnan(evaluate_fitted(model.fit(bars.images, bars.labels), bars[SECOND]).leak)


def test_a_fitted_model_can_be_tested_on_some_of_its_classes_but_not_on_none(net, bars):
    result = evaluate_fitted(net, bars[bars.labels == "low"])
    assert result.scores.sum(axis=1).tolist() == pytest.approx([1] * 40) and result.leak == 0.5
    with pytest.raises(ValueError, match="knows the classes"):
        evaluate_fitted(net, bars.relabel(np.char.upper(bars.labels)))


def test_a_saved_model_names_nobody_and_still_knows_its_groups(net, bars, tmp_path):
    net.fit(bars.images[FIRST], bars.labels[FIRST], groups=np.char.add("MRN4455-", bars.groups[FIRST]))
    first, second = (btlib.save_model(net, tmp_path / name) for name in "ab")
    assert b"MRN4455" not in first.read_bytes() and first.read_bytes() != second.read_bytes()
    groups = btlib.load_model(btlib.save_model(btlib.load_model(first), second)).trained_groups_
    assert groups == net.trained_groups_ and "MRN4455-P00" in groups and groups.isdisjoint(["MRN4455-P15", "P00"])
    assert {"MRN4455-P01", "x"} & groups == {"MRN4455-P01"}
    with pytest.raises(TypeError, match="no patient IDs"):
        list(groups)


def test_format_1_has_no_pictures_so_its_leak_is_never_0():
    model = btlib.load_model((ROOT / "tests/stored") / "version_1_layers.safetensors")
    images = np.random.default_rng(0).integers(0, 255, (4, model.size_, model.size_), np.uint8)
    names = [next(iter(model.trained_groups_)), "a", "b", "c"]
    result = evaluate_fitted(model, btlib.Dataset("new", images, model.classes_[[0, 1, 0, 1]], names, names))
    assert np.isnan(result.leak) and result.leak_found == 0.25


def test_a_search_keeps_a_warm_start_and_its_leak(net, bars):
    warm = net.set_params(warm_start=True, n_jobs=1)
    search, result = grid_search(warm, {"epochs": [1]}, bars, n_folds=2, n_jobs=1), evaluate(warm, bars, n_folds=2)
    assert (search.best["accuracy"], search.best["leak"]) == (result.accuracy, 0.5) and result.leak == 0.5
    assert search.best_model.n_steps_ == net.n_steps_


def test_tables_and_figures_say_unknown(bars):
    result = evaluate(KNeighborsClassifier(1), replace(bars, patients=None), [(np.arange(114), np.arange(114, 120))])
    figure = plots.accuracies({"mine": result})
    for text in (as_text(result.folds), as_html(result.folds), figure.axes[0].texts[0].get_text()):
        assert "unknown, at least 33%" in text


def test_only_a_fair_result_is_recorded_as_one(bars, tmp_path, from_the_runner):
    from_the_runner["outputs"] = tmp_path
    lesson, model = Lesson("06", "demo"), KNeighborsClassifier(1)
    leaky, fair = evaluate(model, bars, "slice"), evaluate(model, bars)
    for results in ({"by patient": leaky}, {"fresh by slice": leaky}, {"mine": leaky, "by patient": fair}):
        with pytest.raises(ValueError, match="it leaks"):
            lesson.record("mine", results, bars)
    frozen = FrozenEstimator(model.fit(bars.images.reshape(120, -1), bars.labels))
    lesson.record("frozen", {"by patient": evaluate(frozen, bars)}, bars)
    assert lesson.recorded()[0].table().loc["frozen", "protocol"] == "past unknown"

from math import exp, log, sqrt

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from skimage.exposure import equalize_hist
from skimage.feature import graycoprops
from sklearn.datasets import make_blobs
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsOneClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from btlib import evaluate
from btlib.features import Equalise, GLCMFeatures, OneVersusOne, Thumbnails, base
from btlib.features.texture import cooccurrence, statistics

slices = arrays.arrays(np.uint8, st.integers(2, 12).map(lambda side: (1, side, side)))


def test_glcm_statistics_of_a_matrix_worked_by_hand():
    # Marginals (0.6, 0.4), mean 1.4, variance 0.24. Sums 2, 3, 4 have 0.5, 0.2, 0.3; differences 0, 1 have 0.8, 0.2.
    entropy = -(0.5 * log(0.5) + 0.2 * log(0.1) + 0.3 * log(0.3))
    marginal = -(0.6 * log(0.6) + 0.4 * log(0.4))
    hxy1 = -(0.5 * log(0.36) + 0.2 * log(0.24) + 0.3 * log(0.16))
    hxy2 = -(0.36 * log(0.36) + 0.48 * log(0.24) + 0.16 * log(0.16))
    expected = {
        "autocorrelation": 2.1,
        "contrast": 0.2,
        "correlation": 7 / 12,
        "correlation, product form": 7 / 12,
        "cluster prominence": 0.8272,
        "cluster shade": 0.264,
        "dissimilarity": 0.2,
        "energy": 0.36,
        "entropy": entropy,
        "homogeneity": 0.9,
        "homogeneity, squared form": 0.9,
        "maximum probability": 0.5,
        "variance": 0.24,
        "sum average": 2.8,
        "sum variance": 0.76,
        "sum entropy": -(0.5 * log(0.5) + 0.2 * log(0.2) + 0.3 * log(0.3)),
        "difference variance": 0.16,
        "difference entropy": -(0.8 * log(0.8) + 0.2 * log(0.2)),
        "information correlation 1": (entropy - hxy1) / marginal,
        "information correlation 2": sqrt(1 - exp(-2 * (hxy2 - entropy))),
        "normalised inverse difference": 0.8 + 0.2 / 1.5,
        "normalised inverse difference moment": 0.8 + 0.2 / 1.25,
    }
    assert statistics(np.array([[[0.5, 0.1], [0.1, 0.3]]])).iloc[0].to_dict() == pytest.approx(expected)
    assert len(expected) == 22
    assert statistics(np.fliplr(np.diag([0.5, 0, 0.5]))[None])["homogeneity"][0] == pytest.approx(1 / 3)
    assert (12 * cooccurrence(np.uint8([[0, 0], [0, 255]]), 2)).tolist() == [[6, 3], [3, 0]]


@given(slices)
def test_glcm_features_are_finite_and_agree_with_scikit_image(images):
    transformer = GLCMFeatures(cache=False)
    ours = dict(zip(transformer.get_feature_names_out(), transformer.transform(images)[0], strict=True))
    assert np.isfinite(list(ours.values())).all()
    matrix = cooccurrence(images[0], 16)[..., None, None]
    renamed = {"ASM": "energy", "homogeneity": "homogeneity, squared form"}
    for name in ["contrast", "dissimilarity", "correlation", "variance", "entropy", *renamed]:
        assert ours[renamed.get(name, name)] == pytest.approx(graycoprops(matrix, name).item(), abs=1e-9)


def test_a_blank_slice_has_finite_features():
    blank = np.zeros((1, 8, 8), np.uint8)
    assert np.isfinite(GLCMFeatures().transform(np.concatenate([blank, Equalise().transform(blank)]))).all()


@given(slices)
def test_equalising_is_scikit_images_with_the_darkest_pixels_kept_black(images):
    shares = equalize_hist(images[0])
    wanted = 255 * (shares - shares.min()) / (np.ptp(shares) or 1)
    assert np.abs(Equalise().transform(images)[0] - wanted).max() <= 0.501


def test_features_are_computed_once_across_subsets_and_processes(bars, monkeypatch):
    computed, compute = [], GLCMFeatures.compute
    monkeypatch.setattr(
        GLCMFeatures, "compute", lambda self, images: computed.append(len(images)) or compute(self, images)
    )
    first = GLCMFeatures().transform(bars.images[:80])
    base._known_rows.cache_clear()
    assert np.array_equal(GLCMFeatures().transform(bars.images[::-1])[:39:-1], first)
    GLCMFeatures(levels=8).transform(bars.images[:5])
    assert computed == [80, 40, 5]
    with pytest.raises(ValueError, match="uint8"):
        GLCMFeatures().transform(bars.images / 255)


@pytest.mark.parametrize("classes", [2, 3, 5])
def test_one_versus_one_agrees_with_scikit_learn_outside_ties(classes):
    X, y = make_blobs(200, centers=classes, cluster_std=4, random_state=0)
    ours, theirs = OneVersusOne(SVC()).fit(X, y), OneVsOneClassifier(SVC()).fit(X, y)
    assert len(ours.pairs_) == classes * (classes - 1) // 2
    assert (ours.predict(X) == theirs.predict(X)).mean() > 0.97


@pytest.mark.parametrize(
    ("margins", "winner"),
    [((-0.9, 0.1, -0.2), 0), ((-0.1, 0.2, -0.9), 1), ((-0.1, 0.9, -0.2), 2), ((-0.01, -0.01, -1), 0)],
)
def test_ties_go_to_the_largest_summed_margin_and_wins_come_first(margins, winner, monkeypatch):
    model = OneVersusOne(DummyClassifier()).fit(np.zeros((3, 1)), [0, 1, 2])
    monkeypatch.setattr(model, "margins", lambda _: dict(zip(model.pairs_, np.array(margins)[:, None], strict=True)))
    assert model.predict([[0]]).tolist() == [winner]


def test_the_best_learner_is_chosen_on_unseen_groups():
    rng = np.random.default_rng(0)
    labels, groups = np.repeat(np.arange(60) % 2, 6), np.repeat(np.arange(60), 6)
    X = rng.normal(size=(60, 6))[groups] * [1, 9, 9, 9, 9, 9] + labels[:, None] * [2.5, 0, 0, 0, 0, 0]
    order = rng.permutation(360)
    model = OneVersusOne({"memory": KNeighborsClassifier(1), "line": LogisticRegression()}, combine="best")
    assert list(model.fit(X[order], labels[order]).pairs_[0, 1]) == ["memory"]
    assert list(model.fit(X, labels, groups=groups).pairs_[0, 1]) == ["line"]


def test_evaluate_hands_groups_to_the_inner_folds_and_a_majority_outvotes_a_dunce(bars, monkeypatch):
    learners = {"dunce": DummyClassifier(), "tree": DecisionTreeClassifier(), "near": KNeighborsClassifier(1)}
    assert evaluate(make_pipeline(Thumbnails(8), OneVersusOne(learners)), bars).accuracy > 0.95
    seen = []
    monkeypatch.setattr(OneVersusOne, "_best", lambda self, learners, X, y, groups: seen.extend(groups) or "near")
    evaluate(make_pipeline(Thumbnails(8), OneVersusOne(learners, "best")), bars)
    assert set(seen) == set(bars.groups)

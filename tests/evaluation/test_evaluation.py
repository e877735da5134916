from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import small
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import btlib
from btlib import CNNClassifier, Dataset, Result, evaluate
from btlib.evaluation import folds, holdout
from btlib.features import Thumbnails

seeds = st.integers(0, 10**6)


def cohort(sizes):
    patient = np.repeat(np.arange(len(sizes)), sizes)
    return Dataset("cohort", np.zeros((len(patient), 2, 2)), (patient % 3).astype(str), *[patient.astype(str)] * 2)


@given(st.lists(st.integers(1, 30), min_size=15, max_size=40), seeds)
def test_patient_splits_test_each_slice_once_and_divide_nobody(sizes, seed):
    data = cohort(sizes)
    pairs = folds(data, seed=seed)
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(len(data)))
    for train, test in [*pairs, holdout(data, seed=seed)]:
        assert set(data.groups[train]).isdisjoint(data.groups[test]) and len(train) + len(test) == len(data)
        assert set(data.labels[train]) == set(data.classes)


def test_a_holdout_takes_its_share_of_each_class():
    data = cohort([4] * 30)
    for split in ("patient", "slice"):
        assert data[holdout(data, 0.2, split)[1]].counts()["slices"].tolist() == [8, 8, 8]


def test_a_balanced_holdout_drops_slices_and_returns_none_to_training():
    data = cohort([8, 3, 2] * 10)
    train, test = holdout(data, balanced=True)
    assert data[test].counts()["slices"].tolist() == [4, 4, 4]
    assert np.array_equal(train, holdout(data)[0])


def test_impossible_splits_name_the_class_and_count(bars):
    with pytest.raises(ValueError, match=r"5 patients in each class, but 'low' has 4\."):
        folds(bars[:56])
    with pytest.raises(ValueError, match="'low' has 10"):
        folds(bars[bars.labels == "low"])
    for split, message in [("official", "no official folds"), ("patients", "No split is called"), ([], "at least one")]:
        with pytest.raises(ValueError, match=message):
            folds(bars, split)


def random_result(seed, repeats=1):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.ones(3), 60)
    table = pd.DataFrame(probabilities, columns=["p_a", "p_b", "p_c"]).assign(
        label=rng.permutation(list("aabbbc") * 10),
        predicted=np.array(list("abc"))[probabilities.argmax(axis=1)],
        group=rng.integers(20, size=60),
        fold=np.arange(60) % 2 + 1,
        leaked=False,
    )
    return Result(pd.concat([table] * repeats, ignore_index=True), [None] * 2, [1, 2], list("abc"), "random", "")


@given(seeds)
def test_metrics_agree_with_scikit_learn(seed):
    result = random_result(seed)
    true, predicted, table = result.predictions["label"], result.predictions["predicted"], result.per_class
    assert result.accuracy == metrics.accuracy_score(true, predicted)
    assert result.balanced_accuracy == pytest.approx(metrics.balanced_accuracy_score(true, predicted))
    assert result.loss == pytest.approx(metrics.log_loss(true, result.scores))
    assert result.auc == pytest.approx(metrics.roc_auc_score(true, result.scores, multi_class="ovr"))
    counts = metrics.multilabel_confusion_matrix(true, predicted).reshape(3, 4)
    assert np.array_equal(table[["TN", "FP", "FN", "TP"]], counts)
    np.testing.assert_allclose(
        table[["precision", "sensitivity", "F1"]].T,
        metrics.precision_recall_fscore_support(true, predicted, average=None)[:3],
    )
    np.testing.assert_allclose(table["specificity"], [metrics.recall_score(true != c, predicted != c) for c in "abc"])


def test_copies_of_slices_do_not_narrow_the_interval():
    result = random_result(0)
    assert result.interval[0] < result.accuracy < result.interval[1]
    assert random_result(0, repeats=9).interval == pytest.approx(result.interval)
    assert result.folds["accuracy"].mean() == pytest.approx(result.accuracy)
    assert result.folds["fit seconds"].tolist() == [1, 2]


@pytest.mark.parametrize(("patients", "lowest"), [(1, 0.025), (6, 0.54)])
def test_a_few_patients_who_are_all_right_prove_little(bars, patients, lowest):
    result = evaluate(KNeighborsClassifier(1), bars, [(np.arange(60, 120), np.arange(4 * patients))])
    assert result.accuracy == 1 and result.interval == pytest.approx((lowest, 1), abs=0.001)


def test_patient_accuracy_counts_each_patient_once():
    data = cohort([8, 1, 1, 8, 1, 1])
    result = evaluate(DummyClassifier(), data, split=[(np.arange(10), np.arange(10, 20))])
    assert (result.accuracy, result.patient_accuracy) == (0.8, pytest.approx(1 / 3))


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        SVC(),
        make_pipeline(StandardScaler(), KNeighborsClassifier(1)),
        GridSearchCV(make_pipeline(Thumbnails(8), SVC()), {"svc__C": [1, 2]}, cv=GroupKFold(2)),
        make_pipeline(CNNClassifier(small, early_stopping=True)),
    ],
)
def test_any_classifier_can_be_evaluated(bars, model):
    result = evaluate(model, bars, n_folds=2)
    assert result.accuracy > 0.95 and result.auc > 0.95 and result.leak == 0
    assert sorted(result.predictions["index"]) == list(range(120))
    assert result.predictions["label"].tolist() == bars.labels[result.predictions["index"]].tolist()
    assert not hasattr(model, "classes_") and len(result.models) == 2


def test_evaluate_routes_groups_to_the_validation_split(bars):
    train, test = folds(bars)[0]
    (fitted,) = evaluate(make_pipeline(CNNClassifier(small, early_stopping=True)), bars, [(train, test)]).models
    watched = bars.groups[train][fitted[-1].validation_rows_]
    assert set(np.unique(watched, return_counts=True)[1]) == {4}


def test_the_leak_is_measured_whatever_the_split(bars):
    model = KNeighborsClassifier(1)
    assert evaluate(model, bars, "slice").leak > 0.9
    assert evaluate(model, bars, KFold(5)).leak == 0  # these slices lie in patient order
    assert evaluate(model, bars, [(np.arange(114), np.arange(114, 120))]).leak == pytest.approx(2 / 6)
    assert evaluate(model, replace(bars, folds=np.arange(120) % 2), "official").leak == 1
    assert evaluate(model, replace(bars, patients=None)).split == "patients unknown"


@pytest.mark.parametrize(
    "carry", [lambda fitted: fitted.set_params(warm_start=True), lambda fitted: CNNClassifier(fitted.network_)]
)
def test_carried_weights_leak_across_patient_folds(bars, carry):
    links, model = [], CNNClassifier(small, epochs=3)
    for pair in folds(bars)[:3]:
        links.append(evaluate(model, bars, [pair]))
        model = carry(links[-1].models[0])
    assert Result.join(links).folds["leak"].tolist() == [0, 1, 1]
    assert links[2].models[0].history_["loss"][0] < links[0].models[0].history_["loss"][0] / 2


def test_a_fitted_model_starts_afresh_unless_warm(bars):
    fitted = CNNClassifier(small, epochs=3).fit(bars.images, bars.labels)
    assert evaluate(fitted, bars, n_folds=2).leak == 0
    assert evaluate(fitted.set_params(warm_start=True), bars, n_folds=2).leak == 1


def test_a_class_missing_from_training_gets_no_probability(bars):
    result = evaluate(KNeighborsClassifier(1), bars, [(bars.labels != "low", bars.labels == "low")])
    assert result.accuracy == 0 and (result.predictions["p_low"] == 0).all()


def test_real_slices_leak_and_so_do_the_official_folds(real_data):
    data, model = btlib.load("figshare", size=32), make_pipeline(Thumbnails(), KNeighborsClassifier(1))
    assert evaluate(model, data, "slice").accuracy > evaluate(model, data).accuracy + 0.1
    assert evaluate(model, data, "official").leak == pytest.approx(734 / 3064)

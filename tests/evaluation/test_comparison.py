from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from btlib import compare, evaluate


@pytest.fixture
def wrong_on(bars):
    """Makes a result that is right for all but these patients."""
    perfect = evaluate(KNeighborsClassifier(1), bars)

    def make(patients):
        table, names = perfect.predictions, [f"P{number:02d}" for number in patients]
        return replace(
            perfect, predictions=table.assign(predicted=table["label"].mask(table["group"].isin(names), "?"))
        )

    return make


def test_a_paired_gap_is_clear_where_the_intervals_overlap(wrong_on):
    results = {"worse": wrong_on(range(15)), "best": wrong_on(range(10)), "other": wrong_on(range(15, 30))}
    table = compare(results)
    assert table.index.tolist() == list(results) and table["gap"].tolist() == pytest.approx([1 / 6, 0, 1 / 6])
    assert table.loc["worse", "high"] > table.loc["best", "low"]
    assert table.loc["worse", "gap low"] > 0 > table.loc["other", "gap low"]
    assert table.loc["best", results["best"].summary().index].tolist() == results["best"].summary().tolist()


def test_seeds_are_averaged_and_their_spread_widens_the_gap(wrong_on):
    steady, shaky = [wrong_on(range(6))] * 3, [wrong_on(range(count)) for count in (0, 6, 12)]
    table = compare({"best": wrong_on([]), "steady": steady, "shaky": shaky})
    assert table["accuracy"].tolist() == pytest.approx([1, 0.8, 0.8]) and table["seeds"].tolist() == [1, 3, 3]
    assert table["seed spread"].tolist() == pytest.approx([np.nan, 0, 0.2], nan_ok=True)
    assert np.diff(table["gap high"] - table["gap low"]).min() > 0


def test_other_patients_cannot_be_paired_and_an_unknown_leak_stays_unknown(wrong_on):
    known = wrong_on([])
    with pytest.raises(ValueError, match="different patients"):
        compare({"all": known, "one fold": known.fold(1)})
    unknown = replace(known, predictions=known.predictions.assign(checked=False))
    assert np.isnan(compare({"mixed": [known, unknown]})["leak"]).all()

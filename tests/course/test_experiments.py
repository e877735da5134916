"""benchmarks/experiments.py, on a few phantoms."""

import re

import experiments
import numpy as np
import pytest

from btlib.course import profiles
from btlib.course.lesson import Lesson
from btlib.course.tables import read_csv

pytestmark = pytest.mark.filterwarnings("ignore::btlib.training.TrainingWarning")


@pytest.fixture(autouse=True)
def small(phantom_cache, from_the_runner, tmp_path, monkeypatch):
    monkeypatch.setenv("BTLIB_CACHE", str(phantom_cache))
    data = experiments.btlib.load("phantom", size=32)
    data = data[np.isin(data.labels, ["glioma", "meningioma", "pituitary"])][::6]
    monkeypatch.setattr(Lesson, "load", lambda *_, **__: data)
    monkeypatch.setattr(experiments, "FOLDER", tmp_path)
    monkeypatch.setitem(profiles.SETTINGS, "btc_epochs", (1,) * 3)


def test_an_experiment_keeps_the_rows_of_other_seeds_and_replaces_its_own(tmp_path):
    for seed in (1, 0, 1):
        experiments.run("btc_fcnn_case_3", seed)
    table = read_csv(tmp_path / "btc_fcnn_case_3.csv")
    final = table[table["protocol"] == "case 3"]
    assert table["seed"].tolist() == [0] * 6 + [1] * 6 and final["loss"].nunique() == 2
    assert (final["leak"] == 1).all() and final["settings"].str.contains("batch_size=25").all()


def test_a_network_without_weights_is_a_row_that_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(experiments, "IRMAKS_BASELINES", ["alexnet"])
    experiments.run("irmak_type_baselines", 0)
    table = read_csv(tmp_path / "irmak_type_baselines.csv").set_index(["method", "protocol"])
    assert table.loc["nearest thumbnail", "leak"].gt(0).tolist() == [True, False]
    assert table.loc["alexnet, frozen", "not run"].str.contains("btlib fetch alexnet").all()


def test_the_docs_name_only_experiments_that_exist():
    text = (profiles.ROOT / "docs" / "experiments.md").read_text(encoding="utf-8")
    named = re.findall(r"`((?:btc_fcnn|cnn12|irmak|fine_tuned)_\w+)`", text)
    patterns = [re.sub("[A-Z]+", ".+", name) for name in named]
    assert all(any(re.fullmatch(pattern, name) for name in experiments.EXPERIMENTS) for pattern in patterns)
    assert all(any(re.fullmatch(pattern, name) for pattern in patterns) for name in experiments.EXPERIMENTS)

"""A notebook runs the code that it shows, and that code is the library's."""

import re
from dataclasses import replace

import jax
import numpy as np
import pytest
from flax import nnx
from notebook_code import code_of, value_of

import btlib
from btlib import heat_maps
from btlib.course import profiles
from btlib.course.lesson import Lesson
from btlib.features import Thumbnails
from btlib.models import GridNetwork, build
from btlib.search import grid_search, halving_search
from btlib.training import standardise

pytestmark = pytest.mark.filterwarnings("ignore::btlib.training.TrainingWarning")
QUICK = {
    "irmak_detect": (32, {}, []),
    "irmak_grade": (32, {}, []),
    "cnn12": (32, {"epochs": 1}, ["80:20"]),
    "architecture_grid": {"network__blocks": [1]},
    "btc_epochs": 1,
    "deep_blocks": {},
    "baselines": {"resnet18": "frozen"},
    "ablation_changes": {"epochs": 1, "warmup_steps": 0},
}
QUICKER = "tumour_guided_quick"
EDITS = [  # a notebook, one of its results, and a change to what it teaches
    ("00", "by_patient", ("-log_p[", "log_p[")),
    ("01", "by_patient.accuracy", ("resize(image, 32)", "resize(image, 2)")),
    ("02", "fair['cnn12'].loss", ("Dense(256)", "Dense(8)")),
    ("03", "stage_1.best['accuracy']", ("[Dense(128, activation)]", "[Dense(1, activation)]")),
    ("04", "case_1.loss", ("Dense(64)", "Dense(8)")),
    ("05", "two_feature_score", ("shares * (i - j) ** 2", "shares * 0")),
    ("05", "ablation['all blocks'].auc", ("min(10 if", "min(1 if")),
    ("06", "stages['by patient'].loss", ("alpha=100", "alpha=1")),
    ("07", "validate(brief, small).loss", ("wrong_answer + looks_away", "wrong_answer - looks_away")),
    ("08", "len(clean)", ("repeats(data.images).astype(bool) | ", "")),
    ("09", "summary(first.images)['width of the head'].mean()", ("BACKGROUND = 30", "BACKGROUND = 200")),
]


@pytest.fixture
def data(phantom_cache, from_the_runner, tmp_path, monkeypatch):
    """A few small phantoms, which every lesson now loads."""
    monkeypatch.setenv("BTLIB_CACHE", str(phantom_cache))
    data = btlib.load("phantom", size=32)
    data = data[np.isin(data.labels, ["glioma", "meningioma", "pituitary"])][::6]
    from_the_runner["outputs"] = tmp_path
    monkeypatch.setattr(Lesson, "load", lambda *_, **__: data)
    monkeypatch.setattr(Lesson, "record", lambda *_, **__: None)
    monkeypatch.setattr("btlib.search.MOST_WORKERS", 1)
    for name, value in QUICK.items():
        monkeypatch.setitem(profiles.SETTINGS, name, (value,) * 3)
    return data


@pytest.mark.parametrize(("number", "result", "edit"), EDITS, ids=[row[0] for row in EDITS])
def test_an_edit_to_what_a_notebook_shows_changes_its_result(number, result, edit, data):
    given = {"data": data[[0, *range(len(data))]]} if number == "08" else {}
    shown, edited = (value_of(number, result, change, **given) for change in [("", ""), edit])
    assert np.isfinite([shown, edited]).all() and shown != edited


def test_notebook_01_has_the_librarys_thumbnails(data):
    assert np.allclose(value_of("01", "thumbnails")(data.images), Thumbnails(32).transform(data.images), atol=1e-4)


def test_notebooks_02_and_04_have_the_librarys_networks_and_recipes(data):
    variants = {f"btc_fcnn_{name}": f"variant({filters})" for name, filters in [(8, 8), (16, 16), ("no_1x1", 0)]}
    nets = {name: value_of("04", shown) for name, shown in (variants | {"btc_fcnn": "net"}).items()}
    nets = {name: net.set_params(epochs=None) for name, net in nets.items()}
    for name, net in (nets | value_of("02", "nets")).items():
        shown, named = net.network(186, 3, nnx.Rngs(0)), build(name, 186, 3)
        assert shown.settings() == named.settings() and net.recipe() == btlib.CNNClassifier(name).recipe()


def test_notebook_03_has_the_librarys_architectures_search_and_halving(data):
    architecture, halve, tried, neighbour, grid, development = value_of(
        "03", "Architecture, halve, tried, neighbour, small_grid, development"
    )
    for point in [{}, {"blocks": 3, "dense_layers": 1, "filters": 4, "kernel": 5, "activation": "elu", "stride": 2}]:
        shown, named = (kind(**point)(64, 3, nnx.Rngs(0)).layers for kind in (architecture, GridNetwork))
        assert shown == named
    found = grid_search(neighbour, grid, development, n_folds=3)
    assert [row["accuracy"] for row in tried] == found.trials["accuracy"].tolist()
    net = btlib.CNNClassifier(GridNetwork(blocks=1, dense_layers=1, filters=2), epochs=4)
    found = halving_search(net, {"learning_rate": [0, 0.001, 0.01, 0.03, 1]}, development, epochs=(1, 3, 4), n_folds=2)
    assert halve(net, found.points)[["epochs", "accuracy"]].equals(found.trials[["epochs", "accuracy"]])


def test_notebook_07_has_the_librarys_loss_recipe_and_grad_cam(data):
    net, loss, weigh_maps = value_of("07", "pretrained, guided_loss, weigh_maps")
    assert net.loss is loss and replace(net.recipe(), loss=None, epochs=12) == btlib.CNNClassifier(QUICKER).recipe()
    network = btlib.models.Guided(32, 3, nnx.Rngs(0), pretrained=False, window=1, blank=True, stages=3)
    arguments = standardise(data.images[:4]), np.arange(4) % 3, data.masks[:4], jax.random.key(0)
    shown, named = nnx.jit(lambda net: (loss(net, *arguments)[0], net.losses(*arguments)[0]))(network)
    assert np.allclose(shown, named)
    maps, gradients = np.random.default_rng(0).normal(size=(2, 3, 4, 4, 5))
    assert np.allclose(weigh_maps(maps, gradients), heat_maps.weigh_maps(maps, gradients))


@pytest.mark.parametrize("number", [f"0{number}" for number in range(10)])
def test_under_a_tenth_of_the_code_is_bookkeeping_and_none_asks_for_the_profile(number):
    lines = [line for line in code_of(number).splitlines() if line.strip()]
    bookkeeping = [line for line in lines if re.search(r"settings|Lesson\(|lesson\.(?!figure|table|load)", line)]
    assert len(bookkeeping) < len(lines) / 10
    assert all("Lesson(" in line for line in lines if re.search(r"\bprofile\b|on_phantoms", line))

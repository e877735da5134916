"""Optimisers, schedules, class weights, losses and augmentations of a student's own."""

import numpy as np
import optax
import pytest
from notebook_code import in_a_notebook

import btlib
from btlib import CNNClassifier
from btlib.evaluation import folds
from btlib.models import GridNetwork

pytestmark = pytest.mark.filterwarnings("ignore::btlib.training.TrainingWarning")
NETWORK = GridNetwork(blocks=1, dense_layers=1, filters=3)
IDEAS = {
    "optimizer": "optax.adamw({} / 100)",
    "learning_rate": "optax.linear_schedule({} / 100, 0, 8)",
    "class_weight": "dict(low={} * 3)",
    "augment": "lambda images, masks, key: (images ** (1 + {}), masks)",
    "loss": "lambda net, x, labels, masks, key: (((net(x)[:, 0] - labels) ** 2 * {}) ** 0.75 + net(x)[:, 1], net(x))",
}


def probabilities(bars, **settings):
    return CNNClassifier(NETWORK, epochs=2, **settings).fit(bars.images, bars.labels).predict_proba(bars.images)


@pytest.mark.parametrize("setting", IDEAS)
def test_an_idea_takes_effect_is_never_stale_and_survives_saving(setting, bars, fits, tmp_path):
    ideas = [in_a_notebook("idea = " + IDEAS[setting].format(number), optax=optax)["idea"] for number in (1, 2, 1)]
    nets = [CNNClassifier(NETWORK, epochs=2, **{setting: idea}) for idea in [None, *ideas]]
    plain, first, second, again = (btlib.evaluate(net, bars, folds(bars)[:1]) for net in nets)
    assert len({plain.loss, first.loss, second.loss}) == len(fits) == 3 and again.loss == first.loss

    loaded = btlib.load_model(btlib.save_model(again.models[0], tmp_path / "model"))
    assert np.array_equal(loaded.predict_proba(bars.images), first.models[0].predict_proba(bars.images))
    if setting == "class_weight":
        assert loaded.class_weight == ideas[0]
    else:
        with pytest.raises(ValueError, match=f"set_params.{setting}="):
            loaded.fit(bars.images, bars.labels)
    assert loaded.set_params(**{setting: ideas[0]}).fit(bars.images, bars.labels).n_steps_ == 8


def test_optaxs_optimiser_and_schedule_learn_what_the_named_ones_do(bars):
    named = probabilities(bars, optimizer="sgd", learning_rate=0.01, cosine_decay=True)
    schedule = optax.cosine_decay_schedule(0.01, 8)
    for settings in ({"optimizer": optax.sgd(schedule, 0.9)}, {"optimizer": "sgd", "learning_rate": schedule}):
        np.testing.assert_allclose(probabilities(bars, **settings), named, atol=1e-5)


def test_an_optimiser_may_search_along_a_line(bars):
    history = CNNClassifier(NETWORK, epochs=4, batch_size=120, optimizer=optax.lbfgs()).fit(bars.images, bars.labels)
    assert history.history_["loss"].is_monotonic_decreasing


def test_a_named_networks_schedule_gives_way_and_a_clash_is_refused():
    assert CNNClassifier("btc_fcnn", learning_rate=lambda step: 0.5).recipe().learning_rates(3).tolist() == [0.5] * 3
    with pytest.raises(ValueError, match="learning_rate would have no effect"):
        CNNClassifier(optimizer=optax.adam(0.1), learning_rate=0.2).recipe()


def test_balanced_weights_give_a_rare_class_its_say(bars):
    labels, blank = np.where(np.arange(120) < 12, "rare", "common"), np.zeros_like(bars.images)
    net = CNNClassifier(NETWORK, epochs=80, batch_size=120, learning_rate=0.05)
    shares = [
        net.set_params(class_weight=each).fit(blank, labels).predict_proba(blank)[0, 1] for each in (None, "balanced")
    ]
    assert shares == pytest.approx([0.1, 0.5], abs=0.02)
    with pytest.raises(ValueError, match="names 'rar'"):
        net.set_params(class_weight={"rar": 2}).fit(blank, labels)

import pickle

import jax
import numpy as np
import optax
import pytest
import sklearn
from flax import nnx
from networks import Students, small
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from btlib import CNNClassifier
from btlib.models import Dense, Flatten, Network
from btlib.training import TrainingDiverged, TrainingWarning, standardise

pytestmark = pytest.mark.filterwarnings("ignore::btlib.training.TrainingWarning")


@pytest.mark.parametrize("network", ["btc_fcnn", small, Students, Students(24, 3, nnx.Rngs(1))])
def test_every_kind_of_network_learns_repeats_and_pickles(bars, network):
    net = CNNClassifier(network, epochs=15, batch_size=25).fit(bars.images, bars.labels, groups=bars.groups)
    probabilities = net.predict_proba(bars.images)
    assert net.score(bars.images, bars.labels) > 0.95
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_allclose(net.predict_proba(bars.images[70:71]), probabilities[70:71], atol=1e-5)
    by_hand = nnx.softmax(net.network_(standardise(bars.images)))
    np.testing.assert_allclose(by_hand, probabilities, atol=1e-4)
    again = clone(net).fit(bars.images, bars.labels, groups=bars.groups)
    assert np.array_equal(again.predict_proba(bars.images), probabilities)
    if not isinstance(network, nnx.Module):
        assert np.array_equal(pickle.loads(pickle.dumps(net)).predict_proba(bars.images), probabilities)
    other = clone(net).set_params(random_state=1).fit(bars.images, bars.labels, groups=bars.groups)
    assert not np.array_equal(other.predict_proba(bars.images), probabilities)


def test_one_sgd_step_is_the_gradient_of_the_mean_loss_plus_l2(bars):
    start, part = Network([Flatten(), Dense(3, None)], 24, nnx.Rngs(0)), bars[:11]
    net = CNNClassifier(start, epochs=1, batch_size=32, optimizer="sgd", learning_rate=0.1, l2=0.5)
    net.fit(part.images, part.labels)
    x, kernel = np.reshape(standardise(part.images), (11, -1)), start.parts[1].kernel[...]
    error = nnx.softmax(x @ kernel) - (part.labels[:, None] == net.classes_)
    np.testing.assert_allclose(
        net.network_.parts[1].kernel[...], kernel - 0.1 * (x.T @ error / 11 + 0.5 * kernel), atol=1e-5
    )


@pytest.mark.parametrize("network", [small, Students])
def test_other_folds_seeds_and_rates_compile_nothing(bars, network, caplog):
    CNNClassifier(network, epochs=2, early_stopping=True).fit(bars.images, bars.labels, bars.groups)
    with jax.log_compiles():
        net = CNNClassifier(
            network, epochs=3, learning_rate=0.02, momentum=0.8, l2=0.1, early_stopping=True, random_state=5
        )
        net.fit(bars.images[:77], bars.labels[:77], bars.groups[:77]).predict(bars.images[:5])
    assert "XLA compilation" not in caplog.text


def test_early_stopping_watches_whole_groups_and_keeps_the_best_epoch(bars):
    noise = np.random.default_rng(0).permutation(bars.labels)
    net = CNNClassifier(small, epochs=60, learning_rate=0.01, early_stopping=True, patience=2, validation_fraction=0.3)
    net.fit(bars.images, noise, groups=bars.groups)
    watched, losses = net.validation_rows_, net.history_["val_loss"]
    assert set(bars.groups[watched]).isdisjoint(np.delete(bars.groups, watched))
    assert len(losses) == losses.argmin() + 3 < 60
    loss = sklearn.metrics.log_loss(noise[watched], net.predict_proba(bars.images[watched]))
    assert loss == pytest.approx(losses.min(), rel=1e-4)


def test_early_stopping_waits_for_the_warm_up_and_can_keep_the_last_weights(bars):
    net = CNNClassifier(small, epochs=30, batch_size=200, learning_rate=0.0, early_stopping=True, warmup_steps=6)
    net.set_params(monitor="val_accuracy", patience=2)  # one step an epoch, and a score that never changes
    assert len(net.fit(bars.images, bars.labels, bars.groups).history_) == 8 and net.n_steps_ == 6

    noise = np.random.default_rng(0).permutation(bars.labels)
    net = CNNClassifier(small, epochs=60, learning_rate=0.01, early_stopping=True, restore_best_weights=False)
    watched, losses = net.fit(bars.images, noise, bars.groups).validation_rows_, net.history_["val_loss"]
    loss = sklearn.metrics.log_loss(noise[watched], net.predict_proba(bars.images[watched]))
    assert loss == pytest.approx(losses.iloc[-1], rel=1e-4) and loss > losses.min()


def test_without_its_early_stopping_a_named_network_learns_from_every_slice():
    assert CNNClassifier("btc_fcnn", early_stopping=False).recipe().validation_fraction == 0
    assert CNNClassifier("btc_fcnn", early_stopping=False, validation_fraction=0.2).recipe().validation_fraction == 0.2


def test_a_warm_start_continues_and_remembers(bars):
    first, second = bars[:60], bars[60:]
    net = CNNClassifier(small, epochs=5, warm_start=True).fit(first.images, first.labels, groups=first.groups)
    fresh_loss = net.history_["loss"][0]
    net.fit(second.images, second.labels, groups=second.groups)
    assert net.history_["loss"][0] < fresh_loss / 2
    assert net.trained_groups_ == set(bars.groups) and net.n_steps_ == 20
    with pytest.raises(ValueError, match="cannot add the classes"):
        net.fit(bars.images, np.char.upper(bars.labels))
    net.set_params(warm_start=False).fit(second.images, second.labels, groups=second.groups)
    assert net.trained_groups_ == set(second.groups)


def test_groups_reach_the_network_through_a_pipeline_and_cross_validate(bars):
    model = make_pipeline(FunctionTransformer(np.sqrt), CNNClassifier(small, early_stopping=True))
    with sklearn.config_context(enable_metadata_routing=True):
        scores = cross_validate(
            model, bars.images, bars.labels, cv=GroupKFold(2), params={"groups": bars.groups}, return_estimator=True
        )
    assert scores["test_score"].min() > 0.9
    assert [len(fitted[-1].trained_groups_) for fitted in scores["estimator"]] == [15, 15]


def test_divergence_and_collapse_are_reported(bars):
    with pytest.raises(TrainingDiverged, match="learning_rate"):
        CNNClassifier(small, optimizer="sgd", learning_rate=1e30).fit(bars.images, bars.labels)
    with pytest.warns(TrainingWarning, match="collapsed to one class"):
        CNNClassifier(small, epochs=1).fit(np.zeros_like(bars.images), bars.labels)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": "btc"}, "btc_fcnn"),
        ({"network": lambda: None}, "size, n_classes, rngs"),
        ({"network": small(24, 5, nnx.Rngs(0))}, r", 3\), not \(\d+, 5\)"),
        ({"epochs": 0}, "epochs must be"),
        ({"early_stopping": "false"}, "True or False"),
        ({"monitor": "accuracy"}, "val_accuracy"),
        ({"early_stopping": True, "validation_fraction": 0}, "needs a validation_fraction"),
    ],
)
def test_bad_settings_name_their_cause(bars, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        CNNClassifier(**settings).fit(bars.images, bars.labels)


def test_bad_inputs_name_their_cause(bars):
    net = CNNClassifier(small, epochs=1)
    with pytest.raises(NotFittedError):
        net.predict(bars.images)
    with pytest.raises(ValueError, match="at least two classes"):
        net.fit(bars.images[:4], bars.labels[:4])
    with pytest.raises(ValueError, match="NaN"):
        net.fit(bars.images * np.nan, bars.labels)
    with pytest.raises(ValueError, match="fitted on images of 24 px"):
        net.fit(bars.images, bars.labels).predict(bars.images[:, :20, :20])


class Flagged(Students):
    def __call__(self, x, train=False):
        x = self.norm(self.conv(x), use_running_average=not train)
        return self.out(self.dropout(nnx.relu(x), deterministic=not train).reshape(len(x), -1))


class FlagWithNoDefault(Flagged):
    def __call__(self, x, *, deterministic):
        return super().__call__(x, not deterministic)


@pytest.mark.parametrize("network", [Flagged, FlagWithNoDefault])
def test_a_network_that_asks_is_told_whether_it_is_training(network, bars):
    flagged, plain = (CNNClassifier(each, epochs=2).fit(bars.images, bars.labels) for each in (network, Students))
    assert flagged.network_.norm.mean[...].any()
    np.testing.assert_allclose(flagged.predict_proba(bars.images), plain.predict_proba(bars.images), atol=1e-5)
    with pytest.raises(ValueError, match="Sequential cannot tell"):
        CNNClassifier(nnx.Sequential(network(24, 3, nnx.Rngs(0)))).fit(bars.images, bars.labels)


@pytest.mark.parametrize("held", [None, iter(())], ids=["identified", "with an object of unknown type"])
def test_the_history_shows_the_loss_that_was_minimised(bars, held):
    class Offset(Students):
        other = held

        def losses(self, images, labels, masks, key):
            logits = self(images)
            return 100 + optax.softmax_cross_entropy_with_integer_labels(logits, labels), logits

    nets = (CNNClassifier(each, epochs=2, validation_fraction=0.2) for each in (Offset, Students))
    own, usual = (net.fit(bars.images, bars.labels, bars.groups).history_[["loss", "val_loss"]] for net in nets)
    np.testing.assert_allclose(own, usual + 100, atol=1e-3)


def test_l2_leaves_frozen_layers_alone(bars):
    class Frozen(Students):
        def __call__(self, x):
            return self.out(jax.lax.stop_gradient(self.conv(x)).reshape(len(x), -1))

    start = Frozen(24, 3, nnx.Rngs(0))
    choices = [{"l2": 1}, {}, {"optimizer": optax.adamw(0.01, weight_decay=1)}]
    with_l2, without, decayed = (
        CNNClassifier(start, epochs=1, **each).fit(bars.images, bars.labels).network_ for each in choices
    )
    assert all(np.array_equal(each.conv.kernel[...], start.conv.kernel[...]) for each in (with_l2, decayed))
    assert np.linalg.norm(with_l2.out.kernel[...]) < np.linalg.norm(without.out.kernel[...])


@pytest.mark.parametrize("groups", [None, np.arange(120) // 4 % 3], ids=["no groups", "one patient a class"])
def test_validation_never_falls_back_on_slices(groups, bars):
    with pytest.warns(UserWarning, match="no early stopping"):
        net = CNNClassifier(epochs=1).fit(bars.images, bars.labels, groups)
    assert not len(net.validation_rows_) and "val_loss" not in net.history_
    with pytest.raises(ValueError, match="early_stopping=False"):
        net.set_params(early_stopping=True).fit(bars.images, bars.labels, groups)

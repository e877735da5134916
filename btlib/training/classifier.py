"""A Flax network as a scikit-learn classifier."""

import warnings
from dataclasses import fields, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from flax import nnx
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from btlib import cpu
from btlib.data.fingerprints import fingerprints
from btlib.data.holdout import hold_out
from btlib.models.building import blank, construct, describe
from btlib.models.papers import look_up
from btlib.models.pretrained import own_weights
from btlib.models.recipe import Recipe
from btlib.past import Past
from btlib.trained_parts import past_of, recorded_past, remember
from btlib.training.appearance import Appearance
from btlib.training.calling import outputs, own_loss
from btlib.training.checks import check_images, check_learnt, check_masks, check_network
from btlib.training.loop import Examples, train
from btlib.training.weights import count_parameters, get_weights, reseed, set_weights

EARLY_STOPPING_FRACTION = 0.1


class CNNClassifier(ClassifierMixin, BaseEstimator):
    """Trains a network on images (n, size, size), on any intensity scale.

    A setting left at None takes the named network's value. docs/library.md has the defaults and the fitted attributes.

    Parameters
    ----------
    network : str, callable or nnx.Module
        A name from `btlib.models.RECIPES`, a class or function `network(size, n_classes, rngs)`, or a Flax module to
        start from. It maps (n, size, size, 1) to logits.
    epochs, batch_size : int
    optimizer : "adam", "sgd" or an optax optimiser
    learning_rate : float or optax schedule
    momentum, l2, warmup_steps, cosine_decay
        SGD's momentum or Adam's first beta; the penalty on large weights; the rate's climb and its fall.
    augment : bool, "wide" or callable
        True for btlib's random changes, "wide" to imitate other scanners as well, or your own
        `augment(images, masks, key) -> images, masks`.
    loss : callable
        Your own `loss(network, images, labels, masks, key) -> losses, logits`, with one loss for each image.
    class_weight : "balanced" or dict
        The weight of each class in the loss.
    early_stopping, monitor, patience, validation_fraction, validation_split
        Hold out a share of the patients, and stop once their "val_loss" or "val_accuracy" has not improved for
        `patience` epochs. Epochs that end inside the warm-up do not count.
    restore_best_weights : bool
        With early stopping, keep the weights of the best epoch and not those of the last.
    warm_start, random_state, n_jobs, verbose
        As in scikit-learn.

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> net = CNNClassifier("cnn12", epochs=5).fit(data.images, data.labels, groups=data.groups)
    >>> net.predict_proba(data.images[:2]).shape
    (2, 5)
    """

    __metadata_request__fit: ClassVar = {"groups": True, "masks": True}
    past_: Past
    appearance_: Appearance | None  # None in a file that btlib 0.1 saved
    tumour_threshold_: float  # 0 until `with_tumour_threshold` sets it

    def __init__(
        self,
        network: Any = "btc_fcnn",
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        optimizer: Any = None,
        learning_rate: Any = None,
        momentum: float | None = None,
        l2: float | None = None,
        warmup_steps: int | None = None,
        cosine_decay: bool | None = None,
        augment: Any = None,
        loss: Any = None,
        class_weight: Any = None,
        early_stopping: bool | None = None,
        monitor: str | None = None,
        patience: int | None = None,
        restore_best_weights: bool | None = None,
        validation_fraction: float | None = None,
        validation_split: str = "patient",
        warm_start: bool = False,
        random_state: int | None = 0,
        n_jobs: int = -1,
        verbose: bool = False,
    ) -> None:
        self.network = network
        self.epochs = epochs
        self.batch_size = batch_size
        self.optimizer = optimizer
        self.learning_rate = learning_rate
        self.momentum = momentum
        self.l2 = l2
        self.warmup_steps = warmup_steps
        self.cosine_decay = cosine_decay
        self.augment = augment
        self.loss = loss
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.monitor = monitor
        self.patience = patience
        self.restore_best_weights = restore_best_weights
        self.validation_fraction = validation_fraction
        self.validation_split = validation_split
        self.warm_start = warm_start
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array = False, True
        return tags

    def recipe(self) -> Recipe:
        """The settings that `fit` will use, with the network's own filled in."""
        defaults = look_up(self.network)[1] if isinstance(self.network, str) else Recipe()
        recipe = defaults.changed({field.name: getattr(self, field.name) for field in fields(Recipe)})
        if self.validation_split not in ("patient", "slice"):
            raise ValueError(f"validation_split is 'patient' or 'slice', not {self.validation_split!r}.")
        if recipe.early_stopping and not recipe.validation_fraction:
            if self.validation_fraction == 0:
                raise ValueError("Early stopping needs a validation_fraction above 0. Or pass early_stopping=False.")
            return replace(recipe, validation_fraction=EARLY_STOPPING_FRACTION)
        return recipe

    def fit(self, X: Any, y: Any, groups: Any = None, masks: Any = None) -> "CNNClassifier":
        """`groups` keep patients out of their own validation. `masks` are for networks that learn from them."""
        images, y, recipe = check_images(X), column_or_1d(y), self.recipe()
        check_consistent_length(images, y, groups, masks)
        size, classes = images.shape[1], self.classes_ if self._continues() else np.unique(y)
        if len(classes) < 2:
            raise ValueError(f"Training needs at least two classes, and every label is {str(classes[0])!r}.")
        if unknown := set(y.tolist()) - set(classes.tolist()):
            raise ValueError(f"A warm start cannot add the classes {sorted(unknown)} to {classes.tolist()}.")
        labels = np.searchsorted(classes, y).astype(np.int32)
        network = self._starting_point(size, len(classes))
        earlier = self.past_ if self._continues() else past_of(self.network) | recorded_past(network, "past")

        training_rows, validation_rows = self._split(labels, groups, recipe.validation_fraction)
        recipe = recipe if len(validation_rows) else replace(recipe, early_stopping=False)
        masks = check_masks(masks, images) if masks is not None and _uses_masks(network, recipe) else None
        examples = Examples(images, labels, masks, _class_weights(recipe, classes, y[training_rows])[labels])

        rng, threads = np.random.default_rng(self.random_state), cpu.threads_for(self.n_jobs)
        reseed(network, rng)
        network.eval()
        check_network(network, images, len(classes), threads)
        history, steps = train(network, examples, training_rows, validation_rows, recipe, rng, threads, self.verbose)
        check_learnt(network, images[rng.permutation(training_rows)[:128]], classes, recipe, threads)

        self.n_steps_: int = steps + (self.n_steps_ if self._continues() else 0)
        self._keep(network, self._source if self._continues() else self.network)
        self.classes_: np.ndarray = classes
        self.size_, self.history_, self.validation_rows_, self.inherited_past_ = size, history, validation_rows, earlier
        self.appearance_, self.tumour_threshold_ = Appearance.of(images, groups), 0.0
        remember(self, earlier | Past.of(fingerprints(images), groups))
        return self

    def _split(self, labels: np.ndarray, groups: Any, fraction: float) -> tuple[np.ndarray, np.ndarray]:
        """Training and validation rows. A network's own early stopping is dropped where it could only leak."""
        rows = np.arange(len(labels))
        if not fraction:
            return rows, rows[:0]
        try:
            if groups is None and self.validation_split == "patient":
                raise ValueError("Validating by patient needs `groups`, or else validation_split='slice', which leaks.")
            units = rows if self.validation_split == "slice" else np.asarray(groups)
            return hold_out(labels, units, fraction, self.random_state)
        except ValueError as cause:
            if self.early_stopping or self.validation_fraction:
                raise ValueError(f"{cause} Or pass early_stopping=False and validation_fraction=0.") from cause
            warnings.warn(f"Training on every slice, with no early stopping. {cause}", stacklevel=3)
            return rows, rows[:0]

    def predict_proba(self, X: Any) -> np.ndarray:
        logits = outputs(self._fitted_network(), check_images(X, self.size_), cpu.threads_for(self.n_jobs))
        return softmax(logits.astype(np.float64), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def network_(self) -> nnx.Module:
        """A copy of the trained Flax module, in evaluation mode. Feed it `standardise(images)`."""
        network = nnx.clone(self._fitted_network())
        network.past = self.past_  # type: ignore[attr-defined]  # for whichever model it becomes a part of
        return network

    def fitted_state(self) -> dict[str, Any]:
        """What fitting gave, as plain values and arrays. Saved files and stored folds are made of it."""
        check_is_fitted(self)
        return {
            "architecture": self._architecture,
            "weights": self._weights,
            "classes": self.classes_.tolist(),
            "size": self.size_,
            "history": self.history_.to_dict("list"),
            "steps": self.n_steps_,
            "validation rows": self.validation_rows_.tolist(),
            "appearance": self.appearance_ and self.appearance_._asdict(),
            "tumour threshold": self.tumour_threshold_,
        }

    def restore(self, state: dict[str, Any]) -> "CNNClassifier":
        """Take over a `fitted_state`. Where that cannot describe the network, this model's own is used."""
        source = self._source if self._continues() else self.network
        self.classes_, self.size_, self.n_steps_ = np.array(state["classes"]), state["size"], state["steps"]
        self.history_, self.validation_rows_ = pd.DataFrame(state["history"]), np.array(state["validation rows"], int)
        self.appearance_ = Appearance(**state["appearance"]) if state.get("appearance") else None
        self.tumour_threshold_ = state.get("tumour threshold", 0.0)
        self._keep(self._rebuilt(state["architecture"], source, state["weights"]), source)
        return self

    def key_parts(self) -> Any:
        """What decides this model's results, besides the data."""
        settings = {name: value for name, value in self.get_params(deep=False).items() if name != "verbose"}
        named = look_up(self.network) if isinstance(self.network, str) else None
        if not hasattr(self, "classes_"):
            return settings, named, own_weights()
        return settings, named, self._architecture or self._source, self._weights, self.classes_, self.n_steps_

    def __getstate__(self) -> dict[str, Any]:
        # Flax modules hold local functions, which pickle refuses; the weights are enough.
        return {name: value for name, value in super().__getstate__().items() if name != "_network"}

    def _keep(self, network: nnx.Module, source: Any) -> None:
        self._network, self._source = network, source
        self._architecture, self._weights = describe(network), get_weights(network)
        self.n_parameters_ = count_parameters(network)

    def _fitted_network(self) -> nnx.Module:
        check_is_fitted(self)
        if not hasattr(self, "_network"):
            self._network = self._rebuilt(self._architecture, self._source, self._weights)
        return self._network

    def _rebuilt(self, architecture: Any, source: Any, weights: dict[str, np.ndarray]) -> nnx.Module:
        network = construct(blank(architecture) if architecture else source, self.size_, len(self.classes_), seed=0)
        set_weights(network, weights)
        network.eval()
        return network

    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "classes_")

    def _starting_point(self, size: int, n_classes: int) -> nnx.Module:
        if not self._continues():
            seed = np.random.default_rng().integers(2**31) if self.random_state is None else self.random_state
            return construct(self.network, size, n_classes, int(seed))
        if size != self.size_:
            raise ValueError(f"A warm start needs images of {self.size_} px, as before, and these have {size} px.")
        if isinstance(self.network, str) and self.network != self._source:
            raise ValueError(f"A warm start cannot turn {self._source!r} into {self.network!r}.")
        return nnx.clone(self._fitted_network())


def _uses_masks(network: nnx.Module, recipe: Recipe) -> bool:
    return own_loss(network, recipe.loss) is not None or callable(recipe.augment)


def _class_weights(recipe: Recipe, classes: np.ndarray, training_labels: np.ndarray) -> np.ndarray:
    chosen = recipe.class_weight or {}
    if chosen == "balanced":
        present = np.unique(training_labels)
        chosen = dict(zip(present, compute_class_weight(chosen, classes=present, y=training_labels), strict=True))
    if unknown := set(chosen) - set(classes):
        raise ValueError(f"class_weight names {unknown.pop()!r}, but the classes are {classes.tolist()}.")
    weights = np.array([chosen.get(name, 1) for name in classes], np.float32)
    if not (weights >= 0).all():
        raise ValueError(f"Each class_weight must be a number from 0, and these are {chosen}.")
    return weights

"""A Flax network as a scikit-learn classifier."""

import inspect
from dataclasses import fields, replace
from functools import partial
from typing import Any, ClassVar

import jax
import numpy as np
from flax import nnx
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from btlib.data.holdout import hold_out
from btlib.models import GridNetwork, Guided
from btlib.models.papers import look_up
from btlib.models.pretrained import FineTuned, weights_identity
from btlib.models.recipe import Recipe
from btlib.storage import digest
from btlib.training.cores import program_for
from btlib.training.loop import check_learnt, train
from btlib.training.program import fingerprint
from btlib.training.weights import count_parameters, get_weights, set_weights, split_weights

EARLY_STOPPING_FRACTION = 0.1


class CNNClassifier(ClassifierMixin, BaseEstimator):
    """Trains a network on images (n, size, size), on any intensity scale.

    `network` is a name from `btlib.models.RECIPES`, a class or function called as
    `network(size, n_classes, rngs)`, or a Flax module, whose weights are then copied as the starting point.
    It maps (n, size, size, 1) to logits. A setting left at None takes the named network's value.
    docs/library.md describes each setting and fitted attribute.
    """

    __metadata_request__fit: ClassVar = {"groups": True, "masks": True}

    def __init__(
        self,
        network: Any = "btc_fcnn",
        *,
        epochs: int | None = None,
        batch_size: int | None = None,
        optimizer: str | None = None,
        learning_rate: float | None = None,
        momentum: float | None = None,
        l2: float | None = None,
        warmup_steps: int | None = None,
        cosine_decay: bool | None = None,
        augment: bool | None = None,
        early_stopping: bool | None = None,
        patience: int | None = None,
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
        self.early_stopping = early_stopping
        self.patience = patience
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
        chosen = {field.name: getattr(self, field.name) for field in fields(Recipe)}
        recipe = replace(defaults, **{name: value for name, value in chosen.items() if value is not None})
        if self.validation_split not in ("patient", "slice"):
            raise ValueError(f"validation_split is 'patient' or 'slice', not {self.validation_split!r}.")
        if recipe.early_stopping and not recipe.validation_fraction:
            if self.validation_fraction == 0:
                raise ValueError("Early stopping needs a validation_fraction above 0. Or pass early_stopping=False.")
            return replace(recipe, validation_fraction=EARLY_STOPPING_FRACTION)
        return recipe

    def fit(self, X: Any, y: Any, groups: Any = None, masks: Any = None) -> "CNNClassifier":
        """`groups` keep patients out of their own validation. `masks` are for networks that learn from them."""
        images, y, recipe = _check_images(X), column_or_1d(y), self.recipe()
        check_consistent_length(images, y, groups, masks)
        size, classes = images.shape[1], self.classes_ if self._continues() else np.unique(y)
        if len(classes) < 2:
            raise ValueError(f"Training needs at least two classes, and every label is {str(classes[0])!r}.")
        if unknown := set(y.tolist()) - set(classes.tolist()):
            raise ValueError(f"A warm start cannot add the classes {sorted(unknown)} to {classes.tolist()}.")
        labels = np.searchsorted(classes, y).astype(np.int32)
        network, earlier_groups = self._starting_point(size, len(classes)), self.groups_already_seen()

        rng = np.random.default_rng(self.random_state)
        split = np.arange(len(y)), np.arange(0)
        if recipe.validation_fraction:
            units = np.arange(len(y)) if groups is None or self.validation_split == "slice" else np.asarray(groups)
            split = hold_out(labels, units, recipe.validation_fraction, self.random_state)
        _check_outputs(network, size, len(classes))
        identity = fingerprint(network, size)
        program = program_for(network, identity, self.n_jobs)
        masks = _check_masks(masks, images) if masks is not None and hasattr(network, "losses") else None
        outcome = train(program, split_weights(network), (images, masks), labels, split, recipe, rng, self.verbose)
        check_learnt(program, outcome, images[rng.permutation(split[0])[:128]], classes, recipe)

        continues = self._continues()
        self.n_steps_: int = outcome.steps + (self.n_steps_ if continues else 0)
        self.classes_: np.ndarray = classes
        self.size_, self.history_, self.validation_rows_ = size, outcome.history, split[1]
        self.n_parameters_ = count_parameters(network)
        self.trained_groups_: frozenset[Any] | None = None
        if groups is not None and earlier_groups is not None:
            self.trained_groups_ = earlier_groups | frozenset(np.asarray(groups).tolist())
        nnx.update(network, outcome.params, outcome.rest)
        self.keep_weights(self._source if continues else self.network, get_weights(network))
        self._ready: tuple[nnx.Module, str] | None = (self._mark_trained(network), identity)
        return self

    def keep_weights(self, source: Any, weights: dict[str, np.ndarray]) -> None:
        """Take these as the fitted weights of the network that `source` makes."""
        self._source, self._weights = source, weights
        self._name = self.network if isinstance(self.network, str) else None
        self._ready = None

    def predict_proba(self, X: Any) -> np.ndarray:
        network, identity = self._restored()
        program = program_for(network, identity, self.n_jobs)
        params, rest = program.place(split_weights(network))
        return softmax(program.logits(params, rest, _check_images(X, self.size_)).astype(np.float64), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def network_(self) -> nnx.Module:
        """A copy of the trained Flax module, in evaluation mode. Feed it `standardise(images)`."""
        return nnx.clone(self._restored()[0])

    def groups_already_seen(self) -> frozenset[Any] | None:
        """The groups behind the weights that `fit` would start from; None if that is not known."""
        return self.trained_groups_ if self._continues() else getattr(self.network, "trained_groups", frozenset())

    def cache_key(self, size: int, n_classes: int) -> str | None:
        """Everything besides the data that decides what `fit` returns; None if chance has a say."""
        return self._key(size, n_classes, _describe_builtin(self.network))

    def portable_key(self, size: int, n_classes: int) -> str | None:
        """The same for a lecturer's pack, found without downloading any starting weights."""
        return self._key(size, n_classes, _describe_builtin(self.network) or _describe_pretrained(self.network))

    def _key(self, size: int, n_classes: int, description: str | None) -> str | None:
        if self.random_state is None:
            return None
        if description and not self._continues():
            start: list[Any] = [description]  # tracing thousands of a grid's networks would take minutes
        else:
            network = self._starting_point(size, n_classes)
            start = [fingerprint(network, size), *(array.tobytes() for array in get_weights(network).values())]
        return digest(
            *start,
            self.n_jobs,
            self.recipe(),
            self.validation_split,
            self.random_state,
            self.warm_start,
            (self.classes_.tolist(), self.n_steps_) if self._continues() else None,
            sorted(map(repr, self.groups_already_seen() or ())),
        )

    def __getstate__(self) -> dict[str, Any]:
        # Flax modules hold local functions, which pickle refuses; the weights are enough.
        state = dict(super().__getstate__())
        return state | {"_ready": None} if "_ready" in state else state

    def _continues(self) -> bool:
        return self.warm_start and hasattr(self, "classes_")

    def _starting_point(self, size: int, n_classes: int) -> nnx.Module:
        if not self._continues():
            seed = np.random.default_rng().integers(2**31) if self.random_state is None else self.random_state
            return construct(self.network, size, n_classes, int(seed))
        if size != self.size_:
            raise ValueError(f"A warm start needs images of {self.size_} px, as before, and these have {size} px.")
        if isinstance(self.network, str) and self.network != self._name:
            raise ValueError(f"A warm start cannot turn {self._name or self._source!r} into {self.network!r}.")
        return self.network_

    def _restored(self) -> tuple[nnx.Module, str]:
        check_is_fitted(self)
        if self._ready is None:
            network = construct(self._source, self.size_, len(self.classes_), seed=0)
            set_weights(network, self._weights)
            self._ready = (self._mark_trained(network), fingerprint(network, self.size_))
        return self._ready

    def _mark_trained(self, network: nnx.Module) -> nnx.Module:
        network.eval()
        # So that the leak is still measured if this module is handed to another classifier.
        network.trained_groups = self.trained_groups_  # type: ignore[attr-defined]
        return network


def _describe_builtin(network: Any) -> str | None:
    """Words that, with btlib's own code, say all there is to say about a network."""
    if type(network) is GridNetwork:
        return repr(network.get_params())
    if isinstance(network, str):
        make = look_up(network)[0]
        return network if getattr(make, "func", make).__module__ == look_up.__module__ else None
    return None


def _describe_pretrained(network: Any) -> str | None:
    make = look_up(network)[0] if isinstance(network, str) else network
    if type(make) is not partial or make.func not in (Guided, FineTuned) or not make.keywords.get("pretrained", True):
        return None
    return f"{make!r}, {weights_identity(make.keywords.get('name', 'resnet18'))}"


def construct(network: Any, size: int, n_classes: int, seed: int) -> nnx.Module:
    if isinstance(network, nnx.Module):
        return nnx.clone(network)
    make = look_up(network)[0] if isinstance(network, str) else network
    try:
        inspect.signature(make).bind(size, n_classes, rngs=None)
    except TypeError as error:
        raise TypeError(
            "network is a name, a Flax module, or a class or function that takes (size, n_classes, rngs); "
            f"got {network!r}."
        ) from error
    return make(size, n_classes, rngs=nnx.Rngs(seed))


def _check_images(X: Any, size: int | None = None) -> np.ndarray:
    images = np.asarray(X)
    if images.ndim == 4 and images.shape[-1] == 1:
        images = images[..., 0]
    if images.ndim != 3 or images.shape[1] != images.shape[2] or not images.size:
        raise ValueError(f"Expected square grey images, shaped (n, size, size), and got the shape {images.shape}.")
    if size not in (None, images.shape[1]):
        raise ValueError(f"This network was fitted on images of {size} px, and these have {images.shape[1]} px.")
    if images.dtype == np.uint8:
        return images
    if not np.isfinite(images).all():
        raise ValueError("The images contain NaN or infinity.")
    return images.astype(np.float32, copy=False)


def _check_masks(masks: Any, images: np.ndarray) -> np.ndarray | None:
    if np.shape(masks) != images.shape:
        raise ValueError(f"The masks must have the images' shape, {images.shape}, and not {np.shape(masks)}.")
    return np.asarray(masks, bool) if np.any(masks) else None


def _check_outputs(network: nnx.Module, size: int, n_classes: int) -> None:
    graph, state = nnx.split(network)
    images = jax.ShapeDtypeStruct((2, size, size, 1), np.float32)
    shape = jax.eval_shape(lambda state, images: nnx.merge(graph, state, copy=True)(images), state, images).shape
    if shape != (2, n_classes):
        raise ValueError(
            f"For 2 images and {n_classes} classes the network must return the shape {(2, n_classes)}, not {shape}."
        )

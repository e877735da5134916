"""A Flax network as a scikit-learn classifier."""

import inspect
import warnings
from dataclasses import fields, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from flax import nnx
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from btlib.data.fingerprints import fingerprints
from btlib.data.holdout import hold_out
from btlib.models import GridNetwork, Guided
from btlib.models.papers import look_up
from btlib.models.pretrained import FineTuned, weights_identity
from btlib.models.recipe import Recipe
from btlib.past import Past
from btlib.storage import digest
from btlib.trained_parts import past_of, recorded_past, remember
from btlib.training.checks import check_images, check_masks, check_outputs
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
    past_: Past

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

        rng = np.random.default_rng(self.random_state)
        split = self._split(labels, groups, recipe.validation_fraction)
        recipe = recipe if len(split[1]) else replace(recipe, early_stopping=False)
        check_outputs(network, size, len(classes))
        identity = fingerprint(network, size)
        program = program_for(network, identity, self.n_jobs)
        masks = check_masks(masks, images) if masks is not None and hasattr(network, "losses") else None
        outcome = train(program, split_weights(network), (images, masks), labels, split, recipe, rng, self.verbose)
        check_learnt(program, outcome, images[rng.permutation(split[0])[:128]], classes, recipe)

        continues = self._continues()
        self.n_steps_: int = outcome.steps + (self.n_steps_ if continues else 0)
        self.classes_: np.ndarray = classes
        self.size_, self.history_, self.validation_rows_ = size, outcome.history, split[1]
        self.n_parameters_ = count_parameters(network)
        self.inherited_past_ = earlier
        nnx.update(network, outcome.params, outcome.rest)
        self.keep_weights(self._source if continues else self.network, get_weights(network))
        network.eval()
        self._ready: tuple[nnx.Module, str] | None = (network, identity)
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

    def keep_weights(self, source: Any, weights: dict[str, np.ndarray]) -> None:
        """Take these as the fitted weights of the network that `source` makes."""
        self._source, self._weights = source, weights
        self._name = self.network if isinstance(self.network, str) else None
        self._ready = None

    def predict_proba(self, X: Any) -> np.ndarray:
        network, identity = self._restored()
        program = program_for(network, identity, self.n_jobs)
        params, rest = program.place(split_weights(network))
        return softmax(program.logits(params, rest, check_images(X, self.size_)).astype(np.float64), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def network_(self) -> nnx.Module:
        """A copy of the trained Flax module, in evaluation mode. Feed it `standardise(images)`."""
        network = nnx.clone(self._restored()[0])
        network.past = self.past_  # type: ignore[attr-defined]  # for whichever model it becomes a part of
        return network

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
            start = [
                fingerprint(network, size),
                recorded_past(network, "past").key(),
                *(array.tobytes() for array in get_weights(network).values()),
            ]
        return digest(
            *start,
            self.n_jobs,
            self.recipe(),
            self.validation_split,
            self.random_state,
            self.warm_start,
            (self.classes_.tolist(), self.n_steps_) if self._continues() else None,
            (self.past_ if self._continues() else Past()).key(),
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
            network.eval()
            self._ready = (network, fingerprint(network, self.size_))
        return self._ready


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

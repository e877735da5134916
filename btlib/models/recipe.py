"""Training settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import jax
import numpy as np
import optax


@dataclass(frozen=True)
class Recipe:
    """How a network is trained. The defaults are for a network without a name."""

    epochs: int = 10
    batch_size: int = 32
    optimizer: Any = "adam"
    learning_rate: Any = 1e-3  # None beside an optax optimiser, as is the momentum
    momentum: float | None = 0.9
    l2: float = 0.0
    warmup_steps: int = 0
    cosine_decay: bool = False
    augment: bool | str | Callable[..., Any] = False
    loss: Callable[..., Any] | None = None
    class_weight: Any = None
    early_stopping: bool = False
    monitor: str = "val_loss"
    patience: int = 3
    restore_best_weights: bool = True
    validation_fraction: float = 0.0

    def __post_init__(self) -> None:
        self._check("a whole number from 1", lambda x: _is_from(x, 1, Integral), "epochs", "batch_size", "patience")
        self._check("a whole number from 0", lambda x: _is_from(x, 0, Integral), "warmup_steps")
        self._check("a number from 0", _is_from, "l2")
        self._check("from 0 to below 1", lambda x: _is_from(x) and x < 1, "validation_fraction")
        switches = "cosine_decay", "early_stopping", "restore_best_weights"
        self._check("True or False", lambda x: x in (True, False), *switches)
        self._check("True, False, 'wide' or a function", lambda x: callable(x) or x in (True, False, "wide"), "augment")
        self._check("a function", lambda x: callable(x) or x is None, "loss")
        self._check("'val_loss' or 'val_accuracy'", lambda x: x in ("val_loss", "val_accuracy"), "monitor")
        self._check("'balanced' or a dict", lambda x: isinstance(x, dict) or x in (None, "balanced"), "class_weight")
        if not isinstance(self.optimizer, optax.GradientTransformation):
            self._check("'adam', 'sgd' or an optax optimiser", lambda x: x in ("adam", "sgd"), "optimizer")
            self._check("a number from 0, or a schedule", lambda x: callable(x) or _is_from(x), "learning_rate")
            self._check("from 0 to below 1", lambda x: _is_from(x) and x < 1, "momentum")

    def _check(self, wanted: str, is_valid: Callable[[Any], bool], *names: str) -> None:
        for name in names:
            if not is_valid(getattr(self, name)):
                raise ValueError(f"{name} must be {wanted}, not {getattr(self, name)!r}.")

    def changed(self, settings: dict[str, Any]) -> "Recipe":
        """With these settings, apart from any that is None. An optax optimiser or schedule replaces our schedule."""
        given = {name: value for name, value in settings.items() if value is not None}
        if not given.get("early_stopping", True):  # a network's own validation slices are only there for that
            given.setdefault("validation_fraction", 0.0)
        no_schedule = {"warmup_steps": 0, "cosine_decay": False}
        if isinstance(given.get("optimizer"), optax.GradientTransformation):
            unused = {"learning_rate": None, "momentum": None, **no_schedule}
            if clashes := [name for name, value in unused.items() if given.get(name, value) != value]:
                raise ValueError(
                    f"{clashes[0]} would have no effect beside an optax optimiser. Set it in the optimiser."
                )
            given |= unused
        elif callable(given.get("learning_rate")):
            given = no_schedule | given
        return replace(self, **given)

    def learning_rates(self, steps: int) -> np.ndarray:
        """The rate at each step of a fit."""
        step = np.arange(steps)
        if callable(self.learning_rate):
            peak = np.asarray(jax.vmap(self.learning_rate)(step))
        else:
            peak = np.full(steps, self.learning_rate or 0)
        warm_up = np.minimum(1, (step + 1) / max(self.warmup_steps, 1))
        decay = (1 + np.cos(np.pi * step / steps)) / 2 if self.cosine_decay else 1
        return peak * warm_up * decay

    @property
    def rate_in_words(self) -> str:
        return f"{self.learning_rate:g}" if isinstance(self.learning_rate, Real) else "the present one"


def _is_from(value: Any, least: int = 0, kind: type = Real) -> bool:
    return isinstance(value, kind) and value >= least  # type: ignore[operator]

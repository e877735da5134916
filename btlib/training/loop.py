"""The training loop: epochs, validation, early stopping."""

import time
import warnings
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd

from btlib.models.recipe import Recipe
from btlib.progress import Progress
from btlib.training.program import Program, State, Step
from btlib.training.weights import snapshot


class TrainingDiverged(FloatingPointError):
    """The loss is no longer a number, so the weights are of no use."""


class TrainingWarning(UserWarning):
    """The fit finished, but the network has learnt nothing of use."""


@dataclass
class Outcome:
    params: Any
    rest: Any
    history: pd.DataFrame
    steps: int  # behind these weights, which early stopping may have taken from an earlier epoch


def _epoch(
    program: Program,
    state: State,
    pictures: tuple[Any, Any],
    labels: np.ndarray,
    order: np.ndarray,
    recipe: Recipe,
    first_step: int,
    seed: int,
) -> tuple[State, np.ndarray]:
    """One pass over the rows in `order`. Every call has the same shapes, so nothing compiles twice."""
    steps, per_call = -(-len(order) // recipe.batch_size), program.steps_per_call
    shape = (-(-steps // per_call), per_call, recipe.batch_size)
    rows = np.resize(order, shape)
    weights = (np.arange(rows.size) < len(order)).astype(np.float32).reshape(shape)
    number = first_step + np.arange(shape[0] * per_call).reshape(shape[:2])
    rate = recipe.learning_rate * np.minimum(1, (number + 1) / max(recipe.warmup_steps, 1))
    if recipe.cosine_decay:
        rate *= (1 + np.cos(np.pi * number / (steps * recipe.epochs))) / 2
    settings = [np.broadcast_to(np.float32(value), shape[:2]) for value in (rate, recipe.momentum, recipe.l2)]
    seeds = (number + seed).astype(np.uint32)
    totals = []
    for call, batches in enumerate(rows):
        images, masks = (None if each is None else each[batches] for each in pictures)
        work = Step(images, labels[batches], weights[call], seeds[call], *(each[call] for each in settings))
        count = min(per_call, steps - call * per_call)
        state, total = program.train((recipe.optimizer, recipe.augment), state, work._replace(masks=masks), count)
        totals.append(np.asarray(total) if program.on_cpu else total)  # waiting keeps queued batches from piling up
    return state, np.sum(jax.device_get(totals), axis=0) / len(order)


def train(
    program: Program,
    weights: tuple[Any, Any],
    pictures: tuple[np.ndarray, np.ndarray | None],
    labels: np.ndarray,
    split: tuple[np.ndarray, np.ndarray],
    recipe: Recipe,
    rng: np.random.Generator,
    verbose: bool,
) -> Outcome:
    """Learn from the first rows of `split`, and watch the second, which may be none. `pictures`: images, masks."""
    learn, watch = split
    pictures = pictures if program.on_cpu else program.place(pictures)
    state = program.start(recipe.optimizer, *weights)
    steps_per_epoch, seed = -(-len(learn) // recipe.batch_size), int(rng.integers(2**31))
    progress = Progress("Training", recipe.epochs)
    history, best, best_loss, best_epoch = [], None, np.inf, 0
    for epoch in range(1, recipe.epochs + 1):
        started = time.perf_counter()
        order, first_step = rng.permutation(learn), (epoch - 1) * steps_per_epoch
        state, (loss, accuracy) = _epoch(program, state, pictures, labels, order, recipe, first_step, seed)
        row = {"loss": float(loss), "accuracy": float(accuracy)}
        if len(watch):
            logits = program.logits(state.params, state.rest, pictures[0][watch])
            watched = [None if each is None else each[watch] for each in pictures]
            row["val_loss"] = float(program.losses(state.params, state.rest, watched, labels[watch], logits).mean())
            row["val_accuracy"] = float(np.mean(logits.argmax(axis=1) == labels[watch]))
        _check_finite(list(row.values()), epoch, recipe)
        history.append({"epoch": epoch, **row, "seconds": time.perf_counter() - started})
        if verbose:
            print(f"epoch {epoch}: " + ", ".join(f"{name} {value:.3f}" for name, value in row.items()), flush=True)
        else:
            progress.update()
        if recipe.early_stopping and row["val_loss"] < best_loss:
            best, best_loss, best_epoch = snapshot(state[:2]), row["val_loss"], epoch
        if recipe.early_stopping and epoch - best_epoch >= recipe.patience:
            break
    params, rest = best or snapshot(state[:2])
    return Outcome(params, rest, pd.DataFrame(history), (best_epoch or epoch) * steps_per_epoch)


def _check_finite(values: Any, epoch: int, recipe: Recipe) -> None:
    if not np.isfinite(values).all():
        raise TrainingDiverged(
            f"Training diverged in epoch {epoch}: the loss is no longer finite. "
            f"Try a learning_rate below {recipe.learning_rate:g}."
        )


def check_learnt(program: Program, outcome: Outcome, images: np.ndarray, classes: np.ndarray, recipe: Recipe) -> None:
    """Warn if a sample of the training images all get one answer."""
    params, rest = program.place((outcome.params, outcome.rest))
    for sample in (images[:8], images):  # a few usually settle it
        logits = program.logits(params, rest, sample)
        _check_finite(logits, len(outcome.history), recipe)
        if len(answers := np.unique(logits.argmax(axis=1))) > 1:
            return
    warnings.warn(
        f"The network collapsed to one class: it answers {str(classes[answers[0]])!r} for everything. "
        f"Try more epochs than {recipe.epochs}, or a learning_rate other than {recipe.learning_rate:g}.",
        TrainingWarning,
        stacklevel=3,
    )

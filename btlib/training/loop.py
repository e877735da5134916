"""The training step and the loop over epochs, for every network and device."""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
from flax import nnx
from scipy.special import log_softmax

from btlib import cpu
from btlib.models.recipe import Recipe
from btlib.progress import Progress
from btlib.training.augmentation import AUGMENTATIONS
from btlib.training.calling import (
    BATCHES_IN_A_CALL,
    compiled,
    cross_entropy,
    losses_of,
    outputs,
    own_loss,
    standardise,
    trace_outputs,
)
from btlib.training.checks import check_finite


class Examples(NamedTuple):
    images: Any
    labels: Any
    masks: Any
    weights: Any  # of each example's loss

    def take(self, rows: np.ndarray) -> "Examples":
        return jax.tree.map(lambda array: array[rows], self)


class Batch(NamedTuple):
    """What one step learns from. The settings are data too, so that other values need no new compilation."""

    examples: Examples
    is_real: Any  # false for the examples that only fill up an epoch's last batch
    seed: Any
    learning_rate: Any
    momentum: Any
    l2: Any


class Method(NamedTuple):
    """The settings that are compiled into the step."""

    optimizer: Any
    augment: Any
    loss: Any
    precision: Any
    threads: int


class State(NamedTuple):
    params: Any
    other_state: Any  # what is not learnt by gradient: batch statistics, dropout's random streams
    optimizer_state: Any


def make_optimizer(optimizer: Any, learning_rate: Any = 0.0, momentum: Any = 0.0) -> Any:
    if optimizer == "adam":
        optimizer = optax.adam(learning_rate, b1=momentum, eps=1e-7)
    elif optimizer == "sgd":
        optimizer = optax.sgd(learning_rate, momentum)
    return optax.with_extra_args_support(optimizer)


def train_step(graph: Any, method: Method, state: State, batch: Batch) -> tuple[State, jax.Array]:
    """One update of the weights. Also returns the batch's summed loss, and its number of right answers."""
    images, labels, masks, weights = batch.examples
    if method.augment:
        change = method.augment if callable(method.augment) else AUGMENTATIONS[method.augment]
        images, masks = change(images.astype(jnp.float32), masks, jax.random.key(~batch.seed))
    x, count = standardise(images), batch.is_real.sum()

    def mean_loss(params: Any) -> tuple[jax.Array, Any]:
        params, inputs = optax.tree.cast((params, x), method.precision)
        network = nnx.merge(graph, params, state.other_state, copy=True)
        loss = own_loss(network, method.loss) or cross_entropy
        losses, logits = loss(network, inputs, labels, masks, jax.random.key(batch.seed))
        return losses @ (weights * batch.is_real) / count, (logits, nnx.state(network, nnx.Not(nnx.Param)))

    mean_loss = cpu.accelerated(mean_loss, method.threads)
    (loss, (logits, other_state)), gradients = jax.value_and_grad(mean_loss, has_aux=True)(state.params)

    is_trained = jax.tree.map(jnp.any, gradients)  # a frozen layer has no gradient, and must not decay either
    gradients = jax.tree.map(lambda g, w: g + batch.l2 * w if w.ndim > 1 else g, gradients, state.params)
    optimizer = make_optimizer(method.optimizer, batch.learning_rate, batch.momentum)
    for_line_search = {"value": loss, "grad": gradients, "value_fn": lambda params: mean_loss(params)[0]}
    updates, optimizer_state = optimizer.update(gradients, state.optimizer_state, state.params, **for_line_search)
    params = jax.tree.map(lambda w, update, trained: w + trained * update, state.params, updates, is_trained)

    right = (batch.is_real & (logits.argmax(axis=-1) == labels)).sum()
    return State(params, other_state, optimizer_state), jnp.stack([loss * count, right])


def train_steps(graph: Any, method: Method, state: State, batches: Batch) -> tuple[State, jax.Array]:
    """A step for each batch that holds real examples."""

    def step(number: Any, so_far: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        state, totals = train_step(graph, method, so_far[0], jax.tree.map(lambda array: array[number], batches))
        return state, so_far[1] + totals

    steps = batches.is_real.any(axis=1).sum() if len(batches.is_real) > 1 else 1
    return jax.lax.fori_loop(0, steps, step, (state, jnp.zeros(2)))


def _batches(
    examples: Examples, order: np.ndarray, rates: np.ndarray, recipe: Recipe, in_a_call: int, rng: np.random.Generator
) -> Iterator[Batch]:
    """An epoch's batches, stacked for `train_steps`. All stacks have one shape, so nothing compiles twice."""
    shape = (-(-len(rates) // in_a_call), in_a_call)
    rows = np.resize(order, (*shape, recipe.batch_size))
    is_real = np.arange(rows.size).reshape(rows.shape) < len(order)
    seeds = np.resize(rng.integers(2**32, size=len(rates), dtype=np.uint32), shape)
    settings = [np.resize(np.float32(value), shape) for value in (rates, recipe.momentum or 0, recipe.l2)]
    for call in range(len(rows)):
        yield Batch(examples.take(rows[call]), is_real[call], seeds[call], *(each[call] for each in settings))


def train(
    network: nnx.Module,
    examples: Examples,
    training_rows: np.ndarray,
    validation_rows: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
    threads: int,
    verbose: bool,
) -> tuple[pd.DataFrame, int]:
    """Train a network in place, and leave it in evaluation mode.

    Returns its history, and the number of steps behind the weights that it keeps.
    """
    precision = jnp.bfloat16 if getattr(network, "mixed_precision", False) and _has_bfloat16() else None
    in_a_call = 1 if cpu.is_slow_in_a_loop(trace_outputs(network, examples.images, threads)) else BATCHES_IN_A_CALL
    network.train()
    method = Method(recipe.optimizer, recipe.augment, recipe.loss, precision, threads)
    take_steps = compiled(train_steps, network, method, donated=(0,))
    network.eval()
    params, other_state = nnx.state(network, nnx.Param, ...)
    state = _copy(State(params, other_state, compiled(_optimizer_state, network, recipe.optimizer)(params)))

    steps_in_an_epoch = -(-len(training_rows) // recipe.batch_size)
    rates = recipe.learning_rates(steps_in_an_epoch * recipe.epochs).reshape(recipe.epochs, -1)
    history, best_score, best_epoch, progress = [], -np.inf, 0, Progress("Training", recipe.epochs)
    for epoch in range(1, recipe.epochs + 1):
        started, totals = time.perf_counter(), []
        with cpu.interruptible():
            for batches in _batches(examples, rng.permutation(training_rows), rates[epoch - 1], recipe, in_a_call, rng):
                jax.block_until_ready(state)  # or waiting batches would pile up
                state, total = take_steps(state, batches)
                totals.append(total)
            loss, accuracy = np.sum(jax.device_get(totals), axis=0).tolist()
        scores = {"loss": loss / len(training_rows), "accuracy": accuracy / len(training_rows)}
        nnx.update(network, state.params, state.other_state)
        scores |= _validate(network, examples.take(validation_rows), method) if len(validation_rows) else {}
        check_finite(list(scores.values()), epoch, recipe)
        history.append({"epoch": epoch, **scores, "seconds": time.perf_counter() - started})
        if verbose:
            print(f"epoch {epoch}: " + ", ".join(f"{name} {value:.3f}" for name, value in scores.items()), flush=True)
        else:
            progress.update()

        # Scores from the warm-up say little about the weights that will follow.
        if recipe.early_stopping and epoch * steps_in_an_epoch >= recipe.warmup_steps:
            score = -scores["val_loss"] if recipe.monitor == "val_loss" else scores["val_accuracy"]
            if score > best_score:
                best_state, best_score, best_epoch = _copy(nnx.state(network)), score, epoch
            elif epoch - best_epoch >= recipe.patience:
                break
    if best_epoch and recipe.restore_best_weights:
        nnx.update(network, best_state)
        epoch = best_epoch
    return pd.DataFrame(history), epoch * steps_in_an_epoch


def _validate(network: nnx.Module, examples: Examples, method: Method) -> dict[str, float]:
    images, labels, masks, weights = examples
    logits = outputs(network, images, method.threads)
    if loss := own_loss(network, method.loss):
        losses = losses_of(loss, network, method.threads, images, labels, masks)
    else:
        with np.errstate(invalid="ignore"):  # a diverged fit gets its own error
            losses = -log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
    return {
        "val_loss": float(np.mean(losses * weights)),
        "val_accuracy": float(np.mean(logits.argmax(axis=1) == labels)),
    }


def _optimizer_state(graph: Any, optimizer: Any, params: Any) -> Any:
    return make_optimizer(optimizer).init(params)


def _copy(arrays: Any) -> Any:
    """Each step overwrites the arrays that it is given, which saves memory and time."""
    return jax.device_put(arrays, may_alias=False)


def _has_bfloat16() -> bool:
    """NVIDIA's cards have it from Ampere on. Colab's T4 would only imitate it, slowly."""
    device = jax.local_devices()[0]
    return "NVIDIA" in device.device_kind and float(device.compute_capability) >= 8

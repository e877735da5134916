"""How btlib calls a network: on standardised images, with any flag that it asks for, and compiled only once."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from btlib import cpu, store

BATCHES_IN_A_CALL = 16  # each call of a compiled function must find its working memory anew, which is slow
FEW_IMAGES = 4  # so few go one by one, since filling a batch with zeros would delay their answers
FUNCTIONS_KEPT = 20  # compiled code is never freed while something refers to it
PIXELS_FOR_A_THREAD = 2**18  # in a batch of predictions, whose maps should stay in the processor's cache
# Arguments by which a network may ask whether it is training, and the value of each that says yes.
MODE_FLAGS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "inference": False,
    "use_running_average": False,
}


def standardise(images: Any) -> jax.Array:
    """What every network is fed: each slice at mean 0 and variance 1, with a channel axis.

    Parameters
    ----------
    images : array of shape (n, size, size)

    Examples
    --------
    >>> standardise(np.arange(8).reshape(2, 2, 2)).shape
    (2, 2, 2, 1)
    """
    x = jnp.asarray(images, jnp.float32)
    x = x - x.mean(axis=(-2, -1), keepdims=True)
    return (x / jnp.maximum(jnp.sqrt((x * x).mean(axis=(-2, -1), keepdims=True)), 1e-6))[..., None]


def mode_flags(network: Any) -> list[str]:
    if not isinstance(network, nnx.Module) or type(network).__module__.startswith("flax."):
        return []
    return [name for name in inspect.signature(network.__call__).parameters if name in MODE_FLAGS]  # type: ignore[operator]


def forward(network: Any, x: jax.Array, training: bool = False, **others: Any) -> jax.Array:
    """Call a network, and tell it whether it is training if it asks."""
    return network(x, **{name: MODE_FLAGS[name] == training for name in mode_flags(network)}, **others)


def own_loss(network: Any, given: Callable[..., Any] | None) -> Callable[..., Any] | None:
    """The loss that the user gave, or else the network's method `losses`, if it has one."""
    return given or getattr(type(network), "losses", None)


def cross_entropy(network: Any, x: jax.Array, labels: jax.Array, masks: Any, key: jax.Array) -> tuple[Any, Any]:
    """The usual loss in training. Like any other, it returns each image's loss and its logits."""
    logits = forward(network, x, training=True).astype(jnp.float32)
    return optax.softmax_cross_entropy_with_integer_labels(logits, labels), logits


@dataclass(frozen=True)
class _Request:
    identity: Any
    function: Callable[..., Any] = field(compare=False)
    donated: tuple[int, ...]
    kept_alive: Any = field(compare=False)  # so that no other object can get an `id` that the identity holds


@functools.lru_cache(maxsize=FUNCTIONS_KEPT)
def _jitted(request: _Request) -> Callable[..., Any]:
    return jax.jit(request.function, donate_argnums=request.donated)


def compiled(function: Callable[..., Any], network: nnx.Module, *settings: Any, donated: tuple[int, ...] = ()) -> Any:
    """`function(graph, *settings, ...)` under `jax.jit`. Networks that differ only in their weights share it."""
    graph, state = nnx.split(network)
    bound = functools.partial(function, graph, *settings)
    outline = nnx.merge(graph, jax.tree.map(lambda _: 0, state), copy=True)
    if key := store.key(function, outline, settings, own_files=True):
        return _jitted(_Request((key.local, jax.tree.structure(state)), bound, donated, None))
    # Code that cannot be identified is compiled for this very network, and so again in each fit.
    return _jitted(_Request(tuple(map(id, (function, network, *settings))), bound, donated, network))


def outputs(network: nnx.Module, images: np.ndarray, threads: int) -> np.ndarray:
    """What a network in evaluation mode returns for these images."""
    return in_batches(forward, network, threads, images)


def losses_of(loss: Callable[..., Any], network: nnx.Module, threads: int, *examples: Any) -> np.ndarray:
    """Each image's loss in evaluation mode. The examples are the images, the labels and the masks."""
    return in_batches(functools.partial(_losses, loss), network, threads, *examples)


def _losses(loss: Callable[..., Any], network: Any, x: jax.Array, labels: jax.Array, masks: Any) -> jax.Array:
    return loss(network, x, labels, masks, jax.random.key(0))[0]


def trace_outputs(network: nnx.Module, images: np.ndarray, threads: int) -> Any:
    """The computation that `outputs` would run, as a jaxpr."""
    batches = jax.ShapeDtypeStruct((*_shape_of_a_call(images, threads), *images.shape[1:]), images.dtype)
    return compiled(_map, network, forward, threads).trace(nnx.state(network), np.int32(0), batches).jaxpr


def _shape_of_a_call(images: np.ndarray, threads: int) -> tuple[int, int]:
    if len(images) <= FEW_IMAGES:
        return FEW_IMAGES, 1
    on_a_cpu = threads * int(np.clip(PIXELS_FOR_A_THREAD // images[0].size, 2, 64))
    return BATCHES_IN_A_CALL, on_a_cpu if jax.default_backend() == "cpu" else 64


def in_batches(function: Callable[..., Any], network: nnx.Module, threads: int, *arrays: Any) -> np.ndarray:
    """Calls have one shape, so that the function compiles once. The first array holds the images."""
    run, state = compiled(_map, network, function, threads), nnx.state(network)
    count, shape, results = len(arrays[0]), _shape_of_a_call(arrays[0], threads), []
    with cpu.interruptible():
        for start in range(0, count, math.prod(shape)):
            batches = jax.tree.map(functools.partial(_stack, start=start, shape=shape), arrays)
            needed = min(shape[0], math.ceil((count - start) / shape[1]))
            results += list(np.asarray(run(state, np.int32(needed), *batches)))
    return np.concatenate(results)[:count]


def _stack(array: np.ndarray, start: int, shape: tuple[int, int]) -> np.ndarray:
    """The rows from `start` on, as batches. Zeros fill up what is missing."""
    stack = np.zeros((math.prod(shape), *array.shape[1:]), array.dtype)
    rows = array[start : start + len(stack)]
    stack[: len(rows)] = rows
    return stack.reshape(*shape, *array.shape[1:])


def _map(graph: Any, function: Callable[..., Any], threads: int, state: Any, needed: Any, *batches: Any) -> jax.Array:
    """Apply `function(network, x, ...)` to as many of the batches as are needed."""

    def one_batch(number: Any) -> jax.Array:
        images, *others = jax.tree.map(lambda array: array[number], batches)
        return function(nnx.merge(graph, state, copy=True), standardise(images), *others)

    result = jax.jit(cpu.accelerated(one_batch, threads))  # so that it is traced once
    blank = jnp.zeros((len(batches[0]), *jax.eval_shape(result, needed).shape))
    return jax.lax.fori_loop(0, needed, lambda number, results: results.at[number].set(result(number)), blank)

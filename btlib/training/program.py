"""The compiled code that trains one architecture and predicts with it.

Weights, data and optimiser settings are arguments, so folds, seeds and learning rates share a compilation.
"""

from collections import OrderedDict
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from btlib.models import Network, fast
from btlib.storage import digest
from btlib.training.weights import snapshot, split_weights

STEPS_PER_CALL = 16
PREDICTION_BATCH = 64
PROGRAMS_KEPT = 6  # compiled code is never freed while something refers to it


class State(NamedTuple):
    params: Any
    rest: Any  # what is not learnt by gradient: batch statistics, dropout's random streams
    optimizer: Any


class Step(NamedTuple):
    """One batch and the settings to learn from it with. A short batch is filled up and weighted 0."""

    images: Any
    labels: Any
    weights: Any
    seed: Any
    learning_rate: Any
    momentum: Any
    l2: Any


def standardise(images: Any) -> jax.Array:
    """What every network is fed: each slice at mean 0 and variance 1, with a channel axis."""
    x = jnp.asarray(images, jnp.float32)[..., None]
    x = x - x.mean(axis=(-3, -2), keepdims=True)
    return x / jnp.maximum(jnp.sqrt((x * x).mean(axis=(-3, -2), keepdims=True)), 1e-6)


def _optimizer(name: str, learning_rate: Any, momentum: Any, l2: Any) -> optax.GradientTransformation:
    penalty = optax.add_decayed_weights(l2, mask=partial(jax.tree.map, lambda weights: weights.ndim > 1))
    descent = optax.adam(learning_rate, b1=momentum, eps=1e-7) if name == "adam" else optax.sgd(learning_rate, momentum)
    return optax.chain(penalty, descent)


def _score(logits: jax.Array, labels: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The summed loss, and beside it (summed loss, number right) to report."""
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels) @ weights
    return loss, jnp.stack([loss, (logits.argmax(-1) == labels) @ weights])


class Program:
    """Runs any Flax network on whole batches: right for a GPU, and for layers that btlib does not know."""

    def __init__(self, network: nnx.Module) -> None:
        network = nnx.clone(network)
        network.train()
        self.training_graph = nnx.graphdef(network)
        network.eval()
        self.prediction_graph = nnx.graphdef(network)
        self.on_cpu = jax.default_backend() == "cpu"
        # XLA's CPU convolution is several times slower inside a loop.
        self.steps_per_call = 1 if self.on_cpu else STEPS_PER_CALL
        self.placement: Any = jax.local_devices()[0]
        self.train = jax.jit(self._train, static_argnums=0, donate_argnums=1)
        self.predict = jax.jit(self._predict)

    def place(self, arrays: Any) -> Any:
        return jax.device_put(arrays, self.placement)

    def start(self, optimizer: str, params: Any, rest: Any) -> State:
        moments = jax.eval_shape(_optimizer(optimizer, 0.0, 0.0, 0.0).init, params)
        state = State(params, rest, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), moments))
        return self.place(snapshot(state))  # a copy, since training overwrites it

    def logits(self, params: Any, rest: Any, images: Any) -> np.ndarray:
        batches = np.minimum(np.arange(-(-len(images) // PREDICTION_BATCH) * PREDICTION_BATCH), len(images) - 1)
        outputs = [
            np.asarray(self.predict(params, rest, images[rows])) for rows in batches.reshape(-1, PREDICTION_BATCH)
        ]
        return np.concatenate(outputs)[: len(images)]

    def _predict(self, params: Any, rest: Any, images: jax.Array) -> jax.Array:
        return nnx.merge(self.prediction_graph, params, rest, copy=True)(standardise(images))

    def _gradient(self, params: Any, rest: Any, step: Step) -> tuple[Any, jax.Array, Any]:
        def loss(params: Any) -> tuple[jax.Array, Any]:
            network = nnx.merge(self.training_graph, params, rest, copy=True)
            total, report = _score(network(standardise(step.images)), step.labels, step.weights)
            return total, (report, split_weights(network)[1])

        gradient, (report, rest) = jax.grad(loss, has_aux=True)(params)
        return gradient, report, rest

    def _train(self, optimizer: str, state: State, steps: Step, count: jax.Array) -> tuple[State, jax.Array]:
        """Take the first `count` steps. Returns the summed loss and the number right as well."""

        def take(index: Any, carried: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, totals = carried
            step = jax.tree.map(lambda values: values[index], steps)
            gradient, report, rest = self._gradient(state.params, state.rest, step)
            gradient = jax.tree.map(lambda summed: summed / step.weights.sum(), gradient)
            rule = _optimizer(optimizer, step.learning_rate, step.momentum, step.l2)
            updates, moments = rule.update(gradient, state.optimizer, state.params)
            return State(optax.apply_updates(state.params, updates), rest, moments), totals + report

        start = (state, jnp.zeros(2))
        return take(0, start) if self.steps_per_call == 1 else lax.fori_loop(0, count, take, start)


class CoreProgram(Program):
    """Runs a `Network` on a CPU: each core works through its share of a batch, an image or a few at a time."""

    def __init__(self, network: Network, n_jobs: int) -> None:
        super().__init__(network)
        self.steps_per_call = STEPS_PER_CALL
        self.images_per_pass = fast.images_per_pass(network)
        self.mesh = Mesh(np.array(jax.local_devices()[: n_jobs if n_jobs > 0 else None]), ("cores",))
        self.placement = NamedSharding(self.mesh, PartitionSpec())

    def _on_each_core(self, function: Any) -> Any:
        same = PartitionSpec()
        return jax.shard_map(function, mesh=self.mesh, in_specs=same, out_specs=same, check_vma=False)

    def _passes(self, batch: int) -> tuple[jax.Array, jax.Array]:
        """This core's rows of a batch, one line a pass, and which of them exist."""
        cores = self.mesh.size
        share = -(-batch // cores)
        passes = -(-share // self.images_per_pass)
        rows = jnp.arange(passes * -(-share // passes)).reshape(passes, -1) * cores + lax.axis_index("cores")
        return jnp.minimum(rows, batch - 1), rows < batch

    def _predict(self, params: Any, rest: Any, images: jax.Array) -> jax.Array:
        def share(params: Any, rest: Any, images: jax.Array) -> jax.Array:
            network = nnx.merge(self.prediction_graph, params, rest)
            rows, _ = self._passes(len(images))
            logits = lax.map(lambda rows: fast.logits(network, standardise(images[rows])), rows)
            return lax.all_gather(logits, "cores", axis=2).reshape(-1, logits.shape[-1])[: len(images)]

        return self._on_each_core(share)(params, rest, images)

    def _gradient(self, params: Any, rest: Any, step: Step) -> tuple[Any, jax.Array, Any]:
        rows, exists = self._passes(len(step.images))
        weights = step.weights[rows] * exists

        def loss(params: Any, index: jax.Array) -> tuple[jax.Array, jax.Array]:
            keys = jax.vmap(partial(jax.random.fold_in, jax.random.key(step.seed)))(rows[index])
            network = nnx.merge(self.training_graph, params, rest)
            logits = fast.logits(network, standardise(step.images[rows[index]]), keys)
            return _score(logits, step.labels[rows[index]], weights[index])

        def add(index: jax.Array, sums: Any) -> Any:
            return jax.tree.map(jnp.add, sums, jax.grad(loss, has_aux=True)(params, index))

        zeros = (jax.tree.map(jnp.zeros_like, params), jnp.zeros(2))
        gradient, report = lax.psum(lax.fori_loop(0, weights.any(axis=1).sum(), add, zeros), "cores")
        return gradient, report, rest

    def _train(self, optimizer: str, state: State, steps: Step, count: jax.Array) -> tuple[State, jax.Array]:
        return self._on_each_core(partial(super()._train, optimizer))(state, steps, count)


def fingerprint(network: nnx.Module, size: int) -> str:
    """Identifies what a network computes, gradients included, whatever its class or functions are called."""
    plain = Program(network)
    step = Step(np.zeros((2, size, size), np.uint8), np.zeros(2, np.int32), np.ones(2, np.float32), 0, 0, 0, 0)

    def both_modes(params: Any, rest: Any, step: Step) -> Any:
        return plain._gradient(params, rest, step), plain._predict(params, rest, step.images)

    return digest(jax.jit(both_modes).lower(*split_weights(network), step).as_text(), type(network) is Network)


_programs: OrderedDict[Any, Program] = OrderedDict()


def program_for(network: nnx.Module, identity: str, n_jobs: int) -> Program:
    """The program for the network with this fingerprint, shared by all networks that have it."""
    key = (identity, n_jobs, jax.tree.structure(nnx.state(network)))
    if key not in _programs:
        # A subclass of Network may compute something else than its list of layers says.
        if type(network) is Network and jax.default_backend() == "cpu":
            _programs[key] = CoreProgram(network, n_jobs)
        else:
            _programs[key] = Program(network)
    _programs.move_to_end(key)
    while len(_programs) > PROGRAMS_KEPT:
        _programs.popitem(last=False)
    return _programs[key]

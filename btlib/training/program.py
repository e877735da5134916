"""The compiled code that trains one architecture and predicts with it.

Weights, data and optimiser settings are arguments, so folds, seeds and learning rates share a compilation.
"""

import inspect
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import lax
from scipy.special import log_softmax

from btlib.models import Guided, Network, fast
from btlib.models.pretrained import FineTuned
from btlib.storage import digest
from btlib.training.augmentation import augment
from btlib.training.weights import snapshot, split_weights

STEPS_PER_CALL = 16
# Arguments by which a network may ask whether it is training, and the value of each that says yes.
MODE_FLAGS = {
    "train": True,
    "training": True,
    "is_training": True,
    "deterministic": False,
    "inference": False,
    "use_running_average": False,
}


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
    masks: Any = None


def standardise(images: Any) -> jax.Array:
    """What every network is fed: each slice at mean 0 and variance 1, with a channel axis."""
    x = jnp.asarray(images, jnp.float32)[..., None]
    x = x - x.mean(axis=(-3, -2), keepdims=True)
    return x / jnp.maximum(jnp.sqrt((x * x).mean(axis=(-3, -2), keepdims=True)), 1e-6)


def mode_flags(network: Any) -> list[str]:
    if not isinstance(network, nnx.Module) or type(network).__module__.startswith("flax."):
        return []
    return [name for name in inspect.signature(network.__call__).parameters if name in MODE_FLAGS]  # type: ignore[operator]


def forward(network: Any, images: jax.Array, training: bool = False, **others: Any) -> jax.Array:
    """Call a network, and tell it whether it is training if it asks."""
    return network(images, **{name: MODE_FLAGS[name] == training for name in mode_flags(network)}, **others)


def _optimizer(name: str, learning_rate: Any, momentum: Any) -> optax.GradientTransformation:
    return optax.adam(learning_rate, b1=momentum, eps=1e-7) if name == "adam" else optax.sgd(learning_rate, momentum)


def _with_l2(gradient: jax.Array, weights: jax.Array, l2: Any) -> jax.Array:
    """Biases are exempt, and so are frozen layers, which get no gradient."""
    return gradient + l2 * jnp.any(gradient != 0) * weights if weights.ndim > 1 else gradient


def score(logits: jax.Array, labels: jax.Array, weights: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The summed loss, and beside it (summed loss, number right) to report."""
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, labels) @ weights
    return loss, jnp.stack([loss, (logits.argmax(-1) == labels) @ weights])


def has_bfloat16() -> bool:
    """NVIDIA's cards have it from Ampere on. Colab's T4 would only imitate it, slowly."""
    device = jax.local_devices()[0]
    return "NVIDIA" in device.device_kind and float(device.compute_capability) >= 8


class Program:
    """Runs any Flax network on whole batches: right for a GPU, and for layers that btlib does not know."""

    prediction_batch = 64

    def __init__(self, network: nnx.Module) -> None:
        network = nnx.clone(network)
        network.train()
        self.training_graph = nnx.graphdef(network)
        network.eval()
        self.prediction_graph = nnx.graphdef(network)
        self.on_cpu = jax.default_backend() == "cpu"
        # The gradients that XLA derives for a convolution on a CPU are several times slower inside a loop.
        self.steps_per_call = 1 if self.on_cpu else STEPS_PER_CALL
        self.precision = jnp.bfloat16 if type(network) is Network and has_bfloat16() else None
        self.placement: Any = jax.local_devices()[0]
        self.train = jax.jit(self._train, static_argnums=0, donate_argnums=1)
        self.predict = jax.jit(self._predict)
        self.has_own_losses, self.own_losses = hasattr(network, "losses"), jax.jit(self._own_losses)

    def place(self, arrays: Any) -> Any:
        return jax.device_put(arrays, self.placement)

    def start(self, optimizer: str, params: Any, rest: Any) -> State:
        moments = jax.eval_shape(_optimizer(optimizer, 0.0, 0.0).init, params)
        state = State(params, rest, jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), moments))
        return self.place(snapshot(state))  # a copy, since training overwrites it

    def logits(self, params: Any, rest: Any, images: Any) -> np.ndarray:
        outputs = []
        for start in range(0, len(images), self.prediction_batch):
            count = min(self.prediction_batch, len(images) - start)
            rows = start + np.arange(self.prediction_batch) % count
            outputs.append(np.asarray(self.predict(params, rest, images[rows], np.int32(count)))[:count])
        return np.concatenate(outputs)

    def _predict(self, params: Any, rest: Any, images: jax.Array, count: Any) -> jax.Array:
        """Logits, of which only the first `count` rows need mean anything."""
        return forward(nnx.merge(self.prediction_graph, params, rest, copy=True), standardise(images))

    def _own_losses(self, params: Any, rest: Any, images: jax.Array, labels: jax.Array, masks: Any) -> jax.Array:
        network = nnx.merge(self.prediction_graph, params, rest, copy=True)
        return network.losses(standardise(images), labels, masks, jax.random.key(0))[0]

    def losses(self, params: Any, rest: Any, pictures: Any, labels: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """Each image's loss, by the rule that training minimises."""
        if not self.has_own_losses:
            with np.errstate(invalid="ignore"):  # a diverged fit gets its own error
                return -log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
        batches = np.resize(np.arange(len(labels)), (-(-len(labels) // 16), 16))
        images, masks = pictures
        each = [
            self.own_losses(params, rest, images[rows], labels[rows], None if masks is None else masks[rows])
            for rows in batches
        ]
        return np.concatenate(each)[: len(labels)]

    def _gradient(self, params: Any, rest: Any, step: Step) -> tuple[Any, jax.Array, Any]:
        def loss(params: Any) -> tuple[jax.Array, Any]:
            x = standardise(step.images)
            if self.precision:  # mixed precision: the weights, the loss and the optimiser stay in float32
                params, x = optax.tree.cast((params, x), self.precision)
            network = nnx.merge(self.training_graph, params, rest, copy=True)
            if hasattr(network, "losses"):
                losses, logits = network.losses(x, step.labels, step.masks, jax.random.key(step.seed))
                total = losses @ step.weights
                report = score(logits, step.labels, step.weights)[1].at[0].set(total)
            else:
                total, report = score(forward(network, x, training=True).astype(jnp.float32), step.labels, step.weights)
            return total, (report, split_weights(network)[1])

        gradient, (report, rest) = jax.grad(loss, has_aux=True)(params)
        return gradient, report, rest

    def _train(self, method: tuple[str, bool], state: State, steps: Step, count: jax.Array) -> tuple[State, jax.Array]:
        """Take the first `count` steps. Returns the summed loss and the number right as well."""
        optimizer, augmented = method

        def take(index: Any, carried: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
            state, totals = carried
            step = jax.tree.map(lambda values: values[index], steps)
            if augmented:
                images, masks = augment(step.images, step.masks, jax.random.key(~step.seed))
                step = step._replace(images=images, masks=masks)
            gradient, report, rest = self._gradient(state.params, state.rest, step)
            gradient = jax.tree.map(lambda summed: summed / step.weights.sum(), gradient)
            rule = _optimizer(optimizer, step.learning_rate, step.momentum)
            gradient = jax.tree.map(lambda each, weights: _with_l2(each, weights, step.l2), gradient, state.params)
            updates, moments = rule.update(gradient, state.optimizer, state.params)
            return State(optax.apply_updates(state.params, updates), rest, moments), totals + report

        start = (state, jnp.zeros(2))
        return take(0, start) if self.steps_per_call == 1 else lax.fori_loop(0, count, take, start)


def fingerprint(network: nnx.Module, size: int) -> str:
    """Identifies what a network computes, gradients included, whatever its class or functions are called."""
    if type(network) is Network and all(getattr(layer, "activation", None) in fast.RISING for layer in network.layers):
        # Tracing takes longer than a small fit, and library functions are known by their place in that list.
        activations = [fast.RISING.index(getattr(layer, "activation", None)) for layer in network.layers]
        settings = [(type(layer).__name__, vars(layer) | {"activation": None}) for layer in network.layers]
        return digest(settings, activations, size, network.channels)
    if type(network) is FineTuned and type(network.classifier) is nnx.Linear:
        return digest(network.backbone.name, size, network.classifier.out_features)
    if type(network) is Guided and type(network.head) is nnx.Linear:
        return digest("guided", network.pretrained, network.window, network.stages, size, network.head.out_features)
    plain, images = Program(network), np.zeros((2, size, size), np.uint8)
    step = Step(images, np.zeros(2, np.int32), np.ones(2, np.float32), 0, 0, 0, 0, images > 0)

    def both_modes(params: Any, rest: Any, step: Step) -> Any:
        steps = [step, step._replace(masks=None)] if hasattr(network, "losses") else [step]
        return [plain._gradient(params, rest, each) for each in steps], plain._predict(params, rest, step.images, 2)

    return digest(jax.jit(both_modes).lower(*split_weights(network), step).as_text(), type(network) is Network)

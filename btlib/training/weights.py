"""A network's state as plain NumPy arrays."""

from typing import Any

import jax
import numpy as np
from flax import nnx

NOT_RANDOM = nnx.Not(nnx.RngState)  # dropout's random streams start afresh in each fit


def count_parameters(network: nnx.Module) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(network, nnx.Param)))


def _name(path: Any) -> str:
    """Attribute names and indices only, which every Flax version spells alike."""
    return "/".join(str(step.key) for step in path if isinstance(step, jax.tree_util.DictKey))


def get_weights(network: nnx.Module) -> dict[str, np.ndarray]:
    leaves = jax.tree.leaves_with_path(nnx.state(network, NOT_RANDOM))
    return {_name(path): np.asarray(leaf, order="C") for path, leaf in leaves}


def set_weights(network: nnx.Module, weights: dict[str, np.ndarray]) -> None:
    state = nnx.state(network, NOT_RANDOM)
    shapes = {_name(path): np.shape(leaf) for path, leaf in jax.tree.leaves_with_path(state)}
    if odd := sorted(shapes.items() ^ {name: array.shape for name, array in weights.items()}.items()):
        raise ValueError(f"The weights do not fit this network, starting with {odd[0][0]}.")
    nnx.update(network, jax.tree.map_with_path(lambda path, _: jax.device_put(weights[_name(path)]), state))


def reseed(network: nnx.Module, rng: np.random.Generator) -> None:
    """Restart the random streams, such as dropout's, so that a fit depends on the weights and the seed alone."""
    keys, counts = nnx.state(network, nnx.RngKey, nnx.RngCount)

    def new_key(old: jax.Array) -> jax.Array:
        numbers = rng.integers(2**32, size=jax.random.key_data(old).shape, dtype=np.uint32)
        return jax.random.wrap_key_data(jax.device_put(numbers), impl=jax.random.key_impl(old))

    nnx.update(network, jax.tree.map(new_key, keys), jax.tree.map(np.zeros_like, counts))

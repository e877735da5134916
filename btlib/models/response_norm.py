"""AlexNet's local response normalisation, with its gradient."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def _sum_of_neighbours(x: jax.Array, before: int, after: int) -> jax.Array:
    """Along the channels. Shifting the flattened array is what XLA does quickly on a CPU."""
    flat, channel = jnp.pad(x.ravel(), (before, after)), np.arange(x.shape[-1])
    total = jnp.zeros_like(x)
    for shift in range(-before, after + 1):
        exists = (channel + shift >= 0) & (channel + shift < len(channel))
        total += flat[before + shift :][: x.size].reshape(x.shape) * exists
    return total


def _forward(x: jax.Array, window: int, strength: float) -> tuple[jax.Array, Any]:
    energy = 1 + strength * _sum_of_neighbours(x * x, window // 2, (window - 1) // 2)
    return x * _damping(energy), (x, energy)


def _backward(window: int, strength: float, saved: Any, gradient: jax.Array) -> tuple[jax.Array]:
    """Written out, since the gradient that JAX derives is four times slower."""
    x, energy = saved
    through_energy = _sum_of_neighbours(gradient * x * _damping(energy) / energy, (window - 1) // 2, window // 2)
    return (gradient * _damping(energy) - 1.5 * strength * x * through_energy,)


def _damping(energy: jax.Array) -> jax.Array:
    root = lax.rsqrt(energy)
    return root * jnp.sqrt(root)  # the power -0.75, without a slow call to pow


response_norm = jax.custom_vjp(lambda *given: _forward(*given)[0], nondiff_argnums=(1, 2))
response_norm.defvjp(_forward, _backward)

"""Whatever `accelerated` does to a function, its outputs and gradients must stay XLA's."""

import signal
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from jax import lax
from networks import small

from btlib import CNNClassifier, cpu
from btlib.cpu import convolution, kernels
from btlib.models import build

LAYOUT = ("NHWC", "HWIO", "NHWC")
ACTIVATIONS = [lambda x: x, nnx.relu, nnx.relu, nnx.elu, nnx.leaky_relu, jnp.cos]
POOLS = [lambda x: x, lambda x: nnx.max_pool(x, (2, 2), (2, 2)), lambda x: nnx.avg_pool(x, (2, 2), (2, 2))]
CHANNELS = st.sampled_from([1, 2, 3, 10, 16, 17, 33, 48, 70, 130])


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@pytest.fixture(autouse=True)
def small_shares(monkeypatch):
    """So that small arrays, too, are cut into several threads, groups and chunks."""
    for name, value in {"WORK_FOR_A_THREAD": 1, "FLOATS_IN_A_GROUP": 500, "CHUNK": 40}.items():
        monkeypatch.setattr(convolution, name, value)


def numbers(*shape):
    """Multiples of a quarter. Their sums are exact, so both sides meet the same ties and the same zeros."""
    return np.float32(np.random.default_rng(shape).integers(-4, 5, shape) / 4)


def conv(x, kernel, strides=(1, 1), padding="VALID", **others):
    return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=LAYOUT, **others)


def callbacks(function, *arguments):
    return str(jax.make_jaxpr(cpu.accelerated(function, 2))(*arguments)).count("= custom_vjp_call")


def assert_equals_xla(function, *arguments, threads=2, tolerance=1e-5):
    def outputs_and_gradients(function):
        output, pull_back = jax.vjp(function, *arguments)
        return jax.tree.leaves([output, pull_back(numbers(*output.shape))])

    both = jax.jit(lambda: [outputs_and_gradients(each) for each in (cpu.accelerated(function, threads), function)])
    for ours, theirs in zip(*both(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())


@pytest.mark.parametrize("pool", POOLS, ids=["no pool", "max", "mean"])
@given(
    images=st.integers(1, 5),
    extra=pairs(0, 8),
    window=pairs(1, 5),
    strides=pairs(1, 3),
    padding=st.tuples(pairs(0, 2), pairs(0, 2)),
    channels=st.tuples(CHANNELS, CHANNELS, st.none() | CHANNELS),
    activation=st.sampled_from(ACTIVATIONS),
    threads=st.integers(1, 3),
)
def test_blocks_equal_xla(pool, images, extra, window, strides, padding, channels, activation, threads):
    def block(x, kernel, bias, mixer):
        x = activation(conv(x, kernel, strides, padding) + bias.reshape(1, 1, 1, -1))
        return pool(activation(conv(x, mixer)) if channels[2] and activation in ACTIVATIONS[:2] else x)

    sides = np.add(window, strides) + extra
    x, kernel = numbers(images, *sides, channels[0]), numbers(*window, *channels[:2])
    kernel = kernel / 64 if activation is nnx.elu else kernel  # far below 0, rounding would make new ties
    arguments = x, kernel, numbers(channels[1]), numbers(1, 1, channels[1], channels[2] or 1)
    assert callbacks(block, *arguments)
    assert_equals_xla(block, *arguments, threads=threads)


@given(
    pool=st.sampled_from([nnx.max_pool, nnx.avg_pool]),
    window=pairs(2, 4),
    strides=pairs(1, 3),
    padding=st.tuples(pairs(0, 1), pairs(0, 1)),
    shape=st.tuples(st.integers(1, 3), st.integers(4, 9), st.integers(4, 9), CHANNELS),
)
def test_pools_equal_xla(pool, window, strides, padding, shape):
    def pooled(x):
        return pool(x, window, strides, padding)

    assert callbacks(pooled, numbers(*shape)) == 1
    assert_equals_xla(pooled, numbers(*shape))


@pytest.mark.parametrize(("name", "blocks"), [("btc_fcnn", 5), ("cnn12", 3), ("irmak_grade", 5)])
def test_the_papers_networks_run_in_joined_blocks(name, blocks):
    """Irmak's count includes its response normalisation, and the pool after it."""
    network = build(name, 45, 3)
    network.eval()
    graph, params, other_state = nnx.split(network, nnx.Param, ...)

    def logits(params):
        images = np.float32(np.random.default_rng(0).normal(size=(3, 45, 45, 1)))
        return nnx.merge(graph, params, other_state)(images)

    assert callbacks(logits, params) == blocks
    assert_equals_xla(logits, params, tolerance=2e-4)


@jax.custom_jvp
def relu(x):
    return jnp.maximum(x, 0)


relu.defjvps(lambda tangent, *_: 2 * tangent)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: (y := nnx.relu(conv(x, k)))[:, :3, :3] + POOLS[1](y),  # a map that is used twice
        lambda x, k: (y := conv(x, k)) + y,
        lambda x, k: conv(x, k) + x[:, 2:, 2:],  # no bias
        lambda x, k: POOLS[1](relu(conv(x, k))),  # not JAX's
        lambda x, k: POOLS[1](nnx.leaky_relu(conv(x, k), -2.0)),  # not rising
        lambda x, k: jax.jit(conv)(jax.checkpoint(conv)(x, k), k),
        lambda x, k: lax.scan(lambda x, _: (conv(x, k, padding="SAME"), None), x, length=2)[0],
        lambda x, k: conv(conv(x, k, rhs_dilation=(2, 2)), k[:, :, :2], feature_group_count=2),
    ],
)
def test_look_alikes_and_nested_functions_keep_their_meaning(function):
    assert_equals_xla(function, numbers(2, 8, 8, 4), numbers(3, 3, 4, 4))


def test_a_convolution_that_is_left_to_xla_is_kept_out_of_loops():
    def is_slow(**settings):
        traced = jax.make_jaxpr(cpu.accelerated(lambda x: conv(x, numbers(3, 3, 4, 4), **settings), 1))
        return cpu.is_slow_in_a_loop(traced(numbers(2, 8, 8, 4)))

    assert is_slow(rhs_dilation=(2, 2)) and not is_slow()


def test_ctrl_c_stops_training_and_the_next_fit_works(bars, monkeypatch):
    forward, net, calls = kernels.forward, CNNClassifier(small, epochs=3), []

    def interrupted(*arguments):
        calls.append(threading.current_thread())
        if len(calls) == 5:
            signal.raise_signal(signal.SIGINT)
        forward(*arguments)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start with Ctrl-C ignored
    monkeypatch.setattr(kernels, "forward", interrupted)
    with pytest.raises(KeyboardInterrupt):
        net.set_params(epochs=1000).fit(bars.images, bars.labels)
    assert net.set_params(epochs=10).fit(bars.images, bars.labels).score(bars.images, bars.labels) > 0.9

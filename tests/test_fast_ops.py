import subprocess
import sys

import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jax import lax

from btlib import CNNClassifier
from btlib.models import Conv, Dense, Flatten, Network, fast_ops, winograd
from btlib.training import cores, program

sides = st.tuples(st.integers(1, 4), st.integers(1, 4))


def assert_same_values_and_gradients(tuned, plain, *arrays):
    def run(function, arrays):
        values, pull = jax.vjp(function, *arrays)
        return values, *pull(np.random.default_rng(1).normal(size=values.shape).astype(np.float32))

    for ours, theirs in zip(*jax.jit(lambda given: (run(tuned, given), run(plain, given)))(arrays), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@settings(max_examples=15)
@example(window=(3, 3), stride=1, padding=(2, 2), channels=3, images=2, side=2)
@example(window=(3, 3), stride=2, padding=(2, 2), channels=2, images=1, side=1)
@given(
    side=st.just(7),
    window=sides,
    stride=st.integers(1, 3),
    padding=sides,
    channels=st.integers(1, 3),
    images=st.integers(1, 2),
)
def test_convolutions_match_xlas_own(window, stride, padding, channels, images, side):
    rng, padding = np.random.default_rng(0), (padding[0] - 1, padding[1] - 1)
    x, kernel = (
        np.float32(rng.normal(size=shape)) for shape in [(images, side, side + 1, channels), (*window, channels, 2)]
    )
    margins, axes = [(each, each) for each in padding], ("NHWC", "HWIO", "NHWC")
    assert_same_values_and_gradients(
        lambda x, kernel: fast_ops.convolve(x, kernel, stride, padding),
        # Strided by slicing: XLA's compiler crashes on its own gradient for some small strided convolutions.
        lambda x, kernel: lax.conv_general_dilated(x, kernel, (1, 1), margins, None, None, axes)[:, ::stride, ::stride],
        x,
        kernel,
    )


@pytest.mark.parametrize("shape", [(16, 8, 8, 128), (11, 7, 10, 130), (4, 13, 16, 128)])
def test_wide_convolutions_in_tiles_match_xlas_own(shape):
    rng, axes = np.random.default_rng(0), ("NHWC", "HWIO", "NHWC")
    x, kernel = (np.float32(rng.normal(size=each) / 32) for each in [shape, (3, 3, shape[-1], 136)])
    assert winograd.pays(x, kernel)
    assert_same_values_and_gradients(
        lambda x, kernel: fast_ops.convolve(x, kernel, 1, (1, 1)),
        lambda x, kernel: lax.conv_general_dilated(x, kernel, (1, 1), "SAME", None, None, axes),
        x,
        kernel,
    )


@pytest.mark.parametrize(
    ("window", "stride", "padding"), [(3, 2, (1, 1)), (3, 1, (1, 1)), (2, 2, (0, 1)), (3, 2, (0, 0))]
)
@pytest.mark.parametrize("side", [7, 8])
def test_max_pools_match_flax(window, stride, padding, side):
    assert_same_values_and_gradients(
        lambda x: fast_ops.max_pool(x, window, stride, padding),
        lambda x: nnx.max_pool(x, (window, window), (stride, stride), [padding] * 2),
        np.float32(np.random.default_rng(0).normal(size=(2, side, side, 3))),
    )


def test_a_prediction_does_not_depend_on_how_many_are_asked_for(bars):
    net = CNNClassifier("cnn12", epochs=1).fit(bars.images, bars.labels)
    many = net.predict_proba(np.tile(bars.images, (3, 1, 1)))
    for count in (1, 2, 7, 120):
        np.testing.assert_allclose(net.predict_proba(bars.images[:count]), many[240 : 240 + count], atol=1e-5)


def test_the_gpu_path_learns_in_mixed_precision(bars, monkeypatch):
    def whole_batches(network, n_jobs):
        chosen.append(program.Program(network))
        chosen[-1].steps_per_call, chosen[-1].on_cpu = program.STEPS_PER_CALL, False
        return chosen[-1]

    def tiny(size, n_classes, rngs):
        return Network([Conv(3, 3, stride=3), Flatten(), Dense(n_classes, None)], size, rngs)

    chosen = []
    monkeypatch.setattr(program, "has_bfloat16", lambda: True)
    monkeypatch.setattr(cores, "new_program", whole_batches)
    monkeypatch.setattr(cores, "_programs", type(cores._programs)())
    net = CNNClassifier(tiny, epochs=5, learning_rate=0.01).fit(bars.images, bars.labels)
    assert chosen[0].precision == jax.numpy.bfloat16 and net.score(bars.images, bars.labels) > 0.95
    assert net.network_.parts[0].kernel[...].dtype == np.float32


def test_importing_btlib_or_its_command_line_leaves_jax_alone():
    check = "import sys, btlib, btlib.course.cli; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0

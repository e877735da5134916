import jax
import jax.test_util
import numpy as np
import pytest
from flax import nnx

from btlib.models import (
    Conv,
    Dense,
    InputTooSmall,
    Network,
    ResponseNorm,
    build,
)


def count(network):
    return sum(leaf.size for leaf in jax.tree.leaves(nnx.state(network, nnx.Param)))


@pytest.mark.parametrize(
    ("name", "size", "n_classes", "parameters"),
    [
        ("btc_fcnn", 256, 3, 583_613),
        ("btc_fcnn_8", 256, 3, 466_987),
        ("btc_fcnn_16", 256, 3, 933_587),
        ("btc_fcnn_no_1x1", 256, 3, 1_862_275),
        ("irmak_detect", 227, 2, 8_764_642),
        ("irmak_type", 227, 5, 628_885),
        ("irmak_grade", 227, 3, 3_641_155),
        ("cnn12", 128, 3, 320 + 2 * 9_248 + 4_194_816 + 131_328 + 771),
    ],
)
def test_parameter_counts_match_the_papers(name, size, n_classes, parameters):
    network = build(name, size, n_classes)
    assert count(network) == network.table()["parameters"].sum() == parameters


def test_the_table_describes_the_real_layers():
    network = build("btc_fcnn", 30, 3)
    table = network.table()
    shapes = [output.shape[1:] for output in network.activations(np.zeros((1, 30, 30, 1), np.float32))]
    assert table["output"].tolist() == [" x ".join(map(str, shape)) for shape in shapes]
    assert table["multiply-adds"][0] == 9 * 32 * 28 * 28
    assert table["receptive field"][:5].tolist() == [3, 3, 4, 4, 8]


@pytest.mark.parametrize(("name", "smallest"), [("btc_fcnn", 22), ("cnn12", 8), ("irmak_type", 186)])
def test_a_small_input_is_refused_with_the_smallest_size(name, smallest):
    with pytest.raises(InputTooSmall, match=f"at least {smallest} px"):
        build(name, smallest - 1, 3)
    assert [shape for shape in build(name, smallest, 3).shapes if len(shape) == 3][-1][0] == 1


def test_response_normalisation_follows_its_definition():
    x = np.random.default_rng(0).uniform(0, 200, 9)
    expected = [x[i] / (1 + 1e-4 / 5 * (x[max(0, i - 2) : i + 3] ** 2).sum()) ** 0.75 for i in range(9)]
    np.testing.assert_allclose(ResponseNorm()(np.float32(x)), expected, rtol=1e-5)
    maps = np.float32(np.random.default_rng(0).normal(size=(2, 3, 3, 7)))
    jax.test_util.check_grads(ResponseNorm(4, 2.0), (maps,), 1, modes=["rev"])


def test_misplaced_layers_are_named():
    with pytest.raises(ValueError, match="Layer 1, Dense"):
        Network([Conv(2, 3), Dense(3)], 8, nnx.Rngs(0))
    with pytest.raises(TypeError, match=r"nnx\.Module"):
        Network([nnx.relu], 8, nnx.Rngs(0))

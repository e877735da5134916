import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from btlib.models import RECIPES
from btlib.models.pretrained import BACKBONES, FineTuned
from btlib.training.loop import Batch, Examples, Method, State, make_optimizer, train_step


def blank(name):
    """With no download, and at the smallest size that suits it."""
    if name in BACKBONES:
        size = BACKBONES[name].smallest
        return nnx.eval_shape(lambda: FineTuned(size, 3, nnx.Rngs(0), name, blank=True)), size
    if name.startswith("tumour_guided"):
        return RECIPES[name][0](64, 3, nnx.Rngs(0), blank=True), 64
    size = 186 if name == "irmak_type" else 64
    return RECIPES[name][0](size, 3, nnx.Rngs(0)), size


@pytest.mark.parametrize("name", RECIPES)
def test_every_networks_step_exports_for_cuda_with_no_callback(name, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    (network, size), recipe = blank(name), RECIPES[name][1]
    graph, params, other_state = nnx.split(network, nnx.Param, ...)
    precision = jnp.bfloat16 if getattr(network, "mixed_precision", False) else None
    method, images = (
        Method(recipe.optimizer, recipe.augment, recipe.loss, precision, 1),
        np.zeros((2, size, size), np.uint8),
    )
    state = State(params, other_state, jax.eval_shape(make_optimizer(recipe.optimizer).init, params))
    examples = Examples(images, np.zeros(2, np.int32), images > 0, np.ones(2, np.float32))
    batch = Batch(examples, np.ones(2, bool), np.uint32(0), *np.float32([0.1, 0.9, 0]))
    step = jax.jit(lambda state, batch: train_step(graph, method, state, batch))
    text = step.trace(state, batch).lower(lowering_platforms=("cuda",)).as_text()
    assert "stablehlo.convolution" in text and "callback" not in text

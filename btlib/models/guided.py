"""A network that learns from tumour masks where to look, and needs no mask to predict."""

from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array, lax

from btlib.models import segmentation
from btlib.models.backbones import Layers, resnet_stages
from btlib.models.network import Tap, check_size, random_weights
from btlib.models.pretrained import flax_order, read_weights

CELL = 16  # pixels on each side of one cell of the attention map
SMALLEST_WINDOW = 48
KEPT_AS_PRETRAINED = ("bn1", "layer1")  # edges and textures carry over from photographs, and cost most to train
WIDTHS, SMALL_WIDTHS = (64, 128, 256, 512), (24, 48, 96, 128)
LABEL_SMOOTHING = 0.05


class _BatchLayers(Layers):
    """Normalises by each batch's own statistics where `is_live(name)`, and keeps their running means."""

    def __init__(self, arrays: Mapping[str, Any], is_live: Callable[[str], bool]) -> None:
        super().__init__(lambda name, _: arrays[name][...], epsilon=1e-5)
        self.arrays, self.is_live = arrays, is_live

    def normalised(self, convolve: Callable[[Array], Array], weights: Array, name: str) -> Array:
        if not self.is_live(name):
            return super().normalised(convolve, weights, name)
        x = convolve(weights)
        rows = x.reshape(-1, x.shape[-1])
        mean = rows.mean(axis=0)
        variance = jnp.maximum((rows * rows).mean(axis=0) - mean * mean, 0)
        for part, value in {"running_mean": mean, "running_var": variance}.items():
            running = self.arrays[f"{name}.{part}"]
            running[...] = 0.9 * running[...] + 0.1 * value
        scale = self.weight(f"{name}.weight", mean.shape) * lax.rsqrt(variance + self.epsilon)
        return self.bias((x - mean) * scale, name)


class Guided(nnx.Module):
    """A ResNet whose cells each vote for a class, weighted by an attention map that the masks teach.

    Parameters
    ----------
    size, n_classes, rngs
        As for any network.
    pretrained : bool
        Start from ImageNet's ResNet-18. Otherwise the network is small, and starts from nothing.
    window : float
        Given masks, it trains on a square that holds the tumour, with this share of the slice's side.
    blank : bool
        Leave every weight random, for a control or for saved weights to replace.
    stages : 3 or 4
        The fourth stage has three quarters of the weights.
    outlines : bool
        Also learn from the masks to mark the tumour's pixels.
    frozen : bool
        Leave a pretrained network's stem and first stage as they are, which saves time.

    Examples
    --------
    >>> Guided(64, 3, nnx.Rngs(0), pretrained=False).cost()["parameters"]
    445836
    """

    def __init__(
        self,
        size: int,
        n_classes: int,
        rngs: nnx.Rngs,
        pretrained: bool = True,
        window: float = 0.5,
        blank: bool = False,
        stages: int = 4,
        outlines: bool = False,
        frozen: bool = True,
    ) -> None:
        check_size(size, 2 * CELL)
        if not 0 < window <= 1:
            raise ValueError(f"window is a share of the slice's side, above 0 and at most 1, not {window!r}.")
        if stages not in (3, 4):
            raise ValueError(f"stages is 3 or 4, not {stages!r}.")
        self.pretrained, self.window, self.stages, self.outlines = pretrained, window, stages, outlines
        self.frozen = frozen and pretrained
        self.use_running_average = False  # `train()` and `eval()` switch this
        shapes: dict[str, tuple[int, ...]] = {}
        trial = Layers(lambda name, shape: flax_order(jnp.zeros(shapes.setdefault(name, shape))), 1e-5)
        width = jax.eval_shape(lambda: self._maps(trial, jnp.zeros((1, size, size, 1))))[0].shape[-1]
        self.multiply_adds = 2 * trial.multiply_adds  # a prediction looks at the mirror image too
        start = dict(read_weights("resnet18")) if pretrained and not blank else {}
        if start:
            start["conv1.weight"] = start["conv1.weight"].sum(axis=1, keepdims=True)  # three colours become one grey
        arrays = {}
        for name, shape in shapes.items():
            values = flax_order(start[name]) if name in start else _fresh(name, shape, rngs)
            kind: Any = nnx.BatchStat if "running" in name else nnx.Param
            arrays[name] = kind(jax.device_put(values))
        self.arrays = nnx.data(arrays)
        zeros = nnx.initializers.zeros
        self.head = nnx.Linear(width, 1 + n_classes, kernel_init=random_weights if blank else zeros, rngs=rngs)

    def _maps(self, layers: Layers, images: Array) -> tuple[Array, Array | None]:
        """The cells' features, from the third stage and any fourth; and each pixel's logit, if it outlines."""
        depth, widths = (2, WIDTHS) if self.pretrained else (1, SMALL_WIDTHS)
        maps = resnet_stages(layers, images, [depth] * self.stages, widths=widths[: self.stages], frozen=self.frozen)
        enlarged = [segmentation.doubled(coarse, like=maps[2]) for coarse in maps[3:]]
        features = jnp.concatenate([maps[2], *enlarged], axis=-1)
        if not self.outlines:
            return features, None
        return features, segmentation.decode(layers, [maps[0], maps[1], features], images.shape[1])

    def _read(self, images: Array, tap: Tap | None = None) -> tuple[Array, Array, Any]:
        frozen = KEPT_AS_PRETRAINED if self.frozen else ()
        layers = _BatchLayers(self.arrays, lambda name: not (self.use_running_average or name.startswith(frozen)))
        features, pixel_logits = self._maps(layers, images)
        outputs = self.head(tap(features) if tap else features)
        return jax.nn.log_softmax(outputs[..., 0], axis=(1, 2)), outputs[..., 1:], pixel_logits

    def look(self, images: Array, tap: Tap | None = None) -> tuple[Array, Array]:
        """The logarithm of the attention (n, rows, columns), and each cell's logits (n, rows, columns, classes)."""
        return self._read(images, tap)[:2]

    def segment(self, images: Array) -> Array:
        """Each pixel's probability of being tumour (n, size, size), from the slice and its mirror image."""
        plain, mirrored = jnp.split(self._read(jnp.concatenate([images, images[:, :, ::-1]]))[2], 2)
        return nnx.sigmoid((plain + mirrored[:, :, ::-1]) / 2)

    def __call__(self, images: Array, tap: Tap | None = None) -> Array:
        if tap or not self.use_running_average:
            log_attention, votes = self.look(images, tap)
            return _pool(jnp.exp(log_attention), votes)
        log_attention, votes = self.look(jnp.concatenate([images, images[:, :, ::-1]]))
        return _pool(jnp.exp(log_attention), votes).reshape(2, len(images), -1).mean(axis=0)

    def losses(self, images: Array, labels: Array, masks: Array | None, key: Array) -> tuple[Array, Array]:
        """Each image's loss, and its logits."""
        if masks is not None:
            side = max(SMALLEST_WINDOW, CELL * round(self.window * images.shape[1] / CELL))
            if side < images.shape[1]:
                keys = jax.random.split(key, len(images))
                images, masks = jax.vmap(_window, (0, 0, 0, None))(images, masks, keys, side)
        log_attention, votes, pixel_logits = self._read(images)
        logits = _pool(jnp.exp(log_attention), votes)
        wanted = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), LABEL_SMOOTHING)
        loss = optax.softmax_cross_entropy(logits, wanted)
        if masks is None:
            return loss, logits
        tumour = tumour_shares(masks, votes.shape[1])
        looks_away = -(tumour * log_attention).sum(axis=(1, 2))
        tumour_votes_wrongly = optax.softmax_cross_entropy(_pool(tumour, votes), wanted)
        outlines_wrongly = segmentation.loss(pixel_logits, masks) if self.outlines else 0
        return loss + tumour.any(axis=(1, 2)) * (looks_away + tumour_votes_wrongly + outlines_wrongly), logits

    def cost(self) -> dict[str, int]:
        parameters = sum(array.size for array in jax.tree.leaves(nnx.state(self, nnx.Param)))
        return {"parameters": parameters, "multiply-adds": self.multiply_adds}

    def cell_centres(self) -> tuple[float, float]:
        return 0, CELL

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("pretrained", "window", "stages", "outlines", "frozen")}

    @classmethod
    def from_settings(cls, settings: dict[str, Any], size: int, n_classes: int, rngs: nnx.Rngs, blank: bool) -> Self:
        return cls(size, n_classes, rngs, blank=blank, **settings)


def tumour_shares(masks: Array, cells: int) -> Array:
    """The share of each mask that lies in each cell, as (n, cells, cells). An empty mask gives zeros."""
    # Cell k is centred on pixel 16 k, as a chain of padded, strided convolutions leaves it.
    area = nnx.avg_pool(masks[..., None].astype(jnp.float32), (CELL, CELL), (CELL, CELL), [(CELL // 2, CELL)] * 2)
    area = area[:, :cells, :cells, 0]
    return area / jnp.maximum(area.sum(axis=(1, 2), keepdims=True), 1e-6)


def _pool(weights: Array, votes: Array) -> Array:
    return (weights[..., None] * votes).sum(axis=(1, 2))


def _window(image: Array, mask: Array, key: Array, side: int) -> tuple[Array, Array]:
    """A random square that holds the middle of the tumour well inside it; any square if there is no tumour."""
    places, shift = jnp.arange(len(mask)), jax.random.uniform(key, (2,))
    middle = jnp.stack([mask.sum(axis=1) @ places, mask.sum(axis=0) @ places]) / jnp.maximum(mask.sum(), 1)
    corner = jnp.where(mask.any(), middle - side * (0.15 + 0.7 * shift), shift * (len(mask) - side))
    top, left = corner.clip(0, len(mask) - side).astype(int)
    return lax.dynamic_slice(image, (top, left, 0), (side, side, 1)), lax.dynamic_slice(mask, (top, left), (side, side))


def _fresh(name: str, shape: tuple[int, ...], rngs: nnx.Rngs) -> Any:
    if len(shape) == 4:
        return random_weights(rngs.params(), (*shape[2:], shape[1], shape[0]), np.float32)
    return np.full(shape, name.endswith(("weight", "running_var")), np.float32)

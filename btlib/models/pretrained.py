"""The ImageNet networks as Flax modules, and the one loader of their weights."""

import functools
import hashlib
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import nnx

from btlib import store
from btlib.models import backbones
from btlib.models.network import Tap, check_size, in_unit_range
from btlib.past import Past
from btlib.storage import atomic, download_folder, places, stamp


class WeightsUnavailable(OSError):
    """A network's weights are not on this machine and could not be fetched."""


@dataclass(frozen=True)
class Backbone:
    forward: Callable[[backbones.Layers, jax.Array], jax.Array]
    classifier: str  # the name of the layer that gives ImageNet's 1,000 logits
    repository: str | None  # on Hugging Face; None if the weights must be converted from torchvision's
    smallest: int = 32
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    deviation: tuple[float, ...] = (0.229, 0.224, 0.225)
    epsilon: float = 1e-5


_Inception = partial(Backbone, classifier="fc", mean=(0.5,) * 3, deviation=(0.5,) * 3, epsilon=1e-3)
BACKBONES = {
    "alexnet": Backbone(backbones.alexnet, "classifier.6", None, smallest=63),
    "googlenet": _Inception(backbones.googlenet, repository=None),
    "vgg16": Backbone(partial(backbones.vgg, depths=(2, 2, 3, 3, 3)), "head.fc", "timm/vgg16.tv_in1k"),
    "vgg19": Backbone(partial(backbones.vgg, depths=(2, 2, 4, 4, 4)), "head.fc", "timm/vgg19.tv_in1k"),
    "inception_v3": _Inception(backbones.inception_v3, repository="timm/inception_v3.tv_in1k", smallest=75),
    "resnet18": Backbone(
        partial(backbones.resnet, depths=(2, 2, 2, 2), bottleneck=False), "fc", "timm/resnet18.a1_in1k"
    ),
    "resnet50": Backbone(
        partial(backbones.resnet, depths=(3, 4, 6, 3), bottleneck=True), "fc", "timm/resnet50.a1_in1k"
    ),
    "mobilenet_v2": Backbone(backbones.mobilenet_v2, "classifier", "timm/mobilenetv2_100.ra_in1k"),
}
# The commit on Hugging Face that is downloaded, and how its file's SHA-256 starts.
PUBLISHED = {
    "vgg16": ("b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "57b026918159a6bf"),
    "inception_v3": ("393d84cc85c467d8fbc0dc81a65c04e87a32572c", "9c452c63a67fd03a"),
    "resnet18": ("491b427b45c94c7fb0e78b5474cc919aff584bbf", "80c49dee3da4822c"),
    "resnet50": ("767268603ca0cb0bfe326fa87277f19c419566ef", "773525d5821de224"),
    "mobilenet_v2": ("5afa12513b048c79b9147a5d210e9bdc50035481", "55ea4fb3a96010b9"),
}


def _local_file(name: str) -> Path | None:
    if name not in BACKBONES:
        raise ValueError(f"No pretrained network is called {name!r}. The names are: {', '.join(BACKBONES)}.")
    files = (folder / f"{name}.safetensors" for folder in places("weights"))
    return next(filter(Path.is_file, files), None)


def own_weights(name: str | None = None) -> Any:
    """For a key: the files of weights that differ from the published ones, for one network or for all."""
    files = {each: file for each in ([name] if name else BACKBONES) if (file := _local_file(each))}
    checksums = {each: _checksum(*stamp(file)) for each, file in files.items()}
    replaced = {each: found for each, found in checksums.items() if each in PUBLISHED and found != PUBLISHED[each][1]}
    converted = {each: found for each, found in checksums.items() if each not in PUBLISHED}
    # Having converted AlexNet must not make a pack useless for every other network.
    return replaced, converted if name else store.Local(converted)


@functools.cache
def _checksum(path: str, *when: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def weights_file(name: str) -> Path:
    """A file in $BTLIB_DATA/weights if there is one, or else the download from Hugging Face."""
    if file := _local_file(name):
        return file
    if (repository := BACKBONES[name].repository) is None:
        raise WeightsUnavailable(
            f"{name}'s weights must be converted from torchvision's once: run `btlib fetch {name}`."
        )
    return _download(name, repository)


@functools.cache
def _download(name: str, repository: str) -> Path:
    import huggingface_hub  # slow to import, and rarely needed

    hub_cache = os.environ.get("HF_HUB_CACHE")  # `drive` may have set it since the hub's library read it
    try:
        revision = PUBLISHED[name][0] if name in PUBLISHED else "main"
        file = huggingface_hub.hf_hub_download(repository, "model.safetensors", revision=revision, cache_dir=hub_cache)
    except Exception as error:  # the hub's errors share no base class
        raise WeightsUnavailable(
            f"Could not download {name}'s weights ({type(error).__name__}). Save model.safetensors from "
            f"https://huggingface.co/{repository} as $BTLIB_DATA/weights/{name}.safetensors."
        ) from error
    return Path(file)


def fetch(name: str) -> Path:
    """Like `weights_file`, but converts torchvision's official weights where Hugging Face has none."""
    try:
        return weights_file(name)
    except WeightsUnavailable:
        if BACKBONES[name].repository:
            raise
    try:
        import torchvision
    except ImportError as error:
        raise WeightsUnavailable(
            'Converting needs PyTorch. In the course\'s folder, run: pip install -e ".[convert]"'
        ) from error
    state = torchvision.models.get_model(name, weights="IMAGENET1K_V1").state_dict()
    with atomic(download_folder("weights") / f"{name}.safetensors") as draft:
        safetensors.numpy.save_file({key: tensor.contiguous().numpy() for key, tensor in state.items()}, draft)
    return weights_file(name)


def read_weights(name: str) -> dict[str, np.ndarray]:
    try:
        return safetensors.numpy.load_file(file := weights_file(name))
    except safetensors.SafetensorError as error:
        raise WeightsUnavailable(f"{file} is damaged; delete it and try again. The cause: {error}") from error


def flax_order(weights: Any) -> Any:
    return weights.transpose(2, 3, 1, 0) if weights.ndim == 4 else weights


def _run(
    name: str, weight: Callable[..., Any], images: jax.Array, imagenet: bool, tap: Tap | None = None
) -> tuple[jax.Array, int]:
    backbone = BACKBONES[name]
    x = in_unit_range(images)
    layers = backbones.Layers(weight, backbone.epsilon, tap)
    x = backbone.forward(layers, (x - jnp.array(backbone.mean)) / jnp.array(backbone.deviation))
    x = layers.dense(x, backbone.classifier, 1000) if imagenet else x
    return x, layers.multiply_adds


@functools.cache
def outline(name: str, size: int, imagenet: bool = False) -> tuple[dict[str, tuple[int, ...]], int, int]:
    """A network's weights by name and shape, its number of outputs, and its multiply-adds, found without running it."""
    check_size(size, BACKBONES[name].smallest)
    shapes, work = {}, []

    def weight(key: str, shape: tuple[int, ...]) -> jax.Array:
        shapes[key] = shape
        return flax_order(jnp.zeros(shape))

    def trace() -> jax.Array:
        outputs, multiply_adds = _run(name, weight, jnp.zeros((1, size, size, 1)), imagenet)
        work.append(multiply_adds)
        return outputs

    return shapes, jax.eval_shape(trace).shape[-1], work[0]


def cost_of_backbone(name: str, size: int, imagenet: bool = False) -> dict[str, int]:
    shapes, _, multiply_adds = outline(name, size, imagenet)
    parameters = sum(math.prod(shape) for key, shape in shapes.items() if "running" not in key)
    return {"parameters": parameters, "multiply-adds": multiply_adds}


class Pretrained(nnx.Module):
    """Maps images (n, size, size, 1) to a network's last features, or with `imagenet` to its 1,000 logits."""

    past = Past()  # ImageNet holds no patients

    def __init__(
        self, name: str, size: int, imagenet: bool = False, weights: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self.name, self.size, self.imagenet = name, size, imagenet
        weights = read_weights(name) if weights is None else weights
        shapes, self.outputs, self.multiply_adds = outline(name, size, imagenet)
        arrays = {}
        for key, shape in shapes.items():
            if key not in weights or weights[key].size != np.prod(shape):
                raise WeightsUnavailable(f"These are not {name}'s weights: they have no {key} of shape {shape}.")
            kind: Any = nnx.BatchStat if "running" in key else nnx.Param
            arrays[key] = kind(jax.device_put(flax_order(weights[key].reshape(shape)).astype(np.float32, copy=False)))
        self.arrays = nnx.data(arrays)

    def __call__(self, images: jax.Array, tap: Tap | None = None) -> jax.Array:
        return _run(self.name, lambda key, _: self.arrays[key][...], images, self.imagenet, tap)[0]


class FineTuned(nnx.Module):
    """A pretrained network with a new last layer. Training changes all of it."""

    def __init__(self, size: int, n_classes: int, rngs: nnx.Rngs, name: str, blank: bool = False) -> None:
        """`blank` fetches no weights, and leaves zeros for saved ones to replace."""
        zeros = {key: np.zeros(shape, np.float32) for key, shape in outline(name, size)[0].items()} if blank else None
        self.backbone = Pretrained(name, size, weights=zeros)
        self.classifier = nnx.Linear(self.backbone.outputs, n_classes, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, images: jax.Array, tap: Tap | None = None) -> jax.Array:
        return self.classifier(self.backbone(images, tap))

    def cost(self) -> dict[str, int]:
        return cost_of_backbone(self.backbone.name, self.backbone.size)

    def settings(self) -> dict[str, Any]:
        return {"backbone": self.backbone.name}

    @classmethod
    def from_settings(cls, settings: dict[str, Any], size: int, n_classes: int, rngs: nnx.Rngs, blank: bool) -> Self:
        return cls(size, n_classes, rngs, settings["backbone"], blank)

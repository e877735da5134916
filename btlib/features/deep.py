"""A frozen ImageNet network as a source of features."""

import functools
from typing import Any

import numpy as np

from btlib import cpu
from btlib.features.base import CachedFeatures
from btlib.models.pretrained import Pretrained, own_weights, weights_file
from btlib.storage import stamp
from btlib.training.calling import outputs


class DeepFeatures(CachedFeatures):
    """What a pretrained network feeds its last layer, as a row for each image.

    Parameters
    ----------
    network : str
        A name from docs/pretrained.md.
    imagenet : bool
        Give the last layer's 1,000 logits instead.
    cache : bool
        Keep each image's row on disk.

    Examples
    --------
    >>> images = btlib.load("phantom", size=32).images[:2]
    >>> DeepFeatures("resnet18").transform(images).shape
    (2, 512)
    """

    def __init__(self, network: str = "resnet18", imagenet: bool = False, cache: bool = True) -> None:
        self.network = network
        self.imagenet = imagenet
        self.cache = cache

    def key_parts(self) -> Any:
        return self.network, self.imagenet, own_weights(self.network)

    def compute(self, images: np.ndarray) -> np.ndarray:
        network = _loaded(self.network, images.shape[1], self.imagenet, stamp(weights_file(self.network)))
        return outputs(network, images, cpu.threads_for(-1))


@functools.lru_cache(maxsize=2)
def _loaded(name: str, size: int, imagenet: bool, weights_stamp: Any) -> Pretrained:
    return Pretrained(name, size, imagenet)

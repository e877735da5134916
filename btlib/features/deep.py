"""A frozen ImageNet network as a source of features."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from btlib.features.base import CachedFeatures
from btlib.models.pretrained import Pretrained, weights_file, weights_identity
from btlib.storage import stamp
from btlib.training.cores import new_program
from btlib.training.weights import split_weights


class DeepFeatures(CachedFeatures):
    """What a pretrained network feeds its last layer; or, with `imagenet=True`, that layer's 1,000 logits."""

    def __init__(self, network: str = "resnet18", imagenet: bool = False, cache: bool = True) -> None:
        self.network = network
        self.imagenet = imagenet
        self.cache = cache

    def identity(self) -> Any:
        return super().identity(), stamp(weights_file(self.network))

    def portable_key(self, *_: Any) -> Any:
        return super().portable_key(), weights_identity(self.network)

    def cache_key(self, size: int, n_classes: int) -> str:
        return repr((self.portable_key(), self.cache))  # with packed features, nothing need be downloaded

    def compute(self, images: np.ndarray) -> np.ndarray:
        return _compiled(self.network, images.shape[1], self.imagenet, stamp(weights_file(self.network)))(images)


@functools.lru_cache(maxsize=2)
def _compiled(name: str, size: int, imagenet: bool, weights_stamp: Any) -> Callable[[np.ndarray], np.ndarray]:
    network = Pretrained(name, size, imagenet)
    program = new_program(network)
    return functools.partial(program.logits, *program.place(split_weights(network)))

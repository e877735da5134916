"""Transformers that look at one image at a time. They learn nothing, so their results may be shared between folds."""

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from btlib import store
from btlib.progress import Progress
from btlib.storage import cache_folder, digest

CHUNK = 256  # images between one write to disk and the next


class ImageTransformer(TransformerMixin, BaseEstimator):
    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Any, y: Any = None) -> Self:
        return self


class CachedFeatures(ImageTransformer):
    """Computes each image's row once, however the images are later divided, and keeps it on disk."""

    cache: bool

    def compute(self, images: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def key_parts(self) -> Any:
        """Not its other attributes, which a pipeline may add to while it fits."""
        return self.get_params()

    def transform(self, X: Any) -> np.ndarray:
        images = check_slices(X)
        if not self.cache or not (key := store.key(self, images.shape[1:])):
            return self.compute(images)
        known = _known_rows(key, cache_folder())
        while chunk := store.get("features", store.key(key, known.chunks)):
            known.add(chunk)
        names = [digest(image.tobytes()) for image in images]
        missing = [index for index, name in enumerate(names) if name not in known.rows]
        progress = Progress(f"Computing {getattr(self, 'network', 'texture')} features", len(missing))
        for start in range(0, len(missing), CHUNK):
            indices = missing[start : start + CHUNK]
            chunk = {"names": [names[index] for index in indices], "rows": self.compute(images[indices])}
            known.add(store.put("features", store.key(key, known.chunks), chunk))
            progress.update(len(indices))
        return np.stack([known.rows[name] for name in names])


@dataclass
class _KnownRows:
    """One transformer's rows, by the digest of each image. The store holds them in numbered chunks."""

    rows: dict[str, np.ndarray] = field(default_factory=dict)
    chunks: int = 0

    def add(self, chunk: dict[str, Any]) -> None:
        self.rows |= zip(chunk["names"], chunk["rows"], strict=True)
        self.chunks += 1


@functools.lru_cache(maxsize=16)
def _known_rows(key: store.Key, cache: Path) -> _KnownRows:
    return _KnownRows()


def check_slices(X: Any) -> np.ndarray:
    images = np.asarray(X)
    if images.ndim != 3 or images.dtype != np.uint8 or images.shape[1] != images.shape[2]:
        raise ValueError(
            f"Expected uint8 images (n, size, size) as btlib.load gives them, and got {images.dtype} {images.shape}."
        )
    return images

"""Transformers that look at one image at a time. They learn nothing, so their results may be shared between folds."""

import functools
import io
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from btlib import storage
from btlib.data import pack
from btlib.progress import Progress

CHUNK = 256  # images between one write to disk and the next

_rows: dict[tuple[str, str], dict[str, np.ndarray]] = {}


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

    def identity(self) -> Any:
        """Whatever decides the rows, besides the image and btlib's code."""
        return type(self).__name__, {name: value for name, value in self.get_params().items() if name != "cache"}

    def portable_key(self, *_: Any) -> Any:
        """The same without any path of this machine, for a lecturer's pack."""
        return CachedFeatures.identity(self)

    def transform(self, X: Any) -> np.ndarray:
        images = check_slices(X)
        if not self.cache or not type(self).__module__.startswith("btlib."):  # a student's subclass may be edited
            return self.compute(images)
        names = [storage.digest(image.tobytes()) for image in images]
        if not pack.is_involved():
            return np.stack(self._own_rows(images, names))
        file = f"features/{storage.digest(self.portable_key(), images.shape[1:])}.npz"
        packed = _packed_rows(pack.in_use(), file)
        missing = [index for index, name in enumerate(names) if name not in packed]
        own = dict(zip(missing, self._own_rows(images[missing], [names[index] for index in missing]), strict=True))
        _collect(file, {names[index]: row for index, row in own.items()})
        return np.stack([own[index] if index in own else packed[name] for index, name in enumerate(names)])

    def _own_rows(self, images: np.ndarray, names: list[str]) -> list[np.ndarray]:
        if not names:  # then no weights need be downloaded
            return []
        code = storage.source_digest("features/*.py", "models/*.py", "training/*.py")
        kind = f"features/{storage.digest(self.identity(), images.shape[1:], code, np.__version__)[:32]}"
        if (place := (str(storage.cache_folder()), kind)) not in _rows:
            _rows[place] = {name: row for chunk in storage.recall_all(kind) for name, row in chunk.items()}
        known = _rows[place]
        missing = [index for index, name in enumerate(names) if name not in known]
        progress = Progress(f"Computing {getattr(self, 'network', 'texture')} features", len(missing))
        for start in range(0, len(missing), CHUNK):
            indices = missing[start : start + CHUNK]
            chunk = dict(zip([names[index] for index in indices], self.compute(images[indices]), strict=True))
            known |= storage.store(kind, storage.digest(*chunk), chunk)
            progress.update(len(indices))
        return [known[name] for name in names]


@functools.lru_cache(maxsize=8)
def _packed_rows(source: pack.Pack | None, file: str) -> dict[str, np.ndarray]:
    return _unpack(pack.read(file))


def _unpack(content: bytes | None) -> dict[str, np.ndarray]:
    if content is None:
        return {}
    arrays = np.load(io.BytesIO(content), allow_pickle=False)
    return dict(zip(arrays["names"].tolist(), arrays["rows"], strict=True))


def _collect(file: str, rows: dict[str, np.ndarray]) -> None:
    if folder := pack.collecting():
        earlier = _unpack((folder / file).read_bytes() if (folder / file).exists() else None)
        if rows.keys() - earlier.keys():
            rows = earlier | rows
            with storage.atomic(folder / file) as draft:
                np.savez(draft, names=list(rows), rows=np.stack(list(rows.values())))


def check_slices(X: Any) -> np.ndarray:
    images = np.asarray(X)
    if images.ndim != 3 or images.dtype != np.uint8 or images.shape[1] != images.shape[2]:
        raise ValueError(
            f"Expected uint8 images (n, size, size) as btlib.load gives them, and got {images.dtype} {images.shape}."
        )
    return images

"""Where files live, and how to write them so that an interruption leaves nothing half done."""

import functools
import hashlib
import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import cloudpickle
import platformdirs

T = TypeVar("T")


def _folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable) or platformdirs.user_cache_path("btlib") / default
    return Path(chosen).expanduser().resolve()


def data_folder() -> Path:
    return _folder("BTLIB_DATA", "data")


def cache_folder() -> Path:
    return _folder("BTLIB_CACHE", "derived")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def digest(*parts: object) -> str:
    """Hash bytes as they are and anything else by its `repr`, which must show all of it."""
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest())
    return total.hexdigest()


@functools.cache
def source_digest(*patterns: str) -> str:
    """Hash parts of btlib's own code, so that editing it retires what it cached."""
    root = Path(__file__).parent
    return digest(*(path.read_bytes() for pattern in patterns for path in sorted(root.glob(pattern))))


def cached(kind: str, key: str | None, compute: Callable[[], T]) -> T:
    """Return the value stored under `key`, computing it if absent or damaged. No key, no caching."""
    if key is None:
        return compute()
    path = cache_folder() / kind / f"{key[:32]}.pickle"
    with suppress(FileNotFoundError), path.open("rb") as file:
        checksum, content = file.read(32), file.read()
        if hashlib.sha256(content).digest() == checksum:
            return pickle.loads(content)
    value = compute()
    content = cloudpickle.dumps(value)
    with atomic(path) as draft, draft.open("wb") as file:
        file.writelines([hashlib.sha256(content).digest(), content])
    return value

"""Where files live, and how to write them so that an interruption leaves nothing half done."""

import errno
import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs


def _folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable) or platformdirs.user_cache_path("btlib") / default
    return Path(chosen).expanduser().resolve()


def data_folder() -> Path:
    return _folder("BTLIB_DATA", "data")


def cache_folder() -> Path:
    return _folder("BTLIB_CACHE", "derived")


def places(name: str) -> tuple[Path, Path]:
    """Where a data set or weights may lie: with the data sets, or in the cache if those are read-only."""
    return data_folder() / name, cache_folder() / "downloads" / name


def download_folder(name: str) -> Path:
    """The first of `places` that can be written to. Only trying tells: on Windows, os.access always says yes."""
    preferred, otherwise = places(name)
    trial = next(path for path in [preferred, *preferred.parents] if path.exists()) / f".{uuid.uuid4().hex}"
    try:
        trial.touch()
    except OSError:
        return otherwise
    trial.unlink()
    return preferred


def stamp(file: Path) -> tuple[str, int, int, int]:
    """Changes when the file does, and costs less than reading it."""
    status = file.stat()
    return str(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns  # a copy may keep its mtime


@contextmanager
def explaining_a_full_disk(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OSError(
            f"The disk is full, so {path} was not written. Earlier results are unharmed: make room and run again."
        ) from error


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block finishes."""
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        with explaining_a_full_disk(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            yield draft
            try:
                draft.replace(path)
            except PermissionError as error:  # Windows cannot replace a file that is open
                raise PermissionError(
                    f"Cannot replace {path}. If Excel or another program has it open, close it."
                ) from error
    finally:
        draft.unlink(missing_ok=True)


def digest(*parts: object) -> str:
    """Hash bytes as they are and anything else by its `repr`, which must show all of it."""
    total = hashlib.sha256()
    for part in parts:
        total.update(hashlib.sha256(part if isinstance(part, bytes | memoryview) else repr(part).encode()).digest())
    return total.hexdigest()

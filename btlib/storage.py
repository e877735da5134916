"""Where files live, and how to write them so that an interruption leaves nothing half done."""

import errno
import functools
import hashlib
import io
import os
import pickle
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cloudpickle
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


def files_digest(files: list[Path]) -> str:
    """Identifies files by their paths and contents. New file times, as in each Colab runtime, only cost a reading."""

    def checksum(path: Path) -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    stamps = digest([stamp(file) for file in files])
    return cached("checksums", stamps, lambda: digest([(str(file), checksum(file)) for file in files]))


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


@functools.cache
def source_digest(*patterns: str) -> str:
    """Hash parts of btlib's own code, so that editing it retires what it cached."""
    root = Path(__file__).parent
    return digest(*(path.read_bytes() for pattern in patterns for path in sorted(root.glob(pattern))))


def _entry(kind: str, key: str) -> Path:
    return cache_folder() / kind / f"{key[:32]}.pickle"


class _Writer(cloudpickle.Pickler):
    """Only names a notebook's classes. Loading cloudpickle's copy of one would overwrite the student's later edits."""

    def __init__(self, file: io.BytesIO, known: dict[str, type]) -> None:
        super().__init__(file)
        self.known = known
        self.copied: dict[str, type] = {}

    def persistent_id(self, value: Any) -> str | None:
        if isinstance(value, type) and (value.__module__ == "__main__" or "<locals>" in value.__qualname__):
            if value.__qualname__ in self.known:
                return value.__qualname__
            self.copied[value.__qualname__] = value
        return None


def _classes_in(origin: Any) -> dict[str, type]:
    writer = _Writer(io.BytesIO(), {})
    writer.dump(origin)
    return writer.copied


def recall(kind: str, key: str | None, origin: Any = None) -> Any:
    """The value stored under `key`, or None if it is absent or damaged. Its own classes are taken from `origin`."""
    if key:
        with suppress(FileNotFoundError, KeyError), _entry(kind, key).open("rb") as file:
            if file.read(32) == hashlib.file_digest(file, "sha256").digest():
                file.seek(32)
                reader = type("Reader", (pickle.Unpickler,), {"persistent_load": _classes_in(origin).__getitem__})
                return reader(file).load()
    return None


def recall_all(kind: str) -> list[Any]:
    values = [recall(kind, file.stem) for file in sorted((cache_folder() / kind).glob("[!.]*.pickle"))]
    return [value for value in values if value is not None]


def store[T](kind: str, key: str | None, value: T, origin: Any = None) -> T:
    """Keep a value for `recall`. No key, no caching."""
    if key:
        _Writer(content := io.BytesIO(), _classes_in(origin)).dump(value)
        try:
            with atomic(_entry(kind, key)) as draft, draft.open("wb") as file:
                file.writelines([hashlib.sha256(content.getbuffer()).digest(), content.getbuffer()])
        except PermissionError:  # Windows cannot replace an entry that another notebook has written and is reading
            if not _entry(kind, key).exists():
                raise
    return value


def cached[T](kind: str, key: str | None, compute: Callable[[], T], origin: Any = None) -> T:
    value = recall(kind, key, origin)
    return store(kind, key, compute(), origin) if value is None else value

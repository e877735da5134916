"""Reading and writing entries: from a lecturer's pack if it has them, or else as files in the cache folder."""

import hashlib
import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import cloudpickle

from btlib.storage import atomic, cache_folder, digest, stamp
from btlib.store import pack
from btlib.store.keys import Key, key


def get_or_compute[T](kind: str, key: Key | None, compute: Callable[[], T]) -> T:
    """The value that is stored under this key, or else a new one, which is then stored. No key, no storing."""
    value = get(kind, key)
    return put(kind, key, compute()) if value is None else value


def get(kind: str, key: Key | None) -> Any:
    """None if the entry is absent or damaged."""
    if key is None:
        return None
    packed = pack.entry(kind, key.portable)
    return _read(_file(kind, key), key.classes) if packed is None else packed


def put[T](kind: str, key: Key | None, value: T) -> T:
    if key is None:
        return value
    _Writer(content := io.BytesIO(), key.classes).dump(value)
    try:
        with atomic(_file(kind, key)) as draft, draft.open("wb") as file:
            file.writelines([hashlib.sha256(content.getbuffer()).digest(), content.getbuffer()])
    except PermissionError:  # Windows cannot replace an entry that another notebook has written and is reading
        if not _file(kind, key).exists():
            raise
    return value


def all_entries(cache: Path, kind: str) -> Iterator[tuple[str, Any]]:
    """The portable key and the value of each entry in a cache folder, apart from those that need a user's class."""
    for file in sorted((cache / kind).glob("[!.]*.pickle")):
        if (value := _read(file, ())) is not None:
            yield file.name.partition("-")[0], value


def files_digest(files: list[Path]) -> str:
    """Identifies files by their contents. New file times, as in each Colab runtime, only cost a reading."""

    def checksum(path: Path) -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    stamps = key(digest([stamp(file) for file in files]))
    return get_or_compute("checksums", stamps, lambda: digest([(str(file), checksum(file)) for file in files]))


def _file(kind: str, key: Key) -> Path:
    return cache_folder() / kind / f"{key.portable}-{key.local}.pickle"


def _read(path: Path, classes: tuple[type, ...]) -> Any:
    with suppress(FileNotFoundError, IndexError), path.open("rb") as file:
        if file.read(32) == hashlib.file_digest(file, "sha256").digest():
            file.seek(32)
            return type("Reader", (pickle.Unpickler,), {"persistent_load": classes.__getitem__})(file).load()
    return None


class _Writer(cloudpickle.Pickler):
    """Only names a notebook's classes. Loading cloudpickle's copy of one would overwrite the student's later edits."""

    def __init__(self, file: io.BytesIO, classes: tuple[type, ...]) -> None:
        super().__init__(file)
        self.places = {id(kind): place for place, kind in enumerate(classes)}

    def persistent_id(self, value: Any) -> int | None:
        return self.places.get(id(value))

"""A lecturer's pack: one zip of prepared data and finished work, with no pickle. docs/teaching.md has the format.

$BTLIB_PACK names the pack in use, so that kernels inherit it.
"""

import functools
import io
import json
import os
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from btlib.archives import explaining_damage, open_zip
from btlib.storage import stamp
from btlib.store.code import btlib_version

FORMAT_VERSION = 1
INDEX = "pack.json"


class Pack:
    def __init__(self, path: Path) -> None:
        self.path = path
        with open_zip(path) as archive:
            self.checksums = {member.filename: member.CRC for member in archive.infolist()}
            if INDEX not in self.checksums:
                raise ValueError(f"{path} is a zip, but no lecturer's pack: it has no {INDEX}. `btlib pack` makes one.")
            with self._explaining_damage():
                facts = json.loads(archive.read(INDEX))
                is_newer = facts["format"] > FORMAT_VERSION
        if is_newer:
            raise ValueError(f"{path} has format version {facts['format']}, from a newer btlib. Update this one.")
        with self._explaining_damage():
            self.is_current, self.profile = facts["code"] == btlib_version(), facts["profile"]

    def _explaining_damage(self) -> AbstractContextManager[None]:
        return explaining_damage(f"{self.path} is damaged; delete it and fetch it again.")

    @functools.cached_property
    def _archive(self) -> zipfile.ZipFile:
        """Kept open, since listing its thousands of files again for each fold would take minutes in all."""
        return zipfile.ZipFile(self.path)

    def read(self, name: str) -> Any:
        with self._explaining_damage():
            arrays = np.load(io.BytesIO(self._archive.read(name)), allow_pickle=False)
            return json.loads(arrays["json"].tobytes(), object_hook=lambda part: _with_array(part, arrays))

    def data_checksums(self, name: str) -> list[tuple[str, int]]:
        """Identifies one data set's files on any machine. Empty if the pack lacks them."""
        return [entry for entry in self.checksums.items() if entry[0].startswith(f"data/{name}/")]


@functools.lru_cache(maxsize=1)
def _opened(path: Path, when: Any) -> Pack:
    return Pack(path)


def in_use() -> Pack | None:
    if not (chosen := os.environ.get("BTLIB_PACK")):
        return None
    if not (path := Path(chosen).expanduser()).is_file():
        raise FileNotFoundError(f"There is no pack at {path}.")
    return _opened(path, stamp(path))


def entry_name(kind: str, key: str) -> str:
    return f"work/{kind}/{key}.npz"


def entry(kind: str, key: str) -> Any:
    """The value in the pack that is in use, or None."""
    pack, name = in_use(), entry_name(kind, key)
    return pack.read(name) if pack and name in pack.checksums else None


def encode(value: Any) -> bytes | None:
    """JSON with its arrays beside it; None if the value holds anything else."""
    arrays: list[np.ndarray] = []

    def plain(part: Any) -> Any:
        if isinstance(part, np.generic):
            return part.item()
        if not isinstance(part, np.ndarray) or part.dtype.hasobject:
            raise TypeError(part)
        arrays.append(part)
        return {"$array": len(arrays) - 1}

    try:
        text = json.dumps(value, default=plain)
    except TypeError:
        return None
    np.savez(content := io.BytesIO(), *arrays, json=np.frombuffer(text.encode(), np.uint8))
    return content.getvalue()


def _with_array(part: dict[str, Any], arrays: Any) -> Any:
    return arrays[f"arr_{part['$array']}"] if "$array" in part else part

"""A lecturer's pack: one zip of prepared data and finished work, with no pickle. docs/teaching.md has the format.

$BTLIB_PACK names the pack in use. While `btlib pack` runs the course, $BTLIB_PACKING names the folder that collects
what goes into a new one. Both are in the environment so that kernels inherit them.
"""

import functools
import json
import os
import zipfile
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from btlib.data.archives import explaining_damage, open_zip
from btlib.storage import atomic, source_digest, stamp

FORMAT_VERSION = 1
INDEX = "pack.json"


def code_version() -> str:
    """Finished work holds only for the code that did it."""
    return source_digest("models/*.py", "training/*.py", "features/*.py", "evaluation/*.py", "search.py")


class Pack:
    def __init__(self, path: Path) -> None:
        self.path = path
        with open_zip(path) as archive:
            self.checksums = {member.filename: member.CRC for member in archive.infolist()}
            if INDEX not in self.checksums:
                raise ValueError(f"{path} is a zip, but no lecturer's pack: it has no {INDEX}. `btlib pack` makes one.")
            with self._explaining_damage():
                self.facts = json.loads(archive.read(INDEX))
                is_newer = self.facts["format"] > FORMAT_VERSION
        if is_newer:
            raise ValueError(f"{path} has format version {self.facts['format']}, from a newer btlib. Update this one.")
        with self._explaining_damage():
            self.code, self.profile = self.facts["code"], self.facts["profile"]

    def _explaining_damage(self) -> AbstractContextManager[None]:
        return explaining_damage(f"{self.path} is damaged; delete it and fetch it again.")

    @property
    def is_current(self) -> bool:
        return self.code == code_version()

    @functools.cached_property
    def _archive(self) -> zipfile.ZipFile:
        """Kept open, since listing its thousands of files again for each fold would take minutes in all."""
        return zipfile.ZipFile(self.path)

    def read(self, name: str) -> bytes:
        with self._explaining_damage():
            return self._archive.read(name)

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


def collecting() -> Path | None:
    return Path(folder) if (folder := os.environ.get("BTLIB_PACKING")) else None


def is_involved() -> bool:
    return bool(in_use() or collecting())


def holds(name: str) -> bool:
    return bool((pack := in_use()) and pack.is_current and f"work/{name}" in pack.checksums)


def read(name: str) -> bytes | None:
    return pack.read(f"work/{name}") if (pack := in_use()) and holds(name) else None


def recall(kind: str, key: str | None) -> Any:
    content = read(f"{kind}/{key}.json") if key else None
    return content and json.loads(content)


def collect(kind: str, key: str | None, value: Any) -> None:
    """Add plain values to the pack that is being made, if one is."""
    if key and (folder := collecting()):
        with atomic(folder / kind / f"{key}.json") as draft:
            draft.write_text(json.dumps(value, default=lambda number: number.item()), encoding="utf-8")

"""`load`: find a data set, read it once, and keep the preprocessed arrays."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from btlib import store
from btlib.data import phantom
from btlib.data.copies import with_patients_from
from btlib.data.dataset import Dataset
from btlib.data.slices import assemble
from btlib.readers import Note, Slice, by_reason, named_source, source_at, zipped_slices
from btlib.readers.kaggle import rename_sartaj
from btlib.store import files_digest, pack

NAMES = ("figshare", "lgg", "sartaj", "phantom")
NAMED_IN_A_WARNING = 8


def load(source: str | os.PathLike[str], size: int = 128) -> Dataset:
    """Read a data set, with each slice made grey, square and of one size.

    Parameters
    ----------
    source : str or Path
        "figshare", "lgg", "sartaj" or "phantom"; or the path of class folders, a zip, a manifest or .mat files.
    size : int
        The side of each slice, in pixels.

    Examples
    --------
    >>> load("phantom", size=32).images.shape[1:]
    (32, 32)
    """
    if not isinstance(size, Integral) or size < 2:
        raise ValueError(f"size is the side of a slice in pixels, such as 128, not {size!r}.")
    return _announced(load_quietly(source, size))


def load_quietly(source: str | os.PathLike[str], size: int) -> Dataset:
    if source == "phantom":
        return _prepare("phantom", "", lambda: store.get_or_compute("phantoms", store.key(), phantom.cohort), size)
    if source not in NAMES:
        files, read, notes = source_at(path := _existing(source))
        if not files:
            raise FileNotFoundError(f"{path} holds no manifest, and no pictures, DICOM, NIfTI or Figshare .mat files.")
        data = _prepare(path.stem, files_digest(files), read, size)
        return replace(data, notes=notes + data.notes)
    name = str(source)
    contents: Any
    if (packed := pack.in_use()) and (contents := packed.data_checksums(name)):
        read = partial(zipped_slices, packed.path, part=f"data/{name}/")
    else:
        files, read, _ = named_source(name)
        contents = files_digest(files)
    if name == "sartaj":
        return _with_figshares_patients(_prepare(name, contents, lambda: map(rename_sartaj, read()), size))
    return _prepare(name, contents, read, size, families=name != "lgg")  # LGG's A61A and A61B are two people


def _announced(data: Dataset) -> Dataset:
    """Count the files that were passed over, and name the doubtful ones."""
    if passed := by_reason(note for note in data.notes if note.passed_over):
        count, reasons = sum(map(len, passed.values())), (f"{why} ({len(files):,})" for why, files in passed.items())
        print(f"Passed over {count:,} file{'s' * (count > 1)}: {'; '.join(reasons)}.")
    for reason, files in by_reason(note for note in data.notes if note.doubtful).items():
        more = len(files) - NAMED_IN_A_WARNING
        named = ", ".join(files[:NAMED_IN_A_WARNING]) + f" and {more:,} more, which `btlib audit` lists" * (more > 0)
        warnings.warn(f"Check these files ({reason}): {named}.", stacklevel=3)
    return data


def _with_figshares_patients(sartaj: Dataset) -> Dataset:
    """Most of Sartaj's images are copies of Figshare slices, whose patients are known."""
    try:
        return with_patients_from(sartaj, load("figshare", size=32))
    except OSError as cause:
        warnings.warn(f"Sartaj's patients are all unknown, since they come from Figshare. {cause}", stacklevel=4)
        return sartaj


def contents_digest(source: str | os.PathLike[str]) -> str:
    """Changes whenever a file that `load` would read from this path does."""
    return files_digest(source_at(_existing(source)).files)


def load_unlabelled(paths: Iterable[str | os.PathLike[str]], size: int) -> Dataset:
    """Files, folders and zips to predict on, read as `load` reads them. Masks are passed over; nothing is cached.

    Parameters
    ----------
    paths : list of str or Path
    size : int
        The side of each slice, in pixels.

    Examples
    --------
    >>> from PIL import Image
    >>> Image.radial_gradient("L").save("scan.png")
    >>> load_unlabelled(["scan.png"], size=32).names()
    ['scan.png']
    """

    def slices() -> Iterator[Slice | Note]:
        for path in map(Path, paths):
            if not path.expanduser().exists():
                raise FileNotFoundError(f"{path} does not exist.")
            holds_files = path.expanduser().is_dir() or path.suffix.lower() == ".zip"
            for item in source_at(path.expanduser().resolve(), labelled=False).everything():
                yield replace(item, file=((path if holds_files else path.parent) / item.file).as_posix())

    return _announced(replace(assemble("the given files", slices(), size), masks=None))


def _existing(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser().resolve()
    if not path.exists():
        raise FileNotFoundError(f"{source} is neither a path that exists nor one of: {', '.join(NAMES)}.")
    return path


def _prepare(
    name: str, contents: Any, read: Callable[[], Iterable[Slice | Note]], size: int, families: bool = True
) -> Dataset:
    key = store.key(name, int(size), families, contents)
    return store.get_or_compute("data", key, lambda: assemble(name, read(), size, families))

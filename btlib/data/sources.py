"""`load`: find a data set, read it once, and keep the preprocessed arrays."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from btlib.data import archives, figshare, folders, kaggle, manifest, pack, phantom
from btlib.data.copies import with_patients_from
from btlib.data.dataset import Dataset
from btlib.data.rows import Rows, listed_files, read_slices
from btlib.data.slices import Slice, assemble
from btlib.storage import cached, digest, download_folder, files_digest, places, source_digest

NAMES = ("figshare", "lgg", "sartaj", "phantom")

# The files whose change makes cached arrays stale, and how to read them.
Source = tuple[list[Path], Callable[[], Iterable[Slice]]]


def load(source: str | os.PathLike[str], size: int = 128) -> Dataset:
    """Load "figshare", "lgg", "sartaj", "phantom", or a path: class folders, a zip, a manifest, or .mat files."""
    if not isinstance(size, Integral) or size < 2:
        raise ValueError(f"size is the side of a slice in pixels, such as 128, not {size!r}.")
    if source == "phantom":
        return _prepare("phantom", "", lambda: cached("phantoms", _code_version(), phantom.cohort), size)
    if source not in NAMES:
        files, read = _local(path := _existing(source))
        return _prepare(path.stem, files_digest(files), read, size)
    name = str(source)
    contents: Any
    if (packed := pack.in_use()) and (contents := packed.data_checksums(name)):
        read = partial(_read_zip, packed.path, part=f"data/{name}/")
    else:
        files, read = named_source(name)
        contents = files_digest(files)
    if name == "sartaj":
        return _with_figshares_patients(_prepare(name, contents, lambda: map(kaggle.rename_sartaj, read()), size))
    return _prepare(name, contents, read, size, families=name != "lgg")  # LGG's A61A and A61B are two people


def _with_figshares_patients(sartaj: Dataset) -> Dataset:
    """Most of Sartaj's images are copies of Figshare slices, whose patients are known."""
    try:
        return with_patients_from(sartaj, load("figshare", size=32))
    except OSError as cause:
        warnings.warn(f"Sartaj's patients are all unknown, since they come from Figshare. {cause}", stacklevel=3)
        return sartaj


def named_source(name: str) -> Source:
    """A real data set as it lies in $BTLIB_DATA, downloaded if need be."""
    if name == "figshare":
        return _figshare()
    return (_lgg if name == "lgg" else _local)(_kaggle_folder(name))


def contents_digest(source: str | os.PathLike[str]) -> str:
    """Changes whenever a file that `load` would read from this path does."""
    return files_digest(_local(_existing(source))[0])


def load_unlabelled(paths: Iterable[str | os.PathLike[str]], size: int) -> Dataset:
    """Files, folders and zips to predict on, read as `load` reads them. Masks are passed over; nothing is cached."""

    def slices() -> Iterator[Slice]:
        for path in map(Path, paths):
            if not path.expanduser().exists():
                raise FileNotFoundError(f"{path} does not exist.")
            holds_files = path.expanduser().is_dir() or path.suffix.lower() == ".zip"
            for item in _local(path.expanduser().resolve(), labelled=False)[1]():
                yield replace(item, file=((path if holds_files else path.parent) / item.file).as_posix(), mask=None)

    return assemble("the given files", slices(), size)


def _existing(source: str | os.PathLike[str]) -> Path:
    path = Path(source).expanduser().resolve()
    if not path.exists():
        raise FileNotFoundError(f"{source} is neither a path that exists nor one of: {', '.join(NAMES)}.")
    return path


def _code_version() -> str:
    return digest(source_digest("data/*.py"), np.__version__)


def _prepare(
    name: str, contents: Any, read: Callable[[], Iterable[Slice]], size: int, families: bool = True
) -> Dataset:
    key = digest(name, int(size), families, contents, _code_version())
    return cached("data", key, lambda: assemble(name, read(), size, families))


def _read_zip(path: Path, labelled: bool = True, part: str = "") -> Iterator[Slice]:
    with archives.unpacked(path, part) as folder:
        yield from _local(folder, labelled)[1]()


def _local(path: Path, labelled: bool = True) -> Source:
    if path.is_file() and path.suffix.lower() == ".zip":
        return [path], partial(_read_zip, path, labelled)
    if path.is_file() and path.suffix.lower() in manifest.SUFFIXES:
        rows = manifest.read_rows(path)
        return _listed(path.parent, rows if labelled else _without_masks(rows), path)
    if path.is_file() and path.suffix.lower() == ".mat":
        return [path], lambda: figshare.read_slices([path])
    if path.is_file():
        return _listed(path.parent, {1: {"image": path.name, "label": path.parent.name}})
    if (path / "manifest.csv").is_file():  # before listing what may be thousands of files
        return _local(path / "manifest.csv", labelled)
    files = [path / file for file in folders.list_files(path)]
    if manifests := [file for file in files if file.stem.lower() == "manifest" and file.suffix in (".csv", ".xlsx")]:
        if len(manifests) > 1:
            raise ValueError(f"{path} holds {manifests[0]} and {manifests[1]}. Give the path of the one to use.")
        return _local(manifests[0], labelled)
    if any(figshare.SLICE_NAME.fullmatch(file.name) or file.name in figshare.FILES for file in files):
        files = [file for file in files if file.suffix == ".mat"]
        if not any(figshare.SLICE_NAME.fullmatch(file.name) for file in files):  # still zipped, as downloaded
            files += sorted(path.glob("*.zip"))
        return files, lambda: figshare.read_slices(files)
    if labelled:
        rows = folders.read_rows(path)
    else:
        rows = {at: {"image": file.as_posix(), "label": ""} for at, file in enumerate(folders.find_images(path))}
    if not rows:
        raise FileNotFoundError(f"{path} holds no manifest, and no pictures, DICOM, NIfTI or Figshare .mat files.")
    return _listed(path, rows)


def _listed(folder: Path, rows: Rows, *listing: Path) -> Source:
    return [*listing, *listed_files(folder, rows)], lambda: read_slices(folder, rows)


def _without_masks(rows: Rows) -> Rows:
    return {number: row | {"mask": ""} for number, row in rows.items()}


def _kaggle_folder(name: str) -> Path:
    for folder in places(name):
        if folder.is_dir() and any(folder.iterdir()):
            return folder
    kaggle.download(name, folder := download_folder(name))
    return folder


def _lgg(folder: Path) -> Source:
    if (folder / "manifest.csv").is_file():
        return _local(folder)
    rows = kaggle.lgg_rows(folder)
    files = [*folder.rglob("data.csv"), *listed_files(folder, rows)]
    return files, lambda: map(kaggle.label_by_mask, read_slices(folder, rows, kaggle.read_flair))


def _figshare() -> Source:
    folder, _ = places("figshare")
    if (folder / "manifest.csv").is_file():
        return _local(folder)
    if not all((folder / name).is_file() for name in figshare.FILES):
        folder = download_folder("figshare")
    files = [folder / name for name in figshare.FILES]
    if not all(file.is_file() for file in files):
        figshare.download(folder)

    def read() -> Iterable[Slice]:
        figshare.download(folder)  # files put there by hand get their checksums tested too
        return figshare.read_slices(files)

    return files, read

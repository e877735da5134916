"""`load`: find a data set, read it once, and keep the preprocessed arrays."""

import os
from collections.abc import Callable, Iterable
from numbers import Integral
from pathlib import Path

import numpy as np

from btlib.data import figshare, folders, kaggle, manifest, phantom
from btlib.data.dataset import Dataset
from btlib.data.slices import Slice, assemble
from btlib.storage import cached, data_folder, digest, download_folder, source_digest, stamp

NAMES = ("figshare", "lgg", "sartaj", "phantom")

# The files whose change makes cached arrays stale, and how to read them.
Source = tuple[list[Path], Callable[[], Iterable[Slice]]]


def load(source: str | os.PathLike[str], size: int = 128) -> Dataset:
    """Load "figshare", "lgg", "sartaj", "phantom", or a path: a manifest, class folders, or Figshare's .mat files."""
    if not isinstance(size, Integral) or size < 2:
        raise ValueError(f"size is the side of a slice in pixels, such as 128, not {size!r}.")
    if source == "phantom":
        return _prepare("phantom", ([], lambda: cached("phantoms", _code_version(), phantom.cohort)), size)
    if source == "figshare":
        return _prepare("figshare", _figshare(), size)
    if source == "lgg":
        return _prepare("lgg", _lgg(_kaggle_folder("lgg")), size, families=False)  # its A61A and A61B are two people
    if source == "sartaj":
        files, read = _local(_kaggle_folder("sartaj"))
        return _prepare("sartaj", (files, lambda: map(kaggle.rename_sartaj, read())), size)
    path = Path(source).expanduser().resolve()
    if not path.exists():
        raise FileNotFoundError(f"{source} is neither a path that exists nor one of: {', '.join(NAMES)}.")
    return _prepare(path.stem, _local(path), size)


def _code_version() -> str:
    return digest(source_digest("data/*.py"), np.__version__)


def _prepare(name: str, source: Source, size: int, families: bool = True) -> Dataset:
    files, read = source
    key = digest(name, int(size), families, [stamp(file) for file in files], _code_version())
    return cached("data", key, lambda: assemble(name, read(), size, families))


def _local(path: Path) -> Source:
    listing = path if path.is_file() else path / "manifest.csv"
    if listing.is_file():
        rows, folder = manifest.read_rows(listing), listing.parent
        return [listing, *manifest.listed_files(folder, rows)], lambda: manifest.read_slices(folder, rows)
    if files := sorted(path.rglob("*.mat")):
        return files, lambda: figshare.read_slices(files)
    if rows := folders.read_rows(path):
        return manifest.listed_files(path, rows), lambda: manifest.read_slices(path, rows)
    raise FileNotFoundError(f"{path} holds no manifest.csv, no folders of images and no .mat files.")


def _kaggle_folder(name: str) -> Path:
    for folder in (data_folder() / name, download_folder(name)):
        if folder.is_dir() and any(folder.iterdir()):
            return folder
    kaggle.download(name, folder)
    return folder


def _lgg(folder: Path) -> Source:
    if (folder / "manifest.csv").is_file():
        return _local(folder)
    rows = kaggle.lgg_rows(folder)
    files = [*folder.rglob("data.csv"), *manifest.listed_files(folder, rows)]
    return files, lambda: map(kaggle.label_by_mask, manifest.read_slices(folder, rows, kaggle.read_flair))


def _figshare() -> Source:
    folder = data_folder() / "figshare"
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

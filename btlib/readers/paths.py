"""Choosing the reader for a path or for a named data set."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from btlib import archives
from btlib.readers import figshare, folders, kaggle, manifest
from btlib.readers.rows import Rows, listed_files, read_slices
from btlib.readers.slice import Slice
from btlib.storage import download_folder, places

# The files whose change makes cached arrays stale, and how to read them.
Source = tuple[list[Path], Callable[[], Iterable[Slice]]]


def named_source(name: str) -> Source:
    """A real data set as it lies in $BTLIB_DATA, downloaded if need be."""
    if name == "figshare":
        return _figshare()
    return (_lgg if name == "lgg" else source_at)(_kaggle_folder(name))


def zipped_slices(path: Path, labelled: bool = True, part: str = "") -> Iterator[Slice]:
    with archives.unpacked(path, part) as folder:
        yield from source_at(folder, labelled)[1]()


def source_at(path: Path, labelled: bool = True) -> Source:
    if path.is_file() and path.suffix.lower() == ".zip":
        return [path], partial(zipped_slices, path, labelled)
    if path.is_file() and path.suffix.lower() in manifest.SUFFIXES:
        rows = manifest.read_rows(path)
        return _listed(path.parent, rows if labelled else _without_masks(rows), path)
    if path.is_file() and path.suffix.lower() == ".mat":
        return [path], lambda: figshare.read_slices([path])
    if path.is_file():
        return _listed(path.parent, {1: {"image": path.name, "label": path.parent.name}})
    if (path / "manifest.csv").is_file():  # before listing what may be thousands of files
        return source_at(path / "manifest.csv", labelled)
    files = [path / file for file in folders.list_files(path)]
    if manifests := [file for file in files if file.stem.lower() == "manifest" and file.suffix in (".csv", ".xlsx")]:
        if len(manifests) > 1:
            raise ValueError(f"{path} holds {manifests[0]} and {manifests[1]}. Give the path of the one to use.")
        return source_at(manifests[0], labelled)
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
        return source_at(folder)
    rows = kaggle.lgg_rows(folder)
    files = [*folder.rglob("data.csv"), *listed_files(folder, rows)]
    return files, lambda: map(kaggle.label_by_mask, read_slices(folder, rows, kaggle.read_flair))


def _figshare() -> Source:
    folder, _ = places("figshare")
    if (folder / "manifest.csv").is_file():
        return source_at(folder)
    if not all((folder / name).is_file() for name in figshare.FILES):
        folder = download_folder("figshare")
    files = [folder / name for name in figshare.FILES]
    if not all(file.is_file() for file in files):
        figshare.download(folder)

    def read() -> Iterable[Slice]:
        figshare.download(folder)  # files put there by hand get their checksums tested too
        return figshare.read_slices(files)

    return files, read

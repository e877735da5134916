"""Choosing the reader for a path or for a named data set, and accounting for every file that it does not read."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from btlib import archives
from btlib.readers import figshare, folders, kaggle, manifest
from btlib.readers.formats import CONTAINERS, reader_for
from btlib.readers.rows import Rows, listed_files, read_slices
from btlib.readers.slice import Note, Slice
from btlib.storage import download_folder, places


class Source(NamedTuple):
    files: list[Path]  # those that are read, so a change to one makes cached arrays stale
    read: Callable[[], Iterable[Slice | Note]]
    notes: tuple[Note, ...] = ()  # on all the others

    def everything(self) -> Iterator[Slice | Note]:
        yield from self.notes
        yield from self.read()


def named_source(name: str) -> Source:
    """A real data set as it lies in $BTLIB_DATA, downloaded if need be."""
    readers: dict[str, Callable[[Path], Source]] = {"figshare": _figshare, "lgg": _lgg, "sartaj": source_at}
    folder = places(name)[0] if name == "figshare" else _kaggle_folder(name)
    if (folder / "manifest.csv").is_file():
        return source_at(folder / "manifest.csv")
    return readers[name](folder)


def zipped_slices(path: Path, labelled: bool = True, part: str = "") -> Iterator[Slice | Note]:
    with archives.unpacked(path, part) as folder:
        yield from source_at(folder, labelled).everything()


def source_at(path: Path, labelled: bool = True) -> Source:
    if path.is_dir():
        files = folders.list_files(path)
        return _accounted(path, files, _source_in(path, files, labelled))
    if path.suffix.lower() == ".zip":
        return Source([path], partial(zipped_slices, path, labelled))
    if path.suffix.lower() in manifest.SUFFIXES:
        return _listed(path.parent, manifest.read_rows(path), labelled, path)
    if path.suffix.lower() == ".mat":
        return Source([path], lambda: figshare.read_slices([path]))
    return _listed(path.parent, [{"image": path.name, "label": path.parent.name}], labelled)


def _source_in(root: Path, files: list[Path], labelled: bool) -> Source:
    manifests = [file for file in files if file.name.lower() in ("manifest.csv", "manifest.xlsx")]
    manifests = [file for file in manifests if file == Path("manifest.csv")] or manifests
    if len(manifests) > 1:
        raise ValueError(f"{root} holds {manifests[0]} and {manifests[1]}. Give the path of the one to use.")
    if manifests:
        return source_at(root / manifests[0], labelled)
    if any(figshare.SLICE_NAME.fullmatch(file.name) or file.name in figshare.FILES for file in files):
        used = [root / file for file in files if figshare.SLICE_NAME.fullmatch(file.name)] or sorted(root.glob("*.zip"))
        used += [root / file for file in files if file.name == "cvind.mat"]
        return Source(used, lambda: figshare.read_slices(used))
    if not labelled:
        return _listed(root, [row | {"label": ""} for row in folders.find_images(root, files)], labelled)
    rows, notes = folders.read_rows(root, files)
    return _listed(root, rows, labelled)._replace(notes=tuple(notes))


def _listed(folder: Path, rows: Rows, labelled: bool, *listing: Path) -> Source:
    rows = rows if labelled else [row | {"mask": ""} for row in rows]
    return Source([*listing, *(folder / file for file in listed_files(rows))], lambda: read_slices(folder, rows))


def _accounted(root: Path, files: list[Path], source: Source) -> Source:
    """With a note on each file that it neither reads nor explains."""
    explained = [*source.files, *(root / note.file for note in source.notes)]
    known = {os.path.normcase(os.path.normpath(file)) for file in explained}
    notes = list(source.notes)
    for file in files:
        if os.path.normcase(root / file) in known:
            continue
        if folders.is_litter(file):
            notes.append(Note(file.as_posix(), "hidden"))
        elif reader_for(root / file):
            notes.append(Note(file.as_posix(), "not listed, or a mask that is not needed"))
        elif file.name.lower().endswith(CONTAINERS):
            notes.append(Note(file.as_posix(), "may hold scans, if unpacked or converted", doubtful=True))
        else:
            notes.append(Note(file.as_posix(), "no picture"))
    return source._replace(notes=tuple(notes))


def _kaggle_folder(name: str) -> Path:
    for folder in places(name):
        if folder.is_dir() and any(folder.iterdir()):
            return folder
    kaggle.download(name, folder := download_folder(name))
    return folder


def _lgg(folder: Path) -> Source:
    rows = kaggle.lgg_rows(folder)
    files = [*folder.rglob("data.csv"), *(folder / file for file in listed_files(rows))]
    return Source(files, lambda: map(kaggle.label_by_mask, read_slices(folder, rows, kaggle.read_flair)))


def _figshare(folder: Path) -> Source:
    if not all((folder / name).is_file() for name in figshare.FILES):
        folder = download_folder("figshare")
    files = [folder / name for name in figshare.FILES]
    if not all(file.is_file() for file in files):
        figshare.download(folder)

    def read() -> Iterable[Slice]:
        figshare.download(folder)  # files put there by hand get their checksums tested too
        return figshare.read_slices(files)

    return Source(files, read)

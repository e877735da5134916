"""One folder of scans for each class, perhaps inside Training/ and Testing/, perhaps with a folder for each patient."""

import os
import re
from collections import defaultdict
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from btlib.readers.formats import Reader, reader_for, stem
from btlib.readers.identities import plain
from btlib.readers.medical import read_dicom, read_volume
from btlib.readers.pictures import read_picture
from btlib.readers.rows import Rows, read_image, refuse, unify_labels
from btlib.readers.scan import NotAScan
from btlib.readers.slice import Note

# Names of folders that are no class.
PART = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?", re.IGNORECASE)
IMAGES = re.compile(r"(images?|imgs?|scans)(tr|ts)?", re.IGNORECASE)
MASKS = re.compile(r"(masks?|labels?|seg(mentation)?s?|annotations?|gt|ground[ _-]?truths?)(tr|ts)?", re.IGNORECASE)
UNLABELLED = re.compile(r"(to[ _-]?)?pred(ict(ions?)?)?|un(labell?ed|sorted|classified)|inference", re.IGNORECASE)
MASK_ENDING = re.compile(r"(^|[_-])(tumou?r[_-])?(mask|seg|segmentation|label|gt)$", re.IGNORECASE)
PATIENT = re.compile(r"(patient|pat|p|case|subject|sub|id)[ _-]?\d+([ _-].*)?|(?!class).*\d{3}.*", re.IGNORECASE)
KINDS: dict[Reader, str] = {read_picture: "picture", read_dicom: "DICOM"}
ADVICE = "rearrange the folders as CLASS/ or CLASS/PATIENT/, or list every image in a manifest.csv"


def is_litter(file: Path) -> bool:
    return file.name.startswith((".", "__MACOSX", "~$"))


def list_files(root: Path) -> list[Path]:
    """Relative to `root`. A hidden folder counts as one file."""
    files = []
    for entry in os.scandir(root):
        name = Path(entry.name)
        files += [name / file for file in list_files(root / name)] if entry.is_dir() and not is_litter(name) else [name]
    return sorted(files, key=Path.as_posix)


def find_images(root: Path, files: list[Path]) -> Rows:
    """A row for each of these files that may be a scan, with its mask: N_mask beside N, or masks/N beside images/N."""
    readers = {file: reader for file in files if not is_litter(file) and (reader := reader_for(root / file))}
    names = {file: MASK_ENDING.sub("", stem(file)) for file in readers}
    places = {file: tuple(_without(file.parts[:-1], IMAGES, MASKS)) for file in readers}
    called_masks = {file for file in readers if names[file] != stem(file) or any(map(MASKS.fullmatch, file.parts[:-1]))}
    masks = {(places[file], names[file]): file.as_posix() for file in readers if file in called_masks}
    rows = []
    for file, reader in readers.items():
        exam = re.sub(r"[_-]?[^_-]*$", "", names[file]) if reader is read_volume else names[file]  # X_seg serves X_t1
        mask = "" if file in called_masks else masks.get((places[file], names[file])) or masks.get((places[file], exam))
        found = "mask" if file in called_masks else KINDS.get(reader, "volume")
        rows.append({"image": file.as_posix(), "mask": mask or "", "found": found})
    used = {row["mask"] for row in rows}
    return [row for row in rows if row["image"] not in used]


def _without(names: tuple[str, ...], *patterns: re.Pattern[str]) -> list[str]:
    return [name for name in names if not any(pattern.fullmatch(name) for pattern in patterns)]


def read_rows(root: Path, files: list[Path]) -> tuple[Rows, list[Note]]:
    """The manifest that these folders stand for, and the pictures that it leaves out."""
    rows = {row["image"]: row for row in find_images(root, files)}
    folders = {file: tuple(file.split("/")[:-1]) for file in rows}
    paths = {each: _without(each, PART, IMAGES, MASKS) for each in set(folders.values())}
    # A logo beside the class folders is no reason to refuse them.
    depth = _wrapping([names for names in paths.values() if names] or [[]])
    loose = [row for file, row in rows.items() if len(paths[folders[file]]) <= depth]
    notes = _not_scans(root, loose) if len(loose) < len(rows) else []
    for note in notes:
        del rows[note.file]
    paths = _from_the_class_down(root, {folders[file]: paths[folders[file]] for file in rows})
    strangers = _not_classes(paths)
    refuse(root, _doubts({folder: names for folder, names in paths.items() if folder not in strangers}))

    on_discs = {tuple(paths[folders[file]][:2]) for file, row in rows.items() if row["found"] == "DICOM"}
    kept = []
    for file, row in rows.items():
        label, *below = paths[folders[file]]
        if folders[file] in strangers:
            notes.append(Note(file, f"in {label}/, which {strangers[folders[file]]}", doubtful=True))
        elif below and row["found"] == "picture" and (label, below[0]) in on_discs:
            notes.append(Note(file, "a picture that came with DICOM files"))
        else:
            part = next(filter(PART.fullmatch, reversed(folders[file])), "")
            kept.append(row | {"label": label.strip(), "split": part, "folder": below[0] if below else ""})
    return unify_labels(kept), notes


def _not_scans(root: Path, rows: Rows) -> list[Note]:
    notes = []
    for row in rows:
        with suppress(Exception):  # a damaged file is named later, with all the others
            try:
                read_image(root, row)
            except NotAScan as reason:
                notes.append(Note(row["image"], str(reason)))
    return notes


Paths = dict[tuple[str, ...], list[str]]  # for each folder of scans, the names that may be its class and its patient


def _wrapping(paths: list[list[str]]) -> int:
    """The number of folders that lie around everything."""
    spelt_alike = (len(set(map(plain, level))) == 1 for level in zip(*paths, strict=False))
    return len(list(takewhile(bool, spelt_alike)))


def _from_the_class_down(root: Path, paths: Paths) -> Paths:
    depth = _wrapping(list(paths.values()))
    inner = {folder: names[depth:] for folder, names in paths.items()}
    if all(names and PATIENT.fullmatch(names[0]) for names in inner.values()) and not _doubts(inner):
        return {folder: [root.name, *names][depth:] for folder, names in paths.items()}  # the patients of one class
    if any(inner.values()):
        return inner
    if other := sorted({"/".join(folder) for folder, names in paths.items() if folder[-1:] != tuple(names[-1:])}):
        layout = "images beside masks, a detection export such as YOLO or COCO, or unlabelled scans"
        refuse(root, [f"{other[0]}/ holds no class folders, so this may be {layout}; {ADVICE}"])
    return {folder: [[root.name, *names][-1]] for folder, names in paths.items()}  # one class, named by its folder


def _not_classes(paths: Paths) -> dict[tuple[str, ...], str]:
    """The folders that stand beside at least two classes, and are none."""
    tops = {folder: names[0] for folder, names in paths.items() if names and names[0] in folder}
    found = {folder: "is for unlabelled scans" for folder, top in tops.items() if UNLABELLED.fullmatch(top)}
    split = [folder for folder, top in tops.items() if any(map(PART.fullmatch, folder[folder.index(top) :]))]
    if len({tops[folder] for folder in split}) == 1:
        found |= dict.fromkeys(split, "has a split of its own and may be another data set")
    return found if len(set(tops.values()) - {tops[folder] for folder in found}) > 1 else {}


def _doubts(paths: Paths) -> list[str]:
    """The first folder on each path is taken for the class. Where it may not be, a guess would mislabel."""
    loose = sorted("/".join(folder) or "." for folder, names in paths.items() if not names)
    parents = defaultdict(set)
    for names in paths.values():
        if len(names) > 1 and not PATIENT.fullmatch(names[1]):
            parents[names[1]].add(plain(names[0]))
    return [f"{folder}/ has images but is not a class folder; {ADVICE}" for folder in loose] + [
        f"{name}/ lies in both {' and '.join(sorted(above)[:2])}, so either level could be the class; {ADVICE}"
        for name, above in sorted(parents.items())
        if len(above) > 1
    ]

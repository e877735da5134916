"""One folder of scans for each class, perhaps inside Training/ and Testing/, perhaps with a folder for each patient."""

import re
from collections import defaultdict
from itertools import takewhile
from pathlib import Path

from btlib.readers.formats import is_nifti, is_scan
from btlib.readers.rows import Rows, refuse, unify_labels

PARTS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
}
MASK_ENDING = re.compile(r"[_-](mask|seg|segmentation)$", re.IGNORECASE)
NUMBERED_PATIENT = re.compile(r"(patient|pat|p|case|subject|sub|id)[ _-]?\d+", re.IGNORECASE)


def is_litter(name: str) -> bool:
    return name.startswith((".", "__MACOSX", "~$"))


def list_files(root: Path) -> list[Path]:
    """Relative to `root`, without what operating systems and editors leave behind."""
    files = []
    for path in root.iterdir():
        if not is_litter(path.name):
            files += [path.name / file for file in list_files(path)] if path.is_dir() else [Path(path.name)]
    return sorted(files, key=Path.as_posix)


def _stem(file: Path) -> str:
    return Path(file.stem).stem if file.suffix.lower() == ".gz" else file.stem


def find_images(root: Path) -> dict[Path, str]:
    """Each scan below `root` with its mask (N_mask.tif beside N.tif) or "", both relative to `root`."""
    stems = {file: _stem(file) for file in list_files(root) if is_scan(root / file)}
    masks = {
        (file.parent, MASK_ENDING.sub("", stem)): file.as_posix()
        for file, stem in stems.items()
        if MASK_ENDING.search(stem)
    }

    def mask_of(file: Path, stem: str) -> str:
        exam = stem.rpartition("_")[0] if is_nifti(file) else stem  # X_seg.nii also serves X_t1.nii
        return masks.get((file.parent, stem)) or masks.get((file.parent, exam), "")

    return {file: mask_of(file, stem) for file, stem in stems.items() if not MASK_ENDING.search(stem)}


def read_rows(root: Path) -> Rows:
    """The manifest that these folders stand for."""
    images = find_images(root)
    paths = {file: [name for name in file.parent.parts if name.lower() not in PARTS] for file in images}
    if not paths:
        return {}
    spelt_alike = (
        len({name.strip().casefold() for name in level}) == 1 for level in zip(*paths.values(), strict=False)
    )
    wrapping = len(list(takewhile(bool, spelt_alike)))
    if all(len(names) == wrapping for names in paths.values()):  # one class, named by its folder
        paths = {file: [[root.name, *names][-1]] for file, names in paths.items()}
    else:
        paths = {file: names[wrapping:] for file, names in paths.items()}
    refuse(root, _doubts(paths))
    rows = [
        {
            "image": file.as_posix(),
            "label": paths[file][0].strip(),
            "mask": mask,
            "split": next((name for name in reversed(file.parent.parts) if name.lower() in PARTS), ""),
            "folder": "/".join(paths[file][:2]) if len(paths[file]) > 1 else "",
        }
        for file, mask in images.items()
    ]
    return unify_labels(dict(enumerate(rows, start=1)))


def _doubts(paths: dict[Path, list[str]]) -> list[str]:
    """The first folder on each path is taken for the class. Where it may not be, a guess would mislabel."""
    advice = "rearrange the folders as CLASS/ or CLASS/PATIENT/, or list every image in a manifest.csv"
    loose = sorted({file.parent.as_posix() for file, names in paths.items() if not names})
    parents = defaultdict(set)
    for names in paths.values():
        if len(names) > 1 and not NUMBERED_PATIENT.fullmatch(names[1]):
            parents[names[1]].add(names[0].strip().casefold())
    return [f"{folder}/ has images but is not a class folder; {advice}" for folder in loose] + [
        f"{name}/ lies in both {' and '.join(sorted(above)[:2])}, so either level could be the class; {advice}"
        for name, above in parents.items()
        if len(above) > 1
    ]

"""One folder of images for each class, perhaps inside Training/ and Testing/."""

from itertools import takewhile
from pathlib import Path

from btlib.data.manifest import Rows, refuse, unify_labels

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp", ".gif"}
SPLIT_NAMES = {"train", "training", "test", "testing", "val", "valid", "validation"}


def find_images(root: Path) -> dict[Path, str]:
    """Each image below `root` with its mask (N_mask.tif beside N.tif) or "", both relative to `root`."""
    found = (file.relative_to(root) for file in root.rglob("*") if file.suffix.lower() in IMAGE_SUFFIXES)
    files = sorted(
        (file for file in found if not any(part.startswith((".", "__MACOSX")) for part in file.parts)),
        key=Path.as_posix,
    )
    masks = {(file.parent, file.stem.removesuffix("_mask")): str(file) for file in files if file.stem.endswith("_mask")}
    return {file: masks.get((file.parent, file.stem), "") for file in files if not file.stem.endswith("_mask")}


def read_rows(root: Path) -> Rows:
    """The manifest that these folders stand for."""
    images = find_images(root)
    paths = {file: [name for name in file.parent.parts if name.lower() not in SPLIT_NAMES] for file in images}
    if not paths:
        return {}
    wrapping = len(list(takewhile(lambda level: len(set(level)) == 1, zip(*paths.values(), strict=False))))
    if all(len(names) == wrapping for names in paths.values()):  # one class, named by its folder
        paths = {file: [root.name, *names] for file, names in paths.items()}
    # Folders inside a class may be patients, and guessing wrong would leak.
    astray = {file.parent.as_posix() for file, names in paths.items() if len(names) != wrapping + 1}
    advice = "has images but is not a class folder; move them, or list every image in a manifest.csv"
    refuse(root, [f"{folder}/ {advice}" for folder in sorted(astray)])
    rows = [{"image": str(file), "label": paths[file][-1].strip(), "mask": mask} for file, mask in images.items()]
    return unify_labels(dict(enumerate(rows, start=1)))

"""The two data sets that are published on Kaggle."""

import csv
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from btlib.readers import folders
from btlib.readers.formats import read_scan
from btlib.readers.rows import Rows
from btlib.readers.scan import Scan
from btlib.readers.slice import Note, Slice

HANDLES = {
    "lgg": "mateuszbuda/lgg-mri-segmentation",
    "sartaj": "sartajbhuvaji/brain-tumor-classification-mri",
}
LGG_GRADES = {"1": "II", "2": "III"}


def download(name: str, folder: Path) -> None:
    """Fill `folder`, wholly or not at all."""
    import kagglehub  # slow to import, and rarely needed

    try:
        fetched = kagglehub.dataset_download(HANDLES[name])
    except Exception as error:  # kagglehub's errors share no base class
        raise OSError(
            f"Could not download {name}. Fetch https://www.kaggle.com/datasets/{HANDLES[name]} in a browser, "
            f"unpack it into {folder}, and try again. The cause: {error}"
        ) from error
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as draft:
        whole = shutil.copytree(fetched, Path(draft) / name, copy_function=shutil.copyfile)
        if folder.is_dir() and any(folder.iterdir()):
            return  # another notebook was quicker
        if folder.is_dir():
            folder.rmdir()
        whole.rename(folder)


def lgg_rows(folder: Path) -> Rows:
    """A row for each slice. The archive may hold everything twice, so file names count once."""
    table = next(folder.rglob("data.csv"), None)
    if table is None:
        raise FileNotFoundError(f"{folder} holds neither a manifest.csv nor the data.csv of the LGG download.")
    with table.open(encoding="utf-8-sig", newline="") as text:
        grades = {row["Patient"]: row["neoplasm_histologic_grade"] for row in csv.DictReader(text)}
    rows = {}
    for row in folders.find_images(folder, folders.list_files(folder)):
        if not row["mask"]:
            raise FileNotFoundError(f"{folder / row['image']} has no mask beside it, so its label is unknown.")
        name = Path(row["image"]).name
        patient = "_".join(name.split("_")[:3])
        grade = LGG_GRADES.get(grades.get(patient, ""), "")
        rows[name] = {"image": row["image"], "mask": row["mask"], "label": "", "patient": patient, "grade": grade}
    return list(rows.values())


def read_flair(path: Path, is_mask: bool) -> Scan:
    """An LGG picture's channels are three scans: before contrast, FLAIR, after contrast."""
    with Image.open(path) as image:
        return Scan(np.asarray(image)[None, ..., 1], "TIFF RGB") if image.mode == "RGB" else read_scan(path, is_mask)


def label_by_mask(item: Slice | Note) -> Slice | Note:
    if isinstance(item, Note):
        return item
    has_tumour = item.mask is not None and item.mask.any()
    return replace(item, label="tumour") if has_tumour else replace(item, label="no tumour", grade="")


def rename_sartaj(item: Slice | Note) -> Slice | Note:
    """Its folders are glioma_tumor, no_tumor and so on."""
    if isinstance(item, Note):
        return item
    return replace(item, label="no tumour" if item.label == "no_tumor" else item.label.removesuffix("_tumor"))

"""Which reader a file needs."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PIL import Image

from btlib.readers.medical import read_dicom, read_volume
from btlib.readers.pictures import FORMATS, read_picture
from btlib.readers.scan import Scan

Reader = Callable[[Path, bool], Scan]

PICTURES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".gif", ".pgm", ".ppm", ".jp2", ".avif")
VOLUMES = (".nii", ".nii.gz", ".img", ".img.gz", ".mgh", ".mgz")
DICOM = (".dcm", ".dicom", ".ima")
UNREAD = (".nrrd", ".nhdr", ".mha", ".mhd", ".mnc", ".rec", ".brik", ".heic")
CONTAINERS = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar", ".npy", ".npz", ".h5", ".hdf5", ".mat", ".raw", ".mp4")


def reader_for(path: Path) -> Reader | None:
    """None for a file that is no picture, by its name or by its first bytes."""
    for endings, reader in {PICTURES: read_picture, VOLUMES: read_volume, DICOM: read_dicom, UNREAD: _refuse}.items():
        if path.name.lower().endswith(endings):
            return reader
    with path.open("rb") as file:
        start = file.read(132)
    # Hospitals export DICOM under any name. With no preamble, it starts with a tag of group 2 or 8.
    if start[128:] == b"DICM" or (start[:2] in (b"\2\0", b"\x08\0") and start[3:4] == b"\0"):
        return read_dicom
    with suppress(OSError, ValueError), Image.open(path, formats=FORMATS):
        return read_picture
    return None


def read_scan(path: Path, is_mask: bool = False) -> Scan:
    return (reader_for(path) or _refuse)(path, is_mask)


def _refuse(path: Path, is_mask: bool) -> Scan:
    raise ValueError("btlib does not read this format; convert it to NIfTI or PNG")


def stem(file: Path) -> str:
    return Path(file.stem).stem if file.suffix.lower() == ".gz" else file.stem

"""One file as a stack of upright grey slices: a picture, DICOM or NIfTI."""

import importlib
import math
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from btlib.storage import digest

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".webp", ".gif")
NIFTI_SUFFIXES = (".nii", ".nii.gz")
LONGEST_SIDE = 9000
MOST_PIXELS = 2**29  # in one file
SLAB = 4  # a volume this many times thinner than it is wide has too few slices to be cut any other way


class ExtraMissing(ImportError):
    """A reader's library is not installed."""


@dataclass
class Scan:
    frames: np.ndarray  # (slices, rows, columns), black lowest
    format: str
    aspect: float = 1.0  # a pixel's height over its width
    patient: str | None = None
    series: str | None = None  # shared by the files of one volume
    position: float = 0.0  # within the series
    affine: np.ndarray | None = None  # where a NIfTI volume lies in the scanner


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ExtraMissing(
            f'DICOM and NIfTI files need {name}. In the course\'s folder, run: pip install ".[medical]"'
        ) from error


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(NIFTI_SUFFIXES)


def is_dicom(path: Path) -> bool:
    """Hospitals export DICOM under any name, so look inside."""
    if path.suffix.lower() in (".dcm", ".dicom", ".ima"):
        return True
    if path.suffix.lower() in PICTURE_SUFFIXES or is_nifti(path):
        return False
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def is_scan(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES or is_nifti(path) or is_dicom(path)


def read_scan(path: Path) -> Scan | None:
    """None for the indexes and reports that come with DICOM images."""
    if is_nifti(path):
        return _read_nifti(path)
    return _read_dicom(path) if is_dicom(path) else _read_picture(path)


def check_pixels(count: int, *sides: float) -> None:
    """Called with what a header claims, before anything is decoded."""
    if max(sides) > LONGEST_SIDE or count * math.prod(sides) > MOST_PIXELS:
        shape = " x ".join(f"{side:.0f}" for side in (count, *sides))
        raise ValueError(f"it has {shape} pixels; the limit is {LONGEST_SIDE:,} a side and {MOST_PIXELS:,} a file")


def _read_picture(path: Path) -> Scan:
    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning), Image.open(path) as stored:
        frames: list[np.ndarray] = []
        # A TIFF's pages are slices. Other formats' later frames are previews or animation.
        for page in ImageSequence.Iterator(stored) if stored.format == "TIFF" else [stored]:
            check_pixels(len(frames) + 1, page.height, page.width)
            frames.append(_grey(ImageOps.exif_transpose(page)))
        return Scan(
            np.stack([each for each in frames if each.shape == frames[0].shape]), f"{stored.format} {stored.mode}"
        )


def _grey(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):  # converting would clip these to 8 bits
        return np.asarray(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return np.asarray(image.convert("L"))


def _read_dicom(path: Path) -> Scan | None:
    pydicom = _library("pydicom")
    with warnings.catch_warnings(action="ignore"):  # they quote the header, names included
        header = pydicom.dcmread(path, force=True, defer_size="1 MB")
        kind = getattr(header.file_meta.get("MediaStorageSOPClassUID"), "name", "")
        if "Rows" not in header:
            if kind and "Image" not in kind and ("SOPClassUID" in header or "Directory" in kind):
                return None
            raise ValueError("it holds no DICOM image")
        count = int(header.get("NumberOfFrames") or 1)
        check_pixels(count, header.Rows, header.Columns)
        header.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
        pixels = header.pixel_array
        if header.PhotometricInterpretation == "PALETTE COLOR":
            pixels = pydicom.pixels.apply_color_lut(pixels, header)
        frames = pixels.reshape(count, header.Rows, header.Columns, -1)[..., :3].mean(axis=-1, dtype=np.float32)
        if header.PhotometricInterpretation.startswith("MONOCHROME"):
            frames = pydicom.pixels.apply_modality_lut(frames.astype(pixels.dtype), header).astype(np.float32)
        if header.PhotometricInterpretation == "MONOCHROME1":  # low values are white
            frames = frames.max() - frames
        shared = header.get("SharedFunctionalGroupsSequence") or [header]
        measures = (shared[0].get("PixelMeasuresSequence") or [header])[0]
        height, width = measures.get("PixelSpacing") or header.get("PixelAspectRatio") or (1, 1)
        series = header.get("SeriesInstanceUID")
        aspect = float(height) / float(width) if height and width else 1.0
        return Scan(frames, "DICOM", aspect, _patient(header), series and digest(str(series))[:12], _position(header))


def _patient(header: Any) -> str | None:
    """The patient's ID, or a digest if it is missing or spells out the name or birth date."""
    identifier = str(header.get("PatientID") or "").strip()
    name, born = str(header.get("PatientName") or ""), str(header.get("PatientBirthDate") or "")
    private = [*re.findall(r"[^\W\d_]{2,}", name), born[2:], born[6:] + born[4:6] + born[2:4]]
    if identifier and not any(part and part.casefold() in identifier.casefold() for part in private):
        return identifier
    known = identifier or (name + born if name else str(header.get("StudyInstanceUID") or ""))
    return f"patient-{int(digest(known)[:12], 16)}" if known else None


def _position(header: Any) -> float:
    """Rises to the right, the front or the top, whichever way the series was cut, as NIfTI's slices do."""
    corner, axes = header.get("ImagePositionPatient"), header.get("ImageOrientationPatient")
    if not (corner and axes):
        return float(header.get("InstanceNumber") or 0)
    normal = np.cross(*np.array(axes, float).reshape(2, 3))
    main = abs(normal).argmax()
    return float(np.array(corner, float) @ normal * np.sign(normal[main]) * (-1, -1, 1)[main])


def _read_nifti(path: Path) -> Scan:
    nibabel = _library("nibabel")
    stored = nibabel.squeeze_image(nibabel.load(path, mmap=False))
    if len(stored.shape) != 3:
        raise ValueError(f"it has the shape {stored.shape}; save one three-dimensional volume in each file")
    check_pixels(1, *stored.shape)
    volume = nibabel.as_closest_canonical(stored)  # its axes now run to the right, the front and the top
    spacing = nibabel.affines.voxel_sizes(volume.affine)
    extent = spacing * volume.shape
    across = int(extent.argmin()) if SLAB * extent.min() < np.median(extent) else 2
    columns, rows = (axis for axis in range(3) if axis != across)
    # As radiologists look at them: the front or the top above, and the patient's right or front on the left.
    frames = volume.get_fdata(dtype=np.float32).transpose(across, rows, columns)[:, ::-1, ::-1]
    return Scan(frames, "NIfTI", spacing[rows] / spacing[columns], affine=volume.affine)

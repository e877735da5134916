"""DICOM files, and the volumes that nibabel reads."""

import importlib
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from btlib.readers.identities import is_placeholder
from btlib.readers.scan import NotAScan, Scan, check_pixels
from btlib.storage import digest

SLAB = 4  # a volume this many times thinner than it is wide has too few slices to be cut any other way


class ExtraMissing(ImportError):
    """A reader's library is not installed."""


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ExtraMissing(
            f'DICOM and NIfTI files need {name}. In the course\'s folder, run: pip install ".[medical]"'
        ) from error


def read_dicom(path: Path, is_mask: bool = False) -> Scan:
    pydicom = _library("pydicom")
    with warnings.catch_warnings(action="ignore"):  # they quote the header, names included
        header = pydicom.dcmread(path, force=True, defer_size="1 MB")
        _check_kind(header, is_mask)
        count = int(header.get("NumberOfFrames") or 1)
        check_pixels([(header.Rows, header.Columns)], count)
        if "TransferSyntaxUID" not in header.file_meta:
            header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        frames = _greys(header, count, pydicom.pixels)
        spacing = _of_frame(header, 0, "PixelMeasuresSequence").get("PixelSpacing")
        height, width = spacing or header.get("PixelAspectRatio") or (1, 1)
        aspect = float(height) / float(width) if height and width else 1.0
        uids = {"series": header.get("SeriesInstanceUID"), "study": header.get("StudyInstanceUID")}
        signs = {"header": _patient(header)} | {kind: digest(str(uid))[:12] for kind, uid in uids.items() if uid}
        return Scan(frames, "DICOM", aspect, signs, [_position(header, index) for index in range(count)])


def _check_kind(header: Any, is_mask: bool) -> None:
    kind = header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")
    name, marks = getattr(kind, "keyword", ""), str(header.get("ImageType", ""))
    has_pixels = any(key in header for key in ("PixelData", "FloatPixelData", "DoubleFloatPixelData"))
    if not has_pixels and (not kind or ("Image" in name and "Rows" in header)):
        raise ValueError("it holds no DICOM image, and may be cut short")
    if not has_pixels:
        raise NotAScan("DICOM with no picture")
    is_derived = header.get("Modality") in ("SEG", "RTDOSE") or "SCREEN SAVE" in marks or (name and "Image" not in name)
    if is_derived and not is_mask:
        raise NotAScan("a DICOM segmentation, dose or other derived object")
    if "MOSAIC" in marks:
        raise ValueError("it is a mosaic of many slices; convert it to NIfTI, for example with dcm2niix")


def _greys(header: Any, count: int, pixels: Any) -> np.ndarray:
    stored = header.pixel_array
    if header.PhotometricInterpretation == "PALETTE COLOR":
        stored = pixels.apply_color_lut(stored, header)
    stored = stored.reshape(count, header.Rows, header.Columns, -1)
    if not header.PhotometricInterpretation.startswith("MONOCHROME"):
        return stored[..., :3].mean(axis=-1, dtype=np.float32)
    frames = np.empty(stored.shape[:3], np.float32)
    for index, frame in enumerate(stored[..., 0]):
        frames[index] = pixels.apply_modality_lut(frame, _of_frame(header, index, "PixelValueTransformationSequence"))
    if (padding := header.get("PixelPaddingValue")) is not None:
        low, high = np.sort(np.array([padding, header.get("PixelPaddingRangeLimit", padding)]).astype(stored.dtype))
        frames[(low <= stored[..., 0]) & (stored[..., 0] <= high)] = np.nan
    return np.nanmax(frames) - frames if header.PhotometricInterpretation == "MONOCHROME1" else frames


def _of_frame(header: Any, index: int, sequence: str) -> Any:
    """A frame's own settings, or else those that all frames share, or else the header's."""
    own, shared = (header.get(f"{kind}FunctionalGroupsSequence") or [] for kind in ("PerFrame", "Shared"))
    return next((group[sequence][0] for group in [*own[index : index + 1], *shared] if group.get(sequence)), header)


def _patient(header: Any) -> str:
    """The patient's ID. It is a digest if it spells out the name or birth date, or if only those are given."""
    identifier, name, born = (str(header.get(f"Patient{key}") or "").strip() for key in ("ID", "Name", "BirthDate"))
    private = [*re.findall(r"[^\W\d_]{2,}", name), born[2:], born[6:] + born[4:6] + born[2:4]]
    if is_placeholder(identifier):
        return identifier if is_placeholder(name) else f"patient-{int(digest(name + born)[:12], 16)}"
    if any(part and part.casefold() in identifier.casefold() for part in private):
        return f"patient-{int(digest(identifier.casefold())[:12], 16)}"
    return identifier


def _position(header: Any, index: int) -> float:
    """Rises to the right, the front or the top, whichever way the series was cut, as NIfTI's slices do."""
    corner = _of_frame(header, index, "PlanePositionSequence").get("ImagePositionPatient")
    axes = _of_frame(header, index, "PlaneOrientationSequence").get("ImageOrientationPatient")
    if not (corner and axes):
        return float(header.get("InstanceNumber") or 0)
    normal = np.cross(*np.array(axes, float).reshape(2, 3))
    main = abs(normal).argmax()
    return float(np.array(corner, float) @ normal * np.sign(normal[main]) * (-1, -1, 1)[main])


def read_volume(path: Path, is_mask: bool = False) -> Scan:
    nibabel = _library("nibabel")
    stored = nibabel.load(path, mmap=False)
    check_pixels([list(map(int, stored.shape))])
    if np.prod(stored.shape[3:]) > 1 or stored.get_data_dtype().kind == "c":
        raise ValueError(f"it holds {stored.shape} of {stored.get_data_dtype()}; save one real volume in each file")
    values = np.asarray(stored.dataobj).reshape((*stored.shape, 1)[:3])
    if values.dtype.names:  # red, green and blue
        values = structured_to_unstructured(values)[..., :3].mean(axis=-1)
    # Its axes will run to the right, the front and the top.
    volume = nibabel.as_closest_canonical(nibabel.Nifti1Image(values.astype(np.float32), stored.affine))
    spacing = nibabel.affines.voxel_sizes(volume.affine)
    extent = spacing * volume.shape
    across = int(extent.argmin()) if SLAB * extent.min() < np.median(extent) else 2
    columns, rows = (axis for axis in range(3) if axis != across)
    # As radiologists look at them: the front or the top above, and the patient's right or front on the left.
    frames = np.asarray(volume.dataobj).transpose(across, rows, columns)[:, ::-1, ::-1]
    return Scan(frames, "NIfTI", spacing[rows] / spacing[columns], affine=volume.affine)

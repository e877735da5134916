"""Small files in the formats that users bring."""

import nibabel
import numpy as np
import pandas as pd
import pydicom
from PIL import Image
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

NAME, BORN = "Quillfeather^Zebulon", "19610417"
DISC = np.hypot(*np.ogrid[-12:20, -14:18]) < 7


def picture(seed, side=96):
    coarse = np.random.default_rng(seed).integers(0, 256, (8, 8), dtype=np.uint8)
    return Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC)


def pixels(seed, side=32):
    return np.array(picture(seed, side))


def save(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def tree(root, *names):
    for seed, name in enumerate(names):
        save(root / name, picture(seed))
    return root


def write_table(path, **columns):
    pd.DataFrame(columns).to_csv(path, index=False, encoding="utf-8")
    return path


def write_dicom(path, frames, patient="P1", height=0, compress=None, photometric="MONOCHROME2", **tags):
    header = pydicom.Dataset()
    header.SOPClassUID, header.SOPInstanceUID = MRImageStorage, generate_uid(entropy_srcs=[str(path)])
    header.PatientID, header.PatientName, header.PatientBirthDate = patient, NAME, BORN
    header.SeriesInstanceUID = generate_uid(entropy_srcs=[patient])
    header.ImagePositionPatient, header.ImageOrientationPatient = [0, 0, height], [1, 0, 0, 0, 1, 0]
    header.set_pixel_data(np.asarray(frames, np.uint16), photometric, 16)
    header.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    header.update(tags)
    if compress:
        header.compress(compress)
    path.parent.mkdir(parents=True, exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def write_nifti(path, axial, spacing=(1, 1, 1), stored_as="RAS"):
    """`axial` is (slices from below, rows from the front, columns from the patient's right), as one is viewed."""
    volume = nibabel.Nifti1Image(np.int16(axial)[:, ::-1, ::-1].T, np.diag([*spacing, 1.0]))
    turn = nibabel.orientations.ornt_transform(*map(nibabel.orientations.axcodes2ornt, ["RAS", stored_as]))
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.save(volume.as_reoriented(turn), path)
    return path


def assert_same_pictures(loaded, wanted, tolerance=1):
    wanted = np.asarray(wanted, float)
    wanted -= wanted.min(axis=(-2, -1), keepdims=True)
    wanted *= 255 / wanted.max(axis=(-2, -1), keepdims=True)
    assert loaded.shape == wanted.shape and abs(loaded - wanted).max() <= tolerance

"""DICOM and NIfTI."""

import re
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from pydicom.uid import RLELossless
from scans import BORN, NAME, assert_same_pictures, pixels, write_dicom, write_nifti
from sklearn.dummy import DummyClassifier

import btlib
from btlib.course.profiles import ROOT
from btlib.course.report import write_report
from btlib.data import for_task, load_unlabelled
from btlib.storage import cache_folder

STACK = np.array([pixels(seed) for seed in range(12)], int)


@pytest.mark.parametrize(
    ("stored", "options"),
    [
        (STACK[0], {}),
        (4095 - 16 * STACK[0], {"photometric": "MONOCHROME1"}),
        (255 - STACK[0], {"RescaleSlope": -2.5, "RescaleIntercept": 100}),
        (STACK[0], {"compress": RLELossless}),
    ],
)
def test_dicom_has_the_right_polarity_and_its_headers_patient(tmp_path, stored, options):
    write_dicom(tmp_path / "scans/glioma/IM0001", stored, "007", **options)
    data = btlib.load(tmp_path / "scans", 32)
    assert_same_pictures(data.images, STACK[:1])
    assert data.patients.tolist() == ["007"] and data.classes == ["glioma"]


def test_a_series_is_in_slice_order_whatever_its_files_are_called(tmp_path):
    for name, height in zip("abcd", [2, 0, 3, 1], strict=True):
        write_dicom(tmp_path / f"scans/glioma/{name}.dcm", STACK[height], height=height)
    write_dicom(tmp_path / "scans/other/frames.dcm", STACK[4:7], "P2")
    data = btlib.load(tmp_path / "scans", 32)
    assert_same_pictures(data.images, STACK[:7])
    assert data.groups.tolist() == ["P1"] * 4 + ["P2"] * 3
    assert np.array_equal(load_unlabelled([tmp_path / "scans"], 32).images, data.images)


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_names_and_birth_dates_reach_no_output_or_cache(tmp_path, capsys):
    for number, patient in enumerate(["A1", "", "QUILLFEATHER-Z", f"{BORN}-12"]):
        write_dicom(tmp_path / f"scans/{number % 2}/{number}.dcm", STACK[number], patient)
    data = btlib.load(shutil.make_archive(tmp_path / "export", "zip", tmp_path / "scans"), 32)
    audit, result = btlib.audit(data), btlib.evaluate(DummyClassifier(random_state=0), data, n_folds=2)
    report = write_report(tmp_path / "report.html", audit, {"model": result})
    print(audit, audit.slices.to_string(), result.predictions.to_string(), data.patients)
    files = [report, *cache_folder().rglob("*.*")]
    written = b"".join(file.read_bytes() for file in files).replace(b"\0", b"") + capsys.readouterr().out.encode()
    assert len(set(data.groups)) == 4 and len(files) > 1
    assert not any(secret.lower().encode() in written.lower() for secret in [*NAME.split("^"), BORN])


@pytest.mark.parametrize("stored_as", ["RAS", "LPS", "SAL", "PIR"])
def test_nifti_is_cut_axially_however_it_is_stored(tmp_path, stored_as):
    write_nifti(tmp_path / "scans/glioma/head.nii.gz", STACK, (1, 1, 2), stored_as)
    data = btlib.load(tmp_path / "scans", 32)
    assert_same_pictures(data.images, STACK)
    assert len(set(data.groups)) == 1


def test_voxels_and_pixels_that_are_not_square_keep_true_proportions(tmp_path):
    squashed = np.zeros((12, 16, 32))
    squashed[:, 4:12, 8:24] = 100
    files = [
        write_nifti(tmp_path / "head.nii", squashed, (1, 2, 2)),
        write_dicom(tmp_path / "head.dcm", squashed[0], PixelSpacing=[2, 1]),
    ]
    bright = load_unlabelled(files, 32).images > 127
    assert set(bright.any(axis=1).sum(axis=1)) == set(bright.any(axis=2).sum(axis=1)) == {16}


def exam(image, mask, seed):
    tumour = np.zeros_like(STACK)
    tumour[5:8, 4:9, 20:26] = [[[1]], [[2]], [[4]]]
    write_nifti(image, [pixels(100 * seed + level) for level in range(12)], (1, 1, 2), "LPS")
    write_nifti(mask, tumour, (1, 1, 2), "LPS")


def test_the_manuals_recipes_for_ucsf_pdgm_and_brats_metastases(tmp_path):
    for seed, name in enumerate(["0004", "0005", "0006", "0429", "0138", "0433_FU007d"]):
        stem = tmp_path / f"pdgm/UCSF-PDGM-{name}_nifti/UCSF-PDGM-{name}"
        exam(stem.with_name(f"{stem.name}_T1c.nii.gz"), stem.with_name(f"{stem.name}_tumor_segmentation.nii.gz"), seed)
    for seed, name in enumerate(["00002-000", "00002-001", "00003-000"], start=10):
        stem = tmp_path / f"met/BraTS-MET-{name}/BraTS-MET-{name}"
        exam(stem.with_name(f"{stem.name}-t1c.nii.gz"), stem.with_name(f"{stem.name}-seg.nii.gz"), seed)
    grades = "ID,WHO CNS Grade\n" + "".join(
        f"UCSF-PDGM-{row}\n" for row in ["004,2", "005,3", "006,4", "007,4", "429,4", "138,4", "0433_FU007d,4"]
    )
    (tmp_path / "grades.csv").write_text(grades, encoding="utf-8")
    manual = {}
    for snippet in re.findall(r"```python\n(.*?)```", (ROOT / "docs/volumes.md").read_text("utf-8"), re.DOTALL):
        exec(snippet, manual)
    rows = [*manual["gliomas"](tmp_path / "pdgm", tmp_path / "grades.csv"), *manual["metastases"](tmp_path / "met")]
    pd.DataFrame(rows).to_csv(tmp_path / "manifest.csv", index=False)
    data = btlib.load(tmp_path / "manifest.csv", 32)
    assert data.counts()[["slices", "groups"]].T.to_dict("list") == {"glioma": [18, 5], "metastasis": [9, 2]}
    assert for_task(data, "grade").counts()["groups"].to_dict() == {"II": 1, "III": 1, "IV": 3}
    assert_same_pictures(data.images[:3], [pixels(level) for level in (5, 6, 7)])
    assert data.masks[:, 4:9, 20:26].all() and data.masks.sum() == 30 * len(data)


def test_a_mask_from_another_space_is_refused(tmp_path):
    write_nifti(tmp_path / "a/head.nii", STACK, (1, 1, 2))
    write_nifti(tmp_path / "a/head_mask.nii", STACK > 99, (1, 1, 3))
    with pytest.raises(ValueError, match="different affines"):
        btlib.load(tmp_path / "a")


@pytest.mark.parametrize("library", ["pydicom", "nibabel"])
def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch, library):
    write_dicom(tmp_path / "a/1.dcm", STACK[0])
    write_nifti(tmp_path / "a/2.nii", STACK)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(ImportError, match=rf'need {library}.*pip install "\.\[medical\]"'):
        btlib.load(tmp_path / "a")


def test_real_files_agree_across_formats(real_data):
    def read(name):
        return load_unlabelled([real_data / "originals" / name], 64)

    assert_same_pictures(read("dicom/sagittal-phantom").images, read("nifti/sagittal-phantom.nii").images)
    plain, *compressed = read("dicom/multi-frame").images.reshape(3, 10, 64, 64)
    assert all(np.array_equal(plain, other) for other in compressed)
    for name, fewest in {"dicom/t1-series": 6, "nifti/chris_PD.nii.gz": 30}.items():
        assert len(data := read(name)) >= fewest and len(set(data.groups)) == 1

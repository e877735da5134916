"""Rule 3: every sign of one person joins groups."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scans import DISC, picture, pixels, save, tree, write_dicom, write_nifti, write_table
from sklearn.dummy import DummyClassifier

import btlib


def grouping(source):
    """Each slice's group as a digit, counted in order of appearance."""
    data = source if isinstance(source, btlib.Dataset) else btlib.load(source, 8)
    return "".join(map(str, pd.factorize(data.groups)[0]))


def listed(root, **columns):
    count = len(next(iter(columns.values())))
    names = [f"{number}.png" for number in range(count)]
    return write_table(tree(root, *names) / "manifest.csv", **{"image": names, "label": ["a"] * count} | columns)


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ("no/patient_01/0 no/patient_02/0 yes/Patient_01/1 yes/patient_02/1", "0101"),
        ("a/BraTS-00001-000/x a/BraTS-00001-001/x a/BraTS-00002-000/x a/BraTS-00002-001/x", "0011"),
        ("a/P1_visit1/x a/P1_visit2/x a/P2_visit1/x", "001"),
        ("a/site1_001/x a/site1_002/x a/site1_003/x", "012"),
        ("a/subject3_z1 a/subject4_z1 b/Subject-3_z2", "010"),
        ("a/k7_flair a/k7_t1c a/k8_t1c", "001"),
        ("a/S1 a/aug_S1_0_1000 a/aug_S1_0_1037 a/aug_S2_0_1000", "0001"),
        ("a/x_jpg.rf.0a1b a/x_jpg.rf.9f3c a/y_jpg.rf.77aa", "001"),
        ("a/1 a/1_rot90 a/2 b/1_flipped", "0012"),
        ("Testing/a/1 Training/a/1", "01"),
    ],
)
def test_names_of_folders_and_files(tmp_path, names, groups):
    assert grouping(tree(tmp_path / "scans", *(f"{name}.png" for name in names.split()))) == groups


def test_ids_are_one_patient_whatever_their_case_or_spreadsheet_form(tmp_path):
    data = btlib.load(listed(tmp_path, patient=["P01", "p01", "101", "101.0", "007", "7"]))
    assert grouping(data) == "001123" and data.patients.tolist() == ["P01", "P01", "101", "101", "007", "7"]


def test_a_placeholder_in_a_manifest_is_no_id(tmp_path):
    with pytest.warns(UserWarning, match="placeholder 'unknown'"):
        data = btlib.load(listed(tmp_path, patient=["P1", "unknown", "unknown"]))
    assert grouping(data) == "012" and data.patients.tolist() == ["P1", "", ""]


def test_a_column_that_may_hold_patients_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"'brats21id'.*call it 'patient'"):
        btlib.load(listed(tmp_path, BraTS21ID=["00001", "00001", "00002"]))
    assert grouping(listed(tmp_path, id=[1, 2, 3], class_id=[0, 0, 1])) == "012"


@pytest.mark.parametrize("names", [("x{}_t1", "x{}_other", "x{}_seg"), ("B-{}-t1c", "B-{}-t2f", "B-{}-seg")])
def test_sequences_that_share_a_mask_are_one_person(tmp_path, names):
    for number in (1, 2):
        *scans, mask = (tmp_path / "a" / f"{name.format(number)}.nii.gz" for name in names)
        write_nifti(mask, [DISC * (level == 5) for level in range(12)])
        for seed, file in enumerate(scans):
            write_nifti(file, [pixels(10 * number + seed)] * 12)
    data = btlib.load(tmp_path / "a", 32)
    assert grouping(data) == "0011" and (data.masks == DISC).all()


@pytest.mark.parametrize("patient", ["Anonymous", "K-0815"])
def test_a_placeholder_in_every_header_is_no_id(tmp_path, patient):
    for number, label in enumerate("aabb"):
        file = tmp_path / f"scans/{label}/case{number}/1.dcm"
        write_dicom(file, pixels(number), patient, PatientName="", SeriesInstanceUID=f"1.2.{number}")
    with pytest.warns(UserWarning, match=f"placeholder '{patient}'"):
        data = btlib.load(tmp_path / "scans")
    assert grouping(data) == "0123" and data.patients is None


def test_a_study_is_no_patient_and_a_folder_joins_two_of_them(tmp_path):
    for number, folder in enumerate(["p1/first", "p1/second", "p2/first"]):
        uids = {"StudyInstanceUID": f"1.2.{number}", "SeriesInstanceUID": f"1.3.{number}"}
        write_dicom(tmp_path / f"scans/a/{folder}/1.dcm", pixels(number), "", PatientName="", **uids)
    write_dicom(tmp_path / "scans/b/1.dcm", pixels(9), "", PatientName="")
    data = btlib.load(tmp_path / "scans")
    assert grouping(data) == "0012" and data.patients is None


def test_no_sign_overrides_another(tmp_path):
    for number, patient in enumerate(["H1", "H1", "H2", "H3"]):
        write_dicom(tmp_path / f"{number}.dcm", pixels(number), patient)
    files = [f"{number}.dcm" for number in range(4)]
    assert grouping(write_table(tmp_path / "list.csv", image=files, label=list("aaab"), patient=list("ABBC"))) == "0001"


def test_suspected_copies_make_the_leak_unknown(tmp_path):
    names = [f"{number}.png" for number in range(4)] + ["augmented/new.png"]
    table = write_table(tree(tmp_path, *names) / "list.csv", image=names, label=list("aabbb"), patient=list("ABCDE"))
    with pytest.warns(UserWarning, match="augmented copy"):
        data = btlib.load(table, 8)
    assert "perhaps an augmented copy" in repr(btlib.audit(data))
    assert np.isnan(btlib.evaluate(DummyClassifier(), data, n_folds=2).leak)


def test_flipped_copies_across_a_split_are_all_found(tmp_path):
    for number, flip in enumerate(Image.Transpose):
        save(tmp_path / f"scans/Training/a/{number}.png", picture(number))
        save(tmp_path / f"scans/Testing/a/{number + 50}.png", picture(number).transpose(flip))
    assert grouping(tmp_path / "scans") == "0123456" * 2 and len(btlib.audit(tmp_path / "scans").across_split) == 7


@settings(max_examples=10)
@given(st.data())
def test_renaming_and_re_encoding_change_no_group(tmp_path_factory, draws):
    seeds = draws.draw(st.lists(st.integers(0, 5), min_size=2, max_size=8))  # a repeated seed is a copy
    folders = draws.draw(st.lists(st.sampled_from(["", "p1", "p2"]), min_size=len(seeds), max_size=len(seeds)))

    def groups_when_saved_anew():
        root = tree(tmp_path_factory.mktemp("scans"), "z/other.png")
        picture(99).save(root / "z/other.png")
        names = draws.draw(st.permutations(range(len(seeds))))
        endings = st.sampled_from([".png", ".jpg", ".tif", ".bmp", ".webp"])
        files = [
            f"a/{folder}/{name}{draws.draw(endings)}".replace("//", "/")
            for folder, name in zip(folders, names, strict=True)
        ]
        for file, seed in zip(files, seeds, strict=True):
            save(root / file, picture(seed, draws.draw(st.sampled_from([96, 150]))), quality=90)
        data = btlib.load(root, 8)
        return grouping(data[[data.names().index(file) for file in files]])

    assert groups_when_saved_anew() == groups_when_saved_anew()

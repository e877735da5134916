"""Rules 1, 2 and 6: every file is accounted for, only scans become slices, and size is judged by the header."""

import gzip
import tracemalloc
import warnings

import nibabel
import numpy as np
import openpyxl
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from scans import DISC, picture, pixels, save, tree, write_dicom, write_nifti, write_table

import btlib
from btlib.data import load_unlabelled


def passed_over(data):
    return {note.file: note.reason for note in data.notes if note.passed_over}


def volume(seed):
    return [pixels(100 * seed + level) for level in range(12)]


def write_text(path, seed):
    path.write_text(f"note {seed}", encoding="utf-8")


WRITERS = {  # the ending of a file's name, how to write it, and whether it is a scan
    ".png": (lambda path, seed: picture(seed, 32).save(path), True),
    ".JPG": (lambda path, seed: picture(seed, 32).save(path), True),
    ".pgm": (lambda path, seed: picture(seed, 32).save(path), True),
    "": (lambda path, seed: picture(seed, 32).save(path, "PNG"), True),
    ".dcm": (lambda path, seed: write_dicom(path, pixels(seed), f"P{seed}"), True),
    ".nii.gz": (lambda path, seed: write_nifti(path, volume(seed)), True),
    "-drawing.png": (lambda path, seed: Image.fromarray(DISC).save(path), False),
    "-dose.dcm": (lambda path, seed: write_dicom(path, pixels(seed), SOPClassUID=uid.RTDoseStorage), False),
    ".txt": (write_text, False),
    ".npy": (lambda path, seed: np.save(path, pixels(seed)), False),
}


@settings(max_examples=12)
@given(st.lists(st.tuples(st.sampled_from(list(WRITERS)), st.sampled_from("ab"), st.booleans()), max_size=10))
def test_every_file_is_a_slice_or_a_mask_or_has_a_reason(tmp_path_factory, files):
    root = tree(tmp_path_factory.mktemp("scans"), "a/first.png", "b/first.png")
    scans = {"a/first.png", "b/first.png"}
    for seed, (ending, label, has_extras) in enumerate(files, start=2):
        write, is_scan = WRITERS[ending]
        write(root / label / f"{seed}{ending}", seed)
        scans |= {f"{label}/{seed}{ending}"} if is_scan else set()
        if has_extras:
            write_text(root / label / f"._{seed}{ending}", seed)
            Image.fromarray(DISC).save(root / label / f"{seed}_mask.png") if ending == ".png" else None
    with warnings.catch_warnings(action="ignore"):
        data = btlib.load(root, 8)
    slices, masks, others = set(data.origins["file"]), set(data.origins["mask"]) - {""}, set(passed_over(data))
    everything = [file.relative_to(root).as_posix() for file in root.rglob("*") if file.is_file()]
    assert slices == scans and sorted([*slices, *masks, *others]) == sorted(everything)


def test_load_and_predict_count_what_they_pass_over_also_from_the_cache(tmp_path, capsys):
    root = tree(tmp_path / "scans", "a/1.png", "b/2.png")
    for name in ("README.md", "a/notes.txt", ".DS_Store"):
        write_text(root / name, 0)
    for read in (btlib.load, btlib.load, lambda path, size: load_unlabelled([path], size)):
        read(root, 8)
        assert capsys.readouterr().out == "Passed over 3 files: hidden (1); no picture (2).\n"


def test_scans_that_a_manifest_leaves_out_are_counted(tmp_path):
    root = tree(tmp_path / "scans", "1.png", "2.png")
    write_table(root / "manifest.csv", image=["./1.png"], label=["a"])
    assert list(passed_over(btlib.load(root))) == ["2.png"]


def test_what_may_hold_a_scan_is_read_or_named(tmp_path):
    root = tree(tmp_path / "scans", "a/1.pgm", "a/2.jp2", "a/brain_seg.png")
    picture(5, 16).save(root / "a/pages.tif", save_all=True, append_images=[picture(6), picture(7)])
    nibabel.save(nibabel.Nifti1Pair(np.int16(volume(1)).T, np.eye(4)), root / "a/pair.img")
    assert len(btlib.load(root, 8)) == 3 + 3 + 12
    (root / "a/more.zip").write_bytes(b"PK")
    with pytest.warns(UserWarning, match=r"may hold scans.*a/more\.zip"):
        btlib.load(root, 8)
    (root / "a/head.nrrd").write_bytes(b"NRRD0004")
    with pytest.raises(ValueError, match=r"a/head\.nrrd.*convert it"):
        btlib.load(root, 8)


def test_dicom_with_no_preamble_and_no_suffix_is_read(tmp_path):
    for number in range(2):
        file = write_dicom(tmp_path / f"scans/a/IM{number}", pixels(number), f"P{number}")
    bare = pydicom.Dataset(dict(pydicom.dcmread(file).items()))
    bare.save_as(file, implicit_vr=True, little_endian=True)
    assert b"DICM" not in file.read_bytes() and btlib.load(tmp_path / "scans").patients.tolist() == ["P0", "P1"]


def test_only_the_scans_on_a_hospitals_disc_become_slices(tmp_path):
    for number, label in enumerate("ab"):
        disc = tmp_path / "scans" / label / f"disc{number}"
        write_dicom(disc / "DICOM/IM0", pixels(number), f"P{number}")
        write_dicom(disc / "DICOM/IM1", [DISC] * 3, f"P{number}", SOPClassUID=uid.SegmentationStorage)
        write_dicom(disc / "DICOM/IM2", pixels(9), f"P{number}", SOPClassUID=uid.RTDoseStorage)
        outline = pydicom.dcmread(write_dicom(disc / "DICOM/IM3", DISC, SOPClassUID=uid.RTStructureSetStorage))
        del outline.PixelData, outline.Rows
        outline.save_as(disc / "DICOM/IM3")
        save(disc / "VIEWER/splash.jpg", picture(50))
    save(tmp_path / "scans/hospital.png", Image.fromarray(DISC))
    data = btlib.load(tmp_path / "scans")
    assert data.names() == ["a/disc0/DICOM/IM0", "b/disc1/DICOM/IM0"] and data.knows_patients
    assert len(passed_over(data)) == 9


@pytest.mark.parametrize("name", ["7.png", "7.jpg", "7.nii"])
def test_a_label_map_is_known_by_its_content_unless_a_manifest_lists_it(tmp_path, name):
    root = tree(tmp_path / "scans", "a/1.png")
    if name.endswith(".nii"):
        write_nifti(root / "a" / name, [DISC * level for level in range(12)])
    else:
        save(root / "a" / name, Image.fromarray(DISC).convert("L"))
    assert passed_over(btlib.load(root)) == {f"a/{name}": "a mask, label map or logo"}
    assert len(btlib.load(write_table(tmp_path / "list.csv", image=[f"scans/a/{name}"], label=["a"])))


@pytest.mark.parametrize("pattern", ["{kind}/{label}/{number}.png", "{label}/{kind}/{number}.png"])
def test_folders_of_images_and_masks_are_paired(tmp_path, pattern):
    for number, label in enumerate("aabb"):
        save(tmp_path / "scans" / pattern.format(kind="images", label=label, number=number), picture(number, 32))
        save(tmp_path / "scans" / pattern.format(kind="masks", label=label, number=number), Image.fromarray(DISC))
    data = btlib.load(tmp_path / "scans", 32)
    assert data.labels.tolist() == list("aabb") and (data.masks == DISC).all() and len(set(data.groups)) == 4


@pytest.mark.parametrize(
    "names",
    [["train/images/1.jpg", "valid/images/2.jpg"], ["export/train/1.jpg", "export/test/2.jpg"], ["images/1.png"]],
)
def test_a_layout_without_classes_is_refused_by_name(tmp_path, names):
    with pytest.raises(ValueError, match=r"no class folders.*images beside masks, a detection export"):
        btlib.load(tree(tmp_path / "export", *names))


def test_folders_that_are_no_class_are_named_and_left_out(tmp_path):
    root = tree(tmp_path / "scans", "no/1.jpg", "yes/2.jpg", "pred/3.jpg", "Mask-RCNN/TRAIN/4.jpg")
    with pytest.warns(UserWarning) as caught:
        assert btlib.load(root).classes == ["no", "yes"]
    assert all(name in "".join(str(each.message) for each in caught) for name in ("pred/3.jpg", "TRAIN/4.jpg"))


def test_a_publishers_manifest_gets_advice_that_works(tmp_path):
    root = tree(tmp_path / "download", "scans/a/1.jpg", "scans/b/2.jpg")
    write_table(root / "manifest.csv", file=["scans/a/1.jpg", "scans/b/2.jpg"], kind=["a", "b"])
    with pytest.raises(ValueError, match="load the folder that holds the class folders"):
        btlib.load(root)
    assert btlib.load(root / "scans").classes == ["a", "b"]


def test_a_stray_cell_far_down_a_workbook_costs_no_memory(tmp_path):
    tree(tmp_path, "1.png")
    book = openpyxl.Workbook()
    for row in (["image", "label"], ["1.png", "a"]):
        book.active.append(row)
    book.active["Z200000"].number_format = "0.0"
    book.save(tmp_path / "list.xlsx")
    tracemalloc.start()
    count, peak = len(btlib.load(tmp_path / "list.xlsx")), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1 and peak < 50e6


def test_volumes_past_the_limit_are_refused_before_any_pixel_is_read(tmp_path, monkeypatch):
    header = nibabel.Nifti1Header()
    header.set_data_shape((1500, 1500, 1500, 1))
    save(tmp_path / "a/pages.tif", picture(0), save_all=True, append_images=[picture(1)] * 2)
    (tmp_path / "a/head.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    write_dicom(tmp_path / "a/frames.dcm", pixels(0), NumberOfFrames=10**6)
    monkeypatch.setattr("btlib.readers.scan.MOST_PIXELS", 2 * 96**2)
    monkeypatch.setattr("PIL.TiffImagePlugin.TiffImageFile.load", None)
    with pytest.raises(ValueError, match=r"(?s)frames.*limit.*head.*limit.*pages.*limit"):
        btlib.load(tmp_path / "a")

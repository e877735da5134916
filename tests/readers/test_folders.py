"""Pictures, class folders, zips and workbooks, as people really save them."""

import shutil
import struct
import zipfile
import zlib

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image
from scans import assert_same_pictures, picture, pixels, save, tree

import btlib
from btlib import archives
from btlib.data import load_unlabelled
from btlib.evaluation import folds

GREY = pixels(0)
SIDEWAYS = Image.Exif()
SIDEWAYS[0x0112] = 6
INDEXED = Image.fromarray(255 - GREY)
INDEXED.putpalette(np.arange(256)[::-1].repeat(3).tolist())
TWINS = {
    "12-bit.png": (Image.fromarray(GREY.astype(np.uint16) * 16), {}),
    "16-bit.tif": (Image.fromarray(GREY.astype(np.uint16) * 257), {}),
    "float.tiff": (Image.fromarray(GREY.astype(np.float32) / 255 - 0.5), {}),
    "rgb.PNG": (Image.fromarray(GREY).convert("RGB"), {}),
    "rgba.png": (Image.fromarray(GREY).convert("RGBA"), {}),
    "alpha.png": (Image.fromarray(GREY).convert("LA"), {}),
    "palette.png": (INDEXED, {}),
    "cmyk.tif": (Image.fromarray(GREY).convert("CMYK"), {}),
    "turned.JPG": (Image.fromarray(np.rot90(GREY)), {"exif": SIDEWAYS, "quality": 100}),
    "really a png.jpg": (Image.fromarray(GREY), {"format": "PNG"}),
}
LITTER = [".DS_Store", "a/Thumbs.db", "a/._0.jpg", "__MACOSX/a/0.png", ".ipynb_checkpoints/0.png", "README.md"]


@pytest.mark.parametrize("name", TWINS)
def test_a_picture_reads_as_its_grey_twin_to_train_and_to_predict(name, tmp_path):
    file = save(tmp_path / "scans/glioma" / name, TWINS[name][0], **TWINS[name][1])
    for data in (btlib.load(tmp_path / "scans", 32), load_unlabelled([file], 32)):
        assert_same_pictures(data.images, [GREY], tolerance=3)


def test_litter_is_neither_a_class_nor_an_error(tmp_path):
    root = tree(tmp_path / "scans", "a/0.png", "b/1.png")
    for name in LITTER:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"junk")
    assert btlib.load(root).labels.tolist() == ["a", "b"]


def test_the_classes_lie_below_a_supplied_split_and_wrapping_folders(tmp_path):
    names = [f"brains/v2/{part}/{name}/0.png" for part in ("Testing", "Training") for name in ("Glioma", "é & co")]
    root = tree(tmp_path / "scans", *names)
    (root / "brains/v2/Training/Glioma").rename(root / "brains/v2/Training/glioma")
    data, zipped = btlib.load(root), btlib.load(shutil.make_archive(tmp_path / "my scans", "zip", root))
    assert data.labels.tolist() == zipped.labels.tolist() == ["Glioma", "é & co"] * 2
    assert np.array_equal(data.images, zipped.images) and np.array_equal(data.groups, zipped.groups)
    assert data.origins["part"].tolist() == ["Testing"] * 2 + ["Training"] * 2


@settings(max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("abXé 1=&$'-", min_size=1, max_size=5).map("c{}c".format), min_size=1, unique_by=str.casefold))
def test_any_class_names_come_back_as_they_are(tmp_path_factory, names):
    root = tree(tmp_path_factory.mktemp("scans"), *(f"{name}/0.png" for name in names))
    assert btlib.load(root, 8).classes == sorted(names)


def test_a_folder_inside_a_class_stays_in_one_fold_unless_it_could_be_the_class(tmp_path):
    data = btlib.load(tree(tmp_path / "one", "glioma/p1/a.png", "glioma/p1/b.png", "glioma/p2/a.png", "normal/b.png"))
    assert data.classes == ["glioma", "normal"] and len(set(data.groups)) == 3 and data.groups[0] == data.groups[1]
    with pytest.raises(ValueError, match="either level could be the class"):
        btlib.load(tree(tmp_path / "two", "axial/glioma/a.png", "coronal/glioma/a.png"))
    with pytest.raises(ValueError, match="has images but is not a class folder"):
        btlib.load(tree(tmp_path / "three", "glioma/a.png", "normal/a.png", "stray.png"))


def test_a_mask_beside_its_picture_is_no_sample(tmp_path):
    root = tree(tmp_path / "scans", "a/1.tif", "b/2.tif")
    save(root / "a/1_mask.tif", Image.fromarray(np.uint8(pixels(9, 96) > 128)))
    data = btlib.load(root, 96)
    assert len(data) == 2 and np.array_equal(data.masks[0], pixels(9, 96) > 128) and not data.masks[1].any()


@pytest.mark.parametrize("zipped", [False, True])
def test_every_broken_file_in_a_folder_is_named(tmp_path, zipped):
    root = tree(tmp_path / "scans", "a/1.png", "a/2.jpg", "b/3.png", "b/4.png")
    (root / "a/2.jpg").write_bytes((root / "a/2.jpg").read_bytes()[:700])
    (root / "b/4.png").write_bytes(b"")
    with pytest.raises(ValueError, match=r"(?s)a/2\.jpg.*b/4\.png"):
        btlib.load(shutil.make_archive(root, "zip", root) if zipped else root)


def test_a_workbook_reads_as_the_clean_manifest(tmp_path):
    tree(tmp_path, *(f"scans/{number}.png" for number in range(4)))
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    patients, labels = ["007", 7, "NA", 42], ["glioma", "Glioma ", "None", "None"]
    for row in [["My scans"], [], ["Image", "LABEL", "Patient", "Fold"]]:
        sheet.append(row)
    for number in range(4):
        sheet.append([f"scans\\{number}.png", labels[number], patients[number], 1.0])
    sheet["C7"].number_format = "0000"
    book.save(tmp_path / "list.xlsx")
    data = btlib.load(tmp_path / "list.xlsx")
    assert data.patients.tolist() == ["007", "7", "NA", "0042"] and data.classes == ["None", "glioma"]
    sheet["B5"] = None
    book.save(tmp_path / "list.xlsx")
    with pytest.raises(ValueError, match="row 5: the label cell is empty"):
        btlib.load(tmp_path / "list.xlsx")


def test_data_that_cannot_be_split_load_and_then_say_why(tmp_path):
    root = tree(tmp_path / "scans", *(f"common/{number}.png" for number in range(5)), "rare/1.png", "rare/2.png")
    with pytest.raises(ValueError, match="'rare' has 2"):
        folds(btlib.load(root))
    with pytest.raises(ValueError, match=r"at least two classes.*'common' has 5"):
        folds(btlib.load(root / "common"))


@pytest.mark.parametrize("name", ["../out.png", "a/../../out.png", "..\\out.png", "/out.png", "C:/out.png"])
def test_a_zip_whose_paths_escape_is_refused(tmp_path, name):
    with zipfile.ZipFile(tmp_path / "scans.zip", "w") as archive:
        archive.writestr(name, b"")
    with pytest.raises(ValueError, match="leads out of its folder"):
        btlib.load(tmp_path / "scans.zip")


def test_input_past_a_limit_is_refused_by_its_header(tmp_path):
    with zipfile.ZipFile(tmp_path / "scans.zip", "w") as archive:
        archive.writestr("a/1.png", b"")
        archive.infolist()[0].file_size = archives.MOST_UNPACKED + 1
    with pytest.raises(ValueError, match="the limit is 20 GB"):
        btlib.load(tmp_path / "scans.zip")
    file = save(tmp_path / "wide/1.png", picture(0))
    header = b"IHDR" + struct.pack(">IIBBBBB", 12_000, 12_000, 8, 0, 0, 0, 0)
    file.write_bytes(file.read_bytes()[:12] + header + struct.pack(">I", zlib.crc32(header)) + file.read_bytes()[33:])
    with pytest.raises(ValueError, match=r"1\.png.*the limit is 9,000 a side"):
        btlib.load(file.parent)


def test_the_original_figshare_files_match_the_prepared_copy(real_data):
    originals, prepared = btlib.load(real_data / "originals/figshare", 64), btlib.load("figshare", 64)
    twins = prepared[[int(name.removesuffix(".mat")) - 1 for name in originals.names()]]
    assert_same_pictures(originals.images, twins.images, tolerance=4)
    assert originals.patients.tolist() == twins.patients.tolist() and originals.folds.tolist() == twins.folds.tolist()

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import btlib
from btlib.data import Dataset
from btlib.data.slices import Slice, assemble
from btlib.features import Thumbnails
from btlib.storage import atomic, cache_folder
from btlib.store import get_or_compute, key

CLEAN = "image,label,patient\nscans/0.png,glioma,007\nscans/1.png,glioma,7\nscans/2.png,None,NA\nscans/3.png,None,1E5\n"


@pytest.fixture
def manifest(tmp_path):
    (tmp_path / "scans").mkdir()
    for number, picture in enumerate(np.random.default_rng(0).integers(0, 256, (4, 8, 8), dtype=np.uint8)):
        Image.fromarray(picture).save(tmp_path / "scans" / f"{number}.png")

    def write(text, encoding="utf-8"):
        (tmp_path / "manifest.csv").write_bytes(text.encode(encoding))
        return tmp_path / "manifest.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t").replace("/", "\\"),
        "My scans, 2026\n\n" + CLEAN.replace("image,label", "Image, LABEL").replace("007\n", "007\n,,\n\n"),
        CLEAN.replace("glioma,7", "Glioma ,7"),
        CLEAN.replace("glioma,7", "ｇlioma,7"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(manifest, text):
    data = btlib.load(manifest(text), size=8)
    assert data.labels.tolist() == ["glioma", "glioma", "None", "None"]
    assert data.patients.tolist() == data.groups.tolist() == ["007", "7", "NA", "1E5"]
    assert data.masks is None and data.folds is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("glioma,7", "glioma,"), "row 3: the patient cell is empty"),
        (CLEAN.replace("None,NA", ",NA"), "row 4: the label cell is empty"),
        (CLEAN.replace("3.png", "9.png"), "row 5: there is no file scans/9.png"),
        (CLEAN.replace("patient", "Patient ID"), "call it 'patient'"),
        (CLEAN.replace("label", "kind"), "no header row"),
        ("image,label\n", "no slices"),
    ],
)
def test_a_faulty_manifest_is_refused_with_the_cause(manifest, text, message):
    with pytest.raises(ValueError, match=message):
        btlib.load(manifest(text))


def test_every_unreadable_image_is_named(manifest, tmp_path):
    (tmp_path / "scans/1.png").write_bytes(b"")
    (tmp_path / "scans/3.png").write_bytes((tmp_path / "scans/3.png").read_bytes()[:60])
    with pytest.raises(ValueError, match=r"(?s)1\.png.*3\.png"):
        btlib.load(manifest(CLEAN))


def test_a_second_load_reads_no_image_until_one_changes(manifest, tmp_path, monkeypatch):
    path = manifest(CLEAN)
    first = btlib.load(path, size=8)
    with monkeypatch.context() as patch:
        patch.setattr(Image, "open", None)
        assert np.array_equal(btlib.load(path, size=8).images, first.images)
    Image.fromarray(np.eye(8, dtype=np.uint8)).save(tmp_path / "scans/0.png")
    assert np.array_equal(btlib.load(path, size=8).images[0], 255 * np.eye(8))


def test_unknown_sources_and_sizes():
    with pytest.raises(FileNotFoundError, match="figshare"):
        btlib.load("figshar")
    with pytest.raises(ValueError, match="size"):
        btlib.load("phantom", size=0)


@given(arrays.arrays(np.int16, arrays.array_shapes(min_dims=2, max_dims=2, max_side=20)), st.integers(2, 30))
def test_any_slice_becomes_a_square_that_uses_the_whole_range(image, size):
    data = assemble("any", [Slice(image, "a", mask=image > 0)], size)
    assert data.images.shape == data.masks.shape == (1, size, size)
    assert data.images.min() == 0 and data.images.max() in (0, 255)
    assert data.masks.any() == (image > 0).any()


def test_a_wide_slice_is_padded():
    image = np.pad(np.full((2, 6), 9), 1)
    assert assemble("wide", [Slice(image, "a")], 8).images[0].nonzero()[0].tolist() == [3] * 6 + [4] * 6


def test_copies_join_patients_but_blank_slices_do_not():
    first, second = np.random.default_rng(0).integers(0, 255, (2, 32, 32))
    images = [first, first, 0 * first, 0 * first, second]
    slices = [Slice(image, "a", patient) for image, patient in zip(images, "BACDB", strict=True)]
    assert assemble("copies", slices, 8).groups.tolist() == list("AACDA")


def test_subsets_keep_every_field_in_step(bars):
    for selection in (bars.labels == "low", [5, 2], slice(3, 9), 7):
        subset, rows = bars[selection], np.atleast_1d(np.arange(120)[selection])
        assert np.array_equal(subset.masks, bars.masks[rows]) and np.array_equal(subset.groups, bars.groups[rows])
    with pytest.raises(ValueError, match="120 images but 3 labels"):
        Dataset("odd", bars.images, bars.labels[:3], bars.groups)


def test_phantoms_cover_irmaks_tasks(phantoms):
    assert phantoms.classes == ["glioma", "meningioma", "metastasis", "no tumour", "pituitary"]
    assert set(phantoms.grades[phantoms.labels == "glioma"]) == {"II", "III", "IV"}
    assert np.array_equal(phantoms.masks.any(axis=(1, 2)), phantoms.labels != "no tumour")


def test_phantoms_show_the_leak(phantoms):
    data = phantoms[np.isin(phantoms.labels, ["glioma", "meningioma", "pituitary"])]
    model = make_pipeline(Thumbnails(), KNeighborsClassifier(1))
    by_patient, by_slice = btlib.evaluate(model, data), btlib.evaluate(model, data, "slice")
    assert np.mean(data.labels == "glioma") < by_patient.interval[0]
    assert by_patient.accuracy < by_slice.accuracy - 0.2


def test_a_damaged_cache_entry_is_rebuilt():
    assert (
        get_or_compute("test", key("key"), lambda: "first")
        == get_or_compute("test", key("key"), lambda: "second")
        == "first"
    )
    (entry,) = (cache_folder() / "test").iterdir()
    entry.write_bytes(entry.read_bytes().replace(b"first", b"burst"))
    assert get_or_compute("test", key("key"), lambda: "third") == "third"


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic(tmp_path / "file") as draft:
        draft.write_bytes(b"ne")
        raise KeyboardInterrupt
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_loading_data_does_not_import_jax():
    code = "import btlib, sys; btlib.load; assert not {'jax', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_changed_pictures_keep_the_fingerprints_of_their_originals(bars):
    changed = bars.with_images(300.0 - bars.images)
    assert changed.images.dtype == np.uint8 and changed.images.max() == 255
    assert np.array_equal(changed.fingerprints(), bars.fingerprints())

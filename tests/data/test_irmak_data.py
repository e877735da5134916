import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from scans import picture, save

import btlib
from btlib.data import for_task
from btlib.data.tasks import TaskUnavailable
from btlib.storage import data_folder


@pytest.fixture
def kaggle(tmp_path, monkeypatch):
    """Stands in for kagglehub, which returns the folder that it has unpacked."""
    handles = []
    download = lambda handle: handles.append(handle) or str(tmp_path / "fetched")  # noqa: E731
    monkeypatch.setattr(sys.modules["kagglehub"], "dataset_download", download, raising=False)
    return tmp_path / "fetched", handles


def test_lgg_is_labelled_by_its_masks_and_read_once_though_stored_twice(kaggle):
    folder, handles = kaggle
    for number, patient in enumerate(["TCGA_CS_1", "TCGA_CS_2", "TCGA_CS_3"]):
        for level in (0, 1):
            stem = folder / "kaggle_3m" / f"{patient}_1997" / f"{patient}_1997_{level}"
            save(stem.with_suffix(".tif"), Image.merge("RGB", [picture(99), picture(2 * number + level), picture(98)]))
            save(stem.with_name(f"{stem.name}_mask.tif"), Image.new("L", (96, 96), 255 * level))
    grades = "Patient,neoplasm_histologic_grade\nTCGA_CS_1,1\nTCGA_CS_2,2\nTCGA_CS_3,\n"
    (folder / "kaggle_3m" / "data.csv").write_text(grades, encoding="utf-8")
    shutil.copytree(folder / "kaggle_3m", folder / "lgg-mri-segmentation" / "kaggle_3m")
    data = btlib.load("lgg", size=96)
    assert data.labels.tolist() == ["no tumour", "tumour"] * 3
    assert np.corrcoef(data.images[0].ravel(), np.ravel(picture(0)))[0, 1] > 0.999
    graded = for_task(btlib.load("lgg", size=8), "grade")
    assert list(zip(graded.patients, graded.labels, strict=True)) == [("TCGA_CS_1", "II"), ("TCGA_CS_2", "III")]
    assert handles == ["mateuszbuda/lgg-mri-segmentation"]


def test_sartaj_keeps_copies_together_and_knows_no_patients(kaggle):
    folder, _ = kaggle
    save(folder / "Testing/glioma_tumor/a.png", picture(0))
    save(folder / "Training/glioma_tumor/b.JPG", picture(0).resize((150, 150)))
    save(folder / "Training/glioma_tumor/c.jpg", picture(1))
    save(folder / "Training/no_tumor/d.jpg", picture(2))
    save(folder / "Training/.ipynb_checkpoints/e.jpg", picture(3))
    (folder / "Training/no_tumor/._d.jpg").write_bytes(b"junk")
    data = btlib.load("sartaj", size=100)
    assert data.labels.tolist() == ["glioma"] * 3 + ["no tumour"] and data.patients is None
    assert data.groups[0] == data.groups[1] and len(set(data.groups)) == 3
    assert "100 px (75% upsampled), patients unknown" in repr(data)


def test_a_failed_kaggle_download_says_where_to_put_the_files():
    with pytest.raises(OSError, match="unpack it into") as raised:
        btlib.load("sartaj")
    assert str(data_folder() / "sartaj") in str(raised.value) and not data_folder().exists()


def test_tasks_relabel_or_say_what_is_missing(phantoms, bars):
    assert for_task(phantoms, "detect").classes == ["no tumour", "tumour"]
    assert for_task(phantoms, "grade").classes == ["II", "III", "IV"]
    for task, message in [("detect", "no tumour"), ("grade", "no grades")]:
        with pytest.raises(TaskUnavailable, match=message):
            for_task(bars, task)


def test_the_prepared_copies_have_the_published_counts(real_data):
    if not all((real_data / name).is_dir() for name in ("lgg", "sartaj", "originals/lgg")):
        pytest.skip("BTLIB_DATA holds no LGG or Sartaj")
    lgg, sartaj = btlib.load("lgg", size=32), btlib.load("sartaj", size=128)
    assert lgg.counts()["slices"].tolist() == [2556, 1373] and len(set(lgg.groups)) == 110
    assert for_task(lgg, "grade").counts()[["slices", "groups"]].to_numpy().tolist() == [[671, 51], [677, 58]]
    assert sartaj.counts()["slices"].tolist() == [926, 937, 500, 901]
    assert np.isin(sartaj.groups[:394], sartaj.groups[394:]).sum() >= 251  # Testing/ sorts before Training/
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BTLIB_DATA", str(real_data / "originals"))
        original = btlib.load("lgg", size=32)
    prepared = lgg[lgg.patients == original.patients[0]]
    assert original.counts().equals(prepared.counts()) and sorted(original.grades) == sorted(prepared.grades)

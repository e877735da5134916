import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scans import picture, save
from sklearn.neighbors import KNeighborsClassifier

import btlib
from btlib.data.fingerprints import fingerprints, near_duplicates
from btlib.evaluation import holdout


def of_images(images):
    rows = np.arange(len(images))
    return btlib.Dataset("some", np.array(images), rows % 2, rows)


@given(st.integers(0, 1679), st.integers(0, 3), st.booleans(), st.integers(64, 300), st.integers(75, 95))
def test_a_copy_is_recognised_however_it_was_turned_resized_and_saved(phantoms, row, turns, mirrored, side, quality):
    image = np.rot90(phantoms.images[row][::-1] if mirrored else phantoms.images[row], turns)
    Image.fromarray(image).resize((side, side)).save(file := io.BytesIO(), "JPEG", quality=quality)
    found = btlib.overlap(of_images([np.asarray(Image.open(file))]), of_images(phantoms.images))
    assert found.tolist() == [row]


def test_other_patients_blanks_and_gradients_are_no_copies(phantoms):
    train, test = holdout(phantoms)
    plain = of_images([np.zeros((48, 48)), np.tile(np.arange(48), (48, 1))])
    assert (btlib.overlap(phantoms[test], phantoms[train]) == -1).all()
    assert btlib.overlap(plain, phantoms).tolist() == [-1, -1] and btlib.overlap(plain, plain).tolist() == [-1, 1]
    assert btlib.overlap(plain, phantoms[:0]).tolist() == [-1, -1] and not len(btlib.overlap(phantoms[:0], plain))


@pytest.mark.parametrize("size", [8, 40, 150])
def test_groups_audit_and_leak_agree_at_every_size(tmp_path, size):
    for seed in range(12):
        save(tmp_path / f"scans/{'ab'[seed % 2]}/{seed:02}.png", picture(seed))
    save(tmp_path / "scans/b/flipped.jpg", picture(0).transpose(Image.Transpose.FLIP_LEFT_RIGHT), quality=90)
    save(tmp_path / "scans/b/turned.png", picture(1).rotate(90).resize((200, 200)))
    data = btlib.load(tmp_path / "scans", size)
    assert len(set(data.groups)) == 12 and btlib.overlap(data[12:], data[:12]).tolist() == [0, 6]
    assert btlib.audit(data).duplicates["of"].tolist() == ["a/00.png", "b/01.png"]
    assert btlib.audit(data).conflicts["name"].tolist() == ["a/00.png", "b/flipped.jpg"]
    apart = replace(data, groups=np.arange(14), patients=np.arange(14))
    assert btlib.evaluate(KNeighborsClassifier(1), apart, [(np.arange(10), np.arange(10, 14))]).leak == 0.5


@given(st.integers(0, 1000), st.floats(0.8, 0.999))
def test_ruling_pairs_out_early_loses_none(seed, threshold):
    rng = np.random.default_rng(seed)
    images = np.array([np.rot90(picture(number % 5, 24), number) + rng.normal(0, 20, (24, 24)) for number in range(70)])
    turned = [np.rot90(each, turn, (1, 2)) for each in (images, images[:, ::-1]) for turn in range(4)]
    prints = fingerprints(images)
    best = np.max([np.tensordot(fingerprints(each), prints, ([1, 2], [1, 2])) for each in turned], axis=0)
    found = np.zeros_like(best, bool)
    found[*near_duplicates(prints, prints, threshold)] = True
    assert found[best > threshold + 1e-4].all() and not found[best < threshold - 1e-4].any()


def test_an_image_that_was_replaced_gets_a_new_fingerprint(phantoms):
    images = phantoms.images.copy()
    images[-1] = images[0][::-1]
    assert btlib.overlap(replace(phantoms, images=images)[-1], of_images(phantoms.images[:5])).tolist() == [0]


def test_columns_are_read_by_position_and_gaps_are_noticed(bars):
    table = pd.DataFrame({"label": bars.labels, "patient": bars.patients}).sample(frac=1, random_state=0)
    data = btlib.Dataset("mine", list(bars.images[table.index]), table["label"], table["patient"], table["patient"])
    assert data[:5].labels.tolist() == table["label"].tolist()[:5] and data.knows_patients
    with_gap = table["patient"].mask(table.index == 7)
    assert not replace(data, patients=with_gap).knows_patients
    with pytest.raises(ValueError, match="1 of the groups are missing"):
        replace(data, groups=with_gap)


def test_sartaj_gets_the_patients_of_its_figshare_copies(real_data):
    sartaj, figshare = btlib.load("sartaj", size=128), btlib.load("figshare", size=32)
    original = btlib.overlap(sartaj, figshare)
    is_copy = original >= 0
    assert is_copy.sum() == 2345 and (sartaj.patients[is_copy] == figshare.patients[original[is_copy]]).all()
    assert (sartaj.patients[~is_copy] == "").all() and not sartaj.knows_patients
    train, test = holdout(sartaj)
    assert set(sartaj.patients[train]) & set(sartaj.patients[test]) == {""}

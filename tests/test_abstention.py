from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import skimage.data
from hypothesis import given
from hypothesis import strategies as st
from networks import small
from PIL import Image

import btlib
from btlib.abstention import BLANK, NO_TUMOUR, UNFAMILIAR, reasons_to_abstain, with_tumour_threshold
from btlib.course.cli import main
from btlib.course.predict import predict
from btlib.data.slices import resize, stretch
from btlib.evaluation import holdout
from btlib.models import Guided
from btlib.outlines import dice, tumour_probability
from btlib.training.appearance import Appearance

pytestmark = pytest.mark.filterwarnings("ignore::btlib.training.TrainingWarning")


def photographs(size):
    pictures = [skimage.data.camera(), skimage.data.coins(), skimage.data.chelsea()[..., 1]]
    return np.array([stretch(resize(picture, size)) for picture in pictures])


def spots(count, seed):
    """A bright square, solid or hollow, on a noisy disc."""
    rng, masks = np.random.default_rng(seed), np.zeros((count, 32, 32), bool)
    images = rng.integers(60, 120, masks.shape, dtype=np.uint8) * (np.hypot(*np.mgrid[-16:16, -16:16]) < 15)
    for row, (top, left) in enumerate(rng.integers(6, 16, (count, 2))):
        masks[row, top : top + 10, left : left + 10] = True
        images[masks & (np.arange(count) == row)[:, None, None]] = 255
        images[row, top + 3 : top + 7, left + 3 : left + 7] = 255 * (row % 2)
    names = np.array([f"{seed}-{row}" for row in range(count)])
    return btlib.Dataset("spots", images, np.array(["hollow", "solid"])[np.arange(count) % 2], names, names, masks)


@pytest.fixture(scope="module")
def outlining():
    data, network = spots(128, 0), partial(Guided, pretrained=False, stages=3, outlines=True)
    net = btlib.CNNClassifier(network, epochs=12, batch_size=16, learning_rate=0.01, cosine_decay=True)
    return net.fit(data.images, data.labels, data.groups, data.masks)


def test_a_saved_network_abstains_on_photographs_and_blanks_but_answers_new_patients(phantoms, tmp_path, capsys):
    train, test = (phantoms[rows] for rows in holdout(phantoms, 0.3))
    net = btlib.CNNClassifier(small, epochs=1).fit(train.images, train.labels, train.groups)
    model = btlib.load_model(file := btlib.save_model(net, tmp_path / "model"))
    assert np.mean(reasons_to_abstain(model, test.images) == "") >= 0.95
    others = [*photographs(48), np.full((48, 48), 7)]
    assert reasons_to_abstain(model, others).tolist() == [UNFAMILIAR] * 3 + [BLANK]
    assert set(model.predict(others)) <= set(model.classes_)
    Image.fromarray(skimage.data.chelsea()).save(cat := tmp_path / "cat.jpg")
    assert main(["predict", str(file), str(cat)]) == 0 and f"({UNFAMILIAR})" in capsys.readouterr().out
    assert predict(file, [cat]).filter(like="p_").isna().all(axis=None)
    assert predict(file, [cat], abstain=False)["predicted"][0] in model.classes_


def test_on_real_scans_new_patients_are_familiar_and_photographs_are_not(real_data):
    data = btlib.load("figshare", 32)
    train, test = (data[rows] for rows in holdout(data, 0.3))
    appearance = Appearance.of(train.images, train.groups)
    assert np.mean(appearance.distances(test.images) <= appearance.limit) >= 0.95
    assert (appearance.distances(photographs(32)) > appearance.limit).all()


@given(st.floats(0.01, 100), st.integers(-1000, 1000), st.integers(0, 8))
def test_a_distance_depends_on_neither_the_scale_of_the_greys_nor_a_black_border(scale, offset, border):
    images = spots(20, 0).images
    appearance = Appearance.of(images)
    changed = scale * np.pad(images, [(0, 0), (border, 0), (0, border)]).astype(float) + offset
    assert appearance.distances(changed) == pytest.approx(appearance.distances(images), rel=1e-3)


def test_one_patient_sets_no_limit():
    assert Appearance.of(spots(9, 0).images, ["P"] * 9).limit == np.inf


def test_it_outlines_new_tumours_also_from_a_file_of_half_the_size(outlining, tmp_path):
    test = spots(20, 1)
    whole, half = (btlib.save_model(outlining, tmp_path / str(each), float16=each) for each in (False, True))
    loaded = btlib.load_model(half)
    assert half.stat().st_size < 0.6 * whole.stat().st_size
    assert loaded.predict_proba(test.images) == pytest.approx(outlining.predict_proba(test.images), abs=0.01)
    assert dice(tumour_probability(loaded.network_, test.images) > 0.5, test.masks).mean() > 0.75
    with pytest.raises(TypeError, match="does not outline"):
        tumour_probability(btlib.models.build("cnn12", 32, 2), test.images)


def test_with_a_threshold_it_abstains_where_it_finds_no_tumour(outlining, tmp_path):
    validation, test = spots(60, 1), spots(40, 2)
    model = btlib.load_model(btlib.save_model(with_tumour_threshold(outlining, validation), tmp_path / "model"))
    assert outlining.tumour_threshold_ == 0 and btlib.evaluate_fitted(model, validation).leak == 1
    model.appearance_ = None  # as in a file of version 1
    assert np.mean(reasons_to_abstain(model, test.images) == "") > 0.85
    healthy = np.where(test.masks, np.random.default_rng(0).integers(60, 120, test.masks.shape), test.images)
    assert np.mean(reasons_to_abstain(model, healthy) == NO_TUMOUR) > 0.85
    with pytest.raises(ValueError, match="has trained on some of these patients"):
        with_tumour_threshold(outlining, replace(spots(128, 0), groups=np.arange(128)))


def test_an_overlay_shows_the_outline(outlining, tmp_path):
    test = spots(2, 1)
    Image.fromarray(test.images[1]).save(tmp_path / "scan.png")
    predict(btlib.save_model(outlining, tmp_path / "model"), [tmp_path / "scan.png"], None, tmp_path / "maps", False)
    (file,) = (tmp_path / "maps").iterdir()
    line, mask = (np.asarray(Image.open(file)) == (255, 110, 0)).all(axis=-1), test.masks[1].repeat(12, 0).repeat(12, 1)
    assert np.argwhere(line).mean(axis=0) == pytest.approx(np.argwhere(mask).mean(axis=0), abs=20)
    assert line.sum() < 0.2 * mask.sum()


def test_an_overlay_shows_attention_if_no_mask_taught_the_outline(tmp_path):
    data, network = spots(16, 0), partial(Guided, pretrained=False, stages=3, outlines=True)
    net = btlib.CNNClassifier(network, epochs=1, batch_size=16).fit(data.images, data.labels, data.groups)
    Image.fromarray(data.images[1]).save(tmp_path / "scan.png")
    predict(btlib.save_model(net, tmp_path / "model"), [tmp_path / "scan.png"], None, tmp_path / "maps", False)
    (file,) = (tmp_path / "maps").iterdir()
    red, _, blue = np.asarray(Image.open(file), int)[:384].T
    assert np.mean(red > blue) > 0.5


@given(st.integers(0, 2**31 - 1))
def test_dice_is_symmetric_and_runs_from_0_for_no_overlap_to_1_for_the_same(seed):
    one, other = np.random.default_rng(seed).random((2, 5, 3, 3)) < 0.2
    assert np.array_equal(dice(one, other), dice(other, one))
    assert (dice(one, one) == 1).all() and (dice(one, ~one) == 0).all()

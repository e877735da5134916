"""The trained model that comes with the course."""

import numpy as np
import pytest
import skimage.data
from PIL import Image

import btlib
from btlib.abstention import UNFAMILIAR, reasons_to_abstain
from btlib.course.cli import main
from btlib.course.elsewhere import PHOTOGRAPHS, sample_pictures
from btlib.evaluation import folds
from btlib.outlines import dice, tumour_probability
from btlib.saving import SHIPPED

NAME = "tumour_guided"


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr("btlib.models.guided.read_weights", lambda name: pytest.fail(f"It fetched {name}."))
    return btlib.load_model(NAME)


def test_it_is_small_and_was_trained_by_the_recipe_of_its_name(model):
    assert SHIPPED[NAME].stat().st_size <= 8e6
    assert model.recipe() == btlib.CNNClassifier(NAME).recipe()
    assert model.classes_.tolist() == ["glioma", "meningioma", "pituitary"] and model.tumour_threshold_ > 0


def test_it_names_no_tumour_in_a_photograph(model, tmp_path, capsys):
    assert set(reasons_to_abstain(model, sample_pictures(PHOTOGRAPHS, model.size_))) == {UNFAMILIAR}
    Image.fromarray(skimage.data.chelsea()).save(cat := tmp_path / "cat.jpg")
    assert main(["predict", NAME, str(cat)]) == 0 and f"({UNFAMILIAR})" in capsys.readouterr().out


def test_a_file_of_the_same_name_comes_first(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / NAME).write_bytes(b"something else")
    with pytest.raises(ValueError, match="is no btlib model"):
        btlib.load_model(NAME)


def test_on_real_scans_it_knows_its_own_patients_and_outlines_new_ones(model, real_data):
    data = btlib.load("figshare", model.size_)
    seen, unseen = (data[rows[:: len(rows) // 24]] for rows in folds(data)[0])
    assert btlib.evaluate_fitted(model, seen[:4]).leak == 1
    result = btlib.evaluate_fitted(model, unseen)
    assert result.leak == 0 and result.accuracy > 0.85
    assert np.mean(dice(tumour_probability(model.network_, unseen.images) > 0.5, unseen.masks)) > 0.65

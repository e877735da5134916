import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from flax import nnx
from networks import small
from PIL import Image

import btlib
from btlib.course import NOTICE
from btlib.course.cli import main
from btlib.models import GridNetwork
from btlib.models.pretrained import FineTuned

STORED = Path(__file__).with_name("stored")


class Mine(nnx.Module):
    def __init__(self, size, n_classes, rngs):
        self.drop, self.out = nnx.Dropout(0.1, rngs=rngs), nnx.Linear(size * size, n_classes, rngs=rngs)

    def __call__(self, x):
        return self.out(self.drop(x.reshape(len(x), -1)))


@pytest.fixture(scope="module")
def fitted(bars):
    labels = np.char.replace(bars.labels, "low", "=é<")
    return btlib.CNNClassifier(small, epochs=4).fit(bars.images, labels, groups=bars.groups)


@pytest.fixture
def saved(fitted, tmp_path):
    return btlib.save_model(fitted, tmp_path / "my model.safetensors")


@pytest.mark.parametrize("network", ["cnn12", GridNetwork(blocks=1, activation="elu"), "tumour_guided_small"], ids=str)
@pytest.mark.filterwarnings("ignore::btlib.training.TrainingWarning")
def test_a_loaded_model_predicts_and_continues_as_the_saved_one(network, phantoms, tmp_path):
    data = phantoms[::30]
    model = btlib.CNNClassifier(network, epochs=np.int64(1)).fit(data.images, data.labels, data.groups, data.masks)
    loaded = btlib.load_model(btlib.save_model(model, tmp_path / "model"))
    assert np.array_equal(loaded.predict_proba(data.images), model.predict_proba(data.images))
    assert loaded.recipe() == model.recipe() and loaded.history_.equals(model.history_)
    loaded.set_params(warm_start=True).fit(data.images, data.labels, np.full(len(data), "new"), data.masks)
    again = pickle.loads(pickle.dumps(loaded))
    assert again.trained_groups_ == {*data.groups, "new"} and again.n_steps_ == 2 * model.n_steps_
    assert np.array_equal(again.predict_proba(data.images), loaded.predict_proba(data.images))


def test_a_pretrained_network_loads_without_its_download(tmp_path, monkeypatch):
    from btlib.models.building import describe, rebuild

    monkeypatch.setattr("btlib.models.pretrained.weights_file", None)
    for description in [
        describe(FineTuned(32, 2, nnx.Rngs(0), "mobilenet_v2", blank=True)),
        {"kind": "guided", "pretrained": True, "window": 0.5, "stages": 3, "outlines": True, "frozen": True},
    ]:
        assert describe(rebuild(description, 32, 2, nnx.Rngs(0), blank=True)) == description


def test_a_network_of_your_own_needs_its_class_again(bars, tmp_path):
    model = btlib.CNNClassifier(Mine, epochs=1).fit(bars.images, np.arange(120) // 4 % 3)
    file = btlib.save_model(model, tmp_path / "model")
    assert np.array_equal(btlib.load_model(file, Mine).predict(bars.images), model.predict(bars.images))
    for network, message in [(None, "network=YourClass"), (small, "do not fit")]:
        with pytest.raises(ValueError, match=message):
            btlib.load_model(file, network)


@pytest.mark.parametrize("file", sorted(STORED.glob("*.safetensors")), ids=lambda file: file.name)
def test_files_of_every_format_version_still_give_their_answers(file):
    """Never write these files again: they stand for what users have stored."""
    model = btlib.load_model(file)
    images = (np.arange(3 * model.size_**2) ** 2 % 251).astype(np.uint8).reshape(3, model.size_, -1)
    expected = json.loads(file.with_suffix(".json").read_text(encoding="utf-8"))
    assert model.predict_proba(images) == pytest.approx(np.array(expected), abs=1e-4)


def test_files_that_are_no_whole_model_are_refused(saved):
    content = saved.read_bytes()
    for changed, message in [
        (content[:-10], "cut short"),
        (pickle.dumps({}), "no btlib model"),
        (content[:-1] + bytes([content[-1] ^ 1]), "damaged"),
        (content.replace(b'"btlib model":"2"', b'"btlib model":"9"'), "newer btlib"),
        (safetensors.numpy.save({"a": np.zeros(1)}), "did not write it"),
    ]:
        saved.write_bytes(changed)
        with pytest.raises(ValueError, match=message):
            btlib.load_model(saved)


def test_the_command_predicts_in_a_new_process(saved, fitted, bars, tmp_path):
    (tmp_path / "new").mkdir()
    for name, image in {"new/a.png": bars.images[0], "new/b.png": 0 * bars.images[0], "=c.tif": bars.images[8]}.items():
        Image.fromarray(image).save(tmp_path / name)
    arguments = ["predict", saved, "new", "=c.tif", "--csv", "out.csv", "--overlays", "maps"]
    command = [sys.executable, "-X", "utf8", "-m", "btlib", *arguments]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, encoding="utf-8").stdout
    table = pd.read_csv(tmp_path / "out.csv", encoding="utf-8-sig")
    assert NOTICE in printed and "new/a.png" in printed and set(table["note"]) == {NOTICE}
    assert table["file"].tolist() == ["new/a.png", "new/b.png", "'=c.tif"]
    assert table["predicted"].tolist() == ["high", "(blank slice)", "'=é<"]
    assert table.filter(like="p_").iloc[[0, 2]].to_numpy() == pytest.approx(
        fitted.predict_proba(bars.images[[0, 8]]), abs=0.01
    )
    assert len(list((tmp_path / "maps").glob("*.scan.png"))) == 3


def test_the_command_names_mistakes_and_overwrites_no_other_file(saved, tmp_path, capsys):
    (manifest := tmp_path / "manifest.csv").write_text("image,label\n", encoding="utf-8")
    for arguments, message in [
        ([saved, "nowhere.png"], "nowhere.png does not exist"),
        (["nothing", manifest], "no model file"),
        ([saved, manifest, "--csv", manifest], "Choose another name"),
    ]:
        assert main(["predict", *map(str, arguments)]) == 1 and message in capsys.readouterr().err
    assert manifest.read_text(encoding="utf-8") == "image,label\n"

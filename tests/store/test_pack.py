import functools
import http.server
import json
import threading
import zipfile
from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
from notebook_code import in_a_notebook
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import btlib
from btlib.course import packing
from btlib.course.profiles import ROOT
from btlib.course.records import cost_of
from btlib.course.start import set_up, use_pack
from btlib.evaluation import folds
from btlib.features import DeepFeatures, GLCMFeatures, logistic_regression
from btlib.models import Guided
from btlib.search import grid_search
from btlib.storage import data_folder
from btlib.store import key, pack

OWN_NETWORK = """
from btlib.models import Conv, Dense, Dropout, Flatten, MaxPool, Network
def small(size, n_classes, rngs):
    return Network([Conv(4, 3), MaxPool(), Flatten(), Dropout(0.2), Dense(n_classes, None)], size, rngs)
"""
small = in_a_notebook(OWN_NETWORK)["small"]


def classic(c=1.0):
    return make_pipeline(GLCMFeatures(), StandardScaler(), logistic_regression(1 / c))


def lesson():
    data = btlib.load("figshare", 24)
    first = btlib.evaluate(btlib.CNNClassifier(small, epochs=2), data, folds(data)[:1])
    chained = btlib.evaluate(deepcopy(first.models[0]).set_params(warm_start=True), data, folds(data)[1:2])
    plain = btlib.evaluate(classic(), data, n_folds=2)
    trials = grid_search(
        classic(),
        {"logisticregression": [logistic_regression(10), logistic_regression(0.5)]},
        data,
        n_folds=2,
        n_jobs=1,
    ).trials.drop(columns="logisticregression")
    return data, [first, chained, plain], trials, cost_of("plain", plain, data)


def lay_out(data, folder):
    for name, content in packing._as_pictures(data):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


@pytest.fixture
def make_pack(bars, tmp_path, monkeypatch):
    """Packs what `work` computes, and then moves to a machine with no data and no cache."""

    def make(work=lambda: None):
        done = []

        def run(*_, environment, **__):
            with monkeypatch.context() as kernel:
                for name, value in environment.items():
                    kernel.setenv(name, value)
                done.append(work())

        lay_out(bars, data_folder() / "figshare")
        monkeypatch.setattr(packing, "run", run)
        packing.write_pack(file := tmp_path / "class pack.zip")
        monkeypatch.setenv("BTLIB_DATA", str(tmp_path / "student's data"))
        monkeypatch.setenv("BTLIB_CACHE", str(tmp_path / "student's cache"))
        return file, done[0]

    return make


def test_a_student_gets_the_lecturers_results_and_computes_only_what_differs(make_pack, fits, monkeypatch):
    file, (_, wanted, wanted_trials, wanted_cost) = make_pack(lesson)
    with zipfile.ZipFile(file) as archive:
        assert {name.rpartition(".")[2] for name in archive.namelist()} == {
            "json",
            "txt",
            "csv",
            "png",
            "npz",
        }
        assert "Jun Cheng" in archive.read("CREDITS.txt").decode()
    use_pack(file)
    fits.clear()
    monkeypatch.setattr("btlib.store.keys._versions", lambda: ["other"])
    monkeypatch.setattr(GLCMFeatures, "compute", None)
    data, results, trials, cost = lesson()
    assert not fits and trials.equals(wanted_trials) and cost == wanted_cost
    for found, expected in zip(results, wanted, strict=True):
        assert found.predictions.equals(expected.predictions) and found.fit_seconds == expected.fit_seconds
    assert np.array_equal(
        results[1].models[0].predict_proba(data.images), wanted[1].models[0].predict_proba(data.images)
    )
    assert results[1].leak == 1 and not fits

    assert np.array_equal(results[2].fold(2).models[0].predict(data.images), wanted[2].models[1].predict(data.images))
    assert len(fits) == 1  # a pack has no fitted scikit-learn model, so the one that was asked for is fitted
    btlib.evaluate(classic(0.5), data, n_folds=2)
    btlib.evaluate(classic(), replace(data, labels=data.labels[::-1]), n_folds=2)
    btlib.evaluate(classic(), data, n_folds=2, seed=1)
    btlib.evaluate(btlib.CNNClassifier(small, epochs=1), data, folds(data)[:1])
    assert len(fits) == 1 + 2 + 2 + 2 + 1


def test_pretrained_networks_are_keyed_without_their_downloads(monkeypatch):
    monkeypatch.setattr("btlib.models.pretrained.weights_file", None)
    networks = ["tumour_guided", "resnet18", "vgg16", functools.partial(Guided, window=1)]
    assert len({key(btlib.CNNClassifier(network)).portable for network in networks}) == 4


def test_a_students_own_weights_are_not_taken_for_the_lecturers():
    def keys():
        return [key(each).portable for each in (DeepFeatures("alexnet"), btlib.CNNClassifier("tumour_guided"))]

    (data_folder() / "weights").mkdir(parents=True)
    alexnet, guided = keys()
    (data_folder() / "weights/alexnet.safetensors").write_bytes(b"own")
    assert keys()[0] != alexnet and keys()[1] == guided
    (data_folder() / "weights/resnet18.safetensors").write_bytes(b"own")
    assert keys()[1] != guided


def test_a_pack_from_other_code_gives_its_data_and_no_stale_result(capsys):
    use_pack(ROOT / "tests/stored/version_1_pack.zip")
    data = btlib.load("figshare", 24)
    assert "another version" in capsys.readouterr().out and not pack.in_use().is_current
    assert len(data) == 12 and data.classes == ["high", "low", "middle"] and data.masks.any(axis=(1, 2)).all()


def test_writing_a_prepared_copy_keeps_every_fact(phantoms, tmp_path):
    data = replace(phantoms[::40], folds=np.arange(42) % 5).relabel(['a, "b"', "é"] * 21)
    lay_out(data, tmp_path / "copy")
    again = btlib.load(tmp_path / "copy", data.size)
    for field in ("images", "masks", "labels", "patients", "groups", "folds", "grades"):
        assert np.array_equal(getattr(again, field), getattr(data, field)), field


def test_an_address_is_downloaded_once_and_a_web_page_is_refused(make_pack, tmp_path, capsys):
    file, _ = make_pack()
    (tmp_path / "page.html").write_text("Sign in to download", encoding="utf-8")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        with pytest.raises(ValueError, match="not to a page"):
            use_pack(f"{address}/page.html")
        with pytest.raises(OSError, match="404"):
            use_pack(f"{address}/absent.zip")
        set_up(f" {address}/{file.name} ")
        server.shutdown()
    assert "jax" in capsys.readouterr().out and len(btlib.load("figshare", 24)) == 120
    assert [use_pack(f"{address}/{file.name}")] == list((tmp_path / "student's cache/packs").iterdir())


def test_other_files_are_neither_read_as_packs_nor_overwritten(make_pack, tmp_path):
    with zipfile.ZipFile(thesis := tmp_path / "thesis.zip", "w") as archive:
        archive.writestr("chapter.txt", "text")
    with zipfile.ZipFile(newer := tmp_path / "newer.zip", "w") as archive:
        archive.writestr(pack.INDEX, json.dumps({"format": 2}))
    for file, message in {thesis: "no lecturer's pack", newer: "newer btlib"}.items():
        with pytest.raises(ValueError, match=message):
            use_pack(file)
    with pytest.raises(FileExistsError):
        packing.write_pack(thesis)
    with pytest.raises(ZeroDivisionError):
        make_pack(lambda: 1 / 0)
    assert sorted(tmp_path.glob("*.zip")) == [newer, thesis]


def test_damage_anywhere_in_a_packs_index_is_explained(tmp_path):
    with zipfile.ZipFile(file := tmp_path / "course.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("pack.json", '{"format": 1, "code": "abc", "profile": "demo"}')
    whole, refused = file.read_bytes(), 0
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            use_pack(file)
        except ValueError as error:
            assert str(file) in str(error)
            refused += 1
    assert refused > len(whole) / 2

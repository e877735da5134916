import doctest
import importlib

import pytest
import safetensors.numpy
from backbone_reference import random_weights

import btlib
from btlib.storage import data_folder

MODULES = [
    "btlib",
    *(f"btlib.{name}" for name in ["data", "evaluation", "features", "heat_maps", "models", "search", "training"]),
    *(f"btlib.{name}" for name in ["abstention", "outlines"]),
]
EXPORTS = [
    (importlib.import_module(module), name) for module in MODULES for name in importlib.import_module(module).__all__
]
PUBLIC = {name: value for module, name in EXPORTS if callable(value := getattr(module, name))}


@pytest.mark.filterwarnings("ignore::btlib.training.TrainingWarning")
@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs(name, phantom_cache, tmp_path, monkeypatch):
    value = PUBLIC[name]
    if isinstance(value, type) and issubclass(value, Exception):
        assert value.__doc__
        return
    monkeypatch.setenv("BTLIB_CACHE", str(phantom_cache))
    monkeypatch.chdir(tmp_path)
    if name == "DeepFeatures":
        (data_folder() / "weights").mkdir(parents=True)
        safetensors.numpy.save_file(random_weights("resnet18"), data_folder() / "weights/resnet18.safetensors")
    names = vars(importlib.import_module(value.__module__)) | {"btlib": btlib}
    example = doctest.DocTestParser().get_doctest(value.__doc__, names, name, None, None)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed

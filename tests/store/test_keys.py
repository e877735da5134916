import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest
from cells import CELLS, keys_of_cells
from networks import small
from notebook_code import in_a_notebook
from sklearn.ensemble import RandomForestClassifier
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from btlib import CNNClassifier
from btlib.store import key
from btlib.store.code import _plain

IMPORTS = "import dataclasses, functools, jax, optax, numpy as np\nfrom flax import nnx\n"
# Each defines `model`, and what is put in its braces changes what it computes.
EDITS = [
    "def model(x): return x * {}",
    "gain = {}\ndef model(x): return x * gain",
    "def model(x, gain={}): return x * gain",
    "gains = dict(a=np.array([{}]))\ndef helper(): return gains['a']\ndef model(x): return [helper() for _ in x]",
    "def make(gain): return lambda x: x * gain\nmodel = make({})",
    "model = [lambda x: x + 1, lambda x: x - 1][{} - 1]",
    "model = functools.partial(np.clip, a_min={})",
    "model = optax.adamw(1e-3, weight_decay={})",
    "model = optax.chain(optax.clip(1), optax.sgd(optax.cosine_decay_schedule(0.1, {})))",
    "model = [jax.numpy.tanh, jax.lax.tanh][{} - 1]",
    "class Base:\n    _GAIN = {}\nclass model(Base):\n    def __call__(self): return self._GAIN",
    "class model:\n    @property\n    def gain(self): return {}",
    "class Settings: pass\nmodel = Settings()\nmodel.gain = {}",
    "class Settings(dict): pass\nmodel = Settings(gain={})",
    "@dataclasses.dataclass\nclass model:\n    gains: list = dataclasses.field(default_factory=lambda: [{}])",
    "model = nnx.Linear(2, 2, rngs=nnx.Rngs({}))",
    "model = nnx.Dropout(0.{})",
    "def model(x): return np.random.default_rng({}).permutation(x)",
]


def key_of(source):
    return key(in_a_notebook(IMPORTS + source)["model"])


@pytest.mark.parametrize("source", EDITS)
def test_a_key_follows_the_code_and_every_value_that_it_reads(source):
    first, again, edited = (key_of(source.format(number)) for number in (1, 1, 2))
    assert first[:2] == again[:2] and first.portable != edited.portable and first.local != edited.local


def test_comments_docstrings_and_layout_leave_a_packs_key_alone():
    commented = 'def model(x):\n    """Doubles."""\n    # twice\n    return (x\n * 2)'
    assert key_of(commented).portable == key_of("def model(x): return x * 2").portable
    assert _plain(ast.parse('"""Text."""\nx = 1')) == _plain(ast.parse("x = 1"))


@pytest.mark.parametrize(
    "source",
    [
        "def model(x):\n    from my_helper import ROWS\n    return x[:ROWS]",
        "@functools.cache\ndef rows(): return 4\ndef model(x): return x[: rows()]",
        "gain = 2\nmodel = jax.jit(lambda x: gain * x)",
        "def model(x): return x * np.load('gain.npy')",
        "from numpy import loadtxt as get\ndef model(x): return x * get('gain.txt')",
        "def model(x): return x * float(open('gain.txt').readline())",
        "import os\ndef model(x): return x * int(os.environ['GAIN'])",
        "def model(x): return x * globals()['gain']",
        "def model(x): return np.random.permutation(x)",
        "import networks\ndef model(*given): return networks.small(*given)",
        "model = iter([1])",
    ],
)
def test_what_cannot_be_fully_identified_has_no_key(source):
    assert key_of(source) is None


def test_neither_has_chance_or_a_file_of_ones_own():
    for model in (CNNClassifier(small), RandomForestClassifier(), CNNClassifier(random_state=None)):
        assert key(model) is None


def test_an_estimators_hidden_settings_count_and_verbosity_does_not():
    assert key(StandardScaler()) != key(StandardScaler().set_output(transform="pandas"))
    assert key(FunctionTransformer(abs)) != key(FunctionTransformer(round))
    assert key(CNNClassifier()) == key(CNNClassifier(verbose=True)) != key(CNNClassifier(epochs=3))


def test_keys_are_the_same_in_a_new_process():
    helpers = Path(sys.modules["cells"].__file__).parent
    printed = subprocess.run(
        [sys.executable, "cells.py"], cwd=helpers, check=True, capture_output=True, encoding="utf-8"
    )
    found = json.loads(printed.stdout)
    assert found == keys_of_cells() and len(set(found.values())) == len(CELLS)

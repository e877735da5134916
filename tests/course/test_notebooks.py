"""A notebook runs the code that it shows."""

import re

import nbformat
import numpy as np
from flax import nnx

import btlib
from btlib.course.profiles import NOTEBOOKS, settings_for
from btlib.models import build


def net_of_notebook_04(edit=lambda source: source):
    cells = nbformat.read(next(NOTEBOOKS.glob("04_*.ipynb")), as_version=4).cells
    wanted = [cell.source for cell in cells if re.search(r"^(def btc_fcnn|net = )", cell.source, re.MULTILINE)]
    names = {"btlib": btlib, "profile": "class", "settings": settings_for("class")}
    exec(edit("\n".join(wanted)), names)
    return names["net"]


def test_notebook_04_has_the_librarys_btc_fcnn_and_its_recipe():
    net = net_of_notebook_04()
    assert net.network(64, 3, nnx.Rngs(0)).layers == build("btc_fcnn", 64, 3).layers
    assert net.recipe() == btlib.CNNClassifier("btc_fcnn").recipe()


def test_an_edit_to_notebook_04s_layers_changes_its_answers(bars):
    nets = net_of_notebook_04(), net_of_notebook_04(lambda source: source.replace("Dense(64)", "Dense(8)"))
    shown, edited = (net.fit(bars.images, bars.labels).predict_proba(bars.images) for net in nets)
    assert not np.allclose(shown, edited)

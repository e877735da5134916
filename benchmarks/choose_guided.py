"""Compare recipes for the tumour-guided network, on validation patients. Each takes hours without a GPU.

    python benchmarks/choose_guided.py "24 epochs" "24 epochs, wide"

A candidate is cross-validated by patient inside the first fold's training part, so that fold's test part plays no
part. Nor does any other data set: "exported" is our own imitation of what happens to a slice on its way to the web.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import btlib
from btlib.course.elsewhere import exported
from btlib.course.profiles import REPRODUCTION
from btlib.course.provenance import with_provenance
from btlib.course.tables import read_csv, write_csv
from btlib.evaluation import folds
from btlib.models import Guided
from btlib.outlines import dice, tumour_probability

FILE = REPRODUCTION / "experiments" / "guided_choices.csv"


def guided(size=192, epochs=24, augment="wide", learning_rate=1.5e-3, **design):
    network = partial(Guided, **{"window": 1, "stages": 3, "outlines": True} | design)
    schedule = {"learning_rate": learning_rate, "warmup_steps": 60, "cosine_decay": True}
    return size, btlib.CNNClassifier(network, epochs=epochs, augment=augment, **schedule)


CANDIDATES = {
    "8 epochs": guided(epochs=8, augment=True),
    "24 epochs": guided(augment=True),
    "24 epochs, wide": guided(),
    "24 epochs, wide, in windows": guided(window=0.67),
    "24 epochs, wide, nothing frozen": guided(frozen=False),
    "60 epochs, wide, nothing frozen": guided(epochs=60, frozen=False),
    "24 epochs, wide, nothing frozen, rate 0.004": guided(frozen=False, learning_rate=4e-3),
    # These cost what the profile `class` can afford.
    "96 px, 8 epochs": guided(96, 8, True),
    "96 px, 8 epochs, wide": guided(96, 8),
    "128 px, 12 epochs, wide, in windows": guided(128, 12, window=0.625),
    "128 px, 12 epochs, in windows": guided(128, 12, True, window=0.625),
}


def score(name):
    size, net = CANDIDATES[name]
    data = btlib.load("figshare", size)
    data = data[folds(data)[0][0]]
    pairs, right, overlaps = folds(data, n_folds=3), [], []
    result = btlib.evaluate(net, data, pairs)
    for model, (_, rows) in zip(result.models, pairs, strict=True):
        right += list(model.predict(exported(data.images[rows])) == data.labels[rows])
        overlaps += list(dice(tumour_probability(model.network_, data.images[rows]) > 0.5, data.masks[rows]))
    row = {"candidate": name, **result.summary()[["accuracy", "low", "high", "loss"]]}
    row |= {"accuracy when exported": np.mean(right), "Dice": np.mean(overlaps)}
    return with_provenance(pd.DataFrame([row]), {"size": size, **net.network.keywords, **vars(net.recipe())})


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=CANDIDATES, metavar="NAME", help="; ".join(CANDIDATES))
    for name in parser.parse_args().names:
        row = score(name)
        print(row.drop(columns="settings").to_string(index=False), flush=True)
        others = [read_csv(FILE).query("candidate != @name")] if FILE.exists() else []
        write_csv(pd.concat([*others, row]), FILE)


if __name__ == "__main__":
    main()

"""Measure how far the scores of `class` move with the seed, and set the tolerances of `btlib run --check` from that.

    python benchmarks/spread.py [NETWORK ...]

Each network is trained on the same folds with several seeds. The tolerance is four standard deviations of one fold's
accuracy, and at least 3 points, since a few seeds can agree by chance.
"""

import argparse
from functools import partial

import pandas as pd
from notebook_code import value_of
from sklearn.base import clone

import btlib
from btlib.course.checking import TOLERANCES
from btlib.course.provenance import with_provenance
from btlib.course.tables import read_csv, write_csv
from btlib.evaluation import folds, holdout

SPLITS = ("slice", "patient")


def irmak(name):
    net, data, three_way = value_of("02", f"*experiments[{name!r}][:2], three_way", profile="class")
    return net, {split: partial(three_way, data=data, split=split) for split in SPLITS}


def cnn12():
    net, data = value_of("02", "experiments['cnn12'][:2]", profile="class")
    pairs = {"slice": [holdout(data, 0.2, "slice", seed) for seed in (0, 1)], "patient": folds(data)[:2]}
    return net, {split: partial(btlib.evaluate, data=data, split=pairs[split]) for split in SPLITS}


def btc_fcnn():
    net, data = value_of("04", "net, data", profile="class")

    def score(net, split):
        return btlib.evaluate(net.set_params(validation_split=split), data, split)

    return net, {split: partial(score, split=split) for split in SPLITS}


def searched():
    net, data = value_of("03", "net, development", profile="class")
    return net, {split: partial(btlib.evaluate, data=data, split=split, n_folds=3) for split in SPLITS}


def guided():
    net, small, validate = value_of("07", "brief, small, validate", profile="class")
    return net, {"patient": partial(validate, data=small)}


NETWORKS = {  # how to train each, its seeds, and a pattern for the tables and rows that get its tolerance
    "irmak_detect": (partial(irmak, "irmak_detect"), 4, "irmak_detect"),
    "irmak_grade": (partial(irmak, "irmak_grade"), 4, "irmak_grade"),
    "irmak_type": (partial(irmak, "irmak_type"), 3, "irmak_type"),
    "cnn12": (cnn12, 3, "cnn12"),
    "btc_fcnn": (btc_fcnn, 3, "^04_|BTC"),
    "searched": (searched, 3, "^03_"),
    "guided": (guided, 3, "guided"),
}


def measure(name):
    prepare, seeds, pattern = NETWORKS[name]
    net, protocols = prepare()
    for split, protocol in protocols.items():
        results = [protocol(clone(net).set_params(random_state=seed)) for seed in range(seeds)]
        deviation = pd.DataFrame([result.folds["accuracy"] for result in results]).var().mean() ** 0.5
        pooled = [result.accuracy for result in results]
        about = {"network": name, "split": split, "folds": len(results[0].models), "seed": f"0 to {seeds - 1}"}
        spread = {"lowest": min(pooled), "highest": max(pooled), "deviation of a fold": deviation}
        yield about | spread | {"tolerance": max(0.03, round(4 * deviation, 3)), "rows": pattern}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="*", choices=NETWORKS, metavar="NETWORK", help=", ".join(NETWORKS))
    for name in parser.parse_args().networks or NETWORKS:
        rows = with_provenance(pd.DataFrame(measure(name)), {"profile": "class"})
        print(rows.to_string(index=False), flush=True)
        others = [read_csv(TOLERANCES).query("network != @name")] if TOLERANCES.exists() else []
        write_csv(pd.concat([*others, rows]), TOLERANCES)


if __name__ == "__main__":
    main()

"""Compare the settings that a paper leaves open, on validation data.

    python benchmarks/choose.py btc_fcnn cnn12 --jobs 2 --csv figures/paper/choices.csv

Each candidate is cross-validated inside the first fold's training part, so that fold's test part plays no part.
"""

import argparse
from functools import partial
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed

import btlib
from btlib.course.tables import write_csv
from btlib.evaluation import folds
from btlib.models import Conv, Dense, Dropout, Flatten, MaxPool, Network, build


def btc_fcnn(size, n_classes, rngs, unit_range):
    return Network(build("btc_fcnn", size, n_classes).layers, size, rngs, unit_range=unit_range)


def cnn12(size, n_classes, rngs, widths=(128, 64), padding=0, unit_range=False):
    dense = [layer for units in widths for layer in (Dense(units), Dropout(0.5))]
    blocks = [Conv(32, 3, padding=padding), MaxPool()] * 3
    return Network([*blocks, Flatten(), *dense, Dense(n_classes, activation=None)], size, rngs, unit_range=unit_range)


def btc(unit_range, warmup_steps, **stopping):
    stated = {"network": partial(btc_fcnn, unit_range=unit_range), "size": 256, "batch_size": 25, "learning_rate": 0.01}
    return stated | {"warmup_steps": warmup_steps, "cosine_decay": True, "validation_split": "slice"} | stopping


BEST = {"early_stopping": True, "monitor": "val_accuracy", "patience": 5, "validation_fraction": 0.05}
CNN = {"network": cnn12, "size": 64, "epochs": 100, "batch_size": 64}  # half the paper's side, to save time
SMOOTH = CNN | {"warmup_steps": 100, "cosine_decay": True}
UNIT = SMOOTH | {"network": partial(cnn12, unit_range=True)}
WIDE = SMOOTH | {"network": partial(cnn12, unit_range=True, widths=(512, 256), padding=1)}
CANDIDATES = {
    "btc_fcnn": {
        "standardised, warm-up 500, best epoch": btc(False, 500, **BEST),
        "0 to 1, warm-up 200, best epoch": btc(True, 200, **BEST),
        "0 to 1, warm-up 500, best epoch": btc(True, 500, **BEST),
        "0 to 1, warm-up 200, last epoch": btc(True, 200),
        "0 to 1, warm-up 50, last epoch": btc(True, 50),
    },
    "cnn12": {
        "standardised, constant rate": CNN,
        "0 to 1, cosine decay": UNIT,
        "the same, padded, dense 512 and 256": WIDE,
        "the same, with L2 0.002": WIDE | {"l2": 2e-3},
        "the same, with SGD and L2 0.001": WIDE | {"optimizer": "sgd", "learning_rate": 0.03, "l2": 1e-3},
        "the same, augmented": WIDE | {"augment": True},
    },
}


def score(name, candidate, n_folds):
    settings = dict(CANDIDATES[name][candidate])
    data = btlib.load("figshare", settings.pop("size"))
    data = data[folds(data, "slice")[0][0]]
    result = btlib.evaluate(btlib.CNNClassifier(**settings), data, folds(data, "slice")[:n_folds])
    return {"network": name, "candidate": candidate, **result.summary()[["accuracy", "low", "high", "fit seconds"]]}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="+", choices=CANDIDATES)
    parser.add_argument("--folds", type=int, default=5, help="how many of the five inner folds to run")
    parser.add_argument("--jobs", type=int, default=1, help="candidates at once")
    parser.add_argument("--csv", type=Path)
    options, rows = parser.parse_args(), []
    jobs = (delayed(score)(name, each, options.folds) for name in options.networks for each in CANDIDATES[name])
    for row in Parallel(options.jobs, return_as="generator_unordered")(jobs):
        rows.append(row)
        print(*(f"{value:.3f}" if isinstance(value, float) else value for value in row.values()), sep=" | ", flush=True)
        if options.csv:
            write_csv(pd.DataFrame(rows).sort_values(["network", "accuracy"]), options.csv)


if __name__ == "__main__":
    main()

"""Compare the settings that a paper or our own recipe leaves open, on validation data. It is made for a GPU.

    python benchmarks/choose.py btc_fcnn cnn12 tumour_guided --jobs 8 --csv figures/paper/choices.csv

Each candidate is cross-validated inside the first fold's training part, so that fold's test part plays no part.
"""

import argparse
import io
from functools import partial
from pathlib import Path

import numpy as np
import optax
import pandas as pd
from joblib import Parallel, delayed
from PIL import Image

import btlib
from btlib.course.tables import write_csv
from btlib.data.slices import resize, stretch
from btlib.evaluation import folds
from btlib.heat_maps import tumour_probability
from btlib.models import Conv, Dense, Dropout, Flatten, Guided, MaxPool, Network, build


class Rescaled(Network):
    """Takes its input from 0 to `white`, and not standardised."""

    white = 1.0

    def __call__(self, images):
        x = images - images.min(axis=(1, 2, 3), keepdims=True)
        return super().__call__(self.white * x / x.max(axis=(1, 2, 3), keepdims=True))


def rescaled(size, n_classes, rngs, name):
    return Rescaled(build(name, size, n_classes).layers, size, rngs)


def cnn12(size, n_classes, rngs, widths=(128, 64), padding=0):
    dense = [layer for units in widths for layer in (Dense(units), Dropout(0.5))]
    blocks = [Conv(32, 3, padding=padding), MaxPool()] * 3
    return Network([*blocks, Flatten(), *dense, Dense(n_classes, activation=None)], size, rngs)


def guided(size=192, epochs=24, augment="wide", rate=1.5e-3, decay=None, **design):
    network = partial(Guided, **{"window": 1, "stages": 3, "outlines": True} | design)
    settings = {"network": network, "size": size, "epochs": epochs, "augment": augment}
    if decay:
        schedule = optax.warmup_cosine_decay_schedule(0, rate, 60, epochs * 52)
        return settings | {"optimizer": optax.adamw(schedule, weight_decay=decay)}
    return settings | {"learning_rate": rate, "warmup_steps": 60, "cosine_decay": True}


BTC = {"network": "btc_fcnn", "size": 256, "batch_size": 25, "learning_rate": 0.01, "validation_split": "slice"}
BTC |= {"warmup_steps": 200, "cosine_decay": True, "early_stopping": True}
PATIENT = BTC | {"monitor": "val_accuracy", "patience": 5, "validation_fraction": 0.05}
CNN = {"network": cnn12, "size": 128, "epochs": 100, "batch_size": 64}
SMOOTH = CNN | {"warmup_steps": 100, "cosine_decay": True}
CANDIDATES = {
    "btc_fcnn": {
        "loss, patience 3, a tenth": BTC | {"monitor": "val_loss", "patience": 3, "validation_fraction": 0.1},
        "accuracy, patience 5, a twentieth": PATIENT,
        "no early stopping": BTC | {"early_stopping": False, "validation_fraction": 0},
        "warm-up 50": PATIENT | {"warmup_steps": 50},
        "warm-up 500": PATIENT | {"warmup_steps": 500},
        "warm-up 900": PATIENT | {"warmup_steps": 900},
        "warm-up 3000": PATIENT | {"warmup_steps": 3000},
        "first beta 0.97": PATIENT | {"momentum": 0.97},
        "input from 0 to 1": PATIENT | {"network": partial(rescaled, name="btc_fcnn")},
        "input from 0 to 1, warm-up 500": PATIENT
        | {"network": partial(rescaled, name="btc_fcnn"), "warmup_steps": 500},
        "L2 0.001": PATIENT | {"l2": 1e-3},
    },
    "cnn12": {
        "constant rate": CNN,
        "cosine decay": SMOOTH,
        "dense 512, 256": SMOOTH | {"network": partial(cnn12, widths=(512, 256))},
        "dense 512, 256, padded": SMOOTH | {"network": partial(cnn12, widths=(512, 256), padding=1)},
        "dense 512, 256, rate 0.003": SMOOTH | {"network": partial(cnn12, widths=(512, 256)), "learning_rate": 3e-3},
        "L2 0.002": SMOOTH | {"l2": 2e-3},
        "SGD": SMOOTH | {"optimizer": "sgd", "learning_rate": 0.02, "l2": 1e-3},
        "input from 0 to 1": SMOOTH | {"network": partial(rescaled, name="cnn12")},
        "augmented": SMOOTH | {"augment": True},
    },
    "tumour_guided": {
        "8 epochs, no outline": guided(epochs=8, augment=True, outlines=False),
        "24 epochs": guided(augment=True),
        "24 epochs, wide": guided(),
        "nothing frozen": guided(frozen=0),
        "nothing frozen, rate 0.003, AdamW": guided(frozen=0, rate=3e-3, decay=0.05),
        "nothing frozen, 256 px": guided(256, frozen=0),
        "nothing frozen, narrow fourth stage": guided(frozen=0, stages=4, top=128),
        "nothing frozen, four stages": guided(frozen=0, stages=4),
        "128 px, 12 epochs, wide": guided(128, 12),
        "128 px, 12 epochs": guided(128, 12, True),
    },
}


def exported(image, rng):
    """As a slice may reach the web: cropped to the head, in a brighter window, small, and as JPEG."""
    rows, columns = (np.flatnonzero((image > 30).any(axis=axis)) for axis in (1, 0))
    head = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    picture = Image.fromarray(stretch(head.clip(0, np.percentile(head, rng.uniform(93, 99.5))).astype(float)))
    picture.thumbnail((160, 160))
    picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(50, 90)))
    return stretch(resize(np.asarray(Image.open(file)), len(image)))


def score(name, candidate):
    settings = dict(CANDIDATES[name][candidate])
    split, n_folds, used = ("patient", 3, 3) if name == "tumour_guided" else ("slice", 5, 4 if "btc" in name else 3)
    data = btlib.load("figshare", settings.pop("size"))
    data = data[folds(data, split)[0][0]]
    pairs = folds(data, split, n_folds)[:used]
    result = btlib.evaluate(btlib.CNNClassifier(**settings), data, pairs, cache=False)
    row = {"network": name, "candidate": candidate, **result.summary()[["accuracy", "low", "high", "fit seconds"]]}
    if name == "tumour_guided":
        rng, right, dice = np.random.default_rng(0), [], []
        for model, (_, rows) in zip(result.models, pairs, strict=True):
            right += list(model.predict([exported(image, rng) for image in data.images[rows]]) == data.labels[rows])
            if model.network_.outlines:
                found, masks = tumour_probability(model.network_, data.images[rows]) > 0.5, data.masks[rows]
                dice += list(2 * (found & masks).sum(axis=(1, 2)) / (found.sum(axis=(1, 2)) + masks.sum(axis=(1, 2))))
        row |= {"accuracy when exported": np.mean(right), "Dice": pd.Series(dice).mean()}
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("networks", nargs="+", choices=CANDIDATES)
    parser.add_argument("--jobs", type=int, default=1, help="candidates at once")
    parser.add_argument("--csv", type=Path)
    options, rows = parser.parse_args(), []
    jobs = (delayed(score)(name, candidate) for name in options.networks for candidate in CANDIDATES[name])
    for row in Parallel(options.jobs, return_as="generator_unordered")(jobs):
        rows.append(row)
        print(*(f"{value:.3f}" if isinstance(value, float) else value for value in row.values()), sep=" | ", flush=True)
        if options.csv:
            write_csv(pd.DataFrame(rows).sort_values(["network", "accuracy"]), options.csv)


if __name__ == "__main__":
    main()

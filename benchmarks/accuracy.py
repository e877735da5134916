"""Accuracy on Figshare's held-out patients over several seeds, to check that a change to training costs none.

python benchmarks/accuracy.py
PYTHONPATH=OTHER_CLONE python benchmarks/accuracy.py
"""

import argparse
from functools import partial

import numpy as np

import btlib
from btlib.evaluation import holdout
from btlib.models import Guided

EIGHT_EPOCHS = {"epochs": 8, "learning_rate": 1.5e-3, "warmup_steps": 60, "cosine_decay": True, "augment": True}
# size, changes to the recipe
NETWORKS = {
    "btc_fcnn": (64, {"early_stopping": False}),
    "cnn12": (64, {"epochs": 10}),
    "tumour_guided": (64, {"network": partial(Guided, window=1, stages=3), **EIGHT_EPOCHS}),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    for name in options.networks:
        size, changes = NETWORKS[name]
        data = btlib.load("figshare", size)
        nets = [btlib.CNNClassifier(name, random_state=seed).set_params(**changes) for seed in range(options.seeds)]
        scores = 100 * np.array([btlib.evaluate(net, data, [holdout(data)]).accuracy for net in nets])
        print(f"{name} at {size} px: {scores.mean():.1f} %, from {scores.round(1)}", flush=True)


if __name__ == "__main__":
    main()

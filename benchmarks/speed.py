"""Training and prediction speed of btlib beside Keras on TensorFlow and PyTorch, each through its public interface.

    python -m venv ~/peers && ~/peers/bin/pip install -r benchmarks/peers.txt
    python benchmarks/speed.py --peers ~/peers/bin/python

Each contender is a process of its own, and they take turns. A first, shorter turn compiles and is reported apart.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pandas as pd
import psutil
from contenders import CONTENDERS
from flax import nnx

from btlib.models import AvgPool, Conv, Dense, Dropout, Flatten, GridNetwork, MaxPool, Network, build

TURN_SECONDS = 2
FLOAT32 = ["btlib", "other btlib", "Keras float32", "PyTorch float32"]


def students_own(size, n_classes, rngs):
    blocks = [Conv(12, 5, padding=2), MaxPool(), Conv(24, 3), Conv(24, 3), AvgPool(), Conv(48, 3), MaxPool()]
    return Network([*blocks, Flatten(), Dense(32), Dense(n_classes, activation=None)], size, rngs)


def narrow_cnn12(size, n_classes, rngs):
    """The 12-layer CNN with no padding, and smaller dense layers."""
    head = [Flatten(), Dense(128), Dropout(0.5), Dense(64), Dropout(0.5), Dense(n_classes, activation=None)]
    return Network([*[Conv(32, 3), MaxPool()] * 3, *head], size, rngs)


class PlainFlax(nnx.Module):
    """`narrow_cnn12` as a student would write it, with none of btlib's layers."""

    def __init__(self, size, n_classes, rngs):
        self.convs = nnx.List(nnx.Conv(channels, 32, (3, 3), padding="VALID", rngs=rngs) for channels in (1, 32, 32))
        for _ in self.convs:
            size = (size - 2) // 2
        self.dense = nnx.List([nnx.Linear(32 * size**2, 128, rngs=rngs), nnx.Linear(128, 64, rngs=rngs)])
        self.dropout, self.out = nnx.Dropout(0.5, rngs=rngs), nnx.Linear(64, n_classes, rngs=rngs)

    def __call__(self, x):
        for conv in self.convs:
            x = nnx.max_pool(nnx.relu(conv(x)), (2, 2), (2, 2))
        x = x.reshape(len(x), -1)
        for dense in self.dense:
            x = self.dropout(nnx.relu(dense(x)))
        return self.out(x)


# network, size, batch, optimiser, batches an epoch
CASES = {
    "btc_fcnn": ("btc_fcnn", 256, 25, "adam", 16),
    "btc_fcnn, medium": ("btc_fcnn", 150, 18, "adam", 32),
    "btc_fcnn, small": ("btc_fcnn", 64, 25, "adam", 96),
    "cnn12": (narrow_cnn12, 128, 64, "adam", 16),
    "cnn12, large": (narrow_cnn12, 200, 20, "adam", 16),
    "cnn12, small": (narrow_cnn12, 32, 64, "adam", 96),
    "irmak_detect": ("irmak_detect", 227, 32, "sgd", 16),
    "irmak_type": ("irmak_type", 227, 64, "sgd", 8),
    "irmak_grade": ("irmak_grade", 227, 64, "sgd", 8),
    "grid point": (GridNetwork(blocks=3, filters=32, kernel=5, activation="elu"), 227, 16, "sgd", 64),
    "resnet18": ("resnet18", 224, 25, "adam", 8),
    "student's own": (students_own, 100, 32, "adam", 32),
    "plain Flax": (PlainFlax, 100, 32, "adam", 16),
}


def built(name):
    network, size = CASES[name][:2]
    network = narrow_cnn12 if network is PlainFlax else network  # whose layers tell the peers what to build
    return build(network, size, 3) if isinstance(network, str) else network(size, 3, nnx.Rngs(0))


def describe(name, scale):
    """A case as plain data, from which a peer builds the same network. No layers means ResNet-18."""
    network, (_, size, batch, optimizer, batches) = built(name), CASES[name]
    case = {"name": name, "size": size, "batch": batch, "optimizer": optimizer, "images": batch * batches * scale}
    if not isinstance(network, Network):
        return case | {"layers": None, "channels": 3, "multiply-adds": network.backbone.multiply_adds}
    layers = [
        (type(layer).__name__, {key: getattr(value, "__name__", value) for key, value in vars(layer).items()})
        for layer in network.layers
    ]
    work = int(network.table()["multiply-adds"].sum())
    return case | {"layers": layers, "channels": network.channels, "multiply-adds": work}


def matrix_peak():
    """Float32 GFLOP/s of a product of large matrices."""
    matrix, seconds = jnp.ones((3072, 3072)), []
    for _ in range(5):
        started = time.perf_counter()
        (matrix @ matrix).block_until_ready()
        seconds.append(time.perf_counter() - started)
    return 2 * len(matrix) ** 3 / min(seconds) / 1e9


def take_turn(name, worker, epochs):
    """Seconds for an epoch and to predict, the parameters, and the most memory seen meanwhile."""
    process, finished, memory = psutil.Process(worker.pid), threading.Event(), [0]

    def watch():
        while not finished.wait(0.05):
            memory.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    print(epochs, file=worker.stdin, flush=True)
    answer = worker.stdout.readline()
    finished.set()
    if not answer:
        sys.exit(f"{name} failed. --verbose shows why.")
    return [*json.loads(answer), max(memory)]


def entrants(options):
    """Each contender's Python and environment."""
    one_dnn = {"TF_ENABLE_ONEDNN_OPTS": "1"}  # TensorFlow leaves it off on some processors, and is then far slower
    found = {name: (options.peers, one_dnn) for name in CONTENDERS if options.peers}
    found["btlib"] = sys.executable, {}
    found["other btlib"] = options.other and (sys.executable, {"PYTHONPATH": options.other})
    return {name: found[name] for name in options.contenders if found.get(name)}


def race(case, options):
    script, workers = Path(__file__).with_name("contenders.py"), {}
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "stderr": None if options.verbose else subprocess.DEVNULL,
    }
    with ExitStack() as running:
        for name, (python, variables) in entrants(options).items():
            command = [python, script, name, json.dumps(case)]
            worker = subprocess.Popen(command, env=os.environ | variables, encoding="utf-8", **pipes)
            workers[name] = running.enter_context(worker)
        for worker in workers.values():
            worker.stdout.readline()
        rounds = [{name: take_turn(name, worker, 1) for name, worker in workers.items()}]
        for _ in range(options.repeats):
            epochs = {name: max(1, round(TURN_SECONDS / turn[0])) for name, turn in rounds[-1].items()}
            rounds.append({name: take_turn(name, worker, epochs[name]) for name, worker in workers.items()})
    first = rounds.pop(0)
    if len({turn[2] for turn in first.values()}) > 1:
        sys.exit(f"The contenders' networks differ in their numbers of parameters: {first}")
    for name in workers:
        training, prediction, _, memory = np.array([turns[name] for turns in rounds]).T
        row = {key: case[key] for key in ("name", "size", "batch", "multiply-adds")} | {"contender": name}
        for job, rates in {"train": case["images"] / training, "predict": case["images"] / prediction}.items():
            row |= {job: np.median(rates), f"{job} low": rates.min(), f"{job} high": rates.max()}
        steady = np.median(training) + np.median(prediction)
        yield row | {"compile s": sum(first[name][:2]) - steady, "peak MB": max(*memory, first[name][3]) / 2**20}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", help="a Python that has Keras, TensorFlow and PyTorch")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--other", help="the folder of another version of btlib, to race it too")
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=FLOAT32)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=int, default=1, help="this many times more images, for a faster machine")
    parser.add_argument("--csv", type=Path, help="where to write the table")
    parser.add_argument("--verbose", action="store_true")
    options = parser.parse_args()
    print(f"Matrix products peak at {matrix_peak():.0f} GFLOP/s. Rates are images a second.")
    tables = []
    for name in options.cases:
        tables.append(pd.DataFrame(race(describe(name, options.scale), options)).round(1))
        print(f"\n{name}\n{tables[-1].iloc[:, 4:].to_string(index=False)}", flush=True)
        if options.csv:
            pd.concat(tables).to_csv(options.csv, index=False, encoding="utf-8", lineterminator="\n")


if __name__ == "__main__":
    main()

"""Training speed of btlib beside Keras on TensorFlow, each through its own `fit`.

    python -m venv ~/peers && ~/peers/bin/pip install -r benchmarks/peers.txt
    python benchmarks/train_speed.py --peers ~/peers/bin/python

Every run is a new process, and the contenders take turns. The first epoch, which compiles, is reported apart.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

import numpy as np

EPOCHS = 3


def time_btlib(images: np.ndarray, labels: np.ndarray, batch: int, _: str) -> tuple[float, float, int]:
    from btlib import CNNClassifier

    net = CNNClassifier("btc_fcnn", batch_size=batch, early_stopping=False)
    seconds = []
    for epochs in (1, EPOCHS):
        started = time.perf_counter()
        net.set_params(epochs=epochs).fit(images, labels)
        seconds.append(time.perf_counter() - started)
    return seconds[0], seconds[1], net.n_parameters_


def time_keras(images: np.ndarray, labels: np.ndarray, batch: int, precision: str) -> tuple[float, float, int]:
    import keras
    from keras import layers

    keras.mixed_precision.set_global_policy(precision)
    model = keras.Sequential([keras.Input((*images.shape[1:], 1))])
    for block in range(3):
        for filters, kernel in [(10, 1), (32, 3), (10, 1)][block == 0 :]:
            model.add(layers.Conv2D(filters, kernel, activation="relu"))
        model.add(layers.AveragePooling2D(2))
    for layer in (layers.Flatten(), layers.Dense(64, activation="relu"), layers.Dense(3, dtype="float32")):
        model.add(layer)
    model.compile(
        keras.optimizers.Adam(1e-3), keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"]
    )
    scaled = images[..., None] / np.float32(255)
    seconds = []
    for epochs in (1, EPOCHS):
        started = time.perf_counter()
        model.fit(scaled, labels, batch_size=batch, epochs=epochs, verbose=0)
        seconds.append(time.perf_counter() - started)
    return seconds[0], seconds[1], model.count_params()


CONTENDERS = {
    "btlib": (time_btlib, "float32"),
    "Keras float32": (time_keras, "float32"),
    "Keras bfloat16": (time_keras, "mixed_bfloat16"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", required=True, help="a Python that has Keras and TensorFlow")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--batch", type=int, default=25)
    parser.add_argument("--images", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--worker", choices=CONTENDERS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        rng = np.random.default_rng(0)
        images = rng.integers(0, 256, (options.images, options.size, options.size), dtype=np.uint8)
        measure, precision = CONTENDERS[options.worker]
        print(json.dumps(measure(images, rng.integers(3, size=options.images), options.batch, precision)))
        return

    runs: dict[str, list[list[float]]] = {name: [] for name in CONTENDERS}
    for _ in range(options.repeats):
        for name in CONTENDERS:
            command = [sys.executable if name == "btlib" else options.peers, *sys.argv, "--worker", name]
            finished = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
            if finished.returncode:
                sys.exit(f"{name} failed:\n{finished.stderr}")
            runs[name].append(json.loads(finished.stdout.splitlines()[-1]))
    print("| | Images a second (range) | btlib's lead | Start-up, s | Parameters |\n|---|---|---|---|---|")
    rates = {name: sorted(EPOCHS * options.images / run[1] for run in each) for name, each in runs.items()}
    for name, each in runs.items():
        rate = statistics.median(rates[name])
        start_up = statistics.median(first - steady / EPOCHS for first, steady, _ in each)
        lead = statistics.median(rates["btlib"]) / rate
        spread = f"{rates[name][0]:.0f} to {rates[name][-1]:.0f}"
        print(f"| {name} | {rate:.0f} ({spread}) | {lead:.2f}x | {start_up:.1f} | {each[0][2]:,} |")


if __name__ == "__main__":
    main()

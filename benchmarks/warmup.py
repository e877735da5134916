"""How often BTC-fCNN fails to start learning at its paper's learning rate, with and without warm-up.

Only training accuracy is read, so no test fold has a say in the choice.

    python benchmarks/warmup.py --size 64 --seeds 20
"""

import argparse
import warnings

import btlib
from btlib.training import TrainingWarning


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--warmup-steps", type=int, nargs="+", default=[0, 200])
    options = parser.parse_args()
    data = btlib.load("figshare", size=options.size)
    warnings.simplefilter("ignore", TrainingWarning)
    for steps in options.warmup_steps:
        net = btlib.CNNClassifier("btc_fcnn", epochs=3, warmup_steps=steps, early_stopping=False)
        accuracies = [
            net.set_params(random_state=seed).fit(data.images, data.labels).history_["accuracy"].iloc[-1]
            for seed in range(options.seeds)
        ]
        stuck = sum(accuracy < 0.5 for accuracy in accuracies)  # the largest class has 46.5 % of the slices
        listed = " ".join(f"{accuracy:.2f}" for accuracy in sorted(accuracies))
        print(f"{steps} warm-up steps: {stuck} of {options.seeds} stuck. Accuracy in epoch 3: {listed}", flush=True)


if __name__ == "__main__":
    main()

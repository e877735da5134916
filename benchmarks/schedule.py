"""How well BTC-fCNN fits its training slices at a constant rate of 0.01, and with our warm-up and decay.

python benchmarks/schedule.py --size 64 --seeds 6
"""

import argparse

import btlib

SCHEDULES = {"constant": {"warmup_steps": 0, "cosine_decay": False}, "warm-up and decay": {}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--seeds", type=int, default=6)
    options = parser.parse_args()
    data = btlib.load("figshare", size=options.size)
    for name, schedule in SCHEDULES.items():
        net = btlib.CNNClassifier("btc_fcnn", early_stopping=False, **schedule)
        accuracies = [
            net.set_params(random_state=seed).fit(data.images, data.labels).history_["accuracy"].iloc[-1]
            for seed in range(options.seeds)
        ]
        print(f"{name}: training accuracy in the last epoch", *(f"{each:.3f}" for each in sorted(accuracies)))


if __name__ == "__main__":
    main()

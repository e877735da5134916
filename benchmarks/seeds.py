"""How much a tumour-guided recipe's score on Figshare depends on the seed. Each seed costs five fits.

python benchmarks/seeds.py --csv figures/paper/seeds.csv
"""

import argparse
from pathlib import Path

import pandas as pd

import btlib
from btlib.course.profiles import settings_for
from btlib.course.tables import write_csv


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--network", default="tumour_guided")
    parser.add_argument("--size", type=int, default=settings_for("paper").guided_size)
    parser.add_argument("--splits", nargs="+", default=["patient", "official"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--csv", type=Path)
    options = parser.parse_args()
    data, rows = btlib.load("figshare", options.size), []
    for seed in options.seeds:
        for split in options.splits:
            result = btlib.evaluate(btlib.CNNClassifier(options.network, random_state=seed), data, split)
            print(f"{options.network}, seed {seed}: {result}", flush=True)
            about = {"network": options.network, "size": options.size, "split": split, "seed": seed}
            rows.append(about | result.summary().to_dict())
            if options.csv:
                write_csv(pd.DataFrame(rows), options.csv)


if __name__ == "__main__":
    main()

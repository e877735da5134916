"""How much a tumour-guided recipe's scores on Figshare depend on the seed. Each seed, split and fold costs one fit.

python benchmarks/seeds.py --csv figures/paper/experiments/guided_seeds.csv
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import btlib
from btlib.course.profiles import settings_for
from btlib.course.provenance import with_provenance
from btlib.course.tables import write_csv
from btlib.evaluation import folds
from btlib.outlines import dice, tumour_probability


def row(network, data, split, seed, numbers):
    pairs = [pair for number, pair in enumerate(folds(data, split), 1) if number in numbers]
    net = btlib.CNNClassifier(network, random_state=seed)
    result = btlib.evaluate(net, data, pairs)
    print(f"{network}, split {split}, seed {seed}: {result}", flush=True)
    scores = {"network": network, "size": data.size, "split": split, "folds": " ".join(map(str, numbers))}
    scores |= {"slices": len(result.predictions), **result.summary()}
    if result.models[0].network_.outlines:
        tests = [(model.network_, data[rows]) for model, (_, rows) in zip(result.models, pairs, strict=True)]
        overlaps = [dice(tumour_probability(each, test.images) > 0.5, test.masks) for each, test in tests]
        scores["Dice"] = np.concatenate(overlaps).mean()
    return with_provenance(pd.DataFrame([scores]), vars(net.recipe()), seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--network", default="tumour_guided", help="the name of a tumour-guided recipe")
    parser.add_argument("--size", type=int, default=settings_for("paper").guided_size)
    parser.add_argument("--splits", nargs="+", default=["patient", "official"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--folds", nargs="+", type=int, choices=range(1, 6), default=[1, 2, 3, 4, 5])
    parser.add_argument("--csv", type=Path)
    options = parser.parse_args()
    data, rows = btlib.load("figshare", options.size), []
    for seed in options.seeds:
        for split in options.splits:
            rows.append(row(options.network, data, split, seed, options.folds))
            if options.csv:
                write_csv(pd.concat(rows), options.csv)


if __name__ == "__main__":
    main()

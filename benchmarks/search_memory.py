"""Memory while one process searches many architectures, each of which is compiled anew.

Set BTLIB_CACHE to an empty folder first, or stored trials will be read instead.
"""

import argparse

import psutil
from sklearn.model_selection import ParameterSampler

import btlib
from btlib.course.profiles import settings_for
from btlib.models import GridNetwork
from btlib.search import grid_search


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architectures", type=int, default=200)
    count = parser.parse_args().architectures
    data = btlib.load("phantom", size=24)[::24]
    grid = settings_for("paper").architecture_grid | {"network__blocks": [1, 2]}
    points = [
        {name: [value] for name, value in point.items()} for point in ParameterSampler(grid, count, random_state=0)
    ]
    net = btlib.CNNClassifier(GridNetwork(stride=2), epochs=1)
    for start in range(0, count, 25):
        grid_search(net, points[start : start + 25], data, n_folds=2, n_jobs=1)
        print(f"{min(start + 25, count)} architectures: {psutil.Process().memory_info().rss / 1e6:.0f} MB", flush=True)


if __name__ == "__main__":
    main()

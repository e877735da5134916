"""Run one of the papers' long experiments alone. If it is interrupted, it resumes.

    python benchmarks/experiments.py btc_fcnn_case_1 --seed 1

Its rows go to figures/paper/experiments/, beside those of other seeds. The networks and protocols are those of the
notebooks' cells, so with seed 0 the folds also serve `btlib run paper`. docs/experiments.md describes each one.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from notebook_code import value_of
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

import btlib
from btlib import plots
from btlib.course.lesson import Lesson
from btlib.course.profiles import REPRODUCTION, settings_for
from btlib.course.provenance import with_provenance
from btlib.course.tables import read_csv, write_csv
from btlib.evaluation import folds, holdout
from btlib.evaluation.splits import describe
from btlib.features import Thumbnails
from btlib.models import GridNetwork
from btlib.models.pretrained import WeightsUnavailable
from btlib.search import grid_search

FOLDER = REPRODUCTION / "experiments"
SPLITS = ("slice", "patient")
TASKS = ("detect", "type", "grade")
IRMAKS_BASELINES = ("alexnet", "inception_v3", "resnet50", "vgg16", "googlenet")
BTC_BASELINES = ("vgg16", "vgg19", "inception_v3", "resnet50", "mobilenet_v2")
FROZEN_SIZE, FINE_TUNED_SIZE = 96, 75  # the papers' 224 px need a GPU, and Inception needs 75
from_notebook = partial(value_of, profile="paper")

# Each experiment yields its rows as (method, protocol, result or the cause for having none, data, further facts).


def btc(seed, filters, case, profile="paper"):
    names = "net, variant, data, repeat_rounds, chain, second_pass"
    net, variant, data, repeat_rounds, chain, second_pass = value_of("04", names, profile=profile)
    net = (net if filters == 10 else variant(filters)).set_params(random_state=seed)
    method, pairs = f"BTC-fCNN, {filters or 'no'} filters of 1x1", folds(data, "slice", seed=seed)
    if case == "case_1":
        results = {"case 1": btlib.evaluate(net, data, pairs)}
    elif case == "case_2":
        rounds = repeat_rounds(net, data, 5)
        results = {f"round {number}": each for number, each in enumerate(rounds[:-1], 1)} | {"case 2": rounds[-1]}
    elif case == "case_3":
        links = chain(net, data, pairs)
        results = {f"link {number}": links.fold(number) for number in range(1, 6)}
        results["case 3"] = second_pass(links, data, pairs)
    else:
        results = {"by patient": btlib.evaluate(net.set_params(validation_split="patient"), data)}
    for protocol, result in results.items():
        yield method, protocol, result, data, {}


def cnn12(seed, split):
    (net, data, _), five_splits = from_notebook("02", "lesson.scaled_down('cnn12', nets['cnn12']), five_splits")
    result = five_splits(net.set_params(random_state=seed), data, split)
    yield "cnn12", f"80:20, {describe(data, split)}", result, data, {}
    both = [btlib.evaluate_fitted(model, data) for model in result.models]
    yield "cnn12", "the same models, on training and test slices together", btlib.Result.join(both), data, {}


def irmak(seed, task, protocol, splits=SPLITS):
    name = f"irmak_{task}"
    net, data, _ = from_notebook("02", f"lesson.scaled_down({name!r}, nets[{name!r}], {task!r})")
    protocols = from_notebook("02", "protocols")
    results = {}
    for split in splits:
        label = f"{protocol}, {describe(data, split)}"
        results[label] = protocols[protocol](net.set_params(random_state=seed), data, split)
        yield name, label, results[label], data, {}
    if protocol == "converged" and seed == 0:
        for kind, draw in {"curves": plots.curves, "roc": plots.rocs}.items():
            figure = Lesson("02", "paper").stamped(draw(results), data)
            figure.savefig(FOLDER / f"{name}_{splits[0]}_{kind}.png", bbox_inches="tight", metadata={"Software": None})


def irmak_search(seed, task):
    """Both stages with the grids and the size of `class`. The search never sees the test part."""
    small = settings_for("class")
    data = Lesson("03", "class").load(small.search_size, task)
    three_way, net = value_of("02", "three_way"), value_of("03", "net", profile="class")
    for split in SPLITS:
        train, _ = holdout(data, 0.2, split)
        winner, best = clone(net).set_params(network=GridNetwork(stride=small.search_stride), random_state=seed), {}
        for grid in (small.architecture_grid, small.training_grid):
            search = grid_search(winner, grid, data[train], split, n_folds=small.search_folds)
            winner, best = search.best_model, best | search.best_params
        facts = {name.removeprefix("network__"): value for name, value in best.items()}
        yield "the search's winner", f"60:20:20, {describe(data, split)}", three_way(winner, data, split), data, facts


def irmak_baselines(seed, task):
    """No seed changes these."""
    frozen, data = from_notebook("06", "frozen"), Lesson("06", "paper").load(FROZEN_SIZE, task)
    methods = {"nearest thumbnail": lambda: make_pipeline(Thumbnails(32), KNeighborsClassifier(1))}
    methods |= {f"{name}, frozen": partial(frozen, name, data) for name in IRMAKS_BASELINES}
    for method, make in methods.items():
        for split in SPLITS:
            result = attempt(make, data, [holdout(data, 0.2, split, balanced=True)])
            yield method, f"80:20, {describe(data, split)}", result, data, {}


def fine_tuned(seed, name):
    data = btlib.load("figshare", FINE_TUNED_SIZE)
    result = attempt(partial(btlib.CNNClassifier, name, random_state=seed), data, folds(data, "slice")[:1])
    yield f"{name}, fine-tuned", "first fold, by slice", result, data, {}


def attempt(make, data, pairs):
    try:
        return btlib.evaluate(make(), data, pairs)
    except WeightsUnavailable as cause:
        return str(cause)


CASES = ("case_1", "case_2", "case_3", "by_patient")
EXPERIMENTS = {
    **{f"btc_fcnn_{case}": partial(btc, filters=10, case=case) for case in CASES},
    **{f"btc_fcnn_no_1x1_{case}": partial(btc, filters=0, case=case) for case in CASES[:3]},
    **{f"btc_fcnn_no_1x1_{case}_small": partial(btc, filters=0, case=case, profile="class") for case in CASES[:3]},
    **{f"btc_fcnn_{filters}_case_1": partial(btc, filters=filters, case="case_1") for filters in (8, 16)},
    **{f"cnn12_by_{split}": partial(cnn12, split=split) for split in SPLITS},
    **{f"irmak_{task}": partial(irmak, task=task, protocol="60:20:20") for task in TASKS},
    **{
        f"irmak_{task}_converged_by_{split}": partial(irmak, task=task, protocol="converged", splits=[split])
        for task in TASKS
        for split in SPLITS
    },
    **{f"irmak_{task}_search": partial(irmak_search, task=task) for task in TASKS},
    **{f"irmak_{task}_baselines": partial(irmak_baselines, task=task) for task in TASKS},
    **{f"fine_tuned_{name}": partial(fine_tuned, name=name) for name in BTC_BASELINES},
}


def row(seed, method, protocol, result, data, facts):
    about, settings = {"method": method, "protocol": protocol, "data": data.name, "size": data.size}, {}
    if isinstance(result, str):
        about["not run"] = result
    else:
        about |= {"folds": len(result.models), **result.summary(), **facts}
        if isinstance(model := result.models[0], btlib.CNNClassifier):
            about["epochs run"] = np.mean([len(each.history_) for each in result.models])
            about["updates"] = np.mean([each.n_steps_ for each in result.models])
            about["training accuracy"] = np.mean([each.history_["accuracy"].iloc[-1] for each in result.models])
            settings = {name: value for name, value in vars(model.recipe()).items() if value}
    return with_provenance(pd.DataFrame([about]), {"size": data.size, **settings}, seed)


def run(name, seed):
    FOLDER.mkdir(exist_ok=True)
    table = pd.concat(row(seed, *each) for each in EXPERIMENTS[name](seed))
    shown = table.filter(["method", "protocol", "seed", "accuracy", "leak", "not run"])
    print(shown.to_string(index=False), flush=True)
    file = FOLDER / f"{name}.csv"
    others = [read_csv(file).query("seed != @seed")] if file.exists() else []
    write_csv(pd.concat([*others, table]).sort_values("seed", kind="stable"), file)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=EXPERIMENTS, metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--seed", type=int, default=0, help="of the weights, and of BTC-fCNN's folds by slice")
    options = parser.parse_args()
    for name in options.names:
        run(name, options.seed)


if __name__ == "__main__":
    main()

"""`compare`: several methods in one table, with each one's paired gap to the best."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from btlib.evaluation.result import RESAMPLES, Result


def compare(results: Mapping[str, Result | Sequence[Result]]) -> pd.DataFrame:
    """A row for each method, in the order given: its scores, and how far its accuracy is behind the best one.

    `gap low` and `gap high` are the gap's 95 % interval. All methods are scored on the same resampled patients, so
    the luck that they share cancels. If `gap low` is not above 0, the test cannot tell that method from the best.

    Parameters
    ----------
    results : dict
        For each method's name a `Result`, or a list with one for each seed. Seeds are averaged, and resampled too.
        All methods must have been tested on the same patients.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> guesses = [btlib.evaluate(DummyClassifier(strategy="uniform", random_state=seed), data) for seed in (0, 1)]
    >>> table = compare({"nearest": btlib.evaluate(KNeighborsClassifier(1), data), "guess": guesses})
    >>> table["seeds"].tolist()
    [1, 2]
    """
    seeds = {name: [each] if isinstance(each, Result) else list(each) for name, each in results.items()}
    if not seeds or not all(seeds.values()):
        raise ValueError("compare needs at least one method, and at least one result for each.")
    groups = {name: set().union(*(result.per_patient.index for result in each)) for name, each in seeds.items()}
    first = next(iter(seeds))
    if odd := [name for name in seeds if groups[name] != groups[first]]:
        raise ValueError(f"{first!r} and {odd[0]!r} were tested on different patients, so they cannot be paired.")

    rng, names = np.random.default_rng(0), sorted(groups[first])
    group_draws = rng.multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    resampled = {name: _resample(each, names, group_draws, rng) for name, each in seeds.items()}
    table = pd.DataFrame({name: _scores(each, resampled[name]) for name, each in seeds.items()}).T
    best = table["accuracy"].idxmax()
    table["gap"] = table["accuracy"].max() - table["accuracy"]
    gaps = [np.nanquantile(resampled[best] - resampled[name], [0.025, 0.975]) for name in seeds]
    table[["gap low", "gap high"]] = gaps
    return table.astype({"seeds": int})


def _resample(seeds: list[Result], groups: list[str], group_draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An accuracy for each row of `group_draws`, which says how often each group was drawn."""
    counts = np.array([result.per_patient[["right", "wrong"]].reindex(groups, fill_value=0) for result in seeds])
    seed_draws = rng.multinomial(len(seeds), np.full(len(seeds), 1 / len(seeds)), RESAMPLES)
    right, wrong = np.einsum("rs,rg,sgk->kr", seed_draws, group_draws, counts, optimize=True)
    return right / np.where(right + wrong, right + wrong, np.nan)


def _scores(seeds: list[Result], resampled: np.ndarray) -> pd.Series:
    summaries = pd.DataFrame([result.summary() for result in seeds])
    scores = summaries.mean(skipna=False)
    if len(seeds) > 1:
        low, high = np.nanquantile(resampled, [0.025, 0.975])
        scores["low"], scores["high"] = min(low, scores["low"]), max(high, scores["high"])
    return pd.concat([scores, pd.Series({"seeds": len(seeds), "seed spread": summaries["accuracy"].std()})])

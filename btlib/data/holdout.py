"""Setting whole groups aside, for validation or for a test."""

import numpy as np
import pandas as pd


def hold_out(
    labels: np.ndarray, groups: np.ndarray, fraction: float, seed: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Indices to keep and indices to set aside: about `fraction` of each class, in whole groups."""
    if not 0 < fraction < 1:
        raise ValueError(f"The share to hold out must lie between 0 and 1, not {fraction}.")
    counts = pd.crosstab(groups, labels)
    counts = counts.iloc[np.random.default_rng(seed).permutation(len(counts))]
    main_class = counts.idxmax(axis=1)
    chosen = []
    for _, sizes in counts.sum(axis=1).groupby(main_class):
        # The run of groups that comes closest to the share: at least one, but never a class's last.
        closest = int(np.argmin(abs(sizes.cumsum().to_numpy() - fraction * sizes.sum())))
        chosen += sizes.index[: min(closest + 1, len(sizes) - 1)].tolist()
    if not chosen:
        raise ValueError(f"Cannot hold any group out: there are only {len(counts)}, and each class needs its own.")
    aside = np.isin(groups, chosen)
    return np.flatnonzero(~aside), np.flatnonzero(aside)

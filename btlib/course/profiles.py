"""Every setting that differs between profiles, in one table."""

from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parents[2]
PROFILES = ("demo", "class", "paper")

# fmt: off
SETTINGS = {
    # setting              demo     class    paper
    "real_data":          (False,   True,    True),
    "viewing_size":       (128,     256,     256),
    # Notebook 04
    "btc_size":           (40,      64,      256),
    "btc_epochs":         (8,       10,      10),
    "btc_rounds":         (2,       5,       5),
    "btc_locked_sets":    (2,       3,       5),
    "btc_variants":       (["no_1x1"], ["8", "16", "no_1x1"], ["8", "16", "no_1x1"]),
    "btc_chain_variants": ([],      [],      ["no_1x1"]),
}
# fmt: on


def settings_for(profile: str) -> SimpleNamespace:
    if profile not in PROFILES:
        raise ValueError(f"No profile is called {profile!r}. The profiles are: {', '.join(PROFILES)}.")
    return SimpleNamespace(**{name: values[PROFILES.index(profile)] for name, values in SETTINGS.items()})

"""Every setting that differs between profiles, in one table."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

# Installed from a wheel, as in Colab, the package carries the notebooks and tables, and works in the current folder.
_PACKAGED = Path(__file__).resolve().with_name("committed")
ROOT = Path.cwd() if _PACKAGED.is_dir() else _PACKAGED.parents[2]
COMMITTED = (_PACKAGED if _PACKAGED.is_dir() else ROOT / "figures") / "class"
NOTEBOOKS = _PACKAGED.with_name("notebooks") if _PACKAGED.is_dir() else ROOT / "notebooks"
REPRODUCTION = COMMITTED.with_name("paper")
PROFILES = ("demo", "class", "paper")
ONE_SPLIT, BOTH = ["60:20:20"], ["60:20:20", "five folds"]  # Irmak's protocols
ALL = [*BOTH, "converged"]


def _architectures(*axes: list[Any]) -> dict[str, list[Any]]:
    names = ["blocks", "dense_layers", "filters", "kernel", "activation"]
    return {f"network__{name}": values for name, values in zip(names, axes, strict=True)}


def _trainings(*axes: list[Any]) -> dict[str, list[Any]]:
    return dict(zip(["learning_rate", "momentum", "l2", "batch_size"], axes, strict=True))


def _each(way: str, *networks: str) -> dict[str, str]:
    return dict.fromkeys(networks, way)


def _brief(epochs: int) -> dict[str, int]:
    return {"epochs": epochs, "batch_size": 16, "warmup_steps": 8}


# fmt: off
SETTINGS: dict[str, tuple[Any, Any, Any]] = {
    # setting              demo     class    paper
    "real_data":          (False,   True,    True),
    "phantom_step":       ({"05": 2, "06": 2, "07": 3, "09": 10}, {}, {}),  # these keep one phantom slice in so many
    "viewing_size":       (128,     256,     256),
    # Notebook 02. Each network has an image size, changes to its recipe, and the protocols that it runs.
    "own_network_size":   (32,      32,      64),
    "irmak_detect":       ((51, {}, ONE_SPLIT), (67, {}, ONE_SPLIT), (227, {}, ALL)),
    # We have fewer slices than Irmak had, so these changes give about as many updates as the paper made.
    "irmak_type":         ((186, {}, []), (186, {}, ONE_SPLIT), (227, {"epochs": 10}, ALL)),
    "irmak_grade":        (
        (51, {"batch_size": 16}, ONE_SPLIT), (67, {"batch_size": 16}, BOTH), (227, {"epochs": 26}, ALL)
    ),
    "cnn12":              ((32, {"epochs": 10}, ["80:20"]), (64, {"epochs": 20}, ["80:20"]), (128, {}, ["80:20"])),
    # Notebook 03
    "search_size":        (24,      32,      227),
    "search_stride":      (2,       2,       4),
    "search_folds":       (2,       3,       5),
    "architecture_grid":  (
        _architectures([1, 2], [1, 2], [16], [3, 5], ["relu"]),
        _architectures([1, 3], [1, 2], [16, 32], [3, 5], ["relu"]),
        _architectures([1, 2, 3, 4], [1, 2, 3, 4], [16, 24, 32, 48, 64, 96, 128], [3, 4, 5, 6, 7],
                       ["elu", "selu", "relu", "leaky_relu"]),
    ),
    "training_grid":      (
        _trainings([1e-4, 5e-4, 1e-3, 5e-3], [0.8, 0.95], [1e-4, 5e-3], [16, 64]),
        _trainings([1e-4, 5e-4, 1e-3, 5e-3], [0.8, 0.95], [1e-4, 5e-3], [16, 64]),
        _trainings([1e-4, 5e-4, 1e-3, 5e-3], [0.8, 0.85, 0.9, 0.95], [1e-4, 5e-4, 1e-3, 5e-3], [4, 8, 16, 32, 64]),
    ),
    # Notebook 04
    "btc_size":           (32,      64,      256),
    "btc_epochs":         (8,       10,      10),
    "btc_rounds":         (2,       5,       5),
    "btc_locked_sets":    (2,       3,       5),
    "btc_variants":       ([0],     [8, 16, 0], [8, 16, 0]),  # filters in the 1x1 layers
    "btc_chain_variants": ([],      [],      [0]),
    # Notebooks 05 and 06. A deep block is a network, and whether to take its ImageNet logits.
    "classic_size":       (65,      160,     227),
    "classic_folds":      ((3, 2),  (10, 5), (10, 5)),  # under the paper's protocol, and by patient for ablations
    "deep_blocks":        (
        {"resnet18": False, "mobilenet_v2": True},
        {"resnet50": False, "resnet18": True},
        {"resnet50": False, "resnet18": True},
    ),
    "baseline_size":      (65,      160,     224),
    "baselines":          (
        _each("frozen", "resnet18", "mobilenet_v2"),
        _each("frozen", "resnet18", "resnet50", "mobilenet_v2", "inception_v3"),
        _each("fine-tuned", "resnet18", "resnet50", "mobilenet_v2", "inception_v3", "vgg16", "vgg19", "alexnet",
              "googlenet"),
    ),
    # Notebook 07. Changes are to a network's default recipe.
    "guided_recipe":      ("tumour_guided_quick", "tumour_guided_quick", "tumour_guided"),
    "guided_size":        (64,      128,     192),
    "guided_changes":     (_brief(3), {}, {}),
    "guided_folds":       (2,       5,       5),
    "guided_official":    ([],      [],      ["official"]),  # further splits
    "scratch_size":       (64,      128,     160),
    "scratch_changes":    (_brief(5), {"epochs": 15}, {}),
    "ablation_size":      (64,      96,      128),
    "ablation_changes":   (_brief(5), {"epochs": 12}, {}),
    "ablation_pretrained": (_brief(3), {"epochs": 6}, {}),
    "guided_sample":      (48,      300,     300),  # test slices for heat maps and spoilt copies
    "explained":          (
        {"cnn12": (32, {"epochs": 20})},
        {"btc_fcnn": (64, {}), "cnn12": (64, {"epochs": 20})},
        {"btc_fcnn": (256, {}), "cnn12": (128, {}), "irmak_detect": (227, {})},
    ),
    # Notebook 08
    "own_size":           (64,      128,     192),
    "own_changes":        (_brief(1), {"epochs": 8}, {}),
}
# fmt: on

# `paper --short` keeps the papers' sizes and epochs, and leaves out what a CPU would need days for:
# the search, the cells tagged "long", and these.
SHORT_SKIPS = "03"
SHORT: dict[str, Any] = {
    **{
        name: (*SETTINGS[name][-1][:2], [*ONE_SPLIT, "converged"])
        for name in ("irmak_detect", "irmak_type", "irmak_grade")
    },
    "btc_chain_variants": [],
    "guided_official": [],
    "baseline_size": 227,
    "baselines": _each("frozen", "resnet18", "resnet50", "mobilenet_v2"),
}


def settings_for(profile: str, short: bool = False) -> SimpleNamespace:
    if profile not in PROFILES:
        raise ValueError(f"No profile is called {profile!r}. The profiles are: {', '.join(PROFILES)}.")
    if short and profile != "paper":
        raise ValueError(f"--short shortens the paper profile, and cannot go with {profile}.")
    settings = {name: values[PROFILES.index(profile)] for name, values in SETTINGS.items()}
    return SimpleNamespace(**settings | (SHORT if short else {}))

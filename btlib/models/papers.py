"""The papers' networks, and the training settings that go with each name."""

from collections.abc import Callable
from functools import partial

from flax import nnx

from btlib.models.guided import Guided
from btlib.models.layers import AvgPool, Conv, Dense, Dropout, Flatten, Layer, MaxPool, ResponseNorm
from btlib.models.network import Network
from btlib.models.pretrained import BACKBONES, FineTuned
from btlib.models.recipe import Recipe


def btc_fcnn(size: int, n_classes: int, rngs: nnx.Rngs, bottleneck: int | None = 10) -> Network:
    """Abd El-Wahab et al. 2023. `bottleneck` is the number of filters in each 1x1 layer."""
    squeeze: list[Layer] = [Conv(bottleneck, 1)] if bottleneck else []
    block = [Conv(32, 3), *squeeze, AvgPool()]
    head: list[Layer] = [Flatten(), Dense(64), Dense(n_classes, activation=None)]
    return Network([*block, *squeeze, *block, *squeeze, *block, *head], size, rngs, unit_range=True)


def cnn12(size: int, n_classes: int, rngs: nnx.Rngs) -> Network:
    """The 12-layer CNN."""
    blocks: list[Layer] = [Conv(32, 3, padding=1), MaxPool()] * 3
    head: list[Layer] = [
        Flatten(),
        Dense(512),
        Dropout(0.5),
        Dense(256),
        Dropout(0.5),
        Dense(n_classes, activation=None),
    ]
    return Network([*blocks, *head], size, rngs, unit_range=True)


def irmak(size: int, n_classes: int, rngs: nnx.Rngs, blocks: int) -> Network:
    """Irmak 2021. Its three networks take the first 2, 6 and 3 of the same blocks."""
    layers: list[Layer] = [Conv(128, 6, stride=4), ResponseNorm(), MaxPool()]
    for filters, kernel in [(96, 6), (96, 2), (24, 6), (24, 6), (32, 4)][: blocks - 1]:
        layers += [Conv(filters, kernel, padding=2), MaxPool()]
    head: list[Layer] = [Flatten(), Dense(512), Dropout(0.3), Dense(n_classes, activation=None)]
    return Network([*layers, *head], size, rngs, channels=3)


_IRMAK = partial(Recipe, epochs=6, optimizer="sgd", learning_rate=5e-3, momentum=0.9, l2=1e-4)
# Warm-up and decay are ours: at a constant 0.01 the network learns badly, or not at all.
_BTC = Recipe(
    batch_size=25,
    learning_rate=0.01,
    warmup_steps=200,
    cosine_decay=True,
    early_stopping=True,
    monitor="val_accuracy",
    patience=5,
    restore_best_weights=False,  # on so few validation slices, the best epoch is often only the luckiest
    validation_fraction=0.05,
)
_GUIDED = partial(Recipe, warmup_steps=60, cosine_decay=True, augment=True)
_OUTLINING = partial(Guided, stages=3, outlines=True)

RECIPES: dict[str, tuple[Callable[..., nnx.Module], Recipe]] = {
    "btc_fcnn": (btc_fcnn, _BTC),
    "btc_fcnn_8": (partial(btc_fcnn, bottleneck=8), _BTC),
    "btc_fcnn_16": (partial(btc_fcnn, bottleneck=16), _BTC),
    "btc_fcnn_no_1x1": (partial(btc_fcnn, bottleneck=None), _BTC),
    "cnn12": (cnn12, Recipe(epochs=100, batch_size=64, cosine_decay=True)),
    "irmak_detect": (partial(irmak, blocks=2), _IRMAK(batch_size=32)),
    "irmak_type": (partial(irmak, blocks=6), _IRMAK(batch_size=64)),
    "irmak_grade": (partial(irmak, blocks=3), _IRMAK(batch_size=64)),
    "tumour_guided": (partial(_OUTLINING, window=0.67), _GUIDED(epochs=24, learning_rate=1.5e-3, augment="wide")),
    "tumour_guided_quick": (partial(_OUTLINING, window=0.625), _GUIDED(epochs=12, learning_rate=1.5e-3)),
    "tumour_guided_small": (partial(Guided, pretrained=False), _GUIDED(epochs=30, learning_rate=3e-3)),
    **{name: (partial(FineTuned, name=name), Recipe(batch_size=25, learning_rate=1e-4)) for name in BACKBONES},
}


def look_up(name: str) -> tuple[Callable[..., nnx.Module], Recipe]:
    if name not in RECIPES:
        raise ValueError(f"No network is called {name!r}. The names are: {', '.join(RECIPES)}.")
    return RECIPES[name]


def build(name: str, size: int, n_classes: int, seed: int = 0) -> nnx.Module:
    """A named network with fresh weights.

    Parameters
    ----------
    name : str
        One of `RECIPES`.
    size, n_classes, seed : int

    Examples
    --------
    >>> build("btc_fcnn", 256, 3).cost()["parameters"]
    583613
    """
    return look_up(name)[0](size, n_classes, nnx.Rngs(seed))

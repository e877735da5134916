"""Making a network from a name, a function or a description. Descriptions are plain data, so saving needs no pickle."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from flax import nnx

from btlib.models.guided import Guided
from btlib.models.network import Network
from btlib.models.papers import look_up
from btlib.models.pretrained import FineTuned

KINDS: dict[Any, str] = {Network: "layers", Guided: "guided", FineTuned: "fine-tuned"}


def construct(network: Any, size: int, n_classes: int, seed: int) -> nnx.Module:
    if isinstance(network, nnx.Module):
        return nnx.clone(network)
    make = look_up(network)[0] if isinstance(network, str) else network
    try:
        inspect.signature(make).bind(size, n_classes, rngs=None)
    except TypeError as error:
        raise TypeError(
            "network is a name, a Flax module, or a class or function that takes (size, n_classes, rngs); "
            f"got {network!r}."
        ) from error
    return make(size, n_classes, rngs=nnx.Rngs(seed))


def describe(network: Any) -> dict[str, Any] | None:
    """None if the network holds code that is not btlib's, as a subclass does."""
    settings = network.settings() if type(network) in KINDS else None
    return settings and {"kind": KINDS[type(network)], **settings}


def rebuild(description: dict[str, Any], size: int, n_classes: int, rngs: nnx.Rngs, blank: bool = False) -> nnx.Module:
    """An untrained network."""
    settings = dict(description)
    kind = {name: kind for kind, name in KINDS.items()}[settings.pop("kind")]
    return kind.from_settings(settings, size, n_classes, rngs, blank)


def blank(description: dict[str, Any]) -> Callable[..., nnx.Module]:
    """Makes networks whose weights are about to be replaced, so it fetches no pretrained ones."""
    return partial(rebuild, description, blank=True)

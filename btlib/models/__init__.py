"""Flax networks, written as lists of layers."""

from btlib.models import fast  # it must claim the cores before the first weights are made
from btlib.models.layers import AvgPool, Conv, Dense, Dropout, Flatten, MaxPool
from btlib.models.network import InputTooSmall, Network
from btlib.models.papers import RECIPES, build

__all__ = [
    "RECIPES",
    "AvgPool",
    "Conv",
    "Dense",
    "Dropout",
    "Flatten",
    "InputTooSmall",
    "MaxPool",
    "Network",
    "build",
    "fast",
]

"""Flax networks, written as lists of layers."""

from btlib.models.grid import GridNetwork
from btlib.models.guided import Guided
from btlib.models.layers import AvgPool, Conv, Dense, Dropout, Flatten, MaxPool, ResponseNorm
from btlib.models.network import InputTooSmall, Network
from btlib.models.papers import RECIPES, build

__all__ = [
    "RECIPES",
    "AvgPool",
    "Conv",
    "Dense",
    "Dropout",
    "Flatten",
    "GridNetwork",
    "Guided",
    "InputTooSmall",
    "MaxPool",
    "Network",
    "ResponseNorm",
    "build",
]

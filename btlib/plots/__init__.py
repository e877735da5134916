"""Figures. Each function draws one and returns it."""

from btlib.plots.comparison import costs, headline
from btlib.plots.networks import activations, diagram, feature_maps, kernels
from btlib.plots.scans import gallery, heat_maps_over, sizes, slices
from btlib.plots.scores import accuracies, confusions, curves, rocs
from btlib.plots.searches import effects, heat_maps
from btlib.plots.style import class_colours, literal, panels, use_style

__all__ = [
    "accuracies",
    "activations",
    "class_colours",
    "confusions",
    "costs",
    "curves",
    "diagram",
    "effects",
    "feature_maps",
    "gallery",
    "headline",
    "heat_maps",
    "heat_maps_over",
    "kernels",
    "literal",
    "panels",
    "rocs",
    "sizes",
    "slices",
    "use_style",
]

"""Figures. Each function draws one and returns it."""

from btlib.plots.scans import gallery, slices
from btlib.plots.scores import accuracies, confusions, curves
from btlib.plots.style import class_colours, literal, use_style

__all__ = ["accuracies", "class_colours", "confusions", "curves", "gallery", "literal", "slices", "use_style"]

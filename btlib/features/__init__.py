"""scikit-learn transformers from images to rows of numbers."""

from btlib.features.thumbnails import Thumbnails

__all__ = ["Thumbnails"]

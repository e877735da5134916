"""scikit-learn transformers from images to rows of numbers, and the classifiers that Shirzad's pipeline ends with."""

from btlib.features.deep import DeepFeatures
from btlib.features.logistic import logistic_regression
from btlib.features.one_versus_one import OneVersusOne
from btlib.features.pixels import Equalise, Thumbnails
from btlib.features.texture import GLCMFeatures

__all__ = ["DeepFeatures", "Equalise", "GLCMFeatures", "OneVersusOne", "Thumbnails", "logistic_regression"]

"""Drawings of the course's ideas. Each function returns a figure. None shows data."""

from btlib.course.drawings.anatomy import planes, tumour_sites
from btlib.course.drawings.attention import grad_cam, guided_attention
from btlib.course.drawings.elsewhere import abstention, two_collections
from btlib.course.drawings.features import cooccurrence, one_versus_one, pca
from btlib.course.drawings.networks import convolution, gradient_descent, one_by_one, pooling, receptive_field, softmax
from btlib.course.drawings.protocols import bootstrap, chain, locked_search, splits

__all__ = [
    "abstention",
    "bootstrap",
    "chain",
    "convolution",
    "cooccurrence",
    "grad_cam",
    "gradient_descent",
    "guided_attention",
    "locked_search",
    "one_by_one",
    "one_versus_one",
    "pca",
    "planes",
    "pooling",
    "receptive_field",
    "softmax",
    "splits",
    "tumour_sites",
    "two_collections",
]

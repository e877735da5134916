"""From files, downloads or phantoms to one `Dataset`."""

from btlib.data.dataset import Dataset
from btlib.data.sources import load

__all__ = ["Dataset", "load"]

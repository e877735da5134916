"""From files, downloads or phantoms to one `Dataset`."""

from btlib.data.copies import overlap
from btlib.data.dataset import Dataset
from btlib.data.sources import load, load_unlabelled
from btlib.data.tasks import for_task

__all__ = ["Dataset", "for_task", "load", "load_unlabelled", "overlap"]

"""A path in; slices, masks and identities out."""

from btlib.readers.paths import Source, named_source, source_at, zipped_slices
from btlib.readers.slice import Slice

__all__ = ["Slice", "Source", "named_source", "source_at", "zipped_slices"]

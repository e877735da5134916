"""A path in; slices, masks and identities out, with every file accounted for. docs/own-data.md has the rules."""

from btlib.readers.identities import identify
from btlib.readers.paths import Source, named_source, source_at, zipped_slices
from btlib.readers.slice import Note, Slice, by_reason

__all__ = ["Note", "Slice", "Source", "by_reason", "identify", "named_source", "source_at", "zipped_slices"]

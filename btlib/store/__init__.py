"""Finished work, kept on disk under a key that names everything it depends on."""

from btlib.store.entries import files_digest, get, get_or_compute, put
from btlib.store.keys import Key, Local, key

__all__ = ["Key", "Local", "files_digest", "get", "get_or_compute", "key", "put"]

"""Which slices must stay in one fold."""

import re

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from btlib.storage import digest

THUMBNAIL_SIZE = 32
NEAR_DUPLICATE = 0.97  # the correlation of two thumbnails; docs/data.md says what it catches


def family(patient: str) -> str:
    """Figshare's MR040240 and MR040240B are probably two scans of one person."""
    return re.sub(r"(?<=\d)[A-Za-z]$", "", patient)


def near_duplicates(thumbnails: np.ndarray, threshold: float = NEAR_DUPLICATE) -> np.ndarray:
    """Pairs (2, n) of slices that look the same. A blank slice looks like nothing."""
    rows = thumbnails.reshape(len(thumbnails), -1).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)
    blocks = [np.argwhere(rows[at : at + 1024] @ rows[at:].T >= threshold) + at for at in range(0, len(rows), 1024)]
    pairs = np.concatenate(blocks).T
    return pairs[:, pairs[0] < pairs[1]]


def find_groups(thumbnails: np.ndarray, patients: np.ndarray | None, families: bool = True) -> np.ndarray:
    """Join slices that share a patient or a picture. A group takes the first of its members' names."""
    pictures = np.array([digest(image.tobytes())[:12] for image in thumbnails])
    if patients is None:
        names, pairs = pictures, near_duplicates(thumbnails)
    else:
        names = np.array([family(patient) for patient in patients]) if families else patients
        _, first, picture = np.unique(pictures, return_index=True, return_inverse=True)
        not_blank = np.flatnonzero(thumbnails.any(axis=(1, 2)))  # blank slices are alike in everyone
        pairs = np.array([not_blank, first[picture[not_blank]]])
    known, nodes = np.unique(names, return_inverse=True)
    graph = coo_array((np.ones(pairs.shape[1]), tuple(nodes[pairs])), shape=(len(known), len(known)))
    _, component = connected_components(graph, directed=False)
    _, leader = np.unique(component, return_index=True)
    return known[leader[component[nodes]]]

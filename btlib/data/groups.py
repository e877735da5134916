"""Which slices must stay in one fold."""

import re

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from btlib.storage import digest


def family(patient: str) -> str:
    """Figshare's MR040240 and MR040240B are probably two scans of one person."""
    return re.sub(r"(?<=\d)[A-Za-z]$", "", patient)


def find_groups(images: np.ndarray, patients: np.ndarray | None, families: bool = False) -> np.ndarray:
    """Join slices that share a patient or a picture. A group takes the first of its members' names."""
    pictures = np.array([digest(image.tobytes())[:12] for image in images])
    if patients is None:
        names = pictures
    else:
        names = np.array([family(patient) for patient in patients]) if families else patients
    known, nodes = np.unique(names, return_inverse=True)
    _, first, picture = np.unique(pictures, return_index=True, return_inverse=True)
    copies = np.flatnonzero(images.any(axis=(1, 2)))  # blank slices are alike in everyone
    links = nodes[np.array([copies, first[picture[copies]]])]
    graph = coo_array((np.ones(links.shape[1]), tuple(links)), shape=(len(known), len(known)))
    _, component = connected_components(graph, directed=False)
    _, leader = np.unique(component, return_index=True)
    return known[leader[component[nodes]]]

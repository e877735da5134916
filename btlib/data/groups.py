"""Which slices must stay in one fold."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from btlib.data.fingerprints import find_copies, near_duplicates

NOBODY = "picture "  # starts the name of a group whose patient is unknown


def family(patient: str) -> str:
    """Figshare's MR040240 and MR040240B are probably two scans of one person."""
    return re.sub(r"(?<=\d)[A-Za-z]$", "", patient)


def find_groups(
    prints: np.ndarray,
    digests: Sequence[str],
    patients: Sequence[str | None],
    families: bool = True,
    together: Sequence[str] = (),
) -> np.ndarray:
    """Join slices that share a patient, a volume or a picture, given their fingerprints.

    A group with no patient is named by the digest of a picture's pixels, which is the same on every processor.
    """
    owners = [family(patient) if families and patient else patient for patient in patients]
    owners = [owner or unit for owner, unit in zip(owners, together or owners, strict=True)]
    _, first, picture = np.unique(prints, axis=0, return_index=True, return_inverse=True)
    picture_names = [NOBODY + digests[row][:12] for row in first]
    names = np.array([owner or picture_names[number] for owner, number in zip(owners, picture, strict=True)])
    # Two known people can look alike, so only a copy joins them. A slice of nobody's joins any that it resembles.
    loose = first[np.char.startswith(names[first], NOBODY)]
    alike = near_duplicates(prints[loose], prints[first])
    return join_groups(names, np.hstack([copies_among(prints), [loose[alike[0]], first[alike[1]]]]))


def copies_among(prints: np.ndarray) -> np.ndarray:
    """Pairs (2, n) that link every picture to its copies."""
    _, first, picture = np.unique(prints, axis=0, return_index=True, return_inverse=True)
    not_blank = np.flatnonzero(prints.any(axis=(1, 2)))  # blank slices are alike in everyone
    identical = [not_blank, first[picture[not_blank]]]  # kept apart, since a thousand of them make a million pairs
    return np.hstack([identical, first[find_copies(prints[first], prints[first])[0]]])


def sharing(names: np.ndarray) -> np.ndarray:
    """Pairs (2, n) that link the rows with the same name. An empty name links nothing."""
    _, first, number = np.unique(names, return_index=True, return_inverse=True)
    named = np.flatnonzero(names.astype(str) != "")
    return np.stack([named, first[number[named]]])


def join_groups(names: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Merge the groups of these pairs (2, n) of rows. A merged group takes its first name, a patient's if it can."""
    known = np.array(sorted(set(names.tolist()), key=lambda name: (str(name).startswith(NOBODY), name)))
    place = {name: number for number, name in enumerate(known.tolist())}
    nodes = np.array([place[name] for name in names.tolist()])
    return known[leaders(nodes[pairs], len(known))[nodes]]


def leaders(pairs: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` things, the first one that these pairs (2, n) join it to, directly or not."""
    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))
    _, component = connected_components(graph, directed=False)
    return np.unique(component, return_index=True)[1][component]

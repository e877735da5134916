"""Which slices must stay in one fold."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from btlib.data.fingerprints import COPY, WAVES, find_copies, near_duplicates
from btlib.readers.identities import Identities

NOBODY = "picture "  # starts the name of a group whose patient is unknown


def find_groups(prints: np.ndarray, digests: Sequence[str], people: Identities) -> np.ndarray:
    """Join slices that share a sign of one person or a picture, given their fingerprints.

    A group with no other name is named by the digest of a picture's pixels, which is the same on every processor.
    """
    _, first, picture = _distinct(prints)
    names = np.array(
        [name or NOBODY + digests[row][:12] for name, row in zip(people.names, first[picture], strict=True)]
    )
    leader: dict[tuple[str, str], int] = {}
    signs = [(row, leader.setdefault(sign, row)) for row, each in enumerate(people.signs) for sign in each]
    links = [np.array(signs, int).reshape(-1, 2).T, copies_among(prints)]
    # Two known people can look alike, so only a copy joins them. A slice of nobody's joins any that it resembles.
    if (is_loose := np.char.startswith(names, NOBODY)).any():
        alike = near_duplicates_among(prints)
        links.append(alike[:, is_loose[alike].any(axis=0)])
    return join_groups(names, np.hstack(links))


def copies_among(prints: np.ndarray, limit: float = COPY) -> np.ndarray:
    """Pairs (2, n) that link every picture to its copies."""
    distinct, first, picture = _distinct(prints)
    not_blank = np.flatnonzero(prints.any(axis=(1, 2)))  # blank slices are alike in everyone
    identical = [not_blank, first[picture[not_blank]]]  # kept apart, since a thousand of them make a million pairs
    pairs, agreement = _with_each_other(find_copies, distinct)
    return np.hstack([identical, first[pairs[:, agreement >= 1 - 2 * limit]]])


def near_duplicates_among(prints: np.ndarray) -> np.ndarray:
    """Pairs (2, n) that look alike. Of identical pictures, only the first takes part."""
    distinct, first, _ = _distinct(prints)
    return first[_with_each_other(near_duplicates, distinct)]


def _distinct(prints: np.ndarray) -> tuple[bytes, np.ndarray, np.ndarray]:
    """The different fingerprints in a fixed order, the first row of each, and which of them each row has."""
    whole = np.ascontiguousarray(prints, np.float32).reshape(-1, WAVES**2).view(f"V{4 * WAVES**2}").ravel()
    distinct, first, picture = np.unique(whole, return_index=True, return_inverse=True)
    return distinct.tobytes(), first, picture


@functools.lru_cache(maxsize=4)  # groups, the audit and each evaluation ask the same question
def _with_each_other(search: Callable[..., Any], distinct: bytes) -> Any:
    prints = np.frombuffer(distinct, np.float32).reshape(-1, WAVES, WAVES)
    return search(prints, prints)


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

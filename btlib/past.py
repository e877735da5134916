"""What a model has been trained on, so that its leak can be measured."""

import hashlib
import hmac
import secrets
from collections.abc import Iterator, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from btlib.data.fingerprints import WAVES, find_copies
from btlib.data.groups import NOBODY


@dataclass(frozen=True, repr=False)
class Past:
    """The groups and pictures behind a model's weights. `Past()` is that of an untrained model."""

    groups: frozenset[Any] = frozenset()
    digests: frozenset[tuple[str, str]] = frozenset()  # (salt, digest) for the groups of a model that was saved
    pictures: frozenset[bytes] = frozenset()  # the signs of each fingerprint
    has_groups: bool = True  # False if some training was given none
    is_known: bool = True  # False if there may be patients or pictures besides these

    @classmethod
    def of(cls, prints: np.ndarray, groups: Any = None, knows_patients: bool = True) -> "Past":
        """The past that comes of training on the slices with these fingerprints and groups."""
        signs = np.packbits(prints[prints.any(axis=(1, 2))].reshape(-1, WAVES**2) > 0, axis=1)
        pictures = frozenset(map(bytes, signs))
        if groups is None:
            return cls(pictures=pictures, has_groups=False, is_known=False)
        names = frozenset(np.asarray(groups).tolist())
        nameless = any(pd.isna(name) or name == "" or str(name).startswith(NOBODY) for name in names)
        return cls(names, pictures=pictures, is_known=knows_patients and not nameless)

    def __or__(self, other: "Past") -> "Past":
        groups, digests = self.groups | other.groups, self.digests | other.digests
        named_again = {_hide(group, salt) for salt in {salt for salt, _ in digests} for group in groups}
        pictures, has_groups = self.pictures | other.pictures, self.has_groups and other.has_groups
        return Past(groups, digests - named_again, pictures, has_groups, self.is_known and other.is_known)

    def __repr__(self) -> str:
        count = "at least " * (not self.is_known) + str(len(self.groups) + len(self.digests))
        return f"<trained on {count} groups>"

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset(map(str, self.groups))

    @cached_property
    def _salts(self) -> list[str]:
        return sorted({salt for salt, _ in self.digests})

    def has_group(self, group: object) -> bool:
        return str(group) in self._names or any(_hide(group, salt) in self.digests for salt in self._salts)

    def has_pictures(self, prints: np.ndarray) -> np.ndarray:
        """For each fingerprint, whether a copy of that picture was trained on."""
        bits = np.unpackbits(np.frombuffer(b"".join(self.pictures), np.uint8)).reshape(-1, WAVES, WAVES)
        (found, _), _ = find_copies(prints, np.where(bits, 1.0, -1.0))
        return np.isin(np.arange(len(prints)), found)

    @property
    def trained_groups(self) -> Set[Any] | None:
        if not self.has_groups:
            return None
        return HiddenGroups(self) if self.digests else self.groups

    def to_json(self) -> dict[str, Any]:
        """Plain values in which no group is named."""
        salt = self._salts[0] if self._salts else secrets.token_hex(16)
        digests: dict[str, list[str]] = {}
        for its_salt, hidden in sorted(self.digests | {_hide(group, salt) for group in self.groups}):
            digests.setdefault(its_salt, []).append(hidden)
        pictures = sorted(picture.hex() for picture in self.pictures)
        return {"groups": digests, "pictures": pictures, "has groups": self.has_groups, "is known": self.is_known}

    @classmethod
    def from_json(cls, facts: dict[str, Any]) -> "Past":
        digests = frozenset((salt, hidden) for salt, each in facts["groups"].items() for hidden in each)
        pictures = frozenset(map(bytes.fromhex, facts["pictures"]))
        return cls(frozenset(), digests, pictures, facts["has groups"], facts["is known"])

    def key_parts(self) -> None:
        """A model's past changes none of its answers, and the leak is measured anew each time."""


UNKNOWN = Past(has_groups=False, is_known=False)


def _hide(group: object, salt: str) -> tuple[str, str]:
    return salt, hmac.new(salt.encode(), str(group).encode(), hashlib.sha256).hexdigest()[:32]


class HiddenGroups(Set[Any]):
    """A loaded model's groups. They can be counted and asked about, but not listed."""

    def __init__(self, past: Past) -> None:
        self.past = past

    def __contains__(self, group: object) -> bool:
        return self.past.has_group(group)

    def __len__(self) -> int:
        return len(self.past.groups) + len(self.past.digests)

    def __iter__(self) -> Iterator[Any]:
        raise TypeError("A saved model holds no patient IDs to list. Ask about one: `group in model.trained_groups_`.")

    def __le__(self, other: Set[Any]) -> bool:
        if isinstance(other, HiddenGroups) and self.past == other.past:
            return True
        return sum(group in self for group in other) == len(self)

    def __repr__(self) -> str:
        return f"<{len(self)} groups, whose names are hidden>"

    @classmethod
    def _from_iterable(cls, groups: Any) -> frozenset[Any]:  # type: ignore[override]
        return frozenset(groups)

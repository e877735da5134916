"""What the readers yield."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np


@dataclass
class Slice:
    """One picture as its source gives it, at any size and on any intensity scale."""

    image: np.ndarray
    label: str
    patient: str | None = None
    mask: np.ndarray | None = None
    fold: int | None = None
    grade: str = ""
    file: str = ""
    frame: int = 0  # counted from 1 in a volume
    format: str = ""
    mask_file: str = ""
    part: str = ""  # of a split that came with the data
    signs: dict[str, str] = field(default_factory=dict)  # of whose it is, such as its "folder" and its "series"
    position: float | None = None  # within its DICOM series


@dataclass(frozen=True)
class Note:
    """Why a file was passed over, or what is doubtful about it."""

    file: str
    reason: str
    passed_over: bool = True
    doubtful: bool = False  # so the user gets a warning that names it


def by_reason(notes: Iterable[Note]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for note in notes:
        files.setdefault(note.reason, []).append(note.file)
    return files

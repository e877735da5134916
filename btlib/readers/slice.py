"""What every reader yields."""

from dataclasses import dataclass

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
    part: str = ""  # of a split that came with the data
    together: str = ""  # names the volume or folder that it must stay with, patient or no patient
    place: tuple[str, float] | None = None  # its DICOM series, and its position there

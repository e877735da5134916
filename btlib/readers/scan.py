"""One decoded file, and the limit on its size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

LONGEST_SIDE = 9000
MOST_PIXELS = 2**29  # in one file


class NotAScan(Exception):
    """Its message says what the file is instead."""


@dataclass
class Scan:
    frames: Sequence[np.ndarray] | np.ndarray  # upright and grey: black is lowest, and NaN is no value
    format: str
    aspect: float = 1.0  # a pixel's height over its width
    signs: dict[str, str] = field(default_factory=dict)  # of whose it is
    positions: Sequence[float] = ()  # of the frames within their DICOM series
    affine: np.ndarray | None = None  # where a volume lies in the scanner

    @property
    def is_lossy(self) -> bool:
        return self.format.startswith(("JPEG", "MPO", "WEBP", "AVIF"))


def check_pixels(shapes: Sequence[Sequence[float]], count: int = 1) -> None:
    """Called with what a header claims, before anything is decoded."""
    longest, pixels = max(map(max, shapes)), count * sum(map(math.prod, shapes))
    if longest > LONGEST_SIDE or pixels > MOST_PIXELS:
        raise ValueError(
            f"it has {pixels:,.0f} pixels, and a side of {longest:,.0f}; the limit is {LONGEST_SIDE:,} a side and "
            f"{MOST_PIXELS:,} a file, so save it smaller or in parts"
        )

"""What the checker knows about an exercise."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

GROUPS = np.array(["Ann", "Ann", "Ann", "Bo", "Bo", "Cy", "Di", "Di"])


class Exercise(NamedTuple):
    cases: list[tuple[Any, ...]]  # the arguments to try
    hint: str
    mistakes: dict[str, Callable[..., Any]]  # usual ones, each under its own hint
    in_any_order: bool = False
    tolerance: float = 1e-5
    judge: Callable[..., str | None] | None = None  # where many answers are right, it names an answer's fault

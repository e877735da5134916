"""Seconds to load Figshare and to compute its texture features. Set BTLIB_CACHE to an empty folder first."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from btlib import load
from btlib.features import GLCMFeatures


def timed(label: str, work: Callable[[], Any]) -> Any:
    started = time.perf_counter()
    value = work()
    print(f"{label}: {time.perf_counter() - started:.2f} s")
    return value


if __name__ == "__main__":
    for size in (128, 256):
        for attempt in ("first", "second"):
            timed(f"{attempt} load at {size} px", partial(load, "figshare", size))
    timed("GLCM features at 227 px", partial(GLCMFeatures().transform, load("figshare", 227).images))

"""Calling NumPy code from a compiled JAX function, with a share of the images for each core."""

import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any

import jax
import joblib
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

_workers = ThreadPoolExecutor(256, "btlib")  # a thread is started only when no other is idle


def threads_for(n_jobs: int | None) -> int:
    """A number below 1 means every core."""
    return min(n_jobs, _cores()) if n_jobs and n_jobs > 0 else _cores()


@functools.cache
def _cores() -> int:
    return joblib.cpu_count(only_physical_cores=True)


def in_threads(work: Callable[..., None], threads: int, outputs: Any, *inputs: Any) -> Any:
    """Run `work(thread, rows, outputs, *inputs)` on XLA's own memory. `rows` is a share of the first input."""

    def callback(_: Any, *buffers: Any) -> None:
        arrays = jax.tree.map(np.asarray, buffers)
        count = len(arrays[1])
        shares = [slice(count * thread // threads, count * (thread + 1) // threads) for thread in range(threads)]
        others = [_workers.submit(work, thread, shares[thread], *arrays) for thread in range(1, threads)]
        try:
            work(0, shares[0], *arrays)
            for other in others:
                other.result()
        except BaseException:
            wait(others)  # XLA frees the memory when we return
            raise

    return buffer_callback(callback, outputs)(*inputs)


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C during a callback reaches Python as an error of XLA's. Turn it back."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        raise

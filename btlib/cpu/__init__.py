"""Faster convolutions and pools for a CPU. docs/cpu.md explains them, and nothing else needs to know how they work."""

from btlib.cpu.rewriting import accelerated, is_slow_in_a_loop
from btlib.cpu.threads import interruptible, threads_for

__all__ = ["accelerated", "interruptible", "is_slow_in_a_loop", "threads_for"]

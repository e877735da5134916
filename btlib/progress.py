"""Progress as a few plain lines, which read as well in a saved notebook as in a terminal."""

import time


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Progress:
    """Says nothing about quick work; then prints the share done and the time left, ever more rarely."""

    first_line_after = 15.0
    longest_silence = 900.0

    def __init__(self, label: str, total: int = 0) -> None:
        self.label, self.total = label, total
        self.done = 0
        self.started = time.monotonic()
        self.next_line = self.first_line_after

    def update(self, amount: int = 1) -> None:
        self.done += amount
        elapsed = time.monotonic() - self.started
        if elapsed >= self.next_line and 0 < self.done < self.total:
            left = duration(elapsed * (self.total - self.done) / self.done)
            print(f"{self.label}: {self.done / self.total:.0%} done, about {left} left", flush=True)
            self.next_line = elapsed + min(elapsed, self.longest_silence)

    def reset(self) -> None:
        self.done = 0

    # Pooch closes its progress bar after each file.
    close = reset

"""Time and memory to audit, load and train on many files. Each step runs in a process of its own.

python benchmarks/scale.py --files 7000 70000
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from PIL import Image

STEPS = {
    "audit": "from btlib.course.cli import main; main(['audit', sys.argv[1]])",
    "load": "btlib.load(sys.argv[1])",
    "epoch": "d = btlib.load(sys.argv[1]); btlib.CNNClassifier('cnn12', epochs=1).fit(d.images, d.labels)",
}


def write_files(root, count, side):
    """Ovals of smooth noise, in runs of ten near copies, as one patient's slices are."""
    rng, head = np.random.default_rng(0), np.hypot(*np.ogrid[-1.1:1.1:12j, -1.3:1.3:12j]) < 1
    for number in range(count):
        if number % 10 == 0:
            base, folder = rng.integers(0, 200, (12, 12)), root / f"class {number % 3}"
            folder.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(np.uint8(head * (base + rng.integers(0, 30, base.shape))))
        picture.resize((side, side), Image.Resampling.BILINEAR).save(folder / f"{number}.jpg")


def measure(code, root):
    command = [sys.executable, "-W", "ignore", "-c", f"import sys, btlib; {code}", root]
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"BTLIB_CACHE": f"{root} cache"})
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode:
        sys.exit(f"Failed: {code}")
    return f"{time.perf_counter() - started:.1f} s, {peak / 2**20:.0f} MB"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--files", nargs="+", type=int, default=[7000])
    parser.add_argument("--side", type=int, default=256)
    parser.add_argument("--steps", nargs="+", choices=STEPS, default=list(STEPS))
    options = parser.parse_args()
    for count in options.files:
        with tempfile.TemporaryDirectory() as scratch:
            write_files(root := Path(scratch, "scans"), count, options.side)
            for step in options.steps:
                print(f"{count:,} files, {step}: {measure(STEPS[step], root)}", flush=True)

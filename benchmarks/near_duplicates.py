"""What the near-duplicate threshold joins: on Figshare, where patients are known, and on Sartaj, where they are not."""

import numpy as np

import btlib
from btlib.data.groups import THUMBNAIL_SIZE, near_duplicates


def main() -> None:
    figshare, sartaj = (btlib.load(name, size=THUMBNAIL_SIZE) for name in ("figshare", "sartaj"))
    for threshold in (0.93, 0.95, 0.97, 0.98, 0.99):
        first, second = figshare.groups[near_duplicates(figshare.images, threshold)]
        print(f"{threshold}: {len(first)} Figshare pairs, {np.mean(first == second):.1%} of them within one patient")
    sizes = np.unique(sartaj.groups, return_counts=True)[1]
    print(f"Sartaj: {len(sartaj)} images in {len(sizes)} groups, the largest of {sizes.max()}")


if __name__ == "__main__":
    main()

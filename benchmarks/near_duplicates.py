"""The fingerprint's thresholds, judged on Figshare, where patients are known. Then what Sartaj has from it."""

import io

import numpy as np
import pandas as pd
from PIL import Image

import btlib
from btlib.data.fingerprints import NEAR_DUPLICATE, find_copies, near_duplicates


def saved_again(data, size, quality):
    """Copies as people make them: turned, mirrored, at another size, as JPEG."""
    images = []
    for number, image in enumerate(data.images):
        turned = np.rot90(image[::-1] if number % 2 else image, number // 2)
        Image.fromarray(turned).resize((size, size)).save(file := io.BytesIO(), "JPEG", quality=quality)
        images.append(np.asarray(Image.open(file)))
    return btlib.Dataset("copies", np.stack(images), data.labels, data.groups)


def main() -> None:
    data = btlib.load("figshare", size=256)
    prints, sizes = data.fingerprints(), np.unique(data.groups, return_counts=True)[1]
    rules = {f"correlation {each}": near_duplicates(prints, prints, each) for each in (0.98, 0.985, NEAR_DUPLICATE)}
    rows = {}
    for rule, pairs in (rules | {"copy": find_copies(prints, prints)[0]}).items():
        first, second = data.groups[np.unique(np.sort(pairs[:, pairs[0] != pairs[1]], axis=0), axis=1)]
        same = first == second
        rows[rule] = {
            "pairs": len(same),
            "within one patient": same.mean() if len(same) else np.nan,
            "share of one patient's pairs": same.sum() / (sizes * (sizes - 1) / 2).sum(),
        }
    print(pd.DataFrame(rows).T.round(4).to_string())
    for size, quality in [(180, 75), (100, 50), (64, 30)]:
        found = btlib.overlap(saved_again(data, size, quality), data) == np.arange(len(data))
        print(f"Copies found at {size} px and JPEG quality {quality}: {found.mean():.1%}")
    sartaj = btlib.load("sartaj")
    print(
        f"Sartaj's copies of Figshare slices: {np.sum(btlib.overlap(sartaj, data) >= 0)}", btlib.audit(sartaj), sep="\n"
    )


if __name__ == "__main__":
    main()

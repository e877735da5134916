"""Which pictures a model that is trained on Figshare takes for unlike its training scans. No network takes part.

python benchmarks/unfamiliar.py
"""

import numpy as np
import pandas as pd

import btlib
from btlib.course.elsewhere import OTHER_ORGANS, PHOTOGRAPHS, exported, sample_pictures
from btlib.course.profiles import REPRODUCTION
from btlib.course.provenance import with_provenance
from btlib.course.tables import write_csv
from btlib.evaluation import folds
from btlib.training.appearance import Appearance

SIZE = 192


def main():
    figshare, sartaj, lgg = (btlib.load(name, SIZE) for name in ("figshare", "sartaj", "lgg"))
    train, test = (figshare[rows] for rows in folds(figshare)[0])
    appearance = Appearance.of(train.images, train.groups)
    pictures = {
        "Figshare's new patients": test.images,
        "the same, exported": exported(test.images),
        "photographs": sample_pictures(PHOTOGRAPHS, SIZE),
        "other organs": sample_pictures(OTHER_ORGANS, SIZE),
        "Sartaj's healthy heads": sartaj.images[sartaj.labels == "no tumour"],
        "LGG's gliomas, in FLAIR": lgg.images[lgg.masks.any(axis=(1, 2))],
    }
    rows = [
        {"pictures": name, "count": len(images), "unfamiliar": np.sum(appearance.distances(images) > appearance.limit)}
        for name, images in pictures.items()
    ]
    print(table := pd.DataFrame(rows))
    write_csv(with_provenance(table, {"size": SIZE}), REPRODUCTION / "experiments" / "unfamiliar.csv")


if __name__ == "__main__":
    main()

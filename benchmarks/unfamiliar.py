"""Which pictures a model that is trained on Figshare takes for unlike its training scans. No network takes part.

python benchmarks/unfamiliar.py
"""

import numpy as np
import pandas as pd
import skimage.data
from choose_guided import exported
from PIL import Image

import btlib
from btlib.course.profiles import REPRODUCTION
from btlib.course.provenance import with_provenance
from btlib.course.tables import write_csv
from btlib.data.slices import resize, stretch
from btlib.evaluation import folds
from btlib.training.appearance import Appearance

SIZE = 192
PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "clock", "coffee", "coins", "hubble_deep_field", "moon", "rocket")
OTHER_ORGANS = ("retina", "immunohistochemistry", "cell")  # an eye, a colon under the microscope, and one cell


def samples(names):
    pictures = (Image.fromarray(getattr(skimage.data, name)()).convert("L") for name in names)
    return np.array([stretch(resize(np.asarray(picture), SIZE)) for picture in pictures])


def main():
    figshare, sartaj, lgg = (btlib.load(name, SIZE) for name in ("figshare", "sartaj", "lgg"))
    train, test = (figshare[rows] for rows in folds(figshare)[0])
    appearance, rng = Appearance.of(train.images, train.groups), np.random.default_rng(0)
    pictures = {
        "Figshare's new patients": test.images,
        "the same, exported": np.array([exported(image, rng) for image in test.images]),
        "photographs": samples(PHOTOGRAPHS),
        "other organs": samples(OTHER_ORGANS),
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

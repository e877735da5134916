"""Rebuild the model that comes with the course, or score it for the model card.

    python benchmarks/shipped.py train
    python benchmarks/shipped.py score

It trains on Figshare alone. The first fold's test patients are held out, and so are the validation patients who set
its threshold for finding a tumour.
"""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

import btlib
from btlib.abstention import NO_TUMOUR, UNFAMILIAR, reasons_to_abstain, with_tumour_threshold
from btlib.course.elsewhere import OTHER_ORGANS, PHOTOGRAPHS, collections, exported, sample_pictures
from btlib.course.lesson import Lesson
from btlib.course.profiles import REPRODUCTION, settings_for
from btlib.course.provenance import with_provenance
from btlib.course.tables import write_csv
from btlib.evaluation import folds, holdout
from btlib.outlines import dice, tumour_probability
from btlib.saving import SHIPPED

NAME, SIZE = "tumour_guided", settings_for("paper").guided_size


def train():
    data = btlib.load("figshare", SIZE)
    training, _ = folds(data)[0]
    fitting, validation = (training[rows] for rows in holdout(data[training], 0.12))
    model = btlib.evaluate(btlib.CNNClassifier(NAME), data, [(fitting, validation)]).models[0]
    btlib.save_model(with_tumour_threshold(model, data[validation]), SHIPPED[NAME], float16=True)


def scores(model, images, data=None):
    """`data` has the images' labels, if they are among the model's classes."""
    reasons = reasons_to_abstain(model, images)
    row = {"pictures": len(images), "answered": np.mean(reasons == "")}
    row |= {reason: np.mean(reasons == reason) for reason in (UNFAMILIAR, NO_TUMOUR)}
    if data is not None:
        result = btlib.evaluate_fitted(model, data)
        row |= result.summary()[["accuracy", "low", "high", "balanced accuracy", "leak", "leak found"]].to_dict()
        right = result.predictions["predicted"] == result.predictions["label"]
        row["accuracy when answered"] = right[reasons == ""].mean()
        if data.masks is not None:
            row["Dice"] = dice(tumour_probability(model.network_, images) > 0.5, data.masks).mean()
    return row


def score():
    model = btlib.load_model(SHIPPED[NAME])
    figshare, sartaj, healthy = collections(Lesson("09", "paper"), SIZE)
    test, elsewhere = figshare[folds(figshare)[0][1]], sartaj[btlib.overlap(sartaj, figshare) < 0]
    changed = test.with_images(exported(test.images))
    lgg = btlib.load("lgg", SIZE)
    gliomas = lgg[lgg.masks.any(axis=(1, 2))][::3]  # a third of them, to save time
    gliomas = gliomas.relabel(["glioma"] * len(gliomas))
    rows = {
        "Figshare, test patients": scores(model, test.images, test),
        "the same, exported": scores(model, changed.images, replace(changed, masks=None)),
        "Sartaj's tumours from elsewhere": scores(model, elsewhere.images, elsewhere),
        "LGG's gliomas, in FLAIR": scores(model, gliomas.images, gliomas),
        "Sartaj's healthy heads": scores(model, healthy.images),
        "photographs": scores(model, sample_pictures(PHOTOGRAPHS, SIZE)),
        "other organs": scores(model, sample_pictures(OTHER_ORGANS, SIZE)),
    }
    table = pd.DataFrame(rows).T.rename_axis("tested on").reset_index()
    print(table.to_string(index=False))
    write_csv(with_provenance(table, {"size": SIZE}), REPRODUCTION / "experiments" / "shipped_model.csv")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["train", "score"])
    {"train": train, "score": score}[parser.parse_args().step]()


if __name__ == "__main__":
    main()

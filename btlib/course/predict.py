"""`btlib predict`: a saved model's class probabilities for new files."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw

from btlib.course import NOTICE
from btlib.course.tables import check_replaceable, write_csv
from btlib.data import load_unlabelled
from btlib.heat_maps import heat_map
from btlib.saving import load_model
from btlib.storage import atomic

OVERLAY_SIDE = 384
MAPS_AT_ONCE = 512


def predict(
    model_file: str | os.PathLike[str],
    files: Sequence[str | os.PathLike[str]],
    csv: str | os.PathLike[str] | None = None,
    overlays: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """A row for each slice in the files. A blank slice gets no answer."""
    check_replaceable(csv, "file,predicted,", "predictions")
    model = load_model(model_file)
    data = load_unlabelled([files] if isinstance(files, str | os.PathLike) else files, model.size_)
    probabilities, blank = model.predict_proba(data.images), data.images.max(axis=(1, 2)) == 0
    answers = np.where(blank, "(blank slice)", model.classes_[probabilities.argmax(axis=1)].astype(str))
    probabilities[blank] = np.nan
    table = pd.DataFrame({"file": data.names(), "predicted": answers})
    table = table.join(pd.DataFrame(probabilities, columns=model.classes_).add_prefix("p_"))
    if csv:
        write_csv(table.assign(note=NOTICE), Path(csv), "utf-8-sig")  # so that Excel reads any name rightly
    for start in range(0, len(data), MAPS_AT_ONCE) if overlays else ():
        for row, heat in enumerate(heat_map(model.network_, data.images[start : start + MAPS_AT_ONCE]), start):
            name = re.sub(r"[^\w.-]", "_", Path(table["file"][row]).name)[-60:]
            with atomic(Path(overlays or "") / f"{row + 1:04d}_{name}.scan.png") as draft:
                _overlay(data.images[row], heat * ~blank[row], answers[row]).save(draft)
    return table


def _overlay(image: np.ndarray, heat: np.ndarray, answer: str) -> Image.Image:
    share = 0.6 * heat[..., None]
    blend = Image.fromarray((image[..., None] * (1 - share) + share * (255, 110, 0)).astype(np.uint8))
    picture = Image.new("RGB", (OVERLAY_SIDE, OVERLAY_SIDE + 44))
    picture.paste(blend.resize((OVERLAY_SIDE, OVERLAY_SIDE), Image.Resampling.BICUBIC))
    ImageDraw.Draw(picture).text((6, OVERLAY_SIDE + 4), f"{answer}\n{NOTICE}", font_size=14)
    return picture

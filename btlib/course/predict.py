"""`btlib predict`: a saved model's class probabilities for new files."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from scipy.ndimage import binary_dilation

from btlib.abstention import BLANK, reasons_to_abstain
from btlib.course import NOTICE
from btlib.course.tables import check_replaceable, write_csv
from btlib.data import load_unlabelled
from btlib.data.slices import resize
from btlib.heat_maps import heat_map
from btlib.outlines import tumour_probability
from btlib.saving import load_model
from btlib.storage import atomic

OVERLAY_SIDE = 384
MAPS_AT_ONCE = 512


def predict(
    model_file: str | os.PathLike[str],
    files: Sequence[str | os.PathLike[str]],
    csv: str | os.PathLike[str] | None = None,
    overlays: str | os.PathLike[str] | None = None,
    abstain: bool = True,
) -> pd.DataFrame:
    """A row for each slice in the files. Where the model abstains, the reason stands in place of the class."""
    check_replaceable(csv, "file,predicted,", "predictions")
    model = load_model(model_file)
    data = load_unlabelled([files] if isinstance(files, str | os.PathLike) else files, model.size_)
    probabilities, reasons = model.predict_proba(data.images), reasons_to_abstain(model, data.images)
    is_answered = reasons == "" if abstain else reasons != BLANK
    classes = model.classes_[probabilities.argmax(axis=1)].astype(str)
    answers = np.where(is_answered, classes, [f"({reason})" for reason in reasons])
    probabilities[~is_answered] = np.nan
    table = pd.DataFrame({"file": data.names(), "predicted": answers})
    table = table.join(pd.DataFrame(probabilities, columns=model.classes_).add_prefix("p_"))
    if csv:
        write_csv(table.assign(note=NOTICE), Path(csv), "utf-8-sig")  # so that Excel reads any name rightly
    for start in range(0, len(data), MAPS_AT_ONCE) if overlays else ():
        for row, mark in enumerate(_marks(model.network_, data.images[start : start + MAPS_AT_ONCE]), start):
            name = re.sub(r"[^\w.-]", "_", Path(table["file"][row]).name)[-60:]
            with atomic(Path(overlays or "") / f"{row + 1:04d}_{name}.scan.png") as draft:
                _overlay(data.images[row], mark * is_answered[row], answers[row]).save(draft)
    return table


def _marks(network: Any, images: np.ndarray) -> Iterator[np.ndarray]:
    """How strongly to colour each pixel of an overlay: on the tumour's outline, or else by a heat map."""
    # Without masks nothing trains the outline, so its last bias is still 0.
    if not (getattr(network, "outlines", False) and network.arrays["decoder.out.bias"][...].any()):
        yield from (0.6 * resize(heat, OVERLAY_SIDE) for heat in heat_map(network, images))
        return
    for probability in tumour_probability(network, images):
        inside = resize(probability, OVERLAY_SIDE) > 0.5
        yield binary_dilation(inside, iterations=2) & ~inside


def _overlay(image: np.ndarray, mark: np.ndarray, answer: str) -> Image.Image:
    share = mark[..., None].astype(float)
    blend = resize(image, OVERLAY_SIDE)[..., None] * (1 - share) + share * (255, 110, 0)
    picture = Image.new("RGB", (OVERLAY_SIDE, OVERLAY_SIDE + 44))
    picture.paste(Image.fromarray(blend.astype(np.uint8)))
    ImageDraw.Draw(picture).text((6, OVERLAY_SIDE + 4), f"{answer}\n{NOTICE}", font_size=14)
    return picture

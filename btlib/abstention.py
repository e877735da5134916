"""When a model should give no answer, and why."""

import copy
from typing import Any

import numpy as np

from btlib.data import Dataset
from btlib.outlines import tumour_probability
from btlib.past import Past
from btlib.trained_parts import remember
from btlib.training import CNNClassifier
from btlib.training.checks import check_images

__all__ = ["reasons_to_abstain", "with_tumour_threshold"]

BLANK, UNFAMILIAR, NO_TUMOUR = "blank slice", "unlike the training scans", "no tumour found"
SMALL_TUMOUR = 0.002  # as a share of the slice's pixels
AT_ONCE = 512


def reasons_to_abstain(model: CNNClassifier, images: Any) -> np.ndarray:
    """For each slice, why the model should name no class, or "" if it may. `model.predict` names one all the same.

    Parameters
    ----------
    model : fitted CNNClassifier
    images : array of shape (n, size, size)

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> net = btlib.CNNClassifier("cnn12", epochs=5).fit(data.images, data.labels, groups=data.groups)
    >>> reasons_to_abstain(net, [data.images[0], np.zeros((32, 32))]).tolist()
    ['', 'blank slice']
    """
    images = check_images(images, model.size_)
    reasons = np.where(np.ptp(images, axis=(1, 2)) == 0, BLANK, "").astype(object)
    if model.appearance_:
        reasons[(reasons == "") & (model.appearance_.distances(images) > model.appearance_.limit)] = UNFAMILIAR
    if model.tumour_threshold_ and len(left := np.flatnonzero(reasons == "")):
        reasons[left[_tumour_evidence(model, images[left]) < model.tumour_threshold_]] = NO_TUMOUR
    return reasons.astype(str)


def _tumour_evidence(model: CNNClassifier, images: np.ndarray) -> np.ndarray:
    """The mean probability of each slice's most tumour-like pixels, as many as a small tumour has."""
    count, evidence = int(np.ceil(SMALL_TUMOUR * model.size_**2)), []
    for start in range(0, len(images), AT_ONCE):
        pixels = tumour_probability(model.network_, images[start : start + AT_ONCE]).reshape(-1, model.size_**2)
        evidence.append(np.partition(pixels, -count, axis=1)[:, -count:].mean(axis=1))
    return np.concatenate(evidence)


def with_tumour_threshold(model: CNNClassifier, validation: Dataset, missed: float = 0.02) -> CNNClassifier:
    """A copy of the model that also abstains where it finds no tumour. The validation patients join its past.

    Parameters
    ----------
    model : fitted CNNClassifier
        Its network must outline tumours.
    validation : Dataset
        Patients whom it has not trained on. If they have masks, only the slices with a tumour count.
    missed : float
        The share of their slices that may get no answer for this reason.

    Examples
    --------
    >>> data = btlib.load("phantom", size=32)[::10]
    >>> from flax import nnx
    >>> train, validation = (data[rows] for rows in btlib.evaluation.holdout(data, 0.3))
    >>> network = btlib.models.Guided(32, 5, nnx.Rngs(0), pretrained=False, stages=3, outlines=True)
    >>> net = btlib.CNNClassifier(network, epochs=1).fit(train.images, train.labels, train.groups, train.masks)
    >>> with_tumour_threshold(net, validation).tumour_threshold_ > 0
    True
    """
    prints = validation.fingerprints()
    if any(map(model.past_.has_group, validation.groups)) or model.past_.has_pictures(prints).any():
        raise ValueError("The model has trained on some of these patients, so their threshold would be too high.")
    tumours = validation if validation.masks is None else validation[validation.masks.any(axis=(1, 2))]
    evidence = _tumour_evidence(model, check_images(tumours.images, model.size_))
    changed = copy.deepcopy(model)
    changed.tumour_threshold_ = float(np.quantile(evidence, missed))
    remember(changed, model.past_ | Past.of(prints, validation.groups, validation.knows_patients))
    return changed

"""Pictures from elsewhere, on which notebook 09 and the model card test the model that comes with the course."""

import io
from dataclasses import replace

import numpy as np
import skimage.data
from PIL import Image

from btlib.course.lesson import FIGSHARE_CLASSES, Lesson
from btlib.data import Dataset
from btlib.data.slices import resize, stretch
from btlib.evaluation import holdout

HEALTHY = "no tumour"
PHOTOGRAPHS = ("astronaut", "camera", "chelsea", "clock", "coffee", "coins", "hubble_deep_field", "moon", "rocket")
OTHER_ORGANS = ("retina", "immunohistochemistry", "cell")  # an eye, a colon under the microscope, and one cell


def collections(lesson: Lesson, size: int) -> tuple[Dataset, Dataset, Dataset]:
    """Figshare, Sartaj's tumours and Sartaj's healthy heads; or phantoms that are mixed in the same way."""
    first, second = lesson.load(size), lesson.load(size, "type")
    healthy = second[second.labels == HEALTHY]
    if not lesson.on_phantoms:
        return first, second[np.isin(second.labels, FIGSHARE_CLASSES)], healthy
    kept, others = holdout(first, 0.2)
    images = first.images.copy()
    images[others] = exported(images[others])
    return first[kept], replace(first, images=images, masks=None), healthy


def exported(images: np.ndarray, seed: int = 0) -> np.ndarray:
    """Slices as they may reach the web: cropped to the head, in a brighter window, small, and saved as JPEG."""
    rng, changed = np.random.default_rng(seed), []
    for image in images:
        rows, columns = (np.flatnonzero((image > 30).any(axis=axis)) for axis in (1, 0))
        head = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        picture = Image.fromarray(stretch(head.clip(0, np.percentile(head, rng.uniform(93, 99.5))).astype(float)))
        picture.thumbnail((160, 160))
        picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(50, 90)))
        changed.append(stretch(resize(np.asarray(Image.open(file)), len(image))))
    return np.array(changed)


def sample_pictures(names: tuple[str, ...], size: int) -> np.ndarray:
    """Pictures that come with scikit-image, prepared as slices are."""
    pictures = (Image.fromarray(getattr(skimage.data, name)()).convert("L") for name in names)
    return np.array([stretch(resize(np.asarray(picture), size)) for picture in pictures])

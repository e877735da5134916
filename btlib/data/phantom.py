"""Drawn heads, for running the course without a download. They show its lessons and prove none of them.

Each patient is a function from points in space to contrast-enhanced T1 brightness, so any plane can be
cut from the same anatomy. Coordinates are x (right), y (front) and z (up); the picture spans -1 to 1.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from btlib.readers.slice import Slice

SIDE = 128
PATIENTS = {
    ("glioma", "II"): 14,
    ("glioma", "III"): 14,
    ("glioma", "IV"): 14,
    ("meningioma", ""): 26,
    ("pituitary", ""): 26,
    ("metastasis", ""): 20,
    ("no tumour", ""): 26,
}
# For axial, coronal and sagittal slices: the directions of the picture's right and up.
PLANES = [((1, 0, 0), (0, 1, 0)), ((1, 0, 0), (0, 0, 1)), ((0, -1, 0), (0, 0, 1))]
OFFSETS = (-0.045, -0.015, 0.015, 0.045)  # of neighbouring slices, from the lesion's centre
BRAIN_CENTRE, BRAIN_RADII = np.array([0, -0.03, 0.22]), np.array([0.58, 0.72, 0.52])
SELLA = np.array([0, 0.14, -0.24])  # the hollow that holds the pituitary gland
FLUID, BONE, GREY, WHITE, FAT = 0.1, 0.05, 0.36, 0.48, 0.85


@dataclass
class Lesion:
    centre: np.ndarray
    radii: np.ndarray
    brightness: float
    core: float = 0.0  # the dark, dead centre, as a share of the radius
    raggedness: float = 0.05
    swelling: float = 0.0  # the darker brain around it, as a share of the radius


def _lesions(label: str, grade: str, rng: np.random.Generator) -> list[Lesion]:
    def in_brain(nearest: float, furthest: float) -> np.ndarray:
        direction = rng.normal(size=3)
        direction[2] = abs(direction[2]) - 0.25
        return BRAIN_CENTRE + BRAIN_RADII * direction / np.linalg.norm(direction) * rng.uniform(nearest, furthest)

    def radii(smallest: float, largest: float) -> np.ndarray:
        return rng.uniform(smallest, largest) * rng.uniform(0.85, 1.15, 3)

    bright = rng.uniform(0.7, 0.95)
    if label == "meningioma":  # against the skull, evenly bright
        return [Lesion(in_brain(0.75, 0.85), radii(0.11, 0.2), bright, swelling=rng.uniform(0, 0.4))]
    if label == "pituitary":  # on the midline, growing up from the skull base
        return [Lesion(SELLA + rng.normal([0, 0, 0.04], 0.015), radii(0.08, 0.14), bright)]
    if label == "metastasis":  # several small balls under the cortex, with much swelling
        count = rng.integers(2, 6)
        return [
            Lesion(in_brain(0.55, 0.75), radii(0.07, 0.1), bright, rng.uniform(0, 0.6), swelling=1)
            for _ in range(count)
        ]
    if label == "glioma":  # inside the brain: dark in grade II, patchy in III, a bright ring in IV
        brightness, core = {"II": (0.22, 0), "III": (0.62, rng.uniform(0, 0.5)), "IV": (bright, 0.7)}[grade]
        return [Lesion(in_brain(0.35, 0.7), radii(0.12, 0.22), brightness, core, raggedness=0.14, swelling=0.5)]
    return []


def _distance(points: np.ndarray, centre: ArrayLike, radii: ArrayLike) -> np.ndarray:
    """Below 1 inside the ellipsoid."""
    scaled = (points - np.array(centre, np.float32).reshape(3, 1)) / np.array(radii, np.float32).reshape(-1, 1)
    return np.sqrt((scaled * scaled).sum(axis=0))


def _paint(image: np.ndarray, distance: np.ndarray, value: ArrayLike, sharpness: float = 30) -> None:
    image += np.clip((1 - distance) * sharpness + 0.5, 0, 1) * (value - image)


class Head:
    """One patient's anatomy."""

    def __init__(self, label: str, grade: str, rng: np.random.Generator) -> None:
        self.lesions = _lesions(label, grade, rng)
        self.scalp, self.skull = rng.uniform(0.05, 0.1), rng.uniform(0.06, 0.11)
        self.fat, self.ventricles = FAT * rng.uniform(0.75, 1.1), rng.uniform(0.7, 1.4)
        field = ndimage.gaussian_filter(rng.normal(size=(24, 24, 24)), 0.9, mode="wrap")
        self.field = (field / field.std()).astype(np.float32)

    def _texture(self, points: np.ndarray, frequency: float) -> np.ndarray:
        return ndimage.map_coordinates(self.field, points * frequency, order=1, mode="grid-wrap")

    def sample(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Brightness and tumour mask at points (3, n)."""
        fine, coarse = self._texture(points, 26), self._texture(points, 9)
        points = points + 0.012 * self._texture(points, 3)  # nobody is an ellipsoid
        mirrored = np.vstack([abs(points[:1]), points[1:]])
        brain = _distance(points, BRAIN_CENTRE, BRAIN_RADII)
        vault = brain / (1.03 + self.skull + self.scalp)
        face = _distance(points, (0, 0.3, -0.42), (0.46, 0.48, 0.52))
        neck = _distance(points, (0, -0.08, -0.5), (0.5, 0.56, 0.9))
        nose = _distance(points, (0, 0.76, -0.36), (0.09, 0.15, 0.2))
        outline = np.minimum.reduce([vault, face, neck, nose])

        image = np.zeros(points.shape[1], np.float32)
        _paint(image, outline, self.fat)
        _paint(image, outline + self.scalp, 0.34 + 0.07 * coarse + 0.03 * fine)  # muscle
        _paint(image, brain / (1.03 + self.skull), BONE)
        _paint(image, _distance(points, (0, 0.42, -0.43), (0.12, 0.27, 0.13)) + 0.15 * fine, 0.02, 8)  # sinuses
        eye = _distance(mirrored, (0.24, 0.58, -0.2), 0.1)
        _paint(image, _distance(mirrored, (0.22, 0.5, -0.2), (0.12, 0.19, 0.12)), self.fat, 8)
        _paint(image, eye, FLUID + 0.05, 8)

        folds = np.clip((brain - 0.55) * 4, 0, 1) * np.exp(-3 * fine**2)
        tissue = WHITE + (GREY - WHITE) * np.clip((brain + 0.07 * fine - 0.72) * 8, 0, 1) - 0.13 * folds
        tissue -= 0.25 * np.exp(-((points[0] / 0.014) ** 2)) * (brain > 0.45) * np.exp(-(coarse**2) / 4)  # fissure
        _paint(image, brain, tissue)
        _paint(image, _distance(points, (0, -0.38, -0.3), (0.36, 0.24, 0.18)), GREY + 0.04 * fine, 12)  # cerebellum
        _paint(image, _distance(points, (0, -0.08, -0.45), (0.09, 0.09, 0.5)), WHITE, 8)  # brain stem
        arched = mirrored + np.array([[-0.9], [0], [1.1]], np.float32) * points[1] ** 2
        _paint(
            image,
            _distance(arched, (0.07, -0.02, 0.23), (0.05 * self.ventricles, 0.3, 0.07 * self.ventricles)),
            FLUID,
            6,
        )
        _paint(image, _distance(points, SELLA, 0.04), 0.65, 4)  # the healthy gland

        mask = np.zeros(points.shape[1], bool)
        for lesion in self.lesions:
            distance = _distance(points, lesion.centre, lesion.radii) + lesion.raggedness * coarse
            _paint(image, np.maximum(distance / (1 + lesion.swelling), brain), image * 0.72, 5)
            if lesion.centre[2] > SELLA[2] + 0.15:
                distance = np.maximum(distance, brain / 1.03)  # the skull stops it
            _paint(image, distance, lesion.brightness * (1 + lesion.raggedness * fine), 10)
            if lesion.core:
                _paint(image, distance / lesion.core + 0.12 * fine, 0.18, 6)
            mask |= distance < 1
        return image, mask


def scan(label: str, grade: str, patient: str, rng: np.random.Generator) -> list[Slice]:
    """Neighbouring slices through the lesion in three planes, with one patient's posture and scanner."""
    head = Head(label, grade, rng)
    # A healthy head is cut where some tumour might have been, or the level would give the label away.
    target = (head.lesions or _lesions(str(rng.choice(["glioma", "meningioma", "pituitary"])), "II", rng))[0].centre
    zoom, gamma, noise = rng.uniform(0.92, 1.08), rng.uniform(0.85, 1.15), rng.uniform(0.012, 0.03)
    across, down = np.meshgrid(*[np.linspace(-1, 1, SIDE, dtype=np.float32)] * 2)
    slices = []
    for right, up in PLANES:
        tilt, shift = rng.normal(0, 0.08), rng.normal(0, 0.03, 2)
        u = (np.cos(tilt) * across + np.sin(tilt) * down) * zoom * rng.uniform(0.96, 1.04) + shift[0]
        v = (np.sin(tilt) * across - np.cos(tilt) * down) * zoom + shift[1]
        normal = abs(np.cross(right, up))
        shading = 1 + rng.normal(0, 0.08) * across + rng.normal(0, 0.08) * down
        for offset in OFFSETS:
            points = np.outer(right, u) + np.outer(up, v) + (normal * (target + offset))[:, None]
            image, mask = (values.reshape(SIDE, SIDE) for values in head.sample(points.astype(np.float32)))
            signal = np.maximum(image, 0) ** gamma * shading
            magnitude = np.hypot(signal + rng.normal(0, noise, signal.shape), rng.normal(0, noise, signal.shape))
            slices.append(Slice((1000 * magnitude).astype(np.int16), label, patient, mask, grade=grade))
    return slices


def cohort(seed: int = 0) -> list[Slice]:
    diagnoses = [diagnosis for diagnosis, count in PATIENTS.items() for _ in range(count)]

    def scan_patient(number: int) -> list[Slice]:
        return scan(*diagnoses[number - 1], f"P{number:03d}", np.random.default_rng([seed, number]))

    with ThreadPoolExecutor(min(4, os.process_cpu_count() or 1)) as threads:
        return [item for slices in threads.map(scan_patient, range(1, len(diagnoses) + 1)) for item in slices]

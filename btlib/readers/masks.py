"""Telling a mask from a scan, and its tumour from its background."""

import numpy as np

from btlib.readers.scan import Scan

MOST_LABELS = 32
FAINTEST = 16  # in a compressed mask, a smaller difference in grey is noise
WHITES = (1, 255, 65535)


def is_drawn(scan: Scan) -> bool:
    """Whether it is made of flat areas, as masks, label maps and logos are, and anatomy never is."""
    samples = [each[:: len(each) // 64 or 1] for each in scan.frames]  # some rows are enough
    frame = np.nan_to_num(max(samples, key=lambda each: np.count_nonzero(each != each[0, 0])))
    if scan.is_lossy:  # compression blurs flat areas, but leaves few pixels halfway between dark and light
        margin = (frame.max() - frame.min()) / 5
        dark, light = np.count_nonzero(frame < frame.min() + margin), np.count_nonzero(frame > frame.max() - margin)
        return bool(margin > 20 and 4 * (frame.size - dark - light) < min(dark, light))
    inside = frame[:, 1:] != frame[0, 0]
    flat = np.mean(frame[:, 1:] == frame[:, :-1], where=inside) if inside.any() else 0
    return bool(flat > (0.7 if has_few_values(frame) else 0.9))


def has_few_values(frame: np.ndarray) -> bool:
    return len(np.unique(frame)) <= MOST_LABELS


def tumour(mask: Scan) -> list[np.ndarray]:
    """What differs from the background. That is 0 if the edge has any, and otherwise the edge's commonest value."""
    frames = [np.nan_to_num(frame) for frame in mask.frames]
    edge = np.concatenate([side for frame in frames for side in (*frame[[0, -1]], *frame.T[[0, -1]])])
    values, counts = np.unique_counts(edge)
    is_all_white = values[0] in WHITES and all((frame == values[0]).all() for frame in frames)
    background = 0 if 0 in values or is_all_white else float(values[counts.argmax()])
    if mask.affine is None and (mask.is_lossy or not has_few_values(frames[0])):
        distances = [abs(frame.astype(np.float32) - background) for frame in frames]
        least = max(0.3 * max(map(np.max, distances)), FAINTEST * mask.is_lossy)
        return [distance > least for distance in distances]
    return [frame != background for frame in frames]

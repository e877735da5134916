"""The solutions, in the course's order. The checks compare answers with these, and `btlib run --solved` fills them in.

Each needs only `np` or `jax`, so that it can be pasted into its notebook.
"""

import jax
import numpy as np

# Notebook 00


def gradient_step(loss, weight, learning_rate):
    return weight - learning_rate * jax.grad(loss)(weight)


# Notebook 01


def split_by_group(groups, n_folds):
    _, group_numbers = np.unique(groups, return_inverse=True)
    return group_numbers % n_folds


def stretch(image):
    return 255 * (image - image.min()) / (image.max() - image.min())


def leak(groups, train, test):
    return np.isin(groups[test], groups[train]).mean()


def balanced_accuracy(labels, predicted):
    return np.mean([(predicted[labels == name] == name).mean() for name in np.unique(labels)])


# Notebook 02


def convolve(image, kernel, stride):
    k = len(kernel)
    corners = range(0, len(image) - k + 1, stride)
    return np.array([[np.sum(image[i : i + k, j : j + k] * kernel) for j in corners] for i in corners])


def output_side(side, kernel, stride, padding):
    return (side + 2 * padding - kernel) // stride + 1


def conv_parameters(kernel, channels, filters):
    return (kernel * kernel * channels + 1) * filters


def cross_entropy(logits, label):
    probabilities = np.exp(logits) / np.exp(logits).sum()
    return -np.log(probabilities[label])


# Notebook 03


def survivors(accuracies, keep):
    best_first = np.argsort(-accuracies, kind="stable")
    return best_first[: int(np.ceil(keep * len(accuracies)))]


def count_fits(axes, n_folds):
    return np.prod([len(values) for values in axes.values()]) * n_folds


def near_the_best(accuracies, standard_error):
    return np.flatnonzero(accuracies >= accuracies.max() - standard_error)


def halving_epochs(n_points, epochs, keep):
    total = 0
    for budget in epochs:
        total += n_points * budget
        n_points = int(np.ceil(keep * n_points))
    return total


# Notebook 04


def chain_leaks(groups, pairs):
    seen, leaks = set(), []
    for train, test in pairs:
        seen |= set(groups[train])
        leaks.append(np.mean([group in seen for group in groups[test]]))
    return leaks


def widest_detour(channels):
    return max(width for width in range(channels) if channels * width + 9 * width * channels < 9 * channels**2)


def receptive_field(kernels, strides):
    field, jump = 1, 1
    for kernel, stride in zip(kernels, strides):
        field += (kernel - 1) * jump
        jump *= stride
    return field


def steps_taken(n_slices, batch_size, epochs):
    return int(np.ceil(n_slices / batch_size)) * epochs


# Notebook 05


def cooccurrence(image, levels):
    counts = np.zeros((levels, levels), int)
    np.add.at(counts, (image[:, :-1], image[:, 1:]), 1)
    return counts + counts.T


def vote(margins):
    wins, sums = {}, {}
    for (first, second), margin in margins.items():
        for name, lead in [(first, -margin), (second, margin)]:
            wins[name] = wins.get(name, 0) + int(lead > 0)
            sums[name] = sums.get(name, 0) + lead
    return max(wins, key=lambda name: (wins[name], sums[name]))


def homogeneity(counts):
    i, j = np.indices(counts.shape)
    return np.average(1 / (1 + abs(i - j)), weights=counts)


def scale_fairly(train_rows, test_rows):
    return (test_rows - train_rows.mean(axis=0)) / train_rows.std(axis=0)


def contests_needed(n_classes):
    return n_classes * (n_classes - 1) // 2


# Notebook 06


def bootstrap(right, total, draws):
    return right[draws].sum(axis=1) / total[draws].sum(axis=1)


def patient_accuracy(right, total):
    return np.mean(right / total)


def gap_interval(first, second):
    return np.quantile(first - second, [0.025, 0.975])


def worth_considering(accuracies, costs):
    beaten = [((accuracies > accuracy) & (costs < cost)).any() for accuracy, cost in zip(accuracies, costs)]
    return np.flatnonzero(~np.array(beaten))


# Notebook 07


def peak_in_tumour(heat_maps, masks):
    return np.mean([mask.flat[heat.argmax()] for heat, mask in zip(heat_maps, masks)])


def attention_on_tumour(heat, mask):
    return heat[mask].sum() / heat.sum()


def accuracy_when_sure(probabilities, truth, threshold):
    answers = probabilities.max(axis=1) >= threshold
    return (probabilities.argmax(axis=1) == truth)[answers].mean()


def ensemble(first, second):
    return ((first + second) / 2).argmax(axis=1)


# Notebook 08


def repeats(images):
    seen, is_repeat = set(), []
    for image in images:
        is_repeat.append(image.tobytes() in seen)
        seen.add(image.tobytes())
    return np.array(is_repeat)


def patient_of(file):
    return file.split("/")[-1].split("_")[0]


def most_folds(labels, groups):
    return min(len(set(groups[labels == name])) for name in set(labels))


def groups_on_both_sides(groups, parts):
    return sorted(group for group in set(groups) if len(set(parts[groups == group])) > 1)


# Notebook 09


def crop_to_head(image, background):
    rows, columns = np.nonzero(image > background)
    return image[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]


def accuracy_without_copies(right, originals):
    return right[originals < 0].mean()


def threshold_for(evidence, coverage):
    return np.quantile(evidence, 1 - coverage)


def distance_from(training_rows, row):
    offsets = (row - training_rows.mean(axis=0)) / training_rows.std(axis=0)
    return np.sqrt(np.sum(offsets**2))

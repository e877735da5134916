# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,jupyter,-all
#     notebook_metadata_filter: -jupytext.text_representation.jupytext_version
#     text_representation:
#       extension: .py
#       format_name: percent
#       format_version: '1.3'
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # 2. From one convolution to four published networks
#
# <!-- colab 02_cnn_design -->
#
# [Notebook 1](01_data.ipynb) compared whole pictures, pixel by pixel. A convolutional neural
# [network](../docs/glossary.md#network) ([CNN](../docs/glossary.md#cnn)) instead learns small patterns, and looks for
# them everywhere. We build one from its smallest part, and then train four from published papers.
#
# **By the end you can**
#
# - write a [convolution](../docs/glossary.md#convolution), and learn its [kernel](../docs/glossary.md#kernel) from
#   examples;
# - predict a layer's output size, [parameters](../docs/glossary.md#parameter) and cost;
# - read learning curves, confusion matrices, [ROC curves](../docs/glossary.md#roc-curve) and
#   [feature maps](../docs/glossary.md#feature-map);
# - measure how much each network loses on new patients.
#
# **You need** [notebook 0](00_start_here.ipynb) and [notebook 1](01_data.ipynb). **Run time:** about 16 minutes under
# `class`, [on two processor cores](../docs/performance.md). `demo` is quicker. `class` also downloads two more data
# sets.

# %% tags=["parameters"]
profile = "demo"  # @param ["demo", "class", "paper"]
pack = ""  # @param {type:"string"}
drive = False  # @param {type:"boolean"}

# %% tags=["setup"] jupyter={"source_hidden": true}
# @title Set-up: run this cell as it is { display-mode: "form" }
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path
from zipfile import ZipFile, is_zipfile

source = ""  # @param {type:"string"}
if not any(distributions(name="btlib")):  # as in Colab
    for upload in filter(is_zipfile, Path().glob("*.zip")):
        with ZipFile(upload) as archive:
            if any(name.endswith("btlib/__init__.py") for name in archive.namelist()):
                archive.extractall("btlib-upload")
    courses = [*Path().glob("*/btlib/__init__.py"), *Path().glob("btlib-upload/*/btlib/__init__.py")]
    uploads = [*Path().glob("btlib-*-any.whl"), *(file.parents[1] for file in courses)]
    assert source or uploads, "Upload the course's zip or wheel, or put its address in `source`."
    wanted = [source or str(uploads[0].resolve())]
    # NumPy is loaded already, so it must not change. If JAX has to, its GPU plugin must change with it.
    wanted += [f"numpy=={numpy.version}" for numpy in distributions(name="numpy")]
    wanted += [f"jax[{cuda}]" for cuda in ("cuda12", "cuda13") if any(distributions(name=f"jax-{cuda}-plugin"))]
    command = [sys.executable, "-m", "pip", "install", *wanted]
    pip = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if pip.returncode:
        raise RuntimeError(f"pip could not install the course:\n{pip.stdout[-1500:]}\n{pip.stderr}")

from btlib.course.start import set_up

set_up(pack, drive)

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import btlib
from btlib import plots
from btlib.course import drawings
from btlib.course.exercises import answer_or_solution, check
from btlib.course.lesson import Lesson
from btlib.course.widgets import explore

lesson = Lesson("02", profile)

# %% [markdown]
# ## One convolution
#
# A *kernel* $w$ is a small square of numbers. Lay it over a window of the image $x$, multiply matching numbers, and add
# up the products. That gives one output value. Then move the window by $s$ pixels, the
# [stride](../docs/glossary.md#stride), and repeat:
#
# $$y_{i,j} = \sum_a \sum_b w_{a,b} \; x_{si+a,\; sj+b}$$
#
# Here $i, j$ are the row and column of the output, and $a, b$ those of the kernel.

# %%
drawings.convolution()


# %% [markdown]
# **Build it.** Write the convolution for a square image and a square kernel, both NumPy arrays. Use only windows that
# lie wholly inside the image. Two loops are fine.


# %% tags=["exercise"]
def convolve(image, kernel, stride):
    return ...


convolve = answer_or_solution(convolve)

# %% [markdown]
# A network follows each convolution with an [activation](../docs/glossary.md#activation), usually the
# [ReLU](../docs/glossary.md#relu), $\max(y, 0)$. Without one, many convolutions in a row could do no more than a single
# large one. A [pool](../docs/glossary.md#pool) then halves the width and the height. A *max pool* keeps the largest
# value of each 2x2 window, and an *average pool* keeps the mean:
#
# $$\text{max pool}(y)_{i,j} = \max\,(y_{2i,\,2j},\; y_{2i,\,2j+1},\; y_{2i+1,\,2j},\; y_{2i+1,\,2j+1})$$

# %%
drawings.pooling()

# %% [markdown]
# We apply all three to a [slice](../docs/glossary.md#slice). This kernel subtracts the left of its window from the
# right, so it responds to vertical edges.

# %%
scans = lesson.load(size=64)
image = scans.images[0] / 255
edge_kernel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
edges = convolve(image, edge_kernel, 1)
rectified = np.maximum(edges, 0)
pooled = rectified.reshape(31, 2, 31, 2).max(axis=(1, 3))

# %% [markdown]
# Each result is an image too, called a *[feature](../docs/glossary.md#feature) map*. Watch the sizes.

# %%
figure, axes = plt.subplots(1, 4, figsize=(12, 3.5))
steps = {"slice": image, "convolved": edges, "after ReLU": rectified, "after max pool": pooled}
for ax, (name, picture) in zip(axes, steps.items(), strict=True):
    ax.imshow(picture)
    ax.set(title=f"{name}: {len(picture)} px", xticks=[], yticks=[])
lesson.figure("convolution", figure, scans)

# %% [markdown]
# Other kernels find other patterns. In a running notebook, you can choose the kernel and the stride. Red is positive,
# and blue is negative.

# %%
kernels = {
    "horizontal edges": [[-1, -2, -1], [0, 0, 0], [1, 2, 1]],
    "vertical edges": [[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]],
    "bright spots": [[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]],
    "blur": np.ones((3, 3), int),
}


def playground(kernel, stride):
    figure, (left, right) = plots.panels(2, 2, 4, 3.8)
    output = convolve(scans.images[0] / 255, np.array(kernels[kernel]), stride)
    sns.heatmap(kernels[kernel], annot=True, cmap="vlag", center=0, cbar=False, square=True, ax=left)
    right.imshow(output, cmap="vlag", vmin=-abs(output).max(), vmax=abs(output).max())
    left.set(title=kernel, xticks=[], yticks=[])
    right.set(title=f"output: {len(output)} px", xticks=[], yticks=[])
    return lesson.stamped(figure, scans)


explore(playground, kernel=list(kernels), stride=range(1, 5))

# %% [markdown]
# ## Learning a kernel
#
# In a CNN, nobody chooses the kernels. They are learnt by [gradient descent](../docs/glossary.md#gradient-descent). To
# see that, we hide our edge kernel, and keep only one input and its output. The input is random noise, because noise
# holds every pattern. The [loss](../docs/glossary.md#loss) is the mean squared difference between our output and the
# wanted one. `correlate2d` is JAX's name for the convolution above.

# %%
import jax
from jax.scipy.signal import correlate2d

noise = np.random.default_rng(0).normal(size=(32, 32))
wanted = convolve(noise, edge_kernel, 1)


def squared_error(kernel):
    return ((correlate2d(noise, kernel, mode="valid") - wanted) ** 2).mean()


# %% [markdown]
# We start from zeros, and take 40 steps downhill. The hidden kernel comes back.

# %%
learnt = np.zeros((3, 3))
for step in range(40):
    loss, gradient = jax.value_and_grad(squared_error)(learnt)
    learnt = learnt - 0.1 * gradient
    if step % 10 == 0:
        print(f"step {step}: loss {loss:.4f}")
print(np.round(learnt, 2))

# %% [markdown]
# ## Four numbers for every layer
#
# A real layer has $F$ [filters](../docs/glossary.md#filter). Each filter reads all the $C$ maps that come in, which are
# called [channels](../docs/glossary.md#channel), and writes one map. It has a $k \times k$ kernel for each channel, and
# a *bias*, a number that is added to each of its outputs. [Padding](../docs/glossary.md#padding) first adds a border of
# $p$ zeros around the input. For an input of width $n$ and a stride of $s$:
#
# - The **output's width** is $m = \lfloor (n + 2p - k) / s \rfloor + 1$. The brackets mean "round down".
# - The layer has $(k^2 C + 1)\,F$ **parameters**, or weights.
# - One image costs it $k^2\,C\,F\,m^2$ **[multiply-adds](../docs/glossary.md#multiply-add)**.
# - Its **[receptive field](../docs/glossary.md#receptive-field)** $r$ is the width, in pixels of the slice, that one of
#   its outputs can see.
#
# The receptive field starts at 1, and grows with each layer. If $J$ is the product of the strides of all the earlier
# layers, then
#
# $$r_{\text{after}} = r_{\text{before}} + (k - 1)\,J$$
#
# A pool has $k = 2$ and $s = 2$, so each pool makes the field grow twice as fast afterwards. In the drawing, read from
# the bottom up. The red value at the top depends on eight pixels.

# %%
drawings.receptive_field()

# %% [markdown]
# ## Your own CNN
#
# A CNN is a Flax module, like the network of [notebook 0](00_start_here.ipynb). `Conv(1, 8, (3, 3))` reads 1 channel
# and has 8 filters. At the end, the maps are *flattened* into one long row. A
# [dense layer](../docs/glossary.md#dense-layer) turns that row into one [logit](../docs/glossary.md#logit) for each
# class.

# %%
from flax import nnx


class MyCNN(nnx.Module):
    def __init__(self, size, n_classes, rngs):
        self.first = nnx.Conv(1, 8, (3, 3), padding="SAME", rngs=rngs)  # SAME pads to keep the size
        self.second = nnx.Conv(8, 16, (3, 3), padding="SAME", rngs=rngs)
        self.dense = nnx.Linear(16 * (size // 4) ** 2, n_classes, rngs=rngs)

    def __call__(self, x):
        for conv in (self.first, self.second):
            x = nnx.max_pool(nnx.relu(conv(x)), (2, 2), strides=(2, 2))
        return self.dense(x.reshape(len(x), -1))


# %% [markdown]
# `CNNClassifier` holds the training loop of [notebook 0](00_start_here.ipynb): [batches](../docs/glossary.md#batch),
# the [softmax](../docs/glossary.md#softmax) and [cross-entropy](../docs/glossary.md#cross-entropy), and
# [Adam](../docs/glossary.md#adam). It runs for a number of [epochs](../docs/glossary.md#epoch), or passes through all
# the training slices. It also makes your class a scikit-learn model, which we can test by patient.

# %%
mine = btlib.evaluate(btlib.CNNClassifier(MyCNN, epochs=5), lesson.load(lesson.settings.own_network_size))
mine

# %% [markdown]
# ## Four published networks
#
# A paper gives its network as a list of layers, and `btlib` lets us write it in the same way. Its `Conv(32, 3)` has 32
# filters of 3x3. `Conv` and `Dense` end in a ReLU, and work out their input sizes by themselves.
# [Dropout](../docs/glossary.md#dropout) sets a random share of its inputs to zero during training, so that the network
# cannot depend on any one of them.
#
# The first network is "the 12-layer CNN". We could not find out the title or the authors of its paper. It does not
# give the padding, the widths of the dense layers or the scale of the input, so
# [we chose those](../docs/papers.md). `unit_range` scales each slice to run from 0 to 1.

# %%
from btlib.models import Conv, Dense, Dropout, Flatten, MaxPool, Network, ResponseNorm


def cnn12(size, n_classes, rngs):
    blocks = [Conv(32, 3, padding=1), MaxPool()] * 3
    head = [Flatten(), Dense(512), Dropout(0.5), Dense(256), Dropout(0.5), Dense(n_classes, activation=None)]
    return Network([*blocks, *head], size, rngs, unit_range=True)


# %% [markdown]
# The table gives each output as height x width x channels. Check its first row against the formulas: it reads one
# channel of 128 pixels, with stride 1 and a padding of 1.

# %%
layers = cnn12(size=128, n_classes=3, rngs=nnx.Rngs(0))
lesson.table("layers", layers.table())
lesson.figure("diagram", plots.diagram(layers))


# %% [markdown]
# The maps get smaller, while each value sees more of the head. Most of the parameters are in the first dense layer.
#
# [Irmak (2021)](https://doi.org/10.1007/s40998-021-00426-9) designs three networks, from 2, 6 and 3 of the same
# *blocks*. A block is a convolution and its pool. In all three, the first block has large kernels and a stride of 4.
# Its `ResponseNorm` makes each channel weaker where the neighbouring channels are strong. The networks were made for
# colour pictures, so we repeat the grey picture in three channels. The figure shows the network of six blocks, with the
# paper's 227 pixels and five classes.


# %%
def irmak(size, n_classes, rngs, blocks):
    layers = [Conv(128, 6, stride=4), ResponseNorm(), MaxPool()]
    for filters, kernel in [(96, 6), (96, 2), (24, 6), (24, 6), (32, 4)][: blocks - 1]:
        layers += [Conv(filters, kernel, padding=2), MaxPool()]
    head = [Flatten(), Dense(512), Dropout(0.3), Dense(n_classes, activation=None)]
    return Network([*layers, *head], size, rngs, channels=3)


lesson.figure("irmak_diagram", plots.diagram(irmak(227, 5, nnx.Rngs(0), blocks=6)))

# %% [markdown]
# Each of Irmak's networks answers its own question. That paper's scans are not freely available, so we use the most
# similar [public collections](../docs/data.md), which are called LGG and Sartaj. A
# [glioma](../docs/glossary.md#glioma)'s *grade*, here from II to IV, says how fast it is likely to grow.
#
# | Network | Question | Real data | Missing from it |
# |---|---|---|---|
# | `irmak_detect` | Is there a tumour? | LGG: gliomas in [FLAIR](../docs/glossary.md#flair) pictures | other tumours, and healthy people |
# | `irmak_type` | Which kind? | Sartaj: [Figshare](../docs/glossary.md#figshare)'s three kinds, and no tumour | some patient IDs; tumours that spread from other organs |
# | `irmak_grade` | Which grade of glioma? | LGG: grade II against III | grade IV |
# | `cnn12` | Which of three kinds? | Figshare | |
#
# Next come the training settings. `"sgd"` is [gradient](../docs/glossary.md#gradient) descent on batches, with
# *momentum*: each step adds a part of the previous step. `l2` pulls every weight slightly towards zero.
# [Notebook 3](03_grid_search.ipynb) says more about both. `partial` fixes one argument of a function. The 12-layer CNN
# takes smaller and smaller steps towards the end (`cosine_decay`).

# %%
from functools import partial

sgd = {"optimizer": "sgd", "learning_rate": 0.005, "l2": 0.0001, "epochs": 6}
nets = {
    "irmak_detect": btlib.CNNClassifier(partial(irmak, blocks=2), batch_size=32, **sgd),
    "irmak_type": btlib.CNNClassifier(partial(irmak, blocks=6), batch_size=64, **sgd),
    "irmak_grade": btlib.CNNClassifier(partial(irmak, blocks=3), batch_size=64, **sgd),
    "cnn12": btlib.CNNClassifier(cnn12, batch_size=64, epochs=100, cosine_decay=True),
}
tasks = {"irmak_detect": "detect", "irmak_type": "type", "irmak_grade": "grade", "cnn12": "figshare"}

# %% [markdown]
# The [profiles](../docs/glossary.md#profile) `demo` and `class` use smaller pictures than the papers, and fewer epochs
# for `cnn12`. The next cell prints what they change. `irmak_type` halves its maps so often that it needs large
# pictures. Slices that are too small are *upsampled* for it, which adds pixels but no detail. `demo` leaves that
# network out, so read its rows in the committed tables.

# %%
experiments = {}
for name, net in nets.items():
    with lesson.attempt(name):
        experiments[name] = lesson.scaled_down(name, net, tasks[name])

# %% [markdown]
# ## The protocols
#
# A *[protocol](../docs/glossary.md#protocol)* is a plan for training and testing. Irmak splits the slices 60:20:20 into
# training, [validation](../docs/glossary.md#validation) and test sets, with classes of equal size in the test set. The
# network does not learn from the validation slices. We only score them after each epoch, to watch its progress. Irmak
# also reports five [folds](../docs/glossary.md#fold). The 12-layer paper averages five random 80:20 splits. When we
# split by patient, we use our five folds instead, since each of them also tests on 20 %.

# %%
from sklearn.base import clone

from btlib.evaluation import folds, holdout


def three_way(net, data, split):
    validated = clone(net).set_params(validation_fraction=0.25, validation_split=split)  # a quarter of 80 is 20
    return btlib.evaluate(validated, data, [holdout(data, 0.2, split, balanced=True)])


def five_splits(net, data, split):
    pairs = [holdout(data, 0.2, split, seed) for seed in range(5)] if split == "slice" else folds(data)
    return btlib.evaluate(net, data, pairs)


# %% [markdown]
# Irmak stops after a few hundred steps. On our data, the networks are still improving by then. A fair rebuild gives
# them their best chance, so `paper` also trains them until they have *converged*: we stop only when the validation
# [accuracy](../docs/glossary.md#accuracy) has not risen for 15 epochs.


# %%
def converged(net, data, split):
    longer = clone(net).set_params(epochs=150, early_stopping=True, monitor="val_accuracy", patience=15)
    return three_way(longer, data, split)


protocols = {"60:20:20": three_way, "five folds": btlib.evaluate, "converged": converged, "80:20": five_splits}

# %% [markdown]
# We run each protocol by slice, as published, and then by patient. To save time, `demo` and `class` run only some of
# Irmak's protocols, which `chosen` lists. `lesson.record` keeps the scores for the comparison in
# [notebook 6](06_comparison.ipynb).

# %%
from btlib.evaluation.splits import describe

claims = {"irmak_detect": 0.9933, "irmak_type": 0.9266, "irmak_grade": 0.9814, "cnn12": 0.9868}
results, published, fair = {}, {}, {}
for name, (net, data, chosen) in experiments.items():
    for protocol in chosen:
        by_slice, by_patient = (protocols[protocol](net, data, split) for split in ["slice", "patient"])
        results[name, protocol, "by slice"] = by_slice
        results[name, protocol, describe(data, "patient")] = by_patient
        published.setdefault(name, by_slice)
        fair.setdefault(name, by_patient)
    stages = {"as published": by_slice, "fresh by slice": by_slice, "by patient": by_patient}
    lesson.record(name, stages, data, tasks[name], claimed=claims[name])

# %% [markdown]
# Compare our rows with each other, and not with `claimed`, the paper's accuracy. Our
# pictures are smaller, and Irmak's claims come from other data. `AUC` is explained below. Some of Sartaj's patients are
# unknown, so its [leak](../docs/glossary.md#leak) is "unknown" too. Sartaj also holds copies of some pictures. Our best
# split, marked "patients unknown", keeps each known patient on one side, and each set of copies too. Its mark is red
# because it may still leak.

# %%
datasets = [data for _, data, _ in experiments.values()]
table = pd.DataFrame({key: result.summary() for key, result in results.items()}).T
table = table.rename_axis(["network", "protocol", "split"]).reset_index()
table = table.drop(columns=["patient accuracy", "loss", "fit seconds"]).assign(claimed=table["network"].map(claims))
lesson.table("scores", table, *datasets)
lesson.figure("scores", plots.accuracies({", ".join(key): result for key, result in results.items()}), *datasets)

# %% [markdown]
# Look at the rows for the grade, on real scans. A grade belongs to a patient, and is decided under a microscope. By
# slice, the network only needs to recognise the patient. By patient, it is about as good as tossing a coin. (The
# [phantoms](../docs/glossary.md#phantom) have three grades, so there guessing scores a third.) Be careful with the
# other gaps. Irmak's networks train briefly, and with another [seed](../docs/glossary.md#seed), which gives other
# starting weights, their scores on one split [move by many points](../docs/experiments.md). For the grade, every seed
# that we tried scored lower by patient than any did by slice. For detection, the size of the gap is mostly luck. Its
# [AUC](../docs/glossary.md#auc) stays well above 0.5, so it has learnt something about tumours.
#
# ## Reading a result
#
# From here on we mostly show the splits that keep patients apart, as far as they are known. *Learning curves* give the
# accuracy and the loss, epoch by epoch. If the training accuracy keeps rising and the validation accuracy does not, the
# network [overfits](../docs/glossary.md#overfit): it is memorising its training patients. The 12-layer protocol has no
# validation set, so it has only training curves, one for each split.

# %%
lesson.figure("curves", plots.curves(fair), *datasets)

# %% [markdown]
# A *[confusion matrix](../docs/glossary.md#confusion-matrix)* counts each pair of true and predicted class, with the
# right answers on its diagonal. The shade is a cell's share of its row.

# %%
lesson.figure("confusion", plots.confusions(fair, columns=2), *datasets)

# %% [markdown]
# The next table takes each class in turn. Its slices are either found (true positives, TP) or missed (false negatives,
# FN). The other slices are either mistaken for it (false positives, FP) or not (true negatives, TN).
#
# | Score | Formula | In words |
# |---|---|---|
# | Sensitivity | TP / (TP + FN) | How much of the class was found? |
# | Specificity | TN / (TN + FP) | How many other slices were not mistaken for it? |
# | Precision | TP / (TP + FP) | How often was this answer right? It is empty if the answer was never given |
# | F1 | 2 TP / (2 TP + FP + FN) | Sensitivity and precision in one number |

# %%
per_class = pd.concat({name: result.per_class for name, result in fair.items()}, names=["network"])
lesson.table("per_class", per_class, *datasets)

# %% [markdown]
# We could answer "glioma" whenever its probability passes a chosen value, the *threshold*. A lower threshold finds more
# gliomas, and also gives more false alarms. The ROC curve plots the sensitivity against the share of false alarms (1 -
# specificity), for every threshold. The area under it is the AUC. It is 1 if every glioma gets a higher probability
# than every other slice, and 0.5 for guessing (the dotted line). A network that gives one answer too often can have a
# low accuracy and still a high AUC. A different threshold would help it.

# %%
lesson.figure("roc", plots.rocs(fair), *datasets)

# %% [markdown]
# The papers draw these curves from their splits by slice. Here are ours from the same splits. On real scans, compare
# the grade's panel with the one in the figure above.

# %%
lesson.figure("roc_by_slice", plots.rocs(published), *datasets)

# %% [markdown]
# ## Inside a network
#
# Here are the 32 kernels that the 12-layer CNN has learnt for its first convolution, in the first fold. Red is
# positive, and blue is negative. A kernel with one red side and one blue side looks for an edge, as ours did. Most are
# less tidy than that.

# %%
_, data, _ = experiments["cnn12"]
fitted = fair["cnn12"].models[0]
lesson.figure("filters", plots.kernels(fitted.network_.parts[0].kernel[...]), data)

# %% [markdown]
# We pass one test slice through the network, and show the map that each of those filters writes. White is a strong
# response.

# %%
tested = fair["cnn12"].predictions.query("fold == 1")
slice_ = data.images[tested["index"].iloc[0]]
first, second = (plots.feature_maps(fitted, slice_, convolution) for convolution in (1, 2))
lesson.figure("first_layer", plots.activations(first, "first convolution"), data)

# %% [markdown]
# The head is still visible in those: they mark brightness and edges. The second convolution combines them into coarser
# maps that are harder to name.

# %%
lesson.figure("second_layer", plots.activations(second, "second convolution"), data)

# %% [markdown]
# Papers often show the channel with the strongest response beside the slice.

# %%
figure, axes = plt.subplots(1, 3, figsize=(11, 4))
axes[0].imshow(slice_)
axes[0].set(title="test slice", xticks=[], yticks=[])
for ax, maps, layer in zip(axes[1:], [first, second], ["first", "second"], strict=True):
    strongest = maps.max(axis=(1, 2)).argmax()
    ax.imshow(maps[strongest])
    ax.set(title=f"{layer} convolution, channel {strongest}", xticks=[], yticks=[])
lesson.figure("strongest", figure, data)

# %% [markdown]
# Such a picture proves little. Any filter with positive weights responds to bright areas, such as the rim of the head
# or a bright tumour, even before training, and a strong response need not affect the answer.
#
# Last, some test slices, each with the network's answer and its probability for it. They are drawn at random, not
# chosen to look good.

# %%
shown = tested.sample(min(12, len(tested)), random_state=0)
confidence = fair["cnn12"].scores.loc[shown.index].max(axis=1)
titles = [
    f"{row.predicted} {sure:.0%}\ntrue: {row.label}" for row, sure in zip(shown.itertuples(), confidence, strict=True)
]
lesson.figure("answers", plots.slices(data[shown["index"]], titles), data)

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** How wide is a convolution's output? Return a whole number.


# %% tags=["exercise"]
def output_side(side, kernel, stride, padding):
    return ...


if check(output_side):
    print("By formula:", output_side(64, 3, 2, 0), " By sliding:", len(convolve(np.ones((64, 64)), np.ones((3, 3)), 2)))


# %% [markdown]
# **2.** How many parameters has a convolution layer? `kernel` is the side of its square kernel.


# %% tags=["exercise"]
def conv_parameters(kernel, channels, filters):
    return ...


if check(conv_parameters):
    print("Yours:", conv_parameters(3, 1, 32), " The table's first row:", layers.table()["parameters"][0])


# %% [markdown]
# **3.** Write the cross-entropy of [notebook 0](00_start_here.ipynb) for one slice, in NumPy. `logits` has a number for
# each class, and `label` is the position of the true one.


# %% tags=["exercise"]
def cross_entropy(logits, label):
    return ...


if check(cross_entropy):
    print(f"A network with no opinion on three classes has a loss of {cross_entropy(np.zeros(3), 0):.2f}.")


# %% [markdown]
# ### Questions
#
# Answer each before you open it.
#
# <details><summary>Why does a larger image add parameters to the first dense layer, but to no convolution?</summary>
#
# A convolution uses the same weights at every place. A dense layer has a separate weight for each value of the
# flattened maps.
#
# </details>
#
# <details><summary>Training accuracy is 99 %, and validation accuracy has been 75 % for ten epochs. Will more epochs help?</summary>
#
# Hardly. The network has memorised its training patients, and the loss has little left to teach it. More patients might
# help.
#
# </details>
#
# <details><summary>Why did we learn the kernel from noise, and not from a slice?</summary>
#
# Neighbouring pixels of a slice are nearly equal, so many kernels give nearly the same output. Gradient descent would
# need many more steps to tell them apart.
#
# </details>
#
# ### Experiments
#
# 1. Add a kernel for diagonal edges to `kernels`. What must its numbers add up to, and why?
# 2. Work out the 12-layer CNN's parameter count at 64 pixels on paper, then check with `cnn12(...).table()`. Which
#    layer changed?
# 3. Add a third convolution to `MyCNN`, and evaluate it by patient. Mind the dense layer's input size. Does the score
#    change by more than its [interval](../docs/glossary.md#interval)?
# 4. Remove the dropout from `cnn12`, and run the cells below it again. Which of its two scores changes more?

# %% [markdown]
# ## Summary
#
# - A convolution applies the same few weights everywhere. Its output size, parameters and cost follow from its
#   settings.
# - Kernels are learnt by gradient descent, like any other weights.
# - Where the [label](../docs/glossary.md#label) belongs to the patient and is hard to see in the picture, the leak can
#   explain the whole score.
# - Without patient IDs, we cannot be sure that a test is fair.
#
# ## Further reading
#
# - Dive into Deep Learning,
#   [Convolutional Neural Networks](https://d2l.ai/chapter_convolutional-neural-networks/index.html).
# - Flax's [MNIST tutorial](https://flax.readthedocs.io/en/latest/mnist_tutorial.html), which writes out a whole
#   training loop.

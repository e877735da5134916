# ---
# jupyter:
#   jupytext:
#     cell_metadata_filter: tags,-all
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
# Notebook 1 compared whole pictures, pixel by pixel. A *convolutional neural network* (CNN) instead learns small
# patterns, and looks for them everywhere. It is a stack of *layers*, each working on the output of the last. We build
# one from the ground up, and then train four from the literature.
#
# **By the end you can**
#
# - compute a convolution by hand, and predict a layer's output size, parameters and cost;
# - write a network and a compiled training step in Flax;
# - read learning curves, confusion matrices, ROC curves and feature maps;
# - measure how much each network loses on unseen patients.
#
# **You need** notebook 1, and no knowledge of JAX. **Run time** on two CPU cores: one or two minutes under `demo`, and
# up to 15 minutes under `class`, which also downloads two more data sets. `paper` is made for a GPU.

# %% tags=["parameters"]
profile = "demo"  # @param ["demo", "class", "paper"]
pack = ""  # @param {type:"string"}
drive = False  # @param {type:"boolean"}

# %% tags=["setup"]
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
import time

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import btlib
from btlib import plots
from btlib.course.exercises import check
from btlib.course.lesson import Lesson
from btlib.course.widgets import explore

lesson = Lesson("02", profile)
settings = lesson.settings

# %% [markdown]
# ## One convolution, by hand
#
# A *kernel* is a small grid of numbers. Lay it over a window of the image, multiply matching cells, and add up the
# products: that is one output value. Then slide it along by `stride` pixels and repeat. That is a *convolution*.


# %%
def convolve(image, kernel, stride=1):
    k = len(kernel)
    corners = range(0, len(image) - k + 1, stride)
    return np.array([[np.sum(image[r : r + k, c : c + k] * kernel) for c in corners] for r in corners])


# %% [markdown]
# The kernel below subtracts the left of its window from the right, so it responds to vertical edges. A network follows
# each convolution with an *activation*, usually the *ReLU* (rectified linear unit), which sets negative values to zero.
# Without one, a stack of convolutions could do no more than a single large one. A *max pool* then cuts the image into
# 2x2 windows, and keeps the largest value of each.

# %%
scans = lesson.load(size=64)
image = scans.images[0] / 255
edges = convolve(image, np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]]))
rectified = np.maximum(edges, 0)
pooled = rectified.reshape(31, 2, 31, 2).max(axis=(1, 3))

# %% [markdown]
# Each result is an image too, called a *feature map*. Watch the sizes.

# %%
figure, axes = plt.subplots(1, 4, figsize=(12, 3.5))
steps = {"slice": image, "convolved": edges, "after ReLU": rectified, "after max pool": pooled}
for ax, (name, picture) in zip(axes, steps.items(), strict=True):
    ax.imshow(picture)
    ax.set(title=f"{name}: {len(picture)} px", xticks=[], yticks=[])
lesson.figure("convolution", figure, scans)

# %% [markdown]
# Try other kernels and strides, or add a kernel of your own. Red is positive, and blue negative.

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
# ## Four numbers for every layer
#
# A real layer has many kernels, called *filters*, and nobody chooses their numbers: they are learnt. Each filter reads
# all the maps that come in, its *channels*, and writes one. *Padding* adds a border of zeros first. Below, "kernel" is
# the kernel's side.
#
# - **Output side** = (input side + 2 x padding - kernel) // stride + 1.
# - **Parameters** or *weights*, the numbers to learn = (kernel x kernel x channels + 1) x filters. The 1 is the
#   filter's *bias*, added to each of its outputs.
# - **Multiply-adds**, the work for one image = kernel x kernel x channels x filters x output side x output side.
# - **Receptive field** = the width, in input pixels, that one output value can see. It starts at 1, and each layer adds
#   (kernel - 1) times the product of all earlier strides. A pool has kernel 2 and stride 2, so pools make it grow
#   quickly.
#
# At the end the maps are *flattened* into one long vector. *Dense* layers, in which every output depends on every
# input, turn that into one score for each class. A dense layer has (inputs + 1) x outputs parameters.
#
# Here is the 12-layer CNN, one of our four, with outputs given as height x width x channels. Check its first row
# against the formulas: it reads one channel of 128 pixels, with stride 1 and no padding.

# %%
from btlib.models import build

cnn12 = build("cnn12", size=128, n_classes=3)
lesson.table("layers", cnn12.table())

# %% [markdown]
# *Dropout* zeroes a random share of its inputs during training, so that the network cannot lean on any one of them.
# The diagram is drawn from the same model. The maps get smaller while each value sees more of the head.

# %%
lesson.figure("diagram", plots.diagram(cnn12))

# %% [markdown]
# ## Your own network in Flax
#
# JAX is NumPy with two additions: it can differentiate a function, and *compile* it into fast machine code. Flax adds
# layers that hold their own parameters. A network is a class that makes its layers in `__init__` and applies them in
# `__call__`. `rngs` supplies the random numbers for the starting weights. `Conv(1, 8, (3, 3))` reads 1 channel and has
# 8 filters, and `Linear` is a dense layer.

# %%
import jax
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
# The class scores are called *logits*; the *softmax* function turns them into probabilities, by dividing `exp(logits)`
# by its sum. The *loss* measures how wrong they are. Ours is the *cross-entropy*: minus the natural logarithm of the
# probability given to the true class. A training *step* computes the loss on a small *batch* of slices, finds its
# *gradient* (how it changes with each parameter), and lets an *optimiser* move the parameters a little way downhill.
# The *learning rate* says how far.
#
# `value_and_grad(f)` makes a new function, which returns both the value of `f` and its gradient. The Optax library
# supplies losses, and optimisers such as *Adam*, which adapts the size of each parameter's moves.

# %%
import optax


def train_step(model, optimizer, images, labels):
    def loss_of(model):
        return optax.softmax_cross_entropy_with_integer_labels(model(images), labels).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


# %% [markdown]
# We take one batch, with the classes as numbers. Flax wants the shape (slices, height, width, channels), so this
# `standardise` also adds a last axis. `wrt=nnx.Param` tells the optimiser to update the parameters.

# %%
from btlib.training import standardise

small = lesson.load(size=settings.own_network_size)
batch = small[np.random.default_rng(0).permutation(len(small))[:32]]
images, labels = standardise(batch.images), np.searchsorted(small.classes, batch.labels)
model = MyCNN(small.size, len(small.classes), nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adam(learning_rate=0.001), wrt=nnx.Param)

# %% [markdown]
# Run as it stands, the step goes through Python one operation at a time. `nnx.jit` records the operations once and
# compiles them into a single program. JAX returns before its work is done, so to time it we have to wait for the answer.

# %%
for name, step in {"as written": train_step, "compiled": nnx.jit(train_step)}.items():
    milliseconds = []
    for _ in range(20):
        started = time.perf_counter()
        loss = jax.block_until_ready(step(model, optimizer, images, labels))
        milliseconds.append(1000 * (time.perf_counter() - started))
    print(
        f"{name}: first step {milliseconds[0]:.0f} ms, later steps {np.median(milliseconds[1:]):.1f} ms, loss {loss:.2f}"
    )

# %% [markdown]
# Compiling costs a pause on the first step, and saves time on each later one. (Uncompiled code also starts slowly,
# because JAX prepares each small operation on first use.) A new batch *shape* means a new compilation, which is why
# training loops keep it fixed.
#
# The loss fell, but only on a batch that the network has now seen 40 times. Real training runs for several *epochs*,
# or passes over all the training slices. `CNNClassifier` wraps that loop around the same kind of step, and makes your
# class a scikit-learn model that we can test by patient.

# %%
mine = btlib.CNNClassifier(MyCNN, epochs=5)
btlib.evaluate(mine, small)

# %% [markdown]
# ## Four published networks
#
# The 12-layer CNN comes from a paper whose title and authors we could not establish. It reports on Figshare. Irmak
# (2021, doi 10.1007/s40998-021-00426-9) designs a network for each of three questions. That paper's own collections are
# not freely available, so we ask the questions of the nearest public data, two collections known as LGG (for
# lower-grade glioma) and Sartaj. A glioma's *grade*, here from II to IV, says how aggressive it is.
#
# | Network | Question | Real data | Missing from it |
# |---|---|---|---|
# | `irmak_detect` | Is there a tumour? | LGG: gliomas in FLAIR, a kind of MRI in which tumours and swelling are bright | other tumours, and healthy people |
# | `irmak_type` | Which kind? | Sartaj: Figshare's three kinds, and no tumour | **metastases** (tumours that spread from elsewhere), and some patient IDs |
# | `irmak_grade` | How aggressive a glioma? | LGG: grade II against III | **grade IV** |
# | `cnn12` | Which of three kinds? | Figshare | |
#
# The phantoms have all of Irmak's classes and grades. Gliomas of all these grades grow into the brain around them, so
# grade II does not mean harmless.

# %%
from btlib.data.tasks import TaskUnavailable

tasks = {"irmak_detect": "detect", "irmak_type": "type", "irmak_grade": "grade", "cnn12": "figshare"}
datasets, not_run = {}, {}
for name, task in tasks.items():
    try:
        every = settings.type_every if task == "type" and lesson.on_phantoms else 1
        datasets[name] = lesson.load(getattr(settings, name)[0], task)[::every]
    except (OSError, TaskUnavailable) as cause:
        not_run[name] = f"not run: {cause}"
        lesson.not_run(name, cause)
    else:
        print(f"{name}: {datasets[name]}")

# %% [markdown]
# Irmak's networks begin with large filters at stride 4, followed by *response normalisation*, which damps each channel
# where neighbouring channels respond strongly. Later convolutions are padded, so a map can grow. Still, the network
# with most layers halves its maps so often that small slices run out of pixels:

# %%
from btlib.models import InputTooSmall

lesson.figure("irmak_diagram", plots.diagram(build("irmak_type", size=227, n_classes=5)))
try:
    build("irmak_type", size=128, n_classes=5)
except InputTooSmall as error:
    print(error)

# %% [markdown]
# So smaller slices are *upsampled* for it, which adds pixels and no detail. The lines printed for the data sets
# give the share of slices affected.
#
# ## Training them
#
# Irmak splits the slices 60:20:20 into training, *validation* and test sets, with equal classes in the test set, and
# also reports five folds. Validation slices are not learnt from; we score them after each epoch to watch progress. The
# 12-layer paper averages five random 80:20 splits. We call such a plan for training and testing a *protocol*, and run
# each by slice, as published, and by patient. By patient, the five folds serve as the five 80:20 splits. The smaller
# profiles skip some of Irmak's five-fold runs.

# %%
from btlib.evaluation import folds, holdout


def protocols(name, data, split, with_folds):
    """Each protocol's (train, test) pairs, and the share of its training slices that it keeps for validation."""
    if name == "cnn12":
        pairs = [holdout(data, 0.2, split, seed) for seed in range(5)] if split == "slice" else folds(data)
        return {f"{settings.cnn12_repeats} x 80:20": (pairs[: settings.cnn12_repeats], 0)}
    three_way = {"60:20:20": ([holdout(data, 0.2, split, balanced=True)], 0.25)}
    return three_way | ({"five folds": (folds(data, split), 0)} if with_folds else {})


# %% [markdown]
# Sartaj comes without patient IDs. Most of its pictures are copies of Figshare slices, though, so btlib gives those
# their patients back. For the rest, it can only keep copies and near copies together. That result is labelled "patients
# unknown". Its leak is "unknown" too, because a leak of 0 cannot be shown without every patient's ID.

# %%
from btlib.evaluation.splits import describe

results, fair = {}, {}
for name, data in datasets.items():
    _, changes, with_folds = getattr(settings, name)
    print(f"{name}, with these changes to its usual settings: {changes or 'none'}")
    if profile == "paper":
        fits = 2 * settings.cnn12_repeats if name == "cnn12" else 2 + 10 * with_folds
        lesson.estimate(btlib.CNNClassifier(name, **changes), data, fits)
    for split in ("slice", "patient"):
        for protocol, (pairs, share) in protocols(name, data, split, with_folds).items():
            net = btlib.CNNClassifier(name, validation_fraction=share, validation_split=split, **changes)
            result = btlib.evaluate(net, data, pairs)
            result.split = describe(data, split)
            results[name, protocol, result.split] = result
            if split == "patient":
                fair.setdefault(name, result)  # the later figures show each network's first protocol

# %% [markdown]
# Only `paper` matches the papers' image sizes and epochs, and Irmak's claims come from other data. So compare our rows
# with each other, not with `claimed`, the paper's accuracy. `AUC` is explained below.

# %%
claims = {"irmak_detect": 0.9933, "irmak_type": 0.9266, "irmak_grade": 0.9814, "cnn12": 0.9868}
rows = [
    dict(zip(["network", "protocol", "split"], key, strict=True), **result.summary()) for key, result in results.items()
]
table = pd.DataFrame(rows + [{"network": name, "protocol": cause} for name, cause in not_run.items()])
table = table.drop(columns=["patient accuracy", "loss", "fit seconds"]).assign(claimed=table["network"].map(claims))
lesson.table("scores", table, *datasets.values())

# %% [markdown]
# We draw the same rows, and keep each network's last protocol for the comparison of all methods.

# %%
lesson.figure(
    "scores", plots.accuracies({", ".join(key): result for key, result in results.items()}), *datasets.values()
)
for name, data in datasets.items():
    last = {split: result for (network, _, split), result in results.items() if network == name}
    published = last.pop("by slice")
    lesson.record(
        name, {"as published": published, "fresh by slice": published} | last, data, tasks[name], claimed=claims[name]
    )

# %% [markdown]
# Look hardest at the grade rows. A grade belongs to a patient, and is decided under a microscope. By slice, the network
# need only recognise the patient. On the real scans, little or nothing beyond a coin toss remains once patients are
# kept apart. (Phantom grades are drawn to differ visibly, and `demo` trains `irmak_type` too briefly to learn much.) In
# LGG, detection gains less from the leak, because there one patient has slices both with and without tumour.
#
# ## What the papers draw
#
# From here on we show the splits that keep groups together. First the *learning curves*: accuracy and loss, epoch by
# epoch. When training accuracy keeps rising and validation accuracy does not, the network is memorising its training
# patients: it *overfits*. The 12-layer protocol has no validation set, and draws a line for each of its splits.

# %%
lesson.figure("curves", plots.curves(fair), *datasets.values())

# %% [markdown]
# A *confusion matrix* counts each pair of true and predicted class, with the right answers on its diagonal. The shade
# is a cell's share of its row.

# %%
lesson.figure("confusion", plots.confusions(fair, columns=2), *datasets.values())

# %% [markdown]
# The per-class table takes each class in turn as "positive", and counts its slices that were found (true positives, TP)
# or missed (false negatives, FN), and the other slices that were mistaken for it (FP) or not (TN). *Sensitivity* is the
# share of the class that was found, and *specificity* the share of the other slices that were not mistaken for it.
# *Precision* is how often that answer was right, or NaN if it was never given. *F1* combines precision and sensitivity,
# as 2 TP / (2 TP + FP + FN).

# %%
per_class = pd.concat({name: result.per_class for name, result in fair.items()}, names=["network"])
lesson.table("per_class", per_class, *datasets.values())

# %% [markdown]
# We could answer "glioma" at a lower probability, and find more gliomas at the price of more false alarms. The *ROC
# curve* traces that trade over every threshold, with the share found upwards and the share of false alarms across. The
# area under it, the *AUC*, is 1 for a perfect ranking and 0.5 for guessing, the dotted line. Tables give its mean over
# the classes.

# %%
lesson.figure("roc", plots.rocs(fair), *datasets.values())

# %% [markdown]
# ## Inside a network
#
# We pass one test slice through one network, and show the map that each filter of its first convolution produces. White
# is a strong response. Set `name` to look inside another.

# %%
name = list(fair)[-1]
data, result = datasets[name], fair[name]
fitted = result.models[0]
tested = result.predictions.query("fold == 1")
sample = data[tested["index"]]
image = sample.images[0 if sample.masks is None else sample.masks.sum(axis=(1, 2)).argmax()]
first, second = (plots.feature_maps(fitted, image, convolution) for convolution in (1, 2))
lesson.figure("first_layer", plots.activations(first, f"{name}: first convolution"), data)

# %% [markdown]
# The head is still visible in those: they mark brightness and edges. The second convolution combines them into coarser
# maps that are harder to name.

# %%
lesson.figure("second_layer", plots.activations(second, f"{name}: second convolution"), data)

# %% [markdown]
# Papers often show the channel with the strongest response beside the slice.

# %%
figure, axes = plt.subplots(1, 3, figsize=(11, 4))
axes[0].imshow(image)
axes[0].set(title="test slice", xticks=[], yticks=[])
for ax, maps, layer in zip(axes[1:], [first, second], ["first", "second"], strict=True):
    strongest = maps.max(axis=(1, 2)).argmax()
    ax.imshow(maps[strongest])
    ax.set(title=f"{layer} convolution, channel {strongest}", xticks=[], yticks=[])
lesson.figure("strongest", figure, data)

# %% [markdown]
# Such a picture proves little. Any filter that likes brightness lights up on a bright tumour, even before training,
# and a strong response need not affect the answer.
#
# Last, some test slices, each with the network's answer and its probability for it. They are drawn at random, not
# chosen to look good.

# %%
shown = tested.sample(min(12, len(tested)), random_state=0)
confidence = result.scores.loc[shown.index].max(axis=1)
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
    print("Yours:", conv_parameters(3, 1, 32), " The table's first row:", cnn12.table()["parameters"][0])


# %% [markdown]
# **3.** Write the loss for one slice in NumPy. `logits` has a number for each class, and `label` is the position of the
# true one.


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
# <details><summary>Why is the first compiled step the slowest?</summary>
#
# It records and compiles the operations. Later steps with the same shapes reuse that program.
#
# </details>
#
# ### Experiments
#
# 1. Add a kernel for diagonal edges to the playground. What must its numbers add up to, and why?
# 2. Work out the 12-layer CNN's parameter count at 64 pixels on paper, then check with `build(...).table()`. Which
#    layer changed?
# 3. Add a third convolution to `MyCNN`, and evaluate it by patient. Mind the dense layer's input size. Does the score
#    change by more than its interval?
# 4. `step` is still the compiled step. Call it with `images[:31]` and `labels[:31]`, and time it twice. Explain both
#    times.

# %% [markdown]
# ## Summary
#
# - A convolution applies the same few weights everywhere. Its output size, parameters and cost follow from its settings.
# - A training step is a loss, a gradient and an update. Compiling it costs time once and saves time on every batch.
# - The leak is worth most where the label belongs to the patient and is hard to see in the picture.
# - Without patient IDs, a fair test cannot be built, only approached.
#
# ## Further reading
#
# - Dive into Deep Learning, [Convolutional Neural
#   Networks](https://d2l.ai/chapter_convolutional-neural-networks/index.html).
# - Flax's [MNIST tutorial](https://flax.readthedocs.io/en/latest/mnist_tutorial.html), which writes out a whole
#   training loop.

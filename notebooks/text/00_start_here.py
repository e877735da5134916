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
# # 0. Start here
#
# <!-- colab 00_start_here -->
#
# Many papers report that a computer can name a brain tumour from a scan with about 98 %
# [accuracy](../docs/glossary.md#accuracy). This course rebuilds four of those papers, and asks what the number means.
# In the next ten minutes you will train a [network](../docs/glossary.md#network) of your own, and meet the problem at
# the centre of the course.
#
# **By the end you can**
#
# - use the five parts of the JAX library that the course needs;
# - train a small network in a loop that you can read;
# - explain why the same network can get two very different scores.
#
# **You need** Python and NumPy, and no knowledge of medicine or of JAX. **Run time:** about 1 minute under `class`,
# [on two processor cores](../docs/performance.md). `demo` is quicker.
#
# This course is teaching material. It is not a medical device, and nothing in it may guide anyone's care.

# %% [markdown]
# ## Setting up
#
# Every notebook starts with the same two cells. The first chooses a [profile](../docs/glossary.md#profile):
#
# - `"demo"` uses [phantoms](../docs/glossary.md#phantom), which are heads that the computer draws. It needs no download
#   of scans.
# - `"class"` uses real scans, at a small size. The first use downloads 880 MB.
# - `"paper"` uses real scans at the papers' full sizes, and is made for a graphics card (GPU).
#
# If your lecturer gave you a *pack*, paste its address into `pack`. It holds the scans and the finished training. The
# second cell installs the course's library, `btlib`, if it is missing. [Running the course](../docs/running.md)
# explains this for Google's Colab, where `drive` keeps your work on Google Drive.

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

# %% [markdown]
# `lesson` loads the profile's data, and shows and saves our figures and tables. A badge on each one says whether it
# comes from phantoms or from real scans. Under `demo`, each table of results is followed by the *committed run*: the
# same table from real scans, which comes with the course.

# %%
import numpy as np
import pandas as pd

from btlib import plots
from btlib.course import drawings
from btlib.course.exercises import answer_or_solution
from btlib.course.lesson import Lesson

lesson = Lesson("00", profile)

# %% [markdown]
# ## The task
#
# An [MRI](../docs/glossary.md#mri) scanner shows a head as a stack of flat pictures, called
# [slices](../docs/glossary.md#slice). Each of our slices shows one of three kinds of tumour, outlined here in colour.
# That kind is the slice's *class*, or [label](../docs/glossary.md#label). We want a *model*: a rule, learnt from
# examples, that gives the class of a new slice.

# %%
scans = lesson.load(lesson.settings.viewing_size)
lesson.figure("tumours", plots.gallery(scans, per_class=2, columns=6), scans)

# %% [markdown]
# ## JAX in five steps
#
# **1. Arrays.** `jax.numpy` works like NumPy. The main difference is that you cannot change an array. You make a new
# one instead.

# %%
import jax
import jax.numpy as jnp

x = jnp.array([1.0, 2.0, 3.0])
print(x.mean(), x @ x, x.at[0].set(9.0))


# %% [markdown]
# **2. [Gradients](../docs/glossary.md#gradient).** A model has numbers that it learns, called *weights*. A
# [loss](../docs/glossary.md#loss) $L$ says how wrong the model is. The gradient $\partial L / \partial w$ is the slope
# of the loss as the weight $w$ changes. `jax.grad` takes a function, and returns a new function that computes this
# slope.


# %%
def loss(weight):
    return (weight - 3) ** 2


print("loss:", loss(1.0), " gradient:", jax.grad(loss)(1.0))

# %% [markdown]
# The slope is negative, so a larger weight would lower the loss.
# [Gradient descent](../docs/glossary.md#gradient-descent) repeats a small step downhill:
#
# $$w \leftarrow w - \eta \, \frac{\partial L}{\partial w}$$
#
# The [learning rate](../docs/glossary.md#learning-rate) $\eta$ (eta) sets the size of the step.

# %%
drawings.gradient_descent()


# %% [markdown]
# **Build it.** Write that step, and return the new weight. Replace the `...` and run the cell, which checks your
# answer. Until it is right, later cells use our solution and say so. To read any solution, call `solution` from
# `btlib.course.exercises`, as in `print(solution("gradient_step"))`.


# %% tags=["exercise"]
def gradient_step(loss, weight, learning_rate):
    return ...


gradient_step = answer_or_solution(gradient_step)

# %% [markdown]
# Ten steps bring the weight close to 3, where this loss is lowest.

# %%
path = [0.0]
for _ in range(10):
    path.append(gradient_step(loss, path[-1], 0.2))
print(np.round(path, 2))


# %% [markdown]
# **3. Compiling.** `jax.jit` runs a function once to record its arithmetic, and turns that record into fast machine
# code. Later calls with arrays of the same shape run only the machine code. That is why the message below appears once,
# and not twice.


# %%
@jax.jit
def length(x):
    print("Recording ...")
    return jnp.sqrt(x @ x)


print(length(x), length(2 * x))

# %% [markdown]
# **4. Random keys.** A random function in JAX takes a *key*, which you make from a [seed](../docs/glossary.md#seed).
# The same key always gives the same numbers. To get new numbers, split the key into new keys.

# %%
key, other_key = jax.random.split(jax.random.key(0))
print(jax.random.normal(key), jax.random.normal(key), jax.random.normal(other_key))

# %% [markdown]
# **5. Modules.** The Flax library adds *modules*: Python classes that hold weights. Our network has two
# [dense layers](../docs/glossary.md#dense-layer), which Flax calls `Linear`. Each output of such a layer is a weighted
# sum of all its inputs. The first layer is called *hidden*, because we never look at its outputs. After it, the
# [ReLU](../docs/glossary.md#relu) sets negative values to zero. `rngs` hands out the keys for the random starting
# weights.

# %%
from flax import nnx


class SmallNetwork(nnx.Module):
    def __init__(self, n_pixels, n_classes, rngs):
        self.hidden = nnx.Linear(n_pixels, 128, rngs=rngs)
        self.output = nnx.Linear(128, n_classes, rngs=rngs)

    def __call__(self, pixels):
        return self.output(nnx.relu(self.hidden(pixels)))


# %% [markdown]
# ## Training it
#
# The network gives a score $z_k$ for each class $k$, called a [logit](../docs/glossary.md#logit). The
# [softmax](../docs/glossary.md#softmax) turns the scores into probabilities $p_k$. Our loss, the
# [cross-entropy](../docs/glossary.md#cross-entropy), is small when the true class $y$ gets a high probability:
#
# $$p_k = \frac{e^{z_k}}{\sum_j e^{z_j}} \qquad\qquad L = -\log p_y$$

# %%
drawings.softmax()


# %% [markdown]
# One training step computes this loss on a [batch](../docs/glossary.md#batch), which is a few slices. It then finds the
# gradient for every weight, and lets an [optimiser](../docs/glossary.md#optimiser) take the step. `nnx.grad` and
# `nnx.jit` are `jax.grad` and `jax.jit` for modules.


# %%
def cross_entropy(network, pixels, labels):
    log_p = jax.nn.log_softmax(network(pixels))
    return -log_p[jnp.arange(len(labels)), labels].mean()


@nnx.jit
def train_step(network, optimizer, pixels, labels):
    gradients = nnx.grad(cross_entropy)(network, pixels, labels)
    optimizer.update(network, gradients)


# %% [markdown]
# We shrink the slices to 32 x 32 pixels, and lay each one out as a row of numbers with mean 0. The classes become 0, 1
# and 2.

# %%
from btlib.features import Thumbnails

data = lesson.load(size=32)
pixels = Thumbnails(32).transform(data.images)
labels = np.searchsorted(data.classes, data.labels)
pixels.shape

# %% [markdown]
# The loop takes many steps, each on 32 slices that are drawn at random from the given rows. The Optax library supplies
# the optimiser. We use [Adam](../docs/glossary.md#adam), a form of gradient descent that adapts the step of each
# weight. `wrt=nnx.Param` tells it to change the module's weights.

# %%
import optax


def train(rows):
    network = SmallNetwork(pixels.shape[1], len(data.classes), nnx.Rngs(0))
    optimizer = nnx.Optimizer(network, optax.adam(learning_rate=0.001), wrt=nnx.Param)
    for batch in np.random.default_rng(0).choice(rows, size=(1000, 32)):
        train_step(network, optimizer, pixels[batch], labels[batch])
    return network


# %% [markdown]
# A model must be tested on examples that it has not trained on. `holdout` sets a fifth of the slices aside for that.

# %%
from btlib.evaluation import holdout


def train_and_test(split):
    train_rows, test_rows = holdout(data, 0.2, split)
    answers = train(train_rows)(pixels[test_rows]).argmax(axis=1)
    return float((answers == labels[test_rows]).mean())


by_slice = train_and_test("slice")
print(f"Accuracy on slices that it has never seen: {by_slice:.1%}")

# %% [markdown]
# ## The surprise
#
# That is a good score for so small a network. But each patient gave many slices, and they look alike. We chose the test
# slices at random, so the network has trained on other slices *of the same people*. In a hospital, every patient is
# new.

# %%
drawings.splits()

# %% [markdown]
# So we train the same network again, and this time set whole patients aside.

# %%
by_patient = train_and_test("patient")
scores = pd.DataFrame({"accuracy": {"new slices": by_slice, "new patients": by_patient}})
lesson.table("surprise", scores.rename_axis("tested on"), data)

# %% [markdown]
# The score falls. Part of the first score came from recognising people, and not tumours. This is called
# [leakage](../docs/glossary.md#leakage). The rest of the course measures it in published methods, and then builds a
# model that does well without it.
#
# ## Where the course ends
#
# That model comes with the course, already trained. Here it outlines and names the tumours of patients whom it has
# never seen. It can make mistakes in both. It has learnt only from real scans, so under `demo` it is often wrong about
# our drawings.

# %%
from dataclasses import replace

import btlib
from btlib.outlines import tumour_probability

model = btlib.load_model("tumour_guided")
slices = lesson.load(model.size_)
unseen = slices[[group not in model.trained_groups_ for group in slices.groups]]
shown = unseen[:: len(unseen) // 6][:6]
found = tumour_probability(model.network_, shown.images) > 0.5
titles = [
    f"true: {truth}\nmodel: {answer}" for truth, answer in zip(shown.labels, model.predict(shown.images), strict=True)
]
lesson.figure("trained_model", plots.slices(replace(shown, masks=found), titles), slices)

# %% [markdown]
# ## A map of the course
#
# | Read | To learn | After |
# |---|---|---|
# | [Notebook 1](01_data.ipynb) | What the scans show, and how to prove a [leak](../docs/glossary.md#leak) | this page |
# | [Notebook 2](02_cnn_design.ipynb) | How networks for pictures work | 1 |
# | [Notebook 3](03_grid_search.ipynb) | How to choose settings without spoiling the test | 2 |
# | [Notebook 4](04_btc_fcnn_chaining.ipynb) | A second leak, through weights that are used again | 2 |
# | [Notebook 5](05_classic_features_ovo.ipynb) | Older methods, which describe a picture by fixed numbers | 2 |
# | [Notebook 6](06_comparison.ipynb) | How to compare methods fairly | 2 |
# | [Notebook 7](07_beyond_the_papers.ipynb) | A model that does well on new patients | 6 |
# | [Notebook 8](08_your_own_data.ipynb) | How to do all this with your own data | 7 |
# | [Notebook 9](09_scans_from_elsewhere.ipynb) | What happens to that model on scans from elsewhere | 7 |
#
# If you have only one afternoon, read 1, 4 and 6. The [glossary](../docs/glossary.md) explains every technical term.
#
# ## Questions
#
# Answer each before you open it.
#
# <details><summary>What does a learning rate of 1.1 do to the ten steps above? Try it.</summary>
#
# Each step jumps over the lowest point, and lands further away than it started. The weight never settles.
#
# </details>
#
# <details><summary>Why does the network start from random weights, and not from zeros?</summary>
#
# Hidden outputs that start equal get equal gradients, so they would never come to differ.
#
# </details>
#
# <details><summary>Which of the two scores would you tell a hospital?</summary>
#
# The score on new patients, because a hospital uses the model on people whom it has never seen.
#
# </details>

# %% [markdown]
# ## Summary
#
# - JAX is NumPy with gradients, compiling and random keys. Flax adds modules that hold weights.
# - Training repeats one step: compute the loss on a batch, find its gradient, and move the weights downhill.
# - A test is fair only if its patients are new to the model.
#
# ## Further reading
#
# - The [JAX tutorials](https://docs.jax.dev/en/latest/beginner_guide.html).
# - Flax's [tutorial on handwritten digits](https://flax.readthedocs.io/en/latest/mnist_tutorial.html).

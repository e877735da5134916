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
# # 4. BTC-fCNN, and weights carried across folds
#
# <!-- colab 04_btc_fcnn_chaining -->
#
# BTC-fCNN is a small, fast [network](../docs/glossary.md#network) by
# [Abd El-Wahab, Nasr, Khamis and Ashour (2023)](https://doi.org/10.1007/s13755-022-00203-w). Their paper reports
# 93.08 % on [Figshare](../docs/glossary.md#figshare) with ordinary
# [cross-validation](../docs/glossary.md#cross-validation). It reports 98.86 % when each
# [fold](../docs/glossary.md#fold) starts from the weights that the previous fold ended with. We rebuild all of it, and
# then find out where the extra [accuracy](../docs/glossary.md#accuracy) comes from.
#
# **By the end you can**
#
# - work out what a 1x1 [convolution](../docs/glossary.md#convolution) saves;
# - write the paper's three training [protocols](../docs/glossary.md#protocol) as short loops;
# - design an experiment that tells learning from remembering;
# - separate the [leak](../docs/glossary.md#leak) between a patient's [slices](../docs/glossary.md#slice) from the leak
#   through carried weights.
#
# **You need** [notebook 1](01_data.ipynb) and [notebook 2](02_cnn_design.ipynb). **Run time:** about 17 minutes under
# `class`, [on two processor cores](../docs/performance.md). `demo` is quicker. Finished folds are kept on disk, so an
# interrupted run goes on where it stopped.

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
from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone

import btlib
from btlib import plots
from btlib.course import drawings
from btlib.course.exercises import answer_or_solution, check
from btlib.course.lesson import Lesson
from btlib.evaluation import Result, folds

# %% [markdown]
# The paper trains on slices of 256 pixels. The [profiles](../docs/glossary.md#profile) `demo` and `class` shrink them,
# and `demo` uses [phantoms](../docs/glossary.md#phantom). So do not expect the paper's scores. Look at the differences
# between the protocols.

# %%
lesson = Lesson("04", profile)
settings = lesson.settings
data = lesson.load(size=settings.btc_size)
data

# %% [markdown]
# ## The network
#
# An ordinary convolution reads a window of pixels in every [channel](../docs/glossary.md#channel). A *1x1 convolution*
# has a window of one pixel, so it only mixes the channels. At the pixel in row $i$ and column $j$,
# [filter](../docs/glossary.md#filter) $f$ computes a weighted sum over the channels $c$, plus its bias $b$:
#
# $$y_{i,j,f} = b_f + \sum_c w_{f,c} \; x_{i,j,c}$$

# %%
drawings.one_by_one()


# %% [markdown]
# That is cheap. And if it mixes 32 channels down to 10, the 3x3 convolution after it has less to read. We count the
# cost in [multiply-adds](../docs/glossary.md#multiply-add), as in [notebook 2](02_cnn_design.ipynb). This is the
# paper's own example:


# %%
def multiply_adds(kernel, channels_in, channels_out, side):
    return kernel**2 * channels_in * channels_out * side**2


direct = multiply_adds(3, 32, 32, side=254)
squeezed = multiply_adds(1, 32, 10, side=254) + multiply_adds(3, 10, 32, side=254)
print(f"3x3 alone: {direct:,}.  1x1, then 3x3: {squeezed:,}.  That is {direct / squeezed:.1f} times less.")

# %% [markdown]
# BTC-fCNN has three blocks of a 3x3 convolution, a 1x1 convolution and an average [pool](../docs/glossary.md#pool).
# Another 1x1 convolution lies between the blocks. `Conv(32, 3)` has 32 filters of 3x3, and ends in a
# [ReLU](../docs/glossary.md#relu). The paper's count of [parameters](../docs/glossary.md#parameter) tells us which
# layers there are. Their order is our best guess. `unit_range` scales each slice to run from 0 to 1.

# %%
from flax import nnx

from btlib.models import AvgPool, Conv, Dense, Flatten, Network


def btc_fcnn(size, n_classes, rngs):
    block = [Conv(32, 3), Conv(10, 1), AvgPool()]
    head = [Flatten(), Dense(64), Dense(n_classes, activation=None)]
    return Network([*block, Conv(10, 1), *block, Conv(10, 1), *block, *head], size, rngs, unit_range=True)


# %% [markdown]
# At the paper's size it should have 583,613 parameters.

# %%
layers = btc_fcnn(size=256, n_classes=3, rngs=nnx.Rngs(0)).table()
lesson.table("layers", layers)
print(f"{layers['parameters'].sum():,} parameters, {layers['multiply-adds'].sum():,} multiply-adds an image")

# %% [markdown]
# The convolutions do nearly all the arithmetic, and the first [dense layer](../docs/glossary.md#dense-layer) holds
# nearly all the parameters.
#
# We give this very function to `CNNClassifier`, so a change to its layers changes the scores below. A network with its
# training settings is called a [recipe](../docs/glossary.md#recipe). One setting is
# [early stopping](../docs/glossary.md#early-stopping). Some training slices are set aside for
# [validation](../docs/glossary.md#validation). Training ends once their accuracy has not risen for five
# [epochs](../docs/glossary.md#epoch). We keep the last weights, because on so few slices the best epoch is often only
# the luckiest. Test slices play no part in it.
# The paper does not mention patients when it splits, so we also choose the validation slices without regard to
# patients.

# %%
net = btlib.CNNClassifier(
    btc_fcnn,
    epochs=settings.btc_epochs,
    batch_size=25,
    learning_rate=0.01,
    warmup_steps=200,
    cosine_decay=True,
    early_stopping=True,
    monitor="val_accuracy",
    patience=5,
    restore_best_weights=False,
    validation_fraction=0.05,
    validation_split="slice",
)

# %% [markdown]
# The paper gives an "initial" [learning rate](../docs/glossary.md#learning-rate) of 0.01, and does not say how it
# changes. If it stays constant, this network learns badly. So ours rises over the first steps, which is called
# *warm-up*, and then falls smoothly to zero (`cosine_decay`). The [page on the papers](../docs/papers.md) lists every
# such choice.
#
# ## Case 1: five folds, fresh weights
#
# The paper's folds hold 612 or 613 slices each. Whole patients would not divide so evenly, so the paper must have split
# by slice, and we do too. In the first protocol, each fold trains a new network from random weights.

# %%
slice_folds = folds(data, "slice")
case_1 = btlib.evaluate(net, data, split="slice")
case_1

# %% [markdown]
# An [ablation](../docs/glossary.md#ablation) changes one part of a model to see what that part is worth. The paper
# tries 8 and 16 filters in the 1x1 layers instead of 10, and no such layers at all. We make each variant from the
# layers above. `demo` runs only the last one.

# %%
from functools import partial


def with_1x1_filters(size, n_classes, rngs, filters):
    layers = []
    for layer in btc_fcnn(size, n_classes, nnx.Rngs(0)).layers:
        if not (isinstance(layer, Conv) and layer.kernel == 1):
            layers.append(layer)
        elif filters > 0:
            layers.append(Conv(filters, 1))
    return Network(layers, size, rngs, unit_range=True)


def variant(filters):
    return clone(net).set_params(network=partial(with_1x1_filters, filters=filters))


# %% tags=["long"]
variants = {"btc_fcnn": case_1}
for filters in settings.btc_variants:
    variants[f"btc_fcnn_{filters or 'no_1x1'}"] = btlib.evaluate(variant(filters), data, split="slice")
lesson.figure("ablation", plots.accuracies(variants), data)

# %% [markdown]
# We will want several tables of scores, so here is a helper.


# %%
def scores(results):
    table = pd.DataFrame({name: result.summary() for name, result in results.items()}).T
    return table[["accuracy", "low", "high", "balanced accuracy", "AUC", "loss", "leak", "leak found"]]


# %% [markdown]
# Beside each variant we put its cost at the size we trained it, and the accuracy that the paper gives.

# %% tags=["long"]
costs = pd.DataFrame({name: result.models[0].network_.cost() for name, result in variants.items()}).T
claims = pd.Series({"btc_fcnn": 0.9308, "btc_fcnn_8": 0.9125, "btc_fcnn_16": 0.9096, "btc_fcnn_no_1x1": 0.9171})
lesson.table("ablation", scores(variants).join(costs).assign(claimed=claims), data)


# %% [markdown]
# `low` and `high` are the ends of the [interval](../docs/glossary.md#interval). The table also has the
# [balanced accuracy](../docs/glossary.md#balanced-accuracy), the [AUC](../docs/glossary.md#auc) and the
# [cross-entropy](../docs/glossary.md#cross-entropy) [loss](../docs/glossary.md#loss), as in the earlier notebooks.
#
# The saving from the 1x1 layers is certain, because it is arithmetic. Their effect on accuracy is much less certain. In
# our run on real scans, the network without them scores higher, unlike in the paper. But this split is by slice, so the
# larger network may only be better at remembering patients. Where intervals overlap widely, another
# [seed](../docs/glossary.md#seed) may well change the order of the variants.
#
# ## Case 2: five rounds
#
# Now the paper repeats the cross-validation five times, and starts each round from the model that the last round saved.
# It does not say which fold's model that is, or whether the folds stay the same. We take the last fold's model, and
# shuffle the slices again for each round. With `warm_start=True`, a trained network goes on from its weights.
# `evaluate` gives each fold its own copy of them. A trained network needs only small steps, so we let it go on at a
# fifth of the first learning rate, and stop it sooner.


# %%
def continued(model):
    return deepcopy(model).set_params(warm_start=True, learning_rate=0.002, warmup_steps=0, patience=2)


def repeat_rounds(net, data, n_rounds):
    rounds, model = [], net
    for number in range(1, n_rounds + 1):
        pairs = folds(data, "slice", seed=number - 1)
        needed = pairs if number == n_rounds else pairs[-1:]  # only the last fold's model goes on
        rounds.append(btlib.evaluate(model, data, split=needed))
        model = continued(rounds[-1].models[-1])
    return rounds


# %% [markdown]
# Case 2's score is that of all five folds of the last round. In the earlier rounds we train only the fold whose model
# goes on, so their rows show that fold. `demo` stops after two rounds.

# %%
rounds = repeat_rounds(net, data, settings.btc_rounds)
case_2 = rounds[-1]
lesson.table("rounds", scores({f"round {number}": result for number, result in enumerate(rounds, 1)}), data)

# %% [markdown]
# ## Case 3: a chain of folds
#
# In the final protocol, fold 2 starts from fold 1's weights, fold 3 from fold 2's, and so on. We call this a *chain*,
# and each fold a *link*. If $w_0$ are random weights and $D_k$ are the training slices of link $k$, then
#
# $$w_k = \text{train}(w_{k-1},\, D_k)$$
#
# So $w_k$ depends on all of $D_1, \dots, D_k$.

# %%
drawings.chain()


# %%
def chain(net, data, pairs):
    links, model = [], net
    for pair in pairs:
        links.append(btlib.evaluate(model, data, split=[pair]))
        model = continued(links[-1].models[0])
    return Result.join(links, split="chained")


# %% [markdown]
# The paper's best score comes from one more step, the *second pass*: all five folds again, from the model of the fourth
# link. The table shows the links before that step.


# %%
def second_pass(chained, data, pairs):
    return btlib.evaluate(continued(chained.models[3]), data, split=pairs)


chained = chain(net, data, slice_folds)
case_3 = second_pass(chained, data, slice_folds)
lesson.table("links", chained.folds[["accuracy", "low", "high", "loss", "leak", "leak found"]], data)

# %% [markdown]
# The later links tend to score higher than the first, as they do in the paper. Here are the three cases together. Under
# `paper`, the network without 1x1 layers goes through cases 2 and 3 as well.

# %%
cases = {"case 1": case_1, "case 2": case_2, "case 3": case_3}
others = {}
for plain in map(variant, settings.btc_chain_variants):
    others["case 2, no_1x1"] = repeat_rounds(plain, data, len(rounds))[-1]
    others["case 3, no_1x1"] = second_pass(chain(plain, data, slice_folds), data, slice_folds)
claimed = {"case 1": 0.9308, "case 2": 0.9863, "case 3": 0.9886, "case 2, no_1x1": 0.9762, "case 3, no_1x1": 0.9772}
lesson.table("cases", scores(cases | others).assign(claimed=pd.Series(claimed)), data)

# %% [markdown]
# The learning curves have one line for each fold, which early stopping may cut short. In case 1 the networks start low
# and climb. In the other two they score highly from the first epoch, even on their validation slices. There is little
# left to gain, so early stopping ends those trainings after a few epochs.

# %%
lesson.figure("curves", plots.curves(cases), data)

# %% [markdown]
# The confusion matrices show where the remaining mistakes are.

# %%
lesson.figure("confusion", plots.confusions(cases), data)

# %% [markdown]
# The per-class table, as in [notebook 2](02_cnn_design.ipynb), shows which tumour is hardest.

# %%
lesson.table("per_class", pd.concat({name: result.per_class for name, result in cases.items()}, names=["case"]), data)


# %% [markdown]
# ## What has the chain seen?
#
# Carrying the weights raised the score, as it does in the paper. Now look at the drawing of the chain again. Link 2's
# test slices were *training* slices in link 1, and link 2 starts from link 1's weights.
#
# **Build it.** Measure a chain's leak. `groups` holds each slice's patient, and `pairs` holds each link's (train, test)
# slice numbers. Return a list with one number for each link: the share of its test slices whose patient the weights
# have trained on, in that link or an earlier one.


# %% tags=["exercise"]
def chain_leaks(groups, pairs):
    return ...


chain_leaks = answer_or_solution(chain_leaks)

# %% [markdown]
# If we treat each slice as a [group](../docs/glossary.md#group) of its own, the same function says whether the weights
# have met that very slice. (It also counts the few slices that were set aside for validation.)

# %%
print("The very slices, in folds by slice:", chain_leaks(np.arange(len(data)), slice_folds).round(2))
print("The patients, in folds by patient: ", chain_leaks(data.groups, folds(data, "patient")).round(2))


# %% [markdown]
# From the second link on, the model is tested on questions that it has already seen with their answers. Splitting by
# patient does not prevent that. The same is true for all of case 3's second pass, and for most test slices in case 2's
# later rounds. It is an easy mistake to make, since each fold by itself keeps training and test apart.
#
# Still, the chain has also trained for longer, and on more slices. It might really be better. Only an experiment can
# decide that.
#
# ## The deciding experiment
#
# We lock a fifth of the patients away, and run the chain on the rest. Each link then gets two scores. One is the score
# that the paper's protocol reports. The other is on the locked patients, whom no link ever trains on.
#
# We also need a *control*, a model that differs from the chain only in the chaining. It is one fresh network, trained
# on all the unlocked patients for about as many steps as the whole chain. If chaining is a better way to learn, the
# last link should beat the control on the locked patients.


# %%
def control_for(last_link, unlocked):
    steps_in_an_epoch = np.ceil(len(unlocked) / net.batch_size)
    epochs = max(1, round(last_link.n_steps_ / steps_in_an_epoch))
    return clone(net).set_params(epochs=epochs, early_stopping=False, validation_fraction=0)


# %% [markdown]
# One set of locked patients could be lucky, so we repeat this with several sets that do not overlap. `n_steps_` counts
# all the steps of [gradient descent](../docs/glossary.md#gradient-descent) that led to a network's weights.

# %% tags=["long"]
rows, controls = [], []
for number, (rest, away) in enumerate(folds(data, "patient")[: settings.btc_locked_sets], 1):
    unlocked, locked = data[rest], data[away]
    links = chain(net, unlocked, folds(unlocked, "slice"))
    for link, model in enumerate(links.models, 1):
        assert model.trained_groups_.isdisjoint(locked.groups)
        on_locked = model.score(locked.images, locked.labels)
        rows.append((number, link, model.n_steps_, links.fold(link).accuracy, links.fold(link).leak, on_locked))
    controls.append(btlib.evaluate(control_for(links.models[-1], unlocked), data, split=[(rest, away)]))

# %% [markdown]
# In the figure, thin lines are single sets of locked patients and thick lines are their means. The squares are the
# controls, and the large one is their mean. At link 1 no weights have been carried yet, so the gap there comes from
# splitting by slice.

# %% tags=["long"]
trace = pd.DataFrame(rows, columns=["set", "link", "steps", "reported", "leak", "locked"])
lines = {"reported": ("as the protocol reports it", "C1D-"), "locked": ("on locked patients", "C0o-")}
figure, ax = plt.subplots(figsize=(10, 5))
for column, (label, style) in lines.items():
    per_set = 100 * trace.pivot(index="link", columns="set", values=column)
    ax.plot(per_set, style[:2], linewidth=0.8, alpha=0.5)
    ax.plot(per_set.mean(axis=1), style, linewidth=3, markersize=8, label=label)
control_scores = 100 * np.array([control.accuracy for control in controls])
ax.plot([5.4] * len(controls), control_scores, "C2s", alpha=0.4)
ax.plot(5.4, control_scores.mean(), "C2s", markersize=11, label="control, on locked patients")
ax.set(xlabel="link of the chain", ylabel="accuracy (%)", xticks=range(1, 6))
figure.legend(loc="outside upper center", ncols=3)
lesson.figure("locked_patients", figure, data)

# %% [markdown]
# The table sets each chain's last link beside its control.

# %% tags=["long"]
lesson.table("locked_links", trace, data, show=False)
verdict = trace[trace["link"] == 5].drop(columns="link").set_index("set")
verdict["control"] = [control.accuracy for control in controls]
verdict["control steps"] = [control.models[0].n_steps_ for control in controls]
lesson.table("locked_patients", verdict, data)

# %% [markdown]
# Two differences matter, and we print each with its range over the sets.

# %% tags=["long"]
gaps = {
    "Reported minus locked": verdict["reported"] - verdict["locked"],
    "Chain minus control": verdict["locked"] - verdict["control"],
}
for name, gap in gaps.items():
    print(f"{name}: {100 * gap.mean():+.1f} points (from {100 * gap.min():+.1f} to {100 * gap.max():+.1f})")

# %% [markdown]
# The first line shows how far the reported score is too high. It includes the leak from splitting by slice, and the
# leak from carried weights. Both of its scores come from the very same weights. The second line shows what chaining
# adds to plain, longer training. Unless its whole range lies above zero, we have no evidence that chaining learns any
# better than more epochs would. And more epochs do not spoil the test.
#
# ## Two leaks, one at a time
#
# We now know two ways for the answers to reach a model: through other slices of the same patient, and through carried
# weights. Two more runs separate them. In these, validation keeps patients whole as well.

# %%
careful = clone(net).set_params(validation_split="patient")
protocols = {
    "chained, by slice (case 3)": case_3,
    "fresh weights, by slice (case 1)": case_1,
    "fresh weights, by patient": btlib.evaluate(careful, data),
    "chained, by patient": chain(careful, data, folds(data, "patient")),
}
lesson.figure("two_leaks", plots.accuracies(protocols), data)

# %% [markdown]
# The last row shows that a split by patient does not repair a chain. Compare it with "fresh weights, by patient": the
# folds are the same, and only the carried weights differ. Its first link is fair, but each later link has already
# trained on its test patients. A trained network remembers which groups it has trained on, so the measured leak shows
# this.

# %%
lesson.table("two_leaks", scores(protocols), data)
published, fresh, fair, _ = protocols.values()
stages = {"as published": published, "fresh by slice": fresh, "by patient": fair}
lesson.record("BTC-fCNN", stages, data, claimed=claimed["case 3"])
print(f"Giving up the carried weights costs {100 * (published.accuracy - fresh.accuracy):.1f} points.")
print(f"Keeping patients apart costs another {100 * (fresh.accuracy - fair.accuracy):.1f}.")


# %% [markdown]
# The first cost need not all be [leakage](../docs/glossary.md#leakage), since fresh networks also train for fewer
# steps. To see what longer training is really worth, compare the first link with the last on the locked patients. Only
# the row with no leak estimates what a hospital would see, and then only for patients and scanners like these.

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** A 3x3 convolution has `channels` channels in, and as many out. A *detour* replaces it by a 1x1 convolution down
# to fewer channels, and then a 3x3 back up to `channels`, all on maps of one size. What is the largest number of 1x1
# filters for which the detour takes strictly fewer multiply-adds?


# %% tags=["exercise"]
def widest_detour(channels):
    return ...


if check(widest_detour):
    print(f"With 32 channels, up to {widest_detour(32)} filters save something. The paper uses 10.")


# %% [markdown]
# **2.** Compute a [receptive field](../docs/glossary.md#receptive-field), by the formula of
# [notebook 2](02_cnn_design.ipynb). `kernels` and `strides` have one number for each layer, in order.


# %% tags=["exercise"]
def receptive_field(kernels, strides):
    return ...


if check(receptive_field):
    print("After the first block:", receptive_field([3, 1, 2], [1, 1, 2]), " The table:", layers["receptive field"][2])

# %% [markdown]
# **3.** A control must train for as long as the chain. How many steps does one training take? An epoch's last
# [batch](../docs/glossary.md#batch) may be short.


# %% tags=["exercise"]
def steps_taken(n_slices, batch_size, epochs):
    return ...


if check(steps_taken):
    print("Ten epochs on all these slices:", steps_taken(len(data), net.batch_size, 10), "steps")


# %% [markdown]
# ### Questions
#
# Answer each before you open it.
#
# <details><summary>Each link of a chain keeps its training and test slices apart. Why is its score still too high?</summary>
#
# Its weights come from earlier links, which trained on those test slices.
#
# </details>
#
# <details><summary>Many networks start from weights learnt on everyday photographs. Why is that no leak?</summary>
#
# Those weights never saw our patients. What matters is where the weights have been.
#
# </details>
#
# <details><summary>What would the experiment with locked patients lack without its control?</summary>
#
# It would show that the reported score is too high, but not whether chaining learns any better than training for
# longer.
#
# </details>
#
# ### Experiments
#
# 1. Give the patients shuffled [labels](../docs/glossary.md#label), as in [notebook 1](01_data.ipynb), and run `chain`
#    on patient folds. Predict each link's accuracy first.
# 2. Evaluate case 1 with `clone(net).set_params(random_state=1)`, and again with 2. Is the spread over seeds smaller
#    than the gaps in the ablation?
# 3. Import `MaxPool` from `btlib.models`, and use it for `AvgPool` in `btc_fcnn` above. Run the cells again, and judge
#    your version by patient. If you try twenty changes and report the best, what has leaked?

# %% [markdown]
# ## Summary
#
# - 1x1 convolutions make BTC-fCNN cheap, and arithmetic alone proves that.
# - Weights are a record of their training data. A test slice must be new to the *weights*, and not merely absent from
#   the current fold's training set.
# - Starting from trained weights is a sound technique, called transfer learning, when they come from other data.
# - When a protocol is in doubt, lock some patients away, and compare with a control that trained for as long.
#
# ## Further reading
#
# - Dive into Deep Learning,
#   [Multiple input and output channels](https://d2l.ai/chapter_convolutional-neural-networks/channels.html), on 1x1
#   convolutions.
# - The same book's [Fine-tuning](https://d2l.ai/chapter_computer-vision/fine-tuning.html), on carrying weights soundly.

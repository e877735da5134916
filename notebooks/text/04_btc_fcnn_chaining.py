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
# # 4. BTC-fCNN, and weights carried across folds
#
# <!-- colab 04_btc_fcnn_chaining -->
#
# BTC-fCNN is a small, fast network by Abd El-Wahab, Nasr, Khamis and Ashour (2023, doi 10.1007/s13755-022-00203-w).
# Their paper reports 93.08 % on Figshare with ordinary cross-validation, and 98.86 % when each fold starts from the
# weights that the previous fold ended with. We rebuild all of it, and then find out where the extra points come from.
#
# **By the end you can**
#
# - work out what a 1x1 convolution saves;
# - write the paper's three training protocols as short loops;
# - design an experiment that tells learning from remembering;
# - separate the leak between a patient's slices from the leak through carried weights.
#
# **You need** notebooks 1 and 2. **Run time** on two CPU cores:
# about a minute under `demo`, and up to 15 minutes under `class`. `paper` is made for a GPU. Finished folds are kept
# on disk, so an interrupted run picks up where it stopped.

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
from copy import deepcopy

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.base import clone

import btlib
from btlib import plots
from btlib.course.exercises import check
from btlib.course.lesson import Lesson
from btlib.evaluation import Result, folds

# %% [markdown]
# The paper trains on slices of 256 pixels. The smaller profiles shrink them, and `demo` uses phantoms, so do not expect
# the paper's scores. Look at the differences between protocols.

# %%
lesson = Lesson("04", profile)
settings = lesson.settings
data = lesson.load(size=settings.btc_size)
data

# %% [markdown]
# ## The network
#
# A convolution computes each output value from a `kernel` x `kernel` window of every input channel. We count its cost
# in multiply-adds, as in notebook 2. A 1x1 convolution has a window of one pixel: all it does is mix channels. It is
# cheap, and if it mixes 32 channels down to 10, the 3x3 convolution after it has less to read. This is the paper's own
# example:


# %%
def multiply_adds(kernel, channels_in, channels_out, side):
    return kernel**2 * channels_in * channels_out * side**2


direct = multiply_adds(3, 32, 32, side=254)
squeezed = multiply_adds(1, 32, 10, side=254) + multiply_adds(3, 10, 32, side=254)
print(f"3x3 alone: {direct:,}.  1x1, then 3x3: {squeezed:,}.  That is {direct / squeezed:.1f} times less.")

# %% [markdown]
# BTC-fCNN has three blocks of a 3x3 convolution, a 1x1 convolution and an *average pool*, which keeps the mean of each
# 2x2 window. Another 1x1 lies between blocks. `Conv(32, 3)` has 32 filters of 3x3 and ends in a ReLU; unlike
# `nnx.Conv`, it works out its input channels itself. The paper's parameter count fixes these layers, though their order
# is our inference.

# %%
from flax import nnx

from btlib.models import AvgPool, Conv, Dense, Flatten, Network


def btc_fcnn(size, n_classes, rngs):
    block = [Conv(32, 3), Conv(10, 1), AvgPool()]
    head = [Flatten(), Dense(64), Dense(n_classes, activation=None)]
    return Network([*block, Conv(10, 1), *block, Conv(10, 1), *block, *head], size, rngs)


# %% [markdown]
# At the paper's size it should have 583,613 parameters.

# %%
layers = btc_fcnn(size=256, n_classes=3, rngs=nnx.Rngs(0)).table()
lesson.table("layers", layers)
print(f"{layers['parameters'].sum():,} parameters, {layers['multiply-adds'].sum():,} multiply-adds an image")

# %% [markdown]
# The convolutions do nearly all the arithmetic, and the first dense layer holds nearly all the parameters.
#
# We hand this very function to `CNNClassifier`, so a change to its layers changes the scores below. The training
# settings are called its *recipe*. One is *early stopping*: some training slices are set aside for *validation*,
# training ends once the loss on them has not fallen for three epochs, and the best epoch's weights are kept. Test slices
# play no part in it. The paper does not mention patients when it splits, so for its protocols we draw the validation
# slices by slice too.

# %%
net = btlib.CNNClassifier(
    btc_fcnn,
    epochs=settings.btc_epochs,
    batch_size=25,
    learning_rate=0.01,
    warmup_steps=200,
    cosine_decay=True,
    early_stopping=True,
    validation_split="slice",
)
if profile == "paper":
    lesson.estimate(net, data, fits=180 if settings.btc_whole_rounds else 31)

# %% [markdown]
# The paper gives an "initial" learning rate of 0.01, and does not say how it changes. Held constant, that rate trains
# this network badly. So ours climbs over the first steps, which is called *warm-up*, and then falls smoothly to zero
# (`cosine_decay`). `docs/papers.md` lists every such choice.
#
# ## Case 1: five folds, fresh weights
#
# The paper's folds hold 612 or 613 slices each. Whole patients would not divide so evenly, so we draw ours by slice.
# In the first protocol, each fold trains a new network from random weights.

# %%
slice_folds = folds(data, "slice")
case_1 = btlib.evaluate(net, data, split="slice")
case_1

# %% [markdown]
# An *ablation* changes one part of a model to see what that part contributes. The paper tries 8 and 16 filters in the
# 1x1 layers instead of 10, and no such layers at all. The library has these variants by name, and `demo` runs only the
# last of them.

# %% tags=["long"]
variants = {"btc_fcnn": case_1}
for suffix in settings.btc_variants:
    name = f"btc_fcnn_{suffix}"
    variants[name] = btlib.evaluate(clone(net).set_params(network=name), data, split="slice")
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
costs = {
    name: result.models[0].network_.table()[["parameters", "multiply-adds"]].sum() for name, result in variants.items()
}
claims = pd.Series({"btc_fcnn": 0.9308, "btc_fcnn_8": 0.9125, "btc_fcnn_16": 0.9096, "btc_fcnn_no_1x1": 0.9171})
lesson.table("ablation", scores(variants).join(pd.DataFrame(costs).T).assign(claimed=claims), data)

# %% [markdown]
# `AUC` is the chance that a slice of some class gets a higher probability for that class than a slice of another
# does. `loss` is the cross-entropy, which punishes confident mistakes most.
#
# The saving from the 1x1 layers is certain, because it is arithmetic. Their effect on accuracy is much less so. Where
# intervals overlap widely, another random seed may well reorder the variants.
#
# ## Case 2: five rounds
#
# Now the paper repeats the cross-validation five times, and starts each round from the model that the last round
# saved. It does not say which fold's model that is, or whether the folds stay the same. We take the last fold's
# model, and shuffle the slices anew for each round. With `warm_start=True` a fitted network continues from its
# weights, and `evaluate` gives each fold its own copy of them.


# %%
def repeat_rounds(net, data, n_rounds):
    rounds, model = [], clone(net)
    for number in range(n_rounds):
        pairs = folds(data, "slice", seed=number)
        in_full = settings.btc_whole_rounds or number == n_rounds - 1
        rounds.append(btlib.evaluate(model, data, split=pairs if in_full else pairs[-1:]))
        model = deepcopy(rounds[-1].models[-1]).set_params(warm_start=True)
    return rounds


# %% [markdown]
# Case 2's score is that of the last round. `demo` stops after two rounds. (`in_full` is false only when `paper` is run
# with `--short`: earlier rounds then train just the fold whose model goes on.)

# %%
rounds = repeat_rounds(net, data, settings.btc_rounds)
case_2 = rounds[-1]
lesson.table("rounds", scores({f"round {number}": result for number, result in enumerate(rounds, 1)}), data)

# %% [markdown]
# ## Case 3: a chain of folds
#
# In the final protocol, fold 2 starts from fold 1's weights, fold 3 from fold 2's, and so on. We call this a *chain*,
# and each fold a *link*.


# %%
def chain(net, data, pairs):
    links, model = [], clone(net)
    for pair in pairs:
        links.append(btlib.evaluate(model, data, split=[pair]))
        model = deepcopy(links[-1].models[0]).set_params(warm_start=True)
    return Result.join(links, split="chained")


# %% [markdown]
# The paper's headline comes from one more step: all five folds again, from the model of the fourth link.


# %%
def second_pass(chained, data, pairs):
    fourth = deepcopy(chained.models[3]).set_params(warm_start=True)
    return btlib.evaluate(fourth, data, split=pairs)


chained = chain(net, data, slice_folds)
case_3 = second_pass(chained, data, slice_folds)
lesson.table("links", chained.folds[["accuracy", "low", "high", "loss", "leak", "leak found"]], data)

# %% [markdown]
# Accuracy tends to rise along the chain, as it does in the paper. Here are the three cases together. Under `paper`, the
# network without 1x1 layers goes through cases 2 and 3 as well.

# %%
cases = {"case 1": case_1, "case 2": case_2, "case 3": case_3}
others = {}
for suffix in settings.btc_chain_variants:
    variant = clone(net).set_params(network=f"btc_fcnn_{suffix}")
    others[f"case 2, {suffix}"] = repeat_rounds(variant, data, settings.btc_rounds)[-1]
    others[f"case 3, {suffix}"] = second_pass(chain(variant, data, slice_folds), data, slice_folds)
claimed = {"case 1": 0.9308, "case 2": 0.9863, "case 3": 0.9886, "case 2, no_1x1": 0.9762, "case 3, no_1x1": 0.9772}
lesson.table("cases", scores(cases | others).assign(claimed=pd.Series(claimed)), data)

# %% [markdown]
# The learning curves have one line a fold, which early stopping may cut short. In case 1 the networks start low and
# climb. In the other two they score highly from the first epoch, even on their validation slices.

# %%
lesson.figure("curves", plots.curves(cases), data)

# %% [markdown]
# The confusion matrices show where the remaining mistakes are.

# %%
lesson.figure("confusion", plots.confusions(cases), data)

# %% [markdown]
# The per-class table, as in notebook 2, shows which tumour is hardest.

# %%
lesson.table("per_class", pd.concat({name: result.per_class for name, result in cases.items()}, names=["case"]), data)

# %% [markdown]
# ## What has the chain seen?
#
# Carrying weights raised the score, so we have reproduced the effect. Now look at it from the side of one test slice.
# Fold 2's test slices were *training* slices in fold 1, and fold 2 starts from fold 1's weights.

# %%
trained_on = np.array([], dtype=int)
for number, (train, test) in enumerate(slice_folds, 1):
    print(f"link {number}: {np.isin(test, trained_on).mean():.0%} of its test slices were given to an earlier link")
    trained_on = np.union1d(trained_on, train)

# %% [markdown]
# From the second link on, the model is examined on questions that it has already seen with their answers. The same goes
# for all of case 3's second pass, and for most test slices in case 2's later rounds. It is an easy slip, since each
# fold, read alone, keeps training and test apart.
#
# Still, the chain has also trained for longer, and on more slices. It might really be better. Argument cannot settle
# that, but an experiment can.
#
# ## The deciding experiment
#
# We lock a fifth of the patients away, and run the chain on the rest. Each link then gets two scores: the one that
# the paper's protocol reports, and one on the locked patients, whom no link ever trains on.
#
# As a *control*, we train one fresh network on all the unlocked patients, for as many steps as lie behind the last
# link's weights, to the nearest epoch. If chaining is a better way to learn, the last link should beat the control on the locked patients.


# %%
def control_for(last_link, unlocked):
    steps_an_epoch = np.ceil(len(unlocked) / net.recipe().batch_size)
    return clone(net).set_params(epochs=max(1, round(last_link.n_steps_ / steps_an_epoch)), early_stopping=False)


# %% [markdown]
# One set of locked patients could be lucky, so we repeat with several that do not overlap. `n_steps_` counts the
# updates behind a network's weights, through all its warm starts.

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
figure, ax = plt.subplots(figsize=(10, 5))
for column, label, style in [
    ("reported", "as the protocol reports it", "C1D-"),
    ("locked", "on locked patients", "C0o-"),
]:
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
# The first is how far the protocol overstates its own model, through both leaks: both scores come from the very same
# weights. The second is what chaining adds to plain, longer training. Unless its whole range lies above zero, we have
# no evidence that chaining learns any better than more epochs would, and more epochs do not spoil the test.
#
# ## Two leaks, one at a time
#
# We now know two ways for the answers to reach a model: through neighbouring slices of the same patient, and through
# carried weights. Two more runs separate them. For these, validation keeps patients whole as well.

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
# The last row shows that a patient split does not rescue a chain. It has no second pass, so compare it with the row
# above. Its first link is fair, and each later one has already trained on its test patients. A fitted network remembers
# which groups it has trained on, through warm starts too, so the measured leak catches this.

# %%
lesson.table("two_leaks", scores(protocols), data)
stages = dict(zip(["as published", "fresh by slice", "by patient"], protocols.values(), strict=False))
lesson.record("BTC-fCNN", stages, data, claimed=claimed["case 3"])
published, fresh, fair, _ = (100 * result.accuracy for result in protocols.values())
print(f"Giving up the carried weights costs {published - fresh:.1f} points.")
print(f"Keeping patients apart costs another {fresh - fair:.1f}, and leaves {fair:.1f} %.")

# %% [markdown]
# The first cost need not all be leakage, since fresh networks also train for fewer steps. The change from the first
# link to the last on the locked patients shows what longer training is really worth. Only the row with no leak
# estimates what a hospital would see, and then only for patients and scanners like these.

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** A 3x3 convolution has `channels` in and as many out. The detour is a 1x1 convolution down to fewer channels,
# and then a 3x3 back up to `channels`, all on maps of one size. What is the largest number of 1x1 filters for which it
# takes strictly fewer multiply-adds?


# %% tags=["exercise"]
def widest_detour(channels):
    return ...


if check(widest_detour):
    print(f"With 32 channels, up to {widest_detour(32)} filters save something. The paper uses 10.")


# %% [markdown]
# **2.** Measure a chain's leak. `groups` holds each slice's patient, and `pairs` each link's (train, test) slice
# numbers. Return a list with, for each link, the share of its test slices whose patient the weights have trained on, in
# that link or an earlier one.


# %% tags=["exercise"]
def chain_leaks(groups, pairs):
    return ...


if check(chain_leaks):
    print("A chain of patient folds:", np.round(chain_leaks(data.groups, folds(data, "patient")), 2))


# %% [markdown]
# **3.** A control needs the same training budget. How many updates does a fit make? An epoch's last batch may be short.


# %% tags=["exercise"]
def steps_taken(n_slices, batch_size, epochs):
    return ...


if check(steps_taken):
    print("Ten epochs on all these slices:", steps_taken(len(data), net.recipe().batch_size, 10), "steps")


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
# 1. Give the patients shuffled labels, as in notebook 1, and run `chain` on patient folds. Predict each link's accuracy
#    first.
# 2. Evaluate case 1 with `clone(net).set_params(random_state=1)`, and again with 2. Is the spread over seeds smaller
#    than the gaps in the ablation?
# 3. Import `MaxPool` from `btlib.models`, and use it for `AvgPool` in `btc_fcnn` above. Run the cells again, and
#    judge your version by patient. If you try twenty changes and report the best, what has leaked?

# %% [markdown]
# ## Summary
#
# - 1x1 convolutions make BTC-fCNN cheap, and that part of the paper stands by arithmetic alone.
# - Weights are a record of their training data. A test slice must be new to the *weights*, and not merely absent
#   from the current fold's training set.
# - Starting from trained weights is a sound technique, called transfer learning, when they come from other data.
# - When a protocol is in doubt, lock some patients away, and compare with a control that had the same training budget.
#
# ## Further reading
#
# - Dive into Deep Learning, [Multiple input and output
#   channels](https://d2l.ai/chapter_convolutional-neural-networks/channels.html), on 1x1 convolutions.
# - The same book's [Fine-tuning](https://d2l.ai/chapter_computer-vision/fine-tuning.html), on carrying weights soundly.

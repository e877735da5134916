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
# # 6. Every method, under one fair test
#
# <!-- colab 06_comparison -->
#
# We have rebuilt four papers, each in its own way. Now we put the three that use
# [Figshare](../docs/glossary.md#figshare) side by side, on the same patients and the same
# [folds](../docs/glossary.md#fold). (Irmak's paper uses other data, and has its own section at the end.) We add simple
# [baselines](../docs/glossary.md#baseline), and ask which differences are real.
#
# **By the end you can**
#
# - follow a published [accuracy](../docs/glossary.md#accuracy) down to what remains for new patients;
# - build a [bootstrap](../docs/glossary.md#bootstrap), and use it to test whether one model beats another;
# - weigh accuracy against cost;
# - find the patients whom no model gets right.
#
# **You need** [notebook 1](01_data.ipynb) and [notebook 2](02_cnn_design.ipynb). You do not have to run the others,
# because the course comes with their results on real scans. **Run time:** about 11 minutes under `class`,
# [on two processor cores](../docs/performance.md). `demo` is quicker. Some [pretrained](../docs/glossary.md#pretrained)
# [networks](../docs/glossary.md#network) are downloaded on first use.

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

lesson = Lesson("06", profile)

# %% [markdown]
# ## The baselines
#
# A score means little until you know what a simple method gets. The simplest ignores the picture, and always answers
# the largest class. [Notebook 1](01_data.ipynb) gave us a second baseline, the nearest thumbnail. `lesson.record` keeps
# a method's scores in a small table, as the earlier notebooks did.

# %%
from sklearn.dummy import DummyClassifier

data = lesson.load(lesson.settings.baseline_size)
lesson.record("largest class", {"by patient": btlib.evaluate(DummyClassifier(random_state=0), data)}, data, size=np.nan)

# %% [markdown]
# The papers also compare themselves with large networks that were pretrained on
# [ImageNet](../docs/glossary.md#imagenet), a million everyday photographs. [ResNet](../docs/glossary.md#resnet),
# MobileNet and Inception are families of such networks. There are two ways to use one again:
#
# - **[Frozen](../docs/glossary.md#frozen).** It only supplies its inner values as
#   [features](../docs/glossary.md#feature). A [logistic regression](../docs/glossary.md#logistic-regression), which is
#   a single [dense layer](../docs/glossary.md#dense-layer), learns the classes from them.
# - **Fine-tuned.** All its weights go on training, on our [slices](../docs/glossary.md#slice) and at a low
#   [learning rate](../docs/glossary.md#learning-rate).
#
# The papers fine-tune. That needs a GPU, so only the [profile](../docs/glossary.md#profile) `paper` does it.

# %%
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from btlib.features import DeepFeatures, logistic_regression


def frozen(name, data):
    DeepFeatures(name).transform(data.images)  # computed once, and kept for every fold
    return make_pipeline(DeepFeatures(name), StandardScaler(), logistic_regression(alpha=100))


def by_slice_and_patient(model, data):
    return {"fresh by slice": btlib.evaluate(model, data, "slice"), "by patient": btlib.evaluate(model, data)}


# %% [markdown]
# A large `alpha` keeps the regression's weights small, which suits many features and few patients. We fixed it in
# advance, and use the same value for every network. A network whose weights cannot be downloaded is reported as not
# run.

# %%
ways = {"frozen": frozen, "fine-tuned": lambda name, data: btlib.CNNClassifier(name)}
claims = {"vgg19, fine-tuned": 0.9305}
for name, way in lesson.settings.baselines.items():
    method = f"{name}, {way}"
    with lesson.attempt(method):
        stages = by_slice_and_patient(ways[way](name, data), data)
        lesson.record(method, stages, data, claimed=claims.get(method, np.nan))
        print(method, stages["by patient"], sep=" on ")

# %% [markdown]
# Irmak's three tasks use other data, so each gets a frozen ResNet-18 of its own to be compared with.

# %%
for task in ["detect", "type", "grade"]:
    with lesson.attempt(f"resnet18, frozen, for {task}"):
        other = lesson.load(data.size, task)
        lesson.record("resnet18, frozen", by_slice_and_patient(frozen("resnet18", other), other), other, task)

# %% [markdown]
# ## Reading the records
#
# If you have run [notebook 2](02_cnn_design.ipynb), [notebook 4](04_btc_fcnn_chaining.ipynb) and
# [notebook 5](05_classic_features_ovo.ipynb) under this profile, the rest of this notebook uses your own records.
# Otherwise it uses the *committed* records, which come with the course. We never mix the two. If they are not in this
# run's own folder, the corner of a figure says "Committed run".
#
# In the records, `cnn12` is the 12-layer [CNN](../docs/glossary.md#cnn) of [notebook 2](02_cnn_design.ipynb), and
# BTC-fCNN is the small CNN of [notebook 4](04_btc_fcnn_chaining.ipynb). Shirzad's
# [pipeline](../docs/glossary.md#pipeline) ([notebook 5](05_classic_features_ovo.ipynb)) classifies fixed features. The
# "tumour-guided" networks come from [notebook 7](07_beyond_the_papers.ipynb), and "from scratch" means without
# pretraining.

# %%
records = lesson.comparison()
table = records.table()

# %% [markdown]
# ## The main result
#
# Each row has up to four marks, which usually run from right to left. The star is the paper's claim, where it makes
# one. The diamond is our rebuild under the paper's own [protocol](../docs/glossary.md#protocol), which is its way of
# splitting, training and testing. The square trains each fold from the beginning, with *fresh weights*, but still
# splits by slice. The dot keeps patients apart. It is the only mark that says anything about new patients.

# %%
lesson.figure("headline", plots.headline(table), records)

# %% [markdown]
# The course also comes with a run at the papers' own image sizes and numbers of [epochs](../docs/glossary.md#epoch).
# That is the one to compare with their claims.

# %%
full_size = lesson.reproduction()
lesson.figure("headline_paper", plots.headline(full_size.table()), full_size)

# %% [markdown]
# The three steps have different causes, and only two of them are [leakage](../docs/glossary.md#leakage).
#
# - **Star to diamond.** Where our score under a paper's own protocol is below its claim, the cause is our rebuild, and
#   not leakage. Every rebuild has to guess details that the paper left out.
# - **Diamond to square.** For BTC-fCNN, this step comes from carrying weights across folds
#   ([notebook 4](04_btc_fcnn_chaining.ipynb)). For Shirzad's pipeline, the two differ mostly because the paper uses
#   other folds, and at most 300 slices of each class. That is not leakage, and the step can go either way. For the
#   12-layer CNN they are the same.
# - **Square to dot.** This step comes from other slices of the same patient. It is largest for the nearest thumbnail,
#   which can do little but memorise.
#
# The table gives the numbers of the first figure. `published leak` is the [leak](../docs/glossary.md#leak) of the
# paper's protocol. Everything to the right of it is measured by patient. `size` is the width of a slice in pixels.
# Where sizes differ, a gap may come from the size and not from the method. Under `demo`, Shirzad's pipeline and the
# frozen networks also get only half of each patient's slices, to save time.

# %%
as_claimed = ["claimed", "as published", "published leak", "published leak found"]
as_tested = ["accuracy", "low", "high", "balanced accuracy", "AUC", "leak", "leak found"]
lesson.table("scores", table[["size", *as_claimed, *as_tested]].rename_axis("method"), records)
for method, cause in records.not_run().items():
    print(f"{method}: {cause}")

# %% [markdown]
# ## The bootstrap
#
# With other patients, every score would be a little different. We cannot collect new patients, but the *bootstrap*
# imitates that. From our $n$ test patients, draw $n$ at random, and allow the same patient to be drawn again. If
# patient $g$ has $t_g$ slices, of which $r_g$ got the right answer, the draw's score is
#
# $$\text{accuracy} = \frac{\sum_{g \text{ drawn}} r_g}{\sum_{g \text{ drawn}} t_g}$$
#
# Do this thousands of times. The middle 95 % of the scores is the [interval](../docs/glossary.md#interval). We draw
# patients and not slices, because a
# patient's slices tend to be right or wrong together.

# %%
drawings.bootstrap()


# %% [markdown]
# **Build it.** The arrays `right` and `total` hold $r_g$ and $t_g$. Each row of `draws` holds the positions of the
# patients in one draw. Return an array with the accuracy of each draw.


# %% tags=["exercise"]
def bootstrap(right, total, draws):
    return ...


bootstrap = answer_or_solution(bootstrap)

# %% [markdown]
# The records hold each method's counts for each patient. We score every method on the *same* 5,000 draws, in percent.

# %%
counts = records.groups.pivot(index="group", columns="method")
right = counts["right"][table.index].dropna(axis=1)  # without any method that was tested on only some patients
slices = right + counts["wrong"][right.columns]
draws = np.random.default_rng(0).integers(len(right), size=(5000, len(right)))
drawn = pd.DataFrame({name: 100 * bootstrap(right[name].to_numpy(), slices[name].to_numpy(), draws) for name in right})
drawn.quantile([0.025, 0.975]).T.set_axis(["low", "high"], axis=1).round(1)


# %% [markdown]
# These are close to the intervals in the table above. They are not quite equal, because the draws are random, and
# because `btlib` keeps an interval from becoming too narrow when there are few patients.
#
# ## Which gaps are real?
#
# It is tempting to call two methods equal when their intervals overlap. But much of each interval comes from which
# patients were drawn, and both methods share that luck. A hard patient is hard for both. A *paired* test removes the
# shared luck: it subtracts the two scores draw by draw.
#
# Gaps are in percentage *points*. We call a gap *noise* if the middle 95 % of its values includes zero. That means that
# these patients cannot tell the two methods apart. It does not mean that the methods are equal.


# %%
def gap(first, second):
    low, high = (drawn[first] - drawn[second]).quantile([0.025, 0.975])
    points = 100 * (table.loc[first, "accuracy"] - table.loc[second, "accuracy"])
    return {"points behind": points, "low": low, "high": high, "verdict": "noise" if low <= 0 <= high else "real"}


leader, *behind = names = list(drawn)
gaps = pd.DataFrame.from_dict({name: gap(leader, name) for name in behind}, orient="index")
print("Behind", leader)
lesson.table("gaps", gaps, records)

# %% [markdown]
# Here is every pair. A cell is the lead of its row over its column, in points, and grey cells are noise.

# %%
leads = pd.DataFrame([[gap(a, b)["points behind"] for b in names[1:]] for a in names[:-1]], names[:-1], names[1:])
is_real = leads.apply(lambda column: [float(gap(row, column.name)["verdict"] == "real") for row in leads.index])
figure, ax = plt.subplots(figsize=(12, 8))
style = {"fmt": ".1f", "cmap": ["0.88", "C0"], "vmin": 0, "vmax": 1, "cbar": False, "linewidths": 1}
sns.heatmap(is_real, annot=leads, mask=np.tril(np.ones(leads.shape, bool), -1), ax=ax, **style)
plt.setp(ax.get_xticklabels(), rotation=35, ha="right")
ax.set(xlabel="method behind", ylabel="method ahead", title="lead in points; grey is within noise")
lesson.figure("gaps", figure, records)

# %% [markdown]
# There are three reasons for caution. We picked the leader from these same scores, so its lead is a little too large.
# Among pairs that are truly equal, about one in twenty will look real by chance. And we drew patients, but did not
# train again. Another [seed](../docs/glossary.md#seed) moves a small network by several points. So even a "real" gap
# describes these trained models, and not every model of their kind.
#
# ## What does accuracy cost?
#
# The [parameters](../docs/glossary.md#parameter) and [multiply-adds](../docs/glossary.md#multiply-add) are those of the
# networks only, at the image size used. The training time is for one fold. It includes computing frozen features, but
# not the pretraining that somebody else paid for. `ms a prediction` is the time to classify one slice, in milliseconds.
# Times depend on the machine.

# %%
from btlib.course.records import COSTS

lesson.table("costs", table[["accuracy", *COSTS]], records)
lesson.figure("costs", plots.costs(table.drop(index="largest class"), COSTS[1:]), records)

# %% [markdown]
# The cost axes are logarithmic. The nearest thumbnail has no network, so the first panel leaves it out. A method is
# worth considering only if no other method is both above it and to its left.
#
# ## Who always gets the wrong answer?
#
# An average hides who suffers from the mistakes. We order the patients by how often the methods get them right, and
# show the hardest. Patients have numbers here, and no names.

# %%
per_patient = (right / slices).drop(columns="largest class")
classes = records.groups.groupby("group")["class"].first()
hardest = per_patient.loc[per_patient.mean(axis=1).nsmallest(25).index]
labels = [f"{group} {plots.literal(classes[group])}" for group in hardest.index]
figure, ax = plt.subplots(figsize=(13, 2.5 + 0.4 * hardest.shape[1]))
sns.heatmap(
    hardest.T, xticklabels=labels, cmap="Purples_r", vmin=0, vmax=1, cbar_kws={"label": "share of slices right"}, ax=ax
)
ax.set(xlabel="patient, and true class", ylabel="method")
lesson.figure("hardest_patients", figure, records)

# %% [markdown]
# A dark column is a patient whom every method gets wrong. We count the patients for whom every method is wrong on more
# than half of the slices.

# %%
always_wrong = (per_patient < 0.5).all(axis=1)
tally = pd.DataFrame(
    {"patients": classes.value_counts(), "wrong for every method": always_wrong.groupby(classes).sum()}
)
lesson.table("always_wrong", tally.rename_axis("class"), records)

# %% [markdown]
# When unrelated methods fail on the same patient, look at the scans before you build a larger model. The tumour may be
# unusual, or lie where another kind usually does, or the [label](../docs/glossary.md#label) may be wrong. If the
# methods fail on *different* patients, combining them is likely to help.
#
# ## Irmak's tasks: other data
#
# These rows come from the collections LGG and Sartaj of [notebook 2](02_cnn_design.ipynb), or from
# [phantoms](../docs/glossary.md#phantom). So they cannot be compared with the rows above. The stars come from yet other
# collections, which we do not have. Sartaj lacks some patient IDs, so its dots may still leak. Where
# [notebook 2](02_cnn_design.ipynb) ran only the 60:20:20 split, its test slices differ from the ResNet's. Compare those
# rows only roughly, by [balanced accuracy](../docs/glossary.md#balanced-accuracy).

# %%
others = records.other_tasks()
irmak = pd.concat({task: others.table(task) for task in ("detect", "type", "grade")}, names=["task", "method"])
named = irmak.set_axis([f"{task}: {method}" for task, method in irmak.index])
lesson.figure("irmak", plots.headline(named, fair="groups kept apart"), others)
columns = ["data", "protocol", "claimed", "fresh by slice", "accuracy", "low", "high", "balanced accuracy", "leak"]
lesson.table("irmak", irmak[[*columns, "leak found"]], others)

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** Return the accuracy when every patient has the same weight, however many slices they have. `right` counts each
# patient's correct slices, and `total` all of them.


# %% tags=["exercise"]
def patient_accuracy(right, total):
    return ...


if check(patient_accuracy):
    equal = patient_accuracy(right[leader].to_numpy(), slices[leader].to_numpy())
    print(f"{leader}: {table.loc[leader, 'accuracy']:.1%} of slices, {equal:.1%} with patients weighted equally")


# %% [markdown]
# **2.** `first` and `second` are two methods' scores on the same draws. Return the two ends of the 95 % interval of the
# first's lead, the lower end first.


# %% tags=["exercise"]
def gap_interval(first, second):
    return ...


if check(gap_interval):
    first, second = drawn[leader].to_numpy(), drawn[behind[0]].to_numpy()
    print("Paired:  ", np.round(gap_interval(first, second), 1))
    print("Unpaired:", np.round(gap_interval(first, second[::-1]), 1))


# %% [markdown]
# **3.** Return the positions of the methods for which no other is both more accurate and cheaper. Each array has one
# number for each method.


# %% tags=["exercise"]
def worth_considering(accuracies, costs):
    return ...


if check(worth_considering):
    chosen = worth_considering(table["accuracy"].to_numpy(), table["ms a prediction"].to_numpy())
    print("By time to predict:", *table.index[np.ravel(list(chosen))], sep="\n- ")


# %% [markdown]
# ### Questions
#
# Answer each before you open it.
#
# <details><summary>Two methods' intervals overlap. Can one still be reliably better?</summary>
#
# Yes. Much of each interval comes from hard patients whom both share. The paired gap cancels that.
#
# </details>
#
# <details><summary>The paired test calls a gap noise. Are the methods equal?</summary>
#
# We do not know. These patients cannot tell them apart, and more patients might.
#
# </details>
#
# <details><summary>Which step of the main figure is never leakage?</summary>
#
# Star to diamond. It is the distance between the paper and our rebuild, under one protocol.
#
# </details>
#
# ### Experiments
#
# 1. Replace the logistic regression in `frozen` by scikit-learn's `SVC(random_state=0)`, and run that cell and the next
#    again. Which network gains most?
# 2. You must classify a slice in under a millisecond on a laptop. Which method do you pick, and what do you give up?

# %% [markdown]
# ## Summary
#
# - A claim, a rebuild and a fair test are three different numbers. Only the last concerns new patients.
# - Compare with cheap baselines first. On real scans, a frozen pretrained network beats both published CNNs.
# - Compare two models on the same patients, in pairs, and say which gaps are noise.
# - Report cost beside accuracy, and look at who is misjudged.
#
# None of this says that the papers' networks are bad. It says that their experiments answered an easier question than
# the one that a hospital would ask. Even our test is easier than real use, because all its patients come from one
# collection.
#
# ## Further reading
#
# - SciPy's [`bootstrap`](https://docs.scipy.org/doc/scipy/reference/generated/scipy.stats.bootstrap.html), and its
#   option `paired`.
# - scikit-learn's example of a
#   [statistical comparison of models](https://scikit-learn.org/stable/auto_examples/model_selection/plot_grid_search_stats.html).

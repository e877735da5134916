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
# # 6. Every method, under one fair test
#
# <!-- colab 06_comparison -->
#
# We have rebuilt four papers, each in its own way. Now we put the three that use Figshare side by side, on the same
# patients and the same folds. (Irmak's comes last.) We add the baselines that any claim should be measured against, and
# ask which differences are real.
#
# **By the end you can**
#
# - trace a published accuracy down to what remains for unseen patients;
# - test whether one model beats another, by resampling patients in pairs;
# - weigh accuracy against cost;
# - find the patients whom no model gets right.
#
# **You need** notebooks 1 and 2. The others help, but you need not have run them: the course comes with their results on
# real scans. **Run time** on two CPU cores: about a minute under `demo`, and up to 15 minutes under `class`, which
# downloads five pretrained networks. `paper` is made for a GPU.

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
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import btlib
from btlib import plots
from btlib.course.exercises import check
from btlib.course.lesson import Lesson

lesson = Lesson("06", profile)
settings = lesson.settings

# %% [markdown]
# ## The baselines
#
# A score means little until you know what costs nothing. The floor is to ignore the picture and always answer the
# largest class. Notebook 1 gave us a second baseline, the nearest thumbnail. `lesson.record` keeps a method's scores in
# a small table, as the earlier notebooks did.

# %%
from sklearn.dummy import DummyClassifier

data = lesson.load(settings.baseline_size)
lesson.record("largest class", {"by patient": btlib.evaluate(DummyClassifier(random_state=0), data)}, data, size=np.nan)

# %% [markdown]
# The papers also compare themselves with large networks that were *pretrained* on ImageNet, a million photographs of
# everyday things. ResNet, MobileNet, Inception and VGG are families of them. There are two ways to reuse one. *Frozen*,
# it only supplies its inner values as *features*, and a *logistic regression*, which is a single dense layer, learns
# the classes. *Fine-tuned*, all its weights go on training, on our slices and at a low learning rate. The papers
# fine-tune, which needs a GPU, so only a full run of `paper` does. That run also adds VGG19, AlexNet and GoogLeNet.
# (The papers use the first MobileNet, and we its successor, V2.)

# %%
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from btlib.features import DeepFeatures, logistic_regression


def frozen(name, data):
    DeepFeatures(name).transform(data.images)  # computed once, and kept for every fold
    return make_pipeline(DeepFeatures(name), StandardScaler(), logistic_regression(alpha=100))


# %% [markdown]
# A large `alpha` holds the regression's weights down, which suits thousands of features and few patients. We fixed it
# beforehand, and use the same for every network. A network whose weights cannot be had is reported as not run.

# %%
from btlib.models.pretrained import WeightsUnavailable

for name in settings.baselines:
    method = f"{name}, {'fine-tuned' if settings.fine_tune else 'frozen'}"
    try:
        model = btlib.CNNClassifier(name) if settings.fine_tune else frozen(name, data)
        if settings.fine_tune:
            lesson.estimate(model, data, fits=10)
        stages = {"fresh by slice": btlib.evaluate(model, data, "slice"), "by patient": btlib.evaluate(model, data)}
    except WeightsUnavailable as cause:
        lesson.not_run(method, cause)
        continue
    published = {"as published": stages["fresh by slice"]} if settings.fine_tune else {}
    lesson.record(method, published | stages, data, claimed=0.9305 if method == "vgg19, fine-tuned" else np.nan)

# %% [markdown]
# Irmak's three tasks use other data, so each gets a frozen ResNet-18 of its own to be compared with.

# %%
from btlib.data.tasks import TaskUnavailable

for task in ("detect", "type", "grade"):
    try:
        other = lesson.load(settings.baseline_size, task)
        model = frozen("resnet18", other)
    except (OSError, TaskUnavailable) as cause:
        lesson.not_run(f"resnet18, frozen, for {task}", cause)
        continue
    stages = {"fresh by slice": btlib.evaluate(model, other, "slice"), "by patient": btlib.evaluate(model, other)}
    lesson.record("resnet18, frozen", stages, other, task)

# %% [markdown]
# ## Reading the records
#
# There are up to two sets of records: yours, from the notebooks that you have run under this profile, and the
# *committed* ones, which come with the course. They may rest on different data, so we never mix them. If you have run
# notebooks 2, 4 and 5, or brought data of your own, what follows uses yours. Otherwise it uses the committed ones. The
# corner of each figure says which, or just "Real scans" where a run of `class` writes to the committed files. Rows
# called tumour-guided come from notebook 7, and join yours once you have run it.

# %%
yours, committed = lesson.recorded()
is_complete = all(yours.results["method"].str.startswith(name).any() for name in ["cnn12", "BTC-fCNN", "Shirzad on"])
records = yours if is_complete or lesson.own_data or committed is None else committed
table = records.table()
print(records.origin)

# %% [markdown]
# ## The headline
#
# Each row has up to four marks, which usually run from right to left. The star is the paper's claim, where it makes
# one. The diamond is our rebuild under the paper's own *protocol*, its way of splitting, training and testing. The
# square gives every fold fresh weights, but still splits by slice. The dot keeps patients apart, and is the only mark
# that says anything about new patients.

# %%
lesson.figure("headline", plots.headline(table), records)

# %% [markdown]
# If there is another set of records, here is the same figure for it.

# %%
for name, others in {"headline_yours": yours, "headline_committed": committed}.items():
    if others not in (None, records):
        lesson.figure(name, plots.headline(others.table()), others)

# %% [markdown]
# The course also comes with a run at the papers' own image sizes and epochs. That is the one to hold against their
# claims. If its corner says "short", the 12-layer CNN was tested on only one of its five splits, which widens its
# interval.

# %%
full_size = lesson.reproduction()
if full_size and profile != "paper":
    lesson.figure("headline_paper", plots.headline(full_size.table()), full_size)

# %% [markdown]
# The steps have different causes, and only two of them are leakage.
#
# - **Star to diamond** is how far our rebuild falls short. The smaller profiles use smaller images and fewer epochs,
#   and every rebuild has to guess at details that the paper left out.
# - **Diamond to square**, for BTC-fCNN, comes from carrying weights across folds (notebook 4). For Shirzad's pipeline
#   the two differ because the paper uses only a sample of the slices. For the 12-layer CNN they coincide.
# - **Square to dot** comes from neighbouring slices of one patient. It is largest for the nearest thumbnail, which can do
#   little but memorise.
#
# The table gives the numbers. `published leak` is the leak of the paper's protocol. Everything to the right of it is
# measured by patient. Note `size`, the side of a slice in pixels: where image sizes differ, a gap mixes the method with
# its resolution. Under `demo`, Shirzad's pipeline and the frozen networks also get only half of each patient's slices,
# to save time.

# %%
as_claimed = ["claimed", "as published", "published leak", "published leak found"]
as_tested = ["accuracy", "low", "high", "balanced accuracy", "AUC", "leak", "leak found"]
lesson.table("scores", table[["size", *as_claimed, *as_tested]].rename_axis("method"), records)
for method, cause in records.not_run().items():
    print(f"{method}: {cause}")

# %% [markdown]
# ## Which gaps are real?
#
# It is tempting to call two methods equal when their intervals overlap. But much of each interval comes from which
# patients are in the collection, and that luck is *shared*: a hard patient is hard for both. A *paired* test cancels it.
# We draw patients with replacement, score every method on the same draw, and look at the differences.
#
# All it needs is each method's count of right and wrong answers for each patient. `times_drawn` says how often each
# patient comes up in each of 5,000 draws.

# %%
counts = records.groups.pivot(index="group", columns="method")
right = counts["right"][table.index].dropna(axis=1)  # without any method that was tested on only some patients
slices = right + counts["wrong"][right.columns]
times_drawn = np.random.default_rng(0).multinomial(len(right), np.full(len(right), 1 / len(right)), size=5000)
draws = pd.DataFrame(100 * (times_drawn @ right.to_numpy()) / (times_drawn @ slices.to_numpy()), columns=right.columns)
draws.shape

# %% [markdown]
# Each row of `draws` holds every method's accuracy on one imagined collection of patients. Gaps are in percentage
# *points*. A gap is *noise* if the middle 95 % of its values includes zero. That means that these patients cannot tell
# the two methods apart, and not that the methods are equal.


# %%
def gap(first, second):
    low, high = (draws[first] - draws[second]).quantile([0.025, 0.975])
    points = 100 * (table.loc[first, "accuracy"] - table.loc[second, "accuracy"])
    return {"points behind": points, "low": low, "high": high, "verdict": "noise" if low <= 0 <= high else "real"}


leader, *behind = names = list(draws)
print("Behind", leader)
lesson.table("gaps", pd.DataFrame.from_dict({name: gap(leader, name) for name in behind}, orient="index"), records)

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
# Three cautions. We picked the leader from these same scores, so its lead is a little too large.
# With this many pairs, about one in twenty of those that are truly equal will look real by chance. And we
# resampled patients but not training runs: another random seed moves a small network by a point or more, so even a
# "real" gap describes these fitted models, and not their architectures for all time.
#
# ## What does accuracy cost?
#
# Parameters and multiply-adds count the networks only, at the image size used. Training time is for one fold. It includes
# computing frozen features, but not the days of pretraining that somebody else paid for. Times depend on the machine, and
# a prediction is timed within a batch.

# %%
from btlib.course.records import COSTS

lesson.table("costs", table[["accuracy", *COSTS]], records)
lesson.figure("costs", plots.costs(table.drop(index="largest class"), COSTS[1:]), records)

# %% [markdown]
# The cost axes are logarithmic. The nearest thumbnail has no network, so the first panel leaves it out. A method is
# worth considering only if no other lies both above it and to its left.
#
# ## Who is always misjudged?
#
# An average hides who pays for the mistakes. We order the patients by how often the methods get them right, and show the
# hardest. Patients are numbered, not named.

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
# A dark column is a patient whom every method gets wrong. We count those for whom no method is right on even half of the slices.

# %%
always_wrong = (per_patient < 0.5).all(axis=1)
tally = pd.DataFrame(
    {"patients": classes.value_counts(), "wrong for every method": always_wrong.groupby(classes).sum()}
)
lesson.table("always_wrong", tally.rename_axis("class"), records)

# %% [markdown]
# When unrelated methods fail on the same patient, look at the scans before you build a larger model. The tumour may be
# unusual, or lie where another kind usually does, or the label may be wrong. If they fail on *different* patients,
# combining them is likely to help.
#
# ## Irmak's tasks: other data
#
# These rows come from LGG and Sartaj (or from phantoms), so they cannot be compared with the rows above. The stars come
# from yet other collections, with metastases and grade IV, which our real data lack. Sartaj lacks some patient IDs, so its
# dots may still leak. Where notebook 2 ran no five folds, its row is from
# the balanced 60:20:20 split, with other test slices than the ResNet's: compare those only roughly, by balanced accuracy.

# %%
others = records.other_tasks()
irmak = pd.concat({task: others.table(task) for task in ("detect", "type", "grade")}, names=["task", "method"])
named = irmak.set_axis([f"{task}, {row.protocol}: {method}" for (task, method), row in irmak.iterrows()])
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
    first, second = draws[leader].to_numpy(), draws[behind[0]].to_numpy()
    print("Paired:  ", np.round(gap_interval(first, second), 1))
    print("Unpaired:", np.round(gap_interval(first, second[::-1]), 1))


# %% [markdown]
# **3.** Return the positions of the methods for which no other is both more accurate and cheaper. Each array
# has one number for each method.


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
# <details><summary>Which step of the headline figure is never leakage?</summary>
#
# Star to diamond. It is the distance between the paper and our rebuild, under one protocol.
#
# </details>
#
# ### Experiments
#
# 1. Replace the logistic regression in `frozen` by an RBF SVM. Record it under a new name. Then run the cells from
#    "Reading the records" again, with `records = yours` in the first.
# 2. You must classify a slice in under a millisecond on a laptop. Which method do you pick, and what do you give up?

# %% [markdown]
# ## Summary
#
# - A claim, a rebuild and a fair test are three different numbers. Only the last concerns new patients.
# - Compare with cheap baselines first. A frozen pretrained network is a hard one to beat on few patients.
# - Compare two models on the same patients, in pairs, and say which gaps are noise.
# - Report cost beside accuracy, and look at who is misjudged.
#
# None of this says that the papers' networks are bad. It says that their experiments answered an easier question than
# the one that a hospital would ask. Our own test is still kind: all its patients come from one collection.
#
# ## Further reading
#
# - SciPy's [`bootstrap`](https://docs.scipy.org/doc/scipy/reference/generated/scipy.stats.bootstrap.html), and its
#   option `paired`.
# - scikit-learn's example of a [statistical comparison of
#   models](https://scikit-learn.org/stable/auto_examples/model_selection/plot_grid_search_stats.html).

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
# # 3. Grid search, and the price of picking a winner
#
# <!-- colab 03_grid_search -->
#
# Training sets a network's weights, but somebody must choose its number of layers, its kernel size and its learning
# rate. These are *hyperparameters*. Irmak (2021, doi 10.1007/s40998-021-00426-9) chooses them by *grid search*: list
# some values for each, try every combination, and keep the best.
#
# **By the end you can**
#
# - run a two-stage search that never touches the test patients;
# - read which hyperparameters mattered;
# - explain why the winner's validation score flatters it;
# - get a comparable winner for a fraction of the work, by successive halving.
#
# **You need** notebooks 1 and 2. **Run time** on two CPU cores: about a minute under `demo`, and up to 15 minutes
# under `class`. The full grids of `paper` need GPUs or a cluster. Every finished trial is kept on disk, so you can
# stop a search and resume it.
#
# `task` is `"figshare"`, or one of Irmak's: `"detect"`, `"type"` or `"grade"`.

# %% tags=["parameters"]
profile = "demo"  # @param ["demo", "class", "paper"]
pack = ""  # @param {type:"string"}
drive = False  # @param {type:"boolean"}
task = "figshare"  # @param {type:"string"}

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
from sklearn.model_selection import ParameterGrid

import btlib
from btlib import plots
from btlib.course.exercises import check
from btlib.course.lesson import Lesson

lesson = Lesson("03", profile)
settings = lesson.settings

# %% [markdown]
# ## First, lock the test patients away
#
# Choosing is a kind of learning. If test scores help to pick the winner, its test score is no longer a fair one. So we
# set a fifth of the patients aside before anything else, and hand only the rest, the *development* set, to the search.
# It cross-validates by patient within that set, and we call the scores it sees *validation* scores.

# %%
from btlib.evaluation import holdout

data = lesson.load(settings.search_size, task)
train, test = holdout(data, fraction=0.2)
development = data[train]
print(development)
print(f"Locked away: {len(test)} slices in {len(set(data.groups[test]))} groups.")

# %% [markdown]
# ## Why two stages?
#
# Irmak varies five things about the *architecture*, the network's layers, and four about training. Each is an *axis* of
# the grid, and each combination is a *point*. The paper states the axes and their lengths; the values are
# reconstructed. Smaller profiles use the subsets shown here, and fewer folds. Each stage below explains its axes.

# %%
from btlib.course.profiles import settings_for

full = settings_for("paper")
axes = {
    "full grid": full.architecture_grid | full.training_grid,
    "this run": settings.architecture_grid | settings.training_grid,
}
lesson.table("grids", pd.DataFrame(axes).map(lambda values: ", ".join(map(str, values))))

# %% [markdown]
# The number of points is the product of the axes' lengths, and each point takes one *fit*, or training run, for each
# fold.

# %%
architectures, trainings = len(ParameterGrid(full.architecture_grid)), len(ParameterGrid(full.training_grid))
print(f"Everything at once: {architectures:,} x {trainings} points x 5 folds = {architectures * trainings * 5:,} fits")
print(f"In two stages: ({architectures:,} + {trainings}) points x 5 folds = {(architectures + trainings) * 5:,} fits")

# %% [markdown]
# So the paper first searches the architecture with training fixed, and then training with the architecture fixed. That
# is far cheaper. It also assumes that the best architecture is best under any training settings, which may be untrue:
# a deep network can lose the first stage only because it learns slowly.
#
# The published networks cannot have come straight out of this grid. A point has one filter count and at most four
# *blocks*, each a convolution, an activation and a max pool. Yet they use 128 filters and then 96, and one has six
# blocks. Some design by hand must have followed.
#
# ## Stage 1: the architecture
#
# `GridNetwork` builds a network from a point. `dense_layers` includes the last one, which gives the class scores. ELU,
# SELU and leaky ReLU are relatives of the ReLU that let some negative signal through. We train as Irmak does, by
# *stochastic gradient descent* (SGD), the plainest optimiser, which steps straight down each batch's gradient. Its
# settings stay fixed until stage 2.

# %%
from btlib.models import GridNetwork

network = GridNetwork(stride=settings.search_stride)
net = btlib.CNNClassifier(network, optimizer="sgd", learning_rate=0.005, epochs=10)
if profile == "paper":
    lesson.estimate(net, development, fits=5 * (2.25 * architectures + 1.25 * trainings))

# %% [markdown]
# In essence, a grid search is this loop, in which `clone` makes an untrained copy:
#
# ```python
# for point in ParameterGrid(grid):
#     scores.append(btlib.evaluate(clone(net).set_params(**point), development).accuracy)
# ```
#
# `grid_search` runs it on all your cores, and stores each point's scores, called a *trial*, as soon as it has them. A
# name such as `network__blocks` is scikit-learn's way of saying "the `blocks` of the `network`".

# %%
from btlib.search import grid_search, halving_search

n_folds = settings.search_folds
stage_1 = grid_search(net, settings.architecture_grid, development, n_folds=n_folds)
stage_1

# %% [markdown]
# Here are the leaders. The *standard error* is how much a score would typically move if we had drawn other patients.
# Compare it with the gaps between the rows.


# %%
def leaders(search, names):
    return search.trials.nlargest(5, "accuracy")[[*names, "accuracy", "standard error"]].reset_index(drop=True)


shape_axes = ["blocks", "dense_layers", "filters", "kernel", "activation"]
lesson.table("architecture_trials", stage_1.trials, data, show=False)
lesson.table("architecture_leaders", leaders(stage_1, shape_axes), data)

# %% [markdown]
# Gaps within a standard error may well be noise. Averages are steadier. A *heat map* shows two axes at once, averaged
# over the others, and reveals whether the best value of one depends on the other. (Under `demo` some axes have a single
# value.)

# %%
pairs = [("blocks", "kernel"), ("blocks", "dense_layers"), ("filters", "activation")]
lesson.figure("architecture_heat_maps", plots.heat_maps(stage_1.trials, pairs), data)

# %% [markdown]
# And here is each axis alone, with a small dot for each trial and a line through the means. A steep line marks an axis
# that is worth searching more finely. A flat one could be dropped from the grid, unless its effect depends on another
# axis.

# %%
lesson.figure("architecture_effects", plots.effects(stage_1.trials, shape_axes), data)

# %% [markdown]
# ## Stage 2: the training settings
#
# *Momentum* keeps a share of the last update, like a ball rolling downhill, so that a steady gradient moves the weights
# further. *L2* pulls every weight slightly towards zero, to discourage overfitting. A smaller batch means more updates
# in each epoch.
#
# A new architecture or batch size has to be compiled. Learning rate, momentum and L2 are only numbers handed to the
# compiled program, so points that differ in nothing else share one compilation.

# %%
stage_2 = grid_search(stage_1.best_model, settings.training_grid, development, n_folds=n_folds)
training_axes = ["learning_rate", "momentum", "l2", "batch_size"]
lesson.table("training_trials", stage_2.trials, data, show=False)
lesson.table("training_leaders", leaders(stage_2, training_axes), data)

# %% [markdown]
# Stage 2's best score can fall short of stage 1's, whose training settings are not a point of this grid.
#
# Three of these axes pull the same lever. The distance travelled in an epoch grows roughly as
# `learning_rate / (1 - momentum) / batch_size`, so more of one can make up for less of another.

# %%
pairs = [("learning_rate", "momentum"), ("learning_rate", "batch_size"), ("learning_rate", "l2")]
lesson.figure("training_heat_maps", plots.heat_maps(stage_2.trials, pairs), data)
lesson.figure("training_effects", plots.effects(stage_2.trials, training_axes), data)

# %% [markdown]
# Wider grids contain points that cannot work. A kernel may be larger than what is left of the image, or a learning rate
# so high that the loss runs off to infinity, which is called *diverging*. A long search must note these and carry on.

# %%
troubled = [{}, {"network__kernel": [data.size + 1]}, {"learning_rate": [1e38]}]
trials = grid_search(stage_2.best_model, troubled, development, n_folds=n_folds).trials
for trial in trials.itertuples():
    print(f"{trial.status}: {trial.cause or 'the winner, unchanged'}")

# %% [markdown]
# ## The one look at the test patients
#
# The choice is made. We train the winner on all the development patients, and score it once on the locked ones.

# %%
final = btlib.evaluate(stage_2.best_model, data, split=[(train, test)])
print(f"Best validation score: {stage_2.best['accuracy']:.1%}")
print(final)

# %% [markdown]
# ## The winner's curse
#
# Every validation score is a point's true merit plus luck. The highest of many tends to have had good luck, and luck
# does not carry over to new patients. This is the *winner's curse*: on average, the best validation score is too high.
#
# One test score cannot show that reliably. Its interval is wide, and the final network had more patients to learn from,
# so it may well beat the validation score. But the trials hold a cleaner view. Pick the winner on one fold alone, and
# see how far it leads the average point there. Then see how much of its lead is left on the other folds.


# %%
def leads(search):
    scores = search.trials.filter(like="fold ").dropna()
    lead = 100 * (scores - scores.mean())  # some folds are easier than others, for every point
    winners = lead.idxmax()
    where_chosen = [lead.loc[point, fold] for fold, point in winners.items()]
    elsewhere = [lead.loc[point].drop(fold).mean() for fold, point in winners.items()]
    return {"on the fold that chose it": np.mean(where_chosen), "on the other folds": np.mean(elsewhere)}


# %% [markdown]
# The table is in percentage points. The first column can never be below the second, and the difference is the luck,
# which vanishes if one point wins on every fold. The second is what the choice was really worth, and it can even be
# negative.

# %%
curse = pd.DataFrame({"architecture": leads(stage_1), "training": leads(stage_2)}).T
lesson.table("winners_curse", curse.rename_axis("the winner's lead"), data)

# %% [markdown]
# ## Would a split by slice choose differently?
#
# The paper searches with folds drawn by slice. That raises every score, but a search only needs the *order* to be
# right. Does the leak change the order? It might, since it rewards networks that are good at memorising patients.

# %%
leaky = grid_search(net, settings.architecture_grid, development, split="slice", n_folds=n_folds)
both = 100 * pd.DataFrame({"by patient": stage_1.trials["accuracy"], "by slice": leaky.trials["accuracy"]})
print("By patient:", stage_1.best_params)
print("By slice:  ", leaky.best_params)
print("The same winner." if leaky.best_params == stage_1.best_params else "Different winners.")

# %% [markdown]
# Each dot is one architecture. The highest dot wins by slice, and the one furthest right wins by patient.

# %%
from btlib.evaluation.result import describe_leak

figure, ax = plt.subplots(figsize=(8, 5.5))
ax.scatter(both["by patient"], both["by slice"], color="0.6", label="architectures")
ax.scatter(
    *both.loc[stage_1.best.name], s=220, facecolor="none", edgecolor="C0", linewidth=2.5, label="winner by patient"
)
ax.scatter(*both.loc[leaky.best.name], s=90, marker="D", color="C1", label="winner by slice")
ax.set(
    xlabel="validation accuracy by patient (%)",
    ylabel=f"validation accuracy by slice (%), leak {describe_leak(*leaky.best[['leak', 'leak found']])}",
)
figure.legend(loc="outside upper center", ncols=3)
lesson.figure("slice_against_patient", figure, data)

# %% [markdown]
# ## Successive halving: give up on losers early
#
# An exhaustive search trains hopeless points for as long as promising ones. *Successive halving* trains every point
# briefly, keeps the best few, trains those afresh for longer, and so on. Despite the name, we keep a quarter each round. We
# run it on the same two grids.

# %%
options = {"epochs": [1, 3, net.epochs], "keep": 0.25, "n_folds": n_folds}
halved = {
    "architecture": (halving_search(net, settings.architecture_grid, development, **options), stage_1),
    "training": (halving_search(stage_1.best_model, settings.training_grid, development, **options), stage_2),
}

# %% [markdown]
# Each line follows one point for as long as it survives.

# %%
figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True)
for ax, (name, (quick, exhaustive)) in zip(axes, halved.items(), strict=True):
    ax.plot(100 * quick.trials.pivot(columns="epochs", values="accuracy").T, "C0o-", linewidth=1, alpha=0.5)
    line = ax.axhline(100 * exhaustive.best["accuracy"], color="C1", linestyle="--", label="exhaustive winner")
    ax.set(title=name, xlabel="epochs", ylabel="validation accuracy (%)", xticks=options["epochs"])
axes[0].legend(handles=[line], loc="lower right")
lesson.figure("halving", figure, data)

# %% [markdown]
# We count work in epochs of training. Halving has succeeded if its winner comes within one standard error of the
# exhaustive winner, for at most a quarter of the work. A very small grid cannot save that much, since the last round
# always trains at least one point in full.


# %%
def compare(quick, exhaustive):
    shortfall = exhaustive.best["accuracy"] - quick.best["accuracy"]
    return {
        "exhaustive": exhaustive.best["accuracy"],
        "halving": quick.best["accuracy"],
        "standard errors behind": shortfall / exhaustive.best["standard error"],
        "share of the work": quick.trials["epochs"].sum() / (len(exhaustive.trials) * net.epochs),
    }


lesson.table("halving", pd.DataFrame({name: compare(*pair) for name, pair in halved.items()}).T, data)

# %% [markdown]
# Halving has a bias of its own: it favours fast starters, and may drop a slow learner that would have won. It also
# saves no compilation, which is much of the waiting when networks are as small as these.
#
# Here, finally, is the winner's test score beside its validation score, and beside the score that a search by slice
# would have advertised for its own favourite architecture.

# %%
outcome = {
    "best validation score, by slice (stage 1)": leaky.best[["accuracy", "standard error", "leak", "leak found"]],
    "best validation score, groups kept apart": stage_2.best[["accuracy", "standard error", "leak", "leak found"]],
    "its score on the locked patients": {
        "accuracy": final.accuracy,
        "standard error": final.standard_error,
        "leak": final.leak,
        "leak found": final.leak_found,
    },
}
lesson.table("outcome", pd.DataFrame(outcome).T.astype(float), data)

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** How many fits does a grid search need? `axes` is a dict with a list of values for each axis.


# %% tags=["exercise"]
def count_fits(axes, n_folds):
    return ...


if check(count_fits):
    print("Stage 1 of this run:", count_fits(settings.architecture_grid, n_folds), "fits")


# %% [markdown]
# **2.** Which points might be as good as the winner? `accuracies` is an array. Return the positions
# of those within `standard_error` of the best.


# %% tags=["exercise"]
def near_the_best(accuracies, standard_error):
    return ...


if check(near_the_best):
    close = near_the_best(stage_1.trials["accuracy"].fillna(0).to_numpy(), stage_1.best["standard error"])
    print(f"{np.size(list(close))} of {len(stage_1.trials)} architectures are that close.")


# %% [markdown]
# **3.** How many epochs does successive halving train in all, for one fold? `epochs` lists each round's length. After
# each round the share `keep` survives, rounded up.


# %% tags=["exercise"]
def halving_epochs(n_points, epochs, keep):
    return ...


if check(halving_epochs):
    print(f"The full grid: {halving_epochs(architectures, [1, 3, 10], 0.25):,} epochs, not {10 * architectures:,}.")


# %% [markdown]
# ### Questions
#
# Answer each before you open it.
#
# <details><summary>All hundred points of a grid are equally good. Is the best validation score a fair estimate for the winner?</summary>
#
# No. It is the luckiest of a hundred noisy scores. On new patients the winner falls back to the level of the rest.
#
# </details>
#
# <details><summary>When does a search in two stages miss the best point?</summary>
#
# When architecture and training interact: an architecture may be best only with settings that stage 1 never gave it.
#
# </details>
#
# <details><summary>Which networks does halving treat unfairly?</summary>
#
# Slow starters, such as deep networks or those with a low learning rate.
#
# </details>
#
# ### Experiments
#
# 1. Draw eight points at random from `stage_2.trials`, many times over. How far is the best of eight from the best of
#    all?
# 2. Is the best learning rate at the edge of the grid? If so, extend `settings.training_grid["learning_rate"]` and run
#    stage 2 again. Only the new points will be trained.
# 3. Set `task = "grade"`. Before you run it, predict the scatter of scores by slice against scores by patient.
# 4. Suppose that the test score disappoints you, so you widen the grid, search again and test again. What has happened
#    to the test set?

# %% [markdown]
# ## Summary
#
# - Lock the test patients away first, search by patient within the rest, and look at the test score once.
# - The leaders often lie within a standard error of each other. Trust trends along an axis more than the ranking.
# - The best validation score is partly luck. Report the test score, with its interval.
# - Successive halving spends epochs where they might matter.
#
# The full search outgrows one machine. `docs/search.md` shows how the same calls run on a cluster of machines, through
# the Dask library.
#
# ## Further reading
#
# - scikit-learn's user guide, [Tuning hyper-parameters](https://scikit-learn.org/stable/modules/grid_search.html), with
#   random search and halving.
# - Its example of [nested
#   cross-validation](https://scikit-learn.org/stable/auto_examples/model_selection/plot_nested_cross_validation_iris.html),
#   which measures the winner's curse.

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
# # 3. Grid search, and the price of picking a winner
#
# <!-- colab 03_grid_search -->
#
# Training sets a [network](../docs/glossary.md#network)'s weights, but somebody must choose its number of layers, its
# [kernel](../docs/glossary.md#kernel) size and its [learning rate](../docs/glossary.md#learning-rate). These are
# [hyperparameters](../docs/glossary.md#hyperparameter). [Irmak (2021)](https://doi.org/10.1007/s40998-021-00426-9)
# chooses them by [grid search](../docs/glossary.md#grid-search): list some values for each, try every combination, and
# keep the best.
#
# **By the end you can**
#
# - run a search in two stages that never touches the test patients;
# - read which hyperparameters mattered;
# - explain why the winner's [validation](../docs/glossary.md#validation) score is too high;
# - find a good winner for a fraction of the work.
#
# **You need** [notebook 1](01_data.ipynb) and [notebook 2](02_cnn_design.ipynb). **Run time:** about 5 minutes under
# `class`, [on two processor cores](../docs/performance.md). `demo` is quicker. You can stop a search and resume it,
# since finished work is kept on disk.
#
# `task` is `"figshare"`, or one of Irmak's questions: `"detect"`, `"type"` or `"grade"`.

# %% tags=["parameters"]
profile = "demo"  # @param ["demo", "class", "paper"]
pack = ""  # @param {type:"string"}
drive = False  # @param {type:"boolean"}
task = "figshare"  # @param {type:"string"}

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
from sklearn.base import BaseEstimator, clone
from sklearn.model_selection import ParameterGrid

import btlib
from btlib import plots
from btlib.course import drawings
from btlib.course.exercises import answer_or_solution, check
from btlib.course.lesson import Lesson

lesson = Lesson("03", profile)
settings = lesson.settings

# %% [markdown]
# ## First, lock the test patients away
#
# Choosing is a kind of learning. If test scores help to pick the winner, its test score is no longer fair. So we set a
# fifth of the patients aside before anything else. The search gets only the rest, the *development* set. It uses
# [cross-validation](../docs/glossary.md#cross-validation) by patient within that set, and we call the scores that it
# sees validation scores.

# %%
drawings.locked_search()

# %%
from btlib.evaluation import holdout

data = lesson.load(settings.search_size, task)
train, test = holdout(data, fraction=0.2)
development = data[train]
print(development)
print(f"Locked away: {len(test)} slices in {len(set(data.groups[test]))} groups.")

# %% [markdown]
# ## A search is a loop
#
# Each hyperparameter is an *axis* of the grid, and each combination of values is a *point*. With $K$
# [folds](../docs/glossary.md#fold), the search picks the point $h$ whose mean validation
# [accuracy](../docs/glossary.md#accuracy) is highest:
#
# $$h^* = \arg\max_h \; \frac{1}{K} \sum_{k=1}^{K} \text{accuracy}_k(h)$$
#
# Here is a whole search, for the [nearest neighbour](../docs/glossary.md#nearest-neighbour) rule of
# [notebook 1](01_data.ipynb). `clone` makes an untrained copy of a model. A name such as `thumbnails__size` is
# scikit-learn's way to say "the `size` of the step `thumbnails`".

# %%
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from btlib.features import Thumbnails

neighbour = Pipeline([("thumbnails", Thumbnails()), ("vote", KNeighborsClassifier())])
small_grid = {"thumbnails__size": [4, 16], "vote__n_neighbors": [1, 15]}
tried = []
for point in ParameterGrid(small_grid):
    result = btlib.evaluate(clone(neighbour).set_params(**point), development, n_folds=3)
    tried.append(point | {"accuracy": result.accuracy})
pd.DataFrame(tried).round(3)

# %% [markdown]
# ## Why two stages?
#
# Irmak varies five things about the *architecture*, which is the network's list of layers, and four things about
# training. The paper states the axes and their lengths, and we have filled in the values. The
# [profiles](../docs/glossary.md#profile) `demo` and `class` use only some of them. The two stages below explain each
# axis.

# %%
from btlib.course.profiles import settings_for

full = settings_for("paper")
architecture_grid, training_grid, n_folds = settings.architecture_grid, settings.training_grid, settings.search_folds
axes = {"full grid": full.architecture_grid | full.training_grid, "this run": architecture_grid | training_grid}
lesson.table("grids", pd.DataFrame(axes).map(lambda values: ", ".join(map(str, values))))

# %% [markdown]
# The number of points is the product of the axes' lengths, and each point takes one *fit*, or training run, for each
# fold.

# %%
architectures, trainings = len(ParameterGrid(full.architecture_grid)), len(ParameterGrid(full.training_grid))
print(f"Everything at once: {architectures:,} x {trainings} points x 5 folds = {architectures * trainings * 5:,} fits")
print(f"In two stages: ({architectures:,} + {trainings}) points x 5 folds = {(architectures + trainings) * 5:,} fits")

# %% [markdown]
# So the paper first searches the architecture with fixed training settings. Then it searches the training settings with
# the architecture fixed. That is far cheaper. It also assumes that the best architecture is best under any training
# settings, which may be untrue. A deep network can lose the first stage only because it learns slowly.
#
# ## Stage 1: the architecture
#
# This class builds a network from a point. A *block* is a [convolution](../docs/glossary.md#convolution), an
# [activation](../docs/glossary.md#activation) and a max [pool](../docs/glossary.md#pool). `dense_layers` includes the
# last layer, which gives the [logits](../docs/glossary.md#logit). The full grid also tries three relatives of the
# [ReLU](../docs/glossary.md#relu), which let small negative values through. `@dataclass` and `BaseEstimator` let a
# search set each field by its name, as in `network__blocks`.

# %%
from dataclasses import dataclass

from flax import nnx

from btlib.models import Conv, Dense, Flatten, MaxPool, Network


@dataclass
class Architecture(BaseEstimator):
    blocks: int = 2
    dense_layers: int = 2
    filters: int = 32
    kernel: int = 3
    activation: str = "relu"
    stride: int = 4

    def __call__(self, size, n_classes, rngs):
        activation = getattr(nnx, self.activation)
        first = [Conv(self.filters, self.kernel, self.stride, activation=activation), MaxPool()]
        later = [Conv(self.filters, self.kernel, padding=2, activation=activation), MaxPool()] * (self.blocks - 1)
        hidden = [Dense(128, activation)] * (self.dense_layers - 1)
        return Network([*first, *later, Flatten(), *hidden, Dense(n_classes, activation=None)], size, rngs)


# %% [markdown]
# (One of Irmak's networks in [notebook 2](02_cnn_design.ipynb) has six blocks, and this grid stops at four. So Irmak
# probably made some choices by hand.)
#
# `grid_search` is the loop that we wrote above. It also uses all the cores of your processor, and stores each point's
# scores as soon as it has them. We call those scores a *trial*. As Irmak does, we train by `"sgd"`, which is
# [gradient descent](../docs/glossary.md#gradient-descent) on [batches](../docs/glossary.md#batch), with momentum (see
# stage 2).

# %%
from btlib.search import grid_search

net = btlib.CNNClassifier(Architecture(stride=settings.search_stride), optimizer="sgd", learning_rate=0.005, epochs=10)
stage_1 = grid_search(net, architecture_grid, development, n_folds=n_folds)
stage_1

# %% [markdown]
# Here are the leaders. The *[standard error](../docs/glossary.md#standard-error)* is how much a score would typically
# move if we had drawn other patients. Compare it with the gaps between the rows.


# %%
def leaders(search, names):
    return search.trials.nlargest(5, "accuracy")[[*names, "accuracy", "standard error"]].reset_index(drop=True)


shape_axes = ["blocks", "dense_layers", "filters", "kernel", "activation"]
lesson.table("architecture_trials", stage_1.trials, data, show=False)
lesson.table("architecture_leaders", leaders(stage_1, shape_axes), data)

# %% [markdown]
# A gap that is smaller than the standard error may well be luck. Averages over many trials are steadier. Each square
# below shows two axes at once, averaged over the others. It shows whether the best value of one axis depends on the
# other. An axis with a single value gives a single row or column.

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
# Each step of `"sgd"` uses the [gradient](../docs/glossary.md#gradient) $g$ in this way:
#
# $$v \leftarrow \beta v + (g + \lambda w) \qquad\qquad w \leftarrow w - \eta\, v$$
#
# The `momentum` $\beta$ keeps a share of the last step $v$, as a ball keeps rolling downhill. `l2` is $\lambda$, which
# pulls every weight $w$ slightly towards zero, so that the network [overfits](../docs/glossary.md#overfit) less. $\eta$
# is the learning rate. A smaller batch means more steps in each [epoch](../docs/glossary.md#epoch).

# %%
stage_2 = grid_search(stage_1.best_model, training_grid, development, n_folds=n_folds)
training_axes = ["learning_rate", "momentum", "l2", "batch_size"]
lesson.table("training_trials", stage_2.trials, data, show=False)
lesson.table("training_leaders", leaders(stage_2, training_axes), data)

# %% [markdown]
# Stage 2's best score can be lower than stage 1's, because the training settings of stage 1 are not a point of this
# grid.
#
# Three of these axes have a similar effect. The distance that the weights move in an epoch grows roughly as
# `learning_rate / (1 - momentum) / batch_size`. So a change in one of them can make up for a change in another.

# %%
pairs = [("learning_rate", "momentum"), ("learning_rate", "batch_size"), ("learning_rate", "l2")]
lesson.figure("training_heat_maps", plots.heat_maps(stage_2.trials, pairs), data)
lesson.figure("training_effects", plots.effects(stage_2.trials, training_axes), data)

# %% [markdown]
# Wider grids contain points that cannot work. A kernel may be larger than the image. A learning rate may be so high
# that the [loss](../docs/glossary.md#loss) grows to infinity, which is called *diverging*. A long search must note
# these points and go on. Below, `{}` changes nothing. The second point needs a much larger image than its kernel,
# because every block uses that kernel on a smaller map.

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
# Every validation score is a point's true quality plus luck. The highest of many scores has usually had good luck, and
# luck does not repeat on new patients. This is the *winner's curse*: on average, the best validation score is too high.
#
# One test score cannot show that reliably. Its [interval](../docs/glossary.md#interval) is wide, and the final network
# had more patients to learn from, so it may well beat the validation score. But the trials give a clearer view. Pick
# the winner on one fold alone, and see how far it leads the average point there. Then see how much of its lead is left
# on the other folds.


# %%
def leads(search):
    scores = search.trials.filter(like="fold ").dropna()
    lead = 100 * (scores - scores.mean())  # some folds are easier than others, for every point
    winners = lead.idxmax()
    where_chosen = [lead.loc[point, fold] for fold, point in winners.items()]
    elsewhere = [lead.loc[point].drop(fold).mean() for fold, point in winners.items()]
    return {"on the fold that chose it": np.mean(where_chosen), "on the other folds": np.mean(elsewhere)}


# %% [markdown]
# The table shows leads in accuracy: 4 means, for example, 78 % against 74 %. The difference between its two columns is
# the luck. It is zero if the same grid point wins on every fold, which often happens in a grid as small as ours. The
# curse grows when many points are nearly equally good. The second column is what the choice was really worth, and it
# can even be negative.

# %%
curse = pd.DataFrame({"architecture": leads(stage_1), "training": leads(stage_2)}).T
lesson.table("winners_curse", curse.rename_axis("the winner's lead"), data)

# %% [markdown]
# ## Would a split by slice choose differently?
#
# The paper searches with folds drawn by [slice](../docs/glossary.md#slice). That raises every score, but a search only
# needs the *order* to be right. Does the [leak](../docs/glossary.md#leak) change the order? It might, since it rewards
# networks that are good at memorising patients.

# %%
leaky = grid_search(net, architecture_grid, development, split="slice", n_folds=n_folds)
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
ax.plot(*both.loc[stage_1.best.name], "C0o", markersize=16, fillstyle="none", label="winner by patient")
ax.plot(*both.loc[leaky.best.name], "C1D", markersize=9, label="winner by slice")
ax.set_xlabel("validation accuracy by patient (%)")
ax.set_ylabel(f"by slice (%), leak {describe_leak(*leaky.best[['leak', 'leak found']])}")
figure.legend(loc="outside upper center", ncols=3)
lesson.figure("slice_against_patient", figure, data)


# %% [markdown]
# ## Successive halving: stop training the losers early
#
# The search above is *exhaustive*: it trains bad points for as long as good ones. *Successive halving* trains every
# point briefly, and keeps the best few. It trains those again for longer, and so on. Despite the name, we keep a
# quarter in each round.
#
# **Build it.** Choose the points that go on. Return the positions of the best scores in the array `accuracies`. Keep
# the share `keep` of them, rounded up.


# %% tags=["exercise"]
def survivors(accuracies, keep):
    return ...


survivors = answer_or_solution(survivors)


# %% [markdown]
# Each round is a small grid search, over the points that are left.


# %%
def halve(net, points):
    alive, rounds = np.arange(len(points)), []
    for epochs in [1, 3, net.epochs]:
        grid = [{axis: [value] for axis, value in points[number].items()} for number in alive]
        trials = grid_search(clone(net).set_params(epochs=epochs), grid, development, n_folds=n_folds).trials
        rounds.append(trials.set_axis(alive).assign(epochs=epochs))
        alive = alive[survivors(trials["accuracy"].fillna(0).to_numpy(), 0.25)]
    return pd.concat(rounds)


exhaustive = {"architecture": stage_1, "training": stage_2}
halved = {name: halve(search.model, search.points) for name, search in exhaustive.items()}

# %% [markdown]
# Each line follows one point for as long as it survives. Scores after so few epochs vary a lot, so a line can fall.

# %%
figure, axes = plt.subplots(1, 2, figsize=(11, 4.5), sharey=True)
for ax, (name, trials) in zip(axes, halved.items(), strict=True):
    ax.plot(100 * trials.pivot(columns="epochs", values="accuracy").T, "C0o-", linewidth=1, alpha=0.5)
    line = ax.axhline(100 * exhaustive[name].best["accuracy"], color="C1", linestyle="--", label="exhaustive winner")
    ax.set(title=name, xlabel="epochs", ylabel="validation accuracy (%)", xticks=trials["epochs"].unique())
axes[0].legend(handles=[line], loc="lower right")
lesson.figure("halving", figure, data)


# %% [markdown]
# We count work in epochs of training. The table shows how much work halving needed, and how far its winner is behind
# the exhaustive winner. Less than one standard error is a small loss. A very small grid saves less, because the last
# round always trains at least one point in full.


# %%
def saving(trials, search):
    best = trials.loc[trials["epochs"] == net.epochs, "accuracy"].max()
    return {
        "exhaustive": search.best["accuracy"],
        "halving": best,
        "standard errors behind": (search.best["accuracy"] - best) / search.best["standard error"],
        "share of the work": trials["epochs"].sum() / (len(search.trials) * net.epochs),
    }


lesson.table("halving", pd.DataFrame({name: saving(halved[name], exhaustive[name]) for name in halved}).T, data)

# %% [markdown]
# Halving has a weakness. It prefers networks that learn quickly, and may drop a slow learner that would have won.
#
# ## The result of the search
#
# Here, finally, is the test score of stage 2's winner, beside its validation score. The first row is the score that a
# search by slice would have reported.

# %%
columns = ["accuracy", "standard error", "leak", "leak found"]
outcome = {
    "best validation score, by slice (stage 1)": leaky.best[columns],
    "best validation score, groups kept apart": stage_2.best[columns],
    "its score on the locked patients": [final.accuracy, final.standard_error, final.leak, final.leak_found],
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
    print("Stage 1 of this run:", count_fits(architecture_grid, n_folds), "fits")


# %% [markdown]
# **2.** Which points might be as good as the winner? `accuracies` is an array. Return the positions of those within
# `standard_error` of the best.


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
# 2. Is the best learning rate at the edge of the grid? If so, extend `training_grid["learning_rate"]` and run stage 2
#    again. Only the new points will be trained.
# 3. Set `task = "grade"`. Before you run it, predict the figure of scores by slice against scores by patient.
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
# The full search is too large for one machine. The [page on searching](../docs/search.md) shows how to run it on many.
#
# ## Further reading
#
# - scikit-learn's user guide, [Tuning hyper-parameters](https://scikit-learn.org/stable/modules/grid_search.html), with
#   random search and halving.
# - Its example of
#   [nested cross-validation](https://scikit-learn.org/stable/auto_examples/model_selection/plot_nested_cross_validation_iris.html),
#   which measures the winner's curse.

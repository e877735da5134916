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
# # 5. Classic features, and one class against another
#
# <!-- colab 05_classic_features_ovo -->
#
# A [CNN](../docs/glossary.md#cnn) learns its own description of an image. The older way is to compute a fixed
# description, a row of numbers called [features](../docs/glossary.md#feature), and give it to a small classifier.
# Shirzad, Kazemi, Saberi, Sepahdoost and Zeinalnezhad (2022) combine measures of texture with features from
# [networks](../docs/glossary.md#network) that were trained on photographs. Then they divide the problem of three
# classes into contests between two classes.
#
# **By the end you can**
#
# - build a co-occurrence matrix, and say what it measures;
# - put features, [PCA](../docs/glossary.md#pca) and a classifier in one [pipeline](../docs/glossary.md#pipeline), so
#   that nothing is learnt from test [slices](../docs/glossary.md#slice);
# - build a [one-versus-one](../docs/glossary.md#one-versus-one) vote, and break its ties;
# - find out which parts of a pipeline are useful.
#
# **You need** [notebook 1](01_data.ipynb) and [notebook 2](02_cnn_design.ipynb). **Run time:** about 13 minutes under
# `class`, [on two processor cores](../docs/performance.md). `demo` is quicker. Two
# [pretrained](../docs/glossary.md#pretrained) networks are downloaded on first use.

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
from btlib.evaluation import folds

# %% [markdown]
# The first figures use the first [fold](../docs/glossary.md#fold)'s training patients. They are test patients in the
# other folds. So we only look at the figures, and make no choice from them.

# %%
lesson = Lesson("05", profile)
settings = lesson.settings
data = lesson.load(settings.classic_size)
training = data[folds(data)[0][0]]
colours = plots.class_colours(data.classes)

# %% [markdown]
# ## Equalise the histogram
#
# The paper's first step replaces each pixel's value by its rank within the slice, scaled from 0 to 255. This is called
# *equalising*. Grey levels that many pixels share are spread apart. Any change of brightness that keeps the pixels in
# order is undone. The price is that faint noise in the air around the head is spread out too, and a small bright tumour
# stands out less.

# %%
from btlib.features import Equalise

equalised = Equalise().transform(training.images)
figure, axes = plt.subplots(1, 2, figsize=(8, 4.2))
for ax, picture, title in zip(axes, [training.images[0], equalised[0]], ["as loaded", "equalised"], strict=True):
    ax.imshow(picture, vmin=0, vmax=255)
    ax.set(title=title, xticks=[], yticks=[])
lesson.figure("equalised", figure, data)

# %% [markdown]
# ## Texture: which greys stand side by side?
#
# A histogram cannot tell stripes from patches. A *grey-level co-occurrence matrix* (GLCM) can. Its cell $C_{i,j}$
# counts how often a pixel of grey level $i$ has a neighbour of level $j$. We look at each pixel and the one to its
# right, and count the pair in both orders. Dividing by the total gives shares $P$, from which we compute features such
# as these two:
#
# $$P_{i,j} = \frac{C_{i,j}}{\sum C} \qquad \text{contrast} = \sum_{i,j} P_{i,j}\,(i - j)^2 \qquad \text{energy} = \sum_{i,j} P_{i,j}^2$$
#
# Here *contrast* measures how much neighbours differ. It has nothing to do with the
# [contrast agent](../docs/glossary.md#contrast-agent).

# %%
drawings.cooccurrence()


# %% [markdown]
# **Build it.** Return the matrix $C$, with `levels` rows and columns. `image` holds whole numbers from 0 to
# `levels - 1`.


# %% tags=["exercise"]
def cooccurrence(image, levels):
    return ...


cooccurrence = answer_or_solution(cooccurrence)


# %% [markdown]
# The two tiny images below have the same histogram. Smooth areas put their counts on the main diagonal, where $i = j$.
# Sudden changes put them far from it, which gives a high contrast. The energy is high when a few pairs are much more
# common than the rest.


# %%
def contrast_and_energy(image, levels):
    counts = cooccurrence(image, levels)
    shares, (i, j) = counts / counts.sum(), np.indices(counts.shape)
    return np.sum(shares * (i - j) ** 2), np.sum(shares**2)


patches = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3], [2, 2, 3, 3]])
stripes = np.array([[0, 3, 0, 3], [0, 3, 0, 3], [1, 2, 1, 2], [1, 2, 1, 2]])

# %%
figure, axes = plt.subplots(1, 4, figsize=(13, 3.7))
for left, right, name, image in [(*axes[:2], "patches", patches), (*axes[2:], "stripes", stripes)]:
    sns.heatmap(image, annot=True, cmap="gray", vmax=3.5, cbar=False, square=True, ax=left)
    sns.heatmap(cooccurrence(image, 4), annot=True, cmap="Purples", cbar=False, square=True, ax=right)
    left.set(title=name, xlabel="column", ylabel="row")
    right.set(title=f"its matrix: contrast {contrast_and_energy(image, 4)[0]:.2f}", xlabel="level j", ylabel="level i")
lesson.figure("cooccurrence", figure)

# %% [markdown]
# Are two such numbers enough to name a tumour? We compute them with 16 grey levels, on every second pixel to save time.
# Then we test a [logistic regression](../docs/glossary.md#logistic-regression) on them, by patient. It is a classifier
# with straight boundaries between the classes. A larger `alpha` keeps its weights smaller.

# %%
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import StandardScaler

from btlib.features import logistic_regression

two_features = [contrast_and_energy(image[::2, ::2] // 16, 16) for image in Equalise().transform(data.images)]
straight = make_pipeline(StandardScaler(), logistic_regression(alpha=1))
two_feature_score = cross_val_score(straight, two_features, data.labels, cv=folds(data)).mean()
largest_class = pd.Series(data.labels).value_counts(normalize=True).max()
print(f"Contrast and energy: {two_feature_score:.1%}. Always the largest class: {largest_class:.1%}.")

# %% [markdown]
# That is far from enough, so the paper uses more. `GLCMFeatures` counts neighbours in four directions (across, down and
# both diagonals), and computes 22 features. Among them, *entropy* is high when many pairs are equally common, and
# *correlation* is high when a pixel predicts its neighbour well. Each curve below is a smoothed histogram of one
# class's slices.

# %%
from btlib.features import GLCMFeatures

texture = pd.DataFrame(GLCMFeatures().transform(equalised), columns=GLCMFeatures().get_feature_names_out())
figure, axes = plt.subplots(1, 4, figsize=(13, 3.8))
for ax, feature in zip(axes, ["contrast", "energy", "entropy", "correlation"], strict=True):
    for name, values in texture[feature].groupby(training.labels):
        sns.kdeplot(values, color=colours[name], label=plots.literal(name), ax=ax)
axes[0].legend()
lesson.figure("texture_by_class", figure, data)

# %% [markdown]
# The classes overlap. These numbers describe the whole slice, of which the tumour is a small part. If
# [pituitary](../docs/glossary.md#pituitary) slices stand apart, that may only be because they cut through the base of
# the skull, which has many small structures.
#
# ## Borrowed features
#
# A network that was trained on [ImageNet](../docs/glossary.md#imagenet), a million everyday photographs, has learnt to
# detect edges, shapes and surfaces. We can keep it [frozen](../docs/glossary.md#frozen), pass a slice through it, and
# use its inner values as features. It has never seen our patients, so nothing [leaks](../docs/glossary.md#leak). Each
# image's features depend on that image alone, so it is safe to compute them once for all folds.
#
# The paper takes 4,096 inner values from the network AlexNet, and the 1,000 [logits](../docs/glossary.md#logit) of
# GoogLeNet. Their weights need a [conversion](../docs/pretrained.md), so we use two other networks instead. They are
# two [ResNets](../docs/glossary.md#resnet), or under `demo` a ResNet and the smaller MobileNet. We call the features
# from one source a *block*. There is one block of texture, and two *deep* blocks from the networks.

# %%
from btlib.features import DeepFeatures


def deep_block(name, imagenet):
    block = DeepFeatures(name, imagenet)  # imagenet=True takes the logits, and False the inner values
    block.transform(Equalise().transform(data.images))  # computed now, and kept on disk
    return block


blocks = {"GLCM": GLCMFeatures()}
for name, imagenet in settings.deep_blocks.items():
    with lesson.attempt(f"Shirzad with {name}"):
        blocks[name] = deep_block(name, imagenet)
list(blocks)

# %% [markdown]
# ## Fewer numbers, by PCA
#
# Hundreds or thousands of features are too many for a small classifier, and many of them say the same thing. *Principal
# component analysis* finds the direction $v_1$ along which the rows $x$ vary most. It then finds the best direction
# $v_2$ at right angles to that, and so on. A row's position along such a direction is a *component* $z_k$, and we keep
# only the first few:
#
# $$v_1 = \arg\max_{\lVert v \rVert = 1} \text{variance}(x \cdot v) \qquad\qquad z_k = (x - \bar{x}) \cdot v_k$$
#
# Here $x$ is one slice's row of features, and $\bar{x}$ is the mean row. $\lVert v \rVert = 1$ means that $v$ has
# length 1, and $x \cdot v$ is `x @ v`. In the drawing, each dot is a slice. Keeping only $z_1$ moves each dot along its
# grey line onto the line of the long arrow, and loses little.

# %%
drawings.pca()

# %% [markdown]
# We [standardise](../docs/glossary.md#standardise) each feature first. Otherwise the features with the largest units
# would decide everything.

# %%
from sklearn.decomposition import PCA


def reduced(name, block):
    components = min(10 if name == "GLCM" else 100, len(data) // 3)  # very few slices allow fewer
    return make_pipeline(block, StandardScaler(), PCA(components, random_state=0))


# %% [markdown]
# The paper keeps 10 components of the texture block and 100 of each deep one. How much of the variance is that?

# %%
figure, ax = plt.subplots()
for name, block in blocks.items():
    shares = reduced(name, block).fit(equalised)[-1].explained_variance_ratio_
    ax.plot(np.arange(1, len(shares) + 1), 100 * shares.cumsum(), label=name)
ax.set(xscale="log", xlabel="components kept", ylabel="variance kept (%)", ylim=(0, 102))
ax.legend()
lesson.figure("explained_variance", figure, data)


# %% [markdown]
# A few components hold nearly all of the texture block, so its 22 features mostly repeat each other.
#
# Unlike computing features, standardising them and PCA both *learn* from many slices. If we did them before the split,
# they would see the test patients. Inside a pipeline they learn again in each fold, from its training slices only.
# `FeatureUnion` puts the blocks side by side.


# %%
def pipeline(classifier, blocks):
    union = FeatureUnion([(name, reduced(name, block)) for name, block in blocks.items()])
    return make_pipeline(Equalise(), union, classifier)


# %% [markdown]
# ## One versus one
#
# Some classifiers can only separate two classes. One-versus-one trains one for each pair, on the slices of those two
# classes alone. We call it that pair's *contest*. Its *margin* $m$ runs from -1 (sure of the pair's first class) to +1
# (sure of its second). A new slice enters every contest, and the class with the most wins is the answer:
#
# $$\text{answer} = \arg\max_c \; (\text{number of contests that } c \text{ wins})$$

# %%
drawings.one_versus_one()

# %% [markdown]
# To see the contests, we keep just two texture features. (*Cluster shade* says whether the grey levels lean towards
# dark or bright.)

# %%
from btlib.features import OneVersusOne

plane = StandardScaler().fit_transform(texture[["entropy", "cluster shade"]])
contests = OneVersusOne(logistic_regression(alpha=1)).fit(plane, training.labels)
xs, ys = np.meshgrid(*[np.linspace(-3.5, 3.5, 400)] * 2)
margins = contests.margins(np.column_stack([xs.ravel(), ys.ravel()]))

# %% [markdown]
# Below, each dot is a slice, and the background shows the contest's answer. The boundary is where the margin is 0. Two
# features are too few to separate the classes well.

# %%
figure, axes = plots.panels(min(3, len(margins)), 3, 4.3, 4.6, sharey=True)
for ax, (pair, margin) in zip(axes, margins.items(), strict=False):
    ax.contourf(xs, ys, margin.reshape(xs.shape), [-1, 0, 1], colors=[colours[name] for name in pair], alpha=0.15)
    for name in pair:
        ax.scatter(*plane[training.labels == name].T, s=6, color=colours[name], label=plots.literal(name))
    ax.set(xlim=(-3.5, 3.5), ylim=(-3.5, 3.5), xlabel="entropy (standardised)")
    ax.legend(markerscale=3, frameon=True)
axes[0].set_ylabel("cluster shade (standardised)")
lesson.figure("boundaries", figure, data)


# %% [markdown]
# The contests can go round in a circle, as in the game of rock, paper and scissors. Then each class wins once. We break
# such a tie by adding up each class's margins. A margin counts as plus for the second class of its pair, and as minus
# for the first.
#
# **Build it.** `margins` is a dict for one slice, such as `{("a", "b"): 0.6, ("a", "c"): -0.2, ("b", "c"): -0.9}`.
# Return the class with the most wins. Among classes with equally many, return the one with the largest sum of margins.


# %% tags=["exercise"]
def vote(margins):
    return ...


vote = answer_or_solution(vote)

# %% [markdown]
# Your vote now classifies the slices of the figure. `OneVersusOne` does the same for many slices at once, so we use it
# from here on.

# %%
answers = np.array([vote(row) for row in pd.DataFrame(contests.margins(plane)).to_dict("records")])
print(f"Right on these training slices: {np.mean(answers == training.labels):.1%}")
print(f"The same answer as OneVersusOne: {np.mean(answers == contests.predict(plane)):.1%}")

# %% [markdown]
# ## Seven learners
#
# A *learner* is a kind of classifier. Our copy of the paper ends before it names its learners or gives a result, so
# these are our choice.
#
# | Learner | How it separates two classes |
# |---|---|
# | Decision tree | a sequence of yes-or-no questions about single features |
# | k-NN (k [nearest neighbours](../docs/glossary.md#nearest-neighbour)) | the majority among the five nearest training rows |
# | LDA (linear discriminant analysis) | two bell-shaped clouds of the same shape |
# | Logistic regression | the flat boundary that makes the [labels](../docs/glossary.md#label) most probable |
# | Naive Bayes | two clouds, with the features taken as independent |
# | Linear [SVM](../docs/glossary.md#svm) (support vector machine) | the flat boundary with the widest gap on either side |
# | RBF (radial basis function) SVM | the same idea, with a boundary that may curve |

# %%
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

learners = {
    "decision tree": DecisionTreeClassifier(random_state=0),
    "k-NN": KNeighborsClassifier(5),
    "LDA": LinearDiscriminantAnalysis(),
    "logistic regression": LogisticRegression(solver="newton-cholesky", random_state=0),
    "naive Bayes": GaussianNB(),
    "linear SVM": LinearSVC(C=0.01, dual=False, random_state=0),
    "RBF SVM": SVC(random_state=0),
}

# %% [markdown]
# Two more classifiers use all seven learners. In the first, the seven vote in each contest. In the second, which is the
# paper's idea, each pair of classes gets the learner that suits it best. That choice is made by an *inner*
# [cross-validation](../docs/glossary.md#cross-validation), by patient, within each fold's training slices.

# %%
classifiers = {name: OneVersusOne(learner) for name, learner in learners.items()}
classifiers["vote of all seven"] = OneVersusOne(learners, combine="vote")
classifiers["best for each pair"] = OneVersusOne(learners, combine="best")

# %% [markdown]
# The paper's [protocol](../docs/glossary.md#protocol) draws 300 slices of each class, and divides them into ten folds
# by slice (`demo` uses three). The fair protocol uses every slice, and our usual five folds by patient.

# %%
shuffled = pd.Series(data.labels).sample(frac=1, random_state=0)
sample = data[np.sort(shuffled.groupby(shuffled).head(300).index)]
paper_folds, ablation_folds = settings.classic_folds
paper_folds = min(paper_folds, data.counts()["slices"].min())

# %% [markdown]
# Every classifier runs under both protocols. The figure shows the fair one.

# %% tags=["long"]
published, fair = {}, {}
for name, classifier in classifiers.items():
    published[name] = btlib.evaluate(pipeline(classifier, blocks), sample, "slice", n_folds=paper_folds)
    fair[name] = btlib.evaluate(pipeline(classifier, blocks), data)
lesson.figure("learners", plots.accuracies(fair), data)

# %% [markdown]
# The paper's protocol trains on fewer slices, which lowers its scores, and leaks, which raises them. The two effects
# pull in opposite directions, so the gap between `by patient` and `paper's protocol` is not the size of the leak.

# %% tags=["long"]
table = btlib.compare(fair)[["accuracy", "low", "high", "AUC", "leak", "leak found"]]
table["paper's protocol"] = [result.accuracy for result in published.values()]
table["its leak"] = [result.leak for result in published.values()]
table["its leak found"] = [result.leak_found for result in published.values()]
lesson.table("learners", table.rename(columns={"accuracy": "by patient"}), data)

# %% [markdown]
# To report the best row of such a table would be to choose on the test folds, which makes the winner look too good
# ([notebook 3](03_grid_search.ipynb)). So we decided in advance to go on with "best for each pair", which makes its
# choices without the test folds.
#
# ## PCA before the split
#
# The paper does one more thing differently. It fits PCA to all of its slices, and only then draws the folds. So the
# components have seen the test slices, though not their labels. To copy that, we fit the steps once.
# `FrozenEstimator` then keeps them from learning again in each fold.

# %%
from sklearn.frozen import FrozenEstimator


def pca_before_the_split(classifier, blocks):
    steps = pipeline("passthrough", blocks).fit(sample.images)
    return make_pipeline(FrozenEstimator(steps), classifier)


# %% [markdown]
# We run both versions on the paper's sample and folds. `gap` is how far a row is behind the better one, and `gap low`
# and `gap high` are the ends of its [interval](../docs/glossary.md#interval).

# %%
orders = {"PCA before the split": pca_before_the_split, "PCA inside each fold": pipeline}
compared = {
    name: btlib.evaluate(make(classifiers["best for each pair"], blocks), sample, "slice", n_folds=paper_folds)
    for name, make in orders.items()
}
lesson.table("pca", btlib.compare(compared)[["accuracy", "gap", "gap low", "gap high", "leak", "leak found"]], data)

# %% [markdown]
# Not every leak is large. On real scans, this one is worth much less than the leak between a patient's slices. PCA
# never sees a label, and a few more slices change its directions only a little. But only a measurement can show that. A
# step that uses the labels, such as picking the best features, can gain far more in this way. The first row's leak is
# "unknown", because `btlib` cannot tell which slices the frozen steps have seen.
#
# Did "best for each pair" make the same choices in each of the paper's folds?

# %% tags=["long"]
models = compared["PCA before the split"].models
choices = [{" v ".join(pair): next(iter(chosen)) for pair, chosen in model[-1].pairs_.items()} for model in models]
lesson.table("choices", pd.DataFrame(choices, pd.RangeIndex(1, len(models) + 1, name="fold")), data)

# %% [markdown]
# Where the choice changes from fold to fold, the learners are too close to tell apart.
#
# ## Which parts matter?
#
# An [ablation](../docs/glossary.md#ablation) removes one part at a time. We try each block alone, and everything but
# that block, with the RBF SVM as a quick classifier. `demo` uses two folds for these.

# %% tags=["long"]
subsets = {"all blocks": blocks} | {f"only {name}": {name: block} for name, block in blocks.items()}
if len(blocks) > 1:
    subsets |= {f"without {name}": {other: blocks[other] for other in blocks if other != name} for name in blocks}
ablation = {
    name: btlib.evaluate(pipeline(classifiers["RBF SVM"], chosen), data, n_folds=ablation_folds)
    for name, chosen in subsets.items()
}
lesson.figure("blocks", plots.accuracies(ablation), data)
lesson.table("blocks", btlib.compare(ablation)[["accuracy", "low", "high"]], data)

# %% [markdown]
# On real scans, the borrowed features do most of the work. Texture alone is clearly weaker. Leaving it out changes
# little, partly because it gives only 10 of the 210 components.
#
# Do the contests matter? *One-versus-rest* trains one classifier for each class, against all the others together. Five
# of our learners can also handle several classes *directly*. The two SVMs cannot, so their last cells are empty.

# %% tags=["long"]
import warnings

from sklearn.multiclass import OneVsRestClassifier

# Colab's scikit-learn divides 0 by 0 where no tree claims a slice. The predicted class is unaffected.
warnings.filterwarnings("ignore", "Fold .*invalid value encountered in divide")
strategies = {name: {} for name in learners}
for name, learner in learners.items():
    ways = {"one-versus-one": classifiers[name], "one-versus-rest": OneVsRestClassifier(learner)}
    if "SVM" not in name:
        ways["direct"] = learner
    for way, model in ways.items():
        strategies[name][way] = btlib.evaluate(pipeline(model, blocks), data, n_folds=ablation_folds).accuracy
lesson.table("strategies", pd.DataFrame(strategies).T, data)


# %% [markdown]
# Compare the differences along a row with those down a column. For most learners, the way of combining classes matters
# less than the choice of learner.
#
# Finally we keep the scores for the comparison in [notebook 6](06_comparison.ipynb). We also try the paper's own two
# networks. If their weights are not here, a line says "not run", and nothing else depends on them.


# %%
def score_in_full(name, blocks):
    best = classifiers["best for each pair"]
    model = pipeline(best, blocks)
    stages = {
        "as published": btlib.evaluate(pca_before_the_split(best, blocks), sample, "slice", n_folds=paper_folds),
        "fresh by slice": btlib.evaluate(model, data, "slice"),
        "by patient": btlib.evaluate(model, data),
    }
    lesson.record(name, stages, data)
    print(name, stages["fresh by slice"], stages["by patient"], sep="\n")


score_in_full(f"Shirzad on {' + '.join(list(blocks)[1:]) or 'GLCM alone'}", blocks)
with lesson.attempt("Shirzad"):
    original = {"alexnet": deep_block("alexnet", False), "googlenet": deep_block("googlenet", True)}
    score_in_full("Shirzad", {"GLCM": GLCMFeatures()} | original)

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** *Homogeneity* is the mean of 1 / (1 + |i - j|) over all pairs of neighbours. Compute it from a co-occurrence
# matrix, in which `counts[i, j]` pairs have the levels i and j.


# %% tags=["exercise"]
def homogeneity(counts):
    return ...


if check(homogeneity):
    for name, image in {"patches": patches, "stripes": stripes}.items():
        print(f"{name}: {homogeneity(cooccurrence(image, 4)):.2f}")


# %% [markdown]
# **2.** Do what `StandardScaler` does inside a pipeline: return the test rows with each feature standardised, and leak
# nothing. Both arrays have a row for each slice and a column for each feature.


# %% tags=["exercise"]
def scale_fairly(train_rows, test_rows):
    return ...


if check(scale_fairly):
    first, second = np.array_split(texture[["contrast", "entropy"]].to_numpy(), 2)
    print("The scaled test rows need not average 0:", scale_fairly(first, second).mean(axis=0).round(2))


# %% [markdown]
# **3.** How many contests does one-versus-one hold among `n_classes` classes?


# %% tags=["exercise"]
def contests_needed(n_classes):
    return ...


if check(contests_needed):
    print(f"Here: {contests_needed(len(data.classes))}. For ImageNet: {contests_needed(1000):,}.")


# %% [markdown]
# ### Questions
#
# Answer each before you open it.
#
# <details><summary>Why may the deep features be computed before the split, when PCA may not?</summary>
#
# Each slice's features depend on that slice alone. PCA learns its directions from many slices.
#
# </details>
#
# <details><summary>A pituitary slice enters the contest of glioma against meningioma. Does that spoil the vote?</summary>
#
# No. It gives one of them a meaningless win, but pituitary can still take both of its own contests.
#
# </details>
#
# <details><summary>Why does "best for each pair" need folds of its own?</summary>
#
# Choosing a learner is learning. On the outer test fold it would be choosing by the answers.
#
# </details>
#
# ### Experiments
#
# 1. Count `cooccurrence(stripes.T, 4)` on paper, then check it. Why does `GLCMFeatures` add up four directions?
# 2. Take `Equalise()` out of the pipeline. Does it help?
# 3. Compute the texture features on the tumour alone, by zeroing everything outside `data.masks`. Whatever the score,
#    why could a hospital not use this model as it stands?

# %% [markdown]
# ## Summary
#
# - Once fixed features are computed, a small classifier trains on them in seconds, and makes a strong
#   [baseline](../docs/glossary.md#baseline).
# - A step that looks at one image may run before the split. A step that learns from many belongs inside the pipeline.
# - One-versus-one turns a two-class learner into a vote. Choosing a learner for each pair needs its own inner folds.
# - Do an ablation before you praise a part. Here the pretrained features matter much more than texture or the voting
#   scheme.
#
# ## Further reading
#
# - scikit-image's example of
#   [GLCM texture features](https://scikit-image.org/docs/stable/auto_examples/features_detection/plot_glcm.html).
# - scikit-learn's user guide, [Multiclass algorithms](https://scikit-learn.org/stable/modules/multiclass.html).

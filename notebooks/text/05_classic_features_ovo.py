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
# # 5. Classic features, and one class against another
#
# <!-- colab 05_classic_features_ovo -->
#
# A CNN learns its own description of an image. The older way is to compute a fixed description, a row of numbers
# called *features*, and hand it to a small classifier. Shirzad, Kazemi, Saberi, Sepahdoost and Zeinalnezhad (2022)
# combine texture statistics with features borrowed from networks that were trained on photographs. Then they divide
# the three-class problem into contests between two classes.
#
# **By the end you can**
#
# - build a co-occurrence matrix by hand, and say what its statistics measure;
# - put feature extraction, PCA and a classifier in one pipeline, so that nothing is fitted on test slices;
# - explain a one-versus-one vote, and how a tie is broken;
# - find out which parts of a pipeline earn their place.
#
# **You need** notebooks 1 and 2. **Run time** on two CPU cores: about a minute under `demo`, and up to 15 minutes
# under `class`. Two pretrained networks are downloaded on first use.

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
from btlib.evaluation import folds

# %% [markdown]
# The first few figures use the first fold's training patients. We only look, and base no choice on them, since the
# other folds test on those patients.

# %%
lesson = Lesson("05", profile)
settings = lesson.settings
data = lesson.load(settings.classic_size)
training = data[folds(data)[0][0]]
colours = plots.class_colours(data.classes)

# %% [markdown]
# ## Equalise the histogram
#
# The pipeline begins by replacing each pixel's value with its rank within the slice, scaled from 0 to 255. Grey levels
# that many pixels share are spread apart, and any change of brightness that keeps the pixels in order is undone. The
# price is that faint noise in the air around the head is spread out too, and a small bright tumour stands out less.

# %%
from btlib.features import Equalise

equalised = Equalise().transform(training.images)
figure, axes = plt.subplots(1, 2, figsize=(8, 4.2))
for ax, picture, title in zip(axes, [training.images[0], equalised[0]], ["as loaded", "equalised"], strict=True):
    ax.imshow(picture, vmin=0, vmax=255)
    ax.set(title=title, xticks=[], yticks=[])
lesson.figure("equalised", figure, data)

# %% [markdown]
# ## Texture: who stands next to whom?
#
# A histogram cannot tell stripes from blobs. A *grey-level co-occurrence matrix* (GLCM) can: its cell (i, j) counts how
# often a pixel of level i has a neighbour of level j. Here we count each pixel and the one to its right, in both orders.


# %%
def cooccurrence(image, levels):
    counts = np.zeros((levels, levels), int)
    for left, right in zip(image[:, :-1].ravel(), image[:, 1:].ravel(), strict=True):
        counts[left, right] += 1
    return counts + counts.T


blobs = np.array([[0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3], [2, 2, 3, 3]])
stripes = np.array([[0, 3, 0, 3], [0, 3, 0, 3], [1, 2, 1, 2], [1, 2, 1, 2]])

# %% [markdown]
# These two tiny images have the same histogram. Smooth areas put their counts on the main diagonal, where i = j, and
# abrupt changes put them far from it. *Contrast* measures that: it is the mean of (i - j) squared over all neighbours.

# %%
figure, axes = plt.subplots(1, 4, figsize=(13, 3.7))
for (left, right), (name, image) in zip(axes.reshape(2, 2), {"blobs": blobs, "stripes": stripes}.items(), strict=True):
    counts = cooccurrence(image, levels=4)
    i, j = np.indices(counts.shape)
    contrast = np.average((i - j) ** 2, weights=counts)
    sns.heatmap(image, annot=True, cmap="gray", vmax=3.5, cbar=False, square=True, ax=left)
    sns.heatmap(counts, annot=True, cmap="Purples", cbar=False, square=True, ax=right)
    left.set(title=name, xlabel="column", ylabel="row")
    right.set(title=f"its matrix: contrast {contrast:.2f}", xlabel="level j", ylabel="level i")
lesson.figure("cooccurrence", figure)

# %% [markdown]
# `GLCMFeatures` does the same with 16 levels and four directions (across, down and both diagonals), and computes the 22
# statistics that are customary. Among them, *energy* is high when a few pairs dominate, *entropy* when many pairs are
# equally common, and *correlation* when a pixel predicts its neighbour well. Each curve below is a smoothed histogram
# of one class's slices.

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
# Gliomas and meningiomas overlap heavily. These numbers describe the whole slice, of which the tumour is a small part.
# If pituitary slices stand apart, that may only be because they cut through the busy base of the skull.
#
# ## Borrowed features
#
# A network trained on ImageNet, a million photographs of everyday things, has learnt to detect edges, shapes and
# surfaces. We can keep it *frozen*, pass a slice through it, and use its inner values as features. It has never seen our
# patients, so nothing leaks.
#
# The paper uses two such *pretrained* networks: it takes 4,096 inner values from AlexNet, and the 1,000 ImageNet class
# scores of GoogLeNet. Their weights need a one-time conversion, so two other networks, of the ResNet or MobileNet
# families, stand in for them. That makes a different model, which we record under its own name. We call each source's
# features a *block*: one block of texture, and two *deep* blocks from the networks.

# %%
from btlib.features import DeepFeatures
from btlib.models.pretrained import WeightsUnavailable


def available(networks):
    blocks = {"GLCM": GLCMFeatures()}
    for name, imagenet in networks.items():
        try:
            DeepFeatures(name, imagenet).transform(Equalise().transform(data.images))
            blocks[name] = DeepFeatures(name, imagenet)
        except WeightsUnavailable as cause:
            lesson.not_run(f"Shirzad with {name}", cause)
    return blocks


# %% [markdown]
# Each image's features depend on that image alone, so it is safe to compute them once for all folds. They are kept on
# disk.

# %%
blocks = available(settings.deep_blocks)
list(blocks)

# %% [markdown]
# ## Fewer numbers, by PCA
#
# Thousands of features are too many for a small classifier, and many say the same thing. *Principal component analysis*
# (PCA) finds the directions along which the rows vary most, and keeps the first few, called *components*. We
# standardise each feature first, or those with the largest units would decide everything.

# %%
from sklearn.decomposition import PCA
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import StandardScaler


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
# A handful of components holds nearly all of the texture block: its 22 statistics are largely repeats.
#
# Unlike feature extraction, scaling and PCA *learn* from many slices. Fitted before the split, they would see the test
# patients. Inside a *pipeline* they are fitted anew on each fold's training slices.


# %%
def pipeline(classifier, blocks):
    union = FeatureUnion([(name, reduced(name, block)) for name, block in blocks.items()])
    return make_pipeline(Equalise(), union, classifier)


# %% [markdown]
# ## One versus one
#
# Some classifiers can only separate two classes. *One-versus-one* trains one for each pair, on the slices of those two
# classes alone. To see it, we keep just two texture features and use *logistic regression*, which draws a straight line.
# (*Cluster shade* says whether the grey levels are skewed towards dark or bright.)

# %%
from sklearn.linear_model import LogisticRegression

from btlib.features import OneVersusOne

plane = StandardScaler().fit_transform(texture[["entropy", "cluster shade"]])
contests = OneVersusOne(LogisticRegression()).fit(plane, training.labels)
xs, ys = np.meshgrid(*[np.linspace(-3.5, 3.5, 400)] * 2)
margins = contests.margins(np.column_stack([xs.ravel(), ys.ravel()]))

# %% [markdown]
# Each pair's classifier is a *contest*. Its *margin* runs from -1, sure of the pair's first class, to +1, sure of its
# second. The boundary is where it is 0. Below, each dot is a slice, and the background shows the contest's answer. Two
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
# A new slice enters every contest, even the one between two classes that it does not belong to. Each contest awards
# one win, and the class with most wins is the answer.


# %%
def vote(margins):
    wins, sums = dict.fromkeys(data.classes, 0), dict.fromkeys(data.classes, 0.0)
    for (first, second), margin in margins.items():
        wins[first], wins[second] = wins[first] + (margin <= 0), wins[second] + (margin > 0)
        sums[first], sums[second] = sums[first] - margin, sums[second] + margin
    return pd.DataFrame(wins), pd.DataFrame(sums)


# %% [markdown]
# The contests can go round in a circle, like rock, paper and scissors, so that each class wins once. With straight
# lines that happens only in the triangle which they enclose. *Decision trees*, which ask a series of yes-or-no
# questions, have ragged boundaries that can tie in many places, so we use those to find an example. A tie is broken by
# adding up each class's margins: a clear win and a narrow loss beat the reverse.

# %%
from sklearn.tree import DecisionTreeClassifier

points = np.column_stack([xs.ravel(), ys.ravel()])[::7]
trees = OneVersusOne(DecisionTreeClassifier(min_samples_leaf=15, random_state=0)).fit(plane, training.labels)
wins, sums = vote(trees.margins(points))
tied = wins.eq(wins.max(axis=1), axis=0).sum(axis=1) > 1
print(f"{tied.mean():.1%} of the plane is tied.")
if tied.any():
    at = sums[tied].max(axis=1).idxmax()
    print(pd.DataFrame({"wins": wins.loc[at], "summed margins": sums.loc[at].round(2)}))
    print("The answer:", trees.predict(points[[at]])[0])

# %% [markdown]
# ## Seven learners
#
# A *learner* is a kind of classifier. Our copy of the paper ends before it names its learners or gives a result, so
# these are our choice.
#
# | Learner | How it separates two classes |
# |---|---|
# | Decision tree | a sequence of yes-or-no questions about single features |
# | k-NN (k nearest neighbours) | the majority among the five nearest training rows |
# | LDA (linear discriminant analysis) | two bell-shaped clouds of the same shape |
# | Logistic regression | the flat boundary that makes the labels most probable |
# | Naive Bayes | two clouds, with the features taken as independent |
# | Linear SVM (support vector machine) | the flat boundary with the widest gap on either side |
# | RBF (radial basis function) SVM | the same idea, with a boundary that may curve |

# %%
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC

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
# Two more entries use all seven. In one they vote in each contest. In the other, which is the paper's idea, each pair of
# classes gets the learner that suits it best. That choice is made by an *inner* cross-validation, by patient, within
# each fold's training slices.

# %%
classifiers = {name: OneVersusOne(learner) for name, learner in learners.items()}
classifiers["vote of all seven"] = OneVersusOne(learners, combine="vote")
classifiers["best for each pair"] = OneVersusOne(learners, combine="best")

# %% [markdown]
# The paper draws 300 slices of each class and deals them into ten folds by slice (`demo` uses three). The fair protocol
# uses every slice and our usual five patient folds.

# %%
shuffled = pd.Series(data.labels).sample(frac=1, random_state=0)
sample = data[np.sort(shuffled.groupby(shuffled).head(300).index)]
paper_folds, ablation_folds = settings.classic_folds
paper_folds = min(paper_folds, data.counts()["slices"].min())

# %% [markdown]
# Every entry runs under both protocols. The figure shows the fair one.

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
# Reporting the best row of such a table would be choosing on the test folds, which flatters the winner (notebook 3).
# The entry that we carry forward was fixed in advance: "best for each pair", which makes its choices without them. Does
# it choose consistently?

# %% tags=["long"]
models = fair["best for each pair"].models
choices = [{" v ".join(pair): next(iter(chosen)) for pair, chosen in model[-1].pairs_.items()} for model in models]
lesson.table("choices", pd.DataFrame(choices, pd.RangeIndex(1, len(models) + 1, name="fold")), data)

# %% [markdown]
# Where the choice changes from fold to fold, the learners are too close to tell apart.
#
# ## Which parts matter?
#
# An *ablation* removes one part at a time. We try each block alone, and everything but that block, with the RBF SVM as a
# quick classifier. `demo` uses two folds for these.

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
# The borrowed features do the work: texture alone is clearly weaker, and leaving it out changes little. That is partly by
# construction, since ten components count for little beside two hundred.
#
# And the contests? *One-versus-rest* trains one classifier for each class, against all the others together. Five of our
# learners can also handle several classes *directly*. The two SVMs cannot, so their last cells are empty.

# %% tags=["long"]
import warnings

from sklearn.multiclass import OneVsRestClassifier

# Colab's scikit-learn divides 0 by 0 where no tree claims a slice. The predicted class is unaffected.
warnings.filterwarnings("ignore", "Fold .*invalid value encountered in divide")
strategies = {}
for name, learner in learners.items():
    ways = {"one-versus-one": classifiers[name], "one-versus-rest": OneVsRestClassifier(learner)}
    ways |= {} if "SVM" in name else {"direct": learner}
    results = {
        way: btlib.evaluate(pipeline(model, blocks), data, n_folds=ablation_folds) for way, model in ways.items()
    }
    strategies[name] = {way: result.accuracy for way, result in results.items()}
lesson.table("strategies", pd.DataFrame(strategies).T, data)

# %% [markdown]
# Compare the differences along a row with those down a column. For most learners the strategy matters far less than
# the choice of learner.
#
# Finally we keep the pipeline's scores for the comparison in notebook 6, and do the same with the paper's own two
# networks if their weights are here. If not, two lines say "not run", and nothing else depends on them.

# %%
original = available({"alexnet": False, "googlenet": True})
for chosen in [blocks, original] if len(original) == 3 else [blocks]:
    model = pipeline(classifiers["best for each pair"], chosen)
    stages = {
        "as published": btlib.evaluate(model, sample, "slice", n_folds=paper_folds),
        "fresh by slice": btlib.evaluate(model, data, "slice"),
        "by patient": btlib.evaluate(model, data),
    }
    name = "Shirzad" if chosen is original else f"Shirzad on {' + '.join(list(chosen)[1:]) or 'GLCM alone'}"
    lesson.record(name, stages, data)
    print(name, stages["fresh by slice"], stages["by patient"], sep="\n")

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
    for name, image in {"blobs": blobs, "stripes": stripes}.items():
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
# No. It hands one of them a meaningless win, but pituitary can still take both of its own contests.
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
# 2. Take `Equalise()` out of the pipeline. Does it earn its place?
# 3. Compute the texture features on the tumour alone, by zeroing everything outside `data.masks`. Whatever the score,
#    why could a hospital not use this model as it stands?

# %% [markdown]
# ## Summary
#
# - Once fixed features are computed, a small classifier trains on them in seconds, and makes a strong baseline.
# - A step that looks at one image may run before the split. A step that learns from many belongs inside the pipeline.
# - One-versus-one turns a two-class learner into a vote. Choosing a learner for each pair needs its own inner folds.
# - Ablate before you give credit: here the pretrained features matter much more than texture or the voting scheme.
#
# ## Further reading
#
# - scikit-image's example of [GLCM texture
#   features](https://scikit-image.org/docs/stable/auto_examples/features_detection/plot_glcm.html).
# - scikit-learn's user guide, [Multiclass algorithms](https://scikit-learn.org/stable/modules/multiclass.html).

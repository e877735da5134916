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
# # 1. The data, and a score too good to be true
#
# <!-- colab 01_data -->
#
# Papers that classify brain tumours from magnetic resonance imaging (MRI) often report about 98 % accuracy. Each
# *trains* a *model*, a rule learnt from labelled pictures, and *tests* it on other pictures. Before we rebuild any of
# them, we look at the pictures they learn from, and try a method so simple that it ought to fail.
#
# **By the end you can**
#
# - describe the three tumours, and point to each in a slice;
# - explain each preprocessing step between a scanner's file and a model's input;
# - split data by patient, and show by experiment why splitting by slice misleads.
#
# **You need** NumPy, and no knowledge of MRI. **Run time:** about a minute on two CPU cores, plus a download of
# 880 MB the first time you use real scans.
#
# This course is teaching material. It is no medical device, and nothing in it may guide anyone's care.

# %% [markdown]
# The *profile* decides the data and the amount of work. `"demo"` uses computer-drawn heads, called phantoms, and
# needs no download. `"class"` uses every real slice. `"paper"` does too, and trains at the papers' full sizes.
#
# Every notebook starts with these two cells. In Colab, Google's notebook service, they install the course's library,
# `btlib`, from the address in `source`, or from a zip of the course or a wheel (a `.whl` file) that you have uploaded.
# If your lecturer gave you a `pack`, paste its address: it holds the scans and the finished training. `drive` keeps
# your downloads and finished work on Google Drive, since Colab forgets its files.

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

# %% [markdown]
# `lesson` holds the profile's settings, loads its data, and saves our figures and tables. Under `demo` it follows each
# table of results with the *committed run*: the same table from real scans, which comes with the course.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import btlib
from btlib import plots
from btlib.course.exercises import check
from btlib.course.lesson import Lesson
from btlib.course.widgets import explore

lesson = Lesson("01", profile)

# %% [markdown]
# ## Three tumours
#
# The real scans are Jun Cheng's collection on Figshare (doi 10.6084/m9.figshare.1512427, CC BY 4.0), so we call them
# "Figshare". An MRI scanner images the head as a stack of thin *slices*. Each slice here shows a tumour and comes with
# a *label* (its *class*, the kind of tumour), an ID for its patient, and a *mask*: an image that is true inside the
# tumour and false elsewhere.

# %%
data = lesson.load(size=lesson.settings.viewing_size)
print(data)
print("images:", data.images.shape, data.images.dtype)

# %% [markdown]
# The scans are *contrast-enhanced T1* images. T1 is one of the scanner's settings, in which fat is bright, brain is
# grey, and fluid, bone and air are dark. Before the scan the patient is injected with a contrast agent. Healthy brain
# keeps the agent inside its blood vessels, while many tumours let it seep out, and so turn bright. Radiologists say
# that they *enhance*.
#
# | Tumour | Grows from | Where to look | Typical appearance |
# |---|---|---|---|
# | **Glioma** | the brain's supporting cells | inside the brain | blurred edge; dark, patchy, or a bright ring around a dark core |
# | **Meningioma** | the membranes that wrap the brain | against the skull, or on the folds between parts of the brain | sharp edge, evenly bright |
# | **Pituitary tumour** | a hormone gland under the brain | on the midline, behind the eyes | rounded, often bright |
#
# Each row below is one class, with the masks drawn as outlines.

# %%
lesson.figure("classes", plots.gallery(data), data)

# %% [markdown]
# *Where* a tumour lies says as much as how it looks. Keep that in mind: a model may learn to recognise the part of
# the head that was imaged, and never look at the tumour at all.
#
# ## Three planes
#
# A head can be sliced in three directions, and the collection mixes them without saying which is which.
#
# - **Axial** slices are horizontal. You see an oval, sometimes with both eyes.
# - **Coronal** slices are parallel to the face. You see both halves of the brain, with the neck or jaw below.
# - **Sagittal** slices show the head in profile.
#
# Here are all the slices of one patient. Try to name each plane.

# %%
names, slices_each = np.unique(data.groups, return_counts=True)
one_patient = data[data.groups == names[np.argmin(abs(slices_each - 12))]]
titles = [f"slice {number + 1}" for number in range(len(one_patient))]
lesson.figure("one_patient", plots.slices(one_patient, titles), data)

# %% [markdown]
# Neighbouring slices in one plane lie a few millimetres apart, and look almost the same. That observation is the key to
# this whole course.
#
# ## How much data is there?
#
# There are two answers: many slices, and few patients.

# %%
lesson.table("counts", data.counts(), data)

# %% [markdown]
# The last column needs a word. Some Figshare IDs differ only in a last letter, such as `MR040240` and `MR040240B`.
# They are probably one person scanned twice, though the publisher does not say. To be safe, `btlib` joins them into
# one **group**. `data.groups` names what must never be divided between training and testing, and "patient" means such
# a group from here on.
#
# How many slices does a patient have, and how large is a tumour? Each curve gives the share of cases at or below a
# value, so it crosses 0.5 at the median.

# %%
colours = plots.class_colours(data.classes)
figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4))
for name in data.classes:
    members = data[data.labels == name]
    left.ecdf(np.unique(members.groups, return_counts=True)[1], color=colours[name], label=plots.literal(name))
    if members.masks is not None:
        right.ecdf(100 * members.masks.mean(axis=(1, 2)), color=colours[name])
left.set(xlabel="slices of one patient", ylabel="share of patients with at most this")
right.set(xlabel="tumour area (% of the slice)", ylabel="share of slices with at most this")
left.set_xlim(left=0)
left.legend()
if data.masks is None:
    right.text(0.5, 0.5, "These data have no masks.", ha="center")
lesson.figure("sizes", figure, data)

# %% [markdown]
# Every phantom patient has the same number of slices, so those curves coincide; real patients vary a lot. In both, the
# tumour is a small part of the picture. Nearly all the pixels that a model sees describe something else: this person's
# skull, this person's posture, this day's scanner settings.
#
# ## Intensities and preprocessing
#
# MRI brightness has no unit. The same tissue may be stored as 200 in one file and as 5,000 in the next, so a raw
# value means nothing by itself. `btlib.load` therefore does three things to every slice:
#
# 1. It pads the slice to a square if need be, since stretching would change the tumour's shape.
# 2. It shrinks the slice to the size you ask for, by averaging pixels.
# 3. It rescales the values, so that the darkest is 0 and the brightest 255.
#
# Our models then *standardise* each slice: they subtract its mean and divide by its standard deviation. To see what
# that achieves, we fake a second scanner, which multiplies every value and adds an offset.


# %%
def standardise(image):
    return (image - image.mean()) / image.std()


image = one_patient.images[0].astype(float)
scanners = {"as loaded": image, "another scanner": 2.5 * image + 40}

# %% [markdown]
# The histograms count pixels, on a logarithmic scale. The tall peak at the dark end is the air around the head.

# %%
figure, (before, after) = plt.subplots(1, 2, figsize=(11, 3.8))
for (name, pixels), style in zip(scanners.items(), ["-", "--"], strict=True):
    before.hist(pixels.ravel(), 32, histtype="step", log=True, linewidth=2, linestyle=style, label=name)
    after.hist(standardise(pixels).ravel(), 32, histtype="step", log=True, linewidth=2, linestyle=style)
before.set(xlabel="stored value", ylabel="pixels", title="Before")
after.set(xlabel="standardised value", ylabel="pixels", title="After: the two coincide")
before.legend()
lesson.figure("intensities", figure, data)

# %% [markdown]
# Each of these steps uses one slice alone. None can carry information from test slices into training, so it is safe
# to apply them before splitting. A step that *learns* from many slices, such as subtracting the mean image of the
# data set, would have to learn from the training slices only.
#
# Shrinking trades detail for speed. Here is one slice at four sizes.

# %%
from btlib.data.slices import resize

figure, axes = plt.subplots(1, 4, figsize=(11, 3.2))
for ax, size in zip(axes, [data.size, 64, 32, 16], strict=True):
    ax.imshow(resize(image, size))
    ax.set(title=f"{size} px", xticks=[], yticks=[])
lesson.figure("resolutions", figure, data)

# %% [markdown]
# ## A classifier that knows no medicine
#
# At 32 pixels a doctor would have little to go on. Let us try anyway. The *nearest neighbour* rule stores every
# training slice as a standardised thumbnail of that size. Given a new one, it finds the stored thumbnail whose pixels
# differ least, and copies its label. That is all: it has no idea what a tumour is. A *pipeline*, from the scikit-learn
# library, runs the two steps as one model.

# %%
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from btlib.features import Thumbnails

neighbour = make_pipeline(Thumbnails(size=32), KNeighborsClassifier(n_neighbors=1))

# %% [markdown]
# We score it as most papers do, by five-fold *cross-validation*: shuffle the slices, deal them into five parts called
# *folds*, and test on each fold after training on the other four. "Stratified" means that every fold gets the same mix
# of classes, and `random_state` is a *seed*, which makes the shuffle repeatable. *Accuracy* is the share of slices
# labelled correctly; the score to beat is that of always answering the largest class.

# %%
from sklearn.model_selection import StratifiedKFold

slice_folds = StratifiedKFold(n_splits=5, shuffle=True, random_state=0)
by_slice = btlib.evaluate(neighbour, data, split=slice_folds)
largest_class = pd.Series(data.labels).value_counts(normalize=True).max()
print(f"Always the largest class: {largest_class:.1%}")
print(f"Nearest thumbnail:        {by_slice.accuracy:.1%}")

# %% [markdown]
# That rivals the published scores, from a method that cannot see the tumour properly. A result this good calls for
# suspicion. Which stored slices is it copying from?

# %%
train, test = next(slice_folds.split(data.images, data.labels))
thumbnails = Thumbnails(size=32).transform(data.images)
finder = KNeighborsClassifier(n_neighbors=1).fit(thumbnails[train], data.labels[train])
nearest = train[finder.kneighbors(thumbnails[test], return_distance=False)[:, 0]]
same_patient = data.groups[nearest] == data.groups[test]
print(f"{same_patient.mean():.0%} of test slices are matched to a slice of the same patient.")

# %% [markdown]
# Below are six test slices, each above its nearest training slice.

# %%
shown = np.random.default_rng(0).choice(len(test), 6, replace=len(test) < 6)
titles = ["test slice"] * 6 + ["same patient" if same else "another patient" for same in same_patient[shown]]
pairs = data[np.concatenate([test[shown], nearest[shown]])]
lesson.figure("neighbours", plots.slices(pairs, titles, outline=False), data)

# %% [markdown]
# The model recognises the *person*, and a person's slices all carry the same label. No slice was in both the
# training and the test set, and yet the answers were. Information that reaches a model in the experiment, and would
# not reach it in real use, is called **leakage**. A hospital needs answers for patients whom the model has never seen.
#
# ## The repair: split by patient
#
# Deal out whole patients instead of slices. scikit-learn has a splitter for that. `folds` hands it the groups, and
# returns a (train, test) pair of slice numbers for each fold.

# %%
from sklearn.model_selection import StratifiedGroupKFold

from btlib.evaluation import folds

for splitter in [slice_folds, StratifiedGroupKFold(n_splits=5)]:
    train, test = folds(data, splitter)[0]
    shared = np.intersect1d(data.groups[train], data.groups[test])
    print(f"{type(splitter).__name__}: {len(shared)} patients on both sides of the first fold")

# %% [markdown]
# This split is what `btlib.evaluate` uses unless told otherwise. Whatever the split, it also measures the **leak**:
# the share of tested slices whose patient the model had already trained on.

# %%
by_patient = btlib.evaluate(neighbour, data)
print(by_patient)

# %% [markdown]
# The *interval* says how much the score depends on which patients happened to be in the collection. It comes from
# drawing patients at random, with replacement, many times over, and scoring each draw: the middle 95 % of those scores
# lie inside it. Drawing slices instead would give an interval that is too narrow, for the same reason that splitting by
# slice gives a score that is too high.
#
# Browse the slices with the slider. Each has its patient, its true label and the model's answer. Do a patient's slices
# go wrong together?


# %%
def browse(number):
    answers = by_patient.predictions.sort_values("index")[number : number + 4]
    titles = [f"{row.group}: {row.label}\nanswer: {row.predicted}" for row in answers.itertuples()]
    return lesson.stamped(plots.slices(data[answers["index"]], titles), data)


explore(browse, number=range(0, len(data), 4))

# %% [markdown]
# ## The deciding test: labels that mean nothing
#
# Perhaps the patient split is just harder in some innocent way? We can settle that. Give every patient the
# diagnosis of some other patient, drawn at random. The pictures now say nothing about the labels, so a sound
# experiment must score no better than guessing.

# %%
diagnoses = pd.Series(data.labels, data.groups).sample(frac=1, random_state=0).groupby(level=0).first()
swapped = pd.Series(np.random.default_rng(0).permutation(diagnoses.to_numpy()), index=diagnoses.index)
nonsense = data.relabel(swapped[data.groups])

# %% [markdown]
# We evaluate the same model on both splits again, and put all four results side by side. Here and later, a red diamond
# marks a score with a leak, and a blue dot one without.

# %%
results = {
    "true labels, by slice": by_slice,
    "true labels, by patient": by_patient,
    "shuffled labels, by slice": btlib.evaluate(neighbour, nonsense, split=slice_folds),
    "shuffled labels, by patient": btlib.evaluate(neighbour, nonsense, split=folds(data)),
}
lesson.figure("surprise", plots.accuracies(results, baseline=largest_class), data)

# %% [markdown]
# In the table, `low` and `high` are the ends of the interval. *Balanced accuracy* is the mean of the accuracies
# within each class, so guessing among three classes earns a third, however unequal they are.

# %%
scores = pd.DataFrame({name: result.summary() for name, result in results.items()}).T
lesson.table("surprise", scores[["accuracy", "low", "high", "balanced accuracy", "leak", "leak found"]], data)
lesson.record("nearest thumbnail", {"fresh by slice": by_slice, "by patient": by_patient}, data, size=32)

# %% [markdown]
# By slice, the model "diagnoses" labels that we made up, almost as well as the true ones. By patient its balanced
# accuracy falls to about a third, which is guessing. (Scattered guesses can score below the dotted line.) So a high
# score by slice does not show that a model has learnt anything about tumours.
#
# With true labels, the patient split stays well above guessing. Thumbnails do hold real information, such as which part
# of the head was imaged. *That* score is the baseline which a cleverer model has to beat.
#
# ## The publisher's folds
#
# Figshare comes with five official folds, which keep each patient ID whole. They do divide some of the lettered
# families of IDs, so by our stricter grouping they have a leak. The thumbnails' score hardly moves, though: the leak
# counts chances to cheat, not points gained. Use `split="official"` to compare with papers that use these folds, and
# the default for your own conclusions. The phantoms have no such folds.

# %%
if data.folds is None:
    print(f"There are no official folds in the {data.name} data.")
else:
    print(btlib.evaluate(neighbour, data, split="official"))

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** Write preprocessing step 3: rescale an array so that its darkest value is 0 and its brightest 255.


# %% tags=["exercise"]
def stretch(image):
    return ...


if check(stretch):
    print("The two scanners agree:", np.allclose(*map(stretch, scanners.values())))


# %% [markdown]
# **2.** Measure the leak yourself. `groups` holds each slice's patient, and `train` and `test` are arrays of slice
# numbers. What share of the test slices belongs to a patient who also has a slice in training?


# %% tags=["exercise"]
def leak(groups, train, test):
    return ...


if check(leak):
    for split in ("slice", "patient"):
        print(f"by {split}: {leak(data.groups, *folds(data, split)[0]):.0%}")


# %% [markdown]
# **3.** Compute the balanced accuracy from two arrays of class names: the true ones and the model's answers.


# %% tags=["exercise"]
def balanced_accuracy(labels, predicted):
    return ...


if check(balanced_accuracy):
    always_the_same = np.full(len(data), data.classes[0])
    print(f"Always answering {data.classes[0]}: {balanced_accuracy(data.labels, always_the_same):.1%}")


# %% [markdown]
# ### Questions
#
# Answer each before you open it.
#
# <details><summary>No slice is in both the training and the test set. How can there be a leak?</summary>
#
# The label belongs to the patient, and a patient's slices look alike. Recognising the person is enough to get the
# label.
#
# </details>
#
# <details><summary>Why may we standardise each slice before splitting, but not subtract the mean image?</summary>
#
# Standardising uses that slice alone. The mean image is learnt from many slices, and would include the test patients.
#
# </details>
#
# <details><summary>A new method scores 97 % by slice. What would you ask its authors for?</summary>
#
# Its score by patient, with an interval from resampling patients, and the nearest thumbnail's score on the same folds.
#
# </details>
#
# ### Experiments
#
# 1. Shrink the thumbnails to 16, 8 and 4 pixels. Predict first: which of the two scores will fall faster?
# 2. Raise `n_neighbors` to 5 and then to 25. Why does the gap between the two splits narrow?
# 3. Keep one slice for each patient, with `data[np.unique(data.groups, return_index=True)[1]]`. Compare the two splits
#    again, and explain both the leak and the width of the interval.
# 4. Name a data set from another field in which rows come in groups. What would its "patient" be?

# %% [markdown]
# ## Summary
#
# - The data are many slices of few patients, and neighbouring slices are near copies.
# - Splitting by slice puts the same patients in training and test. A model can then score highly by recognising
#   people, even on meaningless labels.
# - Split by patient, resample patients for the interval, and report the leak beside every score.
# - Try a model that is too simple to work before you trust one that is too complex to inspect.
#
# ## Further reading
#
# - scikit-learn's user guide, [Cross-validation](https://scikit-learn.org/stable/modules/cross_validation.html), on
#   iterators for grouped data.
# - scikit-learn, [Common pitfalls](https://scikit-learn.org/stable/common_pitfalls.html), on other kinds of leakage.

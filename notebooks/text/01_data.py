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
# # 1. The data, and a score too good to be true
#
# <!-- colab 01_data -->
#
# Papers that classify brain tumours from magnetic resonance imaging ([MRI](../docs/glossary.md#mri)) often report about
# 98 % [accuracy](../docs/glossary.md#accuracy). Before we rebuild any of them, we look at the pictures that they learn
# from. Then we try a method so simple that it ought to fail.
#
# **By the end you can**
#
# - say what an MRI picture shows, and where each of the three tumours grows;
# - explain each step between a scanner's file and a model's input;
# - split data by patient, and show by experiment why splitting by [slice](../docs/glossary.md#slice) misleads.
#
# **You need** [notebook 0](00_start_here.ipynb), and no knowledge of medicine. **Run time:** about 1 minute under
# `class`, [on two processor cores](../docs/performance.md). `demo` is quicker.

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

import btlib
from btlib import plots
from btlib.course import drawings
from btlib.course.exercises import answer_or_solution, check
from btlib.course.lesson import Lesson
from btlib.course.widgets import explore

lesson = Lesson("01", profile)

# %% [markdown]
# ## What MRI measures
#
# The body holds many hydrogen nuclei, called protons. The scanner's strong magnet lines them up, and a pulse of radio
# waves pushes them out of line. As they turn back they give off a signal, whose strength differs from tissue to tissue.
# A computer makes pictures of that signal. Other pulses give other kinds of picture, so "bright" has no fixed meaning
# (1). The numbers in brackets refer to the sources at the end. The course uses two kinds of picture, which are named
# after their patterns of pulses (2, 3):
#
# | Kind | Dark | Bright | Where we use it |
# |---|---|---|---|
# | **T1 with contrast** | air and fluid; the brain is grey | fat, and many tumours | nearly everywhere |
# | **[FLAIR](../docs/glossary.md#flair)** | plain fluid | swollen or damaged tissue | two tasks of [notebook 2](02_cnn_design.ipynb) |
#
# "With contrast" means that a [contrast agent](../docs/glossary.md#contrast-agent), which contains the metal
# gadolinium, was injected into the blood. In a healthy brain, a barrier keeps the agent inside the blood vessels. Many
# tumours lack that barrier, so the agent enters them and they turn bright. Doctors say that they *enhance* (2).
#
# ## Three tumours
#
# Each kind of tumour grows from a different tissue. That is why each has its usual place in the head.

# %%
drawings.tumour_sites()

# %% [markdown]
# | Tumour | Grows from | So it lies | What to look for |
# |---|---|---|---|
# | **[Glioma](../docs/glossary.md#glioma)** | glial cells, which support the nerve cells (4) | inside the brain (4, 8) | It may grow into the tissue around it, with no clear edge (5) |
# | **[Meningioma](../docs/glossary.md#meningioma)** | the meninges, the membranes around the brain (6) | usually next to the skull (8) | It has a sharp edge, and is very bright with contrast (6) |
# | **[Pituitary](../docs/glossary.md#pituitary) tumour** | the pituitary, a gland that makes hormones (7) | under the brain, behind the eyes (7) | It is always in about the same place |
#
# The real scans are Jun Cheng's collection on [Figshare](../docs/glossary.md#figshare), from two hospitals in China
# (8). Each slice comes with its [label](../docs/glossary.md#label), an ID for its patient, and a
# [mask](../docs/glossary.md#mask): a picture that is true inside the tumour and false elsewhere.

# %%
data = lesson.load(size=lesson.settings.viewing_size)
print(data)
print("images:", data.images.shape, data.images.dtype)

# %% [markdown]
# Each row below is one class, with the masks drawn as outlines. Try to find the signs that the table lists.

# %%
lesson.figure("classes", plots.gallery(data), data)

# %% [markdown]
# *Where* a tumour lies says as much as how it looks. So a model may learn to recognise the part of the head, and never
# look at the tumour at all.
#
# ## Three planes
#
# A head can be sliced in three directions, called *planes* (9). The collection mixes them, and does not say which is
# which.

# %%
drawings.planes()

# %% [markdown]
# An *axial* slice shows an oval, sometimes with both eyes. A *coronal* slice shows both halves of the brain, with the
# neck or jaw below. A *sagittal* slice shows the head from the side. Here are all the slices of one patient. Try to
# name each plane.

# %%
names, slices_each = np.unique(data.groups, return_counts=True)
one_patient = data[data.groups == names[np.argmin(abs(slices_each - 12))]]
titles = [f"slice {number + 1}" for number in range(len(one_patient))]
lesson.figure("one_patient", plots.slices(one_patient, titles), data)

# %% [markdown]
# Neighbouring slices in one plane lie only a few millimetres apart (8), and look almost the same. That is the key to
# this whole course.
#
# ## How much data is there?
#
# There are two answers: many slices, and few patients.

# %%
lesson.table("counts", data.counts(), data)

# %% [markdown]
# Some Figshare IDs differ only in a last letter, such as `MR040240` and `MR040240B`. They are probably one person who
# was scanned twice, though the publisher does not say so. To be safe, `btlib` joins them into one
# [group](../docs/glossary.md#group). `data.groups` names what must never be divided between training and testing. From
# here on, "patient" means such a group.
#
# How many slices does a patient have, and how large is a tumour? Each curve gives the share of cases at or below a
# value, so it crosses 0.5 at the median.

# %%
lesson.figure("sizes", plots.sizes(data), data)


# %% [markdown]
# Real patients have very different numbers of slices. ([Phantom](../docs/glossary.md#phantom) patients all have the
# same number, so their curves lie on top of each other.) The tumour is a small part of the picture. Nearly all the
# pixels describe something else: this person's skull, this person's position, and the scanner's settings on that day.
#
# ## From a file to a model's input
#
# MRI brightness has no unit. The same tissue may be stored as 200 in one file and as 5,000 in the next, so a raw value
# means nothing by itself. `btlib.load` therefore does three things to every slice:
#
# 1. It adds a dark border to make the slice square, if need be. Stretching would change the tumour's shape.
# 2. It shrinks the slice to the size you ask for, by averaging pixels.
# 3. It rescales the values, so that the darkest is 0 and the brightest 255.
#
# Our models then [standardise](../docs/glossary.md#standardise) each slice $x$, with its own mean $\mu$ and standard
# deviation $\sigma$:
#
# $$x' = \frac{x - \mu}{\sigma}$$
#
# To see what that achieves, we imitate a second scanner, which multiplies every value and adds a constant.


# %%
def standardise(image):
    return (image - image.mean()) / max(image.std(), 1e-6)  # a blank slice must not divide by 0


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
after.set(xlabel="standardised value", ylabel="pixels", title="After: the two are equal")
before.legend()
lesson.figure("intensities", figure, data)

# %% [markdown]
# Each of these steps uses one slice alone. None can carry information from test slices into training, so it is safe to
# apply them before splitting. A step that *learns* from many slices, such as subtracting the mean image of the data
# set, would have to learn from the training slices only.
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
# At 32 pixels a doctor could see very little. Let us try anyway. The
# [nearest neighbour](../docs/glossary.md#nearest-neighbour) rule stores every training slice as a standardised
# *thumbnail*, a small copy. Given a new thumbnail $x$, it finds the stored one $x_n$ with the smallest squared
# distance, and copies its label:
#
# $$n^* = \arg\min_n \sum_{\text{pixels } i} (x_i - x_{n,i})^2$$
#
# Here $\arg\min_n$ means "the $n$ with the smallest sum". The rule has no idea what a tumour is. A
# [pipeline](../docs/glossary.md#pipeline), from the scikit-learn library, runs the two steps as one model.

# %%
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer


def thumbnails(images):
    return np.array([standardise(resize(image, 32)).ravel() for image in images])


neighbour = make_pipeline(FunctionTransformer(thumbnails), KNeighborsClassifier(n_neighbors=1))

# %% [markdown]
# We score it as most papers do, by [cross-validation](../docs/glossary.md#cross-validation). Shuffle the slices and
# divide them into five parts, called [folds](../docs/glossary.md#fold). Then test on each fold after training on the
# other four. "Stratified" means that every fold gets the same mix of classes. `random_state` is a
# [seed](../docs/glossary.md#seed), which makes the shuffle repeatable. The score to beat is that of always answering
# the largest class.

# %%
from sklearn.model_selection import StratifiedKFold

slice_folds = StratifiedKFold(n_splits=5, shuffle=True, random_state=0)
by_slice = btlib.evaluate(neighbour, data, split=slice_folds)
largest_class = pd.Series(data.labels).value_counts(normalize=True).max()
print(f"Always the largest class: {largest_class:.1%}")
print(f"Nearest thumbnail:        {by_slice.accuracy:.1%}")

# %% [markdown]
# That is close to the published scores, from a method that can hardly see the tumour. A result this good should make us
# suspicious. Which stored slices does it copy from?

# %%
train, test = next(slice_folds.split(data.images, data.labels))
finder = KNeighborsClassifier(n_neighbors=1).fit(thumbnails(data.images[train]), data.labels[train])
nearest = train[finder.kneighbors(thumbnails(data.images[test]), return_distance=False)[:, 0]]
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
# The model recognises the *person*, and a person's slices all have the same label. No slice was in both the training
# set and the test set, but the answers were. This is [leakage](../docs/glossary.md#leakage): information that reaches a
# model in the experiment, and would not reach it in real use.
#
# We can measure it. Let $T$ be the test slices, $g_i$ the patient of slice $i$, and $G$ the patients in training. The
# [leak](../docs/glossary.md#leak) is
#
# $$\text{leak} = \frac{\text{number of slices } i \text{ in } T \text{ with } g_i \text{ in } G}{\text{number of slices in } T}$$
#
# ## The repair: split by patient

# %%
drawings.splits()


# %% [markdown]
# **Build it.** Write a split whose leak is 0. `groups` holds each slice's patient. Return a fold number for each slice,
# from 0 to `n_folds - 1`. All the slices of one patient must get the same number, and every number must be used.


# %% tags=["exercise"]
def split_by_group(groups, n_folds):
    return ...


split_by_group = answer_or_solution(split_by_group)

# %% [markdown]
# `PredefinedSplit` turns your numbers into five pairs of training and test slices. Whatever the split, `btlib.evaluate`
# measures its leak.

# %%
from sklearn.model_selection import PredefinedSplit

my_folds = PredefinedSplit(split_by_group(data.groups, 5))
print(btlib.evaluate(neighbour, data, split=slice_folds))
print(btlib.evaluate(neighbour, data, split=my_folds))

# %% [markdown]
# The leak is gone, and so is a large part of the score. Unless told otherwise, `btlib.evaluate` makes such a split by
# itself, and also gives every fold about the same mix of classes. We use that one from now on.

# %%
by_patient = btlib.evaluate(neighbour, data)
print(by_patient)


# %% [markdown]
# The [interval](../docs/glossary.md#interval) says how much the score depends on which patients happened to be in the
# collection. With other patients like these, the score would probably lie inside it. [Notebook 6](06_comparison.ipynb)
# shows how it is computed.
#
# The next figure shows each slice's patient, its true label and the model's answer. In a running notebook it has a
# slider. Do a patient's slices go wrong together?


# %%
def browse(number):
    answers = by_patient.predictions.sort_values("index")[number : number + 4]
    titles = [f"{row.group}: {row.label}\nanswer: {row.predicted}" for row in answers.itertuples()]
    return lesson.stamped(plots.slices(data[answers["index"]], titles), data)


explore(browse, number=range(0, len(data), 4))

# %% [markdown]
# ## The deciding test: labels that mean nothing
#
# Perhaps the split by patient is harder for some harmless reason? An experiment can decide. Give every patient the
# diagnosis of some other patient, drawn at random. The pictures now say nothing about the labels, so a fair test must
# score no better than guessing.

# %%
rng = np.random.default_rng(0)
diagnoses = pd.Series(data.labels, data.groups).sample(frac=1, random_state=0).groupby(level=0).first()
swapped = pd.Series(rng.permutation(diagnoses.to_numpy()), index=diagnoses.index)
nonsense = data.relabel(swapped[data.groups])

# %% [markdown]
# We evaluate the same model on both splits again. `folds(data)` gives the (train, test) pairs that we used above. Here
# and later, a red diamond marks a score with a leak, and a blue dot marks one without.

# %%
from btlib.evaluation import folds

results = {
    "true labels, by slice": by_slice,
    "true labels, by patient": by_patient,
    "shuffled labels, by slice": btlib.evaluate(neighbour, nonsense, split=slice_folds),
    "shuffled labels, by patient": btlib.evaluate(neighbour, nonsense, split=folds(data)),
}
lesson.figure("surprise", plots.accuracies(results, baseline=largest_class), data)

# %% [markdown]
# In the table, `low` and `high` are the ends of the interval.
# [Balanced accuracy](../docs/glossary.md#balanced-accuracy) is the mean of the accuracies within each class. Guessing
# among three classes gives it a value of a third, even if one class is much larger.

# %%
scores = pd.DataFrame({name: result.summary() for name, result in results.items()}).T
lesson.table("surprise", scores[["accuracy", "low", "high", "balanced accuracy", "leak", "leak found"]], data)
lesson.record("nearest thumbnail", {"fresh by slice": by_slice, "by patient": by_patient}, data, size=32)

# %% [markdown]
# By slice, the model "diagnoses" labels that we made up, almost as well as the true ones. By patient its balanced
# accuracy falls to about a third, which is guessing. (Its plain accuracy is below the dotted line, because random
# answers are right less often than always answering the largest class.) So a high score by slice does not show that a
# model has learnt anything about tumours.
#
# With true labels, the split by patient stays well above guessing. Thumbnails do hold real information, such as which
# part of the head they show. *That* score is the [baseline](../docs/glossary.md#baseline) which a cleverer model has to
# beat.
#
# ## The publisher's folds
#
# Figshare comes with five official folds, which keep each patient ID whole. They do separate some IDs that differ only
# in their last letter, so by our stricter rule they have a leak. On the real scans, the score hardly changes. The leak
# says how many test slices could be affected. It does not say how much the accuracy rises. Use `split="official"` to
# compare with papers that use these folds.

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
# **1.** Write step 3 of `btlib.load`: rescale an array so that its darkest value is 0 and its brightest 255.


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
# Its score by patient, with its interval, and the nearest thumbnail's score on the same folds.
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
# - The data are many slices of few patients, and neighbouring slices are almost copies of each other.
# - Splitting by slice puts the same patients in training and test. A model can then score highly by recognising people,
#   even on meaningless labels.
# - Split by patient, and report the interval and the leak beside every score.
# - Try a model that is too simple to work before you trust one that is too complex to inspect.
#
# ## Sources
#
# 1. MSD Manual,
#    [Magnetic resonance imaging](https://www.msdmanuals.com/en-nz/home/special-subjects/common-imaging-tests/magnetic-resonance-imaging-mri).
# 2. Radiology.lk, [MRI sequences explained](https://www.radiology.lk/articles/mri-sequences-explained).
# 3. Neurosurgery Basics,
#    [Brain MRI: a systematic reading](http://neurosurgerybasics.com/brain/brain-mri-a-systematic-reading/).
# 4. US National Cancer Institute,
#    [Glioma](https://ncbi.nlm.nih.gov/books/n/pdqcis/glossary/def-item/glossary_CDR0000045700).
# 5. CMedEd, [Understanding brain tumors](https://cmeded.com/brain/understanding-brain-tumors).
# 6. University of California, San Diego, [NeuroWeb on meningiomas](http://spinwarp.ucsd.edu/NeuroWeb/Text/br-366.htm).
# 7. UCHealth, [Pituitary tumors](https://www.uchealth.org/services/cancer-care/treatment/pituitary-tumors-treatment/).
# 8. Cheng and co-authors (2015),
#    [the paper that describes the collection](https://doi.org/10.1371/journal.pone.0140381).
# 9. BCcampus,
#    [Body planes and sections](https://pressbooks.bccampus.ca/advancedanatomy1sted/chapter/body-planes-and-sections).
#
# ## Further reading
#
# - scikit-learn's user guide, [Cross-validation](https://scikit-learn.org/stable/modules/cross_validation.html), on
#   iterators for grouped data.
# - scikit-learn, [Common pitfalls](https://scikit-learn.org/stable/common_pitfalls.html), on other kinds of leakage.

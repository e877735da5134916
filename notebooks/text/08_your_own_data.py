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
# # 8. Your own data, from folder to report
#
# <!-- colab 08_your_own_data -->
#
# A project seldom starts with a tidy array. It starts with a folder from a data-sharing site such as Kaggle, or an
# export from a hospital. This notebook takes such a folder through the whole course. You can use it as the starting
# point for your own project.
#
# **By the end you can**
#
# - load folders, zip files, tables of files, and the formats of hospitals;
# - check data for copies, conflicting [labels](../docs/glossary.md#label) and
#   [shortcuts](../docs/glossary.md#shortcut), and act on what you find;
# - test a model fairly beside its [baselines](../docs/glossary.md#baseline);
# - save the model, use it on new files, and hand in a one-page report.
#
# **You need** [notebook 1](01_data.ipynb) and [notebook 7](07_beyond_the_papers.ipynb). **Run time:** about 7 minutes
# under `class`, [on two processor cores](../docs/performance.md). `demo` is quicker. That is for the example folder.
# More [slices](../docs/glossary.md#slice) take longer.

# %% [markdown]
# Set `path`, below, to where your data are. On Windows, write it as `r"C:\scans"`. If it is empty, the notebook makes a
# messy folder of [phantoms](../docs/glossary.md#phantom) to practise on, under any
# [profile](../docs/glossary.md#profile). For real work use the profile `"class"`, since `"demo"` trains only briefly,
# on small pictures.

# %% tags=["parameters"]
profile = "demo"  # @param ["demo", "class", "paper"]
pack = ""  # @param {type:"string"}
drive = False  # @param {type:"boolean"}
path = ""  # @param {type:"string"}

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
import numpy as np

import btlib
from btlib import plots
from btlib.course.exercises import answer_or_solution, check
from btlib.course.lesson import Lesson

lesson = Lesson("08", profile, path)
folder = lesson.outputs  # for the model and the report

# %% [markdown]
# ## What `load` accepts
#
# | You have | What to pass | Where patients come from |
# |---|---|---|
# | A folder for each class, perhaps inside `Training/` and `Testing/` | the folder above them, or a zip of it | unknown; if a class folder has subfolders, each subfolder's files stay in one [fold](../docs/glossary.md#fold) |
# | [DICOM](../docs/glossary.md#dicom), the format of scanners, with one file for each slice | class folders, or a [manifest](../docs/glossary.md#manifest) | each file's header |
# | [NIfTI](../docs/glossary.md#nifti), the format of research, with one file for a whole volume | a manifest that names each volume and its [mask](../docs/glossary.md#mask) | the manifest |
# | Anything else | a *manifest*: a CSV or Excel table with the columns `image`, `label`, `patient` and perhaps `mask` | the manifest |
#
# A *volume* is a stack of slices, and a *header* is the notes that a file keeps beside its pixels. A manifest is worth
# the trouble, since ordinary picture files do not say whose head they show. The
# [page on your own data](../docs/own-data.md) has the details.
#
# The example folder has the faults that real ones have. We know what they are, so we can see whether the audit finds
# them.

# %%
source, new_files = lesson.own_or_example()
data = btlib.load(source, size=lesson.settings.own_size)
data

# %% [markdown]
# Check that output before going on. Are those your classes, and about as many slices as you expected? If files were
# skipped, `data.notes` names each one with its reason. Then look at some pictures. No statistic notices as quickly as
# you do that a class is upside down, or has text written on it.

# %%
lesson.figure("gallery", plots.gallery(data), data)

# %% [markdown]
# ## The audit
#
# An *audit* is a check of the data before any training. `btlib.audit` asks what a careful reviewer would ask. First,
# how much is there? A *[group](../docs/glossary.md#group)* is what a split never divides: a patient or, without IDs, a
# set of copies or a folder. The fewer the groups, the less exact any score can be.

# %%
audit = btlib.audit(data)
lesson.table("counts", audit.counts, data)
lesson.table("findings", audit.findings(), data)

# %% [markdown]
# The second table lists the findings:
#
# - An *exact duplicate* has the same pixels as an earlier slice, whatever its file is called. A *near duplicate* looks
#   the same once both are shrunk to thumbnails: it may be a resized copy, or the next slice of the same head.
# - *Conflicting labels* are copies of one picture in different classes. At least one of them is wrong.
# - If the data came with a split of their own, the audit counts the test slices that have a copy or a patient in its
#   training part.
# - The last two rows use no pixels at all. If the size or the format of a file predicts its class, then the classes
#   were collected in different ways. A [network](../docs/glossary.md#network) may learn that difference, and look as
#   though it had learnt medicine.
#
# Further tables name the files. Here are the first few duplicates, and the conflicts.

# %%
lesson.table("duplicates", audit.duplicates.head(8), data)
lesson.table("conflicts", audit.conflicts.head(8), data)


# %% [markdown]
# ## Acting on it
#
# An exact duplicate adds nothing, and makes its picture count twice in the score. We will keep only the first copy of
# each.
#
# **Build it.** `images` has the shape (slices, rows, columns). Return one true or false value for each slice: true if
# an *earlier* slice has exactly the same pixels.


# %% tags=["exercise"]
def repeats(images):
    return ...


repeats = answer_or_solution(repeats)

# %% [markdown]
# We also drop blank slices. We cannot tell which of two conflicting labels is right, so we drop both. We fix these
# rules before we see any model's answers, so they cannot be chosen to favour a model. Report how many slices they drop.
# Your files stay as they are.

# %%
unusable = repeats(data.images).astype(bool) | audit.slices["blank"] | audit.slices["conflict"]
clean = data[~unusable.to_numpy()]
print(f"Dropped {unusable.sum()} of {len(data)} slices.")

# %% [markdown]
# Near duplicates stay, since `load` has put them in one group. A shortcut, such as a class whose files are all smaller,
# cannot be cleaned away like this. Resizing hides the size of a file, but not the blur or the noise that came with it.
# Collect the classes alike if you can, and say so in your report if you cannot.
#
# ## A fair test
#
# We ignore any split that came with the data, and make folds of whole groups. Every class needs a group in each fold,
# so a rare class means fewer folds. A class of one group cannot be both learnt and tested, and is left out.

# %%
groups_each = clean.counts()["groups"]
if too_rare := groups_each.index[groups_each < 2].tolist():
    print("Left out, with only one group:", *too_rare)
    clean = clean[~np.isin(clean.labels, too_rare)]
n_folds = int(min([5, *groups_each[groups_each >= 2]]))
print(f"{n_folds} folds of {clean}")

# %% [markdown]
# Baselines come first: the largest class, the nearest thumbnail of [notebook 1](01_data.ipynb), and the
# [frozen](../docs/glossary.md#frozen) network of [notebook 6](06_comparison.ipynb).

# %%
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from btlib.features import DeepFeatures, Thumbnails, logistic_regression

models = {
    "largest class": DummyClassifier(random_state=0),
    "nearest thumbnail": make_pipeline(Thumbnails(32), KNeighborsClassifier(1)),
    "ResNet-18, frozen": make_pipeline(DeepFeatures("resnet18"), StandardScaler(), logistic_regression(alpha=100)),
}

# %% [markdown]
# Then comes the network of [notebook 7](07_beyond_the_papers.ipynb), in its quick form, `"tumour_guided_quick"`. We
# choose it as our model *now*, before we see any score. To pick the best row afterwards would be to choose on the test
# folds. It learns from masks if there are any. The example has none, so the network must find out by itself where to
# look.

# %%
net = models["tumour-guided"] = btlib.CNNClassifier("tumour_guided_quick", **lesson.settings.own_changes)
results = {name: btlib.evaluate(model, clean, n_folds=n_folds) for name, model in models.items()}
lesson.figure("scores", plots.accuracies(results), clean)

# %% [markdown]
# If the figure says "[leak](../docs/glossary.md#leak) unknown", the data have no patient IDs, and only copies and
# folders could be kept together. One person's other slices may still lie on both sides, and [notebook 1](01_data.ipynb)
# showed how much that can raise a score. The example does leak in this way (exercise 1). With classes of unequal size,
# read the [balanced accuracy](../docs/glossary.md#balanced-accuracy) too.
#
# Under `demo`, our network has hardly begun to learn. So there, a second table shows the committed result for the same
# folder, with the full training of `class`.

# %%
scores = btlib.compare(results)
columns = ["accuracy", "low", "high", "balanced accuracy", "leak", "leak found"]
lesson.table("scores", scores[columns], clean, committed=True)

# %% [markdown]
# ## The model to keep
#
# [Cross-validation](../docs/glossary.md#cross-validation) tested a *[recipe](../docs/glossary.md#recipe)*, and made a
# model in each fold along the way. For use, we train once more on all the clean data. That model has no test patients
# left, so its score is the one that the recipe earned above.

# %%
from btlib.evaluation import fit_on_all

model_file = btlib.save_model(fit_on_all(net, clean), folder / "model.safetensors")

# %% [markdown]
# `predict` does in Python what `btlib predict MODEL FILE...` does in a terminal. It reads files with the same code as
# `load`, so new scans are prepared exactly as the training scans were. The example comes with a few new patients, whose
# true class is in their file names. For your own data, set `new_files`, at the top of the next cell, to a file or
# folder of scans.

# %%
from btlib.course.predict import predict

if new_files:
    answers = predict(model_file, [new_files], folder / "predictions.csv", folder / "heat_maps")
    lesson.table("predictions", answers.assign(file=answers["file"].str.rpartition("/")[2]))
else:
    lesson.skip("predictions", f"No new files were given. The model to try some on is {model_file}")

# %% [markdown]
# Each `p_` column is one class's probability. Under `demo`, expect mistakes. These are a classroom model's guesses, and
# not for clinical use.
#
# ## The report
#
# One page holds the audit, the scores with their [intervals](../docs/glossary.md#interval), and the mistakes. It needs
# no other file, and shows no scan. It names no file either, because file names can name people. Add your own
# conclusions to `notes`.

# %%
from btlib.course.report import write_report

notes = f"{len(data) - len(clean)} slices were dropped before testing. Epochs of training: {net.recipe().epochs}."
report = write_report(folder / "report.html", audit, results, title=f"Classifying {data.name}", notes=notes)
print(f"Open {report.name} in a browser. It is in this run's folder under runs/, which is called {report.parent.name}.")

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** The example's files are called like `Training/glioma/P017_3.png`, so their patients are not lost after all.
# Return the ID, which here is `"P017"`.


# %% tags=["exercise"]
def patient_of(file):
    return ...


if check(patient_of) and data.name == "messy_phantoms":
    people = {patient_of(file) for file in clean.names()}
    print(f"{len(people)} people, whom `load` took for {len(set(clean.groups))} groups. The test above still leaks.")


# %% [markdown]
# **2.** What is the largest number of folds for which every fold can have a group of each class? `labels` and `groups`
# have an entry for each slice.


# %% tags=["exercise"]
def most_folds(labels, groups):
    return ...


if check(most_folds):
    print("These data allow", most_folds(clean.labels, clean.groups), "folds.")


# %% [markdown]
# **3.** Audit a supplied split. `groups` gives each slice's group, and `parts` its part, such as `"train"` or `"test"`.
# Return the groups that lie in more than one part.


# %% tags=["exercise"]
def groups_on_both_sides(groups, parts):
    return ...


if check(groups_on_both_sides):
    print(len(groups_on_both_sides(data.groups, audit.slices["part"].to_numpy())), "groups cross the supplied split.")


# %% [markdown]
# ### Questions
#
# Answer each before you open it.
#
# <details><summary>The audit finds no duplicates, and you have no patient IDs. Is the test fair?</summary>
#
# Not known. Slices of one person from other planes do not look alike as thumbnails, and may still lie on both sides.
#
# </details>
#
# <details><summary>Why not drop the slices that the model gets wrong, as probably mislabelled?</summary>
#
# That rule looks at the answers. It would raise the score whether or not the labels were wrong.
#
# </details>
#
# <details><summary>The saved model trained on every slice. What is its accuracy?</summary>
#
# It cannot be measured on these data. The folds estimate what its recipe achieves.
#
# </details>
#
# ### Experiments
#
# 1. Test the nearest thumbnail on the split that came with `data`: `audit.slices["part"]` says which slice lies where,
#    and `btlib.evaluate(model, data, [(train, test)])` takes their slice numbers. How does it compare with the fair
#    folds, and which finding of the audit explains that?
# 2. Write a manifest for the example folder, with the patient taken from each file's name. What changes in the audit?
# 3. Set `path = "sartaj"`, a popular Kaggle collection, and run this notebook as far as the audit. Would you trust a
#    score on its test folder?
# 4. Write three sentences for `notes`: what the model can do, what it was never tested on, and what you would collect
#    next.

# %% [markdown]
# ## Summary
#
# - Look at the pictures and audit the files before you train anything.
# - Distrust a split that came with the data, and get patient IDs if you possibly can.
# - Decide the cleaning rules and the model before you see a test score, and report baselines beside it.
# - The score belongs to the recipe. The model that you keep is trained on everything.
#
# ## Further reading
#
# - Hugging Face's guide to [model cards](https://huggingface.co/docs/hub/model-cards), on what to tell a model's users.
# - pydicom's example of
#   [anonymising DICOM data](https://pydicom.github.io/pydicom/stable/auto_examples/metadata_processing/plot_anonymize.html).

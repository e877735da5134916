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
# # 9. Scans from elsewhere
#
# <!-- colab 09_scans_from_elsewhere -->
#
# So far, we have trained and tested on one collection. A new hospital has other scanners and other habits, and it has
# healthy people too. In this notebook we take the trained model that comes with the course, and see how much of its
# [accuracy](../docs/glossary.md#accuracy) it keeps away from home.
#
# **By the end you can**
#
# - check that a second data set is really new, before you test on it;
# - measure how two collections differ, and repair a model without spoiling the test;
# - make a model give no answer when it should not, and measure how well that works.
#
# **You need** [notebook 1](01_data.ipynb) and [notebook 7](07_beyond_the_papers.ipynb). **Run time:** about 4 minutes
# under `class`, [on two processor cores](../docs/performance.md). `demo` is quicker.
#
# Under `demo`, both collections are [phantoms](../docs/glossary.md#phantom), which the trained model has never seen.
# Each of your tables is followed by the same table from real scans. The text describes those.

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
import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import btlib
from btlib import plots
from btlib.course import drawings
from btlib.course.elsewhere import PHOTOGRAPHS, collections, exported, sample_pictures
from btlib.course.exercises import answer_or_solution, check
from btlib.course.lesson import Lesson

lesson = Lesson("09", profile)
model = btlib.load_model("tumour_guided")

# %% [markdown]
# ## A second data set
#
# The first collection is [Figshare](../docs/glossary.md#figshare), which we have used throughout. The second is a
# popular one from the website Kaggle, which we call [Sartaj](../docs/data.md) after its author. It has the same three
# tumours, and also healthy heads, which we keep for later. Its terms do not let us publish its pictures, so this page
# shows none.

# %%
first, second, healthy = collections(lesson, model.size_)
print(f"{len(first)} slices in the first collection, {len(second)} in the second, and {len(healthy)} healthy heads")

# %% [markdown]
# To train on one collection and test on another is called *external [validation](../docs/glossary.md#validation)*. It
# is thought to be the strictest test. We try it with the weakest model that we know: the
# [nearest neighbour](../docs/glossary.md#nearest-neighbour) on small thumbnails. In [notebook 1](01_data.ipynb), it was
# right for only about 70 % of the [slices](../docs/glossary.md#slice) of new patients.

# %%
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from btlib.evaluation import fit_on_all
from btlib.features import Thumbnails

neighbour = fit_on_all(make_pipeline(Thumbnails(32), KNeighborsClassifier(1)), first)
right = neighbour.predict(second.images) == second.labels
print(f"Accuracy on the second collection: {right.mean():.1%}")

# %% [markdown]
# ## The surprise
#
# It does better on another collection than on new patients from its own. That is too good to be true. Collections on
# the web are often put together from older ones, with new file names and no patient IDs.

# %%
drawings.two_collections()

# %% [markdown]
# `overlap` looks for each picture of the second collection in the first. It recognises a copy that was resized, flipped
# or saved as JPEG. It returns the position of the original, or -1 if there is none.

# %%
originals = btlib.overlap(second, first)
copies, elsewhere = second[originals >= 0], second[originals < 0]
parts = {"copies": copies, "from elsewhere": elsewhere}
scores = pd.DataFrame({name: btlib.evaluate_fitted(neighbour, part).summary() for name, part in parts.items()}).T

# %% [markdown]
# Most of the second collection is the first one. On those copies, the nearest neighbour only has to remember. On the
# rest, it is no better than a guess. The [leak](../docs/glossary.md#leak) of the rest is unknown, because those
# pictures name no patients. ("Upsampled" in the caption means that our copy of these pictures was smaller than 192 px.)

# %%
COLUMNS = ["accuracy", "low", "high", "leak", "leak found"]
sizes = pd.Series({name: len(part) for name, part in parts.items()})
lesson.table("overlap", scores[COLUMNS].assign(slices=sizes), first, second)

# %% [markdown]
# ## The honest score
#
# Now we take the trained model. Its file remembers whom it was trained on, so we can pick out the patients of the first
# collection whom it has never seen. They give its score at home. The model also marks the tumour, so first we look at
# that.

# %%
from btlib.outlines import tumour_probability

is_seen = np.array([group in model.trained_groups_ for group in first.groups])
unseen = first[~is_seen]
shown = unseen[:: len(unseen) // 5][:5]
outlines = {"the model's outline": (tumour_probability(model.network_, shown.images), shown)}
lesson.figure("outlines", plots.heat_maps_over(outlines), first)

# %% [markdown]
# The colour is the model's probability of tumour, and the white line is the true [mask](../docs/glossary.md#mask). The
# model can miss a tumour, or mark a patch that is none. Now we score its answers at home and away.

# %%
places = {"new patients at home": unseen, "from elsewhere": elsewhere}
results = {name: btlib.evaluate_fitted(model, part) for name, part in places.items()}
scores = pd.DataFrame({name: each.summary() for name, each in results.items()}).T
lesson.table("scores", scores[COLUMNS], first, second)
lesson.figure("confusion", plots.confusions(results), first, second)

# %% [markdown]
# The score falls, though far less than the nearest neighbour's did. Most of the new mistakes mix up
# [gliomas](../docs/glossary.md#glioma) and [meningiomas](../docs/glossary.md#meningioma). The pictures from elsewhere
# are untidy. Some seem to be other kinds of scan, and we cannot check their [labels](../docs/glossary.md#label). So
# this is a rough test, but it is a real one.
#
# ## Why does it fall?
#
# When new pictures differ from the training pictures in a regular way, that is called a *domain shift*. To repair one,
# first find out what has shifted. We will measure two simple things inside the head.
#
# **Build it.** Return `image`, cropped to the smallest rectangle that holds every pixel brighter than `background`.


# %% tags=["exercise"]
def crop_to_head(image, background):
    return ...


crop_to_head = answer_or_solution(crop_to_head)

# %% [markdown]
# For each picture, we take that rectangle's mean grey, and its width as a share of the picture's.

# %%
BACKGROUND = 30


def summary(images):
    heads = [crop_to_head(image, BACKGROUND) for image in images]
    widths = [head.shape[1] / images.shape[2] for head in heads]
    return pd.DataFrame({"width of the head": widths, "mean grey of the head": [head.mean() for head in heads]})


# %% [markdown]
# Each curve shows what share of the pictures lie below a value. The third curve is our imitation of the pictures from
# elsewhere. `exported` takes a slice from home, crops it to the head, brightens it, shrinks it and saves it as JPEG.

# %%
sets = {"at home": first.images, "from elsewhere": elsewhere.images, "at home, exported": exported(unseen.images)}
figure, axes = plt.subplots(1, 2, figsize=(11, 4))
for name, images in sets.items():
    for ax, (measure, values) in zip(axes, summary(images).items(), strict=True):
        ax.ecdf(values, label=name)
        ax.set(xlabel=measure, ylabel="share of pictures below")
axes[1].legend()
lesson.figure("shift", figure, first, second)

# %% [markdown]
# The pictures from elsewhere were cropped more closely, and they are brighter. Our imitation goes a little further in
# both. Neither change has anything to do with the tumour. Both could come from the scanner, or from the way in which
# somebody saved the scan.
#
# ## Two repairs
#
# There are two ways to meet a shift. We can *remove* the difference, by preparing every picture in the same way. Or we
# can *teach* the model to ignore it, by [augmentation](../docs/glossary.md#augmentation). We try both on a plain
# [SVM](../docs/glossary.md#svm), which trains in seconds. The first repair crops every picture to its head.

# %%
from sklearn.decomposition import PCA
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC

from btlib.data.slices import resize


def crop_all(images):
    return np.array([resize(crop_to_head(image, BACKGROUND), 48) for image in images])


def plain(*first_steps):
    return make_pipeline(*first_steps, Thumbnails(24), PCA(0.9, svd_solver="covariance_eigh"), SVC(C=3))


# %% [markdown]
# The second repair adds a changed copy of each training slice. It uses the wide augmentation of
# [notebook 7](07_beyond_the_papers.ipynb), here without masks. That returns greys from 0 to 1, so we multiply them by
# 255.

# %%
from btlib.evaluation import holdout
from btlib.training.augmentation import augment

train, validation = (first[rows] for rows in holdout(first, 0.25))
changed, _ = augment(train.images, None, jax.random.key(0), wide=True)
both = np.concatenate([train.images, train.with_images(255 * changed).images]), np.tile(train.labels, 2)
repairs = {
    "no repair": plain().fit(train.images, train.labels),
    "cropped": plain(FunctionTransformer(crop_all)).fit(train.images, train.labels),
    "augmented": plain().fit(*both),
}

# %% [markdown]
# It is tempting to keep whichever repair scores best on the pictures from elsewhere. But they would then be validation
# data, and we would have no test left. So we choose by our imitation, on validation patients. Cover the last column
# while you choose.

# %%
tests = {
    "at home": (validation.images, validation.labels),
    "at home, exported": (exported(validation.images), validation.labels),
    "from elsewhere": (elsewhere.images, elsewhere.labels),
}
table = {place: {name: each.score(*test) for name, each in repairs.items()} for place, test in tests.items()}
lesson.table("repairs", pd.DataFrame(table).rename_axis("repair"), first, second)

# %% [markdown]
# Without a repair, merely exporting the slices takes away almost half of the accuracy. Both repairs win some of it
# back, and both lose some accuracy at home, cropping the most. We would still choose cropping. But the last column
# gains much less than our imitation promised, so the real shift is more than cropping and brightness. For one thing,
# the mix of classes differs. Most pictures from elsewhere show meningiomas, so always answering "meningioma" would beat
# both repairs there.
#
# The trained model has had the second repair already. Its [model card](../docs/model-card.md) shows that it loses
# little on the imitation, and still it fell on the real thing.
#
# ## Knowing when not to answer
#
# Our model knows three classes, and its probabilities always add up to 1. So by itself it would name a tumour in a
# healthy head, and even in a cat. Low confidence does not warn us, because a [network](../docs/glossary.md#network) can
# be very confident about a picture that is unlike any it has seen. It needs checks of their own, after which it may
# *abstain*.

# %%
drawings.abstention()

# %% [markdown]
# The first check stops a picture whose pixels are all equal. The second sums up a picture in 80 numbers $x$, which are
# its brightness in 8 x 8 squares and the strength of its edges in 4 x 4. The training slices give the mean $\mu$ of
# these numbers. They also give the covariance matrix $\Sigma$, which says how much the numbers vary, alone and
# together. The *Mahalanobis distance* says how many standard deviations lie between the picture and that mean:
#
# $$d = \sqrt{(x - \mu)^\top \, \Sigma^{-1} \, (x - \mu)}$$
#
# The third check asks whether the outline has any area that looks like a tumour. The last two checks have thresholds,
# which were set on training and validation patients so that nearly all their slices pass. No picture in the next table
# helped to set them.

# %%
from btlib.abstention import reasons_to_abstain

pictures = {name: part.images for name, part in places.items()}
pictures |= {"healthy heads": healthy.images, "photographs": sample_pictures(PHOTOGRAPHS, model.size_)}
reasons = {name: pd.Series(reasons_to_abstain(model, images)) for name, images in pictures.items()}
shares = {name: each.replace("", "names a tumour").value_counts(normalize=True) for name, each in reasons.items()}
lesson.table("abstention", pd.DataFrame(shares).fillna(0).T.rename_axis("share of"), first, second)

# %% [markdown]
# The checks stop every photograph, and let nearly all new patients at home through. They also turn away a quarter of
# the tumours from elsewhere. **But the model still names a tumour in three of every four healthy heads.** It has never
# seen a healthy head, and it takes some part of most of them for a tumour. A stricter threshold would catch more of
# them, but it would also miss more real tumours. A model for a clinic would have to learn from healthy heads too.
#
# ## Your own picture
#
# Set `picture` to the path of a file: a scan from a textbook, or any photograph. In Colab, upload it first. Do not
# upload a real person's scan without permission. `predict` does what `btlib predict tumour_guided FILE` does in a
# terminal. Until you choose a file, we use a cat.

# %%
import skimage.data
from PIL import Image

picture = ""
if not picture:
    lesson.outputs.mkdir(parents=True, exist_ok=True)
    Image.fromarray(skimage.data.chelsea()).save(picture := lesson.outputs / "cat.png")

# %% [markdown]
# If the model abstains, it gives no probabilities, so they show as `NaN`. If it answers, the picture also shows its
# outline. The answer is a classroom model's guess, and is not for clinical use.

# %%
from pathlib import Path
from tempfile import TemporaryDirectory

from IPython.display import display

from btlib.course.predict import predict

with TemporaryDirectory() as folder:
    display(predict("tumour_guided", [picture], overlays=folder).drop(columns="file"))
    display(Image.fromarray(np.asarray(Image.open(min(Path(folder).iterdir())))))

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** `right` says for each picture whether the model was right, and `originals` is what `overlap` returned. Return
# the accuracy on the pictures that are no copies.


# %% tags=["exercise"]
def accuracy_without_copies(right, originals):
    return ...


if check(accuracy_without_copies):
    print(f"The nearest neighbour, without the copies: {accuracy_without_copies(right, originals):.1%}")

# %% [markdown]
# **2.** A model answers if its evidence for a tumour reaches a threshold. `evidence` has a value for each validation
# slice. Use `np.quantile` to return the threshold at which a share `coverage` of them are answered.


# %% tags=["exercise"]
def threshold_for(evidence, coverage):
    return ...


if check(threshold_for):
    peaks = tumour_probability(model.network_, unseen.images[::5]).max(axis=(1, 2))
    print(f"95 % of these slices have a pixel whose probability is above {threshold_for(peaks, 0.95):.2f}")

# %% [markdown]
# **3.** If the numbers do not depend on each other, the Mahalanobis distance is simple. `training_rows` has a row for
# each picture, and a column for each number. Measure how many standard deviations (`np.std`) each number of `row` lies
# from its column's mean. Return the root of the sum of their squares.


# %% tags=["exercise"]
def distance_from(training_rows, row):
    return ...


if check(distance_from):
    home = summary(first.images).to_numpy()
    for name, images in pictures.items():
        print(f"{name}: {np.median([distance_from(home, row) for row in summary(images).to_numpy()]):.1f}")

# %% [markdown]
# ### Questions
#
# Answer each before you open it.
#
# <details><summary>A paper trains on Figshare, tests on a Kaggle collection, and reports 98 %. What do you ask?</summary>
#
# Whether the two collections share pictures or patients. Different names and different sizes prove nothing.
#
# </details>
#
# <details><summary>Does "no tumour found" mean that the head is healthy?</summary>
#
# No. The threshold lets the model miss a few real tumours, and it knows only three kinds. It also sees only one slice.
#
# </details>
#
# <details><summary>We looked at the pictures from elsewhere before we designed the repairs. Does that matter?</summary>
#
# Yes, a little. We did not train on them, but the repairs suit this shift. The next hospital may differ in other ways,
# so only a third collection could confirm them.
#
# </details>
#
# ### Experiments
#
# 1. Look at the pictures from elsewhere that the model gets wrong, with `plots.slices`. What do they have in common?
# 2. Combine both repairs. Predict the result on the exported slices first.
# 3. Is the model more accurate on the pictures from elsewhere that it answers than on all of them?

# %% [markdown]
# ## Summary
#
# - A second data set is a test only after you have removed what it shares with the first.
# - Scores fall away from home. Measure the shift, and choose a repair without using the test.
# - A classifier answers everything, unless you give it a way to abstain. Measure that too.
#
# ## Further reading
#
# - Zech and co-authors (2018), [on a model that recognised the hospital](https://doi.org/10.1371/journal.pmed.1002683).
# - scikit-learn's user guide, [Novelty and outlier detection](https://scikit-learn.org/stable/modules/outlier_detection.html).

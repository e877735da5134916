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
# # 7. Beyond the papers: earning the score
#
# <!-- colab 07_beyond_the_papers -->
#
# Under a fair test the papers' networks lose much of their accuracy. In this notebook we try to win it back, with a
# network that learns from the tumour masks where to look. Then we treat our own result as we treated theirs.
#
# **By the end you can**
#
# - improve a model one change at a time, on validation patients;
# - explain attention, and teach it with masks that are not needed afterwards;
# - test where a network looks, and what else would predict its labels;
# - check its probabilities, let it abstain, and save it.
#
# **You need** notebooks 1, 2 and 6. **Run time** on two CPU cores: about two minutes under `demo`, and up to an hour
# under `class`. Finished folds are kept on disk, so an interrupted run picks up where it stopped.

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
from dataclasses import replace
from functools import partial

import jax
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from flax import nnx
from scipy import ndimage, optimize, special
from sklearn.base import clone

import btlib
from btlib import plots
from btlib.course.exercises import check
from btlib.course.lesson import Lesson
from btlib.evaluation import folds, holdout
from btlib.models import Guided

lesson = Lesson("07", profile)
settings = lesson.settings
data = lesson.load(settings.guided_size)
has_masks = data.masks is not None and data.masks.any()
data

# %% [markdown]
# ## Why the papers' networks fail on new patients
#
# A label says one thing about a whole slice, and the tumour is a few pixels in a hundred. With only a couple of hundred
# patients, remembering skulls is an easier way to get the training labels right than finding tumours. We will make
# two changes that take the easy way away.
#
# The first is *augmentation*: each time a slice is used, it is turned, zoomed, shifted and mirrored at random, and its
# greys, focus and noise are varied. The diagnosis stays the same, but the exact picture never comes back. The mask
# moves with it. Here is one slice, six times.

# %%
from btlib.training.augmentation import augment

copies = data[[len(data) // 2] * 6]
moved, moved_masks = augment(copies.images, copies.masks, jax.random.key(0))
shown = replace(copies, images=255 * np.array(moved), masks=np.array(moved_masks) if has_masks else None)
lesson.figure("augmented", plots.slices(shown), data)

# %% [markdown]
# Varying the focus matters more than it seems. Turning a picture blurs it a little, because new pixels are mixed from old
# ones. Left at that, a network would train only on soft slices, and be tested only on sharp ones.
#
# The second change is to the network's last step. Its convolutions turn a slice into a grid of *cells*, one for every
# square of 16 x 16 pixels. Each cell casts a *vote*, which is a logit for each class. Each also gets a score, and a
# softmax over all the cells turns the scores into *attention*: positive weights that add up to 1. The answer is the
# weighted sum of the votes.


# %%
def answer(scores, votes):
    weights = special.softmax(scores)
    return weights, weights @ votes


votes = np.array([[1.0, 0.0], [1.0, 0.0], [1.0, 0.0], [0.0, 2.0]])  # four cells and two classes
for scores in ([0, 0, 0, 0], [0, 0, 0, 4]):
    weights, logits = answer(scores, votes)
    print(f"scores {scores}: attention {weights.round(2)}, answer {logits.round(2)}")

# %% [markdown]
# One cell can outvote all the rest, if it holds the attention. Nothing so far says *which* cell should. That is what
# the masks are for. During training we add a second cross-entropy to the loss, between the attention and the mask,
# which is shrunk to the grid and scaled to add up to 1. It is small only if the network looks at the tumour. A third
# asks the tumour's own cells to vote rightly. Here is the second, with the tumour in the last of four cells.

# %%
mask = np.array([0, 0, 0, 1.0])
for scores in ([0, 0, 0, 4.0], [0, 0, 0, 0.0], [4.0, 0, 0, 0]):
    print(scores, f"loss for looking away: {-(mask / mask.sum()) @ special.log_softmax(scores):.2f}")

# %% [markdown]
# **To predict, the network needs no mask.** It averages its answers for the slice and its mirror image. The code is in
# `btlib/models/guided.py`.
#
# Masks also offer a way to save time: train on a *window*, half as wide as the slice, placed at random but always
# holding the tumour's middle. That is a quarter of the pixels. A network made only of convolutions can still be run on
# whole slices later.
#
# ## One change at a time
#
# An *ablation* adds or removes one change at a time, to show what each is worth. It compares *recipes*, or networks
# with their training settings, so we must not look at test patients. We take the first fold's training patients, and
# set a quarter of them aside for validation. To keep this quick, we train each recipe once, and briefly.

# %%
small = lesson.load(settings.ablation_size)
train, test = folds(data, n_folds=settings.guided_folds)[0]
learn, validation = (train[rows] for rows in holdout(data[train], 0.25))
print(f"{len(learn)} slices to learn from, {len(validation)} to validate on, {len(test)} untouched")

# %% [markdown]
# We start from a small *ResNet*, a network whose layers each add a correction to their input, with fewer weights than
# BTC-fCNN has at its paper's size. The next two steps add augmentation and masks. The fourth swaps the network for the
# first three of ResNet-18's four stages, pretrained on photographs, which needs fewer epochs. The last row is a side
# branch: the third step again, in windows.

# %%
windowed = btlib.CNNClassifier("tumour_guided_small", **settings.ablation_changes)
whole = btlib.CNNClassifier(partial(Guided, pretrained=False, window=1), **vars(windowed.recipe()))
unmasked = replace(small, masks=None)
steps = {
    "attention alone": (clone(whole).set_params(augment=False), unmasked),
    "+ augmentation": (whole, unmasked),
    "+ masks": (whole, small),
    "+ pretraining": (btlib.CNNClassifier("tumour_guided", **settings.ablation_pretrained), small),
    "masks in windows, no pretraining": (windowed, small),
}
if not has_masks:
    print("These data have no masks, so the two steps that need them are left out.")
    del steps["+ masks"], steps["masks in windows, no pretraining"]
ladder = {name: btlib.evaluate(net, given, [(learn, validation)]) for name, (net, given) in steps.items()}

# %%
scores = btlib.compare(ladder)
lesson.table("ablation", scores[["accuracy", "low", "high", "loss", "fit seconds"]], small)
lesson.figure("ablation", plots.accuracies(ladder), small)

# %% [markdown]
# Read the intervals before the dots. With so few validation patients, and one random seed, only a large step is more
# than luck. A step may also pay in time and not in accuracy: compare the `fit seconds` with and without windows.
# Augmentation makes the task harder, so a short training may lose by it. Under `demo`, training is too brief for any
# step to show, in accuracy or in time: read the committed table instead.
#
# ## The fair test
#
# Two final candidates go to the test folds, once each: the pretrained network, and the small one in windows. That one
# starts *from scratch*, with random weights, and so shows what the training does without any help from photographs.

# %%
medium = lesson.load(settings.scratch_size)
candidates = {
    "tumour-guided, from scratch": (btlib.CNNClassifier("tumour_guided_small", **settings.scratch_changes), medium),
    "tumour-guided": (btlib.CNNClassifier("tumour_guided", **settings.guided_changes), data),
}
if profile == "paper":
    lesson.estimate(*candidates["tumour-guided"], fits=10)
finals = {}
for name, (net, given) in candidates.items():
    finals[name] = btlib.evaluate(net, given, n_folds=settings.guided_folds)
    lesson.record(name, {"by patient": finals[name]}, given)
result = finals["tumour-guided"]
model = result.models[0]  # it has never seen the patients in `test`

# %% [markdown]
# Some published scores use the publisher's folds (notebook 1), so `paper` has those too. They divide some
# families of IDs, and so leak a little.

# %%
if settings.guided_official and data.folds is not None:
    finals["tumour-guided, official folds"] = btlib.evaluate(*candidates["tumour-guided"], split="official")
scores = btlib.compare(finals)
lesson.table(
    "scores", scores[["accuracy", "low", "high", "balanced accuracy", "AUC", "leak", "leak found"]], medium, data
)
lesson.figure("confusion", plots.confusions(finals), medium, data)

# %% [markdown]
# One caution: all the folds share a recipe, and the first fold's validation patients are the other folds' test patients.
# Having chosen the recipe on them flatters these scores slightly. So does the fact that each candidate has a forerunner,
# whose mistakes on these test folds we studied. With the pretrained network at two sizes, under `class` and
# `paper`, that makes five candidates in all.
#
# Here is the headline figure of notebook 6 with the new rows. If you have not run the earlier notebooks under this
# profile, it shows the committed results. Under `demo` the new rows had only a third of the slices, two folds and a few
# epochs, so do not rank them by it.

# %%
yours, committed = lesson.recorded()
is_yours = "cnn12" in set(yours.results["method"]) or lesson.own_data or committed is None
records = yours if is_yours else committed
lesson.figure("headline", plots.headline(records.table()), records)

# %% [markdown]
# ## Where does it look?
#
# A good score can have a bad reason. *Grad-CAM* makes a *heat map*, a picture of which places drove the answer, for any
# convolutional network: it weights each of the last feature maps by how much it raises the winning logit, and adds them
# up. We train some of the papers' networks on our three classes, and compare them with ours on slices that none of them
# trained on. The *control* is our network untrained, with random weights. Yellow is hottest, and the white
# outline is the mask.

# %%
marked = test[data.masks[test].any(axis=(1, 2))] if has_masks else test
sample = np.random.default_rng(0).permutation(marked)[: settings.guided_sample]

# %% tags=["long"]
from btlib.heat_maps import attention, grad_cam

heat = {}
for name, (size, changes) in settings.explained.items():
    given = lesson.load(size)
    network = btlib.evaluate(btlib.CNNClassifier(name, **changes), given, [(train, test)]).models[0].network_
    heat[f"{name}, Grad-CAM"] = grad_cam(network, given.images[sample]), given[sample]
untrained = Guided(data.size, len(data.classes), nnx.Rngs(0), blank=True, stages=model.network_.stages)
heat["random weights, Grad-CAM"] = grad_cam(untrained, data.images[sample]), data[sample]
heat["tumour-guided, Grad-CAM"] = grad_cam(model.network_, data.images[sample]), data[sample]
heat["tumour-guided, attention"] = attention(model.network_, data.images[sample]), data[sample]
lesson.figure("heat_maps", plots.heat_maps_over(heat), data)

# %% [markdown]
# Heat maps are easy to admire, and a few hand-picked ones prove nothing. With masks we can score them: how often does the
# hottest pixel lie inside the tumour? A pixel picked at random would do so as often as the tumour's share of the slice.


# %% tags=["long"]
def peak_in_tumour(maps, slices):
    peaks = maps.reshape(len(maps), -1).argmax(axis=1)
    return slices.masks.reshape(len(maps), -1)[np.arange(len(maps)), peaks].mean()


if has_masks:
    hits = {"a random pixel": data.masks[sample].mean()} | {name: peak_in_tumour(*pair) for name, pair in heat.items()}
    lesson.table("pointing", pd.DataFrame({"peak in tumour": hits}), data)
else:
    lesson.skip("pointing", "These data have no masks, so the heat maps cannot be scored.")

# %% [markdown]
# Judge each row against the control and not against zero, since even random filters may respond to bright patches. Our
# network's two rows differ. Its attention is the very weight that it gives each cell. Grad-CAM is an estimate from
# outside: it shows which cells would vote for the winner, whether or not they are listened to.
#
# ## What else predicts the label?
#
# A *shortcut* is a clue that works in this collection and need not work in the next hospital. To find one, remove what
# ought to matter and see what accuracy is left. We make three damaged copies of the data.

# %%
tiny = lesson.load(64)
heads = np.array([ndimage.binary_fill_holes(image > 25) for image in tiny.images])
views = {"whole slice": tiny.images, "head outline alone": 255 * heads}
if has_masks:
    views |= {"tumour blanked out": tiny.images * ~tiny.masks, "mask alone": 255 * tiny.masks}
views = {name: replace(tiny, images=images.astype(np.uint8), masks=None) for name, images in views.items()}
examples = replace(tiny[[sample[0]] * len(views)], images=np.array([view.images[sample[0]] for view in views.values()]))
lesson.figure("views", plots.slices(examples, views, outline=False), tiny)

# %% [markdown]
# One plain classifier, notebook 5's support vector machine on thumbnails, is trained and tested on each copy, by
# patient.

# %%
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from btlib.features import Thumbnails

plain = make_pipeline(Thumbnails(24), PCA(0.9, svd_solver="covariance_eigh", random_state=0), SVC(C=3, random_state=0))
shortcuts = {name: btlib.evaluate(plain, view, n_folds=settings.guided_folds) for name, view in views.items()}
largest_class = pd.Series(data.labels).value_counts(normalize=True).max()
lesson.figure("shortcuts", plots.accuracies(shortcuts, baseline=largest_class), tiny)
scores = btlib.compare(shortcuts)
lesson.table("shortcuts", scores[["accuracy", "low", "high", "balanced accuracy"]], tiny)

# %% [markdown]
# Whatever the outline earns above the dotted line comes with no tumour in sight: it tells where the slice passes
# through the head, and slices were chosen where the tumour is. Blanking is a weaker test than it seems, because the
# black hole gives away the mask, and the last row shows what place and shape are worth by themselves. Radiologists use
# those clues too.
#
# A *confounder* is something that goes with the label for reasons outside the picture. In Figshare, every patient ID that
# starts with `MR` is a glioma, so those scans may have come by another route. Might the model be recognising the route?

# %%
rows = result.predictions.assign(right=result.predictions["label"] == result.predictions["predicted"])
if data.patients is not None and (is_mr := np.char.startswith(data.patients, "MR")).any():
    by_source = rows.groupby([rows["label"], np.where(is_mr[rows["index"]], "MR...", "other")])
    table = by_source.agg(slices=("right", "size"), patients=("group", "nunique"), accuracy=("right", "mean"))
    lesson.table("id_prefix", table.rename_axis(["class", "ID"]), data)
else:
    lesson.skip("id_prefix", f"No patient ID in the {data.name} data starts with MR.")

# %% [markdown]
# With real scans, compare the two rows of gliomas. If the model leaned on the source, it would do clearly worse on the
# gliomas that share their source with the other classes. A gap raises that suspicion, though those gliomas may also
# just be harder. Only scans from another hospital could lay it to rest.
#
# ## Are its probabilities right?
#
# A model's *confidence* is the probability that it gives to its answer. It is *calibrated* if, of the answers that it
# gives with 80 % confidence, 80 % are right. A common repair is *temperature scaling*: divide the logits by one number
# before the softmax. Above 1 it softens the probabilities, and below 1 it sharpens them. No answer changes. The
# temperature is learnt, so it needs patients of its own: we use the ablation's pretrained model, fit the temperature on
# its validation patients, and judge it on the untouched ones.

# %%
last = ladder["+ pretraining"].models[0]
truth = np.searchsorted(last.classes_, small.labels)
validation_logits, test_logits = (np.log(last.predict_proba(small.images[part])) for part in (validation, test))


def loss(temperature, logits, rows):
    return -special.log_softmax(logits / temperature, axis=1)[np.arange(len(rows)), truth[rows]].mean()


temperature = optimize.minimize_scalar(loss, bounds=(0.1, 10), args=(validation_logits, validation)).x

# %% [markdown]
# A *reliability diagram* sorts the answers by confidence into bins of equal size, and plots each bin's accuracy against
# its mean confidence. The *calibration error* is the mean distance from the diagonal.

# %%
figure, ax = plt.subplots(figsize=(7, 5))
ax.axline((1, 1), slope=1, color="0.5", linestyle=":", label="calibrated")
report = {}
for name, t in {"as trained": 1.0, "scaled": temperature}.items():
    p = special.softmax(test_logits / t, axis=1)
    answers = pd.DataFrame({"confidence": p.max(axis=1), "accuracy": p.argmax(axis=1) == truth[test]})
    batches = answers.sort_values("confidence").groupby(8 * np.arange(len(test)) // len(test)).mean()
    ax.plot(batches["confidence"], batches["accuracy"], "o-", label=name)
    error = (batches["confidence"] - batches["accuracy"]).abs().mean()
    report[name] = {"temperature": t, "loss": loss(t, test_logits, test), "calibration error": error}
ax.set(xlabel="mean confidence", ylabel="accuracy")
ax.legend()
lesson.figure("reliability", figure, small)
lesson.table("calibration", pd.DataFrame(report).T, small)

# %% [markdown]
# Points above the diagonal are too modest, and points below it too sure. Our training aims at a confidence a little
# under 100 % on purpose, which is called *label smoothing*, so modesty would be no surprise. Scaling need not help: a
# temperature from so few patients is itself noisy.
#
# Confidence is useful even when it is not calibrated. The model may *abstain* on its least confident slices, and pass them
# to a person. *Coverage* is the share that it still answers. Here we return to the final model and all its test folds.

# %%
ranked = rows["right"].iloc[np.argsort(-result.scores.max(axis=1).to_numpy())].to_numpy()
coverage, accuracy = np.arange(1, len(ranked) + 1) / len(ranked), ranked.cumsum() / np.arange(1, len(ranked) + 1)
figure, ax = plt.subplots(figsize=(8, 4))
ax.plot(100 * coverage[coverage > 0.2], 100 * accuracy[coverage > 0.2])
ax.set(xlabel="coverage (% of slices answered)", ylabel="accuracy on those (%)")
ax.grid()
lesson.figure("coverage", figure, data)

# %% [markdown]
# The curve describes the trade. To *use* it, you would choose the threshold on validation patients.
#
# ## One answer for each patient
#
# A diagnosis belongs to a person, and we have several slices of each. Averaging their probabilities lets the clear slices
# outvote the doubtful ones. (A patient with slices of two classes counts once for each.)

# %%
pooled = result.scores.groupby([rows["group"], rows["label"]]).mean()
is_right = pooled.idxmax(axis=1) == pooled.index.get_level_values("label")
counts = {"slices": rows["right"], "patients": is_right}
table = {name: {"right": each.sum(), "of": len(each), "accuracy": each.mean()} for name, each in counts.items()}
lesson.table("patients", pd.DataFrame(table).T, data)

# %% [markdown]
# Patients with few slices now count as much as those with many, so this score can go either way.
#
# ## Other scanners
#
# We have no second hospital, but we can spoil the test slices in ways that scanners differ. Each kind comes twice. Only
# the weaker noise and the weaker blur lie within the range of our augmentation.

# %%
images, rng = data.images[sample] / 255, np.random.default_rng(0)
spoilt = {
    "unchanged": images,
    **{f"noise {share:.0%}": abs(images + rng.normal(0, share, images.shape)) for share in (0.03, 0.1)},
    **{
        f"blur {share:.1%}": ndimage.gaussian_filter(images, share * data.size, axes=(1, 2)) for share in (0.004, 0.012)
    },
    **{f"contrast: power {power}": images**power for power in (0.5, 2)},
}
accuracies = {name: model.score(changed, data.labels[sample]) for name, changed in spoilt.items()}
lesson.table("robustness", pd.DataFrame({"accuracy": accuracies}), data)

# %% [markdown]
# Noise is given as a share of the brightest value, and blur as a share of the slice's width. A power below 1 brightens
# the middle greys, and one above 1 darkens them. This is one fold's model on a sample of its test slices, so look only
# for large falls. A cure for one is to widen the augmentation.
#
# ## Keeping the model
#
# One file holds the weights, the classes and the image size. It holds no code, so opening it runs nothing.

# %%
file = btlib.save_model(model, lesson.outputs / "tumour_guided.safetensors")
again = btlib.load_model(file)
assert np.allclose(again.predict_proba(data.images[sample[:8]]), model.predict_proba(data.images[sample[:8]]))
print(f"{file.name}: {file.stat().st_size / 1e6:.0f} MB, classes {again.classes_.tolist()}")

# %% [markdown]
# In a terminal, `btlib predict MODEL FILE...` now classifies new files. It answers for any picture at all, even a healthy
# head or a cat, with one of the classes that it knows. `docs/model-card.md` lists its limits. It is not for clinical use.

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** The hottest pixel is a harsh test. What share of a heat map's total lies inside the mask? `heat` and `mask` are
# arrays of one shape, for one slice.


# %% tags=["exercise"]
def attention_on_tumour(heat, mask):
    return ...


if check(attention_on_tumour):
    from btlib.heat_maps import attention

    if has_masks:
        few = data[sample[:16]]
        shares = map(attention_on_tumour, attention(model.network_, few.images), few.masks)
        print(f"{np.mean(list(shares)):.0%} of the attention, on {few.masks.mean():.0%} of the pixels")


# %% [markdown]
# **2.** The model answers only when its confidence reaches `threshold`. How accurate are those answers? `probabilities`
# has a row for each slice, and `truth` the position of each true class.


# %% tags=["exercise"]
def accuracy_when_sure(probabilities, truth, threshold):
    return ...


if check(accuracy_when_sure):
    p = special.softmax(validation_logits, axis=1)
    half = np.median(p.max(axis=1))
    print(f"The surer half of the validation slices: {accuracy_when_sure(p, truth[validation], half):.1%} right")


# %% [markdown]
# **3.** An *ensemble* averages the probabilities of two models. `first` and `second` have a row of them for each slice.
# Return, for each slice, the position of the class that the ensemble picks.


# %% tags=["exercise"]
def ensemble(first, second):
    return ...


if check(ensemble):
    one, other = (ladder[step].scores.to_numpy() for step in ("+ augmentation", "+ pretraining"))
    print(f"Two steps of the ablation together: {np.mean(ensemble(one, other) == truth[validation]):.1%}")


# %% [markdown]
# ### Questions
#
# Answer each before you open it.
#
# <details><summary>The network trains on masks. Why is testing it not a leak?</summary>
#
# It sees only the training patients' masks. To predict, it gets the slice alone, as it would in a hospital.
#
# </details>
#
# <details><summary>Why must a heat map be scored against random weights?</summary>
#
# Many tumours are bright, and even an untrained filter may respond to brightness. Only what exceeds the control was
# learnt.
#
# </details>
#
# <details><summary>Can temperature scaling raise the accuracy?</summary>
#
# No. Dividing all the logits by one positive number keeps their order.
#
# </details>
#
# ### Experiments
#
# 1. Repeat the last row of the ablation with `random_state=1` and `2`. Which steps are larger than that spread?
# 2. Give each training slice the mask of some other slice. Predict what happens to accuracy and to attention, then try
#    it.
# 3. On the validation patients, choose the confidence below which `last` must abstain to be 99 % right. Does that hold
#    on `test`?

# %% [markdown]
# ## Summary
#
# - With few patients, tell the network where to look. Masks can teach it without being needed to predict.
# - Compare recipes on validation patients, send few candidates to the test, and say how many.
# - Score heat maps against masks and against a control, and test what predicts the label without the tumour.
# - Accuracy is not all: check the probabilities, the answers by patient, and slices that are spoilt.
#
# ## Further reading
#
# - scikit-learn's user guide, [Probability calibration](https://scikit-learn.org/stable/modules/calibration.html).
# - Dive into Deep Learning, [Image augmentation](https://d2l.ai/chapter_computer-vision/image-augmentation.html).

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
# # 7. Beyond the papers: earning the score
#
# <!-- colab 07_beyond_the_papers -->
#
# Under a fair test, the papers' [networks](../docs/glossary.md#network) lose much of their
# [accuracy](../docs/glossary.md#accuracy). In this notebook we try to win it back, with a network that learns from the
# tumour [masks](../docs/glossary.md#mask) where to look. Then we check our own result as strictly as we checked theirs.
#
# **By the end you can**
#
# - improve a model one change at a time, on [validation](../docs/glossary.md#validation) patients;
# - write a [loss](../docs/glossary.md#loss) that teaches [attention](../docs/glossary.md#attention) from masks;
# - test where a network looks, and what else would predict its [labels](../docs/glossary.md#label);
# - check its probabilities, let it decline to answer, and save it.
#
# **You need** [notebook 1](01_data.ipynb), [notebook 2](02_cnn_design.ipynb) and [notebook 6](06_comparison.ipynb).
# **Run time:** about 50 minutes under `class`, [on two processor cores](../docs/performance.md). `demo` is quicker.
# Finished [folds](../docs/glossary.md#fold) are kept on disk, so an interrupted run goes on where it stopped.
#
# Under `demo`, training is too brief for these networks to learn much. Read the committed table that follows each of
# yours. The text describes those real results.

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
from dataclasses import replace
from functools import partial

import jax
import matplotlib.pyplot as plt
import numpy as np
import optax
import pandas as pd
from flax import nnx
from scipy import ndimage, optimize, special
from sklearn.base import clone

import btlib
from btlib import plots
from btlib.course import drawings
from btlib.course.exercises import answer_or_solution, check
from btlib.course.lesson import Lesson
from btlib.evaluation import folds, holdout

lesson = Lesson("07", profile)
settings = lesson.settings
data = lesson.load(settings.guided_size)
data

# %% [markdown]
# ## Why the papers' networks fail on new patients
#
# A label says one thing about a whole [slice](../docs/glossary.md#slice), but the tumour covers only a few pixels in a
# hundred. With about two hundred patients, the easiest way to get the training labels right is to remember each head.
# We will make two changes that make this harder.
#
# The first is [augmentation](../docs/glossary.md#augmentation). Each time a slice is used, it is turned, zoomed,
# shifted and mirrored at random. Its greys, sharpness and noise are varied too. The class stays the same, but the exact
# picture never comes back. The mask moves with the picture. Here is one slice, six times.

# %%
from btlib.training.augmentation import augment

copies = data[[len(data) // 2] * 6]
moved, moved_masks = augment(copies.images, copies.masks, jax.random.key(0))
lesson.figure("augmented", plots.slices(replace(copies, images=255 * moved, masks=moved_masks)), data)

# %% [markdown]
# ## Attention, guided by masks
#
# The second change is to the network's last step. Its [convolutions](../docs/glossary.md#convolution) turn a slice into
# a grid of *cells*, one for every square of 16 x 16 pixels. Each cell $c$ gives a *vote* $v_c$, which is a
# [logit](../docs/glossary.md#logit) for each class. It also gives a score $s_c$ for its own importance. A
# [softmax](../docs/glossary.md#softmax) over all the cells turns the scores into the attention $a_c$. The network's
# logits $z$ are the weighted sum of the votes:
#
# $$a_c = \frac{e^{s_c}}{\sum_d e^{s_d}} \qquad\qquad z = \sum_c a_c\, v_c$$

# %%
drawings.guided_attention()

# %% [markdown]
# One cell can outvote all the rest, if it has the attention. The masks say *which* cell should have it. Let $t_c$ be
# the share of the tumour that lies in cell $c$, let $y$ be the true class, and let CE be the
# [cross-entropy](../docs/glossary.md#cross-entropy). Our loss has three terms:
#
# $$L = \underbrace{\text{CE}(z,\, y)}_{\text{wrong answer}} \;\; \underbrace{- \sum_c t_c \log a_c}_{\text{looks away}} \;\; + \;\; \underbrace{\text{CE}\Big(\sum_c t_c\, v_c,\; y\Big)}_{\text{tumour votes wrongly}}$$
#
# The second term is small only if the attention lies on the tumour. The third computes the answer as if the attention
# were already perfect. It teaches the tumour's cells to vote for the true class from the first step on. **To predict,
# the network needs no mask.**
#
# In the code, `network.look` returns $\log a$ and $v$. `smooth_labels` aims at a probability a little under 100 %,
# which is called *label smoothing*.

# %%
from btlib.models.guided import Guided, tumour_shares


def weighted_vote(weights, votes):
    return (weights[..., None] * votes).sum(axis=(1, 2))


def guided_loss(network, images, labels, masks, key):
    log_attention, votes = network.look(images)
    logits = weighted_vote(jax.numpy.exp(log_attention), votes)
    wanted = optax.smooth_labels(jax.nn.one_hot(labels, votes.shape[-1]), 0.05)
    wrong_answer = optax.softmax_cross_entropy(logits, wanted)
    if masks is None:
        return wrong_answer, logits
    tumour = tumour_shares(masks, cells=votes.shape[1])
    looks_away = -(tumour * log_attention).sum(axis=(1, 2))
    votes_wrongly = optax.softmax_cross_entropy(weighted_vote(tumour, votes), wanted)
    return wrong_answer + looks_away + votes_wrongly, logits


# %% [markdown]
# `Guided` supplies the convolutions. They form a [ResNet](../docs/glossary.md#resnet), a network whose layers each add
# a correction to their input. We define two [recipes](../docs/glossary.md#recipe) with our loss. One is a small ResNet
# that starts *from scratch*, with random weights. The other is the first three of ResNet-18's four stages,
# [pretrained](../docs/glossary.md#pretrained) on photographs. To predict, both average their answers for the slice and
# its mirror image.

# %%
shared = {"loss": guided_loss, "augment": True, "warmup_steps": 60, "cosine_decay": True}
scratch = btlib.CNNClassifier(partial(Guided, pretrained=False), epochs=15, learning_rate=0.003, **shared)
pretrained = btlib.CNNClassifier(partial(Guided, stages=3), epochs=8, learning_rate=0.0015, **shared)

# %% [markdown]
# ## One change at a time
#
# An [ablation](../docs/glossary.md#ablation) adds one change at a time, to show what each is worth. We use it to choose
# a recipe, so it must not look at test patients. We take the first fold's training patients, and set a quarter of them
# aside for validation.

# %%
small = lesson.load(settings.ablation_size)
pairs = folds(data, n_folds=settings.guided_folds)
train, test = pairs[0]
fitting, validation = (train[rows] for rows in holdout(data[train], 0.25))
print(f"{len(fitting)} slices to learn from, {len(validation)} to validate on, {len(test)} untouched")


def validate(net, data):
    return btlib.evaluate(net, data, [(fitting, validation)])


# %% [markdown]
# The first two steps hide the masks, so the loss has only its first term. To save time, we train each step once, and
# for fewer [epochs](../docs/glossary.md#epoch) than above.

# %%
brief, unmasked = clone(scratch).set_params(**settings.ablation_changes), replace(small, masks=None)
ladder = {
    "attention alone": validate(clone(brief).set_params(augment=False), unmasked),
    "+ augmentation": validate(brief, unmasked),
}

# %% [markdown] tags=["masks"]
# Now we add the masks. They also offer a way to save time. The library's `"tumour_guided_small"` is our small network
# and loss, but it trains on a *window* of each slice. The window is half as wide as the slice, and is placed at random
# around the tumour. A network that is made only of convolutions can still predict on whole slices.

# %% tags=["masks"]
ladder["+ masks"] = validate(brief, small)
windowed = btlib.CNNClassifier("tumour_guided_small", **settings.ablation_changes)
ladder["+ masks, in windows"] = validate(windowed, small)

# %% [markdown]
# The last step uses whole slices again, with the pretrained network. Compare it with `+ masks`. The layers and the
# [learning rate](../docs/glossary.md#learning-rate) change too, so not all of the gain need come from pretraining.

# %%
ladder["+ pretraining"] = validate(clone(pretrained).set_params(**settings.ablation_pretrained), small)
lesson.table("ablation", btlib.compare(ladder)[["accuracy", "low", "high", "loss", "fit seconds"]], small)
lesson.figure("ablation", plots.accuracies(ladder), small)

# %% [markdown]
# On real scans, the masks make the largest difference. Read the [intervals](../docs/glossary.md#interval) before the
# dots: with so few validation patients, and one [seed](../docs/glossary.md#seed), only a large step is more than luck.
# On real scans, windows save time (`fit seconds`), and may cost some accuracy. We accept that for the small network, to
# keep the run short.
#
# ## Two more changes
#
# The library's `"tumour_guided"` is our pretrained network and loss, trained in windows for 24 epochs, with two
# additions. They were chosen on validation patients too, in [longer runs](../docs/models.md). The first is a *wide*
# augmentation, which imitates other scanners and the way in which pictures are exported. It crops the slice, lights it
# unevenly, clips its brightest greys, and rounds it as JPEG does.

# %%
moved, moved_masks = augment(copies.images, copies.masks, jax.random.key(0), wide=True)
lesson.figure("augmented_widely", plots.slices(copies.with_images(255 * moved), outline=False), data)

# %% [markdown]
# The second addition is an *outline*. A few more layers give each pixel a probability of being tumour. They are taught
# by the [Dice score](../docs/glossary.md#dice-score), which compares the pixels $F$ that the network found with the
# pixels $M$ of the mask. It is 1 if they are the same, and 0 if they share no pixel:
#
# $$\text{Dice} = \frac{2\, |F \cap M|}{|F| + |M|}$$
#
# The loss gains the term $1 - \text{Dice}$, and a cross-entropy for each pixel.
#
# ## The fair test
#
# Two final candidates go to the test folds: `"tumour_guided"`, and the small network in windows. The small one shows
# what the masks achieve without any help from photographs. The two can get slices of different sizes, which the table's
# caption gives in the order of its rows. To save time, `demo` and `class` take `"tumour_guided_quick"` in place of the
# first. It has the outline but not the wide augmentation, and trains for half as many epochs.

# %%
net = btlib.CNNClassifier(settings.guided_recipe, **settings.guided_changes)
small_net = btlib.CNNClassifier("tumour_guided_small", **settings.scratch_changes)
medium = lesson.load(settings.scratch_size)
finals = {}
for name, candidate, given in [("tumour-guided, from scratch", small_net, medium), ("tumour-guided", net, data)]:
    finals[name] = btlib.evaluate(candidate, given, pairs)
    lesson.record(name, {"by patient": finals[name]}, given)
result = finals["tumour-guided"]
model = result.models[0]  # it has never seen the patients in `test`

# %% [markdown]
# Some published scores use the publisher's folds ([notebook 1](01_data.ipynb)), so the
# [profile](../docs/glossary.md#profile) `paper` adds those.

# %%
for split in settings.guided_official:
    finals[f"tumour-guided, {split} folds"] = btlib.evaluate(net, data, split)
scores = btlib.compare(finals)[["accuracy", "low", "high", "balanced accuracy", "AUC", "leak", "leak found"]]
lesson.table("scores", scores, medium, data)
lesson.figure("confusion", plots.confusions(finals), medium, data)

# %% [markdown]
# These scores are a little too good, for two reasons. The first fold's validation patients, on whom we chose the
# recipe, are test patients in the other folds. And earlier versions of both candidates were scored on these test folds,
# where we studied their mistakes. The [model card](../docs/model-card.md), a page on the model's tests and limits, says
# how many versions we tried.
#
# Here is the main figure of [notebook 6](06_comparison.ipynb), with the new rows. If you have not run the earlier
# notebooks under this profile, it shows the committed results.

# %%
records = lesson.comparison()
lesson.figure("headline", plots.headline(records.table()), records)

# %% [markdown]
# ## How good is the outline?
#
# Each fold's model outlines its own test slices. A pixel counts as found if its probability is above one half.

# %% tags=["masks"]
from btlib.outlines import tumour_probability


def dice(found, masks):
    return 2 * (found & masks).sum(axis=(1, 2)) / (found.sum(axis=(1, 2)) + masks.sum(axis=(1, 2))).clip(1)


overlaps = pd.Series(np.nan, index=range(len(data)), name="Dice")
for each, (_, tested) in zip(result.models, pairs, strict=True):
    overlaps[tested] = dice(tumour_probability(each.network_, data.images[tested]) > 0.5, data.masks[tested])
table = overlaps.groupby(data.labels).agg(["mean", "median"])
table.loc["all"] = overlaps.agg(["mean", "median"])
lesson.table("dice", table.add_suffix(" Dice").rename_axis("class"), data)

# %% [markdown]
# The mean lies below the median, because a few tumours are missed altogether. [Gliomas](../docs/glossary.md#glioma) are
# the hardest. They grow into the brain around them, so they have no sharp edge.
#
# ## Where does it look?
#
# A good score can have a bad reason. A *heat map* is a picture of which places led to the answer.
# [Grad-CAM](../docs/glossary.md#grad-cam) makes one for any [CNN](../docs/glossary.md#cnn). It takes the last
# [feature maps](../docs/glossary.md#feature-map) $A_k$, and the logit $z$ of the winning class. Each map gets a weight
# $\alpha_k$, which is its mean [gradient](../docs/glossary.md#gradient) over the rows $i$ and columns $j$. The heat $H$
# is the positive part of the weighted sum:
#
# $$\alpha_k = \operatorname*{mean}_{i,j} \frac{\partial z}{\partial A_{k,i,j}} \qquad\qquad H = \text{ReLU}\Big(\sum_k \alpha_k A_k\Big)$$

# %%
drawings.grad_cam()


# %%
def weigh_maps(maps, gradients):  # both have the shape (slices, rows, columns, channels)
    weights = gradients.mean(axis=(1, 2), keepdims=True)
    return nnx.relu((weights * maps).sum(axis=-1))


# %% [markdown]
# `grad_cam` finds the maps and their gradients, calls our function, and enlarges the result. We use test slices that no
# network here has trained on. The *control* is our network with random weights. For our own network, we can also draw
# the attention itself.

# %%
from btlib.heat_maps import attention, grad_cam

sample = np.random.default_rng(0).permutation(test)[: settings.guided_sample]
shown = data[sample]
untrained = Guided(data.size, len(data.classes), nnx.Rngs(0), blank=True, stages=3)
heat = {
    "random weights, Grad-CAM": (grad_cam(untrained, shown.images, weigh_maps), shown),
    "tumour-guided, Grad-CAM": (grad_cam(model.network_, shown.images, weigh_maps), shown),
    "tumour-guided, attention": (attention(model.network_, shown.images), shown),
}

# %% [markdown] tags=["masks"]
# The outline's probabilities make a heat map too.

# %% tags=["masks"]
heat["tumour-guided, outline"] = tumour_probability(model.network_, shown.images), shown

# %% [markdown]
# For comparison, we train networks from the papers on the same patients. Yellow is hottest, and the white outline is
# the mask.

# %% tags=["long"]
for name, (size, changes) in settings.explained.items():
    given = lesson.load(size)
    network = btlib.evaluate(btlib.CNNClassifier(name, **changes), given, [(train, test)]).models[0].network_
    heat[f"{name}, Grad-CAM"] = grad_cam(network, given.images[sample], weigh_maps), given[sample]
lesson.figure("heat_maps", plots.heat_maps_over(heat), data)


# %% [markdown]
# A few good-looking heat maps prove nothing. With masks we can score them.
#
# **Build it.** `heat_maps` and `masks` both have the shape (slices, rows, columns). Return the share of slices whose
# hottest pixel lies inside the mask.


# %% tags=["exercise"]
def peak_in_tumour(heat_maps, masks):
    return ...


peak_in_tumour = answer_or_solution(peak_in_tumour)

# %% [markdown]
# If the tumour covers 2 % of a slice, a random pixel hits it 2 % of the time. That is the table's first row.

# %% tags=["masks"]
hits = {name: peak_in_tumour(maps, slices.masks) for name, (maps, slices) in heat.items()}
lesson.table("pointing", pd.DataFrame({"peak in tumour": {"a random pixel": shown.masks.mean()} | hits}), data)

# %% [markdown]
# Compare each row with the control and not with zero, since even random [filters](../docs/glossary.md#filter) may
# respond to bright patches. On real scans, the papers' networks seldom point at the tumour. Our network's rows
# differ. Its attention is the weight that it really gives to each cell. Grad-CAM is only an estimate from outside the
# network.
#
# ## What else predicts the label?
#
# A [shortcut](../docs/glossary.md#shortcut) is a clue that works in this collection, but may not work in the next
# hospital. To find one, remove what ought to matter, and see what accuracy is left. We make damaged copies of the data.

# %%
tiny = lesson.load(64)
heads = np.array([ndimage.binary_fill_holes(image > 25) for image in tiny.images])
views = {"whole slice": tiny.images, "head outline alone": 255 * heads}

# %% tags=["masks"]
views |= {"tumour blanked out": tiny.images * ~tiny.masks, "mask alone": 255 * tiny.masks}

# %%
damaged = {name: replace(tiny.with_images(images), masks=None) for name, images in views.items()}
examples = replace(tiny[[sample[0]] * len(views)], images=np.array([images[sample[0]] for images in views.values()]))
lesson.figure("views", plots.slices(examples, views, outline=False), tiny)

# %% [markdown]
# On each copy we train and test one plain classifier, by patient. It is the [SVM](../docs/glossary.md#svm) of
# [notebook 5](05_classic_features_ovo.ipynb), on the [PCA](../docs/glossary.md#pca) of small thumbnails.

# %%
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from btlib.features import Thumbnails

plain = make_pipeline(Thumbnails(24), PCA(0.9, svd_solver="covariance_eigh", random_state=0), SVC(C=3, random_state=0))
shortcuts = {name: btlib.evaluate(plain, view, pairs) for name, view in damaged.items()}
largest_class = pd.Series(data.labels).value_counts(normalize=True).max()
lesson.figure("shortcuts", plots.accuracies(shortcuts, baseline=largest_class), tiny)
scores = btlib.compare(shortcuts)
lesson.table("shortcuts", scores[["accuracy", "low", "high", "balanced accuracy"]], tiny)

# %% [markdown]
# The outline of the head scores above the dotted line, with no tumour in sight. It tells where the slice passes through
# the head, and the slices were chosen where the tumour is. Blanking the tumour is a weaker test than it seems, because
# the black hole shows the mask. The last row shows what place and shape are worth by themselves. If it shows a small
# [leak](../docs/glossary.md#leak), that comes from different patients whose tiny masks happen to be identical.
#
# A *confounder* is something that goes with the label for reasons outside the picture. In
# [Figshare](../docs/glossary.md#figshare), every patient whose ID starts with `MR` has a glioma. Those scans may come
# from another scanner or hospital. Could the model be recognising that source? (No
# [phantom](../docs/glossary.md#phantom) has such an ID.)

# %%
rows = result.predictions.assign(right=result.predictions["label"] == result.predictions["predicted"])
by_source = rows.groupby([rows["label"], np.where(rows["group"].astype(str).str.startswith("MR"), "MR...", "other")])
table = by_source.agg(slices=("right", "size"), patients=("group", "nunique"), accuracy=("right", "mean"))
lesson.table("id_prefix", table.rename_axis(["class", "ID"]), data)

# %% [markdown]
# On real scans, the model does clearly worse on the gliomas marked `other`. A model that recognises the source would do
# this, so it is a warning. But those gliomas may also just be harder. Only scans from another hospital could decide it.
#
# ## Are its probabilities right?
#
# A model's *confidence* is the probability that it gives to its answer. It is *calibrated* if, of the answers that it
# gives with 80 % confidence, 80 % are right. A common repair is *temperature scaling*: $p = \text{softmax}(z / T)$. A
# temperature $T$ above 1 makes the model less confident, and one below 1 makes it more confident. No answer changes.
# $T$ is learnt, so it needs patients of its own. We take the ablation's pretrained model, learn $T$ on its validation
# patients, and judge it on the untouched ones. `evaluate_fitted` scores a model as it stands, with no more training.

# %%
last = ladder["+ pretraining"].models[0]
truth = np.searchsorted(last.classes_, small.labels)
validation_logits = np.log(ladder["+ pretraining"].scores.to_numpy())
test_logits = np.log(btlib.evaluate_fitted(last, small[test]).scores.to_numpy())


def loss(temperature, logits, rows):
    return -special.log_softmax(logits / temperature, axis=1)[np.arange(len(rows)), truth[rows]].mean()


temperature = optimize.minimize_scalar(loss, bounds=(0.1, 10), args=(validation_logits, validation)).x

# %% [markdown]
# The next figure sorts the answers by confidence into eight *bins* of equal size. It plots each bin's accuracy against
# its mean confidence. The *calibration error* is the mean vertical distance from the diagonal.

# %%
figure, ax = plt.subplots(figsize=(7, 5))
ax.axline((1, 1), slope=1, color="0.5", linestyle=":", label="calibrated")
report = {}
for name, t in {"as trained": 1.0, "scaled": temperature}.items():
    p = special.softmax(test_logits / t, axis=1)
    answers = pd.DataFrame({"confidence": p.max(axis=1), "accuracy": p.argmax(axis=1) == truth[test]})
    bins = answers.sort_values("confidence").groupby(8 * np.arange(len(test)) // len(test)).mean()
    ax.plot(bins["confidence"], bins["accuracy"], "o-", label=name)
    error = (bins["confidence"] - bins["accuracy"]).abs().mean()
    report[name] = {"temperature": t, "loss": loss(t, test_logits, test), "calibration error": error}
ax.set(xlabel="mean confidence", ylabel="accuracy")
ax.legend()
lesson.figure("reliability", figure, small)
lesson.table("calibration", pd.DataFrame(report).T, small)

# %% [markdown]
# Points above the diagonal are not confident enough, and points below it are too confident. Scaling does not always
# help, because a temperature from so few patients is itself uncertain.
#
# Confidence is useful even when it is not calibrated. The model may *abstain* on its least confident slices: it gives
# no answer, and passes them to a person. *Coverage* is the share that it still answers. Here we return to the final
# model and all its test folds.

# %%
ranked = rows["right"].iloc[np.argsort(-result.scores.max(axis=1).to_numpy())].to_numpy()
coverage, accuracy = np.arange(1, len(ranked) + 1) / len(ranked), ranked.cumsum() / np.arange(1, len(ranked) + 1)
figure, ax = plt.subplots(figsize=(8, 4))
ax.plot(100 * coverage[coverage > 0.2], 100 * accuracy[coverage > 0.2])
ax.set(xlabel="coverage (% of slices answered)", ylabel="accuracy on those (%)")
ax.grid()
lesson.figure("coverage", figure, data)

# %% [markdown]
# In practice, the model abstains below a fixed confidence, the *threshold*. Choose it on validation patients, and never
# on this test curve.
#
# ## One answer for each patient
#
# A diagnosis belongs to a person, and we have several slices of each. If we average their probabilities, the clear
# slices can outvote the doubtful ones.

# %%
pooled = result.scores.groupby([rows["group"], rows["label"]]).mean()
is_right = pooled.idxmax(axis=1) == pooled.index.get_level_values("label")
counts = {"slices": rows["right"], "patients": is_right}
table = {name: {"right": each.sum(), "of": len(each), "accuracy": each.mean()} for name, each in counts.items()}
lesson.table("patients", pd.DataFrame(table).T, data)

# %% [markdown]
# Patients with few slices now count as much as those with many, so this score can be higher or lower.
#
# ## Other scanners
#
# We can also spoil the test slices in ways in which scanners differ. Each kind of damage comes twice. Our augmentation
# covers only the weaker noise and the weaker blur.

# %%
images, rng = shown.images / 255, np.random.default_rng(0)
spoilt = {"unchanged": images}
for share in [0.03, 0.1]:
    spoilt[f"noise {share:.0%}"] = abs(images + rng.normal(0, share, images.shape))
for share in [0.004, 0.012]:
    spoilt[f"blur {share:.1%}"] = ndimage.gaussian_filter(images, share * data.size, axes=(1, 2))
for power in [0.5, 2]:
    spoilt[f"contrast: power {power}"] = images**power
versions = {name: shown.with_images(255 * changed / changed.max()) for name, changed in spoilt.items()}
accuracies = {name: btlib.evaluate_fitted(model, version).accuracy for name, version in versions.items()}
lesson.table("robustness", pd.DataFrame({"accuracy": accuracies}), data)

# %% [markdown]
# Noise is given as a share of the brightest value, and blur as a share of the slice's width. A power below 1 brightens
# the middle greys, and one above 1 darkens them. This is one fold's model on a sample of its test slices, so look only
# for large falls. Stronger augmentation can repair such a fall.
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
# In a terminal, `btlib predict MODEL FILE...` now classifies new files. A model of this kind comes with the course, and
# [notebook 9](09_scans_from_elsewhere.ipynb) tries it on other scans. It is not for clinical use.

# %% [markdown]
# ## Exercises
#
# Replace each `...` and run the cell. `check` tries your function on small examples, and gives a hint if it is wrong.
#
# **1.** The hottest pixel is a strict test. What share of a heat map's total lies inside the mask? `heat` and `mask`
# are arrays of one shape, for one slice.


# %% tags=["exercise", "masks"]
def attention_on_tumour(heat, mask):
    return ...


if check(attention_on_tumour):
    shares = map(attention_on_tumour, heat["tumour-guided, attention"][0], shown.masks)
    print(f"{np.mean(list(shares)):.0%} of the attention, on {shown.masks.mean():.0%} of the pixels")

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
# 1. Remove `votes_wrongly` from the loss, and run the ablation again. Is the change larger than that from
#    `random_state=1`?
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

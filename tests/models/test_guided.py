import jax
import numpy as np
import pytest
from flax import nnx
from hypothesis import given
from hypothesis import strategies as st
from networks import small
from scipy import ndimage

from btlib import CNNClassifier
from btlib.heat_maps import attention, grad_cam
from btlib.models import Conv, Dense, Flatten, Guided, MaxPool, Network
from btlib.models.building import rebuild
from btlib.models.guided import _window
from btlib.models.pretrained import outline
from btlib.storage import data_folder
from btlib.store import key
from btlib.training.augmentation import AUGMENTATIONS, augment


def spots(count, seed, size=64):
    """A bright square somewhere in noise, solid or hollow. Its place says nothing of its class."""
    rng = np.random.default_rng(seed)
    images, labels = rng.integers(0, 60, (count, size, size), dtype=np.uint8), np.arange(count) % 2
    masks = np.zeros(images.shape, bool)
    for image, mask, label, (top, left) in zip(images, masks, labels, rng.integers(4, 36, (count, 2)), strict=True):
        mask[top : top + 18, left : left + 18] = True
        image[mask] += 190
        image[top + 4 : top + 14, left + 4 : left + 14] -= np.uint8(190 * label)
    return images, np.array(["solid", "hollow"])[labels], masks


def hits(maps, masks):
    return masks.reshape(len(masks), -1)[np.arange(len(masks)), maps.reshape(len(maps), -1).argmax(axis=1)].mean()


SETTINGS = {"epochs": 8, "batch_size": 16, "warmup_steps": 5}


def test_masks_teach_it_where_to_look_and_it_predicts_without_them():
    images, labels, masks = spots(192, 0)
    model = CNNClassifier("tumour_guided_small", **SETTINGS).fit(images, labels, masks=masks)
    images, labels, masks = spots(40, 1)
    assert model.score(images, labels) > 0.9 and model.n_parameters_ <= 583_613
    assert hits(attention(model.network_, images), masks) > 0.8
    assert model.predict_proba(images[:, :, ::-1]) == pytest.approx(model.predict_proba(images), abs=1e-5)
    assert model.predict_proba(images[7:8]) == pytest.approx(model.predict_proba(images)[7:8], abs=1e-5)


def test_it_trains_without_masks_and_refuses_masks_of_another_size():
    images, labels, masks = spots(192, 0)
    model = CNNClassifier("tumour_guided_small", **SETTINGS)
    assert model.fit(images, labels).score(*spots(40, 1)[:2]) > 0.9
    with pytest.raises(ValueError, match="masks must have the images' shape"):
        model.fit(images, labels, masks=masks[:, :32])


def test_the_pretrained_one_starts_from_resnet18_and_learns_only_in_its_later_stages():
    import safetensors.numpy

    rng = np.random.default_rng(0)
    weights = {
        key: rng.uniform(0.01, 0.02, shape).astype(np.float32) for key, shape in outline("resnet18", 64)[0].items()
    }
    (data_folder() / "weights").mkdir(parents=True)
    safetensors.numpy.save_file(weights, data_folder() / "weights" / "resnet18.safetensors")
    network = Guided(64, 2, nnx.Rngs(0))
    assert np.allclose(network.arrays["conv1.weight"][...][..., 0, 5], weights["conv1.weight"][5].sum(axis=0))
    network.head.kernel[...] += 0.01 * rng.normal(size=network.head.kernel.shape)
    images, _, masks = spots(2, 0)
    loss = lambda net: net.losses(images[..., None] / 99, np.arange(2), masks, jax.random.key(0))[0].sum()  # noqa: E731
    moved = {key: bool(value[...].any()) for key, value in nnx.jit(nnx.grad(loss))(network)["arrays"].items()}
    assert moved["layer2.0.conv1.weight"] and not any(
        moved[key] for key in moved if key.startswith(("conv1", "layer1"))
    )


def test_the_window_is_part_of_what_identifies_a_network():
    make = lambda **settings: Guided(64, 2, nnx.Rngs(0), pretrained=False, **settings)  # noqa: E731
    assert key(make(window=0.5)) != key(make(window=1))
    with pytest.raises(ValueError, match="window"):
        make(window=96)
    assert key(make(stages=3)) != key(make())


def test_a_description_without_stages_means_four():
    stored = {"kind": "guided", "pretrained": True, "window": 0.5}
    assert "layer4.1.conv2.weight" in rebuild(stored, 64, 3, nnx.Rngs(0), blank=True).arrays


augment_quickly, window_quickly = jax.jit(augment), jax.jit(_window, static_argnums=3)
augment_widely = jax.jit(AUGMENTATIONS["wide"])


@given(st.integers(0, 2**31 - 1))
def test_a_mask_moves_with_its_image(seed):
    _, _, masks = spots(4, seed)
    images, moved = map(np.asarray, augment_quickly(200 * masks.astype(np.uint8), masks, jax.random.key(seed)))
    inside, near = (change(moved, np.ones((1, 3, 3))) for change in (ndimage.binary_erosion, ndimage.binary_dilation))
    assert (images[inside] > 0.5).all() and (images[~near] < 0.5).all() and (moved != masks).any()


@given(st.integers(0, 2**31 - 1))
def test_wide_augmentation_keeps_the_tumour_under_its_mask(seed):
    _, _, masks = spots(4, seed, size=60)  # no multiple of JPEG's blocks
    images, moved = map(np.asarray, augment_widely(200 * masks.astype(np.uint8), masks, jax.random.key(seed)))
    assert images.shape == masks.shape and images[moved].mean() > 0.6 and images[~moved].mean() < 0.1


def test_augmented_images_are_sharper_as_well_as_softer_than_the_original():
    image = ndimage.gaussian_filter(np.random.default_rng(0).random((64, 64)), 0.7).astype(np.float32)
    moved, _ = augment_quickly(np.repeat(image[None], 200, axis=0), None, jax.random.key(0))
    middles = np.concatenate([image[None], moved])[:, 20:44, 20:44]
    grain = np.diff(middles, axis=1).std(axis=(1, 2)) / middles.std(axis=(1, 2))
    assert 0.25 < np.mean(grain[1:] > grain[0]) < 0.75


@given(st.integers(0, 95), st.integers(0, 95), st.integers(0, 2**31 - 1))
def test_a_window_holds_its_tumour(row, column, seed):
    mask = np.zeros((96, 96), bool)
    mask[row, column] = True
    image, inside = window_quickly(mask[..., None].astype(np.float32), mask, jax.random.key(seed), 48)
    assert inside.shape == (48, 48) and inside.sum() == 1 and np.array_equal(image[..., 0], inside)


def test_any_network_can_be_augmented(bars):
    plain, changed = (
        CNNClassifier(small, epochs=6, augment=flag).fit(bars.images, bars.labels) for flag in (False, True)
    )
    assert changed.score(bars.images, bars.labels) > 0.9
    assert changed.history_["loss"].iloc[-1] > plain.history_["loss"].iloc[-1]


def test_grad_cam_peaks_on_the_pixel_that_decides():
    network = Network([Conv(1, 3), MaxPool(), Conv(1, 3), Flatten(), Dense(2, activation=None)], 32, nnx.Rngs(0))
    for index in (0, 2):
        network.parts[index].kernel[...] = jax.numpy.zeros((3, 3, 1, 1)).at[1, 1].set(1)
    network.parts[4].kernel[...] = jax.numpy.tile(np.float32([1, -1]), (169, 1))
    images = np.zeros((1, 32, 32), np.uint8)
    images[0, 7:9, 21:23] = 255
    (heat,) = grad_cam(network, images)
    assert heat.shape == (32, 32) and heat.max() == 1 and images[0].flat[heat.argmax()] == 255
    (at_edge,) = grad_cam(network, np.roll(images, -4, axis=1))
    assert at_edge[0].max() < 0.7 * at_edge[3].max()
    with pytest.raises(TypeError, match="tap"):
        grad_cam(nnx.Linear(1, 1, rngs=nnx.Rngs(0)), images)

import json
import sys

import numpy as np
import pytest
import safetensors.numpy
from backbone_reference import REFERENCE, SMALL, pictures, random_weights, torch_logits
from flax import nnx

from btlib import CNNClassifier
from btlib.course.cli import main
from btlib.features import DeepFeatures
from btlib.models import InputTooSmall
from btlib.models.pretrained import BACKBONES, Pretrained, WeightsUnavailable, outline, weights_file
from btlib.storage import data_folder


def logits(name, weights, images):
    network = Pretrained(name, images.shape[1], imagenet=True, weights=weights)
    return np.asarray(nnx.jit(Pretrained.__call__)(network, np.float32(images[..., None])))


def assert_close(ours, theirs):
    assert (
        np.abs(np.subtract(ours, theirs)).max()
        < 1e-4 * np.abs(theirs).max()
        < 10 * np.abs(np.diff(theirs, axis=0)).max()
    )


@pytest.mark.parametrize("name", BACKBONES)
def test_outputs_match_those_recorded_from_pytorch(name):
    assert_close(
        logits(name, random_weights(name), pictures(SMALL))[:, :6], json.loads(REFERENCE.read_text("utf-8"))[name]
    )


@pytest.mark.parametrize("name", BACKBONES)
def test_outputs_match_pytorch_at_full_size(name):
    """Opt in by installing timm. Real weights are used where they can be had."""
    pytest.importorskip("timm")
    try:
        kind, weights = "real", safetensors.numpy.load_file(weights_file(name))
    except WeightsUnavailable:
        kind, weights = "random", random_weights(name)
    images = pictures(299 if name == "inception_v3" else 224)
    ours, theirs = logits(name, weights, images), torch_logits(name, weights, images)
    print(f"{name}, {kind} weights: relative error {np.abs(ours - theirs).max() / np.abs(theirs).max():.0e}")
    assert_close(ours, theirs)


def test_fetch_converts_torchvisions_weights(monkeypatch):
    torchvision = pytest.importorskip("torchvision")
    model = torchvision.models.alexnet()
    monkeypatch.setattr(torchvision.models, "get_model", lambda name, weights: model)
    assert main(["fetch", "alexnet"]) == 0
    assert np.array_equal(
        Pretrained("alexnet", 64).arrays["features.0.weight"][...],
        model.features[0].weight.detach().permute(2, 3, 1, 0),
    )


@pytest.fixture
def resnet_file():
    (data_folder() / "weights").mkdir(parents=True)
    safetensors.numpy.save_file(random_weights("resnet18"), file := data_folder() / "weights" / "resnet18.safetensors")
    return file


def test_sizes_match_the_published_networks():
    assert [outline(*case)[1] for case in [("alexnet", 227), ("googlenet", 227, True), ("resnet50", 64)]] == [
        4096,
        1000,
        2048,
    ]
    assert outline("resnet18", 224, True)[2] == pytest.approx(1.814e9, rel=1e-3)
    for name, backbone in BACKBONES.items():
        assert all(np.prod(shape) for shape in outline(name, backbone.smallest)[0].values())
    with pytest.raises(InputTooSmall, match="at least 75 px"):
        outline("inception_v3", 74)


def test_a_backbone_fine_tunes_from_its_frozen_features(resnet_file, bars):
    images, labels = np.pad(bars.images[:24], [(0, 0), (4, 4), (4, 4)]), bars.labels[:24]
    frozen = DeepFeatures("resnet18").transform(images)
    np.testing.assert_allclose(Pretrained("resnet18", 32)(np.float32(images[..., None])), frozen, rtol=1e-3, atol=1e-3)
    net = CNNClassifier("resnet18", epochs=4, batch_size=8).fit(images, labels)
    assert net.score(images, labels) > 0.9
    before, after = random_weights("resnet18"), net.network_.backbone.arrays
    assert not np.array_equal(after["conv1.weight"][...], before["conv1.weight"])
    assert np.array_equal(after["bn1.running_var"][...], before["bn1.running_var"])


def test_features_follow_a_changed_weights_file(resnet_file):
    first = DeepFeatures("resnet18").transform(pictures(32))
    safetensors.numpy.save_file({key: array / 2 for key, array in random_weights("resnet18").items()}, resnet_file)
    assert not np.allclose(DeepFeatures("resnet18").transform(pictures(32)), first)
    resnet_file.write_bytes(b"cut short")
    with pytest.raises(WeightsUnavailable, match="damaged"):
        DeepFeatures("resnet18").transform(pictures(32))


def test_missing_weights_say_what_to_do(monkeypatch, capsys):
    with pytest.raises(WeightsUnavailable, match="btlib fetch alexnet"):
        DeepFeatures("alexnet").transform(pictures(64))
    monkeypatch.setitem(sys.modules, "torchvision", None)
    assert main(["fetch", "googlenet"]) == 1 and ".[convert]" in capsys.readouterr().err
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: open(data_folder() / "offline", "rb"))  # noqa: SIM115
    with pytest.raises(WeightsUnavailable, match=r"huggingface.co/timm/vgg19.*weights/vgg19.safetensors"):
        weights_file("vgg19")

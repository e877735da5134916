"""PyTorch's side of the backbone tests. Run it, with timm installed, to rewrite backbone_reference.json."""

import json
import zlib
from pathlib import Path

import numpy as np

from btlib.models.pretrained import BACKBONES, outline

REFERENCE = Path(__file__).with_suffix(".json")
SMALL = 81  # odd, so that the pools' rounding matters


def random_weights(name):
    """The same on every machine, and scaled so that signals neither die nor explode."""
    weights = {}
    for key, shape in outline(name, SMALL, True)[0].items():
        noise = np.random.default_rng(zlib.crc32(key.encode())).random(shape, np.float32) - 0.5
        if len(shape) > 1:
            weights[key] = noise * np.float32(np.sqrt(20 / np.prod(shape[1:])))
        else:
            weights[key] = noise / 2 + np.float32(key.endswith(("weight", "running_var")))
    return weights


def pictures(size):
    images = np.random.default_rng(0).integers(0, 256, (2, size, size), dtype=np.uint8)
    images[:, : size // 3] = 0
    return images


def torch_logits(name, weights, images):
    """Through timm or torchvision, with the preprocessing that they themselves prescribe."""
    import timm
    import torch
    import torchvision

    if repository := BACKBONES[name].repository:
        model = timm.create_model(repository.removeprefix("timm/"))
        mean, deviation = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
    else:
        options = {"transform_input": True, "aux_logits": False, "init_weights": False} if name == "googlenet" else {}
        model = torchvision.models.get_model(name, **options)
        preset = torchvision.models.get_model_weights(name).IMAGENET1K_V1.transforms()
        mean, deviation = preset.mean, preset.std
    state = model.state_dict()
    used = [key for key in state if not key.endswith("num_batches_tracked")]
    model.load_state_dict(state | {key: torch.tensor(weights[key]).reshape(state[key].shape) for key in used})
    x = torch.tensor(images)[:, None].expand(-1, 3, -1, -1) / 255
    with torch.no_grad():
        return model.eval()(torchvision.transforms.Normalize(mean, deviation)(x)).numpy()


if __name__ == "__main__":
    logits = {name: torch_logits(name, random_weights(name), pictures(SMALL))[:, :6].tolist() for name in BACKBONES}
    REFERENCE.write_text(json.dumps(logits, indent=1) + "\n", encoding="utf-8")

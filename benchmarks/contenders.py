"""The contenders of speed.py. Run as a script, it builds one and times it whenever asked to on standard input.

Each builder returns `train(epochs)`, `predict()` and the number of parameters. Only NumPy is imported at the top,
because btlib and its peers live in different environments.
"""

import json
import sys
import time
import warnings
from functools import partial

import numpy as np

RESNET_BLOCKS = [(64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), (512, 1)]


def btlib_contender(case, images, labels):
    from speed import CASES

    from btlib import CNNClassifier

    network = CASES[case["name"]][0]
    settings = {"optimizer": case["optimizer"], "learning_rate": 1e-4, "early_stopping": False}
    net = CNNClassifier(network, batch_size=case["batch"], **settings)
    warnings.simplefilter("ignore")  # so few steps may learn nothing
    return (
        lambda epochs: net.set_params(epochs=epochs).fit(images, labels),
        lambda: net.predict_proba(images),
        lambda: net.n_parameters_,
    )


def keras_contender(case, images, labels, precision="float32", compiled=False):
    import keras
    import tensorflow as tf
    from keras import layers

    def conv(x, filters, kernel, stride=1, padding=0, activation=None, bias=True):
        same = stride == 1 and 2 * padding == kernel - 1
        x = layers.ZeroPadding2D(padding)(x) if padding and not same else x
        return layers.Conv2D(filters, kernel, stride, "same" if same else "valid", None, 1, 1, activation, bias)(x)

    def normed(x, filters, kernel, stride=1):
        return layers.BatchNormalization()(conv(x, filters, kernel, stride, kernel // 2, bias=False), training=False)

    def response_norm(x):
        return tf.cast(tf.nn.local_response_normalization(tf.cast(x, "float32"), 2, 1, 2e-5, 0.75), x.dtype)

    keras.mixed_precision.set_global_policy(precision)
    x = start = keras.Input((*images.shape[1:], case["channels"]))
    if case["layers"] is None:
        x = layers.MaxPooling2D(3, 2, "same")(layers.ReLU()(normed(x, 64, 7, 2)))
        for width, stride in RESNET_BLOCKS:
            y = normed(layers.ReLU()(normed(x, width, 3, stride)), width, 3)
            x = layers.ReLU()(y + (normed(x, width, 1, stride) if stride > 1 else x))
        x = layers.Dense(3)(layers.GlobalAveragePooling2D()(x))
    plain = {
        "AvgPool": partial(layers.AveragePooling2D, 2),
        "MaxPool": partial(layers.MaxPooling2D, 2),
        "ResponseNorm": lambda **_: layers.Lambda(response_norm),
    }
    for kind, settings in case["layers"] or []:
        x = conv(x, **settings) if kind == "Conv" else (plain.get(kind) or getattr(layers, kind))(**settings)(x)
    model = keras.Model(start, x)
    optimizer = keras.optimizers.Adam(1e-4) if case["optimizer"] == "adam" else keras.optimizers.SGD(1e-4, 0.9)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"], jit_compile=compiled)
    scaled = np.repeat(images[..., None] / np.float32(255), case["channels"], axis=-1)
    return (
        lambda epochs: model.fit(scaled, labels, batch_size=case["batch"], epochs=epochs, verbose=0),
        lambda: model.predict(scaled, batch_size=case["batch"], verbose=0),
        lambda: sum(int(np.prod(weights.shape)) for weights in model.trainable_weights),
    )


def torch_contender(case, images, labels, bfloat16=False, compiled=False):
    import torch
    from torch import nn

    def normed(filters, kernel, stride=1):
        return nn.Sequential(nn.LazyConv2d(filters, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(filters))

    class Residual(nn.Module):
        def __init__(self, width, stride):
            super().__init__()
            self.long = nn.Sequential(normed(width, 3, stride), nn.ReLU(True), normed(width, 3))
            self.short = normed(width, 1, stride) if stride > 1 else nn.Identity()

        def forward(self, x):
            return torch.relu_(self.long(x) + self.short(x))

    makers = {
        "Conv": lambda filters, kernel, stride, padding: nn.LazyConv2d(filters, kernel, stride, padding),
        "AvgPool": partial(nn.AvgPool2d, 2),
        "MaxPool": partial(nn.MaxPool2d, 2),
        "ResponseNorm": lambda window, alpha: nn.LocalResponseNorm(window, alpha),
        "Flatten": nn.Flatten,
        "Dense": lambda units: nn.LazyLinear(units),
        "Dropout": lambda rate: nn.Dropout(rate),
    }
    parts = []
    if case["layers"] is None:
        parts = [normed(64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1), *(Residual(*each) for each in RESNET_BLOCKS)]
        parts += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.LazyLinear(3)]
    for kind, settings in case["layers"] or []:
        activation = settings.pop("activation", None)
        parts += [
            makers[kind](**settings),
            *([{"relu": nn.ReLU, "elu": nn.ELU}[activation](inplace=True)] if activation else []),
        ]
    pixels = torch.tensor(images)[:, None].div(255).repeat(1, case["channels"], 1, 1)
    pixels, targets = pixels.to(memory_format=torch.channels_last), torch.tensor(labels)
    model = nn.Sequential(*parts)
    model(pixels[:2])  # gives the lazy layers their shapes
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.benchmark = True
    pixels, targets = pixels.to(device), targets.to(device)
    model = model.to(device, memory_format=torch.channels_last)
    forward = torch.compile(model) if compiled else model
    rule = torch.optim.Adam if case["optimizer"] == "adam" else partial(torch.optim.SGD, momentum=0.9)
    optimizer = rule(model.parameters(), 1e-4, fused=True)
    precision = partial(torch.autocast, device, torch.bfloat16, enabled=bfloat16)

    def train(epochs):
        model.train(case["layers"] is not None)  # btlib fine-tunes with stored batch statistics too
        for _ in range(epochs):
            for rows in torch.randperm(len(pixels), device=device).split(case["batch"]):
                with precision():
                    loss = nn.functional.cross_entropy(forward(pixels[rows]), targets[rows])
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        return loss.item()

    def predict():
        model.eval()
        with torch.no_grad(), precision():
            return torch.cat([forward(batch) for batch in pixels.split(case["batch"])]).cpu()

    return train, predict, lambda: sum(weights.numel() for weights in model.parameters())


CONTENDERS = {
    "btlib": btlib_contender,
    "other btlib": btlib_contender,
    "Keras float32": keras_contender,
    "Keras float32 XLA": partial(keras_contender, compiled=True),
    "Keras bfloat16": partial(keras_contender, precision="mixed_bfloat16"),
    "PyTorch float32": torch_contender,
    "PyTorch float32 compiled": partial(torch_contender, compiled=True),
    "PyTorch bfloat16": partial(torch_contender, bfloat16=True),
    "PyTorch bfloat16 compiled": partial(torch_contender, bfloat16=True, compiled=True),
}


def serve(name, case):
    answers, sys.stdout = sys.stdout, sys.stderr
    images = np.random.default_rng(0).integers(0, 200, (case["images"], case["size"], case["size"]), dtype=np.uint8)
    labels = np.arange(len(images)) % 3
    for label in range(3):  # a bright band, so that there is something to learn
        images[labels == label, label * case["size"] // 3 : (label + 1) * case["size"] // 3] += 55
    train, predict, parameters = CONTENDERS[name](case, images, labels)
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        started = time.perf_counter()
        train(int(line))
        trained = time.perf_counter()
        predict()
        answer = [(trained - started) / int(line), time.perf_counter() - trained, parameters()]
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], json.loads(sys.argv[2]))

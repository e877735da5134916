"""Models as notebooks define them. Run as a script, it prints the keys under which a pack would hold their results.

`.ci/colab.py` compares those keys between the pinned versions and Colab's.
"""

import json
import sys
from pathlib import Path

from btlib.store import key

sys.path.append(str(Path(__file__).resolve().parents[2] / "benchmarks"))  # for when this runs as a script
from notebook_code import in_a_notebook

IMPORTS = """
import dataclasses, functools, btlib, jax, optax, numpy as np
from btlib.features import *
from btlib.models import *
from flax import nnx
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC
"""
CELLS = {
    "a named network": "model = btlib.CNNClassifier('tumour_guided', epochs=3)",
    "a grid point": "model = btlib.CNNClassifier(GridNetwork(blocks=3), optimizer='sgd')",
    "a list of layers": """
WIDTH = 8
def tiny(size: int, n_classes, rngs):
    layers = [Conv(WIDTH, 3, activation=nnx.elu), MaxPool()]
    assert all(layers), f"{size!r:>3} px"
    return Network([*layers, Flatten(), Dense(n_classes, activation=None)], size, rngs)
model = btlib.CNNClassifier(tiny)
""",
    "a Flax class": """
class Mine(nnx.Module):
    width: int = 4
    def __init__(self, size, n_classes, rngs):
        super().__init__()
        self.conv, self.out = nnx.Conv(1, self.width, (3, 3), rngs=rngs), nnx.Linear(self.width, n_classes, rngs=rngs)
    def __call__(self, x):
        return self.out(nnx.relu(self.conv(x)).mean(axis=(1, 2)))
model = btlib.CNNClassifier(Mine)
""",
    "an optimiser and an augmentation": """
def mirror(images, masks, key):
    return images[:, :, ::-1], masks
schedule = optax.cosine_decay_schedule(0.01, 100)
model = btlib.CNNClassifier(optimizer=optax.adamw(schedule), augment=mirror, class_weight="balanced")
""",
    "a pipeline with a function": """
model = make_pipeline(FunctionTransformer(lambda x: np.log1p(x).mean(axis=1)), KNeighborsClassifier(1))
""",
    "a transformer class": """
from sklearn.base import BaseEstimator, TransformerMixin
@dataclasses.dataclass
class Rows(TransformerMixin, BaseEstimator):
    step: int = 2
    def fit(self, X, y=None, groups=None):
        return self
    def transform(self, X):
        return X[:, :: self.step].mean(axis=2)
model = make_pipeline(Rows(3), logistic_regression(1))
""",
    "classic features": """
learners = {"linear": logistic_regression(10), "svm": SVC(C=10, random_state=0)}
features = make_union(GLCMFeatures(), DeepFeatures("resnet50"))
model = make_pipeline(Equalise(), features, StandardScaler(), PCA(20, random_state=0), OneVersusOne(learners))
""",
}


def keys_of_cells():
    return {name: key(in_a_notebook(IMPORTS + source)["model"]).portable for name, source in CELLS.items()}


if __name__ == "__main__":
    print(json.dumps(keys_of_cells()))

"""Small networks."""

from flax import nnx

from btlib.models import Conv, Dense, Dropout, Flatten, MaxPool, Network


def small(size, n_classes, rngs):
    return Network([Conv(4, 3), MaxPool(), Flatten(), Dropout(0.2), Dense(n_classes, None)], size, rngs)


class Students(nnx.Module):
    def __init__(self, size, n_classes, rngs):
        self.conv = nnx.Conv(1, 4, (3, 3), rngs=rngs)
        self.norm = nnx.BatchNorm(4, momentum=0.5, rngs=rngs)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)
        self.out = nnx.Linear(4 * size * size, n_classes, rngs=rngs)

    def __call__(self, x):
        return self.out(self.dropout(nnx.relu(self.norm(self.conv(x)))).reshape(len(x), -1))

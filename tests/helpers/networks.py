"""Small networks, and code that is defined as a notebook's cell defines it."""

import linecache
import uuid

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


def in_a_notebook(source, **names):
    """Run the source as IPython does, which keeps each cell's text under a name of its own."""
    file = f"<cell {uuid.uuid4()}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    names["__name__"] = "__main__"
    exec(compile(source, file, "exec"), names)
    return names

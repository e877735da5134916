"""The family of networks that Irmak's search chooses from."""

from flax import nnx
from sklearn.base import BaseEstimator

from btlib.models.layers import Conv, Dense, Flatten, Layer, MaxPool
from btlib.models.network import Network

ACTIVATIONS = {"elu": nnx.elu, "selu": nnx.selu, "relu": nnx.relu, "leaky_relu": nnx.leaky_relu}


class GridNetwork(BaseEstimator):
    """Builds networks when called. It has scikit-learn's parameters, so a grid can set `network__blocks`.

    Parameters
    ----------
    blocks, dense_layers : int
        The numbers of convolutions with their pools, and of dense layers with the output layer.
    filters, kernel, activation
        Of every convolution.
    stride : int
        Of the first convolution, which is unpadded. As in Irmak's networks, the others have a padding of 2.
    width : int
        Of the hidden dense layers.

    Examples
    --------
    >>> len(GridNetwork(blocks=1, dense_layers=1)(32, 3, nnx.Rngs(0)).layers)
    4
    """

    def __init__(
        self,
        blocks: int = 2,
        dense_layers: int = 2,
        filters: int = 32,
        kernel: int = 3,
        activation: str = "relu",
        stride: int = 4,
        width: int = 128,
    ) -> None:
        self.blocks = blocks
        self.dense_layers = dense_layers
        self.filters = filters
        self.kernel = kernel
        self.activation = activation
        self.stride = stride
        self.width = width

    def __call__(self, size: int, n_classes: int, rngs: nnx.Rngs) -> Network:
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation is one of {', '.join(ACTIVATIONS)}, not {self.activation!r}.")
        if min(self.blocks, self.dense_layers, self.filters, self.kernel, self.stride, self.width) < 1:
            raise ValueError(f"Every number in {self} must be at least 1.")
        activation = ACTIVATIONS[self.activation]
        layers: list[Layer] = [Conv(self.filters, self.kernel, self.stride, activation=activation), MaxPool()]
        layers += [Conv(self.filters, self.kernel, padding=2, activation=activation), MaxPool()] * (self.blocks - 1)
        layers += [Flatten(), *[Dense(self.width, activation)] * (self.dense_layers - 1)]
        return Network([*layers, Dense(n_classes, activation=None)], size, rngs)

"""Finding the convolutions and pools in any JAX function, and putting this folder's in their place.

JAX traces a function to a jaxpr, which is a list of equations. A convolution's equation is replaced together with
those that alone use its result: a bias, an activation, a 1x1 convolution, a pool.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import ClosedJaxpr, Literal, jaxpr_as_fun, jaxprs_in_params

from btlib.cpu.convolution import Block, convolve
from btlib.cpu.kernels import MAX_POOL, MEAN_POOL
from btlib.cpu.pooling import Pool, reduce_windows

Equation = Any  # JAX's annotations do not know that its variables have shapes
CHANNELS_LAST = lax.conv_dimension_numbers((1,) * 4, (1,) * 4, ("NHWC", "HWIO", "NHWC"))
RISING = (jax.nn.elu, jax.nn.selu, jax.nn.leaky_relu)  # the largest value stays the largest through these
LARGEST_PATCH_BEFORE_A_1X1 = 128  # the backward pass computes such a layer again, which must be cheap


def accelerated(function: Callable[..., Any], threads: int) -> Callable[..., Any]:
    """The same function of arrays, with faster convolutions and pools if JAX runs on a CPU."""
    if jax.default_backend() != "cpu":
        return function

    def run(*arguments: Any) -> Any:
        traced, shapes = jax.make_jaxpr(lambda: function(*arguments), return_shape=True)()
        return jax.tree.unflatten(jax.tree.structure(shapes), jaxpr_as_fun(_rewrite(traced, threads))())

    return run


def _rewrite(traced: Any, threads: int) -> Any:
    jaxpr = getattr(traced, "jaxpr", traced)
    users = defaultdict(list)
    for user, variables in [*((each, each.invars) for each in jaxpr.eqns), (None, jaxpr.outvars)]:
        for variable in variables:
            users[id(variable)].append(user)
    replacements: dict[int, Equation] = {}  # None removes an equation
    for equation in jaxpr.eqns:
        if id(equation) in replacements:
            continue
        if _is_convolution(equation):
            chain = _Chain(users, [equation])
            replacement = chain.as_one_equation(threads)
            replacements |= {id(each): None for each in chain.equations} | {id(chain.equations[-1]): replacement}
        elif pool := _as_pool(equation, threads):
            replacements[id(equation)] = _equation(partial(reduce_windows, pool), equation.invars, equation.outvars)
        elif equation.primitive.name in ("jit", "scan", "remat2", "checkpoint") and _has_convolution(equation):
            inner = _rewrite(equation.params["jaxpr"], threads)
            replacements[id(equation)] = equation.replace(params=equation.params | {"jaxpr": inner})
    equations = (replacements.get(id(each), each) for each in jaxpr.eqns)
    jaxpr = jaxpr.replace(eqns=[each for each in equations if each])
    return ClosedJaxpr(jaxpr, traced.consts) if isinstance(traced, ClosedJaxpr) else jaxpr


def is_slow_in_a_loop(traced: ClosedJaxpr) -> bool:
    """Whether a convolution was left to XLA on a CPU, where its gradient is ten times slower inside a loop."""
    return jax.default_backend() == "cpu" and any(map(_has_convolution, traced.eqns))


def _has_convolution(equation: Equation) -> bool:
    inner = (each for jaxpr in jaxprs_in_params(equation.params) for each in jaxpr.eqns)
    return equation.primitive.name == "conv_general_dilated" or any(map(_has_convolution, inner))


def _equation(function: Callable[..., Array], inputs: list[Any], outputs: list[Any]) -> Equation:
    (equation,) = jax.make_jaxpr(jax.jit(function))(*(each.aval for each in inputs)).eqns
    return equation.replace(invars=inputs, outvars=outputs)


def _holds_float_maps(equation: Equation) -> bool:
    shapes = [each.aval for each in (*equation.invars, *equation.outvars)]
    return all(each.dtype == np.float32 and each.ndim == 4 and each.size for each in shapes)


def _is_convolution(equation: Equation) -> bool:
    """Of the plain kind. Others, such as dilated and grouped ones, are left to XLA."""
    if equation.primitive.name != "conv_general_dilated" or not _holds_float_maps(equation):
        return False
    settings = equation.params
    counts = {*settings["lhs_dilation"], *settings["rhs_dilation"]}
    counts |= {settings["feature_group_count"], settings["batch_group_count"]}
    return settings["dimension_numbers"] == CHANNELS_LAST and counts == {1} and np.min(settings["padding"]) >= 0


def _as_pool(equation: Equation, threads: int = 1) -> Pool | None:
    names = ("reduce_window_max", "reduce_window_sum")
    if not equation or equation.primitive.name not in names or not _holds_float_maps(equation):
        return None
    window, strides, padding = (equation.params[name] for name in ("window_dimensions", "window_strides", "padding"))
    steps = {*window[::3], *strides[::3], *equation.params["base_dilation"], *equation.params["window_dilation"]}
    is_usual = all(0 <= min(sides) <= max(sides) < length for sides, length in zip(padding, window, strict=True))
    if steps != {1} or not is_usual:
        return None
    shapes = equation.invars[0].aval.shape, equation.outvars[0].aval.shape
    before = padding[1][0], padding[2][0]
    return Pool(equation.primitive.name == names[0], window[1:3], strides[1:3], before, *shapes, threads)


def _halves(equation: Equation, is_max: bool) -> bool:
    pool = _as_pool(equation)
    return bool(equation and pool and pool[:3] == (is_max, (2, 2), (2, 2)) and not np.any(equation.params["padding"]))


def _calls(equation: Equation, function: Callable[[Array], Array]) -> bool:
    """Compared by what they compute, since a user's function may have the same name."""
    if not equation or len(equation.invars) != 1 or equation.primitive.name not in ("jit", "custom_jvp_call"):
        return False
    (wanted,) = jax.make_jaxpr(function)(equation.invars[0].aval).eqns
    found, expected = ([str(each) for each in jaxprs_in_params(one.params)] for one in (equation, wanted))
    return equation.primitive is wanted.primitive and found == expected


@dataclass
class _Chain:
    """A convolution, and as many of the equations after it as one block can take."""

    users: dict[int, list[Equation]]
    equations: list[Equation]
    inputs: list[Any] = field(default_factory=list)

    def after(self, equation: Equation) -> Any:
        """The only equation that uses this one's result, if there is just one."""
        users = self.users[id(equation.outvars[0])] if equation else []
        return users[0] if len(users) == 1 else None

    @property
    def next(self) -> Any:
        return self.after(self.equations[-1])

    def take(self, is_wanted: Any) -> bool:
        if is_wanted:
            self.equations.append(self.next)
        return bool(is_wanted)

    def take_layer(self) -> tuple[bool, bool]:
        """Whether the convolution that was just taken has a bias, and a ReLU."""
        maps, addition = self.equations[-1].outvars[0], self.next
        self.inputs.append(self.equations[-1].invars[1])
        is_addition = addition and addition.primitive.name == "add" and addition.invars[0] is maps
        if has_bias := self.take(is_addition and addition.invars[1].aval.shape == (1, 1, 1, maps.aval.shape[-1])):
            self.inputs.append(addition.invars[1])
        return has_bias, self.take(_calls(self.next, jax.nn.relu))

    def is_before_a_1x1(self) -> bool:
        following, patch = self.next, math.prod(self.equations[0].invars[1].aval.shape[:3])
        if not (following and _is_convolution(following) and patch <= LARGEST_PATCH_BEFORE_A_1X1):
            return False
        (maps, kernel), settings = following.invars, following.params
        is_pointwise = {*kernel.aval.shape[:2], *settings["window_strides"]} == {1} and not np.any(settings["padding"])
        return is_pointwise and maps is self.equations[-1].outvars[0]

    def is_before_a_mean(self) -> bool:
        division = self.after(self.next) if _halves(self.next, is_max=False) else None
        if not division or division.primitive.name != "div":
            return False
        return isinstance(division.invars[1], Literal) and division.invars[1].val == 4

    def as_one_equation(self, threads: int) -> Equation:
        first = self.equations[0]
        layers = [self.take_layer()]
        if self.take(self.is_before_a_1x1()):
            layers.append(self.take_layer())
        has_biases, relus = zip(*layers, strict=True)
        block = Block(first.params["window_strides"], first.params["padding"], relus, threads=threads)
        activation = next((each for each in RISING if _calls(self.next, each)), None)
        if not self.take(activation and _halves(self.after(self.next), is_max=True)):
            activation = None
        if self.take(_halves(self.next, is_max=True)):
            block = replace(block, pool=MAX_POOL)
        elif self.take(self.is_before_a_mean()):
            self.take(True)  # the division by 4
            block = replace(block, pool=MEAN_POOL)

        def run(images: Array, *arrays: Array) -> Array:
            given, weights = iter(arrays), []
            for has_bias in has_biases:
                kernel = next(given)
                weights.append((kernel, next(given).ravel() if has_bias else jnp.zeros(kernel.shape[-1])))
            output = convolve(block, images, tuple(weights))
            return activation(output) if activation else output

        return _equation(run, [first.invars[0], *self.inputs], self.equations[-1].outvars)

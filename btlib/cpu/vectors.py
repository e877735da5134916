"""Vectors of floats for Numba, which the compiler keeps in the processor's registers.

Numba has no such type, so each operation here writes its few LLVM instructions. None checks its bounds.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import pack_array, unpack_tuple
from numba.core.registry import cpu_target
from numba.extending import intrinsic, models, register_model

LANES = 16  # floats in the narrowest vector, and in a line of the processor's cache
PART, INDEX = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32)
HAS_AVX512 = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2]
_SOURCES = hashlib.sha256(Path(__file__).read_bytes() + Path(__file__).with_name("products.py").read_bytes())

# For the parts of a kernel, which Python never calls.
_INSIDE_A_KERNEL = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
helper = numba.njit(**_INSIDE_A_KERNEL, _nrt=True)
# Counting references to arrays can cost more than a small product. A routine counts none, so it must return no array.
routine = numba.njit(**_INSIDE_A_KERNEL, _nrt=False)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function for Python to call from any thread, and keep the result on disk."""
    # The name becomes the cache's file name. Numba itself would miss an edit to a helper in another file.
    function.__qualname__ += f"_{_SOURCES.hexdigest()[:12]}"
    return numba.njit(function, nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True)


@kernel
def buffer(size: int) -> np.ndarray:
    """Zeros that start on a cache line, with room for a vector to run over their end."""
    memory = np.zeros(size + 2 * LANES, np.float32)
    start = -(np.int64(memory.ctypes.data) // memory.itemsize) % LANES
    return memory[start : start + size]


class Vector(types.Type):
    """Several parts of 16 floats. LLVM would take one long vector of 48 or 96 apart, float by float."""

    def __init__(self, lanes: int) -> None:
        super().__init__(name=f"Vector({lanes})")
        self.parts = range(lanes // LANES)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.ArrayType(PART, len(vector.parts)))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """The first three arguments are an array, the start of a row in it, and a column."""
    array, row, column = arguments[:3]
    start = context.make_array(signature.args[0])(context, builder, array).data
    return builder.gep(builder.gep(start, [row], inbounds=True), [column], inbounds=True)


def _addresses_of_parts(builder: Any, address: Any, vector: Vector) -> list[Any]:
    return [builder.gep(builder.bitcast(address, PART.as_pointer()), [INDEX(part)]) for part in vector.parts]


@intrinsic(prefer_literal=True)
def zeros(_: Any, lanes: Any) -> Any:
    vector = Vector(lanes.literal_value)
    return vector(lanes), lambda context, *_: context.get_constant_null(vector)


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any, like: Any) -> Any:
    """array[row + column :], as wide as the vector `like`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses_of_parts(builder, _address(context, builder, signature, arguments), like)
        return pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return like(array, types.int64, types.int64, like), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, vector: Any, add: Any) -> Any:
    """array[row + column :] = vector, or with `add`, += vector."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses_of_parts(builder, _address(context, builder, signature, arguments), vector)
        pairs = list(zip(unpack_tuple(builder, arguments[3]), addresses, strict=True))
        with builder.if_else(arguments[4]) as (adding, replacing):
            with adding:
                for part, address in pairs:
                    builder.store(builder.fadd(part, builder.load(address, align=4)), address, align=4)
            with replacing:
                for part, address in pairs:
                    builder.store(part, address, align=4)

    return types.void(array, types.int64, types.int64, vector, types.boolean), generate


@intrinsic
def multiply_add(_: Any, array: Any, row: Any, column: Any, vector: Any, total: Any) -> Any:
    """array[row + column] * vector + total, which is one instruction for each register."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = builder.load(_address(context, builder, signature, arguments))
        in_lane_0 = builder.insert_element(PART(None), number, INDEX(0))
        repeated = builder.shuffle_vector(in_lane_0, in_lane_0, ir.VectorType(INDEX, LANES)(None))
        sums = []
        for part, so_far in zip(unpack_tuple(builder, arguments[3]), unpack_tuple(builder, arguments[4]), strict=True):
            sums.append(builder.fadd(builder.fmul(repeated, part, flags=["contract"]), so_far, flags=["contract"]))
        return pack_array(builder, sums)

    return vector(array, types.int64, types.int64, vector, vector), generate

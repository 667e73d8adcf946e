"""Element-wise kernels: one pipeline, with the arithmetic of a tile as its argument."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

import ascend_jax as asc
from ascend_jax.arch.sizes import ceil_div
from ascend_jax.kernels import rows
from ascend_jax.kernels.broadcast import broadcast_to
from ascend_jax.kernels.host import FLOATS, Array, ReadyKernel, common_dtype, launch
from ascend_jax.kernels.matrices import Matrix, apply
from ascend_jax.kernels.streams import FLAT_SPACE, Reader, Writer, flat_tile, my_windows, stream_bytes
from ascend_jax.kernels.tiling import vector_blocks

NUMBERS = (*FLOATS, asc.int16, asc.int32)


@asc.jit
def elementwise_kernel(
    x: asc.GlobalAddress,
    y: asc.GlobalAddress | None,
    z: asc.GlobalAddress,
    compute: Callable[..., None],
    working: asc.DataType,
    count: int,
    tile: int,
) -> None:
    """`compute(z, x)` or `compute(z, x, y)` on each tile, in the `working` type."""
    pipe = asc.TPipe()
    first, result = Reader(pipe, x, tile, working), Writer(pipe, z, tile, working)
    second = None if y is None else Reader(pipe, y, tile, working)
    for window in my_windows(count, tile):
        with result.write(window) as out, first.read(window) as a:
            if second is None:
                compute(out, a)
            else:
                with second.read(window) as b:
                    compute(out, a, b)


def _add(out: Matrix, a: Matrix, b: Matrix) -> None:
    apply(asc.add, out, a, b)


def _relu(out: Matrix, a: Matrix) -> None:
    if out.tensor.dtype.is_int():  # relu takes no int16
        apply(asc.maxs, out, a, 0)
    else:
        apply(asc.relu, out, a)


def _add_relu(out: Matrix, a: Matrix, b: Matrix) -> None:
    _add(out, a, b)
    _relu(out, out)


def _gelu(out: Matrix, a: Matrix) -> None:
    rows.gelu(out, a, spare=a)


def _silu(out: Matrix, a: Matrix) -> None:
    rows.silu(out, a, spare=a)


def _swiglu(out: Matrix, gate: Matrix, up: Matrix) -> None:
    _silu(out, gate)
    apply(asc.mul, out, out, up)


def _map(
    compute: Callable[..., None], in_float32: bool, tile: int | None, blocks: int | None, **arrays: jax.Array
) -> jax.Array:
    dtype = common_dtype(FLOATS if in_float32 else NUMBERS, **arrays)
    working = asc.float32 if in_float32 or dtype == asc.bfloat16 else dtype  # A2 has no bfloat16 arithmetic
    try:
        shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    except ValueError:
        shapes = " and ".join(f"{name} has shape {array.shape}" for name, array in arrays.items())
        raise ValueError(f"{shapes}, which do not broadcast together") from None
    x, *rest = (array if array.shape == shape else broadcast_to.__wrapped__(array, shape) for array in arrays.values())
    tile = flat_tile(tile, x.size, (len(arrays) + 1) * stream_bytes(dtype, working))
    operands = x, rest[0].ravel() if rest else None, jnp.zeros_like(x)
    blocks = vector_blocks(blocks, ceil_div(x.size, tile))
    return launch(elementwise_kernel, blocks, *operands, compute, working, x.size, tile).z


@ReadyKernel
def add(x: Array, y: Array, *, relu: bool = False, tile: int | None = None, blocks: int | None = None) -> jax.Array:
    """x + y, broadcast as in NumPy; with `relu`, max(x + y, 0), which ends a residual block."""
    return _map(_add_relu if relu else _add, False, tile, blocks, x=x, y=y)


@ReadyKernel
def relu(x: Array, *, tile: int | None = None, blocks: int | None = None) -> jax.Array:
    """max(x, 0)."""
    return _map(_relu, False, tile, blocks, x=x)


@ReadyKernel
def gelu(x: Array, *, tile: int | None = None, blocks: int | None = None) -> jax.Array:
    """GELU in its tanh form, as in GPT-2, computed in float32."""
    return _map(_gelu, True, tile, blocks, x=x)


@ReadyKernel
def silu(x: Array, *, tile: int | None = None, blocks: int | None = None) -> jax.Array:
    """x * sigmoid(x), computed in float32."""
    return _map(_silu, True, tile, blocks, x=x)


@ReadyKernel
def swiglu(gate: Array, up: Array, *, tile: int | None = None, blocks: int | None = None) -> jax.Array:
    """silu(gate) * up, computed in float32."""
    return _map(_swiglu, True, tile, blocks, gate=gate, up=up)


add.space = relu.space = gelu.space = silu.space = swiglu.space = FLAT_SPACE

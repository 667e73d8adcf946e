"""Copies from GM to GM that add, or take the maximum or the minimum, and an all-reduce built from them."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import jax.numpy as jnp

import ascend_jax as asc
from ascend_jax.arch.sizes import ceil_div
from ascend_jax.kernels.host import FLOATS, Array, ReadyKernel, common_dtype, launch, require
from ascend_jax.kernels.matrices import padded
from ascend_jax.kernels.streams import BUFFERS, FLAT_SPACE, flat_tile, my_windows, stream_bytes
from ascend_jax.kernels.tiling import vector_blocks

ATOMIC_TYPES = (*FLOATS, asc.int8, asc.int16, asc.int32)
_OPS = {"add": asc.AtomicOpType.ADD, "max": asc.AtomicOpType.MAX, "min": asc.AtomicOpType.MIN}


class PingPong:
    """Two buffers in UB, with their flags written out: one fills from GM while the other drains to it."""

    def __init__(self, dtype: asc.DataType, tile: int) -> None:
        allocator = asc.LocalMemAllocator()
        self._buffers = [allocator.alloc(asc.TPosition.VECIN, dtype, padded(tile, dtype)) for _ in range(BUFFERS)]
        self._slot = 0

    @contextmanager
    def running(self) -> Iterator["PingPong"]:
        for slot in range(BUFFERS):
            asc.set_flag(asc.HardEvent.MTE3_MTE2, slot)
        yield self
        for slot in range(BUFFERS):
            asc.wait_flag(asc.HardEvent.MTE3_MTE2, slot)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)

    def copy(
        self, dst: asc.GlobalAddress, src: asc.GlobalAddress, count: int, op: int = asc.AtomicOpType.COPYONLY
    ) -> None:
        """Stores `op(dst, src)`, for at most a tile of elements."""
        slot, self._slot = self._slot, (self._slot + 1) % BUFFERS
        buffer, nbytes = self._buffers[slot], count * src.dtype.sizeof()
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, slot)
        asc.cp_gm2ub(buffer, src, nbytes)
        asc.set_flag(asc.HardEvent.MTE2_MTE3, slot)
        asc.wait_flag(asc.HardEvent.MTE2_MTE3, slot)
        asc.set_atomic_op_type(op, dst.dtype)
        asc.cp_ub2gm(dst, buffer, nbytes)
        asc.set_atomic_none()
        asc.set_flag(asc.HardEvent.MTE3_MTE2, slot)

    def flush(self) -> None:
        """Later loads see what has been stored."""
        asc.set_flag(asc.HardEvent.MTE3_MTE2, BUFFERS)
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, BUFFERS)


@asc.jit
def atomic_copy_kernel(dst: asc.GlobalAddress, src: asc.GlobalAddress, op: int, count: int, tile: int) -> None:
    with PingPong(dst.dtype, tile).running() as ping_pong:
        for window in my_windows(count, tile):
            ping_pong.copy(dst + window.start, src + window.start, window.cols, op)


@asc.jit
def all_reduce_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, op: int, ranks: int, count: int, tile: int) -> None:
    """The ranks take turns to own a tile. All are reduced into the owner's memory, and the others copy from it."""
    with PingPong(x.dtype, tile).running() as ping_pong:
        for start, length, *_ in my_windows(count, tile):
            owner = start // tile % ranks
            total = y + owner * count + start
            ping_pong.copy(total, x + start, length)
            for rank in range(1, ranks):
                asc.pipe_barrier(asc.PipeID.PIPE_MTE3)  # stores to one place are otherwise unordered
                ping_pong.copy(total, x + rank * count + start, length, op)
            if ranks > 1:
                ping_pong.flush()
            for rank in range(ranks):
                if rank != owner:
                    ping_pong.copy(y + rank * count + start, total, length)


def _op_named(op: str) -> int:
    require(op in _OPS, f"op must be one of {', '.join(_OPS)}, not {op!r}")
    return _OPS[op]


@ReadyKernel
def atomic_copy(
    dst: Array, src: Array, op: str = "add", *, tile: int | None = None, blocks: int | None = None
) -> jax.Array:
    """What `dst` holds once `src` has been copied onto it with an atomic "add", "max" or "min"."""
    tile = flat_tile(tile, dst.size, stream_bytes(common_dtype(ATOMIC_TYPES, dst=dst, src=src)))
    require(dst.shape == src.shape, f"dst and src must have one shape, not {dst.shape} and {src.shape}")
    blocks = vector_blocks(blocks, ceil_div(dst.size, tile))
    return launch(atomic_copy_kernel, blocks, dst, src, _op_named(op), dst.size, tile).dst


@ReadyKernel
def all_reduce(x: Array, op: str = "add", *, tile: int | None = None, blocks: int | None = None) -> jax.Array:
    """`x[r]` is the memory of rank `r`. Every rank gets the "add", "max" or "min" of all, taken in order of rank."""
    dtype = common_dtype(ATOMIC_TYPES, x=x)
    require(x.ndim and len(x), f"x must have a first axis of at least one rank, but has shape {x.shape}")
    count = x.size // len(x)
    tile = flat_tile(tile, count, stream_bytes(dtype))
    blocks = vector_blocks(blocks, ceil_div(count, tile))
    return launch(all_reduce_kernel, blocks, x, jnp.zeros_like(x), _op_named(op), len(x), count, tile).y


atomic_copy.space = all_reduce.space = FLAT_SPACE

"""The broadcast kernel. A core loads A12 pieces, expands each into a tile once, and writes that tile B1 times."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

import ascend_jax as asc
from ascend_jax.arch.sizes import BLOCK_BYTES, ceil_div
from ascend_jax.kernels.broadcast.planner import BroadcastPlan, Extents, merged_axes, plan_broadcast
from ascend_jax.kernels.broadcast.structs import BroadcastOpTilingData, BroadcastParam
from ascend_jax.kernels.host import Array, ReadyKernel, as_movable, launch, positive, require
from ascend_jax.kernels.matrices import Matrix, convert, padded, per_column, per_row
from ascend_jax.kernels.streams import BLOCK_CHOICES, Reader, Window, Writer, local_tensor
from ascend_jax.kernels.tiling import spans, usable_ub

Stage = Callable[[asc.LocalTensor, asc.LocalTensor, int], None]  # (dst, src, count), like asc.exp

_FILL_ROWS = 224  # filled at a time: whole blocks of any type, and few enough for the repeats of one copy
_SCRATCH_BYTES = _FILL_ROWS * (BLOCK_BYTES + 4)


@asc.jit
def broadcast_kernel(
    x: asc.GlobalAddress,
    y: asc.GlobalAddress,
    workspace: asc.GlobalAddress | None,
    plan: BroadcastPlan,
    stage: Stage | None = None,
) -> None:
    """Launch it on `plan.blocks` blocks. Only a plan of several passes needs a workspace, of the type of `x`."""
    pipe = asc.TPipe()
    for param in plan.passes[:-1]:
        assert workspace is not None, "this plan needs a workspace"
        partial = workspace + param.workspaceAddr // x.dtype.sizeof()
        _run_pass(pipe, x, partial, param, stage)
        pipe.reset()
        asc.sync_all()
        x, stage = partial, None
    _run_pass(pipe, x, y, plan.param, stage)


def _run_pass(
    pipe: asc.TPipe, x: asc.GlobalAddress, y: asc.GlobalAddress, param: BroadcastParam, stage: Stage | None
) -> None:
    tiling, dtype = param.tilingData, x.dtype
    core_a, core_b = divmod(int(asc.get_block_idx()), tiling.B0)
    if core_a >= tiling.A0:
        return
    extents, size = Extents.of(tiling), tiling.basicBlock // dtype.sizeof()
    source = Reader(pipe, x, size, buffers=param.nBufferNum)
    result = Writer(pipe, y, size, buffers=param.nBufferNum)
    staged = local_tensor(pipe, size if stage else 0, dtype)
    scratch = local_tensor(pipe, _SCRATCH_BYTES // dtype.sizeof(), dtype)
    first_copy = core_b * tiling.factorBCntPerCore
    copies = spans(min(tiling.factorBCntPerCore, extents.copies - first_copy), tiling.B2)
    for window in _copy_ins(tiling, extents, core_a):
        with source.read(window) as values:
            if stage:
                stage(staged, values.tensor, (values.rows - 1) * values.pitch + values.cols)
                values = values._replace(tensor=staged)
            for offset, cols in spans(window.cols, tiling.A2):
                piece = Window(window.start + offset, cols, window.rows)
                targets = [_target(extents, piece, first_copy + copy, count) for copy, count in copies]
                with result.write(*targets) as tile:
                    if extents.fills:
                        _fill_rows(tile, values.at(0, offset), scratch)
                    else:
                        _copy_rows(tile, values if window.rows > 1 else per_column(values.at(0, offset), tile))


def _copy_ins(tiling: BroadcastOpTilingData, extents: Extents, core: int) -> Iterator[Window]:
    """Each is a part of one run, or several whole runs."""
    length = tiling.A12 * tiling.A2
    per_run, together = ceil_div(extents.run, length), max(1, length // extents.run)
    for index in range(core * tiling.A11, (core + 1) * tiling.A11):
        run, offset = index // per_run * together, index % per_run * length
        if run < extents.runs:
            rows, cols = min(together, extents.runs - run), min(length, extents.run - offset)
            yield Window(run * extents.run + offset, cols, rows, extents.run)


def _target(extents: Extents, piece: Window, copy: int, count: int) -> Window:
    """Where `count` copies of a piece of the source go, from number `copy` on."""
    if extents.fills:
        return Window(piece.start * extents.copies + copy, count, piece.cols, extents.copies)
    run, offset = divmod(piece.start, extents.run)
    start = (run * extents.copies + copy) * extents.run + offset
    if piece.rows > 1:
        return Window(start, piece.cols, piece.rows, extents.copies * extents.run)
    return Window(start, piece.cols, count, extents.run)


def _fill_rows(tile: Matrix, values: asc.LocalTensor, scratch: asc.LocalTensor) -> None:
    """Fills row `i` of the tile with `values[i]`."""
    for row, rows in spans(tile.rows, _FILL_ROWS):
        part, column, blocks = tile.part(row, rows), values[row:], scratch
        if values.dtype.sizeof() == 1:
            part, blocks = _as_pairs(part), scratch.reinterpret_cast(asc.int16)
            column = _doubled(column, rows, blocks[_FILL_ROWS * padded(1, asc.int16) :])
        convert(part, per_row(column, part, blocks))


def _copy_rows(tile: Matrix, rows: Matrix) -> None:
    convert(*(map(_as_pairs, (tile, rows)) if tile.tensor.dtype.sizeof() == 1 else (tile, rows)))


def _as_pairs(matrix: Matrix) -> Matrix:
    """The vector pipe moves nothing narrower than 16 bits."""
    return Matrix(matrix.tensor.reinterpret_cast(asc.int16), matrix.rows, ceil_div(matrix.cols, 2), matrix.pitch // 2)


def _doubled(values: asc.LocalTensor, count: int, scratch: asc.LocalTensor) -> asc.LocalTensor:
    """Each byte twice, as a 16-bit element."""
    halves, pairs = scratch.reinterpret_cast(asc.float16), scratch[_FILL_ROWS:]
    asc.cast(halves, values.reinterpret_cast(asc.uint8), asc.RoundMode.CAST_NONE, count)
    asc.cast(pairs, halves, asc.RoundMode.CAST_RINT, count)
    asc.muls(pairs, pairs, 0x0101, count)
    return pairs


@ReadyKernel
def broadcast_to(
    x: Array, shape: Any, *, stage: Stage | None = None, buffers: int = 2, blocks: int | None = None
) -> jax.Array:
    """`numpy.broadcast_to`. `stage(dst, src, count)`, such as `asc.exp`, is applied in UB to each element of `x`."""
    extents = shape if isinstance(shape, tuple) else (shape,)
    require(all(hasattr(n, "__index__") for n in extents), f"shape must be made of integers, not {shape!r}")
    shape = tuple(map(operator.index, extents))
    if not all(merged_axes(x.shape, shape)):
        return jnp.zeros(shape, x.dtype)
    data = x if stage else as_movable(x)
    room = usable_ub() - _SCRATCH_BYTES - BLOCK_BYTES
    cores = blocks if blocks is None else min(positive("blocks", blocks), asc.current_chip().vector_cores)
    plan = plan_broadcast(
        x.shape, shape, data.dtype, temps=bool(stage), nBufferNum=buffers, vector_cores=cores, ub_bytes=room
    )
    workspace = jnp.zeros(plan.param.workspaceAddr // data.itemsize, data.dtype) if plan.passes[1:] else None
    y = launch(broadcast_kernel, plan.blocks, data, jnp.zeros(shape, data.dtype), workspace, plan, stage).y
    return y.view(x.dtype)


broadcast_to.space = {"buffers": (1, 2, 3, 4), "blocks": BLOCK_CHOICES}

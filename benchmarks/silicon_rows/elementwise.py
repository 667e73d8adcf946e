"""Rows that stream through the vector unit: element-wise functions, a re-layout, and a loop of adds."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import ascend_jax as asc
from ascend_jax import HardEvent
from ascend_jax.arch.sizes import ceil_div, round_up

from .rows import Fields, Rebuilt, array, block, in_gm, in_ub, jit, load_rows, pieces, share, store_rows

GELU = ("mul", "mul", "muls", "add", "muls", "exp", "adds", "div")


def apply_in_turn(names: Sequence[str], y: asc.LocalTensor, x: asc.LocalTensor, count: int) -> None:
    """Each operation takes the last one's result, and `x` or a number if it needs a second operand."""
    for turn, name in enumerate(names):
        last = y if turn else x
        if name in ("add", "sub", "mul", "div", "max", "min"):
            getattr(asc, name)(y, x, last, count)
        elif name in ("adds", "muls", "maxs", "mins"):
            getattr(asc, name)(y, last, 1.0, count)
        else:
            getattr(asc, name)(y, last, count)
        asc.pipe_barrier(asc.PipeID.PIPE_V)


def stream(items: Sequence[Any], sets: int, stages: Callable[[Any, int], Iterator[None]]) -> None:
    """`stages(item, buffer_set)` loads, yields, computes, yields and stores. This adds the flags."""
    for slot in range(sets):
        asc.set_flag(HardEvent.V_MTE2, slot)
        asc.set_flag(HardEvent.MTE3_V, slot)
    for turn, item in enumerate(items):
        slot = turn % sets
        stage = stages(item, slot)
        asc.wait_flag(HardEvent.V_MTE2, slot)
        next(stage)
        asc.set_flag(HardEvent.MTE2_V, slot)
        asc.wait_flag(HardEvent.MTE2_V, slot)
        asc.wait_flag(HardEvent.MTE3_V, slot)
        next(stage)
        asc.set_flag(HardEvent.V_MTE2, slot)
        asc.set_flag(HardEvent.V_MTE3, slot)
        asc.wait_flag(HardEvent.V_MTE3, slot)
        next(stage, None)
        asc.set_flag(HardEvent.MTE3_V, slot)
    for slot in range(sets):
        asc.wait_flag(HardEvent.V_MTE2, slot)
        asc.wait_flag(HardEvent.MTE3_V, slot)


def _add_by_scalars(z: asc.LocalTensor, x: asc.LocalTensor, y: asc.LocalTensor, count: int) -> None:
    for index in range(count):
        total = x.get_value(index).cast(asc.float32) + y.get_value(index).cast(asc.float32)
        z.set_value(index, total.cast(z.dtype))


def elementwise(fields: Fields, cores: dict[str, int]) -> Rebuilt:
    """`z = x + y` and the like, or a list of operations on one input."""
    dtype, blocks = asc.DataType(fields.get("dtype", "float32")), cores.get("vector", 1)
    rows, *inner = fields.get("shape") or (fields.get("m", 0), fields.get("n", 0))
    cols = math.prod(inner)
    chunk = fields.get("chunk_elements") or fields.get("tile_elements") or math.prod(fields.get("tile", [8192]))
    operations = fields.get("float32_vector_ops") or (GELU if "gelu" in fields["op"].lower() else None)
    symbol = re.search(r"\w ([-+*/]) \w", fields["op"])
    if not (rows and (operations or symbol)):
        raise ValueError(f"no kernel here does {fields['op']!r}")
    by_scalars = "scalar unit" in fields.get("compute", "")
    size, count = round_up(chunk * dtype.sizeof(), 32), 2 if operations else 3
    packed = [[(slot * count + i) * size for i in range(count)] for slot in range(fields.get("buffer_sets") or 1)]
    addresses = [[named[key] for key in sorted(named)] for named in fields.get("ub_byte_addresses") or ()] or packed

    def build(turns: int) -> asc.Program:
        @jit
        def streamed(x: asc.GlobalAddress, y: asc.GlobalAddress, z: asc.GlobalAddress) -> None:
            inputs = in_gm(x, fields, "x", "input", "inputs"), in_gm(y, fields, "y", "input", "inputs")
            output = in_gm(z, fields, "z", "output")
            buffers = [[in_ub(dtype, address) for address in slot] for slot in addresses]

            def stages(piece: tuple[int, int], slot: int) -> Iterator[None]:
                (start, length), (*sources, result) = piece, buffers[slot]
                for source, tensor in zip(sources, inputs):
                    load_rows(source, tensor[start:], 1, length, length)
                yield
                if operations:
                    apply_in_turn(operations, result, sources[0], length)
                elif by_scalars:
                    _add_by_scalars(result, *sources, length)
                else:
                    {"+": asc.add, "-": asc.sub, "*": asc.mul, "/": asc.div}[symbol[1]](result, *sources, length)
                yield
                store_rows(output[start:], result, 1, length, length)

            mine = share(rows, blocks, block())
            stream(pieces(mine.start * cols, mine.stop * cols, chunk)[:turns], len(buffers), stages)

        return streamed[blocks].trace(*[array(dtype, rows, cols)] * 3)

    turns = ceil_div(ceil_div(rows, blocks) * cols, chunk)
    if blocks > 1 and not by_scalars:  # L2 fills up on the way, so the start does not give the pace
        return Rebuilt.whole(build(turns))
    return Rebuilt.sampled(build, turns, blocks * turns * (7 * chunk if by_scalars else 12))


def relayout(fields: Fields, cores: dict[str, int]) -> Rebuilt:
    dtype, (rows, cols), (height, width) = asc.DataType(fields["dtype"]), fields["shape"], fields["tile"]
    (grid_rows, grid_cols), stride = fields["core_grid_rows_by_cols"], fields["dst_block_stride"]
    c0 = 32 // dtype.sizeof()

    @jit
    def to_nz(x: asc.GlobalAddress, z: asc.GlobalAddress) -> None:
        source, result = in_gm(x, fields, "x", "input"), in_gm(z, fields, "z", "output")
        buffers = [(in_ub(dtype, slot["nd"]), in_ub(dtype, slot["nz"])) for slot in fields["ub_byte_addresses"]]

        def stages(corner: tuple[int, int], slot: int) -> Iterator[None]:
            (top, left), (nd, nz) = corner, buffers[slot]
            count = min(height, rows - top)
            load_rows(nd, source[top * cols + left :], count, width, cols)
            yield
            for first, lanes in pieces(0, width, 8 * c0):
                asc.copy(
                    nz[first * stride :], nd[first:], lanes, count, asc.CopyRepeatParams(stride, 1, 1, width // c0)
                )
            yield
            strips = asc.DataCopyParams(width // c0, count, stride - count, rows - count)
            asc.data_copy(result[left * rows + top * c0 :], nz, strips)

        bands = share(ceil_div(rows, height), grid_rows, block() // grid_cols)
        columns = share(cols // width, grid_cols, block() % grid_cols)
        stream([(band * height, column * width) for band in bands for column in columns], len(buffers), stages)

    return Rebuilt.whole(to_nz[grid_rows * grid_cols].trace(*[array(dtype, rows, cols)] * 2))


def bank_loop(fields: Fields, cores: dict[str, int]) -> Rebuilt:
    dtype, operands = asc.DataType(fields["dtype"]), [fields[name] for name in ("dst", "src0", "src1")]
    turns = re.search(r"(\d+) times", fields["op"])
    name = re.search(r"vector (add|sub|mul|div|max|min)\b", fields["op"])
    strides = [operand[kind] for kind in ("block_stride", "repeat_stride") for operand in operands]

    @jit
    def loop() -> None:
        tensors = [in_ub(dtype, operand["ub_byte_address"]) for operand in operands]
        operation = getattr(asc, name[1] if name else "add")
        for _ in range(int(turns[1]) if turns else 1):
            operation(*tensors, fields["mask"], fields["repeats"], asc.BinaryRepeatParams(*strides))

    return Rebuilt([(1, loop[1].trace())], launched=False)

"""Builds an `Assembly` in `jax.numpy`: slices and reshapes where its boxes allow, one gather where they do not."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from ascend_jax.engine.boxes import Box, Modes, Table, normalise, offsets, overlapping, volume
from ascend_jax.engine.steps import Assembly
from ascend_jax.flow.indirect import take_runs
from ascend_jax.numerics import is_float, repeated

_MOST_PASTES = 24
_FEW_PASTES = 6
_LONG_RUN = 16
_BROADCAST = 8  # times that an operand repeats its sources


class Start(NamedTuple):
    """Where a box starts in its source. In a loop `value` is traced, and `values` has it for every turn."""

    value: Any
    values: Any

    def map(self, fn: Any) -> Start:
        values = fn(self.values)
        if isinstance(values, int):
            return fixed(values)
        return Start(fn(self.value), values) if np.ptp(values) else fixed(int(np.ravel(values)[0]))


def fixed(start: int) -> Start:
    return Start(start, start)


class Piece(NamedTuple):
    """A box, in lanes."""

    table: Table | None
    modes: Modes
    dst: int
    start: Start

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(count for count, _, _ in self.modes)


def lane_width(assembly: Assembly, starts: Sequence[Start]) -> int:
    """The widest lanes that no box splits: the element size, unless elements are put together from parts."""
    width = assembly.dtype.itemsize
    for (_, table, modes, dst, _), start in zip(assembly.boxes, starts):
        run = modes[-1][0] if modes and modes[-1][1:] == (1, 1) else 1
        shifts = [start.values, *((table.dst, table.src) if table else ())]
        strides = (stride for mode in modes[:-1] for stride in mode[1:])
        width = math.gcd(
            width, run, dst, *strides, *(at if isinstance(at, int) else int(np.gcd.reduce(at)) for at in shifts)
        )
    return width


def has_whole_lanes(assembly: Assembly) -> bool:
    return lane_width(assembly, [fixed(box[4]) for box in assembly.boxes]) == assembly.dtype.itemsize


def as_read(box: Box) -> Box:
    """The box that copies each of the same source bytes once, to where it already is."""
    array, table, modes, _, start = box
    return array, table, normalise(tuple((count, src, src) for count, _, src in modes if src)), start, start


def bytes_read(data: bytes | bytearray, box: Box) -> bytes:
    _, table, modes, _, start = as_read(box)
    return np.frombuffer(bytes(data), np.uint8)[offsets(table, modes)[1] + start].tobytes()


def is_broadcast(assembly: Assembly) -> bool:
    return _BROADCAST * sum(volume(as_read(box)) for box in assembly.boxes) <= assembly.nbytes


def _in_lanes(box: Box, start: Start, width: int) -> Piece:
    _, table, modes, dst, _ = box
    if width > 1:
        modes = tuple((count, dst // width, src // width) for count, dst, src in modes[:-1])
        modes += ((box[2][-1][0] // width, 1, 1),) * (box[2][-1][0] > width)
        table = table and Table(table.dst // width, table.src // width)
    return Piece(table, modes, dst // width, start.map(lambda at: at // width))


def assemble(assembly: Assembly, sources: Sequence[Any], starts: Sequence[Start], width: int, poison: Any) -> jax.Array:
    """The array, in the shape that its boxes suggest: XLA vectorises loops over those axes, not over their product.

    `sources` are the boxes' arrays, with one element for each lane of `width` bytes.
    """
    size = assembly.nbytes // width
    pieces = [(source, _in_lanes(box, start, width)) for source, box, start in zip(sources, assembly.boxes, starts)]
    if len(pieces) == 1 and not pieces[0][1].table and volume(assembly.boxes[0]) == assembly.nbytes:
        source, piece = pieces[0]
        if not overlapping((count, dst) for count, dst, _ in piece.modes):
            whole = source.size == size and piece.modes == ((size, 1, 1),)
            return jnp.asarray(source) if whole else _take(source, piece)
    fill = poison
    if not assembly.layered and sum(map(volume, assembly.boxes)) == assembly.nbytes:
        padding = [_constant(*pair) for pair in pieces]
        if any(padding):  # the commonest constant goes under everything, which makes padding one `pad`
            common = Counter(filter(None, padding)).most_common(1)[0][0]
            fill = np.frombuffer(common, poison.dtype)[0]
            pieces = [pair for pair, own in zip(pieces, padding) if own != common]
    run, _ = _common_run(pieces, size)
    if run < _LONG_RUN and (chosen := _choose(pieces, size, fill)) is not None:
        return chosen
    few = len(pieces) <= (_FEW_PASTES if run >= _LONG_RUN else _MOST_PASTES)
    # To paste them XLA would flatten them, and divide to find each element.
    permuted = run >= _LONG_RUN and len(set(map(id, sources))) == 1 and any(len(p.modes) > 2 for _, p in pieces)
    if few and not permuted and all(windows := [_window(piece, size) for _, piece in pieces]):
        return _paste(pieces, windows, size, fill)
    return _gather(pieces, size, fill)


def _constant(source: Any, piece: Piece) -> bytes | None:
    """The one value that a piece repeats, if that is known now."""
    known = isinstance(source, np.ndarray) and isinstance(piece.start.value, int) and not piece.table
    return source.flat[piece.start.value].tobytes() if known and not any(src for _, _, src in piece.modes) else None


def _cut(x: jax.Array, start: Start, length: int, axis: int) -> jax.Array:
    """`length` entries of an axis from `start`. Any beyond its end are never used."""
    if (short := int(np.max(start.values)) + length - x.shape[axis]) > 0:
        x = jnp.pad(x, [(0, short * (index == axis)) for index in range(x.ndim)])
    if isinstance(start.value, int):
        return lax.slice_in_dim(x, start.value, start.value + length, axis=axis)
    return lax.dynamic_slice_in_dim(x, start.value, length, axis, allow_negative_indices=False)


def _take(source: Any, piece: Piece) -> jax.Array:
    """A piece's lanes, with an axis for each of its modes."""
    modes = piece.modes
    lowest = sum(min(0, (count - 1) * src) for count, _, src in modes)
    start = piece.start.map(lambda at: at + lowest)
    axes = sorted((axis for axis, mode in enumerate(modes) if mode[2]), key=lambda axis: -abs(modes[axis][2]))
    x = _strided(jnp.ravel(source), start, [(modes[axis][0], abs(modes[axis][2])) for axis in axes])
    x = lax.transpose(x, np.argsort(axes).tolist())
    if modes and modes[-1][0] >= _LONG_RUN and not modes[-1][2] and is_float(x):
        x = repeated(lax.broadcast_in_dim(x, piece.counts[:-1], sorted(axes)), modes[-1][0])
    else:
        x = lax.broadcast_in_dim(x, piece.counts, sorted(axes))
    return lax.rev(x, backwards) if (backwards := [axis for axis in axes if modes[axis][2] < 0]) else x


def _strided(x: jax.Array, start: Start, axes: list[tuple[int, int]]) -> jax.Array:
    """Each axis, by falling stride, cuts the last axis of `x` into rows."""
    if overlapping(axes):
        run = axes[-1][0] if axes[-1][1] == 1 else 1
        outer = axes[:-1] if run > 1 else axes
        grids = jnp.ix_(*(jnp.arange(count, dtype=jnp.int32) * stride for count, stride in outer))
        return take_runs(x, sum(grids, start.value), run).reshape([count for count, _ in axes])
    for index, (count, stride) in enumerate(axes):
        if stride == 1:
            return _cut(x, start, count, index)
        span = 1 + sum((inner - 1) * step for inner, step in axes[index + 1 :])
        column = start.map(lambda at: at % stride)  # noqa: B023
        if np.max(column.values) + span <= stride and x.shape[-1] % stride == 0:
            rows = x.reshape(*x.shape[:-1], -1, stride)
            x = _cut(rows, start.map(lambda at: at // stride), count, index)  # noqa: B023
        elif isinstance(start.value, int) and start.value % (unit := math.gcd(stride, x.shape[-1])) + span <= unit:
            # Every few of some shorter rows. After the cut below, XLA would divide to find each element.
            first, step = start.value // unit, stride // unit
            x = lax.slice_in_dim(x.reshape(*x.shape[:-1], -1, unit), first, first + (count - 1) * step + 1, step, index)
            column = fixed(start.value % unit)
        else:
            # Rows start as early as they can, so that the last one ends inside the array.
            shift = int(min(stride - span, np.min(start.values)))
            column = fixed(shift)
            x = _cut(x, start.map(lambda at: at - shift), count * stride, index)  # noqa: B023
            x = x.reshape(*x.shape[:-1], count, stride)
        start = column
    return _cut(x, start, 1, len(axes)).reshape(x.shape[:-1])


class _Window(NamedTuple):
    """A piece as a rectangle of the result, when that is given this shape."""

    shape: tuple[int, ...]
    corner: tuple[int, ...]
    extent: tuple[int, ...]

    def around(self, tile: jax.Array, fill: Any) -> jax.Array:
        return lax.pad(tile, fill, [(at, whole - at - own, 0) for whole, at, own in zip(*self)])


def _window(piece: Piece, size: int) -> _Window | None:
    axes = [(count, dst) for count, dst, _ in piece.modes]
    for index in range(len(axes) - 1, 0, -1):  # the source may have kept apart axes that the result need not
        if axes[index - 1][1] == math.prod(axes[index]):
            axes[index - 1 : index + 1] = [(axes[index - 1][0] * axes[index][0], axes[index][1])]
    axes += [(1, 1)] * (not axes or axes[-1][1] != 1)
    strides = [stride for _, stride in axes]
    if piece.table or any(outer % inner for outer, inner in itertools.pairwise(strides)):
        return None
    shape = (-(-size // strides[0]), *(outer // inner for outer, inner in itertools.pairwise(strides)))
    corner = tuple(map(int, np.unravel_index(piece.dst, shape)))
    extent = tuple(count for count, _ in axes)
    return _Window(shape, corner, extent) if all(np.add(corner, extent) <= shape) else None


def _paste(pieces: list[tuple[Any, Piece]], windows: list[Any], size: int, fill: Any) -> jax.Array:
    tiles = [_take(*pair).reshape(window.extent) for pair, window in zip(pieces, windows)]
    if not tiles:
        return jnp.full(size, fill)
    shape = windows[0].shape
    if all(window.shape == shape for window in windows) and sum(tile.size for tile in tiles) == size == math.prod(
        shape
    ):
        cut = {axis for window in windows for axis, extent in enumerate(window.extent) if extent != shape[axis]}
        if len(cut) == 1:  # along a last axis, which XLA copies in blocks
            rows = math.prod(shape[: cut.pop()])
            return jnp.concatenate([tile.reshape(rows, -1) for tile in tiles], 1)
    result = windows[0].around(tiles[0], fill)
    for tile, window in zip(tiles[1:], windows[1:]):
        result = _cut(result.ravel(), fixed(0), math.prod(window.shape), 0).reshape(window.shape)
        if tiles[0].size == size:  # jax 0.10 would update this background in place while the tile still reads it
            result = jnp.where(window.around(jnp.ones(window.extent, bool), False), window.around(tile, fill), result)
        else:
            result = lax.dynamic_update_slice(result, tile, window.corner)
    return result if result.size == size else result.ravel()[:size]


def _common_run(pieces: list[tuple[Any, Piece]], size: int) -> tuple[int, int]:
    """The length of the longest runs that all pieces are made of, and their source stride: 1, or 0 for repeats."""
    steps = {piece.modes[-1][1:] if piece.modes else None for _, piece in pieces}
    if steps not in ({(1, 1)}, {(1, 0)}):
        return 1, 1
    run = size
    for _, (table, modes, dst, _) in pieces:
        irregular = int(np.gcd.reduce(table.dst)) if table else 0
        run = math.gcd(run, modes[-1][0], dst, irregular, *(stride for _, stride, _ in modes[:-1]))
    return run, pieces[0][1].modes[-1][2]


def _choose(pieces: list[tuple[Any, Piece]], size: int, fill: Any) -> jax.Array | None:
    """Where finely mixed pieces all stay in step with a few sources, as under a mask, each lane just picks one."""
    layers: dict[tuple[int, int], Any] = {}
    for source, (table, modes, dst, start) in pieces:
        in_step = all(mode[1] == mode[2] for mode in modes) and (not table or (table.dst == table.src).all())
        if not (in_step and isinstance(start.value, int)):
            return None
        layers[id(source), start.value - dst] = source
    pasted = len(layers) == len(pieces) == sum(len(piece.modes) == 1 for _, piece in pieces)
    if len(layers) > _FEW_PASTES or pasted or (len(layers) == 1 and len(pieces) <= _MOST_PASTES):
        return None
    choice, ranks = np.zeros(size, np.uint8), {key: rank for rank, key in enumerate(layers, 1)}
    for source, (table, modes, dst, start) in pieces:
        choice[offsets(table, modes)[0] + dst] = ranks[id(source), start.value - dst]
    result = None if choice.all() else jnp.full(size, fill)
    for (key, source), rank in zip(layers.items(), ranks.values()):
        shifted = lax.pad(jnp.ravel(source), fill, [(-key[1], size + key[1] - source.size, 0)])
        result = shifted if result is None else jnp.where(choice == rank, shifted, result)
    return result


def _gather(pieces: list[tuple[Any, Piece]], size: int, fill: Any) -> jax.Array:
    """Reads every run of the result from a table of starts in all the sources, laid end to end."""
    run, step = _common_run(pieces, size)
    sources = {id(source): source for source, _ in pieces}
    ends = np.cumsum([source.size for source in sources.values()])
    bases = dict(zip(sources, [0, *ends.tolist()]))
    starts, owners = np.full(size // run, ends[-1], np.int32), np.zeros(size // run, np.int32)
    traced = [0]  # owner 0 stands for all that is known now
    for source, (table, modes, dst, start) in pieces:
        if run > 1:
            modes = (*modes[:-1], (modes[-1][0] // run, run, run * step))
        dsts, srcs = offsets(table, modes)
        known = isinstance(start.value, int)
        traced += [] if known else [start.value]
        runs = (dsts + dst) // run
        starts[runs] = srcs + bases[id(source)] + (start.value if known else 0)
        owners[runs] = 0 if known else len(traced) - 1
    holes = [jnp.full(run, fill)] if (starts == ends[-1]).any() else []
    shifted = starts + jnp.stack(traced)[owners] if len(traced) > 1 else starts
    taken = take_runs(jnp.concatenate([*map(jnp.ravel, sources.values()), *holes]), shifted, run if step else 1)
    return jnp.broadcast_to(taken, (size // run, run))

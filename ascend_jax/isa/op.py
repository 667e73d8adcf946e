"""What an instruction is: a pipe, and assignments `destination <- maths(sources)`.

An instruction is written once, as a builder `(arch, *operands, *fields) -> Op | None` that checks its fields and
returns None if there is nothing to do. The engine, the checker and the timing model need nothing more:

    def relu(arch, dst, src, count):
        require_range("count", count, 0, 2**31)
        return Op("relu", Pipe.V, [Assign(dst.at((count,)), src.at((count,)), maths=RELU)])
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from ascend_jax.arch.parts import ALIGNMENT, Buffer, Pipe, Unit
from ascend_jax.arch.sizes import BLOCK_BYTES
from ascend_jax.dtypes import DataType
from ascend_jax.errors import fault
from ascend_jax.layout.access import Access, Operand


@dataclass(frozen=True, eq=False)
class Maths:
    """A pure function `(*arrays, *params) -> array`. Make each one once, so that equal work is seen to be equal.

    Like a NumPy gufunc it works on the trailing axes of one item, and takes any leading axes, the same on all arrays.
    """

    exact: Callable[..., jax.Array]
    # The same in plain float32 `jax.numpy`, which gradients follow. Without it, a gradient through it is an error.
    smooth: Callable[..., jax.Array] | None = None
    # Sources that choose rather than carry values, such as indices or what is compared. They get no gradient.
    selectors: tuple[int, ...] = ()
    # `(*masks, *params) -> mask` in NumPy: the result lanes that depend on the marked ones. None: all of their item.
    spread: Callable[..., np.ndarray] | None = None
    # `(*params) -> bool`: whether a NaN in a source makes NaN of every float result that the lane has a part in.
    keeps_nan: Callable[..., bool] = lambda *params: False
    # Whether it is arithmetic that rounds, which in float32 is cheaper when `numerics.speculating`.
    rounds: bool = False
    # If it is one plain operation, which: "add" (or subtract), "mul", "div", "max" (or min), "exp", "convert",
    # "a * b + c", "a * c + b", or along the last axis "sum" or "extreme". The engine knows their sizes and slopes.
    form: str = ""
    # Of a reduction, `(fill, *params) -> params | None`: how to get the same without last lanes that hold these values.
    unpadded: Callable[..., tuple[Any, ...] | None] | None = None


def always(*params: Any) -> bool:
    return True


class Signature(NamedTuple):
    """One item of a source or a result."""

    dtype: np.dtype
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True, eq=False)
class Compute:
    """Maths with its parameters and item types. Work with the same `Compute` can run as one batch."""

    maths: Maths
    params: tuple[Any, ...]
    sources: tuple[Signature, ...]
    result: Signature

    @property
    def is_elementwise(self) -> bool:
        return not any(item.shape for item in (*self.sources, self.result))

    def __call__(self, *arrays: Any) -> jax.Array:
        return self.maths.exact(*arrays, *self.params)


intern_compute = lru_cache(maxsize=1 << 14)(Compute)


class Assign:
    """`dst <- maths(*srcs, *params)`. Without maths it is a move, lane by lane in row-major order.

    The first `item_axes` axes of every access count independent items. By default all of `dst`'s do: element-wise.
    """

    def __init__(
        self,
        dst: Access,
        *srcs: Access,
        maths: Maths | None = None,
        params: tuple[Any, ...] = (),
        item_axes: int | None = None,
    ) -> None:
        self.dst, self.srcs = dst, srcs
        self.compute: Compute | None = None
        if maths is None:
            assert [(src.size, src.dtype.itemsize) for src in srcs] == [(dst.size, dst.dtype.itemsize)]
            return
        axes = len(dst.shape) - (dst.operand.dtype.bitwidth == 64) if item_axes is None else item_axes
        self.items = math.prod(dst.shape[:axes])
        assert all(math.prod(src.shape[:axes]) == self.items for src in srcs)
        result, *sources = (Signature(access.dtype, access.shape[axes:]) for access in (dst, *srcs))
        self.compute = intern_compute(maths, params, tuple(sources), result)

    def retarget(self, change: Callable[[Access], Access], copies: int = 1) -> Assign:
        """The same work on `change(access)` for each of its accesses, which has `copies` times its lanes."""
        other = object.__new__(Assign)
        vars(other).update(vars(self), dst=change(self.dst), srcs=tuple(map(change, self.srcs)))
        if self.compute:
            other.items *= copies
        return other


_temporaries = itertools.count(-1, -1)


def temporary(dtype: DataType) -> Operand:
    """A value inside one instruction. Assignments fill it in turn, row-major; later ones read it in any order."""
    return Operand(next(_temporaries), Buffer.SCALARS, dtype)


class Action(IntEnum):
    SET = 0
    WAIT = 1
    BARRIER = 2
    CROSS_SET = 3
    CROSS_WAIT = 4


class Sync(NamedTuple):
    """What a synchronising instruction does, on its op's pipe."""

    action: Action
    event: tuple[Pipe, Pipe] | None = None  # for SET and WAIT: from, to
    id: int = 0
    mode: int = 0  # for cross-core flags


class Indirect(NamedTuple):
    """Operand `operand` is a GM array whose address moves by `scale` bytes times the last operand, an int32 scalar."""

    operand: int
    scale: int


@dataclass(frozen=True, eq=False)
class Op:
    """An instruction less its addresses. It reads all its memory before it writes any."""

    name: str
    pipe: Pipe
    assigns: Sequence[Assign] = ()
    # What the timing model and the checker need to know and cannot see in the accesses.
    facts: Mapping[str, Any] = field(default_factory=dict)
    # Start alignment in bytes by operand index, where it is not the buffer's own.
    alignment: Mapping[int, int] = field(default_factory=dict)
    # What the hardware reads, where `assigns` name more than the result depends on. A function puts off working it out
    # until the checker asks; addresses are then held to the bounds of all that `assigns` name.
    true_reads: Sequence[Access] | Callable[[], Sequence[Access]] = ()
    sync: Sync | None = None
    indirect: Indirect | None = None
    atomic: bool = False
    warning: str = ""  # legal, but likely a mistake
    # By operand index, the vector core whose UB a cube core's instruction means, where it is not the first.
    sub_blocks: Mapping[int, int] = field(default_factory=dict)

    @cached_property
    def _sources(self) -> tuple[Access, ...]:
        if self.true_reads and not callable(self.true_reads):
            return tuple(self.true_reads)
        return tuple(dict.fromkeys(src for assign in self.assigns for src in assign.srcs if src.operand.index >= 0))

    @cached_property
    def reads(self) -> tuple[Access, ...]:
        return tuple(self.true_reads()) if callable(self.true_reads) else self._sources

    @cached_property
    def writes(self) -> tuple[Access, ...]:
        return tuple(assign.dst for assign in self.assigns if assign.dst.operand.index >= 0)

    @cached_property
    def unit(self) -> Unit | None:
        """The kind of core that runs it; None if both do."""
        buffers = {access.operand.buffer for access in self._sources + self.writes}
        if self.sync:
            return None
        if self.pipe in (Pipe.M, Pipe.MTE1, Pipe.FIX):
            return Unit.CUBE
        if self.pipe == Pipe.V or Buffer.UB in buffers:
            return Unit.VECTOR
        return Unit.CUBE if any(buffer < Buffer.SCALARS for buffer in buffers) else None

    @cached_property
    def elsewhere(self) -> dict[int, int]:
        """The operands in a buffer of the block's other kind of core, each with that core's sub-block index."""
        return {
            operand.index: self.sub_blocks.get(operand.index, 0)
            for operand in (access.operand for access in self._sources + self.writes)
            if operand.buffer < Buffer.SCALARS and (operand.buffer == Buffer.UB) == (self.unit == Unit.CUBE)
        }

    @cached_property
    def limits(self) -> tuple[tuple[int, int, int, int], ...]:
        """For each operand that it touches: index, first byte, end, and alignment."""
        limits: dict[int, tuple[int, int, int, int]] = {}
        for access in self._sources + self.writes:
            index, (low, high) = access.operand.index, access.bounds
            if high > low:
                _, known_low, known_high, _ = limits.get(index, (index, low, high, 0))
                alignment = self.alignment.get(index) or ALIGNMENT.get(access.operand.buffer, 1)
                limits[index] = index, min(low, known_low), max(high, known_high), alignment
        return tuple(limits.values())


@lru_cache(maxsize=1 << 10)
def indirect(op: Op, operand: int, scale: int) -> Op:
    """The same instruction, on a GM operand whose offset is known only at run time."""
    return replace(op, indirect=Indirect(operand, scale))


def per_block(operand: Operand) -> int:
    """C0: how many elements fill a block."""
    return 8 * BLOCK_BYTES // operand.dtype.bitwidth


def require_range(name: str, value: int, low: int, high: int) -> None:
    if not isinstance(value, int):
        raise fault("range", f"{name} must be an integer, not {value!r}")
    if not low <= value <= high:
        bits = high.bit_length()
        width = f" ({bits} bits)" if high == 2**bits - 1 else ""
        raise fault("range", f"{name} is {value}, but the field holds {low}..{high}{width}")

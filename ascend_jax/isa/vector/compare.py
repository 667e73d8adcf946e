"""Compare and select, which pass one bit a lane: lane `i` is bit `i % 8` of byte `i // 8`."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax import numerics
from ascend_jax.arch import Buffer
from ascend_jax.dtypes import int32, uint8
from ascend_jax.errors import fault
from ascend_jax.isa.op import Assign, Maths, Op, always, temporary
from ascend_jax.isa.program import POISON
from ascend_jax.isa.vector.arithmetic import arithmetic_for
from ascend_jax.isa.vector.lanes import Lanes, Walk, fill, strides_of, vector_op
from ascend_jax.isa.vector.support import BYTES, FLOATS, LONGS, SIGNED, UNSIGNED, Types, require_type
from ascend_jax.layout.access import Access, Operand

REGISTER_BYTES = 16
_COMPARED = Types(f"{FLOATS} int32", f"int16 {UNSIGNED} bfloat16", f"{BYTES} {LONGS}")
_SELECTED = Types(FLOATS, f"{SIGNED} {UNSIGNED} bfloat16", f"{BYTES} {LONGS}")
# Operands for which each relation is false: what disabled lanes hold.
_FALSE_FOR = {"LT": (0, 0), "GT": (0, 0), "NE": (0, 0), "EQ": (0, 1), "LE": (1, 0), "GE": (0, 1)}
_BIT = np.arange(8, dtype=np.uint8)


def _compare(a: Array, b: Array, relation: str, m: Any) -> Array:
    return (m.compare(a, b, relation).astype(jnp.uint8) << _BIT).sum(-1, dtype=jnp.uint8)


def _all_lanes(a: np.ndarray, b: np.ndarray, *params: Any) -> np.ndarray:
    """A byte that holds the bits of a ragged tail also holds good ones."""
    return (a | b).reshape(len(a), -1).all(-1)


def _choose(bit: Array, a: Array, b: Array) -> Array:
    bit = bit.reshape(bit.shape + (1,) * (a.ndim - bit.ndim))
    return jnp.where(bit != 0, a, b)


def _select(bit: Array, a: Array, b: Array) -> Array:
    return numerics.from_bits(_choose(bit, numerics.to_bits(a), numerics.to_bits(b)), a.dtype)


def _both_sources(bit: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Selecting is how a kernel drops the unwritten lanes of one source."""
    return ((a & b).T | bit.T).T


_COMPARE = Maths(_compare, selectors=(0, 1), spread=_all_lanes)
_UNPACK = Maths(lambda byte: byte[..., None] >> _BIT & 1)
_SELECT = Maths(_select, _choose, selectors=(0,), spread=_both_sources, keeps_nan=always)


def unpacked(packed: Access) -> tuple[Operand, Assign]:
    """A temporary with one byte for each bit of `packed`."""
    bits = temporary(uint8)
    return bits, Assign(bits.at((*packed.shape, 8)), packed, maths=_UNPACK, item_axes=len(packed.shape))


def _tensors(dst: Operand, srcs: tuple[Operand, Operand], scalar: int) -> list[Operand]:
    return [dst, *(src for src in srcs if src.index != scalar)]


def compare(
    arch: str, dst: Operand, a: Operand, b: Operand, scalar: int, relation: str, lanes: Lanes, params: Any
) -> Op | None:
    """`dst` is a tensor or the compare register. `scalar` is the index of the source that is one element, or 0."""
    name = "compare_scalar" if scalar else "compare"
    in_register = dst.buffer == Buffer.SCALARS
    (Types(FLOATS) if in_register else _COMPARED).require(name, arch, lanes, a, a, b)
    require_type(name, "a destination", dst, f"{BYTES} {UNSIGNED}")
    if arch == "a2" and a.dtype is int32 and relation != "EQ":
        raise fault("unsupported", f"{name} on A2/A3 takes int32 with CMPMODE.EQ only")
    tensors, walk, warning = _tensors(dst, (a, b), scalar), Walk(lanes, a), ""
    if in_register and walk.repeats > 1:
        raise fault("range", f"the compare register holds one repeat, not {lanes.mask} elements")
    strides = dict(zip(tensors, strides_of(params, len(tensors))))
    if arch == "a2" and not in_register and lanes.counter and lanes.mask % walk.width:
        whole = (walk.repeats - lanes.count_form) * walk.width
        if lanes.count_form:
            warning = f"{name} runs whole repeats of {walk.width}, so it skips the last {lanes.mask - whole} elements"
        walk = Walk(lanes._replace(mask=whole), a)
    if not walk.repeats:
        return walk.op(name, [], "any", warning=warning) if warning else None
    enabled, sources = walk.enabled.reshape(-1, 8), []
    used = enabled.any(1) | (not lanes.count_form)
    for src, false in zip((a, b), _FALSE_FOR[relation]):
        grid = (
            walk.grid(src, strides[src], 8) if src in strides else src.at((walk.repeats, walk.width // 8, 8), (0,) * 3)
        )
        keep = enabled[used]
        sources.append(
            grid.select(used.reshape(walk.repeats, -1)).filled(keep[..., None] if _is_wide(src) else keep, false)
        )
    packed, count = dst.as_type(uint8), int(used.sum())
    assigns = [
        Assign(packed.at((count,)), *sources, maths=_COMPARE, params=(relation, arithmetic_for(a.dtype, a.dtype)))
    ]
    if in_register and count < REGISTER_BYTES:
        assigns.append(fill(packed.at((REGISTER_BYTES - count,), offset=count), 0))
    return walk.op(name, assigns, "ahead", alignment={scalar: a.dtype.sizeof()} if scalar else {}, warning=warning)


def _is_wide(operand: Operand) -> bool:
    return operand.dtype.bitwidth == 64


def move_register(arch: str, dst: Operand, src: Operand, name: str) -> Op:
    """`get_cmp_mask` and `set_cmp_mask`."""
    dst_bytes, src_bytes = (operand.as_type(uint8).at((REGISTER_BYTES,)) for operand in (dst, src))
    return vector_op(name, [Assign(dst_bytes, src_bytes)], 1, alignment=dict.fromkeys((0, 1), REGISTER_BYTES))


def select(
    arch: str,
    dst: Operand,
    a: Operand,
    b: Operand,
    choices: Operand,
    register: Operand,
    scalar: int,
    reuses_bits: bool,
    overwrites_register: bool,
    lanes: Lanes,
    params: Any,
) -> Op | None:
    _SELECTED.require("select", arch, lanes, dst, a, b)
    require_type("select", "a selection mask", choices, f"{BYTES} {UNSIGNED} uint64")
    walk, strides = Walk(lanes, dst), strides_of(params, 3)
    if not walk.repeats:
        return None
    results = walk.results("select", dst, strides[0])
    repeat, lane = walk.coordinates
    terms = (0 * repeat, lane % walk.width) if reuses_bits else (repeat * walk.width, lane)
    packed = choices.as_type(uint8).at((sum(int(term.max()) for term in terms) // 8 + 1,))
    bits, unpack = unpacked(packed)
    sources = [walk.scalar(src) if src.index == scalar else walk.each(src, strides[src.index]) for src in (a, b)]
    assigns = [unpack, Assign(results, bits.table(*terms), *sources, maths=_SELECT)]
    if overwrites_register and reuses_bits:
        assigns.append(Assign(register.at(packed.shape), packed))
    elif overwrites_register and scalar:
        count = REGISTER_BYTES // dst.dtype.sizeof()
        assigns.append(Assign(register.as_type(dst.dtype).at((count,)), (a, b)[scalar - 1].at((count,), (0,))))
    elif overwrites_register:
        assigns.append(fill(register.at((REGISTER_BYTES,)), POISON))
    return walk.op("select", assigns, alignment={scalar: dst.dtype.sizeof()} if scalar else {})

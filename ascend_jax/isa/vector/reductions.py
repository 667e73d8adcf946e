"""The hardware's reductions: over each pair, block or repeat."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from ascend_jax import numerics
from ascend_jax.arch.sizes import BLOCK_BYTES
from ascend_jax.dtypes import DataType, uint32
from ascend_jax.isa.op import Assign, Maths, Op, per_block, require_range
from ascend_jax.isa.vector.arithmetic import Exact, saturating, unless_saturating
from ascend_jax.isa.vector.lanes import Lanes, Strides, Walk
from ascend_jax.isa.vector.support import FLOATS, SIGNED, UNSIGNED, Types
from ascend_jax.layout.access import Access, Operand

_EXTREMES = {"max": numerics.max_along, "min": numerics.min_along}


def _extreme(kind: str) -> Maths:
    def exact(x: Array, m: Exact) -> Array:
        return m.finish(_EXTREMES[kind](x))

    def unpadded(fill: np.ndarray, m: Exact) -> tuple[Exact] | None:
        return (m,) if (fill == identity(kind, m.dtype)).all() else None

    def smooth(x: Array, m: Exact) -> Array:
        return getattr(jnp, kind)(x, -1)

    return Maths(exact, smooth, keeps_nan=unless_saturating, form="extreme", unpadded=unpadded)


def _sum(x: Array, m: Exact, plus_zero: bool = False) -> Array:
    total = numerics.tree_sum(m.convert(x) if m.dtype.is_int() else x, m.saturates)
    if not (plus_zero and m.dtype.is_float()):
        return total
    bits = numerics.to_bits(total)
    return numerics.from_bits(jnp.where(bits == jnp.iinfo(bits).min, 0, bits), total.dtype)


def _sum_unpadded(fill: np.ndarray, m: Exact, plus_zero: bool = False) -> tuple[Exact, bool] | None:
    return (m, True) if fill.dtype == np.float32 and not fill.view(np.uint32).any() else None


# Each takes the lanes on a last axis, and an `Exact`.
REDUCE = {
    "sum": Maths(
        _sum,
        lambda x, *_: x.sum(-1),
        rounds=True,
        keeps_nan=lambda m, *_: unless_saturating(m),
        form="sum",
        unpadded=_sum_unpadded,
    ),
    "max": _extreme("max"),
    "min": _extreme("min"),
}


def first_extreme(x: Array, kind: str, first_enabled: int) -> Array:
    """The lowest lane that holds the extreme. Disabled lanes hold the identity, which an enabled one may equal."""
    best = numerics.order_key(_EXTREMES[kind](x))[..., None]
    lanes = jnp.arange(x.shape[-1], dtype=jnp.int32)
    return jnp.maximum(jnp.where(numerics.order_key(x) == best, lanes, x.shape[-1]).min(-1), first_enabled)


_INDEX = Maths(
    lambda x, kind, first_enabled, dtype: first_extreme(x, kind, first_enabled).astype(dtype.numpy), selectors=(0,)
)


def identity(kind: str, dtype: DataType) -> Any:
    if kind == "sum":
        return 0
    limits = (np.iinfo(dtype.numpy).min, np.iinfo(dtype.numpy).max) if dtype.is_int() else (-np.inf, np.inf)
    return limits[kind == "min"]


def index_type(dtype: DataType) -> DataType:
    return DataType(f"uint{dtype.bitwidth}")


def repeats_of(walk: Walk, src: Operand, strides: Strides | None, kind: str, width: int | None = None) -> Access:
    """[repeat, lane], with the identity in disabled lanes."""
    return walk.grid(src, strides, width=width).filled(walk.enabled[:, :width], identity(kind, src.dtype))


def _require_strides(dst_stride: int, strides: Strides) -> None:
    for name, value in zip(("dst_rep_stride", "src_blk_stride", "src_rep_stride"), (dst_stride, *strides)):
        require_range(name, value, 0, 65535)


def reduce_groups(
    arch: str, dst: Operand, src: Operand, name: str, lanes: Lanes, dst_stride: int, strides: Strides, saturate: bool
) -> Op | None:
    """`pair_reduce_sum` and `block_reduce_*`."""
    Types(FLOATS).require(name, arch, lanes, dst, src)
    _require_strides(dst_stride, strides)
    walk, kind = Walk(lanes, src), name[-3:]
    if not walk.repeats:
        return None
    size = 2 if name.startswith("pair") else per_block(src)
    enabled = walk.enabled.reshape(walk.repeats, -1, size)
    groups = enabled.shape[1]
    results, sources = dst.at((walk.repeats, groups), (dst_stride * groups, 1)), walk.grid(src, strides, size)
    busy = np.asarray(enabled.any(-1))
    if arch == "a2" and not busy.all():
        results, sources, enabled = results.select(busy), sources.select(busy), enabled[busy]
    exact = Exact(dst.dtype, saturating(saturate, dst.dtype))
    assign = Assign(results, sources.filled(enabled, identity(kind, src.dtype)), maths=REDUCE[kind], params=(exact,))
    return walk.op(name, [assign], "ahead", alignment={dst.index: min(groups * dst.dtype.sizeof(), BLOCK_BYTES)})


def reduce_repeats(
    arch: str,
    dst: Operand,
    src: Operand,
    name: str,
    lanes: Lanes,
    dst_stride: int,
    strides: Strides,
    saturate: bool,
    parts: tuple[str, ...],
) -> Op | None:
    """`whole_reduce_*`. `parts` orders each repeat's results, of "VALUE" and "INDEX"."""
    integers = "int32 uint32 int16>int32 uint16>uint32" if name.endswith("sum") else f"{SIGNED} {UNSIGNED}"
    Types(FLOATS, integers).require(name, arch, lanes, dst, src)
    _require_strides(dst_stride, strides)
    walk, kind = Walk(lanes, src), name[-3:]
    if not walk.repeats:
        return None
    # Halves of the tree with no enabled lane are left out. All that their zeros do to a sum is to make -0 positive.
    width = 1 << int(np.flatnonzero(walk.enabled[0])[-1]).bit_length()
    plus_zero = (True,) * (kind == "sum" and width < walk.width)
    sources, assigns = repeats_of(walk, src, strides, kind, width), []
    indices = dst.as_type(uint32 if parts == ("INDEX",) else index_type(dst.dtype))
    for offset, part in enumerate(parts):
        results = (dst if part == "VALUE" else indices).at((walk.repeats,), (dst_stride * len(parts),), offset=offset)
        if part == "VALUE":
            exact = Exact(dst.dtype, saturating(saturate, dst.dtype))
            assigns.append(Assign(results, sources, maths=REDUCE[kind], params=(exact, *plus_zero)))
        else:
            fields = kind, int(walk.enabled[0].argmax()), indices.dtype
            assigns.append(Assign(results, sources, maths=_INDEX, params=fields))
    return walk.op(name, assigns, "ahead", alignment={dst.index: len(parts) * indices.dtype.sizeof()})

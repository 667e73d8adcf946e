"""When a destination may share bytes with a source. An op's `facts["overlap"]` names its rule.

- "none": never.
- "ahead": if no repeat reads what an earlier one wrote.
- "exact": as "ahead", and within a repeat the two coincide lane for lane or not at all.
- "accumulate": the last source is the running result; the others are as "ahead".
- "start": the bytes read depend on data, so only equal start addresses are refused.
- "any": always.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import ceil_div
from ascend_jax.isa.op import Op
from ascend_jax.isa.program import Place
from ascend_jax.layout.access import Access


def illegal_overlap(op: Op, places: Sequence[Place]) -> str | None:
    """What is wrong with how the operands of a vector instruction overlap, if anything."""
    if op.facts["overlap"] == "any":
        return None
    origin = places[0][1]
    return _check(op, tuple([place[1] - origin if place[0] == Buffer.UB else None for place in places]))


@lru_cache(maxsize=1 << 12)
def _check(op: Op, starts: tuple[int | None, ...]) -> str | None:
    rule = op.facts["overlap"]
    for dst in op.writes:
        for src in op.reads:
            to, source = starts[dst.operand.index], starts[src.operand.index]
            if to is None or source is None or (rule != "exact" and src.operand.index == dst.operand.index):
                continue
            meet = max(dst.bounds[0] + to, src.bounds[0] + source) < min(dst.bounds[1] + to, src.bounds[1] + source)
            if meet and (problem := _problem(op, rule, dst, src, source - to)):
                return f"{op.name}: {problem} (the source starts {source - to} bytes after the destination)"
    return None


def _problem(op: Op, rule: str, dst: Access, src: Access, shift: int) -> str | None:
    if rule == "start":
        return "its destination may not overlap a source" if shift == 0 else None
    if rule == "exact" and shift == 0 and dst.dtype.itemsize == src.dtype.itemsize:
        in_place = np.array_equal(dst.offsets, src.offsets)
        if in_place and dst.survivors is None:
            return None
    unit = min(dst.dtype.itemsize, src.dtype.itemsize)
    (written, writer), (read, reader) = _lanes(op, rule, dst, 0, unit), _lanes(op, rule, src, shift, unit)
    addresses, first = np.unique(written, return_index=True)
    found = np.searchsorted(addresses, read).clip(max=len(addresses) - 1)
    shared = addresses[found] == read
    if rule == "none" and shared.any():
        return "its destination may not overlap a source"
    if (late := shared & (writer[first[found]] < reader)).any():
        return (
            f"repeat {reader[late][0]} reads what an earlier repeat wrote; only add, sub, mul, max, min, add_relu "
            "and sub_relu may, through src1 with a repeat stride of 0"
        )
    if rule == "exact":
        repeats = op.facts["repeats"]
        same_repeat = np.isin(read * repeats + reader, written * repeats + writer)
        if (same_repeat & (read != written if len(read) == len(written) else True)).any():
            return "within a repeat, the destination and a source must coincide exactly or not at all"
    return None


def _lanes(op: Op, rule: str, access: Access, shift: int, unit: int) -> tuple[np.ndarray, np.ndarray]:
    """The address of every `unit` bytes that an access touches, and the repeat that touches them."""
    if rule == "accumulate":
        repeat = np.arange(access.size) % (access.shape[1] if len(access.shape) > 1 else 1)
    else:
        lanes = ceil_div(access.size, op.facts["repeats"])
        if op.facts.get("counter"):  # the last repeat may be short; a whole one is a power of two
            lanes = 1 << (lanes - 1).bit_length()
        repeat = np.arange(access.size) // lanes
    steps = np.arange(0, access.dtype.itemsize, unit)
    repeat = repeat if access.keep is None else repeat[access.keep]
    return (access.touched[:, None] + steps + shift).ravel(), repeat.repeat(len(steps))

"""Tensors as their logical values."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ascend_jax import layout
from ascend_jax.arch import Buffer
from ascend_jax.bits import from_storage
from ascend_jax.flow.views import in_units
from ascend_jax.isa.program import POISON
from ascend_jax.layout.access import Access
from ascend_jax.machine import CoreState, Tensor

_ACCUMULATOR_C0 = 16  # L0C's fractals are 16 by 16 whatever the type


def _usual_format(buffer: Buffer, arch: str) -> str:
    left = "ZZ" if arch == "a2" else "NZ"
    return {Buffer.L1: "NZ", Buffer.L0A: left, Buffer.L0B: "ZN", Buffer.L0C: "NZ"}.get(buffer, "ND")


def show(
    state: CoreState,
    tensor: Tensor,
    shape: Sequence[int] | layout.Layout | None = None,
    format: str | None = None,
    *,
    c0: int | None = None,
) -> np.ndarray:
    """A local tensor as a plain array of `shape`, with its fractal layout undone.

    `format` is any that `layout.pack` takes, by default the one that the cube uses in the tensor's buffer. A `Layout`
    in place of the shape says it all. With neither, the elements come as they are stored.
    """
    flat, buffer = np.asarray(state.read(tensor)), Buffer(tensor.place[0])
    if shape is None:
        return flat
    if not isinstance(shape, layout.Layout):
        format = format or _usual_format(buffer, state.chip.arch)
        if format.upper() == "ND":
            return layout.gather(flat, layout.make_layout((math.prod(shape),))).reshape(shape)
        c0 = c0 or (_ACCUMULATOR_C0 if buffer == Buffer.L0C else None)
        shape = layout.layout_of(format, shape, tensor.dtype, c0=c0)
    return layout.gather(flat, shape)


def lanes(memory: np.ndarray, address: int, access: Access) -> np.ndarray:
    """What an access reads from `memory`, in the access's shape."""
    width, dtype = access.dtype.itemsize, access.operand.dtype
    at = in_units(access.offsets + address, width, 1)
    inside = (at >= 0) & (at < len(memory))
    data = np.full(at.size, POISON, np.uint8)
    data[inside] = memory[at[inside]]
    if access.keep is not None:
        data.reshape(-1, width)[~access.keep] = np.frombuffer(access.fill, np.uint8)
    values = np.asarray(from_storage(data.view(access.dtype), dtype))
    return values.reshape(*access.shape[:-1], -1) if dtype.bitwidth < 8 else values.reshape(_elements(access))


def _elements(access: Access) -> tuple[int, ...]:
    return access.shape[:-1] if access.operand.dtype.bitwidth == 64 else access.shape

"""The img2col registers, bit for bit: FMATRIX, L3D_RPT and PADDING.

While tracing a word is a Python integer. As an array it is two uint32 on a last axis, low first, so x64 may be off.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax.dtypes import as_dtype


class Fmatrix(NamedTuple):
    width: Any
    height: Any
    pad_left: Any = 0
    pad_right: Any = 0
    pad_top: Any = 0
    pad_bottom: Any = 0


class L3dRpt(NamedTuple):
    repeat_stride: Any = 0
    repeat_time: Any = 1
    repeat_mode: Any = 0
    dst_stride: Any = 0
    dst_m_position: Any = 0


class Padding(NamedTuple):
    bits: Any = 0
    mode: Any = 0


Register = TypeVar("Register", Fmatrix, L3dRpt, Padding)

# Each field's lowest bit and width. None crosses bit 32.
FIELDS: dict[type, tuple[tuple[int, int], ...]] = {
    Fmatrix: ((0, 16), (16, 16), (32, 8), (40, 8), (48, 8), (56, 8)),
    L3dRpt: ((0, 16), (16, 8), (24, 1), (32, 16), (48, 16)),
    Padding: ((0, 32), (32, 2)),
}


def to_word(register: Register) -> int:
    return sum((int(value) % 2**width) << low for value, (low, width) in zip(register, FIELDS[type(register)]))


def from_word(kind: type[Register], word: int) -> Register:
    return kind(*((word >> low) % 2**width for low, width in FIELDS[kind]))


def pad_bits(bits: Any, bitwidth: int) -> Any:
    """An element's bits as PADDING holds them: narrow ones repeat through the low half."""
    return bits * {4: 0x1111, 8: 0x101}.get(bitwidth, 1)


def _as_uint32(value: Any) -> jax.Array:
    return (value if isinstance(value, jax.Array) else jnp.asarray(np.asarray(value).astype(np.uint32))).astype(
        jnp.uint32
    )


def _pack(register: Register) -> jax.Array:
    halves: list[Any] = [jnp.uint32(0), jnp.uint32(0)]
    for value, (low, width) in zip(register, FIELDS[type(register)]):
        halves[low // 32] |= (_as_uint32(value) & np.uint32(2**width - 1)) << low % 32
    return jnp.stack(jnp.broadcast_arrays(*halves), -1)


def _halves(word: Any) -> jax.Array:
    if isinstance(word, int) or getattr(word, "dtype", np.dtype(np.uint32)).itemsize == 8:
        whole = word.astype(np.uint64) if isinstance(word, jax.Array) else np.asarray(word, np.uint64)
        return jnp.stack([_as_uint32(whole), _as_uint32(whole >> np.uint64(32))], -1)
    if np.shape(word)[-1:] != (2,):
        raise ValueError(
            f"a register word is a 64-bit integer or a last axis of two uint32, not shape {np.shape(word)}"
        )
    return _as_uint32(word)


def _unpack(kind: type[Register], word: Any) -> Register:
    """Fields narrower than 32 bits are int32, so that arithmetic on them may go below zero."""
    halves = _halves(word)
    fields = (((halves[..., low // 32] >> low % 32) & np.uint32(2**width - 1), width) for low, width in FIELDS[kind])
    return kind(*(field if width == 32 else field.astype(jnp.int32) for field, width in fields))


def pack_fmatrix(height: Any, width: Any, pad: Sequence[Any] = (0, 0, 0, 0)) -> jax.Array:
    """`pad` is left, right, top, bottom. As on the chip, each value is cut to its field."""
    left, right, top, bottom = pad
    return _pack(Fmatrix(width, height, left, right, top, bottom))


def pack_l3d_rpt(
    repeat_stride: Any = 0, repeat_time: Any = 1, repeat_mode: Any = 0, dst_stride: Any = 0, dst_m_position: Any = 0
) -> jax.Array:
    return _pack(L3dRpt(repeat_stride, repeat_time, repeat_mode, dst_stride, dst_m_position))


def pack_padding(value: Any, dtype: Any = None) -> jax.Array:
    """The word that pads with `value`, as an element of `dtype`: by default its own."""
    if dtype is None and not hasattr(value, "dtype"):
        raise TypeError(f"pack_padding needs a dtype for {value!r}")
    element = as_dtype(value.dtype if dtype is None else dtype)
    if element.bitwidth not in (8, 16, 32):
        raise TypeError(f"PADDING holds elements of 8, 16 or 32 bits, not {element}")
    typed = (value if isinstance(value, jax.Array) else np.asarray(value)).astype(element.numpy)
    return _pack(Padding(pad_bits(_as_uint32(typed.view(f"uint{element.bitwidth}")), element.bitwidth)))


def unpack_fmatrix(word: Any) -> Fmatrix:
    return _unpack(Fmatrix, word)


def unpack_l3d_rpt(word: Any) -> L3dRpt:
    return _unpack(L3dRpt, word)


def unpack_padding(word: Any) -> Padding:
    return _unpack(Padding, word)

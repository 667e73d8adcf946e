"""The img2col registers, bit for bit: FMATRIX, L3D_RPT and PADDING.

While tracing a word is a Python integer. As an array it is two uint32 on a last axis, low first, so x64 may be off.
"""

from typing import Any, NamedTuple, TypeVar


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

"""timg2col: the 3D load as the tile instruction set of PTO states it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import BLOCK_BYTES, round_up
from ascend_jax.dtypes import bfloat16, float16, float32, int8, int16, int32, uint8, uint16, uint32
from ascend_jax.errors import fault
from ascend_jax.isa.cube.load3d import Load3D
from ascend_jax.isa.cube.words import L3dRpt
from ascend_jax.isa.movement.rules import CHIP_NAMES
from ascend_jax.lang.cube.image_registers import checked_word, fmatrix_word, issue_3d, padding_word, set_word
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import recorder
from ascend_jax.lang.tensor import LocalTensor

_DTYPES = int8, uint8, int16, uint16, int32, uint32, float16, bfloat16, float32
_L0A_LAYOUT = {"a2": "ZZ", "a5": "NZ"}


class SetFmatrixMode(IntEnum):
    """Which register set a load reads, and whether it first writes that set from its source tile."""

    FMATRIX_A_AUTO = 0
    FMATRIX_B_AUTO = 1
    FMATRIX_A_MANUAL = 2
    FMATRIX_B_MANUAL = 3


@dataclass
class Tile:
    """A matrix in L0A. `layout` is "ZZ" or "NZ"; None stands for the chip's own."""

    data: LocalTensor
    valid_row: int
    valid_col: int
    layout: str | None = None


@dataclass
class ConvTile:
    """An image in L1, and how a filter slides over it. In NDC1HWC0, `channel_size` counts the depth too."""

    data: LocalTensor
    layout: str = "NC1HWC0"
    fmap_h: int = 0
    fmap_w: int = 0
    channel_size: int = 0
    filter_h: int = 1
    filter_w: int = 1
    stride_h: int = 1
    stride_w: int = 1
    dilation_h: int = 1
    dilation_w: int = 1
    pad_list: Sequence[int] = (0, 0, 0, 0)
    pad_value: Any = 0
    transpose: bool = False
    repeat_stride: int = 0
    repeat_time: int = 1
    repeat_mode: int = 0
    dst_stride: int = 0
    dst_m_position: int = 0


def _register_set(mode: SetFmatrixMode) -> int:
    return SetFmatrixMode(mode) % 2


def set_img2col_fmatrix(src: ConvTile, mode: SetFmatrixMode = SetFmatrixMode.FMATRIX_A_MANUAL) -> None:
    """Writes the tile's size and pads to FMATRIX."""
    set_word(recorder(), "fmatrix", _register_set(mode), fmatrix_word(src.fmap_h, src.fmap_w, src.pad_list))


def set_img2col_rpt(src: ConvTile, mode: SetFmatrixMode = SetFmatrixMode.FMATRIX_A_MANUAL) -> None:
    """Writes the tile's repeats, and on the 950 its place in the destination, to L3D_RPT."""
    current = recorder()
    place = (src.dst_stride, src.dst_m_position) if current.arch == "a5" else ()
    packed = checked_word(L3dRpt, src.repeat_stride, src.repeat_time, src.repeat_mode, *place)
    set_word(current, "l3d_rpt", _register_set(mode), packed)


def set_img2col_padding(src: ConvTile, mode: SetFmatrixMode = SetFmatrixMode.FMATRIX_A_MANUAL) -> None:
    """Writes the tile's pad value to PADDING."""
    set_word(recorder(), "padding", _register_set(mode), padding_word(src.pad_value, dtype_of(src.data)))


def _require_tiles(arch: str, dst: Tile, src: ConvTile) -> None:
    if not (isinstance(dst, Tile) and isinstance(src, ConvTile)):
        raise fault("unsupported", "timg2col takes a Tile and a ConvTile")
    dtype, layout = dtype_of(src.data), _L0A_LAYOUT[arch]
    rules = (
        (dtype_of(dst.data) is dtype, f"tiles of one type, not {dtype} and {dtype_of(dst.data)}"),
        (src.data.type.buffer == Buffer.L1, f"its source in L1, not in {src.data.type.buffer.name}"),
        (dst.data.type.buffer == Buffer.L0A, f"its destination in L0A, not in {dst.data.type.buffer.name}"),
        (src.layout in ("NC1HWC0", "NDC1HWC0"), f"a source in NC1HWC0 or NDC1HWC0, not {src.layout}"),
        (dst.layout in (None, layout), f"a destination in {layout} on {CHIP_NAMES[arch]}, not {dst.layout}"),
        (dtype in _DTYPES, f"one of {', '.join(map(str, _DTYPES))}, not {dtype}"),
    )
    for holds, needed in rules:
        if not holds:
            raise fault("unsupported", f"timg2col needs {needed}")


def timg2col(
    dst: Tile, src: ConvTile, pos_m: int = 0, pos_k: int = 0, mode: SetFmatrixMode = SetFmatrixMode.FMATRIX_A_MANUAL
) -> None:
    """Loads the window at (`pos_m`, `pos_k`) of the source's img2col matrix.

    A manual mode takes the image's size, pads, pad value and repeats from the registers, whatever the tile says.
    """
    current = recorder()
    _require_tiles(current.arch, dst, src)
    if mode in (SetFmatrixMode.FMATRIX_A_AUTO, SetFmatrixMode.FMATRIX_B_AUTO):
        for write in set_img2col_fmatrix, set_img2col_rpt, set_img2col_padding:
            write(src, mode)
    extension = round_up(int(dst.valid_col), BLOCK_BYTES // src.data.dtype.sizeof()), dst.valid_row
    taps = src.stride_w, src.stride_h, src.filter_w, src.filter_h, src.dilation_w, src.dilation_h
    load = Load3D(src.channel_size, *extension, pos_k, pos_m, *taps, src.transpose)
    issue_3d(current, dst.data, src.data, load, _register_set(mode), "timg2col")

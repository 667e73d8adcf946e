"""load_data in 3D, and the registers that it reads."""

import operator
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import Any, NamedTuple

from ascend_jax.arch import Buffer, TPosition
from ascend_jax.dtypes import DataType
from ascend_jax.errors import fault
from ascend_jax.isa.cube.load3d import Load3D, load_3d
from ascend_jax.isa.cube.words import FIELDS, Fmatrix, L3dRpt, Padding, from_word, pad_bits, to_word
from ascend_jax.isa.movement.addressing import BLOCK, ROWS, ceil_div
from ascend_jax.isa.movement.rules import U8, require_chip, require_multiple
from ascend_jax.isa.op import require_range
from ascend_jax.lang.cube.operands import bits_of, dtype_of, whole_buffer, word, wrong_params
from ascend_jax.lang.recorder import Recorder, issue, recorder
from ascend_jax.lang.tensor import LocalTensor


class LoadData3DParamsV2(NamedTuple):
    """An image [C1, H, W, C0], a filter, and the window to load, in elements. `pad_list` is left, right, top, bottom."""

    pad_list: Sequence[int] = (0, 0, 0, 0)
    l1_h: int = 1
    l1_w: int = 1
    channel_size: int = 1
    k_extension: int = 1
    m_extension: int = 1
    k_start_pt: int = 0
    m_start_pt: int = 0
    stride_w: int = 1
    stride_h: int = 1
    filter_w: int = 1
    filter_h: int = 1
    dilation_filter_w: int = 1
    dilation_filter_h: int = 1
    en_transpose: bool = False
    pad_value: Any = 0
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False
    en_small_k: bool = False


class LoadData3DParamsV2Pro(NamedTuple):
    """The same load with its fields packed. The image's size and the pad value come from the registers."""

    channel_size: int = 0
    en_transpose: bool = False
    en_small_k: bool = False
    filter_size_w: bool = False
    filter_size_h: bool = False
    f_matrix_ctrl: bool = False
    ext_config: int = 0
    filter_config: int = 0x010101010101


class IsResetLoad3dConfig(NamedTuple):
    """Which registers a load with `LoadData3DParamsV2` sets from its own fields."""

    is_set_f_matrix: bool = True
    is_set_padding: bool = True


class LoadDataRepeatParam(NamedTuple):
    repeat_time: int = 1
    repeat_stride: int = 0
    repeat_mode: int = 0
    dst_stride: int = 0


class LoadDataRepeatParamWithStride(NamedTuple):
    repeat_stride: int = 0
    repeat_time: int = 1
    repeat_mode: int = 0
    dst_stride: int = 0


class FmatrixMode(IntEnum):
    FMATRIX_LEFT = 0
    FMATRIX_RIGHT = 1


@lru_cache(maxsize=1 << 10)
def checked_word(kind: Any, *values: Any) -> int:
    """A register's word. Unlike the hardware's packing, it refuses a value that its field would cut."""
    register = kind(*map(operator.index, values))
    for name, value, (_, width) in zip(kind._fields, register, FIELDS[kind]):
        require_range(name, value, 0, 2**width - 1)
    return to_word(register)


def set_word(current: Recorder, register: str, which: int, value: Any) -> None:
    """Writes register set A (0) or B (1). A2 has a second FMATRIX only."""
    held = getattr(current.registers, register)
    which = _set_of(current, register, which)
    if held[which] != value:
        current.set_registers(**{register: (held[0], value) if which else (value, held[1])})


def _set_of(current: Recorder, register: str, which: int) -> int:
    return which if register == "fmatrix" or current.arch == "a5" else 0


def fmatrix_word(height: int, width: int, pad_list: Sequence[int]) -> int:
    if len(pad_list) != 4:
        raise fault("range", f"pad_list holds left, right, top and bottom, not {len(pad_list)} values")
    return checked_word(Fmatrix, width, height, *pad_list)


def padding_word(value: Any, dtype: DataType) -> int:
    return pad_bits(bits_of(value, dtype), dtype.bitwidth)


def issue_3d(current: Recorder, dst: LocalTensor, src: LocalTensor, load: Load3D, which: int, name: str) -> None:
    """Issues a load that reads register set `which`."""
    registers = current.registers
    padding = registers.padding[_set_of(current, "padding", which)]
    if isinstance(padding, Untyped):
        padding = _library_padding(current, padding.number, dtype_of(src))
    if padding >> 32:
        raise fault(
            "unsupported", f"PADDING is in mode {from_word(Padding, padding).mode}; only constants are emulated"
        )
    words = registers.fmatrix[which], registers.l3d_rpt[_set_of(current, "l3d_rpt", which)]
    ring, image = None, src
    if registers.boundary and dtype_of(src) and src.type.buffer == Buffer.L1 and src.place[1] % BLOCK == 0:
        ring, image = (src.place[1], registers.boundary), whole_buffer(current, TPosition.A1, src.dtype)
    issue(load_3d, (dst, image, word(current, padding)), load, *words, ring, name)


class Untyped(NamedTuple):
    number: Any


def _library_padding(current: Recorder, value: Any, dtype: DataType) -> int:
    """The 950's library keeps only 16 bits of a pad value."""
    return padding_word(value, dtype) % 2 ** (16 if current.arch == "a5" else 32)


def _with_ninth_bit(name: str, low: int, ninth: bool) -> int:
    if not 0 <= low <= U8:
        require_range(name, operator.index(low), 0, U8)
    return low + 256 if ninth else low


def _fields(params: LoadData3DParamsV2 | LoadData3DParamsV2Pro) -> Load3D:
    if params.en_small_k:
        raise fault("unsupported", "load_data has no en_small_k on these chips")
    if isinstance(params, LoadData3DParamsV2):
        fields: list[Any] = list(params[3:15])
    else:
        extents, taps = operator.index(params.ext_config), operator.index(params.filter_config)
        fields = [params.channel_size, *(extents >> low & 0xFFFF for low in range(0, 64, 16))]
        fields += [*(taps >> low & U8 for low in range(0, 48, 8)), params.en_transpose]
    fields[7] = _with_ninth_bit("filter_w", fields[7], params.filter_size_w)
    fields[8] = _with_ninth_bit("filter_h", fields[8], params.filter_size_h)
    return Load3D(*fields)


def load_image(dst: LocalTensor, src: LocalTensor, params: Any, config: IsResetLoad3dConfig, with_stride: bool) -> None:
    current, load = recorder(), _fields(params)
    if type(params) is LoadData3DParamsV2:
        if config.is_set_f_matrix:
            set_word(current, "fmatrix", 0, fmatrix_word(params.l1_h, params.l1_w, params.pad_list))
        if config.is_set_padding:
            set_word(current, "padding", 0, _library_padding(current, params.pad_value, dtype_of(src)))
        if current.arch == "a5" and not with_stride:
            strips = ceil_div(operator.index(load.k_extension if load.en_transpose else load.m_extension), ROWS)
            set_word(current, "l3d_rpt", 0, checked_word(L3dRpt, *current.registers.load_repeat, strips))
    issue_3d(current, dst, src, load, int(bool(params.f_matrix_ctrl)), "load_data")


def set_fmatrix(l1_h: int, l1_w: int, pad_list: Sequence[int], fmatrix_mode: FmatrixMode) -> None:
    """Sets the image's size and padding in register set A (LEFT) or B (RIGHT)."""
    set_word(recorder(), "fmatrix", FmatrixMode(fmatrix_mode), fmatrix_word(l1_h, l1_w, pad_list))


def set_load_data_padding_value(pad_value: Any) -> None:
    """Sets the pad value of 3D loads that do not set their own."""
    set_word(recorder(), "padding", 0, Untyped(float(pad_value)))


def set_load_data_repeat(param: LoadDataRepeatParam) -> None:
    """Makes each 3D load fetch `repeat_time` windows, along M (mode 0) or along K (mode 1)."""
    if type(param) is not LoadDataRepeatParam:
        raise wrong_params("set_load_data_repeat", param, LoadDataRepeatParam)
    current = recorder()
    packed = checked_word(L3dRpt, param.repeat_stride, param.repeat_time, param.repeat_mode)
    if current.arch == "a5":
        current.set_registers(load_repeat=from_word(L3dRpt, packed)[:3])
    else:
        set_word(current, "l3d_rpt", 0, packed)


def set_load_data_repeat_with_stride(param: LoadDataRepeatParamWithStride) -> None:
    """Sets the repeats and the destination's stride for `load_data_with_stride`."""
    current = recorder()
    require_chip("set_load_data_repeat_with_stride", current.arch, "a5")
    if type(param) is not LoadDataRepeatParamWithStride:
        raise wrong_params("set_load_data_repeat_with_stride", param, LoadDataRepeatParamWithStride)
    set_word(current, "l3d_rpt", 0, checked_word(L3dRpt, *param))


def set_load_data_boundary(boundary: int) -> None:
    """Makes the source addresses of 3D loads wrap to the start of L1 at this byte. 0 turns that off."""
    current, nbytes = recorder(), operator.index(boundary)
    require_chip("set_load_data_boundary", current.arch, "a2")
    if nbytes:
        require_range("a boundary other than 0", nbytes, 1024, current.chip.l1_bytes)
        require_multiple("boundary", nbytes, BLOCK)
    current.set_registers(boundary=nbytes)

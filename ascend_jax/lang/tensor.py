"""Addresses in GM, and typed views of GM and of the on-chip buffers."""

from __future__ import annotations

import operator
from dataclasses import replace
from enum import IntEnum
from numbers import Integral
from typing import Any, NoReturn, Self

from ascend_jax.arch import Buffer, TPosition, current_chip
from ascend_jax.arch.parts import BUFFER_OF
from ascend_jax.dtypes import DataType, as_dtype, float16, int64
from ascend_jax.errors import fault, user_site
from ascend_jax.isa import scalar as scalar_unit
from ascend_jax.isa.program import Place, Region
from ascend_jax.lang.bounds import allocations
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.recorder import UNBOUNDED, TensorType, active, issue, recorder, tensor_type
from ascend_jax.lang.scalar import Scalar, as_operand

_new, _index = object.__new__, operator.index  # `index` also turns a RuntimeInt into a plain int


class CacheMode(IntEnum):
    CACHE_MODE_NORMAL = 0
    CACHE_MODE_DISABLE = 1
    CACHE_MODE_LAST = 2
    CACHE_MODE_PERSISTENT = 4


class CacheRwMode(IntEnum):
    READ = 1
    WRITE = 2
    RW = 3


class View:
    """An element type and an address."""

    __slots__ = ("place", "type")
    type: TensorType
    place: Place

    @classmethod
    def at(cls, type: TensorType, place: Place) -> Self:
        view = _new(cls)
        view.type, view.place = type, place
        return view

    @property
    def dtype(self) -> DataType:
        return self.type.dtype

    def _shifted(self, elements: Any) -> Self:
        try:
            space, offset, region = self.place
        except AttributeError:
            raise fault("state", "this tensor has no memory: call set_global_buffer first") from None
        view = _new(type(self))
        view.type = self.type
        if type(elements) is Scalar and space >= Buffer.GM and elements.known is None:
            view.place = space, offset, self._with_index(region, elements)
            return view
        try:
            bits = _index(elements) * self.type.bits
        except TypeError:
            raise fault("range", f"an offset must be an integer, not {elements!r}") from None
        if bits & 7:
            raise fault("alignment", f"element {elements} of an {self.dtype} tensor does not start a byte")
        view.place = space, offset + (bits >> 3), region
        return view

    def _with_index(self, region: Region, elements: Scalar) -> Region:
        scale = self.dtype.sizeof()
        if region.index:
            earlier, earlier_scale = region.index
            common = min(scale, earlier_scale)
            elements = earlier.cast(int64) * (earlier_scale // common) + elements.cast(int64) * (scale // common)
            scale = common
        return replace(region, index=(elements.as_index(), scale), safe_end=-1)

    def reinterpret_cast(self, dtype: DataType) -> Self:
        return self.at(tensor_type(self.type.buffer, as_dtype(dtype)), self.place)

    def __repr__(self) -> str:
        where = f"{self.dtype} at byte {self.place[1]} of {self.place[2].name}" if hasattr(self, "place") else "unset"
        return f"<{type(self).__name__}: {where}>"


class GlobalAddress(View):
    """A kernel's array argument: a typed pointer into GM. Adding an integer moves it by elements."""

    __slots__ = ()
    __add__ = __radd__ = View._shifted

    def __sub__(self, elements: Any) -> Self:
        return self._shifted(-elements)


class Tensor(View):
    __slots__ = ("_shape_info",)

    def __getitem__(self, start: Any) -> Self:
        """`tensor[i:]`, or `tensor[i]`: the view from element `i` on."""
        if type(start) is slice:
            if start.stop is not None or start.step is not None:
                raise fault("unsupported", "a tensor slice takes a start only, as in tensor[8:]")
            start = start.start
        return self._shifted(0 if start is None else start)

    __call__ = __getitem__

    def __iter__(self) -> NoReturn:  # Python would otherwise index it for ever
        raise TypeError("a tensor is an address, not a sequence: read its elements with get_value")

    def _remaining_bytes(self) -> int:
        return self.place[2].end - self.place[1]

    def get_size(self) -> int:
        return RuntimeInt(self._remaining_bytes() * 8 // self.type.bits)

    def get_value(self, index: Any) -> Scalar:
        element = self._shifted(index)
        value = Scalar(recorder().new_scalar(self.dtype))
        issue(scalar_unit.move, (value, element), "get_value")
        return value

    def set_value(self, index: Any, value: Any) -> None:
        issue(scalar_unit.move, (self._shifted(index), as_operand(value, self.dtype)), "set_value")

    def set_shape_info(self, shape_info: Any) -> None:
        self._shape_info = shape_info

    def has_shape_info(self) -> bool:
        return hasattr(self, "_shape_info")

    def get_shape_info(self) -> Any:
        if not self.has_shape_info():
            raise fault("state", "this tensor has no shape: call set_shape_info first")
        return self._shape_info


class GlobalTensor(Tensor):
    """A view of GM. `set_global_buffer` gives it its memory."""

    __slots__ = ()

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: Any = None) -> None:
        if not isinstance(buffer, GlobalAddress):
            raise fault("state", f"set_global_buffer takes an array argument of the kernel, not {buffer!r}")
        space, offset, region = buffer.place
        if isinstance(buffer_size, Integral) and buffer_size and region.index is None:
            end = offset + _index(buffer_size) * buffer.type.bits // 8
            array_end = recorder().program.arrays[space - Buffer.GM].nbytes
            region = Region(region.name, space, max(offset, 0), end, user_site(), min(end, array_end))
        self.type, self.place = buffer.type, (space, offset, region)

    def get_value(self, offset: Any) -> Scalar:
        return super().get_value(offset)

    def set_value(self, offset: Any, value: Any) -> None:
        super().set_value(offset, value)

    def get_phy_addr(self, offset: Any = 0) -> GlobalAddress:
        return GlobalAddress.at(self.type, self.place) + offset

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        space, offset, region = self.place
        cached = mode != CacheMode.CACHE_MODE_DISABLE
        l2_read = cached if rw_mode & CacheRwMode.READ else region.l2_read
        l2_write = cached if rw_mode & CacheRwMode.WRITE else region.l2_write
        self.place = space, offset, replace(region, l2_read=l2_read, l2_write=l2_write)


def buffer_of(position: TPosition) -> Buffer:
    if position not in BUFFER_OF:
        raise fault("unsupported", f"position {getattr(position, 'name', position)} has no on-chip buffer on this chip")
    return BUFFER_OF[position]


def declare(name: str, buffer: Buffer, start: int, nbytes: int | None) -> Region:
    """Claims bytes of a buffer; with no size, whatever lies from `start` on."""
    current = active.get()
    end = UNBOUNDED if nbytes is None else start + nbytes
    if current is None:  # a view for `CoreState`, whose chip is not known yet
        return Region(name, int(buffer), start, end, user_site())
    size = current.chip.buffer_bytes[buffer]
    if start < 0 or start + (nbytes or 0) > size or end < start:
        wanted = f"{name} takes bytes {start}..{start + (nbytes or 0)} of {buffer.name}"
        raise fault("capacity", f"{wanted}, which has {size} bytes; {allocations(current, buffer)}")
    region = Region(name, int(buffer), start, end if nbytes is not None else size, user_site(), min(end, size))
    known = current.state.setdefault((Region, name, buffer, start, end), region)
    if known is region:
        current.core.regions.append(region)
    return known


class LocalTensor(Tensor):
    """`tile_size` elements at byte `addr` of the buffer behind `pos`. Positions that share a buffer alias."""

    __slots__ = ()

    def __init__(
        self, dtype: DataType = float16, pos: TPosition = TPosition.VECIN, addr: int = 0, tile_size: int = 0
    ) -> None:
        buffer = buffer_of(pos)
        self.type = tensor_type(buffer, as_dtype(dtype))
        start, nbytes = _index(addr), (_index(tile_size) * self.type.bits + 7) // 8
        region = declare(f"the {TPosition(pos).name} tensor", buffer, start, nbytes or None)
        self.place = int(buffer), start, region
        if nbytes and (current := active.get()):
            current.live[region] = region

    def get_length(self) -> int:
        return RuntimeInt(self._remaining_bytes())

    def get_phy_addr(self, offset: Any = 0) -> int:
        if current := active.get():  # an address alone does not say its type, which trans_data_to_5hd needs
            current.state.setdefault("addressed", {})[self.place[2]] = self
        return RuntimeInt(self._shifted(offset).place[1])

    def get_position(self) -> TPosition:
        named = [position for position, buffer in BUFFER_OF.items() if buffer == self.type.buffer]
        return next((position for position in named if position.name in self.place[2].name), named[0])

    def set_addr_with_offset(self, src: LocalTensor, offset: Any) -> None:
        self.type, self.place = tensor_type(src.type.buffer, self.dtype), src[offset].place

    def set_buffer_len(self, data_len: int) -> None:
        space, offset, region = self.place
        end = offset + _index(data_len)
        self.place = space, offset, replace(region, end=end, safe_end=min(end, region.safe_end))

    def set_size(self, size: int = 0) -> None:
        self.set_buffer_len(_index(size) * self.type.bits // 8)

    def print(self, *arguments: Any, **named: Any) -> None:
        raise fault("unsupported", "LocalTensor.print and to_file are not emulated: use asc.dump_tensor")

    to_file = print

    def set_user_tag(self, tag: int = 0) -> None:
        recorder().state["tag", self.place[:2]] = tag

    def get_user_tag(self) -> int:
        return recorder().state.get(("tag", self.place[:2]), 0)


class LocalTensorBuffer:
    """The whole buffer behind a position, from which typed views are cut by byte offset."""

    def __init__(self, position: TPosition) -> None:
        self.position, self.buffer = position, buffer_of(position)
        current = active.get()
        self.size = (current.chip if current else current_chip()).buffer_bytes[self.buffer]

    def get_buffer_by_byte(self, offset: int, dtype: DataType = float16) -> LocalTensor:
        region = declare(f"the {self.position.name} buffer", self.buffer, 0, self.size)
        start = _index(offset)
        if not 0 <= start < self.size:
            raise fault("bounds", f"byte {start} is outside {self.buffer.name}, which has {self.size} bytes")
        return LocalTensor.at(tensor_type(self.buffer, as_dtype(dtype)), (int(self.buffer), start, region))

"""Turns a call's arguments into operands."""

from dataclasses import dataclass
from typing import Any

from ascend_jax.arch import Buffer, TPosition
from ascend_jax.dtypes import DataType, float16, uint8
from ascend_jax.errors import fault
from ascend_jax.isa.vector import fills
from ascend_jax.lang.recorder import Addressed, Recorder, Slot, issue, recorder
from ascend_jax.lang.scalar import as_operand
from ascend_jax.lang.tensor import LocalTensor, LocalTensorBuffer, Tensor

_LIBRARY_SCRATCH = 184 * 1024


def dtype_of(tensor: Any) -> DataType:
    try:
        return tensor.type.dtype
    except AttributeError:
        raise fault("state", f"expected a tensor that has been given its memory, not {tensor!r}") from None


def scalar_operand(current: Recorder, value: Any, dtype: DataType) -> Addressed:
    """A number, a value that the kernel has read or, on the 950, a tensor's first element."""
    if isinstance(value, Tensor) and current.arch == "a5" and dtype_of(value) is dtype:
        return value
    if not hasattr(value, "__float__"):
        raise fault("unsupported", f"expected a {dtype} scalar, not {value!r}")
    return as_operand(value, dtype)


def elements_left(tensor: LocalTensor) -> int:
    """From a tensor's start to the end of what was declared for it."""
    bits, (_, start, region) = dtype_of(tensor).bitwidth, tensor.place
    return (min(region.end, recorder().chip.ub_bytes) - start) * 8 // bits


def tensor_at(address: int, dtype: DataType | None) -> LocalTensor:
    """The tensor whose `get_phy_addr` gave an address in UB; with a `dtype`, any address will do."""
    for region, tensor in reversed(recorder().state.get("addressed", {}).items()):
        if region.space == Buffer.UB and region.start <= address < region.end:
            return LocalTensor.at(tensor.type, (region.space, address, region)).reinterpret_cast(dtype or tensor.dtype)
    if dtype is None:
        raise fault("state", f"the element type at address {address} is unknown: use get_phy_addr, or pass dtype")
    return LocalTensorBuffer(TPosition.VECCALC).get_buffer_by_byte(address, dtype)


def use_library_scratch(current: Recorder, name: str, nbytes: int) -> None:
    """On A2 some calls write near the end of UB. That matters only to a kernel that has put a tensor there."""
    regions, whole = current.core.regions, current.chip.ub_bytes
    known, found = current.state.get(use_library_scratch, (0, None))
    for region in regions[known:]:
        if (
            region.space == Buffer.UB
            and region.start <= _LIBRARY_SCRATCH < region.end
            and region.start + whole > region.end
        ):
            found = region
    current.state[use_library_scratch] = len(regions), found
    if found and current.arch == "a2":
        message = (
            f"{name} overwrites UB from byte {_LIBRARY_SCRATCH} on, where {found.name} lies: keep the last 8 KiB free"
        )
        current.trace.report("capacity", "warning", message, found.site)
        issue(fills.scratch, (Slot(Buffer.UB, uint8, _LIBRARY_SCRATCH),), name, nbytes)


@dataclass(frozen=True, eq=False)
class DeqScale:
    """What `set_deq_scale` was given. `form` names its arguments."""

    form: str
    value: Any


def deq_scale(current: Recorder, name: str, form: str = "scale") -> Any:
    setting = current.registers.deq_scale
    if setting is None or setting.form != form:
        raise fault("state", f"{name} needs set_deq_scale({form}) first")
    return as_operand(setting.value, float16) if form == "scale" else setting.value

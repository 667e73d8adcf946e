"""Turns a call's arguments into operands."""

from dataclasses import dataclass
from typing import Any

from ascend_jax.arch import Buffer, TPosition
from ascend_jax.dtypes import DataType, float16, float32, hifloat8, int4, uint8
from ascend_jax.errors import fault
from ascend_jax.isa.op import require_range
from ascend_jax.isa.program import Region
from ascend_jax.isa.vector import fills
from ascend_jax.lang.held import Held
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import Addressed, Recorder, Slot, issue, recorder
from ascend_jax.lang.scalar import Scalar, as_operand
from ascend_jax.lang.tensor import LocalTensor, LocalTensorBuffer, Tensor
from ascend_jax.lang.vector.params import BinaryConfig

_LIBRARY_SCRATCH = 184 * 1024


def scalar_operand(current: Recorder, value: Any, dtype: DataType) -> Addressed:
    """A number, a value that the kernel has read or, on the 950, a tensor's first element."""
    if isinstance(value, Tensor) and current.arch == "a5" and dtype_of(value) is dtype:
        return value
    if not hasattr(value, "__float__"):
        raise fault("unsupported", f"expected a {dtype} scalar, not {value!r}")
    if dtype is int4:
        raise fault("unsupported", "the vector unit takes int4 in cast only")
    if dtype is hifloat8 and not isinstance(value, Scalar):  # NumPy cannot make one
        return Scalar(current.constant(value, float32)).cast(hifloat8, "ROUND")
    return as_operand(value, dtype)


def scalar_comes_first(current: Recorder, first: Any, config: BinaryConfig | None) -> bool:
    """The 950 takes the scalar on either side. Between two tensors, `config` says which one it is."""
    if config is None:
        return current.arch == "a5" and not isinstance(first, Tensor)
    if current.arch != "a5" or type(config) is not BinaryConfig:
        raise fault("unsupported", f"a call with a scalar takes a BinaryConfig, on the 950 only, not {config!r}")
    require_range("scalar_tensor_index", config.scalar_tensor_index, 0, 1)
    return config.scalar_tensor_index == 0 or not isinstance(first, Tensor)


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


def _holds_scratch(current: Recorder, region: Region) -> bool:
    """A tensor without a size runs to the end of UB, but claims none of it."""
    sized = region.end < current.chip.ub_bytes or region.name.endswith("queue") or region in current.live.values()
    return region.space == Buffer.UB and region.start <= _LIBRARY_SCRATCH < region.end and sized


def use_library_scratch(current: Recorder, name: str, nbytes: int) -> None:
    """On A2 some calls write near the end of UB. That matters only to a kernel that has put a tensor there."""
    regions = current.core.regions
    known, found = current.state.get(use_library_scratch, (0, None))
    found = found or next((region for region in regions[known:] if _holds_scratch(current, region)), None)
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
    setting = current.registers.deq_scale or (DeqScale("scale", 1.0) if current.arch == "a5" else None)
    if setting is None or setting.form != form:
        raise fault("state", f"{name} needs set_deq_scale({form}) first")
    value = setting.value.scalar() if isinstance(setting.value, Held) else setting.value
    return as_operand(value, float16) if form == "scale" else value

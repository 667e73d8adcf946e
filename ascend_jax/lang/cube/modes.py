"""Atomic writes, the 950's loop mode, and the byte-sized copies that collectives are built on."""

import operator
from enum import IntEnum
from typing import Any

from ascend_jax.arch.sizes import BLOCK_BYTES
from ascend_jax.dtypes import DataType, as_dtype, float32, uint8
from ascend_jax.errors import fault
from ascend_jax.isa.movement.modes import ATOMIC_DTYPES, DataCopyMVType, LoopModeParams
from ascend_jax.isa.movement.padded import DataCopyExtParams, DataCopyPadExtParams
from ascend_jax.isa.movement.rules import require_chip, require_fields
from ascend_jax.isa.op import require_range
from ascend_jax.lang.cube.copies import data_copy, data_copy_pad
from ascend_jax.lang.cube.operands import wrong_params
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import recorder
from ascend_jax.lang.tensor import LocalTensor


class AtomicOpType(IntEnum):
    COPYONLY = -1
    ADD = 0
    MUL = 1
    MAX = 2
    MIN = 3


class AtomicDtype(IntEnum):
    ATOMIC_NONE = 0
    ATOMIC_F32 = 1
    ATOMIC_F16 = 2
    ATOMIC_S16 = 3
    ATOMIC_S32 = 4
    ATOMIC_S8 = 5
    ATOMIC_BF16 = 6


class AtomicOp(IntEnum):
    ATOMIC_SUM = 0


def _set_atomic(name: str | None, dtype: Any) -> None:
    if as_dtype(dtype) not in ATOMIC_DTYPES:
        raise fault("unsupported", f"atomic writes take {', '.join(map(str, ATOMIC_DTYPES))}, not {dtype}")
    recorder().set_registers(atomic=name and (name, as_dtype(dtype)))


def set_atomic_add(dtype: DataType = float32) -> None:
    """Makes this core's copies to GM add to what is there, as elements of `dtype` whatever the tensor's type."""
    _set_atomic("add", dtype)


def set_atomic_max(dtype: DataType = float32) -> None:
    """Makes this core's copies to GM keep the larger element."""
    _set_atomic("max", dtype)


def set_atomic_min(dtype: DataType = float32) -> None:
    """Makes this core's copies to GM keep the smaller element."""
    _set_atomic("min", dtype)


def set_atomic_none() -> None:
    """Makes this core's copies to GM overwrite again."""
    recorder().set_registers(atomic=None)


def set_atomic_type(dtype: DataType = float32) -> None:
    """Changes the type of atomic writes, and leaves the operation as it is."""
    held = recorder().registers.atomic
    _set_atomic(held and held[0], dtype)


def set_atomic_op_type(op: int | AtomicOpType, dtype: DataType = float32) -> None:
    """Selects ADD, MAX or MIN. MUL leaves the register as it is, and any other value clears it."""
    code = operator.index(op)
    if code in (AtomicOpType.ADD, AtomicOpType.MAX, AtomicOpType.MIN):
        _set_atomic(AtomicOpType(code).name.lower(), dtype)
    elif code != AtomicOpType.MUL:
        set_atomic_none()


def set_store_atomic_config(atomic_type: AtomicDtype, atomic_op: AtomicOp) -> None:
    """Sets the register of the scalar unit's atomic store. Neither `set_value` nor any copy is that instruction."""
    require_range("atomic_type", atomic_type, 0, max(AtomicDtype))
    require_range("atomic_op", atomic_op, 0, max(AtomicOp))
    recorder().set_registers(store_atomic=(int(atomic_type), int(atomic_op)))


def get_store_atomic_config() -> tuple[int, int]:
    """The type and the operation that `set_store_atomic_config` set."""
    atomic_type, atomic_op = recorder().registers.store_atomic
    return RuntimeInt(atomic_type), RuntimeInt(atomic_op)


def _for_bytes(dst: Any, src: Any, size: int) -> tuple[Any, Any]:
    """Whole elements move as what they are, which keeps their gradient."""
    dtype = dtype_of(dst)
    if dtype is dtype_of(src) and operator.index(size) * 8 % dtype.bitwidth == 0:
        return dst, src
    return dst.reinterpret_cast(uint8), src.reinterpret_cast(uint8)


def cp_gm2ub(ub_addr: LocalTensor, gm_addr: Any, size: int) -> None:
    """Copies `size` bytes from a GM address or tensor. The rest of the last block in UB is unspecified."""
    data_copy_pad(*_for_bytes(ub_addr, gm_addr, size), DataCopyExtParams(1, size), DataCopyPadExtParams())


def cp_ub2gm(gm_addr: Any, ub_addr: LocalTensor, size: int) -> None:
    """Copies `size` bytes to a GM address or tensor, atomically if the register says so."""
    data_copy_pad(*_for_bytes(gm_addr, ub_addr, size), DataCopyExtParams(1, size))


def copy_ub2ub(dst: LocalTensor, src: LocalTensor, cal_count: int) -> None:
    """Copies `cal_count` elements, rounded down to whole blocks."""
    data_copy(dst, src, cal_count)


def _set_loops(type: DataCopyMVType, loops: LoopModeParams | None) -> None:
    current = recorder()
    require_chip("loop mode", current.arch, "a5")
    modes = list(current.registers.loop_modes or (None, None))
    modes[DataCopyMVType(type)] = loops
    current.set_registers(loop_modes=tuple(modes) if any(modes) else None)


def set_loop_mode_para(loop_params: LoopModeParams, type: DataCopyMVType) -> None:
    """Wraps every later copy in one direction between GM and UB in two loops."""
    if not isinstance(loop_params, LoopModeParams):
        raise wrong_params("set_loop_mode_para", loop_params, LoopModeParams)
    loops = LoopModeParams(*map(operator.index, loop_params))
    ub, gm = ("dst", "src") if type == DataCopyMVType.OUT_TO_UB else ("src", "dst")
    for loop in "loop1", "loop2":
        ub_stride = f"{loop}_{ub}_stride"
        require_fields(loops, {f"{loop}_size": 2**21 - 1, ub_stride: 2**21 - 1, f"{loop}_{gm}_stride": 2**40 - 1})
        if getattr(loops, ub_stride) % BLOCK_BYTES:
            raise fault("alignment", f"{ub_stride} is {getattr(loops, ub_stride)}, but must be a multiple of 32 bytes")
    _set_loops(type, loops)


def reset_loop_mode_para(type: DataCopyMVType) -> None:
    _set_loops(type, None)

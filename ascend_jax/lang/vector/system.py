"""Scalar helpers, caches and system variables."""

from enum import IntEnum
from typing import Any, NoReturn

from ascend_jax.arch.sizes import BLOCK_BYTES
from ascend_jax.dtypes import DataType, float16, float32, int32
from ascend_jax.errors import absent, fault
from ascend_jax.isa.registers import Registers
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.recorder import recorder
from ascend_jax.lang.scalar import Scalar
from ascend_jax.lang.tensor import GlobalAddress
from ascend_jax.lang.vector.casts import mode_name, set_deq_scale
from ascend_jax.lang.vector.mask import integer
from ascend_jax.lang.vector.params import RoundMode

__all__ = [
    "CacheLine",
    "DcciDst",
    "check_local_memory_ia",
    "count_bits_cnt_same_as_sign_bit",
    "data_cache_clean_and_invalid",
    "data_cache_preload",
    "get_arch_version",
    "get_data_block_size_in_bytes",
    "get_hccl_context",
    "get_icache_preload_status",
    "get_program_counter",
    "get_reduce_repeat_max_min_spr",
    "get_reduce_repeat_sum_spr",
    "get_sys_workspace",
    "get_system_cycle",
    "icache_preload",
    "init_soc_state",
    "mrg_sort4",
    "pop_stack_buffer",
    "proposal_concat",
    "proposal_extract",
    "rp_sort16",
    "scalar_cast",
    "scalar_count_leading_zero",
    "scalar_get_count_of_value",
    "scalar_get_sff_value",
    "set_hccl_context",
    "set_sys_workspace",
    "trap",
    "vector_padding",
]


class CacheLine(IntEnum):
    SINGLE_CACHE_LINE = 0
    ENTIRE_DATA_CACHE = 1


class DcciDst(IntEnum):
    CACHELINE_ALL = 0
    CACHELINE_UB = 1
    CACHELINE_OUT = 2
    CACHELINE_ATOMIC = 3


_SCALAR_CASTS = {float16: ("ODD",), int32: ("RINT", "FLOOR", "CEIL", "ROUND")}


def scalar_cast(value_in: Any, dtype: DataType, round_mode: RoundMode) -> Scalar:
    """Rounds a float32 to float16 or int32."""
    mode = mode_name(round_mode)
    if mode not in _SCALAR_CASTS.get(dtype, ()):
        takes = "; ".join(f"{to} with CAST_{', CAST_'.join(modes)}" for to, modes in _SCALAR_CASTS.items())
        raise fault("unsupported", f"scalar_cast does not give {dtype} with CAST_{mode}; it gives {takes}")
    value = value_in if isinstance(value_in, Scalar) else Scalar(recorder().constant(value_in, float32))
    return value.cast(float32).cast(dtype, mode)


def _word(value: Any, ones_at: Any = 1) -> int:
    """The 64-bit word that has ones where `value` has the bit `ones_at`."""
    if ones_at not in (0, 1):
        raise fault("range", f"count_value is {ones_at}, but a bit is 0 or 1")
    word = integer("value_in", value)
    return (word if ones_at else ~word) % 2**64


def scalar_get_sff_value(value_in: Any, count_value: int) -> int:
    """The position of the lowest bit that equals `count_value`, or -1."""
    word = _word(value_in, count_value)
    return RuntimeInt((word & -word).bit_length() - 1)


def scalar_get_count_of_value(value_in: Any, count_value: int) -> int:
    return RuntimeInt(_word(value_in, count_value).bit_count())


def scalar_count_leading_zero(value_in: Any) -> int:
    return RuntimeInt(64 - _word(value_in).bit_length())


def count_bits_cnt_same_as_sign_bit(value_in: Any) -> int:
    """How many bits after the sign bit repeat it, or -1 if all do."""
    differing = _word(value_in, 1 - (_word(value_in) >> 63))
    return RuntimeInt(63 - differing.bit_length() if differing else -1)


def get_data_block_size_in_bytes() -> int:
    return RuntimeInt(BLOCK_BYTES)


def trap() -> NoReturn:
    raise fault("state", "the kernel called trap")


def init_soc_state() -> None:
    """Turns atomics off, and resets the mask and the dequantisation scale."""
    fresh = Registers()
    recorder().set_registers(atomic=fresh.atomic, mask=fresh.mask, mask_counter=fresh.mask_counter)
    set_deq_scale(1.0)


def data_cache_clean_and_invalid(entire_type: CacheLine, dcci_dst: Any = None, dst: Any = None) -> None:
    """Does nothing: scalar loads and stores are emulated without a cache."""


def data_cache_preload(src: Any, cache_offset: int) -> None:
    """Does nothing, as there is no cache."""


def icache_preload(pre_fetch_len: int) -> None:
    """Does nothing, as there is no cache."""


def get_icache_preload_status() -> int:
    """0: idle."""
    return RuntimeInt(0)


def _recall(key: Any, setter: str) -> GlobalAddress:
    if key not in recorder().state:
        raise fault("state", f"no launch provides this address: call {setter} first")
    return recorder().state[key]


def set_sys_workspace(workspace: GlobalAddress) -> None:
    recorder().state[get_sys_workspace] = workspace


def get_sys_workspace() -> GlobalAddress:
    return _recall(get_sys_workspace, "set_sys_workspace")


def set_hccl_context(index: int, context: GlobalAddress) -> None:
    recorder().state[get_hccl_context, index] = context


def get_hccl_context(index: int) -> GlobalAddress:
    return _recall((get_hccl_context, index), "set_hccl_context")


_OLDER_CHIPS = "only chips older than A2 have it"
mrg_sort4 = absent("mrg_sort4", f"{_OLDER_CHIPS}; use mrg_sort")
rp_sort16 = absent("rp_sort16", f"{_OLDER_CHIPS}; use sort32")
proposal_concat = absent("proposal_concat", _OLDER_CHIPS)
proposal_extract = absent("proposal_extract", _OLDER_CHIPS)
vector_padding = absent("vector_padding", _OLDER_CHIPS)
check_local_memory_ia = absent("check_local_memory_ia", "not emulated; asc.check holds every access to its tensor")
get_arch_version = absent("get_arch_version", "not emulated")
get_program_counter = absent("get_program_counter", "not emulated")
get_system_cycle = absent("get_system_cycle", "not emulated; asc.estimate predicts times")
pop_stack_buffer = absent("pop_stack_buffer", "not emulated; give a TBuf the memory")
get_reduce_repeat_sum_spr = absent("get_reduce_repeat_sum_spr", "not emulated; read the result with get_value")
get_reduce_repeat_max_min_spr = absent("get_reduce_repeat_max_min_spr", "not emulated; use reduce_max or reduce_min")

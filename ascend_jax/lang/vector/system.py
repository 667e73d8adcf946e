"""Caches, system variables, and the calls of this kind that are not emulated."""

from enum import IntEnum
from typing import Any, NoReturn

from ascend_jax.arch.sizes import BLOCK_BYTES
from ascend_jax.errors import absent, fault
from ascend_jax.isa.registers import Registers
from ascend_jax.lang.integers import RuntimeInt
from ascend_jax.lang.recorder import recorder
from ascend_jax.lang.tensor import GlobalAddress
from ascend_jax.lang.vector.casts import set_deq_scale

__all__ = [
    "CacheLine",
    "DcciDst",
    "check_local_memory_ia",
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

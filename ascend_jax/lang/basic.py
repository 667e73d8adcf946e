"""The public names of the language's core."""

from ascend_jax.lang.constants import ConstExpr
from ascend_jax.lang.execute import execute
from ascend_jax.lang.jit import Kernel, jit
from ascend_jax.lang.pipe import Hardware, LocalMemAllocator, TBuf, TBufPool, TPipe, get_tpipe_ptr
from ascend_jax.lang.queue import TQue, TQueBind
from ascend_jax.lang.scalar import Scalar
from ascend_jax.lang.sync import (
    HardEvent,
    MemDsbT,
    PipeID,
    ascend_is_aic,
    ascend_is_aiv,
    cross_core_set_flag,
    cross_core_wait_flag,
    data_sync_barrier,
    get_block_idx,
    get_block_num,
    get_sub_block_idx,
    get_sub_block_num,
    get_task_ratio,
    ib_set,
    ib_wait,
    notify_next_block,
    pipe_barrier,
    set_flag,
    sync_all,
    wait_flag,
    wait_pre_block,
)
from ascend_jax.lang.tensor import CacheMode, CacheRwMode, GlobalAddress, GlobalTensor, LocalTensor, LocalTensorBuffer
from ascend_jax.lang.tracing import KernelType

__all__ = [
    "CacheMode",
    "CacheRwMode",
    "ConstExpr",
    "GlobalAddress",
    "GlobalTensor",
    "HardEvent",
    "Hardware",
    "Kernel",
    "KernelType",
    "LocalMemAllocator",
    "LocalTensor",
    "LocalTensorBuffer",
    "MemDsbT",
    "PipeID",
    "Scalar",
    "TBuf",
    "TBufPool",
    "TPipe",
    "TQue",
    "TQueBind",
    "ascend_is_aic",
    "ascend_is_aiv",
    "cross_core_set_flag",
    "cross_core_wait_flag",
    "data_sync_barrier",
    "execute",
    "get_block_idx",
    "get_block_num",
    "get_sub_block_idx",
    "get_sub_block_num",
    "get_task_ratio",
    "get_tpipe_ptr",
    "ib_set",
    "ib_wait",
    "jit",
    "notify_next_block",
    "pipe_barrier",
    "set_flag",
    "sync_all",
    "wait_flag",
    "wait_pre_block",
]

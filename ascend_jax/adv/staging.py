"""A cube core cannot reach UB, so a `Matmul`'s local operands and results pass through a workspace in GM."""

import operator
from typing import Any

import ascend_jax as asc
from ascend_jax.adv.library import order
from ascend_jax.arch import Buffer
from ascend_jax.arch.sizes import BLOCK_BYTES, ceil_div
from ascend_jax.errors import fault
from ascend_jax.lang.operands import dtype_of
from ascend_jax.lang.recorder import recorder
from ascend_jax.lang.vector.operands import elements_left


def workspace(key: Any, dtype: asc.DataType, count: int) -> asc.GlobalTensor:
    """This core's `count` elements for `key`."""
    current = recorder()
    address = current.trace.workspace((current.core, key, dtype, count), count * dtype.sizeof())
    return asc.GlobalTensor.at(address.type, address.place).reinterpret_cast(dtype)


def require_ub(tensor: asc.LocalTensor) -> None:
    if tensor.type.buffer != Buffer.UB:
        raise fault("unsupported", f"a Matmul's matrices are in GM or UB, not in {tensor.type.buffer.name}")


def in_gm(tensor: Any) -> asc.GlobalTensor:
    """A tensor as the cube core can read it. One in UB is copied out now, from its start to its end."""
    if not isinstance(tensor, asc.GlobalTensor | asc.LocalTensor):
        raise fault("unsupported", f"a Matmul's operands are tensors, not {tensor!r}")
    dtype = dtype_of(tensor)
    if isinstance(tensor, asc.GlobalTensor):
        return tensor[0:]  # a view of its own, which a later set_global_buffer leaves alone
    require_ub(tensor)
    count = operator.index(elements_left(tensor))
    copy = workspace(len(recorder().core.instructions), dtype, count)
    order(asc.HardEvent.V_MTE3)
    asc.data_copy_pad(copy, tensor, asc.DataCopyExtParams(1, count * dtype.sizeof()))
    order(asc.HardEvent.MTE3_V)
    return copy


def fetch(dst: asc.LocalTensor, src: asc.GlobalTensor, lines: int, length: int, pitch: int) -> None:
    """Copies `lines` runs that lie back to back in the workspace to `pitch` elements apart in UB."""
    itemsize = dst.dtype.sizeof()
    if lines == 1 or pitch == length:
        lines, length, pitch = 1, lines * length, 0
    if pitch * itemsize % BLOCK_BYTES:
        raise fault("alignment", f"rows of a result in UB must be whole 32-byte blocks, not {pitch * itemsize} bytes")
    gap = max(pitch * itemsize // BLOCK_BYTES - ceil_div(length * itemsize, BLOCK_BYTES), 0)
    order(asc.HardEvent.V_MTE2)
    asc.data_copy_pad(dst, src, asc.DataCopyExtParams(lines, length * itemsize, 0, gap), asc.DataCopyPadExtParams())
    order(asc.HardEvent.MTE2_V)

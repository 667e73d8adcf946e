"""`LocalTensorAuto`: tensors whose place in UB is left to the compiler."""

from __future__ import annotations

import math
import operator
import weakref
from collections.abc import Iterable
from typing import Any, Self

from ascend_jax.arch import Buffer, TPosition
from ascend_jax.dtypes import DataType, as_dtype
from ascend_jax.errors import KernelError, fault, user_site
from ascend_jax.isa.program import Region
from ascend_jax.lang.pipe import implicit_pipe
from ascend_jax.lang.recorder import recorder, tensor_type
from ascend_jax.lang.tensor import LocalTensor


class _Lease:
    """Held by a tensor and by every view of it. When the last is gone, the memory may be given out again."""


class LocalTensorAuto(LocalTensor):
    """A tensor in UB that is placed for you. A kernel that has one is also synchronised for you."""

    __slots__ = ("_lease", "shape")

    def __init__(self, dtype: DataType, shape: Any) -> None:
        self.type = tensor_type(Buffer.UB, as_dtype(dtype))
        self.shape = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
        if min(self.shape, default=0) < 1:
            raise fault("range", f"a LocalTensorAuto needs a shape of positive sizes, not {self.shape}")
        self._lease = _Lease()
        memory = _place((math.prod(self.shape) * self.type.bits + 7) // 8, self._lease)
        self.place = memory.space, memory.start, memory

    def _sharing(self, view: Self) -> Self:
        view._lease, view.shape = self._lease, self.shape
        return view

    def _shifted(self, elements: Any) -> Self:
        return self._sharing(super()._shifted(elements))

    def reinterpret_cast(self, dtype: DataType) -> Self:
        return self._sharing(super().reinterpret_cast(dtype))


def _place(nbytes: int, lease: _Lease) -> Region:
    """What the same line had before, as in pyasc; else new memory; else any that is no longer in use."""
    current, site = recorder(), user_site()
    current.trace.has_automatic_tensors = True
    leases: dict[Region, weakref.ref[_Lease]] = current.state.setdefault(LocalTensorAuto, {})
    spare = [memory for memory, held in leases.items() if held() is None and memory.end - memory.start >= nbytes]
    memory = next((memory for memory in spare if memory.site == site), None)
    if memory is None:
        try:
            memory = implicit_pipe().reserve("a LocalTensorAuto", TPosition.VECCALC, nbytes)
        except KernelError:
            if not spare:
                raise
            memory = min(spare, key=lambda memory: memory.end - memory.start)
    leases[memory], current.live[memory] = weakref.ref(lease), memory
    return memory

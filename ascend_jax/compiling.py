"""`jax.jit` for the package's entry points."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.extend.core import get_opaque_trace_state

with jax.ensure_compile_time_eval():
    _UNTRANSFORMED = get_opaque_trace_state()

# Exact arithmetic is long enough to gain from the widest vectors, which XLA avoids by default.
_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
# A GPU takes seconds to tune its own kernel for each product. On small arrays cuBLAS's is within microseconds of it.
_UNTUNED = _OPTIONS | {"xla_gpu_enable_triton_gemm": False}
_LEAST_TUNED = 1 << 24  # elements in all

# XLA allocates a call's arrays afresh. glibc returns them to the system, and the next call faults every page in again,
# unless it has seen a block half their size freed. This is the largest that it heeds, and is never touched.
np.empty((32 << 20) - (64 << 10), np.uint8)


def jit(function: Callable[..., Any], static: int = 0) -> Callable[..., Any]:
    """The first `static` arguments are static, and the others arrays.

    Compiler options belong to the outermost `jit`, so they apply only to a call outside any transform.
    """
    nested, tuned, untuned = (
        jax.jit(function, static_argnums=range(static), compiler_options=own) for own in (None, _OPTIONS, _UNTUNED)
    )

    def call(*args: Any) -> Any:
        if get_opaque_trace_state() != _UNTRANSFORMED:
            return nested(*args)
        elements = sum([array.size for array in args[static:]])
        return (tuned if elements >= _LEAST_TUNED else untuned)(*args)

    return call

"""`jax.jit` for the package's entry points."""

from collections.abc import Callable
from typing import Any

import jax
from jax.extend.core import get_opaque_trace_state

with jax.ensure_compile_time_eval():
    _UNTRANSFORMED = get_opaque_trace_state()

# Exact arithmetic is long enough to gain from the widest vectors, which XLA avoids by default.
_OPTIONS = {"xla_cpu_prefer_vector_width": 512}


def jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compiler options belong to the outermost `jit`, so they apply only to a call outside any transform."""
    outermost, nested = jax.jit(function, compiler_options=_OPTIONS, **options), jax.jit(function, **options)
    return lambda *args: (outermost if get_opaque_trace_state() == _UNTRANSFORMED else nested)(*args)

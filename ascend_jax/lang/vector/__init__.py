"""The vector unit's calls. Each module lists its own public names."""

from typing import TYPE_CHECKING

from ascend_jax.lang.vector import (
    casts,
    comparisons,
    elementwise,
    fills,
    gathers,
    mask,
    moves,
    params,
    reductions,
    scalar_calls,
    sorting,
    system,
)
from ascend_jax.lang.vector.casts import *
from ascend_jax.lang.vector.comparisons import *
from ascend_jax.lang.vector.elementwise import *
from ascend_jax.lang.vector.fills import *
from ascend_jax.lang.vector.gathers import *
from ascend_jax.lang.vector.mask import *
from ascend_jax.lang.vector.moves import *
from ascend_jax.lang.vector.params import *
from ascend_jax.lang.vector.reductions import *
from ascend_jax.lang.vector.scalar_calls import *
from ascend_jax.lang.vector.sorting import *
from ascend_jax.lang.vector.system import *

if not TYPE_CHECKING:  # mypy cannot follow a computed list, and sees the same names without one
    _MODULES = [casts, comparisons, elementwise, fills, gathers, mask, moves, params, reductions, sorting]
    _MODULES += [scalar_calls, system]
    __all__ = [name for module in _MODULES for name in module.__all__]

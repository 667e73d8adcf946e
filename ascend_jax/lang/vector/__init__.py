"""The vector unit's calls. Each module lists its own public names."""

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
from ascend_jax.lang.vector.sorting import *
from ascend_jax.lang.vector.system import *

__all__: list[str] = []
__all__ += casts.__all__
__all__ += comparisons.__all__
__all__ += elementwise.__all__
__all__ += fills.__all__
__all__ += gathers.__all__
__all__ += mask.__all__
__all__ += moves.__all__
__all__ += params.__all__
__all__ += reductions.__all__
__all__ += sorting.__all__
__all__ += system.__all__

"""The vector unit's calls. Each module lists its own public names."""

from ascend_jax.lang.vector import casts, elementwise, fills, mask, params, reductions
from ascend_jax.lang.vector.casts import *
from ascend_jax.lang.vector.elementwise import *
from ascend_jax.lang.vector.fills import *
from ascend_jax.lang.vector.mask import *
from ascend_jax.lang.vector.params import *
from ascend_jax.lang.vector.reductions import *

__all__: list[str] = []
__all__ += casts.__all__
__all__ += elementwise.__all__
__all__ += fills.__all__
__all__ += mask.__all__
__all__ += params.__all__
__all__ += reductions.__all__

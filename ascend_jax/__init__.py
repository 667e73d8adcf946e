"""An emulator of Huawei Ascend AI cores on JAX."""

from ascend_jax import debug as debug
from ascend_jax import layout as layout
from ascend_jax.arch import *
from ascend_jax.batch import *
from ascend_jax.check import check as check
from ascend_jax.dtypes import *
from ascend_jax.errors import Finding as Finding
from ascend_jax.errors import KernelError as KernelError
from ascend_jax.errors import KernelWarning as KernelWarning
from ascend_jax.isa.program import Program as Program
from ascend_jax.lang.basic import *
from ascend_jax.lang.cube import *
from ascend_jax.lang.language import *
from ascend_jax.lang.printing import *
from ascend_jax.lang.vector import *
from ascend_jax.machine import CoreState as CoreState
from ascend_jax.timing import Timeline as Timeline
from ascend_jax.timing import estimate as estimate
from ascend_jax.tuning import tune as tune

# isort: split
# Last, because the ready kernels are written with the names above.
from ascend_jax import kernels as kernels
from ascend_jax import relaxed as relaxed
from ascend_jax.kernels.broadcast import *

# isort: split
# The high-level API shares the ready kernels' inner loops.
from ascend_jax import adv as adv
from ascend_jax.adv.enums import *

"""pyasc's high-level API, as library code on the instructions: it is checked, timed and differentiated as they are."""

from ascend_jax.adv import host as host
from ascend_jax.adv.config import *
from ascend_jax.adv.maths import *
from ascend_jax.adv.matmul import *
from ascend_jax.adv.routines import *
from ascend_jax.adv.templates import *
from ascend_jax.adv.tilings import *

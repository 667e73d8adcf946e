"""exp and the natural logarithm, with subnormal arguments and results."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import Array

from .bits import elementwise, from_bits, pin, to_bits
from .rounding import narrow, widen
from .subnormal import SCALE, scale_subnormals, unscale


@elementwise
def exp(x: Array) -> Array:
    wide = widen(x)
    if x.dtype == np.float16:
        return narrow(jnp.exp(wide), x.dtype)
    tiny = wide < -87.0
    power = jnp.exp(jnp.where(tiny, wide + 16.0, wide))
    return narrow(from_bits(jnp.where(tiny, unscale(power * (SCALE * math.exp(-16))), to_bits(power))), x.dtype)


@elementwise
def log(x: Array) -> Array:
    subnormal, scaled = scale_subnormals(widen(x))
    logarithm = jnp.log(scaled)
    return narrow(pin(jnp.where(subnormal, logarithm - math.log(SCALE), logarithm)), x.dtype)

"""The chip's arithmetic on JAX arrays: the one place where XLA is stopped from changing bits.

Every function is pure, broadcasts like `jax.numpy`, works under `jit` and `vmap`, and has no gradient.
"""

from ascend_jax.numerics.arithmetic import add, div, mul, reciprocal, rsqrt, sqrt, sub
from ascend_jax.numerics.bits import from_bits, is_float, to_bits
from ascend_jax.numerics.casts import cast, pack_int4, round_to_hf32, saturate, unpack_int4
from ascend_jax.numerics.exponential import exp, log
from ascend_jax.numerics.fusion import as_carry, fenced, redone_if, stored, unshared
from ascend_jax.numerics.linear import fenced_backwards, repeated, summed
from ascend_jax.numerics.ordering import absolute, compare, max_along, maximum, min_along, minimum, order_key, relu
from ascend_jax.numerics.speculation import Quick, screened, speculating
from ascend_jax.numerics.staging import by_platform, staged
from ascend_jax.numerics.tree import tree_sum

__all__ = [
    "Quick",
    "absolute",
    "add",
    "as_carry",
    "by_platform",
    "cast",
    "compare",
    "div",
    "exp",
    "fenced",
    "fenced_backwards",
    "from_bits",
    "is_float",
    "log",
    "max_along",
    "maximum",
    "min_along",
    "minimum",
    "mul",
    "order_key",
    "pack_int4",
    "reciprocal",
    "redone_if",
    "relu",
    "repeated",
    "round_to_hf32",
    "rsqrt",
    "saturate",
    "screened",
    "speculating",
    "sqrt",
    "staged",
    "stored",
    "sub",
    "summed",
    "to_bits",
    "tree_sum",
    "unpack_int4",
    "unshared",
]

"""The element-wise calls of the high-level API."""

from collections.abc import Callable
from typing import Any

import ascend_jax as asc
from ascend_jax.adv import formulas, lanes
from ascend_jax.adv.lanes import element_count, evaluate
from ascend_jax.adv.library import require_types, vector_routine

__all__ = [
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atanh",
    "axpy",
    "ceil",
    "cos",
    "cosh",
    "digamma",
    "erf",
    "erfc",
    "exp",
    "floor",
    "frac",
    "gelu",
    "lgamma",
    "log",
    "power",
    "round",
    "sigmoid",
    "sign",
    "silu",
    "sin",
    "sinh",
    "tan",
    "tanh",
    "trunc",
    "xor",
]

FLOATS = (asc.float16, asc.float32)
Tensor = asc.LocalTensor


def _unary(name: str, formula: formulas.Formula | None = None) -> Callable[..., None]:
    def call(
        dst: Tensor, src: Tensor, count: Any = None, temp_buffer: Tensor | None = None, is_reuse_source: bool = False
    ) -> None:
        require_types(name, FLOATS, dst, src)
        evaluate(formula or getattr(formulas, name), dst, [src], count, temp_buffer)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"`dst = {name}(src)`, on `count` elements or on all of `src`."
    return vector_routine(call)


def _binary(name: str, dtypes: tuple[asc.DataType, ...]) -> Callable[..., None]:
    def call(
        dst: Tensor,
        src0: Tensor,
        src1: Tensor,
        count: Any = None,
        temp_buffer: Tensor | None = None,
        is_reuse_source: bool = False,
    ) -> None:
        require_types(name, dtypes, dst, src0, src1)
        evaluate(getattr(formulas, name), dst, [src0, src1], count, temp_buffer)

    call.__name__ = call.__qualname__ = name
    call.__doc__ = f"`dst = {name}(src0, src1)`, on `count` elements or on all of `src0`."
    return vector_routine(call)


def _rounding(name: str, mode: asc.RoundMode) -> Callable[..., None]:
    return _unary(name, lambda x: x.rounded(mode))


sin, cos, tan, asin, acos, atan = map(_unary, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_unary, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
erf, erfc, lgamma, digamma, sign, frac = map(_unary, ("erf", "erfc", "lgamma", "digamma", "sign", "frac"))
sigmoid, gelu, silu = map(_unary, ("sigmoid", "gelu", "silu"))
log = _unary("log", lanes.ln)
ceil = _rounding("ceil", asc.RoundMode.CAST_CEIL)
floor = _rounding("floor", asc.RoundMode.CAST_FLOOR)
trunc = _rounding("trunc", asc.RoundMode.CAST_TRUNC)
round = _rounding("round", asc.RoundMode.CAST_RINT)
power = _binary("power", (*FLOATS, asc.int32))
xor = _binary("xor", (asc.int16, asc.uint16))


@vector_routine
def exp(
    dst: Tensor,
    src: Tensor,
    count: Any = None,
    taylor_expand_level: int = 0,
    temp_buffer: Tensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """`dst = exp(src)`, as accurate at every `taylor_expand_level` as the instruction is."""
    require_types("exp", FLOATS, dst, src)
    asc.exp(dst, src, element_count(src, count))


@vector_routine
def axpy(
    dst: Tensor,
    src: Tensor,
    scalar: Any,
    count: Any = None,
    temp_buffer: Tensor | None = None,
    is_reuse_source: bool = False,
) -> None:
    """`dst += src * scalar`. For float16 the product is not rounded before the sum."""
    if dst.dtype is asc.float32:
        asc.axpy(dst, src, scalar, element_count(src, count))
    else:
        require_types("axpy", FLOATS, dst, src)
        factor = asc.number(scalar, src.dtype)
        evaluate(lambda x, total: x * factor + total, dst, [src, dst], count, temp_buffer)

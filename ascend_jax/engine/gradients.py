"""Gradients beside exact bits.

Under differentiation every array has a twin: the same numbers as floats, whose tangents follow the plain maths of each
step. So rounding, quantising and the bit tricks of `numerics` pass gradients straight through.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ascend_jax.engine.steps import Step
from ascend_jax.errors import fault
from ascend_jax.flow.indirect import LOOK_UP, STORE
from ascend_jax.isa.contraction import CONVOLVE, IMG2COL, MATMUL


def twin_dtype(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.name in ("float16", "bfloat16") else np.dtype(np.float32)


def constant_twin(x: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return x.astype(twin_dtype(x.dtype))


@jax.custom_jvp
def _with_tangent_of(exact: jax.Array, smooth: jax.Array) -> jax.Array:
    return exact


_with_tangent_of.defjvp(lambda primals, tangents: (_with_tangent_of(*primals), tangents[1]))


def twin_of_result(step: Step, result: jax.Array, exact: Sequence[jax.Array], twins: Sequence[jax.Array]) -> jax.Array:
    """Junk in padding has a zero cotangent, but zero times NaN is NaN: so what is not finite takes no part."""
    assert step.compute
    maths, value = step.compute.maths, constant_twin(result)
    if maths.smooth is None:
        return value
    if maths in (MATMUL, CONVOLVE):
        twins = [jnp.where(jnp.isfinite(twin), twin, 0) for twin in twins]
    elif maths not in (LOOK_UP, STORE, IMG2COL):
        items = len(exact[0])
        finite = jnp.isfinite(value).reshape(items, -1).any(1)
        twins = [
            jnp.where(finite.reshape(items, *[1] * (twin.ndim - 1)), twin, 1).astype(jnp.float32) for twin in twins
        ]
    operands = [exact[index] if index in maths.selectors else twin for index, twin in enumerate(twins)]
    smooth = maths.smooth(*operands, *step.compute.params)
    return _with_tangent_of(value, smooth.astype(value.dtype).reshape(value.shape))


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise fault(
        "unsupported",
        "a gradient would have to cross a reinterpretation of bits: the kernel reads a differentiated value as "
        "another type. Convert it with asc.cast, or stop its gradient",
    )


# A tangent that is an error to use, forwards or backwards, but that does no harm on a path that the result ignores.
_refused = Primitive("gradient_through_reinterpreted_bits")
_refused.def_impl(_refuse)
_refused.def_abstract_eval(lambda tangent: tangent)
mlir.register_lowering(_refused, _refuse)
batching.defvectorized(_refused)
ad.primitive_transposes[_refused] = lambda cotangent, _: [None] if type(cotangent) is ad.Zero else _refuse()


@jax.custom_jvp
def refusal(twin: jax.Array) -> jax.Array:
    """Zero, whose derivative with respect to `twin` is refused."""
    return jnp.zeros((), jnp.float32)


refusal.defjvp(lambda primals, tangents: (refusal(*primals), _refused.bind(tangents[0].sum(dtype=jnp.float32))))


def differentiable(run: Callable[[Sequence[Any], Sequence[Any] | None], tuple[Any, Any]]) -> Callable[..., Any]:
    """`run(inputs, twins)` gives the outputs, and their twins if it is given those of the inputs."""

    @jax.custom_jvp
    def exact(*inputs: Any) -> Any:
        return run(inputs, None)[0]

    def rule(inputs: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
        moving = [at for at, t in enumerate(tangents) if type(t) is not SymbolicZero and t.dtype != jax.dtypes.float0]
        frozen = jax.lax.stop_gradient(inputs)

        def twins_out(*moved: jax.Array) -> list[jax.Array]:
            given = dict(zip(moving, moved))
            outputs, twins = run(frozen, [constant_twin(given.get(at, x)) for at, x in enumerate(frozen)])
            return [
                _with_tangent_of(out, twin.astype(out.dtype)) if _is_float(out) else out
                for out, twin in zip(outputs, twins)
            ]

        return jax.jvp(twins_out, [inputs[at] for at in moving], [tangents[at] for at in moving])

    exact.defjvp(rule, symbolic_zeros=True)
    return exact


def _is_float(x: jax.Array) -> bool:
    return jnp.issubdtype(x.dtype, jnp.floating)

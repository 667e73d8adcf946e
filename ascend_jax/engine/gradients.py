"""Gradients beside exact bits.

Under differentiation every array has a twin: the same numbers as floats, whose tangents follow the plain maths of each
step. So rounding, quantising and the bit tricks of `numerics` pass gradients straight through.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ascend_jax.errors import fault
from ascend_jax.flow.indirect import LOOK_UP, STORE
from ascend_jax.isa.contraction import CONVOLVE, IMG2COL, MATMUL
from ascend_jax.isa.op import Compute
from ascend_jax.numerics import is_float, summed


def twin_dtype(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.name in ("float16", "bfloat16") else np.dtype(np.float32)


def constant_twin(x: Any) -> Any:
    with np.errstate(invalid="ignore"):
        return x.astype(twin_dtype(x.dtype))


@jax.custom_jvp
def _with_tangent_of(exact: jax.Array, smooth: jax.Array) -> jax.Array:
    return exact


_with_tangent_of.defjvp(lambda primals, tangents: (_with_tangent_of(*primals), tangents[1]))


def _times(slope: jax.Array, tangent: jax.Array) -> jax.Array:
    return jnp.where(tangent == 0, tangent, slope * tangent)  # one masked product


def _batched_scaled(operands: Sequence[jax.Array], axes: Sequence[int | None]) -> tuple[jax.Array, int]:
    fronted = (x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes))
    return _scaled.bind(*jnp.broadcast_arrays(*fronted)), 0


# A product in which a zero tangent or cotangent stays zero, even at a slope that is infinite or NaN.
_scaled = Primitive("scaled_tangent")
_scaled.def_impl(_times)
_scaled.def_abstract_eval(lambda slope, tangent: tangent)
mlir.register_lowering(_scaled, mlir.lower_fun(_times, multiple_results=False))
batching.primitive_batchers[_scaled] = _batched_scaled
ad.defbilinear(_scaled, lambda back, _, tangent: _scaled.bind(tangent, back), lambda back, s, _: _scaled.bind(s, back))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _elementwise(compute: Compute, value: jax.Array, *operands: jax.Array) -> jax.Array:
    return value


@partial(_elementwise.defjvp, symbolic_zeros=True)
def _elementwise_jvp(compute: Compute, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[jax.Array, jax.Array]:
    value, *operands = primals
    result, form = _elementwise(compute, *primals), compute.maths.form

    def term(at: int, tangent: jax.Array) -> jax.Array:
        def varied(x: jax.Array) -> jax.Array:
            assert compute.maths.smooth
            return compute.maths.smooth(*operands[:at], x, *operands[at + 1 :], *compute.params)

        if form in ("add", "max", "convert"):  # whose slopes are finite
            return jax.jvp(varied, [operands[at]], [tangent])[1].reshape(value.shape)
        if form == "exp" and value.dtype == np.float32:
            slope = result.reshape(tangent.shape)
        else:
            slope = jax.jvp(varied, [operands[at]], [jnp.ones_like(tangent)])[1]
        return _scaled.bind(slope, tangent).reshape(value.shape)

    moving = [(at, t) for at, t in enumerate(tangents[1:]) if type(t) is not SymbolicZero]
    terms = [term(at, tangent) for at, tangent in moving if at not in compute.maths.selectors]
    total = reduce(jnp.add, terms).astype(value.dtype) if terms else jnp.zeros_like(value)
    return result, total


def twin_of_sum(result: jax.Array, terms: jax.Array) -> jax.Array:
    value = constant_twin(result)
    return _with_tangent_of(value, terms.astype(jnp.float32).sum(-1).astype(value.dtype))


def twin_of_result(
    compute: Compute, result: jax.Array, exact: Sequence[jax.Array], twins: Sequence[jax.Array]
) -> jax.Array:
    """Junk in padding has a zero cotangent, but zero times NaN is NaN: so what is not finite takes no part."""
    maths, value = compute.maths, constant_twin(result)
    if maths.smooth is None:
        refused = (refusal(twin).astype(value.dtype) for at, twin in enumerate(twins) if at not in maths.selectors)
        return sum(refused, value)
    if compute.is_elementwise:
        operands = [exact[at] if at in maths.selectors else twin.astype(jnp.float32) for at, twin in enumerate(twins)]
        return _elementwise(compute, value, *operands)
    if maths.form == "sum":
        return twin_of_sum(result, twins[0])
    if maths.form == "extreme":  # ties share the gradient, as in `jax.numpy`
        ties = exact[0] == result[..., None]
        total, count = (summed(jnp.where(ties, x, 0).astype(jnp.float32)) for x in (twins[0], 1))
        return _with_tangent_of(value, (total / jnp.maximum(count, 1)).astype(value.dtype))
    if maths in (MATMUL, CONVOLVE):
        twins = [jnp.where(jnp.isfinite(twin), twin, 0) for twin in twins]
    elif maths not in (LOOK_UP, STORE, IMG2COL):
        batch = twins[0].shape[: twins[0].ndim - len(compute.sources[0].shape)]
        finite = jnp.isfinite(value).reshape(*batch, -1).any(-1)
        twins = [
            jnp.where(finite.reshape(batch + (1,) * len(item.shape)), twin, 1).astype(jnp.float32)
            for twin, item in zip(twins, compute.sources)
        ]
    operands = [exact[at] if at in maths.selectors else twin for at, twin in enumerate(twins)]
    return _with_tangent_of(value, maths.smooth(*operands, *compute.params).astype(value.dtype).reshape(value.shape))


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise fault(
        "unsupported",
        "a gradient would have to cross a reinterpretation of bits: the kernel reads a differentiated value as "
        "another type, works on its bits, or packs it as int4 or 64-bit. Use asc.cast, or stop its gradient",
    )


def _refused_backwards(cotangent: Any, _: Any, by_lane: bool) -> list[Any]:
    if type(cotangent) is ad.Zero:
        return [None]
    if not by_lane:
        _refuse()

    def on_host(reached: np.ndarray) -> np.ndarray:  # under vmap a cond runs both its arms, so this looks again
        return _refuse() if reached.any() else np.zeros(reached.shape, np.float32)

    reached, zero = (abs(cotangent) > 0).any(), np.float32(0)
    ask = partial(jax.pure_callback, on_host, zero, vmap_method="expand_dims")
    return [jnp.full_like(cotangent, jax.lax.cond(reached, ask, lambda _: zero, reached))]


# A tangent that is an error to use, forwards or backwards, but that does no harm on a path that the result ignores.
_refused = Primitive("gradient_through_reinterpreted_bits")
_refused.def_impl(_refuse)
_refused.def_abstract_eval(lambda tangent, by_lane: tangent)
mlir.register_lowering(_refused, _refuse)
batching.defvectorized(_refused)
ad.primitive_transposes[_refused] = _refused_backwards


@partial(jax.custom_jvp, nondiff_argnums=(1,))
def refusal(twin: jax.Array, lanes: tuple[int, ...] | None = None) -> jax.Array:
    """Zero, whose derivative with respect to `twin` is refused.

    With a shape of `lanes`, reverse mode waits for the run, and refuses only if a gradient reaches one of them.
    """
    return jnp.zeros(lanes or (), jnp.float32)


@refusal.defjvp
def _refusal_jvp(lanes: tuple[int, ...] | None, primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    tangent = jnp.broadcast_to(tangents[0].sum(dtype=jnp.float32), lanes or ())
    return refusal(primals[0], lanes), _refused.bind(tangent, by_lane=lanes is not None)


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
                _with_tangent_of(out, twin.astype(out.dtype).reshape(out.shape)) if is_float(out) else out
                for out, twin in zip(outputs, twins)
            ]

        return jax.jvp(twins_out, [inputs[at] for at in moving], [tangents[at] for at in moving])

    exact.defjvp(rule, symbolic_zeros=True)
    return exact

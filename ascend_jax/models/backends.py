"""Ways to run a model's layers. A model calls `run(layer name, kernel name, *arguments)` for each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

import ascend_jax as asc
from ascend_jax import kernels

Backend = Callable[..., jax.Array]


def emulated(layer: str, kernel: str, *args: Any, **options: Any) -> jax.Array:
    """Runs the layer on the emulated chip."""
    return getattr(kernels, kernel)(*args, **options)


def plain(layer: str, kernel: str, *args: Any, **options: Any) -> jax.Array:
    """Runs the layer in plain JAX at the same precision: float32 inside, rounded once at the end."""
    out_dtype = options.pop("out_dtype", args[0].dtype)
    widened = (x.astype(jnp.float32) if isinstance(x, jax.Array) and x.dtype == args[0].dtype else x for x in args)
    with jax.default_matmul_precision("highest"):
        return _PLAIN[kernel](*widened, **options).astype(out_dtype)


class Call(NamedTuple):
    layer: str
    kernel: str
    args: tuple[Any, ...]
    options: dict[str, Any]

    def microseconds(self) -> float:
        """The predicted time on the target chip."""
        programs = getattr(kernels, self.kernel).programs(*self.args, **self.options)
        return sum(asc.estimate(program).microseconds for program in programs)


class Recording(list[Call]):
    """A backend that keeps each call, and passes it on to another."""

    def __init__(self, backend: Backend = emulated) -> None:
        self.backend = backend

    def __call__(self, layer: str, kernel: str, *args: Any, **options: Any) -> jax.Array:
        self.append(Call(layer, kernel, args, options))
        return self.backend(layer, kernel, *args, **options)


def _conv2d(
    x: jax.Array, w: jax.Array, stride: int, padding: int, bias: jax.Array, activation: str | None
) -> jax.Array:
    out = lax.conv_general_dilated(x, w, (stride, stride), [(padding, padding)] * 2) + bias[:, None, None]
    return getattr(jax.nn, activation)(out) if activation else out


def _matmul(
    a: jax.Array, b: jax.Array, bias: jax.Array | float = 0.0, activation: str | None = None, transpose_b: bool = False
) -> jax.Array:
    out = a @ (b.T if transpose_b else b) + bias
    return getattr(jax.nn, activation)(out) if activation else out


def _max_pool2d(x: jax.Array, window: int, stride: int, padding: int) -> jax.Array:
    pads = [(0, 0)] * 2 + [(padding, padding)] * 2
    return lax.reduce_window(x, -jnp.inf, lax.max, (1, 1, window, window), (1, 1, stride, stride), pads)


def _attention(q: jax.Array, k: jax.Array, v: jax.Array, causal: bool) -> jax.Array:
    return jax.nn.dot_product_attention(*(x.swapaxes(0, 1) for x in (q, k, v)), is_causal=causal).swapaxes(0, 1)


_PLAIN: dict[str, Callable[..., jax.Array]] = {
    "add": lambda x, y, relu=False: jax.nn.relu(x + y) if relu else x + y,
    "attention": _attention,
    "conv2d": _conv2d,
    "embedding": lambda table, ids: table[ids],
    "layer_norm": lambda x, gamma, beta, eps: jax.nn.standardize(x, epsilon=eps) * gamma + beta,
    "matmul": _matmul,
    "max_pool2d": _max_pool2d,
    "mean": jnp.mean,
    "softmax": jax.nn.softmax,
}

"""The host side that matmul, convolution and attention share: batches, bias, activation and result type."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import ascend_jax as asc
from ascend_jax.isa.program import describe
from ascend_jax.kernels.cube import Cube, Product, accumulator_of
from ascend_jax.kernels.elementwise import gelu, silu
from ascend_jax.kernels.host import common_dtype, require
from ascend_jax.kernels.panels import GmMatrix
from ascend_jax.kernels.streams import global_tensor

_ON_VECTOR_CORES = {"gelu": gelu, "silu": silu}  # a second launch; ReLU is fixpipe's
_SCALE_BITS = 10  # the fraction bits that fixpipe keeps


def broadcast_batches(**batches: tuple[int, ...]) -> tuple[tuple[int, ...], list[tuple[int, ...]]]:
    """The common batch shape and, for each of its entries, which matrix of each operand it uses."""
    try:
        shape = np.broadcast_shapes(*batches.values())
    except ValueError:
        shapes = " and ".join(f"{name} has {batch}" for name, batch in batches.items())
        raise ValueError(f"the leading axes do not broadcast: {shapes}") from None
    indices = (np.broadcast_to(np.arange(np.prod(b), dtype=int).reshape(b), shape) for b in batches.values())
    return shape, list(zip(*(index.ravel().tolist() for index in indices)))


class Epilogue(NamedTuple):
    """What happens to a product besides its terms: bias, scale, narrowing and activation."""

    bias: jax.Array | None
    scale: jax.Array | None  # for each column
    activation: str | None
    dtype: asc.DataType

    @classmethod
    def of(
        cls,
        dtype: asc.DataType,
        columns: int,
        bias: jax.Array | None,
        scale: jax.Array | None,
        activation: str | None,
        out_dtype: Any,
    ) -> "Epilogue":
        """Checks the caller's options, for operands of `dtype`."""
        accumulator = accumulator_of(dtype)
        names = None, "relu", *_ON_VECTOR_CORES
        require(activation in names, f"activation must be one of {names}, not {activation!r}")
        floats = (asc.float32, asc.float16, asc.bfloat16)
        if bias is not None:
            common_dtype((asc.int32, asc.int16, asc.int8) if dtype.is_int() else floats, bias=bias)
            require(bias.shape == (columns,), f"bias must have shape ({columns},), not {bias.shape}")
            bias = bias.astype(accumulator.numpy)
        allowed: tuple[asc.DataType, ...] = (accumulator,) if dtype.is_int() else floats
        if scale is not None:
            require(dtype.is_int(), f"scale dequantises int8 operands, but these are {dtype}")
            common_dtype(floats, scale=scale)
            require(scale.shape in ((), (columns,)), f"scale must have shape ({columns},) or (), not {scale.shape}")
            scale, allowed = jnp.broadcast_to(scale, (columns,)).astype(jnp.float32), (asc.float16,)
        wanted = allowed[0].name if out_dtype is None else np.dtype(out_dtype).name
        if wanted not in [choice.name for choice in allowed]:
            operands = f"{dtype} operands" + (" with no scale" if scale is None else " with a scale") * dtype.is_int()
            raise TypeError(f"out_dtype is {wanted}, but {operands} give {', '.join(map(str, allowed))}")
        require(wanted != "int32" or activation not in _ON_VECTOR_CORES, f"{activation} needs floats: give a scale")
        return cls(bias, scale, activation, asc.DataType(wanted))

    @property
    def relu(self) -> bool:
        return self.activation == "relu"

    @property
    def scales(self) -> jax.Array | None:
        return None if self.scale is None else _scale_words(self.scale)

    def finish(self, out: jax.Array) -> jax.Array:
        out = out if self.scale is None else _scaled_by(out, self.scale)
        return _ON_VECTOR_CORES[self.activation].__wrapped__(out) if self.activation in _ON_VECTOR_CORES else out

    def zeros(self, *shape: int) -> jax.Array:
        out = jnp.zeros(shape, self.dtype.numpy)
        describe("out", out)  # refuses one past the limit before its tiles are listed
        return out


def _scale_words(scale: jax.Array) -> jax.Array:
    """Fixpipe drops a scale's low bits, so round them away first."""
    rounded = jax.lax.reduce_precision(scale, 8, _SCALE_BITS).view(jnp.uint32)
    return jnp.stack([rounded, jnp.zeros_like(rounded)], axis=-1)


@jax.custom_jvp
def _scaled_by(out: jax.Array, scale: jax.Array) -> jax.Array:
    """`out`, with the gradient in `scale` that packing it into words has lost."""
    return out


_scaled_by.defjvps(lambda moved, *_: moved, lambda moved, out, _, scale: (out / scale * moved).astype(out.dtype))


class Columns:
    """The kernel's side of an `Epilogue`."""

    def __init__(self, bias: asc.GlobalAddress | None, scales: asc.GlobalAddress | None, relu: bool) -> None:
        self._bias, self._scales, self._relu = bias, scales, relu

    def bias(self, col: int) -> asc.GlobalTensor | None:
        return None if self._bias is None else global_tensor(self._bias + col)

    def store(self, cube: Cube, product: Product, out: GmMatrix, row: int, col: int) -> None:
        scales = None if self._scales is None else global_tensor(self._scales + 2 * col)
        cube.store(product, out.at(row, col), self._relu, scales)

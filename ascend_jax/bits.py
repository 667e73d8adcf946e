"""Arrays as their bits: the way in and out for every element type, with JAX's x64 off or on."""

from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from ascend_jax.arrays import as_array
from ascend_jax.dtypes import DataType, as_dtype
from ascend_jax.errors import fault


def to_storage(values: Any, dtype: DataType) -> Any:
    """`values` as an array of `dtype.storage` with the same bytes in row-major order. NumPy arrays stay on the host."""
    if not isinstance(values, jax.Array):
        values = as_array(values) if hasattr(values, "dtype") else np.asarray(values, dtype.numpy)
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype == dtype.storage:
        return values
    if as_dtype(values.dtype) is not dtype:
        raise TypeError(f"expected {dtype} values, not {values.dtype}; convert them with astype")
    flat = values.ravel()
    if dtype.bitwidth == 4:
        nibbles = flat.astype(np.int8).view(np.uint8) & 15
        return nibbles[::2] | nibbles[1::2] << 4
    return flat.view(dtype.storage)


def from_storage(stored: Any, dtype: DataType) -> Any:
    """Undoes `to_storage`, but for the shape."""
    if dtype.bitwidth == 4:
        pairs = stored.ravel().view(np.int8)
        return jnp.stack([pairs << 4 >> 4, pairs >> 4], -1).ravel().astype(dtype.numpy)
    if dtype.bitwidth < 64:
        return stored
    if jax.dtypes.canonicalize_dtype(dtype.numpy) == dtype.numpy:
        return stored.ravel().view(dtype.numpy)
    if isinstance(stored, jax.core.Tracer):
        raise fault("unsupported", f"JAX cannot return {dtype} from a transform unless jax_enable_x64 is on")
    return np.array(stored).ravel().view(dtype.numpy)


@jax.custom_jvp
def without_gradient(x: jax.Array) -> jax.Array:
    """For a value about to be reinterpreted, whose gradient would otherwise be a silent zero."""
    return x


@without_gradient.defjvp
def _refuse_gradient(primals: Any, tangents: Any) -> NoReturn:
    raise fault(
        "unsupported",
        "a gradient would have to cross a reinterpretation of bits: the kernel reads a differentiated value as "
        "another type, or it runs on a CoreState, which holds bytes",
    )


def to_bytes(stored: Any) -> jax.Array:
    if isinstance(stored, np.ndarray):
        return jnp.asarray(stored.ravel().view(np.uint8))
    return without_gradient(stored).view(f"uint{8 * stored.dtype.itemsize}").ravel().view(jnp.uint8)


def from_bytes(data: jax.Array, dtype: DataType) -> Any:
    return from_storage(data.view(dtype.storage), dtype)

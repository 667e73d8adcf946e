"""The caller's arrays: NumPy, JAX, torch, or only a shape and a type."""

import sys
from typing import Any

import jax
import numpy as np


def is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | jax.Array | jax.ShapeDtypeStruct) or is_torch(value)


def unwrap(value: Any) -> Any:
    """A torch tensor as a NumPy array over the same memory; anything else as it is."""
    if not is_torch(value):
        return value
    tensor, name = value.detach(), str(value.dtype).removeprefix("torch.")
    if name.startswith(("bfloat16", "float8")):  # torch does not know that NumPy can hold these
        return tensor.view(getattr(sys.modules["torch"], f"int{8 * tensor.itemsize}")).numpy().view(name)
    return tensor.numpy()


def as_array(value: Any) -> Any:
    """For reading: a JAX array as it is, and anything else as a NumPy array, which keeps 64-bit elements whole."""
    if isinstance(value, jax.Array):
        return value
    return unwrap(value.cpu()) if is_torch(value) else np.asarray(value)


def as_jax(value: Any) -> jax.Array:
    """`value` as a JAX array, unless that would change an element."""
    x = as_array(value)
    if isinstance(x, jax.Array):
        return x
    with np.errstate(over="ignore"):
        held = x.astype(jax.dtypes.canonicalize_dtype(x.dtype.newbyteorder("=")), copy=False)
    if held.itemsize < x.itemsize and not np.array_equal(held, x, equal_nan=True):
        raise TypeError(f"JAX would narrow these {x.dtype} values to {held.dtype}; cast them first, or enable x64")
    return jax.numpy.asarray(held)


def same_memory(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two arrays are the same elements in the same order, as an array and a reshape of it are."""
    if a is b or not np.may_share_memory(a, b):
        return a is b
    a, b = (array.reshape(-1) if array.flags.c_contiguous else array for array in (a, b))
    return a.dtype == b.dtype and a.__array_interface__ == b.__array_interface__


def repeats_elements(array: np.ndarray) -> bool:
    """Whether it is a broadcast view, such as torch's `expand` gives."""
    return array.size > 0 and any(extent > 1 and not stride for extent, stride in zip(array.shape, array.strides))


def not_an_array(name: str, value: Any) -> TypeError:
    return TypeError(f"argument {name} must be an array (NumPy, JAX or torch), not {type(value).__name__}")

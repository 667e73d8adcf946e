"""The caller's arrays: NumPy, JAX, torch, or only a shape and a type."""

import sys
from typing import Any

import jax
import numpy as np

from ascend_jax.dtypes import as_dtype
from ascend_jax.isa.program import Array

MAX_ARRAY_BYTES = 2**31 - 1


def is_torch(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | jax.Array | jax.ShapeDtypeStruct) or is_torch(value)


def unwrap(value: Any) -> Any:
    """A torch tensor as a NumPy array over the same memory; anything else as it is."""
    if not is_torch(value):
        return value
    torch = sys.modules["torch"]
    dtype = as_dtype(str(value.dtype).removeprefix("torch."))
    return value.detach().view(getattr(torch, f"int{dtype.bitwidth}")).numpy().view(dtype.numpy)


def describe(name: str, array: Any) -> Array:
    try:
        described = Array(name, as_dtype(array.dtype), tuple(array.shape))
    except TypeError as error:
        raise TypeError(f"argument {name}: {error}") from None
    if described.nbytes > MAX_ARRAY_BYTES and not isinstance(array, jax.ShapeDtypeStruct):
        raise ValueError(f"argument {name} has {described.nbytes:,} bytes; the limit for one array is 2 GiB")
    return described


def same_memory(a: np.ndarray, b: np.ndarray) -> bool:
    return a is b or (np.may_share_memory(a, b) and a.__array_interface__ == b.__array_interface__)

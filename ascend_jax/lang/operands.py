"""What every family of instructions asks of a tensor."""

from typing import Any

from ascend_jax.dtypes import DataType
from ascend_jax.errors import fault


def dtype_of(tensor: Any) -> DataType:
    try:
        return tensor.type.dtype
    except AttributeError:
        raise fault("state", f"expected a tensor that has been given its memory, not {tensor!r}") from None

"""Arrays in .npy files. Nothing is ever unpickled."""

import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from ascend_jax.dtypes import as_dtype, bfloat16


def load(path: str, dtype: str | None = None) -> np.ndarray:
    """The format has no name for bfloat16 or float8: two raw bytes are bfloat16, and `dtype` names any other."""
    with open(path, "rb") as file:
        try:
            array = np.lib.format.read_array(file, allow_pickle=False)
        except (ValueError, MemoryError) as error:
            raise ValueError(f"{path} is not a .npy file of numbers: {error}") from None
    raw = array.dtype.kind == "V" and array.dtype.names is None
    if not raw and array.dtype.kind not in "biuf":
        raise TypeError(f"{path} holds {array.dtype}, not real numbers")
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    if dtype is None and not raw:
        return array
    wanted = bfloat16 if dtype is None else as_dtype(dtype)
    if wanted.numpy.itemsize != array.itemsize or (array.dtype.kind == "f" and array.dtype != wanted.numpy):
        raise TypeError(f"{path} holds {array.dtype}, which is not the bits of {wanted}; name its type as {path}:TYPE")
    return array.view(wanted.numpy)


def save_all(arrays: Mapping[Path, Any]) -> None:
    """Writes every file in full before any takes its name."""
    with ExitStack() as stack:
        drafts = {}
        for path, array in arrays.items():
            final, array = path.resolve(), np.asarray(array)
            draft = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=final.parent)), final.name)
            with draft.open("wb") as file:
                np.save(file, array if array.dtype.isbuiltin == 1 else array.view(f"V{array.itemsize}"))
            drafts[draft] = final
        for draft, final in drafts.items():
            os.replace(draft, final)

"""Printing from a kernel. Values are moved into a log, which the launch shows once the kernel has run."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ascend_jax.arch import Buffer, Pipe
from ascend_jax.arch.sizes import ceil_div, round_up
from ascend_jax.bits import from_storage
from ascend_jax.dtypes import DataType, uint8
from ascend_jax.errors import fault
from ascend_jax.isa.op import Assign, Op, require_range
from ascend_jax.isa.program import LogEntry
from ascend_jax.lang.recorder import Slot, issue, recorder
from ascend_jax.lang.scalar import Scalar
from ascend_jax.lang.shapes import ShapeInfo
from ascend_jax.lang.tensor import Tensor, View
from ascend_jax.layout.access import Operand

__all__ = [
    "dump_acc_chk_point",
    "dump_tensor",
    "metrics_prof_start",
    "metrics_prof_stop",
    "print_time_stamp",
    "printf",
]

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(?:hh?|ll?|z)?(.?)", re.DOTALL)
MAX_DUMP = 2**21  # elements; more than any on-chip buffer holds
_WORD = 8  # every logged value starts on one


def _log(arch: str, dst: Operand, src: Operand, name: str, count: int) -> Op:
    alignment = {src.index: src.dtype.sizeof()}
    return Op(name, Pipe.S, [Assign(dst.at((count,)), src.at((count,)))], alignment=alignment)


def _record(name: str, items: list[tuple[Any, int]], show: Callable[[list[np.ndarray]], None]) -> None:
    """Logs `count` elements from each (operand, count), and has `show` called with them after the run."""
    current = recorder()
    start = end = current.program.log[-1].end if current.program.log else 0
    parts: list[tuple[int, int, DataType]] = []
    # The last word says that the entry ran: the tracer may yet drop this core, or start it again.
    items = [*items, (current.constant(1, uint8), 1)]
    for source, count in items:
        dtype = source.type.dtype
        nbytes = ceil_div(count * dtype.bitwidth, 8)
        if dtype.bitwidth < 8:
            source, count = source.reinterpret_cast(uint8), nbytes
        if count:
            before = len(current.core.instructions)
            issue(_log, (Slot(Buffer.LOG, source.type.dtype, end), source), name, count)
            if len(current.core.instructions) == before:
                return  # the tensor is on the other kind of core
        parts.append((end - start, nbytes, dtype))
        end += round_up(nbytes, _WORD)

    def decode(data: np.ndarray) -> None:
        if data[-_WORD] == 1:
            raw = [(data[at : at + nbytes].copy().view(dtype.storage), dtype) for at, nbytes, dtype in parts[:-1]]
            show([np.asarray(from_storage(stored, dtype)) for stored, dtype in raw])

    current.program.log.append(LogEntry(start, end, decode))


def _converted(flags: str, kind: str, value: Any) -> str:
    if kind == "s":
        return f"%{flags}s" % (value,)
    if kind in "feEgG" or not math.isfinite(value):
        return f"%{flags}{kind if kind in 'feEgG' else 'f'}" % float(value)
    number = int(value)
    if kind in "uxXop" and number < 0:
        number %= 1 << (32 if number >= -(2**31) else 64)
    return (f"%#{flags}x" if kind == "p" else f"%{flags}{kind}") % number


def printf(desc: str, *params: Any) -> None:
    """Prints as C does. Parameters may be numbers, strings, addresses, or values that the kernel has read."""
    kinds = [kind for _, kind in _CONVERSION.findall(desc) if kind != "%"]
    if unknown := [kind for kind in kinds if not kind or kind not in "diuxXocpfeEgGs"]:
        raise fault("unsupported", f"printf has no conversion %{unknown[0]}")
    if len(kinds) != len(params):
        raise fault("range", f"the format of printf takes {len(kinds)} values, but {len(params)} follow it")
    for kind, param in zip(kinds, params):
        if kind != "s" and not (hasattr(param, "__float__") or isinstance(param, View)):
            raise fault("range", f"%{kind} in printf takes a number, not {param!r}")
    known = [param.place[1] if isinstance(param, View) else param for param in params]

    def show(logged: list[np.ndarray]) -> None:
        read = iter(logged)
        values = iter([next(read)[0].item() if isinstance(param, Scalar) else param for param in known])
        print(_CONVERSION.sub(lambda m: "%" if m[2] == "%" else _converted(m[1], m[2], next(values)), desc), end="")

    _record("printf", [(param, 1) for param in params if isinstance(param, Scalar)], show)


def _nested(texts: list[str], shape: tuple[int, ...]) -> str:
    if len(shape) == 1:
        return f"[{', '.join(texts)}]"
    size = math.prod(shape[1:])
    return "[" + ",\n".join(_nested(texts[row * size : (row + 1) * size], shape[1:]) for row in range(shape[0])) + "]"


def dump_tensor(tensor: Tensor, desc: Any, dump_size: Any, shape_info: Any = None) -> None:
    """Prints the first `dump_size` elements, labelled `desc`. `shape_info`, a ShapeInfo or a tuple, folds them."""
    if not isinstance(tensor, Tensor) or not hasattr(tensor, "place"):
        raise fault("state", f"dump_tensor takes a tensor that has been given its memory, not {tensor!r}")
    count = operator.index(dump_size)
    require_range("dump_size", count, 0, MAX_DUMP - 1)
    shape = (shape_info if isinstance(shape_info, ShapeInfo) else ShapeInfo(shape_info or ())).extents or (count,)
    header = f"addr={tensor.place[1]:#x}, data_type={tensor.dtype}, position={tensor.type.buffer.name}"
    core = str(recorder().core)

    def show(logged: list[np.ndarray]) -> None:
        label = logged[1][0] if isinstance(desc, Scalar) else desc
        texts = [str(value) if isinstance(value, int) else f"{value:f}" for value in logged[0][:count].tolist()]
        texts = (texts + ["-"] * (math.prod(shape) - count))[: math.prod(shape)]
        print(f"DumpTensor: desc={label}, {header}, dump_size={count} ({core})\n{_nested(texts, shape)}")

    _record("dump_tensor", [(tensor, count), *([(desc, 1)] if isinstance(desc, Scalar) else [])], show)


def dump_acc_chk_point(tensor: Tensor, index: Any, count_off: Any, dump_size: Any) -> None:
    """`dump_tensor`, from element `count_off` on."""
    dump_tensor(tensor[count_off:], index, dump_size)


def print_time_stamp(desc_id: Any) -> None:
    """Prints the label and how far the core has come. `asc.estimate` gives the times."""
    core = recorder().core
    printf("desc_id is %d, at instruction %d of %s\n", desc_id, len(core.instructions), str(core))


def metrics_prof_start() -> None:
    """Marks a range for the vendor's profiler. `asc.estimate` always covers the whole kernel."""


def metrics_prof_stop() -> None:
    """Ends the range of `metrics_prof_start`."""

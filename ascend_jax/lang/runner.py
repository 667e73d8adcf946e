"""A checked and compiled program, and the way of the caller's arrays through it."""

from __future__ import annotations

import itertools
import warnings
from collections import namedtuple
from typing import Any

import jax
import numpy as np

from ascend_jax.arch import Buffer
from ascend_jax.arrays import repeats_elements
from ascend_jax.bits import from_storage, to_storage
from ascend_jax.check import check
from ascend_jax.engine import compile_program
from ascend_jax.errors import KernelError, KernelWarning
from ascend_jax.flow.order import order
from ascend_jax.isa.program import Program
from ascend_jax.lang.after_run import after_run
from ascend_jax.lang.arguments import Arguments
from ascend_jax.lang.options import Options
from ascend_jax.lang.tracing import Trace


def _hold_to_findings(program: Program, mode: str) -> None:
    runnable = program.complete and not order(program).stuck
    if mode == "off" and runnable:
        return
    findings = [finding for finding in check(program) if finding.severity != "hint"]
    errors = [finding for finding in findings if finding.severity == "error"]
    if not runnable or (errors and mode == "error"):
        raise KernelError(errors)
    for finding in findings:
        file, line = finding.locations[0] if finding.locations else (program.name, 0)
        warnings.warn_explicit(str(finding), KernelWarning, file, line)


class Runner:
    def __init__(self, trace: Trace, arguments: Arguments, options: Options) -> None:
        program = self._program = trace.program
        _hold_to_findings(program, options.check)
        self._executable = compile_program(program)
        self._on_launch = options.observer(program) if options.observer else None
        self._guard = trace.oracle.guard()
        # The instructions can be most of a process's memory, and have served.
        program.analyses.clear()
        program.cores.clear()
        self._result: Any = namedtuple("Arrays", list(arguments.addresses), rename=True)  # type: ignore[misc]

    def valid_for(self, arguments: Arguments) -> bool:
        return self._guard is None or self._guard.holds(arguments.arrays)

    def __call__(self, arguments: Arguments) -> Any:
        if self._on_launch:
            self._on_launch()
        run, reads, writes = self._executable
        specs, arrays = self._program.arrays, arguments.arrays
        inputs = [self._input(arrays[space - Buffer.GM], space - Buffer.GM) for space in reads]
        outputs = dict(zip(writes, run(*inputs)))
        after_run(self._program, outputs.pop(Buffer.OFFSETS, None), outputs.pop(Buffer.LOG, None))
        results = {space - Buffer.GM: output for space, output in outputs.items()}
        for index, output in results.items():
            if specs[index].dtype.storage != specs[index].dtype.numpy:
                results[index] = from_storage(output, specs[index].dtype).reshape(specs[index].shape)
        updated = _update_in_place(arguments, results)
        return self._result._make(
            [
                results[index] if index in results and index not in updated else arguments.given[name]
                for name, index in arguments.addresses.items()
            ]
        )

    def _input(self, array: Any, index: int) -> Any:
        spec = self._program.arrays[index]
        if isinstance(array, jax.ShapeDtypeStruct):
            raise TypeError(f"argument {spec.name} has no data: a ShapeDtypeStruct can be traced but not launched")
        return to_storage(array, spec.dtype)


def _update_in_place(arguments: Arguments, results: dict[int, Any]) -> set[int]:
    """Copies results into the NumPy arrays that can take them, and returns which did."""
    on_host = {index: array for index, array in enumerate(arguments.arrays) if isinstance(array, np.ndarray)}
    updated = {
        index
        for index, result in results.items()
        if index in on_host and on_host[index].flags.writeable and not isinstance(result, jax.core.Tracer)
    }
    for index, other in itertools.product(results.keys() & on_host.keys(), on_host):
        if index != other and np.shares_memory(on_host[index], on_host[other]):
            names = f"{arguments.names[index]} and {arguments.names[other]}"
            raise ValueError(f"arguments {names} overlap in part, and the kernel writes the first: pass one array")
    for index in updated:
        if repeats_elements(on_host[index]):
            name = arguments.names[index]
            raise ValueError(f"the kernel writes argument {name}, whose elements share memory: pass a copy of it")
    # JAX may be reading the caller's memory without a copy, so all results must exist before that memory changes.
    if on_host:
        jax.block_until_ready([result for result in results.values() if not isinstance(result, jax.core.Tracer)])
    for index in updated:
        np.copyto(on_host[index], np.asarray(results[index]))
    return updated

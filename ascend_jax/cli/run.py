"""Runs a kernel on .npy files, and writes its results only if all went well."""

import argparse
import errno
import os
from pathlib import Path
from typing import Any

import numpy as np

from ascend_jax.arrays import as_array
from ascend_jax.cli import npy
from ascend_jax.cli.jobs import Job, add_job_arguments, load_job, split_keyword


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="[NAME=]FILE",
        help="where a result goes; repeat it for several, in order or by name. With none, the results are shown",
    )


def main(options: argparse.Namespace) -> None:
    wanted = [split_keyword(text) for text in options.output]
    _require_writable([Path(path) for _, path in wanted])
    job = load_job(options)
    results, unnamed = _results(job)
    if not wanted:
        for name in unnamed:
            print(f"{name}: {_summary(results[name])}\n{np.array2string(results[name], threshold=64)}")
        return
    chosen = dict(zip((Path(path) for _, path in wanted), _choose(wanted, results, unnamed)))
    npy.save_all(chosen)
    for path, array in chosen.items():
        print(f"{path}: {_summary(array)}")


def _summary(array: np.ndarray) -> str:
    return f"{array.dtype.name}[{','.join(map(str, array.shape))}]"


def _require_writable(paths: list[Path]) -> None:
    """Before the work, so that a mistyped folder does not cost a long run."""
    if len({path.resolve() for path in paths}) < len(paths):
        raise ValueError("two results cannot go to one file")
    for path in paths:
        if path.exists() and not path.is_file():
            raise ValueError(f"{path} is not a regular file")
        if not path.resolve().parent.is_dir():
            raise ValueError(f"{path}: there is no folder {path.parent}")
        if not os.access(path if path.exists() else path.resolve().parent, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


def _results(job: Job) -> tuple[dict[str, np.ndarray], list[str]]:
    """Every array that the job gives back, and the names of those that count as its results."""
    job = job.filled()
    returned = job.run()
    if returned is None:
        raise ValueError(f"{job.name} returned nothing")
    named: dict[Any, Any] = {"result": returned}
    if isinstance(returned, dict):
        named = returned
    elif isinstance(returned, tuple | list):
        named = dict(zip(getattr(returned, "_fields", range(len(returned))), returned))
    results = {str(name): np.asarray(as_array(value)) for name, value in named.items()}
    for name, array in results.items():
        if array.dtype.hasobject:
            raise TypeError(f"result {name} of {job.name} is not an array of numbers")
    untouched = {id(value) for value in (*job.args, *job.kwargs.values())} if job.is_jit else set()
    return results, [str(name) for name, value in named.items() if id(value) not in untouched]


def _choose(wanted: list[tuple[str | None, str]], results: dict[str, np.ndarray], unnamed: list[str]) -> list[Any]:
    names = [name for name, _ in wanted]
    left = [name for name in unnamed if name not in names]
    if None in names and names.count(None) != len(left):
        raise ValueError(
            f"the results are {', '.join(unnamed) or 'none'}: give -o for each, or choose with -o NAME=FILE"
        )
    for name in names:
        if name is not None and name not in results:
            raise ValueError(f"there is no result called {name}; there are {', '.join(results)}")
    return [results[name or left.pop(0)] for name in names]

"""Runs a convolution and a matmul on the emulated chip, and compares their results and times with jax.numpy's."""

import argparse
import time
import timeit
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import ascend_jax as asc

_TOLERANCE = 2e-3  # of the largest value; rounding a result to float16 costs a quarter of this
_ROW = "{:<38}{:>9}{:>12}{:>11}{:>11}{:>12}"


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def main(options: argparse.Namespace) -> int:
    random = np.random.default_rng(0)
    x, w, a, b = (
        jnp.asarray(random.standard_normal(shape).astype(np.float16))
        for shape in ((1, 64, 56, 56), (64, 64, 3, 3), (1024, 1024), (1024, 1024))
    )
    print(f"Emulating an Ascend {asc.current_chip().name} on the {jax.default_backend().upper()}, in float16.\n")
    print(_ROW.format("kernel", "error", "first call", "warm", "jax.numpy", "on silicon"))
    errors = (
        _compare("conv2d 3x3, 56x56, 64 to 64 channels", asc.kernels.conv2d, _convolve, x, w, padding=1),
        _compare("matmul 1024 x 1024 x 1024", asc.kernels.matmul, jnp.dot, a, b),
    )
    print("\nerror: the largest difference from jax.numpy, over the largest value. on silicon: a prediction.")
    if not all(error <= _TOLERANCE for error in errors):
        raise ValueError(f"the emulator and jax.numpy differ by more than {_TOLERANCE}")
    return 0


def _convolve(x: jax.Array, w: jax.Array, **precision: Any) -> jax.Array:
    return jax.lax.conv(x, w, (1, 1), "SAME", **precision)


def _compare(
    title: str, kernel: asc.kernels.ReadyKernel, plain: Callable[..., jax.Array], *arrays: jax.Array, **options: Any
) -> float:
    start = time.perf_counter()
    result = kernel(*arrays, **options).block_until_ready()
    first_call = time.perf_counter() - start
    reference = jax.jit(lambda *arrays: plain(*arrays, preferred_element_type=jnp.float32).astype(result.dtype))
    expected = np.asarray(reference(*arrays), np.float64)
    error = float(np.abs(np.asarray(result, np.float64) - expected).max() / np.abs(expected).max())
    times = _warm(lambda: kernel(*arrays, **options)), _warm(lambda: reference(*arrays))
    silicon = asc.estimate(kernel.trace(*arrays, **options)).microseconds
    print(_ROW.format(title, f"{error:.1e}", f"{first_call:.2f} s", *times, f"{silicon:.1f} us"), flush=True)
    return error


def _warm(call: Callable[[], jax.Array]) -> str:
    return f"{min(timeit.repeat(lambda: call().block_until_ready(), number=1, repeat=10)) * 1e3:.2f} ms"

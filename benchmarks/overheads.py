"""The costs around a kernel's own time, and the matmul beside Pallas's interpreter."""

import os
import subprocess
import sys
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import user_kernels as user
from cases import dot
from interleave import interleaved
from jax.experimental import pallas as pl

from ascend_jax import kernels

LARGE_MATMUL = """
import resource, sys, time, jax, numpy as np, ascend_jax as asc
a = jax.numpy.ones((int(sys.argv[1]),) * 2, np.float16)
lowered = jax.jit(asc.kernels.matmul).lower(a, a)
start = time.perf_counter()
compiled = lowered.compile()
seconds = time.perf_counter() - start
compiled(a, a).block_until_ready()
print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def pallas_matmul(a, b, tile=(128, 256, 64)):
    def body(a, b, c):
        @pl.when(pl.program_id(2) == 0)
        def _():
            c[...] = jnp.zeros_like(c)

        c[...] += dot(a[...], b[...])

    m, n, k = tile
    return pl.pallas_call(
        body,
        jax.ShapeDtypeStruct((len(a), b.shape[1]), np.float32),
        grid=(len(a) // m, b.shape[1] // n, len(b) // k),
        in_specs=[pl.BlockSpec((m, k), lambda i, j, s: (i, s)), pl.BlockSpec((k, n), lambda i, j, s: (s, j))],
        out_specs=pl.BlockSpec((m, n), lambda i, j, s: (i, j)),
        interpret=True,
    )(a, b)


def added_microseconds(function, *arrays):
    direct, jitted = interleaved([partial(function, *arrays), partial(jax.jit(function), *arrays)], seconds=0.5)
    return (direct - jitted) * 1e6


def calls_per_second(launch, *arguments):
    start = time.perf_counter()
    return len(launch.trace(*arguments)) / (time.perf_counter() - start)


def in_new_process(size):
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    run = subprocess.run(
        [sys.executable, "-c", LARGE_MATMUL, str(size)], capture_output=True, check=True, env=environment
    )
    return tuple(map(float, run.stdout.split()))


def table():
    yield "| overheads | measured |"
    yield "|---|--:|"
    a = jnp.asarray(np.random.default_rng(0).standard_normal((1024, 1024)), np.float16)
    times = interleaved([jax.jit(f) for f in (kernels.matmul, pallas_matmul, dot)], (a, a))
    times = ", ".join(f"{seconds * 1e3:.2f}" for seconds in times)
    yield f"| matmul 1024³: emulated, Pallas interpret mode, jax.numpy | {times} ms |"
    x = jnp.ones(4096)
    launch = added_microseconds(lambda x, y: user.masked_add_kernel[16](x, y, 4096).x, x, x)
    yield f"| a warm launch, over the same call under `jax.jit` | {launch:.0f} µs |"
    yield f"| a warm ready kernel, likewise | {added_microseconds(kernels.add, x, x):.0f} µs |"
    rate = calls_per_second(user.fractal_matmul_kernel[20], a, a, a.astype(np.float32), 1024, 1024, 1024)
    yield f"| tracing, matmul by fractals | {rate:,.0f} calls/s |"
    (small, _), (large, gigabytes) = in_new_process(1024), in_new_process(4096)
    yield f"| XLA's compile time, matmul 1024³ and 4096³ | {small:.2f} and {large:.2f} s |"
    yield f"| peak host memory, matmul 4096³ | {gigabytes:.2f} GB |"

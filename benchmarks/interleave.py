"""Timings that are fair to each side."""

import statistics
import time

import jax


def first_call(function, arrays=()):
    """Seconds to trace, check, compile and run, and the result."""
    start = time.perf_counter()
    result = jax.block_until_ready(function(*arrays))
    return time.perf_counter() - start, result


def interleaved(functions, arrays=(), seconds=1.5, rounds=5):
    """The median seconds of a call of each function. They take turns, so that a busy moment hits all alike."""
    for function in functions:
        jax.block_until_ready(function(*arrays))
    times = [[] for _ in functions]
    deadline = time.perf_counter() + seconds
    while len(times[0]) < rounds or time.perf_counter() < deadline:
        for function, own in zip(functions, times):
            start = time.perf_counter()
            jax.block_until_ready(function(*arrays))
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]

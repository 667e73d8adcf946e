"""Measures the checker: its cost beside tracing, and its verdicts beside an independent oracle.

python benchmarks/check.py [first] [speed] [mutants] [generated]
"""

import argparse
import gc
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
sys.path.remove(str(Path(__file__).resolve().parent))  # this file would hide tests/check

from check import mutants, random_programs
from check.mutants import half, single
from check.pipe_oracle import HANGS, HARMLESS, Oracle

import ascend_jax as asc


@asc.jit
def running_sum(x: asc.GlobalAddress, n: int):
    """An element at a time, in place."""
    values = asc.GlobalTensor()
    values.set_global_buffer(x + asc.get_block_idx() * n)
    for i in range(1, n):
        values.set_value(i, values.get_value(i - 1) + values.get_value(i))


@asc.jit
def columns(y: asc.GlobalAddress, n: int):
    """Every element that it stores is a byte range of its own."""
    out, ones = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 0, 8 * n)
    out.set_global_buffer(y)
    asc.duplicate(ones, 1.0, 8 * n)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    for i in range(n):
        asc.data_copy_pad(out[i:], ones, asc.DataCopyExtParams(n, 4, 0, 4 * n - 4))


def _seconds(work):
    gc.collect()  # or the previous case's garbage is charged to this one
    start = time.process_time()
    result = work()
    return result, time.process_time() - start


def _trace_and_check(trace):
    program, tracing = _seconds(trace)
    findings, checking = _seconds(lambda: asc.check(program))
    assert not findings, findings
    return len(program), tracing, checking


def speed(options):
    kernels = asc.kernels
    cases = {
        **{f"matmul {n}^3": lambda n=n: kernels.matmul.trace(half(n, n), half(n, n)) for n in (1024, 2048, 4096)},
        "matmul 1000^3": lambda: kernels.matmul.trace(half(1000, 1000), half(1000, 1000)),
        "attention 8 x 4096 x 128": lambda: kernels.attention.trace(*[half(1, 8, 4096, 128)] * 3),
        "conv2d 8 x 64 x 56 x 56": lambda: kernels.conv2d.trace(half(8, 64, 56, 56), half(64, 64, 3, 3), padding=1),
        "softmax 16384 x 1024": lambda: kernels.softmax.trace(single(16384, 1024)),
        "add 2^24, tiles of 1024": lambda: kernels.add.trace(half(1 << 24), half(1 << 24), tile=1024),
        "scalar loop, 48 x 1024": lambda: running_sum[48].trace(single(48 * 1024), 1024),
        "1024 x 1024 stored by columns": lambda: columns[1].trace(single(1024, 1024), 1024),
    }
    print("| Kernel | Instructions | Trace, ms | Check, ms | Check, µs an instruction |")
    print("|---|---:|---:|---:|---:|")
    for name, trace in cases.items():
        count, tracing, checking = map(min, zip(*(_trace_and_check(trace) for _ in range(3))))
        print(f"| {name} | {count:,} | {tracing * 1e3:.0f} | {checking * 1e3:.0f} | {checking / count * 1e6:.1f} |")


def first_call(options):
    """It comes first, so that nothing is cached."""
    a = np.ones((1024, 1024), np.float16)
    start = time.perf_counter()
    asc.kernels.matmul(a, a).block_until_ready()
    print(f"first call of the 1024^3 matmul, traced, checked and compiled: {time.perf_counter() - start:.2f} s")


def mutation(options):
    total = Counter()
    for name in options.kernels or mutants.CALLS:
        counts = Counter()
        for program in mutants.programs(name):
            oracle = Oracle(program, mutants.random_arrays(program))
            assert not asc.check(program) and oracle.verdict(program) == HARMLESS, name
            counts.update((mutants.is_reported(m), oracle.verdict(m, thorough=True)) for m in mutants.mutants(program))
        print(f"{name}: {_tally(counts)}", flush=True)
        total += counts
    print(f"all {total.total()} mutants: {_tally(total)}")
    return any(reported == (verdict == HARMLESS) for reported, verdict in total)


def generated(options):
    counts, wrong, oracle = Counter(), [], None
    for seed in range(options.seeds):
        program = random_programs.random_program(seed)
        oracle = oracle or Oracle(program, random_programs.ARRAYS)
        verdict, reported = oracle.verdict(program, thorough=True), mutants.is_reported(program)
        deadlock = any(finding.kind == "deadlock" for finding in asc.check(program))
        counts[reported, verdict] += 1
        if reported == (verdict == HARMLESS) or deadlock != (verdict == HANGS):
            wrong.append(seed)
    print(f"{options.seeds} generated programs: {_tally(counts)}; seeds that disagree: {wrong}")
    return wrong


def _tally(counts):
    return "; ".join(f"{n} {'reported' if key[0] else 'clean'}, {key[1]}" for key, n in sorted(counts.items()))


if __name__ == "__main__":
    parts = {"first": first_call, "speed": speed, "mutants": mutation, "generated": generated}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--kernels", nargs="*", choices=mutants.CALLS, help="the ready kernels to mutate")
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--target", default="a2")
    options = parser.parse_args()
    with asc.target(options.target):
        disagreements = [parts[part](options) for part in options.parts or parts]
    sys.exit(any(disagreements))

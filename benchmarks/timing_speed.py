"""Times tracing, estimating and tuning a float16 matmul, in CPU seconds."""

import resource
import time

import jax

import ascend_jax as asc


def matrix(size: int) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((size, size), "float16")


def main() -> None:
    for size in (1024, 6144):
        start = time.process_time()
        program = asc.kernels.matmul.trace(matrix(size), matrix(size))
        traced = time.process_time()
        asc.estimate(program)
        estimated = time.process_time()
        print(f"{size}^3, {len(program):,} instr.: trace {traced - start:.2f} s, estimate {estimated - traced:.2f} s")
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB")
    del program
    start = time.process_time()
    ranking = asc.tune(asc.kernels.matmul, matrix(2048), matrix(2048))
    print(f"{ranking}\ntuning 2048^3: {time.process_time() - start:.1f} s")


if __name__ == "__main__":
    main()

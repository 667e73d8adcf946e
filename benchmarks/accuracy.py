"""Measures the error of the inexact operations, and checks that XLA changes no bits, on JAX's default backend.

Run it from a checkout with the `test` extra installed: python benchmarks/accuracy.py
"""

import argparse
import sys
from pathlib import Path

import jax
import pytest

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from numerics.reference import BOUNDED, FLOATS, worst_ulp  # noqa: E402

LIMIT_ULP = 2
BATCH = 1 << 20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=16, help=f"batches of {BATCH:,} samples for each figure")
    seeds = range(parser.parse_args().batches)

    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}: largest error in ulp (0.5 is correctly rounded)\n")
    print("| Function | " + " | ".join(map(str, FLOATS)) + " |\n" + "|---" * (len(FLOATS) + 1) + "|")
    worst = 0.0
    for name in BOUNDED:
        errors = [max(worst_ulp(name, dtype, BATCH, seed) for seed in seeds) for dtype in FLOATS]
        print(f"| {name} | " + " | ".join(f"{error:.3f}" for error in errors) + " |", flush=True)
        worst = max(worst, *errors)

    print("\nXLA's traps:")
    failed = pytest.main(["-v", "--no-header", "--tb=short", str(TESTS / "numerics" / "test_traps.py")])
    return int(failed or worst > LIMIT_ULP)


if __name__ == "__main__":
    sys.exit(main())

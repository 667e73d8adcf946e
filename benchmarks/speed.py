"""Times emulated kernels beside the same maths in jitted `jax.numpy`, and prints Markdown tables.

    python benchmarks/speed.py [GROUP ...] [--match REGEX] [--write]

`--write` puts the tables into docs/speed.md, under the heading of the backend that JAX is using.
"""

import argparse
import itertools
import re
import statistics
from pathlib import Path

import jax
import numpy as np
import overheads
from cases import GROUPS, make_arrays
from interleave import first_call, interleaved

PAGE = Path(__file__).resolve().parents[1] / "docs" / "speed.md"


def measure(name, case):
    arrays = make_arrays(case)
    emulated, plain = jax.jit(case.emulated), jax.jit(case.plain)
    seconds, result = first_call(emulated, arrays)
    result, expected = (np.asarray(x, np.float64) for x in (result, plain(*arrays)))
    error = np.abs(result - expected).max() / np.abs(expected).max()
    if not error <= case.tolerance:
        raise SystemExit(f"{name}: the result is off by {error:.1e} of the largest value")
    ours, theirs = interleaved([emulated, plain], arrays)
    return f"| {name} | {ours * 1e3:.3f} | {theirs * 1e3:.3f} | {ours / theirs:.2f} | {seconds:.2f} |", ours / theirs


def table(group, pattern):
    yield f"| {group} | emulated, ms | jax.numpy, ms | ratio | first call, s |"
    yield "|---|--:|--:|--:|--:|"
    ratios = []
    for name, case in GROUPS[group]().items():
        if re.search(pattern, name):
            row, ratio = measure(name, case)
            ratios.append(ratio)
            yield row
    if ratios:
        yield f"| **geometric mean** | | | **{statistics.geometric_mean(ratios):.2f}** | |"


def main():
    backend = jax.default_backend()
    default = [group for group in GROUPS if backend != "cpu" or not group.startswith("gpu")] + ["overheads"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("groups", nargs="*", default=default, metavar="GROUP", help=", ".join([*GROUPS, "overheads"]))
    parser.add_argument("--match", default="", help="only the rows whose name matches")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    lines = [f"jax {jax.__version__} on {jax.devices()[0].device_kind}.", ""]
    print(lines[0], end="\n\n")
    for group in options.groups:
        rows = overheads.table() if group == "overheads" else table(group, options.match)
        for line in itertools.chain(rows, [""]):
            print(line, flush=True)
            lines.append(line)
    if options.write:
        begin, end = f"<!-- {backend} -->\n", f"<!-- /{backend} -->"
        before, rest = PAGE.read_text().split(begin)
        PAGE.write_text(before + begin + "\n".join(lines) + end + rest.split(end)[1])


if __name__ == "__main__":
    main()

"""Times emulated kernels beside the same maths in jitted `jax.numpy`, and prints Markdown tables.

    python benchmarks/speed.py [TABLE ...] [--match REGEX] [--write]

By default it measures the tables that docs/speed.md has for the backend that JAX is using. `--write` puts them there.
"""

import argparse
import itertools
import re
import statistics
from functools import partial
from pathlib import Path

import instructions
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


def resnet_table(pattern):
    import resnet_layers  # only this table needs the `models` extra, and a download

    return resnet_layers.table()


TABLES = {
    **{group: partial(table, group) for group in GROUPS},
    "overheads": lambda pattern: overheads.table(),
    "instructions": instructions.table,
    "resnet": resnet_table,
}


def main():
    backend, page = jax.default_backend(), PAGE.read_text()
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    in_page = re.findall(rf"<!-- {backend} (\S+) -->", page)
    parser.add_argument("tables", nargs="*", default=in_page, metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--match", default="", help="only the rows whose name matches")
    parser.add_argument("--write", action="store_true")
    options = parser.parse_args()
    for name in options.tables:
        lines = []
        machine = f"jax {jax.__version__} on {jax.devices()[0].device_kind}."
        for line in itertools.chain(TABLES[name](options.match), ["", machine, ""]):
            print(line, flush=True)
            lines.append(line)
        if options.write:
            before, begin, rest = page.partition(f"<!-- {backend} {name} -->\n")
            page = before + begin + "\n".join(lines) + rest[rest.index("<!-- end -->") :]
            PAGE.write_text(page)


if __name__ == "__main__":
    main()

"""Rebuilds published measurements as kernels, and prints the predicted time against the measured one."""

import argparse
import json
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path

from silicon_rows import Row, measured_microseconds, rebuild


def predict(row: Row) -> float | None:
    try:
        return rebuild(row).microseconds()
    except Exception as error:  # one row that cannot be built must not cost the others
        print(f"{row['id']}: not rebuilt: {error!r}", file=sys.stderr)
        return None


def summarise(rows: Sequence[Row], errors: dict[str, float]) -> None:
    groups: dict[str, list[float]] = {}
    for row in rows:
        if row["id"] in errors:
            quality = "partly" if row.get("description_quality") == "partial" else "fully"
            groups.setdefault(f"{row.get('arch')}, {quality} described", []).append(abs(errors[row["id"]]))
    for name, sizes in sorted(groups.items()):
        print(
            f"{name}: {len(sizes)} rows, median error {statistics.median(sizes):.1%}, "
            f"{sum(size <= 0.2 for size in sizes)} within 20%, worst {max(sizes):.1%}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=Path, help="a JSON list of rows; docs/timing.md describes them")
    parser.add_argument("--json", action="store_true", help="print only {id: microseconds or null}")
    options = parser.parse_args()
    rows = json.loads(options.rows.read_text(encoding="utf-8"))
    if options.json:
        print(json.dumps({row["id"]: predict(row) for row in rows}, indent=1))
        return
    errors = {}
    print(f"{'row':52}{'measured us':>14}{'predicted us':>14}{'error':>9}")
    for row in rows:
        measured, predicted = measured_microseconds(row), predict(row)
        cells = "".join(f"{time:14.1f}" if time else f"{'-':>14}" for time in (measured, predicted))
        if measured and predicted:
            errors[row["id"]] = predicted / measured - 1
            cells += f"{errors[row['id']]:+9.1%}"
        print(f"{row['id']:52}{cells}", flush=True)
    summarise(rows, errors)


if __name__ == "__main__":
    main()

"""Predicts a kernel's time on silicon, and says what bounds it. Shapes are enough: 'float16[1024,1024]'."""

import argparse
from pathlib import Path

from ascend_jax.cli.jobs import add_job_arguments, load_job
from ascend_jax.timing import estimate


def configure(parser: argparse.ArgumentParser) -> None:
    add_job_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="save the timeline: .json is a trace for Perfetto, .png and .svg are pictures; may be repeated",
    )
    parser.add_argument("--buffer-map", type=Path, metavar="FILE", help="save a .png or .svg of the on-chip buffers")
    parser.add_argument("--warm-l2", action="store_true", help="start with the arrays in L2, if they fit")
    parser.add_argument("--lines", type=int, default=5, help="how many source lines to list (5)")


def main(options: argparse.Namespace) -> None:
    timelines = [estimate(program, warm_l2=options.warm_l2) for program in load_job(options).programs()]
    for number, timeline in enumerate(timelines, 1):
        print(timeline.report(options.lines))
        files = [(timeline.save, path) for path in options.output] + [(timeline.save_buffer_map, options.buffer_map)]
        for save, path in files:
            if path:
                numbered = path.with_stem(f"{path.stem}-{number}") if len(timelines) > 1 else path
                save(numbered)
                print(f"wrote {numbered}")
    if len(timelines) != 1:
        print(f"{len(timelines)} launches: {sum(timeline.microseconds for timeline in timelines):.2f} us")

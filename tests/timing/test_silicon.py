"""The benchmark's kernels are real, and the model stays near the published times."""

import json
import re
import statistics
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

from ascend_jax.lang.jit import Launch

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))
import silicon
from silicon_rows import measured_microseconds, product, rebuild, rows
from silicon_rows.convolution import axes_of

MATMUL = {
    "op": "C = A @ B",
    "dtypes": {"a": "float16", "b": "float16", "accumulator": "float32", "c": "float32"},
    "m": 96,
    "n": 80,
    "k": 192,
    "layout": "A stored [m,k], B stored [n,k]",
    "core_block_m_n": [96, 48],
    "base_m_n_k": [32, 32, 32],
    "base_k_steps_per_l1_load": {"a": 2, "b": 1},
}
CONVOLUTION = MATMUL | {
    "op": "convolution, 3x3 filter, stride 1, dilation 1, padding 1",
    "x_shape_nc1hwc0": [2, 2, 6, 8, 16],
    "w_shape_fractal_z": [18, 2, 16, 16],
    "n": 32,
    "k": 288,
    "core_block_m_n": [48, 32],
    "base_m_n_k": [32, 32, 48],
    "base_k_steps_per_l1_load": {"a": 3, "b": 3},
}


def row_of(kernel, arch="a2a3", **cores):
    return {"id": "row", "arch": arch, "cores_used": cores or {"cube": 2}, "kernel": kernel}


def run(row, monkeypatch):
    """Launches the row's kernel, checked, on small integers."""
    rng, trace, results = np.random.default_rng(0), Launch.trace, []

    def launch(self, *shapes, **options):
        results.extend(rng.integers(-2, 3, shape.shape).astype(shape.dtype) for shape in shapes)
        self(*results, **options)
        return trace(self, *shapes, **options)

    monkeypatch.setattr(Launch, "trace", launch)
    monkeypatch.setattr(product, "replayed", lambda function: function)
    rebuild(row)
    return [result.astype(np.float32).ravel() for result in results]


@pytest.mark.parametrize(
    ("arch", "b_layout", "unit_flag"), [("a2a3", "[n,k]", True), ("a2a3", "[k,n]", False), ("a5", "[k,n]", True)]
)
def test_a_matmul_row_multiplies(arch, b_layout, unit_flag, monkeypatch):
    fields = MATMUL | {"layout": f"A stored [m,k], B stored {b_layout}", "unit_flag": unit_flag}
    a, b, c, *_ = run(row_of(fields, arch), monkeypatch)
    b = b[: 192 * 80].reshape(192, 80) if b_layout == "[k,n]" else b[: 192 * 80].reshape(80, 192).T
    np.testing.assert_array_equal(c.reshape(96, 80), a.reshape(96, 192) @ b)


def test_a_convolution_row_convolves(monkeypatch):
    x, w, y = run(row_of(CONVOLUTION), monkeypatch)
    x = x.reshape(2, 2, 6, 8, 16).transpose(0, 1, 4, 2, 3).reshape(2, 32, 6, 8)
    w = w.reshape(2, 3, 3, 32, 16).transpose(3, 0, 4, 1, 2).reshape(32, 32, 3, 3)
    y = y.reshape(2, 2, 6, 8, 16).transpose(0, 1, 4, 2, 3).reshape(2, 32, 6, 8)
    np.testing.assert_array_equal(y, jax.lax.conv(x, w, (1, 1), "SAME"))


@pytest.mark.parametrize("fields", [MATMUL, CONVOLUTION])
def test_a_replayed_tile_is_what_tracing_gives(fields, monkeypatch):
    def instructions():
        [(_, program)] = rebuild(row_of(fields)).terms
        return [(op, [place[:2] for place in places]) for core in program.cores for op, places, _ in core.instructions]

    replayed = instructions()
    monkeypatch.setattr(product, "replayed", lambda function: function)
    assert replayed == instructions()


def test_a_sampled_loop_extrapolates_to_the_whole(monkeypatch):
    row = row_of({"op": "z = x + y", "dtype": "float16", "shape": [300, 1024], "chunk_elements": 1024}, vector=1)
    whole = rebuild(row).microseconds()
    monkeypatch.setattr(rows, "SAMPLE", 300)
    assert len(rebuild(row).terms) == 2
    assert rebuild(row).microseconds() == pytest.approx(whole, rel=1e-3)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("conv2d, filter 3 x 3, stride 2, dilation 1, padding 1 on every side", (2, 1, 1)),
        ("stride (2, 2), pad [1, 1, 1, 1], 3x3 kernel", (2, 1, 1)),
        ("3x3 convolution, stride and dilation of 2, no padding", (2, 2, 0)),
        ("stride=1x1, dilation=2x2, padding=2, 3x3 filter", (1, 2, 2)),
    ],
)
def test_a_convolutions_text_is_read_in_any_wording(text, expected):
    for axis in axes_of(CONVOLUTION | {"op": text, "m": None}):
        assert (axis.taps, axis.stride, axis.dilation, axis.before, axis.after) == (3, *expected, expected[-1])


def test_json_output_needs_no_measurement_and_survives_a_strange_row(tmp_path, monkeypatch, capsys):
    (tmp_path / "rows.json").write_text(json.dumps([row_of({"op": "FFT"}) | {"id": "strange"}, row_of(MATMUL)]))
    monkeypatch.setattr(sys, "argv", ["silicon.py", str(tmp_path / "rows.json"), "--json"])
    silicon.main()
    assert json.loads(capsys.readouterr().out) == {"strange": None, "row": rebuild(row_of(MATMUL)).microseconds()}


def test_the_quick_published_rows_are_predicted(cases):
    published = json.loads((cases / "silicon_timings.json").read_text())
    quick = [r for r in published if r["arch"] == "a2a3" and re.match("load|ub_|gemm|vector_add.*(bu|by)", r["id"])]
    errors = [abs(rebuild(row).microseconds() / measured_microseconds(row) - 1) for row in quick]
    assert statistics.median(errors) < 0.05 and max(errors) < 0.2

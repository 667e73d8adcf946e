"""Reductions skip the padding at the ends of their rows."""

import numpy as np
import pytest
from generated.harness import assert_engine_matches_machine, on_engine
from numerics.reference import adjacent_tree, assert_same_bits
from shorthand import gm

import ascend_jax as asc
from ascend_jax.engine import Tuning
from ascend_jax.engine.plan import make_plan

ROWS, LANES = 250, 64
TAILS = [], [asc.ReduceOrder.ORDER_ONLY_VALUE]


@asc.jit
def reduce_rows(x, y, kind: asc.ConstExpr, mask: asc.ConstExpr, filler: asc.ConstExpr = None):
    """With a filler, the lanes outside the mask hold it, and take part."""
    data, rows, result = (asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 65536 * i) for i in range(3))
    first = asc.get_block_idx() * ROWS
    asc.data_copy(data, gm(x + first * LANES), ROWS * LANES)
    if filler is not None:
        asc.duplicate(rows, filler, ROWS * LANES)
        asc.copy(rows, data, mask, ROWS, asc.CopyRepeatParams(1, 1, 8, 8))
        data, mask = rows, LANES
    getattr(asc, f"whole_reduce_{kind}")(result, data, mask, ROWS, 1, 1, 8, *TAILS[kind != "sum"])
    asc.data_copy_pad(gm(y + first), result, asc.DataCopyExtParams(1, 4 * ROWS, 0, 0, 0))


def case(blocks, *options):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((blocks * ROWS, LANES), np.float32)
    x[0], x[1], x[2] = -0.0, -np.inf, np.inf
    arrays = [x, np.zeros(len(x), np.float32)]
    program = reduce_rows[blocks].trace(*arrays, *options)
    (step,) = (step for step in make_plan(program, 1 << 30).steps().values() if step.compute)
    return program, arrays, step.operands[0].shape[1]


@pytest.mark.parametrize("kind", ["sum", "max", "min"])
@pytest.mark.parametrize("lanes", [3, 18, 29, 48])
def test_only_the_enabled_lanes_are_reduced(kind, lanes):
    program, arrays, reduced = case(1, kind, lanes)
    assert reduced == lanes
    assert_engine_matches_machine(program, arrays)


@pytest.mark.parametrize(
    "kind, mask, filler, expected",
    [
        ("sum", 20, 0.0, 20),
        ("sum", 20, -0.0, 64),
        ("sum", 20, 1.0, 64),
        ("max", 20, -np.inf, 20),
        ("max", 20, 0.0, 64),
        ("min", 20, -np.inf, 64),
        ("sum", (0xFF0FF, 0), None, 32),  # a hole
        ("sum", (0xFFF00, 0), None, 32),  # the padding comes first
    ],
)
def test_only_neutral_lanes_at_the_end_are_skipped(kind, mask, filler, expected):
    program, arrays, reduced = case(1, kind, mask, filler)
    assert reduced == expected
    assert_engine_matches_machine(program, arrays)


@pytest.mark.parametrize("lanes", [7, 18, 25, 56])
@pytest.mark.parametrize("scale", [1, 1e-38])
def test_many_ragged_sums_keep_the_order_of_the_tree(lanes, scale):
    program, (x, y), _ = case(12, "sum", lanes)
    x *= np.float32(scale)
    _, sums = on_engine(program, [x, y], Tuning(1 << 30, 32, 0))
    assert_same_bits(sums.view(np.float32), adjacent_tree(np.where(np.arange(LANES) < lanes, x, 0)))

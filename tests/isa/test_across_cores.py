"""Copies between the cube core and the vector cores of a block."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from shorthand import fence, gm

import ascend_jax as asc

P, E, PIPE = asc.TPosition, asc.HardEvent, asc.PipeID
SIDE, BLOCKS = 32, 2
SIZE, HALF = SIDE * SIDE, SIDE * SIDE // 2
X, W = np.random.default_rng(0).integers(-3, 4, (2, BLOCKS, SIDE, SIDE)).astype(np.float16)
Y = np.zeros((BLOCKS, SIDE, SIDE), np.float32)


def to_nz(rows):
    return asc.Nd2NzParams(1, rows, SIDE, 0, SIDE, SIDE, 1, 0)


def locals_():
    places = (P.A1, 0), (P.B1, 2048), (P.A2, 0), (P.B2, 0), (P.VECIN, 0)
    halves = [asc.LocalTensor(asc.float16, position, address, SIZE) for position, address in places]
    return *halves, *(asc.LocalTensor(asc.float32, position, 4096, SIZE) for position in (P.CO1, P.VECOUT))


@asc.jit
def fused(x, w, y, split: asc.ConstExpr[str], flaw: asc.ConstExpr[str]):
    """y = |2x @ w.T|: the vector cores double half of x each, and take half of the product each."""
    a1, b1, a2, b2, staged, product, result = locals_()
    if asc.ascend_is_aiv():
        half, start = asc.get_sub_block_idx(), asc.get_block_idx() // 2 * SIZE
        asc.data_copy(staged, gm(x)[start + half * HALF :], HALF)
        fence(E.MTE2_V)
        asc.muls(staged, staged, 2.0, HALF)
        fence(E.V_MTE3)
        if flaw != "one half missing" or half == 0:
            asc.data_copy(a1[0 if flaw == "same rows" else half * 256 :], staged, to_nz(16))
        asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE2 if flaw == "early L1" else PIPE.PIPE_MTE3)
        asc.cross_core_wait_flag(1, 2, PIPE.PIPE_V)
        asc.abs(result, result, HALF)
        fence(E.V_MTE3)
        if split == "columns":
            asc.data_copy(gm(y)[start + half * 16 :], result, asc.DataCopyParams(SIDE, 2, 0, 2))
        else:
            asc.data_copy(gm(y)[start + half * HALF :], result, HALF)
    if asc.ascend_is_aic():
        asc.data_copy(b1, gm(w)[asc.get_block_idx() * SIZE :], to_nz(SIDE))
        fence(E.MTE2_MTE1)
        asc.cross_core_wait_flag(0, 2, PIPE.PIPE_MTE1)
        for l0, l1 in (a2, a1), (b2, b1):
            asc.load_data(l0, l1, asc.LoadData2DParamsV2(m_step=2, k_step=2, src_stride=2, dst_stride=2))
        fence(E.MTE1_M)
        asc.mmad(product, a2, b2, asc.MmadParams(m=SIDE, n=SIDE, k=SIDE))
        fence(E.M_FIX)
        if split == "by hand":
            for half in range(2):
                params = asc.FixpipeParamsArch3510(SIDE, 16, SIDE, SIDE, sub_block_id=half)
                asc.fixpipe(result, product[half * 256 :], params)
        else:
            mode, pitch = (1, SIDE) if split == "rows" else (2, 16)
            asc.fixpipe(result, product, asc.FixpipeParamsArch3510(SIDE, SIDE, SIDE, pitch, dual_dst_ctl=mode))
        asc.cross_core_set_flag(1, 2, PIPE.PIPE_M if flaw == "early UB" else PIPE.PIPE_FIX)


def plain(x, w):
    return jnp.abs(jnp.einsum("bmk,bnk->bmn", 2 * x.astype(jnp.float32), w.astype(jnp.float32)))


def traced(split="rows", flaw=""):
    with asc.target("a5"):
        return fused[BLOCKS].trace(X, W, Y, split, flaw)


@pytest.mark.parametrize("split", ["rows", "columns", "by hand"])
def test_data_crosses_both_ways(split):
    assert asc.check(traced(split)) == []
    with asc.target("a5"):
        np.testing.assert_array_equal(fused[BLOCKS](X, W, Y.copy(), split, "").y, plain(X, W))


def test_gradients_cross_too():
    with asc.target("a5"):
        ours = jax.grad(lambda x: (fused[BLOCKS](x, W, jnp.asarray(Y), "columns", "").y ** 2).sum())(jnp.asarray(X))
    np.testing.assert_array_equal(ours, jax.grad(lambda x: (plain(x, W) ** 2).sum())(jnp.asarray(X)))


@pytest.mark.parametrize(
    ("flaw", "kind", "words", "count"),
    [
        ("early L1", "race", "of L1", 4),
        ("same rows", "race", "its own bytes, or order", 2),
        ("early UB", "race", "of UB", 4),
        ("one half missing", "uninitialised", "of L1", 2),
    ],
)
def test_the_checker_follows_the_memory(flaw, kind, words, count):
    first = asc.check(traced(flaw=flaw))[0]
    assert (first.kind, first.severity, first.count) == (kind, "error", count)
    assert words in first.message


def test_debugger_and_timing():
    program = traced()
    debugger = asc.debug.Debugger(program, X, W, Y).run_to(name="mmad", core=1)
    np.testing.assert_array_equal(debugger.operands()[0].squeeze(), 2 * X[1])
    np.testing.assert_array_equal(debugger.finish().arrays["y"], plain(X, W))
    assert "vector core 1.1" in str(asc.debug.explain(program, "y", (1, 31, 0)))
    moved = asc.estimate(program).bytes
    assert (moved["UB->L1"], moved["L0C->UB"]) == (X.nbytes, Y.nbytes)


@asc.jit
def through_l1(x, y):
    """On A2: each vector core hands a row to the cube core, which stores both. The copy waits for V by itself."""
    l1, _, _, _, staged, _, _ = locals_()
    if asc.ascend_is_aiv():
        row = asc.get_sub_block_idx() * SIDE
        asc.data_copy(staged, gm(x)[row:], SIDE)
        fence(E.MTE2_V)
        asc.abs(staged, staged, SIDE)
        asc.data_copy(l1[row:], staged, SIDE)
        asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE3)
    if asc.ascend_is_aic():
        asc.cross_core_wait_flag(0)
        asc.data_copy(gm(y), l1, 2 * SIDE)


def test_ub_to_l1_on_a2():
    np.testing.assert_array_equal(through_l1[1](X[0, :2], np.zeros((2, SIDE), np.float16)).y, abs(X[0, :2]))


def from_l1(x, y):
    """The vector cores get the rows swapped, and one of them branches on what it got."""
    l1, _, _, _, staged, _, _ = locals_()
    if asc.ascend_is_aic():
        asc.data_copy(l1, gm(x), 2 * SIDE)
        fence(E.MTE2_MTE1)
        for half in range(2):
            asc.data_copy_l1_to_ub(staged, l1[half * SIDE :], SIDE, sub_block_id=1 - half)
        asc.cross_core_set_flag(0, 2, PIPE.PIPE_MTE1)
    if asc.ascend_is_aiv():
        asc.cross_core_wait_flag(0)
        if staged.get_value(0) >= 0:
            asc.data_copy(gm(y)[asc.get_sub_block_idx() * SIDE :], staged, SIDE)


def test_l1_to_either_ub():
    x = np.arange(2 * SIDE, dtype=np.float16).reshape(2, SIDE)
    with asc.target("a5"):
        np.testing.assert_array_equal(asc.jit(from_l1)[1](x, np.zeros_like(x)).y, x[::-1])
        with pytest.raises(asc.KernelError, match="two vector cores, not a MIX_AIC_1_1"):
            asc.jit(from_l1, kernel_type=asc.KernelType.MIX_AIC_1_1)[1](x, np.zeros_like(x))
    with pytest.raises(asc.KernelError, match="second vector core"):
        asc.execute(from_l1, asc.CoreState.create("a5"), x, x)

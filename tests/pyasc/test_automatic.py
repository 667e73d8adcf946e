"""`LocalTensorAuto` and `insert_sync`."""

import numpy as np
import pytest
from shorthand import gm

import ascend_jax as asc


@asc.jit
def centred_squares(x: asc.GlobalAddress, y: asc.GlobalAddress, size: int, tiles: int):
    for tile in range(tiles):
        values = asc.LocalTensorAuto(x.dtype, size)
        squares = asc.LocalTensorAuto(x.dtype, (2, size // 2))
        asc.data_copy(values, gm(x)[tile * size :], size)
        asc.adds(values, values, -values.get_value(0), size)
        asc.mul(squares, values, values, size)
        asc.data_copy(gm(y)[tile * size :], squares, size)


@pytest.mark.parametrize("auto_sync", [True, False])
def test_a_loop_reuses_its_tensors_and_is_free_of_races(auto_sync):
    size = 20 * 1024  # two fit in UB, and three do not
    x = np.random.default_rng(0).standard_normal((3, size), np.float32)
    assert asc.check(centred_squares[1].trace(x, x.copy(), size, 3, auto_sync=auto_sync)) == []
    y = centred_squares[1](x, np.zeros_like(x), size, 3, auto_sync=auto_sync).y
    np.testing.assert_array_equal(y, (x - x[:, :1]) ** 2)


def test_without_insert_sync_it_races():
    x = np.zeros(128, np.float32)
    findings = asc.check(centred_squares[1].trace(x, x.copy(), 64, 2, insert_sync=False))
    assert {finding.kind for finding in findings} == {"race"}


def test_tensors_that_are_still_in_use_are_kept_apart():
    addresses = []

    @asc.jit
    def kernel():
        views = [asc.LocalTensorAuto(asc.float32, 64)[8:] for _ in range(3)]
        pipe, buffer = asc.TPipe(), asc.TBuf()
        pipe.init_buffer(buffer, 256)
        addresses.extend(tensor.get_phy_addr() for tensor in [*views, buffer.get(asc.float32)])

    kernel[1].trace()
    assert addresses == [32, 288, 544, 768]


def test_too_much_is_a_fault():
    x = np.zeros(8, np.float32)
    assert [finding.kind for finding in centred_squares[1].trace(x, x, 30 * 1024, 1).findings] == ["capacity"]


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_are_synchronised(seed):
    @asc.jit(insert_sync=True, auto_sync=bool(seed % 2))
    def kernel(x: asc.GlobalAddress):
        rng, far = np.random.default_rng(seed), gm(x)
        ub = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 256)
        asc.data_copy(ub, far, 256)
        steps = [
            lambda a, b: asc.data_copy(ub[a:], far[b:], 64),
            lambda a, b: asc.data_copy(far[a:], ub[b:], 64),
            lambda a, b: asc.adds(ub[a:], ub[b:], 1.0, 64),
            lambda a, b: ub.set_value(a, ub.get_value(b)),
            lambda a, b: asc.wait_flag(asc.HardEvent.V_MTE3, 0),  # the kernel's own flags are dropped
        ]
        for step, a, b in rng.integers(0, (len(steps), 4, 4), (60, 3)).tolist():
            steps[step](64 * a, 64 * b)

    assert asc.check(kernel[1].trace(np.zeros(256, np.float32))) == []

"""What a newcomer may pass, or get wrong."""

import collections
import functools
import math
import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lang.helpers import kinds, through_ub
from shorthand import gm

import ascend_jax as asc

X = np.arange(64, dtype=np.float32)


def launch(change):
    """Runs `change(local)` on a copy of X in UB."""
    return asc.jit(lambda x: through_ub(x, x, 64, change))[1](X.copy()).x


@asc.jit
def double(x, y):
    through_ub(y, x, 64, lambda local: asc.muls(local, local, 2, 64))


def test_a_numpy_input_may_change_once_the_launch_has_returned():
    tile, tiles = 32768, 64

    @asc.jit
    def exp(x, y):
        for start in range(0, tiles * tile, tile):
            through_ub(y + start, x + start, tile, lambda local: asc.exp(local, local, tile))

    memory, out = np.zeros(tiles * tile + 16, np.float32), jnp.zeros(tiles * tile)
    x = memory[-memory.ctypes.data % 64 // 4 :][: out.size]  # aligned, so that JAX reads it in place
    for _ in range(4):
        x[:] = 0
        result = exp[1](x, out).y
        x[::-1] = 1
        assert (np.asarray(result) == 1).all()


def test_an_array_and_its_reshape_are_one_array():
    x = X.copy()
    double[1](x.reshape(8, 8), x)
    np.testing.assert_array_equal(x, 2 * X)


def test_a_broadcast_view_is_refused_as_an_output():
    row = np.zeros(8, np.float32)
    with pytest.raises(ValueError, match="argument y, whose elements share memory"):
        double[1](X, np.lib.stride_tricks.as_strided(row, (8, 8), (0, 4)))
    assert not row.any()


def test_a_kernel_may_take_any_number_of_arguments():
    @asc.jit
    def kernel(*arrays: asc.GlobalAddress, **factors):
        factor = factors.get("up", 1) - factors.get("down", 0)
        through_ub(arrays[-1], arrays[0], 64, lambda local: asc.muls(local, local, factor, 64))

    np.testing.assert_array_equal(kernel[1](X, X.copy(), up=3).arrays_1, 3 * X)
    np.testing.assert_array_equal(kernel[1](X, X.copy(), down=3).arrays_1, -2 * X)


def test_methods_partials_and_containers_are_seen_to_change():
    class Scaler:
        def __init__(self):
            self.factors, self.names = collections.deque([1]), collections.ChainMap({"factor": 1})

        def run(self, x):
            factor = self.factors[0] * self.names["factor"]
            through_ub(x, x, 64, lambda local: asc.muls(local, local, factor, 64))

    scaler = Scaler()
    for kernel in asc.jit(scaler.run), asc.jit(functools.partial(Scaler.run, scaler)):
        for first, second in (1, 1), (2, 1), (2, 3):
            scaler.factors[0], scaler.names["factor"] = first, second
            assert kernel[1](X.copy()).x[1] == first * second


def test_the_environment_is_seen_to_change(monkeypatch):
    kernel = asc.jit(lambda x: through_ub(x, x, 64, lambda t: asc.muls(t, t, int(os.environ["FACTOR"]), 64)))
    for factor in 2, 3:
        monkeypatch.setenv("FACTOR", str(factor))
        assert kernel[1](X.copy()).x[1] == factor


@pytest.mark.parametrize("row", [np.int32(2**26), np.int64(2**58), np.uint8(4)])
def test_an_offset_that_wraps_into_the_array_is_an_error(row):
    kernel = asc.jit(lambda table, rows, out: through_ub(out, table + gm(rows).get_value(0) * 64, 64))
    with pytest.raises(asc.KernelError) as error:
        kernel[1](np.zeros((8, 64), np.float32), np.array([row]), X.copy())
    assert kinds(error) == ["bounds"]


def test_numpy_values_stand_for_numbers_and_types():
    def change(local):
        asc.adds(local, local, jnp.float32(1), 64, 1, asc.UnaryRepeatParams(np.array(1)))
        local.set_value(0, local.get_value(5).cast(np.int32).cast("float32"))

    np.testing.assert_array_equal(launch(change), [6, *X[1:] + 1])


def test_padding_parameters_may_leave_out_the_type():
    assert asc.DataCopyPadExtParams(True, 0, 7, 2) == asc.DataCopyPadExtParams(None, True, 0, 7, 2)


def assign_a_field(local):
    asc.MmadParams().m = 16


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (list, "an address, not a sequence"),
        (assign_a_field, "a parameter struct cannot be changed"),
        (lambda local: asc.set_flag(asc.PipeID.PIPE_MTE2, 0), "expected a HardEvent"),
        (lambda local: asc.pipe_barrier(asc.HardEvent.MTE2_V), "expected a PipeID"),
        (lambda local: local.reinterpret_cast(None), "a data type is needed"),
        (lambda local: local.set_value(0, local[1]), "expected a number"),
        (lambda local: local.reinterpret_cast(asc.int32).set_value(0, math.nan), "nan is not a value of int32"),
        (lambda local: asc.GlobalTensor().get_value(0), "call set_global_buffer"),
        (lambda local: asc.TQue().enque(None), "takes a tensor from this queue"),
        (lambda local: asc.TPipe().init_buffer(local, 1, 32), "takes a TQue or a TBuf"),
        (lambda local: asc.brcb(local, local, 1, (1, 8)), "takes BrcbRepeatParams"),
        (lambda local: asc.dump_tensor(local, 0, 10**9), "dump_size is 1000000000"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises((asc.KernelError, TypeError, AttributeError), match=message):
        launch(change)


def test_a_wild_address_is_refused():
    with pytest.raises(asc.KernelError) as error:
        asc.jit(lambda x: through_ub(x, x + 10**30, 64))[1](X.copy())
    assert kinds(error) == ["bounds"]


def test_a_traced_value_must_be_an_argument():
    with pytest.raises(asc.KernelError, match="must reach a kernel as an argument"):
        jax.jit(lambda value: launch(lambda local: asc.duplicate(local, value, 64)))(1.0)


def test_the_ceiling_of_a_truncated_quotient_is_a_warning():
    (finding,) = asc.check(asc.jit(lambda n: math.ceil(n / 4))[1].trace(9))
    assert finding.severity == "warning" and "ceildiv" in finding.message


def test_a_result_past_the_limit_is_refused_before_its_tiles_are_listed():
    with pytest.raises(ValueError, match="limit for one array"):
        asc.kernels.conv2d(np.ones((1, 3, 5, 5), np.float16), np.ones((2, 3, 3, 3), np.float16), padding=10**6)

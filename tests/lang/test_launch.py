import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from lang.helpers import kinds, through_ub
from shorthand import gm

import ascend_jax as asc


@asc.jit
def scale(x: asc.GlobalAddress, y: asc.GlobalAddress, factor: float, count: int = 32):
    offset = asc.get_block_idx() * count
    through_ub(y + offset, x + offset, count, lambda local: asc.muls(local, local, factor, count))


@asc.jit
def copy(x, y, count: int):
    through_ub(y, x, count)


X = np.arange(64, dtype=np.float32).reshape(8, 8)


def test_numpy_arguments_change_in_place_and_come_back():
    y = np.zeros_like(X)
    out = scale[2](X, y, 3.0)
    assert out._fields == ("x", "y") and out.y is y
    np.testing.assert_array_equal(y, 3 * X)


def test_jax_arguments_are_values():
    x = jnp.asarray(X)
    out = scale[2](x, x, factor=2.0)
    np.testing.assert_array_equal(out.x, X)
    np.testing.assert_array_equal(out.y, 2 * X)


def test_one_numpy_array_passed_twice_is_one_array():
    x = X.copy()
    scale[2](x, x, 2.0)
    np.testing.assert_array_equal(x, 2 * X)


def test_arrays_that_partly_overlap_are_refused_untouched():
    memory = np.arange(72, dtype=np.float32)
    with pytest.raises(ValueError, match="overlap"):
        scale[2](memory[:64], memory[8:], 2.0)
    np.testing.assert_array_equal(memory, np.arange(72))


FORMS = {
    "strided": lambda a: np.repeat(a, 2, axis=1)[:, ::2],
    "fortran": np.asfortranarray,
    "big-endian": lambda a: a.astype(">f4"),
    "reversed": lambda a: a[::-1].copy()[::-1],
    "torch": lambda a: pytest.importorskip("torch").tensor(a).T.contiguous().T,
}


@pytest.mark.parametrize("form", FORMS)
def test_ordinary_arrays_work_as_clean_ones(form):
    y = FORMS[form](np.zeros_like(X))
    scale[2](FORMS[form](X), y, 2.0)
    np.testing.assert_array_equal(np.asarray(y), 2 * X)


def test_a_read_only_output_comes_back_as_a_new_array():
    y = np.zeros_like(X)
    y.flags.writeable = False
    np.testing.assert_array_equal(scale[2](X, y, 2.0).y, 2 * X)
    assert not y.any()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.float64, asc.bfloat16, np.float16, np.int8])
def test_moves_keep_every_bit(dtype):
    x = np.random.default_rng(0).integers(0, 256, 4096, np.uint8).view(dtype)
    y = np.zeros(x.size + 32, dtype)
    copy[1](x, y, x.size)
    assert y.tobytes() == x.tobytes() + bytes(32 * x.itemsize)


def test_a_write_past_an_array_names_the_line_and_changes_nothing():
    y = np.zeros(40, np.float32)
    with pytest.raises(asc.KernelError, match=r"asc.data_copy\(gm\(dst\)") as error:
        scale[2](X, y, 2.0)
    assert kinds(error) == ["bounds"] and not y.any()
    with pytest.warns(asc.KernelWarning, match="bounds"):
        scale[2](X, y, 2.0, check="warn")
    np.testing.assert_array_equal(y, 2 * X.ravel()[:40])


def test_a_runaway_loop_hits_the_limit():
    @asc.jit(max_instructions=1000)
    def forever(x):
        while True:
            asc.pipe_barrier(asc.PipeID.PIPE_V)

    with pytest.raises(asc.KernelError, match="limit of 1,000 instructions"):
        forever[1](X)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: scale(X, X, 1.0), "launch it with a block count"),
        (lambda: scale[0], "1 to 65535 blocks"),
        (lambda: scale[1](X), "missing a required argument"),
        (lambda: scale[1]([1.0], X, 1.0), "argument x must be an array"),
        (lambda: scale[1](X.astype(complex), X.copy(), 1.0), "argument x.*complex128"),
        (lambda: asc.jit(fast=True), "no option fast"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


STEP = 1.0
settings = types.SimpleNamespace(steps=[1.0])


def step_from_helper():
    return STEP


def test_the_cache_notices_globals_closures_and_fields(monkeypatch):
    extra = 0.0

    @asc.jit
    def shift(x, y):
        through_ub(y, x, 8, lambda local: asc.adds(local, local, step_from_helper() + settings.steps[0] + extra, 8))

    def result():
        return float(shift[1](jnp.zeros(8), jnp.zeros(8)).y[0])

    assert result() == result() == 2 and len(shift.runners) == 1
    monkeypatch.setitem(globals(), "STEP", 10.0)
    assert result() == 11
    monkeypatch.setattr(settings, "steps", [100.0])
    assert result() == 110
    extra = 1000.0
    assert result() == 1110


def test_a_float_argument_costs_no_new_program():
    @asc.jit
    def fill(y, value: float):
        gm(y).set_value(0, value * 2)

    assert [float(fill[1](jnp.zeros(1), value).y[0]) for value in (1.5, -4.0)] == [3, -8]
    assert len(fill.runners) == 1


def test_launches_compose_with_transforms():
    def total(x, factor):
        return scale[2](x, jnp.zeros_like(x), factor).y.sum()

    dx, dfactor = jax.jit(jax.vmap(jax.grad(total, (0, 1)), (None, 0)))(X, jnp.array([2.0, 5.0]))
    np.testing.assert_array_equal(dx[:, 0, 0], [2, 5])
    np.testing.assert_array_equal(dfactor, [X.sum()] * 2)


def test_a_users_jit_notices_the_target():
    @asc.jit
    def ub_size(y):
        gm(y).set_value(0, asc.LocalTensorBuffer(asc.TPosition.VECIN).size)

    jitted = jax.jit(lambda y: ub_size[1](y).y[0] // 1024)
    with asc.target("a5"):
        assert jitted(jnp.zeros(1, int)) == 248
    assert jitted(jnp.zeros(1, int)) == 192


def test_a_kernel_that_logs_to_a_list_is_traced_once():
    traces = []

    @asc.jit
    def logging(y):
        traces.append(asc.get_block_idx())
        gm(y).set_value(0, 1)

    for _ in range(3):
        logging[1](jnp.zeros(1))
    assert traces == [0]


def test_the_cache_notices_a_module_that_is_passed_on_and_an_indexed_object(monkeypatch):
    config = types.ModuleType("config")
    config.base = 10.0

    class Steps:
        def __getitem__(self, module):
            return module.base + STEP

    steps = Steps()

    @asc.jit
    def fill(y):
        gm(y).set_value(0, steps[config])

    assert fill[1](jnp.zeros(1)).y[0] == 11
    config.base = 20.0
    assert fill[1](jnp.zeros(1)).y[0] == 21
    monkeypatch.setitem(globals(), "STEP", 2.0)
    assert fill[1](jnp.zeros(1)).y[0] == 22

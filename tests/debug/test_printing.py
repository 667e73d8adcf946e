import jax
import jax.numpy as jnp
import numpy as np
import pytest
from check.faulty import clean, only, ub
from shorthand import fence, gm

import ascend_jax as asc

X = np.arange(16, dtype=np.float32)


@asc.jit
def chatty(x: asc.GlobalAddress, y: asc.GlobalAddress):
    start = 8 * asc.get_block_idx()
    asc.data_copy(ub(0), gm(x)[start:], 8)
    fence("MTE2_V")
    asc.muls(ub(0), ub(0), 2.0, 8)
    asc.printf("core %d %s %5.1f%% %lx\n", asc.get_block_idx(), "has", ub(0).get_value(1), -1)
    asc.dump_tensor(ub(0), 7, 5, (2, 3))
    fence("V_MTE3")
    asc.data_copy(gm(y)[start:], ub(0), 8)


EXPECTED = """core 0 has   2.0% ffffffff
DumpTensor: desc=7, addr=0x0, data_type=float32, position=UB, dump_size=5 (vector core 0)
[[0.000000, 2.000000, 4.000000],
[6.000000, 8.000000, -]]
core 1 has  18.0% ffffffff
DumpTensor: desc=7, addr=0x0, data_type=float32, position=UB, dump_size=5 (vector core 1)
[[16.000000, 18.000000, 20.000000],
[22.000000, 24.000000, -]]
"""


def doubled(x):
    return chatty[2](x, jnp.zeros_like(x)).y


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit, lambda f: jax.grad(lambda x: (f(x) ** 2).sum() / 4)])
def test_every_launch_prints(transform, capsys):
    function = transform(doubled)
    for _ in range(2):
        np.testing.assert_array_equal(function(jnp.asarray(X)), 2 * X)
    jax.effects_barrier()
    assert capsys.readouterr().out == EXPECTED * 2


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64, jnp.bfloat16])
def test_types_on_the_bare_machine(dtype, capsys):
    def body(x):
        asc.dump_acc_chk_point(gm(x), 1, 2, 2)
        asc.printf("%d\n", gm(x).get_value(3))

    asc.execute(body, asc.CoreState.create(), np.arange(4).astype(dtype))
    jax.effects_barrier()
    assert capsys.readouterr().out.replace(".000000", "").endswith("\n[2, 3]\n3\n")


def test_only_the_core_that_has_a_tensor_dumps_it(capsys):
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)
    def kernel(x: asc.GlobalAddress):
        asc.duplicate(ub(0), 1.0, 8)
        asc.dump_tensor(ub(0), 0, 1)
        asc.print_time_stamp(5)

    kernel[1](X)
    jax.effects_barrier()
    out = capsys.readouterr().out
    assert out.count("DumpTensor") == 1 and "[1.000000]" in out and out.count("desc_id is 5") == 2


def test_a_dump_neither_hides_a_race_nor_makes_one():
    def body(x, y, flag):
        asc.data_copy(ub(0), x, 64)
        asc.dump_tensor(ub(0), 0, 64)
        asc.dump_tensor(ub(1), 1, 64)
        if flag:
            fence("MTE2_V")
        asc.relu(ub(1), ub(0), 64)

    only("race", body, False)
    clean(body, True, auto_sync=False)


def test_a_bad_format_names_the_line():
    only("range", lambda x, y: asc.printf("%d %d", 1), says=["takes 2 values"], lines=["printf"])
    only("range", lambda x, y: asc.printf("%d", "one"))
    only("unsupported", lambda x, y: asc.printf("%n", 1))

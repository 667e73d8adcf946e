import numpy as np
import pytest
from cube_bench import Bench, cd, nibbles, nz, zz

import ascend_jax as asc


def put(bench, name, dtype, offsets, values):
    if dtype is asc.int4:
        held = nibbles(bench(name))
        held[offsets] = values & 15
        bench(name)[:] = held[::2] | held[1::2] << 4
    else:
        bench(name, dtype)[offsets] = values


def prepare(arch, a, b, a_type, b_type, gemv=False, k_unit=1):
    """Operands among random bytes, NaN included; and the offsets of the result."""
    bench, (m, k), n, c0 = Bench(arch), a.shape, b.shape[1], 256 // a_type.bitwidth
    r, c = np.indices(a.shape)
    offsets = nz(r, c, cd(m, 16), c0) if arch == "a5" else zz(r, c, cd(cd(k, k_unit) * k_unit, c0), c0)
    put(bench, "l0a", a_type, c if gemv else offsets, a)
    put(bench, "l0b", b_type, nz(*np.indices((n, k)), cd(n, 16), c0), b.T)
    return bench, nz(*np.indices((m, n)), cd(m, 16), 16)


@pytest.mark.parametrize(
    "arch, a_type, b_type, m, fields",
    [
        ("a2", asc.bfloat16, asc.bfloat16, 19, {}),
        ("a2", asc.float32, asc.float32, 19, {"k_direction_align": True}),
        ("a2", asc.int4, asc.int4, 19, {}),
        ("a2", asc.int8, asc.int8, 1, {}),
        ("a5", asc.float16, asc.float16, 1, {"disable_gemv": True}),
        ("a5", asc.float8_e4m3fn, asc.float8_e5m2, 19, {}),
    ],
)
def test_product_ignores_what_lies_past_its_sizes(arch, a_type, b_type, m, fields):
    rng, c_type = np.random.default_rng(0), asc.int32 if a_type.is_int() else asc.float32
    a, b = rng.integers(-7, 8, (m, 70)), rng.integers(-7, 8, (70, 21))
    bench, result = prepare(
        arch, a, b, a_type, b_type, m == 1 and not fields, 16 if "k_direction_align" in fields else 1
    )
    bench.run(
        lambda t: asc.mmad(t("l0c", c_type), t("l0a", a_type), t("l0b", b_type), asc.MmadParams(m, 21, 70, **fields))
    )
    bench("l0c", c_type)[result] = a @ b
    bench.check()


def test_hifloat8():
    one, two, half = 0x08, 0x10, 0x18
    bench, result = prepare(
        "a5", np.array([[one, two], [half, 0x80 | one]]), np.array([[two], [half]]), *[asc.uint8] * 2
    )
    bench.run(
        lambda t: asc.mmad(
            t("l0c", asc.float32), t("l0a", asc.hifloat8), t("l0b", asc.hifloat8), asc.MmadParams(2, 1, 2)
        )
    )
    bench("l0c", np.float32)[result] = [[3], [0.5]]
    bench.check()


@pytest.mark.parametrize("source", ["old", "legacy", "table", "operand"])
def test_initial_value_and_saturation(source):
    a, b = np.full((2, 4), 100), np.tile([100, -100, 1], (4, 1))
    bench, result = prepare("a2", a, b, asc.int8, asc.int8)
    initial, start = np.array([2**31 - 9, 9 - 2**31, 5]), 16 * (source == "operand")
    if source in ("old", "legacy"):
        bench("l0c", np.int32)[result] = initial
    else:
        bench("bias", np.int32)[start:][:3] = initial
    params = (
        asc.MmadParams(2, 3, 4, is_bias=True)
        if source == "legacy"
        else asc.MmadParams(2, 3, 4, 0, source == "table", False)
    )

    def calls(t):
        bias = [t("bias", asc.int32)[start:]] if start else []
        asc.mmad(t("l0c", asc.int32), t("l0a", asc.int8), t("l0b", asc.int8), *bias, params)

    bench.run(calls)
    bench("l0c", np.int32)[result] = np.clip(a @ b + initial, -(2**31), 2**31 - 1)
    bench.check()


@pytest.mark.parametrize("arch, bits, away, places", [("a2", 11, False, 2), ("a5", 10, True, 3)])
def test_hf32_rounds_the_inputs(arch, bits, away, places):
    bench, result = prepare(
        arch, np.array([[1 + 2.5 / 2**bits], [1 + 0.75 / 2**bits]]), np.ones((1, 1)), *[asc.float32] * 2
    )

    def calls(t):
        asc.set_hf32_mode(True)
        asc.set_hf32_trans_mode(away)
        asc.mmad(*(t(name, asc.float32) for name in ("l0c", "l0a", "l0b")), asc.MmadParams(2, 1, 1))

    bench.run(calls)
    bench("l0c", np.float32)[result] = [[1 + places / 2**bits], [1 + 1 / 2**bits]]
    bench.check()

import json

import jax
import numpy as np
from numpy.testing import assert_array_equal

import ascend_jax as asc
from ascend_jax.isa.vector.casts import MODES

F16, F32 = np.float16, np.float32
Mode = asc.RoundMode


def test_the_narrow_side_of_a_cast_spans_four_blocks(run, rng):
    x = rng.normal(size=192).astype(F32)
    params = asc.UnaryRepeatParams(2, 1, 1, 16)
    out = run(lambda x, y: asc.cast(y, x, Mode.CAST_NONE, 40, 2, params), x=x, y=np.zeros((4, 2, 16), F16))
    for repeat in range(2):
        assert_array_equal(out.y[:, repeat].ravel(), np.pad(x[128 * repeat :][:40].astype(F16), (0, 24)))


def test_int4_packs_the_even_element_low(run, rng):
    x = rng.uniform(-10, 10, 256).astype(F16)

    def body(x, packed, back):
        asc.cast(packed.reinterpret_cast(asc.int4), x, Mode.CAST_CEIL, 128, 2, asc.UnaryRepeatParams(1, 1, 2, 8))
        asc.cast(back, packed.reinterpret_cast(asc.int4), Mode.CAST_NONE, 256)

    out = run(body, x=x, packed=np.zeros(128, np.uint8), back=x)
    values = np.ceil(x).clip(-8, 7).astype(int)
    assert_array_equal(out.packed, values[::2] & 15 | (values[1::2] & 15) << 4)
    assert_array_equal(out.back, values)


def test_scaled_casts(run, rng):
    a, b = rng.integers(-100_000, 100_000, (2, 64), np.int32)

    def body(a, b, y, z):
        asc.set_deq_scale(0.1)
        asc.cast(y, a, Mode.CAST_NONE, 64)
        asc.add_deq_relu(z, a, b, 64)

    out = run(body, a=a, b=b, y=np.zeros(64, F16), z=np.zeros(64, F16))
    assert_array_equal(out.y, (a.astype(F32) * F16(0.1)).astype(F16))
    assert_array_equal(out.z, np.maximum((a + b).astype(F32) * F16(0.1), 0).astype(F16))


def test_cast_deq_fills_half_blocks(run, rng):
    x = rng.integers(-300, 300, (9, 16), np.int16)
    scales, offsets = np.arange(1, 17) / 8, np.arange(-8, 8)

    def body(x, y, table):
        asc.set_deq_scale(table, asc.VdeqInfo(scales, offsets, [True] * 16))
        asc.cast_deq(y, x, 144)
        asc.set_deq_scale(0.5, -100, True)
        asc.cast_deq(y, x, count=144, is_vec_deq=False, half_block=False)

    out = run(body, x=x, y=np.zeros((9, 2, 16), np.int8), table=np.zeros(16, np.uint64))
    for half, (scale, offset) in enumerate([(0.5, -100), (scales, offsets)]):
        assert_array_equal(out.y[:, half], (np.rint(x * scale).clip(-256, 255) + offset).clip(-128, 127))


def test_integer_casts_wrap_on_request(run):
    def body(x, clamped, wrapped, real):
        asc.cast(clamped, x, Mode.CAST_NONE, 2)
        asc.set_saturation_flag(False, asc.SaturationMode.CAST)
        asc.cast(wrapped, x, Mode.CAST_NONE, 2)
        asc.truncate(real, real, 2, Mode.CAST_FLOOR)

    x = np.int32([70000, -5])
    out = run(body, "a5", x=x, clamped=np.zeros(2, np.uint8), wrapped=np.zeros(2, np.int16), real=F16([2.5, -2.5]))
    assert (out.clamped.tolist(), out.wrapped.tolist(), out.real.tolist()) == ([255, 0], [70000 - 65536, -5], [2, -3])


def test_vendor_cast_cases(cases):
    """A sample, through the instruction. The tests of `numerics` take all of them."""
    state = asc.CoreState.create("a2")
    for path in sorted((cases / "cast").glob("*.npz"))[::6]:
        case = np.load(path)
        params = json.loads(str(case["params"]))
        src, dst = asc.DataType(params["src_dtype"]), asc.DataType(params["dst_dtype"])
        values = case["src"].ravel().astype(src.numpy)
        x, y = (asc.LocalTensor(t, asc.TPosition.VECIN, at, values.size) for t, at in ((src, 0), (dst, 65536)))

        def body(x=x, y=y, mode=Mode[params["round_mode"]]):
            asc.set_saturation_flag(True)
            asc.cast(y, x, mode, x.get_size())

        actual = asc.execute(body, state.write(x, values))[0].read(y)
        assert_array_equal(np.asarray(actual).astype(case["expected"].dtype), case["expected"].ravel(), path.name)


def test_every_listed_cast_can_be_computed(trace):
    """Shapes and types only, so nothing is compiled."""
    for (src, dst), modes in MODES["a5"].items():

        def body(x, y, src=src, dst=dst, modes=modes):
            asc.set_deq_scale(1.0)
            asc.cast(y.reinterpret_cast(dst), x.reinterpret_cast(src), Mode[f"CAST_{modes[-1]}"], 2)

        ((instruction,),) = (core.instructions for core in trace(body, "a5", x=asc.uint8, y=asc.uint8).cores)
        compute = instruction.op.assigns[0].compute
        result = jax.eval_shape(compute, *(jax.ShapeDtypeStruct((1, *s.shape), s.dtype) for s in compute.sources))
        assert (result.dtype, result.shape[1:]) == compute.result, (src, dst)

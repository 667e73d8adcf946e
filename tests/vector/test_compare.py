import numpy as np
from numpy.testing import assert_array_equal

import ascend_jax as asc

F32 = np.float32
DENSE = asc.BinaryRepeatParams()


def packed(bits):
    return np.packbits(bits, bitorder="little")


def test_a2_ignores_the_mask_and_drops_the_tail(run, rng):
    a, b = rng.integers(0, 3, (2, 128)).astype(F32)
    a[5] = np.nan

    def body(a, b, y, z):
        asc.compare(y, a, b, asc.CMPMODE.NE, 3, 2, DENSE)
        asc.compare_scalar(z, a, 1.0, asc.CMPMODE.GE, 100)

    out = run(body, a=a, b=b, y=np.zeros(16, np.uint8), z=np.zeros(16, np.uint8))
    assert_array_equal(out.y, packed((a < b) | (a > b)))
    assert_array_equal(out.z, packed((a >= 1) & (np.arange(128) < 64)))


def test_the_950_honours_the_mask(run, rng):
    a, b = rng.integers(-2, 2, (2, 128), np.int32)
    wide = rng.integers(-2, 2, 21) << 40

    def body(a, b, wide, y, z):
        asc.compare(y, a, b, asc.CMPMODE.LE, 13, 2, DENSE)
        asc.compare_scalar(z, wide, -1, asc.CMPMODE.LT, 21)
        asc.select(wide, z, 5, wide, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 21)

    out = run(body, "a5", a=a, b=b, wide=wide, y=np.ones(16, np.uint8), z=np.ones(3, np.uint8))
    assert_array_equal(out.y, packed((a <= b) & (np.arange(128) % 64 < 13)))
    assert_array_equal(out.wide, np.where(wide < -1, 5, wide))


def test_select_modes(run, rng):
    a, b = rng.normal(size=(2, 3, 64)).astype(F32)
    bits = rng.random((3, 64)) < 0.5

    def body(a, b, bits, reused, scalar, tensor):
        asc.select(reused, bits, a, b, asc.SelMode.VSEL_CMPMASK_SPR, 192)
        asc.select(scalar, bits, a, src1=-1.0, sel_mode=asc.SelMode.VSEL_TENSOR_SCALAR_MODE, count=192)
        asc.select(tensor, bits, a, b, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 10, 3, DENSE._replace(src1_rep_stride=0))

    out = run(body, a=a, b=b, bits=packed(bits), reused=a, scalar=a, tensor=np.zeros_like(a))
    assert_array_equal(out.reused, np.where(bits[0], a, b))
    assert_array_equal(out.scalar, np.where(bits, a, -1))
    assert_array_equal(out.tensor, np.where(bits, a, b[0]) * (np.arange(64) < 10))


def test_the_compare_register(run, rng):
    a, b = rng.normal(size=(2, 2, 64)).astype(F32)

    def body(a, b, bits, larger, scalar):
        asc.compare(a, b, asc.CMPMODE.GT, 64, DENSE)
        asc.get_cmp_mask(bits)
        asc.select(larger, a, b, 2, DENSE, asc.SelMode.VSEL_CMPMASK_SPR)
        asc.set_cmp_mask(b)
        asc.select(scalar, bits, a, 1, DENSE)

    out = run(body, a=a, b=b, bits=np.ones(16, np.uint8), larger=a, scalar=a[0])
    assert_array_equal(out.bits, np.pad(packed(a[0] > b[0]), (0, 8)))
    assert_array_equal(out.larger, np.where(a[0] > b[0], a, b))
    assert_array_equal(out.scalar, np.where(a[0] > b[0], a[0], b[0, 0]))


def test_the_compare_register_may_hold_the_address_of_the_bits():
    x, y, bits = (asc.LocalTensor(asc.float32, asc.TPosition.VECIN, at, 64) for at in (0, 256, 512))

    def body():
        asc.duplicate(bits.reinterpret_cast(asc.uint32), bits.get_phy_addr(), 8)
        asc.set_cmp_mask(bits)
        asc.select(y, x, y, 1, DENSE, asc.SelMode.VSEL_TENSOR_TENSOR_MODE)

    state = asc.CoreState.create("a2").write(x, np.ones(64, F32)).write(y, np.zeros(64, F32))
    assert np.flatnonzero(asc.execute(body, state)[0].read(y)).tolist() == [9, 41]

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ascend_jax as asc

F16, F32 = np.float16, np.float32


def test_fills(run):
    def body(x, filled, blocks):
        asc.duplicate(filled, x.get_value(2), 20, 2, 2, 1)
        asc.brcb(blocks, x, 2, asc.BrcbRepeatParams(2, 1))

    x = np.arange(16, dtype=np.int32)
    out = run(body, x=x, filled=np.zeros((6, 8), np.int32), blocks=np.zeros((8, 2, 8), np.int32))
    assert_array_equal(out.filled, [[2] * 8] * 4 + [[2] * 4 + [0] * 4] * 2)
    assert_array_equal(out.blocks, np.broadcast_to(x.reshape(2, 8).T[..., None], (8, 2, 8)))


def test_create_vec_index_rounds_along_its_chain(run):
    def body(y, n):
        asc.create_vec_index(y, 1900.0, 2560)
        asc.create_vec_index(n, -3, 5, 2, 1, 1)

    out = run(body, y=np.zeros((20, 128), F16), n=np.zeros((2, 8), np.int32))
    expected = [np.arange(1900, 2028).astype(F16)]
    for _ in range(19):
        expected.append(expected[-1] + F16(128))
    assert_array_equal(out.y, expected)
    assert_array_equal(out.n[:, :5], np.arange(-3, 2) + np.array([[0], [64]]))


def test_copy_counts_each_repeat_in_counter_mode(run):
    def body(x, y):
        asc.set_mask_count()
        asc.copy(y, x, 70, 2, asc.CopyRepeatParams(1, 2, 10, 1))

    x = np.arange(160, dtype=F32).reshape(10, 2, 8)
    out = run(body, x=x, y=np.zeros((2, 80), F32))
    assert_array_equal(out.y, x.transpose(1, 0, 2).reshape(2, 80) * (np.arange(80) < 70))


@pytest.mark.parametrize("kind", ["NCHW2NHWC", "NHWC2NCHW"])
def test_channel_transposes(run, rng, kind):
    x = rng.integers(0, 255, (2, 3, 32) if kind == "NCHW2NHWC" else (2, 32, 3), np.uint8)
    params = asc.TransposeParamsExt(2, 3, 4, 8, asc.TransposeType[f"TRANSPOSE_{kind}"])
    out = run(lambda x, y, s: asc.transpose(y, x, s, params), x=x, y=x.ravel(), s=np.zeros(8192, np.uint8))
    assert_array_equal(out.y, x.swapaxes(1, 2).ravel())


def test_trans_data_to_5hd_from_two_tensors_and_by_address(run, rng):
    x = rng.normal(size=(16, 32)).astype(F16)

    def body(top, bottom, y, z):
        rows = [half[32 * row :] for half in (top, bottom) for row in range(8)]
        params = asc.TransDataTo5HDParams(repeat_times=2, dst_rep_stride=16, src_rep_stride=1)
        asc.trans_data_to_5hd([y[16 * row :] for row in range(16)], rows, params)
        addresses = [z.get_phy_addr(16 * row) for row in range(16)], [row.get_phy_addr() for row in rows]
        asc.trans_data_to_5hd(*addresses, params)

    out = run(body, top=x[:8], bottom=x[8:], y=np.zeros((32, 16), F16), z=np.zeros((32, 16), F16))
    assert_array_equal(out.y, x.T)
    assert_array_equal(out.z, x.T)


def test_interleave_and_back(run):
    def body(a, b, low, high, even, odd):
        asc.interleave(low, high, a, b, 6)
        asc.de_interleave(b, a, low, high, 6)
        asc.de_interleave(even, odd, low, 6)

    a, b = np.arange(12, dtype=np.int8).reshape(2, 6)
    out = run(body, "a5", a=a, b=b, low=a, high=a, even=a[:3], odd=a[:3])
    assert_array_equal(np.concatenate([out.low, out.high]), np.column_stack([a, b]).ravel())
    assert_array_equal([out.a, out.b], [b, a])
    assert_array_equal([out.even, out.odd], [a[:3], b[:3]])


def test_a_gather_outside_its_source_gives_poison(run, rng):
    x = rng.normal(size=50).astype(F32)
    offsets = np.uint32([0, 188, 40, 192, 2, 2**31])

    def body(x, offsets, y):
        asc.gather(y, x, offsets, 8, 6)

    assert_array_equal(run(body, x=x, offsets=offsets, y=x[:6]).y, [x[2], x[49], x[12], np.nan, np.nan, np.nan])


def test_gatherb_and_scatter(run, rng):
    x, order = rng.integers(0, 2**60, (8, 4)), rng.permutation(8)

    def body(x, blocks, elements, y, z):
        asc.gatherb(y, x, blocks, 1, asc.GatherRepeatParams(0, 8))
        asc.scatter(z, x, elements, 8, 8)

    out = run(body, "a5", x=x, blocks=np.uint32(32 * order), elements=np.uint32(8 * order), y=x, z=np.zeros(10, int))
    assert_array_equal(out.y, x[order])
    assert_array_equal(out.z, np.pad(x.ravel()[np.argsort(order)], 1))


def test_gather_mask(run, rng):
    x, bits = rng.normal(size=(2, 80)).astype(F32), rng.random((2, 256)) < 0.4
    params = asc.GatherMaskParams(1, 2, 10, 1)

    def body(x, bits, fixed, chosen, counts):
        counts.set_value(0, asc.gather_mask(fixed, x, 4, True, 70, params))
        asc.gather_mask(chosen, x, bits, True, 70, params)
        counts.set_value(1, asc.get_gather_mask_remain_count())

    pattern, zeros = np.packbits(bits, bitorder="little").view(np.uint32), np.zeros(100, F32)
    out = run(body, x=x, bits=pattern, fixed=zeros, chosen=zeros, counts=np.zeros(2, np.int32))
    kept = x[:, :70][bits[:, :70]]
    assert_array_equal(out.fixed[:36], x[:, 1:70:4].ravel())
    assert_array_equal(out.chosen, np.pad(kept, (0, 100 - len(kept))))
    assert out.counts.tolist() == [36, len(kept)]


def test_bilinear_interpolation(run, rng):
    x, weights = rng.normal(size=(32, 16)).astype(F16), rng.normal(size=48).astype(F16)
    blocks = rng.integers(0, 32, 48)

    def body(x, offsets, weights, y, scratch):
        asc.bilinear_interpolation(y, x, offsets, weights, 128, 3, True, 1, 128, 2, scratch)

    out = run(body, x=x, offsets=np.uint32(32 * blocks), weights=weights, y=x[:16], scratch=np.zeros(4096, np.uint8))
    terms = (x[blocks] * weights[:, None]).reshape(2, 3, 128)
    assert_array_equal(out.y.reshape(2, 128), terms[:, 0] + terms[:, 1] + terms[:, 2])

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ascend_jax as asc

WINDOW = {"filter": (3, 2), "stride": (2, 1), "dilation": (1, 2), "pad": (2, 0, 1, 3)}


def by_definition(fmap, pad_value, filter, stride, dilation, pad):
    *_, c1, height, width, c0 = fmap.shape
    padded = np.pad(
        fmap.reshape(-1, c1, height, width, c0), ((0, 0), (0, 0), pad[2:], pad[:2], (0, 0)), constant_values=pad_value
    )
    hs, ws = (dilation[axis] * np.arange(filter[axis]) for axis in (0, 1))
    tops, lefts = (range(0, padded.shape[2 + axis] - taps[-1], stride[axis]) for axis, taps in enumerate((hs, ws)))
    return np.array([image[:, top + hs][:, :, left + ws].ravel() for image in padded for top in tops for left in lefts])


def test_vendor_cases(cases):
    paths = sorted((cases / "img2col").glob("*.npz"))
    assert paths
    for path in paths:
        case = np.load(path)
        given = json.loads(str(case["params"]))
        pairs = {name: (given[f"{name}_h"], given[f"{name}_w"]) for name in ("filter", "stride", "dilation")}
        pad = [given[f"pad_{side}"] for side in ("left", "right", "top", "bottom")]
        rest = {name: given[name] for name in ("pad_value", "pos_m", "pos_k", "rows", "cols")}
        np.testing.assert_array_equal(
            asc.img2col(case["fmap"], pad=pad, **pairs, **rest), case["expected"], path.name, strict=True
        )


@pytest.mark.parametrize("dtype", [asc.uint8, asc.float16, asc.bfloat16, asc.float32])
def test_every_bit_arrives(dtype):
    bits = np.dtype(f"uint{dtype.bitwidth}")
    fmap = np.random.default_rng(0).integers(0, 2**dtype.bitwidth, (2, 2, 2, 7, 5, 32 // bits.itemsize), bits)
    expected = by_definition(fmap, np.array(3, dtype).view(bits), **WINDOW)
    actual = asc.img2col(np.asfortranarray(fmap).view(dtype), **WINDOW, pad_value=3, pos_m=7, pos_k=5)
    np.testing.assert_array_equal(np.asarray(actual).view(bits), expected[7:, 5:])


def test_traced_starts_give_poison_past_the_edge():
    fmap = np.arange(7 * 5 * 8, dtype=np.float32).reshape(1, 1, 7, 5, 8)
    windows = jax.vmap(lambda m, k: asc.img2col(fmap, **WINDOW, pos_m=m, pos_k=k, rows=4, cols=9))
    first, second = windows(jnp.array([3, 23]), jnp.array([7, 41]))
    expected = np.pad(by_definition(fmap, 0, **WINDOW), (0, 9), constant_values=np.nan)
    np.testing.assert_array_equal([first, second], [expected[3:7, 7:16], expected[23:27, 41:50]])


def test_a_small_window_of_a_huge_matrix_is_cheap():
    fmap = np.ones((1, 1, 600, 600, 8), np.int8)
    assert asc.img2col(fmap, (300, 300), pos_m=90_000, pos_k=700_000, rows=2, cols=3).tolist() == [[1] * 3] * 2


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_the_gradient_counts_uses(dtype):
    def total(fmap, pad_value):
        return asc.img2col(fmap, **WINDOW, pad_value=pad_value).astype(jnp.float32).sum()

    of_fmap, of_pad = jax.grad(total, (0, 1))(jnp.ones((1, 1, 4, 3, 2), dtype), 0.0)
    uses = np.bincount(by_definition(np.arange(24).reshape(1, 1, 4, 3, 2), 24, **WINDOW).ravel())
    np.testing.assert_array_equal(np.append(np.float32(of_fmap), of_pad), uses)


@pytest.mark.parametrize(
    "words, arguments",
    [
        ("stride", {"stride": (0, 1)}),
        ("pad takes 4", {"pad": (1, 1)}),
        ("does not fit", {"filter": (5, 1)}),
        ("rows 10..17", {"pos_m": 10, "rows": 7}),
        ("columns -1", {"pos_k": -1}),
        ("pad_value 300", {"pad_value": 300}),
        ("N, C1, H, W, C0", {"fmap": np.zeros((4, 4), np.int8)}),
        ("limit", {"pad": 255, "filter": 200}),
    ],
)
def test_bad_arguments(words, arguments):
    with pytest.raises(ValueError, match=words):
        asc.img2col(**{"fmap": np.zeros((1, 1, 4, 4, 32), np.int8)} | arguments)


def as_integers(words):
    return np.asarray(words).view(np.uint64).ravel().tolist()


def test_words_bit_for_bit():
    assert as_integers(asc.pack_fmatrix(0x1234, 0x1ABCD, (1, 2, 3, 0xFF))) == [0xFF03_0201_1234_ABCD]
    assert as_integers(asc.pack_l3d_rpt(0xBEEF, 0x12, 1, 0x3456, 0xFEDC)) == [0xFEDC_3456_0112_BEEF]
    values = np.int8(-2), np.float16(-1), asc.bfloat16.numpy.type(1), np.float32(-1)
    assert [as_integers(asc.pack_padding(value))[0] for value in values] == [0xFEFE, 0xBC00, 0x3F80, 0xBF80_0000]
    assert asc.unpack_fmatrix(0xFF03_0201_1234_ABCD) == (0xABCD, 0x1234, 1, 2, 3, 0xFF)
    assert asc.unpack_padding(np.uint64(0x1_BF80_0000)) == (np.uint32(0xBF80_0000), 1)


def test_words_round_trip_under_jit_and_vmap():
    @jax.jit
    @jax.vmap
    def repack(word):
        width, height, *pad = asc.unpack_fmatrix(word)
        return asc.pack_fmatrix(height, width, pad), asc.pack_l3d_rpt(*asc.unpack_l3d_rpt(word))

    words = np.random.default_rng(0).integers(0, 2**32, (64, 2), np.uint32)
    np.testing.assert_array_equal(repack(words), [words, words & np.uint32([0x01FF_FFFF, 0xFFFF_FFFF])])


def test_one_compiled_function_sweeps_register_words():
    source = np.arange(2048, dtype=np.float16)
    images = [(7, 5, (2, 0, 1, 3), 0, 1.5), (6, 9, (0, 0, 0, 0), 1, 0), (8, 8, (1, 1, 1, 1), 0, -2)]
    words = [
        (asc.pack_fmatrix(h, w, pad), asc.pack_l3d_rpt(1, 2, mode), asc.pack_padding(value, np.float16))
        for h, w, pad, mode, value in images
    ]
    taps = {name: WINDOW[name] for name in ("filter", "stride", "dilation")}

    def load(*words):
        return asc.img2col_from_registers(source, *words, channel_size=32, rows=8, cols=40, pos_k=16, repeats=3, **taps)

    results = jax.jit(jax.vmap(load))(*map(jnp.stack, zip(*words)))
    for (h, w, pad, mode, value), windows in zip(images, results):
        matrix = by_definition(source[: h * w * 32].reshape(1, 2, h, w, 16), value, pad=pad, **taps)
        second = matrix[:8, 32:72] if mode else matrix[16:24, 16:56]
        np.testing.assert_array_equal(windows, [matrix[:8, 16:56], second, np.full((8, 40), np.nan)])

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ascend_jax import layout as L

SHAPES = {
    **dict.fromkeys(["ND", "DN", "NZ", "ZZ", "ZN"], (2, 19, 37)),
    **dict.fromkeys(["NCHW", "NHWC", "NC1HWC0", "FRACTAL_Z"], (18, 35, 2, 3)),
    **dict.fromkeys(["NCDHW", "NDHWC", "NDC1HWC0", "FRACTAL_Z_3D"], (17, 19, 2, 3, 2)),
}


def random_bits(shape, dtype):
    return np.random.default_rng(0).integers(0, 256, (*shape, np.dtype(dtype).itemsize), np.uint8).view(dtype)[..., 0]


def assert_same_bits(got, want):
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    assert np.asarray(got).tobytes() == want.tobytes()


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32, np.int64, np.float64])
@pytest.mark.parametrize("name", ["ND", "DN", "NZ", "ZZ", "ZN"])
def test_matrices_match_the_named_layouts_at_every_index(name, dtype):
    x = random_bits(SHAPES[name], dtype)
    layout = L.named(name, 19, 37, dtype, batch=2)
    batch, row, col = np.indices(x.shape)
    want = np.zeros(L.size(layout), dtype)
    want[layout(batch, (row, col))] = x
    assert_same_bits(L.pack(x, name).ravel(), want)
    assert L.layout_of(name, (19, 37), dtype) == L.get(layout, 1)


def test_image_formats_match_their_index_formulas():
    x = random_bits(SHAPES["NCDHW"], np.int32)
    n, c, d, h, w = np.indices(x.shape)
    assert_same_bits(L.pack(x, "NDC1HWC0")[n, d, c // 8, h, w, c % 8], x)
    assert_same_bits(L.pack(x, "FRACTAL_Z_3D")[((d * 3 + c // 8) * 3 + h) * 2 + w, n // 16, n % 16, c % 8], x)
    x = random_bits(SHAPES["NCHW"], np.int16)
    n, c, h, w = np.indices(x.shape)
    assert_same_bits(L.pack(x, "NHWC")[n, h, w, c], x)
    assert_same_bits(L.pack(x, "NC1HWC0", c0=4)[n, c // 4, h, w, c % 4], x)
    assert_same_bits(L.pack(x, "FRACTAL_Z")[(c // 16 * 2 + h) * 3 + w, n // 16, n % 16, c % 16], x)


@pytest.mark.parametrize(("name", "shape"), SHAPES.items())
def test_round_trips(name, shape):
    x = random_bits(shape, np.float64)
    packed = L.pack(x, name)
    assert packed.flags.c_contiguous and not np.shares_memory(packed, x)
    assert_same_bits(L.unpack(packed, name, shape), x)
    assert_same_bits(L.unpack(packed.ravel(), name, shape), x)
    assert_same_bits(packed.ravel()[L.layout_of(name, shape, x.dtype)(tuple(np.indices(shape)))], x)


def test_convert_joins_any_two_formats():
    x = random_bits(SHAPES["NCHW"], np.int16)
    for source, target in itertools.product(["ND", "NZ", "ZZ", "ZN", "NCHW", "NC1HWC0", "FRACTAL_Z"], repeat=2):
        assert_same_bits(L.convert(L.pack(x, source), source, target, x.shape), L.pack(x, target))
    volume = L.convert(L.pack(x, "NC1HWC0"), "NC1HWC0", "NDC1HWC0")
    assert_same_bits(volume[:, 0], L.pack(x, "NC1HWC0"))
    assert_same_bits(L.convert(volume, "NDC1HWC0", "NCHW")[:, :35], x)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.float8_e5m2, jnp.float32])
def test_jit_keeps_every_bit(dtype):
    x = random_bits((250, 260), dtype)
    packed = jax.jit(lambda x: L.pack(x, "NZ"))(x)
    assert_same_bits(packed, L.pack(x, "NZ"))
    assert_same_bits(jax.jit(lambda y: L.convert(y, "NZ", "ZN", x.shape))(packed), L.pack(x, "ZN"))
    flat, layout = x.ravel(), L.make_layout((125, 250), (500, 2))
    assert_same_bits(jax.jit(L.gather)(flat, layout), L.gather(flat, layout))
    assert_same_bits(jax.jit(L.scatter)(flat, layout, x[:125, :250]), L.scatter(flat, layout, x[:125, :250]))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float32])
def test_the_gradient_of_pack_is_unpack(dtype):
    shape = SHAPES["FRACTAL_Z"]
    weights = np.random.default_rng(0).normal(size=L.pack(np.zeros(shape, dtype), "FRACTAL_Z").shape).astype(dtype)
    gradient = jax.jit(jax.vmap(jax.grad(lambda x: (L.pack(x, "FRACTAL_Z") * weights).sum())))
    np.testing.assert_array_equal(gradient(np.ones((2, *shape), dtype))[1], L.unpack(weights, "FRACTAL_Z", shape))


def test_unusual_arrays_convert_like_clean_ones():
    x = np.arange(20 * 36, dtype=np.float32).reshape(20, 36)
    for odd in (np.asfortranarray(x), x.astype(">f4"), np.repeat(x, 2, 1)[:, ::2], np.broadcast_to(x, x.shape)):
        np.testing.assert_array_equal(L.pack(odd, "NZ"), L.pack(x, "NZ"))
    torch = pytest.importorskip("torch")
    assert_same_bits(L.pack(torch.tensor(x).bfloat16(), "NZ"), L.pack(x.astype(jnp.bfloat16), "NZ"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: L.pack(np.ones(4), "NZ"), "a matrix"),
        (lambda: L.pack(np.ones((4, 4)), "NC1HWC0"), "axes NCHW"),
        (lambda: L.pack(np.ones((4, 4)), "NZ", c0=0), "zero"),
        (lambda: L.pack(np.ones((4, 4)), "XY"), "unknown format"),
        (lambda: L.unpack(np.ones((9, 1, 16, 4)), "FRACTAL_Z"), "give the logical shape"),
        (lambda: L.unpack(np.ones((1, 1, 16, 4)), "NZ", (17, 4)), "stores shape"),
        (lambda: L.unpack(np.ones((1, 1, 8, 4)), "NZ"), "stores shape"),
        (lambda: L.unpack(np.ones(64), "NZ"), "has 4 axes"),
        (lambda: L.convert(np.ones((1, 1, 2, 1, 1)), "NCDHW", "NC1HWC0"), "axes NCHW"),
    ],
)
def test_rejections(call, message):
    with pytest.raises(ValueError, match=message):
        call()

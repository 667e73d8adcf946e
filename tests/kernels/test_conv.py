import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ascend_jax as asc
from ascend_jax.kernels import conv2d, conv3d


def integers(dtype, *shape):
    return np.random.default_rng(shape).integers(-3, 4, shape).astype(dtype)


def reference(x, w, stride=1, padding=0, dilation=1):
    """One tap at a time, in float64."""
    rank = x.ndim - 2
    stride, dilation = np.broadcast_to(stride, rank), np.broadcast_to(dilation, rank)
    x = np.pad(x.astype(np.float64), [(0, 0), (0, 0), *np.broadcast_to(padding, (rank, 2))])
    reach = np.array(x.shape[2:]) - (np.array(w.shape[2:]) - 1) * dilation
    total = 0
    for tap in itertools.product(*map(range, w.shape[2:])):
        pixels = x[:, :, *map(slice, tap * dilation, tap * dilation + reach, stride)]
        total = total + np.einsum("nc...,oc->no...", pixels, w[:, :, *tap].astype(np.float64))
    return total


@pytest.mark.parametrize("chip", ["a2", "a5"])
@pytest.mark.parametrize(("dtype", "channels"), [(np.float16, 3), (jnp.bfloat16, 20), (np.float32, 20), (np.int8, 40)])
def test_types(chip, dtype, channels):
    x, w = integers(dtype, 2, channels, 23, 31), integers(dtype, 40, channels, 3, 2)
    options = {"stride": (2, 1), "padding": ((1, 2), (0, 3)), "dilation": (1, 2)}
    with asc.target(chip):
        out = conv2d(x, w, **options, tile_m=64, tile_n=32)
    assert out.dtype == (np.int32 if dtype is np.int8 else np.float32)
    np.testing.assert_array_equal(out, reference(x, w, **options))


BEYOND_THE_FIELDS = {
    "one pixel": ((1, 1, 1, 1), (1, 1, 1, 1), {}),
    "wider than L1": ((1, 17, 3, 2500), (2, 17, 3, 3), {"padding": 1}),
    "deeper than L1": ((1, 2100, 3, 40), (2, 2100, 3, 3), {}),
    "long filter": ((1, 2, 2, 330), (2, 2, 2, 300), {}),
    "padding of 300": ((1, 2, 4, 4), (2, 2, 2, 2), {"padding": ((3, 3), (300, 2))}),
    "stride of 70": ((1, 2, 150, 150), (2, 2, 3, 3), {"stride": 70, "padding": 70}),
    "dilation of 260": ((1, 2, 3, 280), (2, 2, 2, 2), {"dilation": (1, 260)}),
}


@pytest.mark.parametrize("case", BEYOND_THE_FIELDS)
def test_any_shape(case):
    x_shape, w_shape, options = BEYOND_THE_FIELDS[case]
    x, w = integers(np.float16, *x_shape), integers(np.float16, *w_shape)
    np.testing.assert_array_equal(conv2d(x, w, **options), reference(x, w, **options))


def test_same_padding_with_an_epilogue():
    x, w, bias = integers(np.float16, 1, 16, 8, 8), integers(np.float16, 150, 16, 3, 3), integers(np.float32, 150)
    out = conv2d(x, w, 2, "SAME", bias=bias, activation="relu", out_dtype=np.float16)
    expected = np.maximum(reference(x, w, 2, (0, 1)) + bias[:, None, None], 0)
    np.testing.assert_array_equal(out, expected.astype(np.float16), strict=True)


@pytest.mark.parametrize("channels", [3, 20])
def test_conv3d(channels):
    x, w = integers(np.float16, 1, channels, 5, 6, 7), integers(np.float16, 9, channels, 2, 3, 3)
    options = {"stride": (2, 1, 2), "padding": ((3, 1), (1, 1), (0, 1)), "dilation": (2, 1, 1)}
    np.testing.assert_array_equal(conv3d(x, w, **options), reference(x, w, **options))


def test_gradients():
    x, w = integers(np.float32, 1, 9, 6, 6), integers(np.float32, 4, 9, 3, 3)
    ours = jax.grad(lambda x, w: (conv2d(x, w, padding=1) ** 2).sum(), (0, 1))(x, w)
    plain = jax.grad(lambda x, w: (jax.lax.conv(x, w, (1, 1), "SAME", "highest") ** 2).sum(), (0, 1))(x, w)
    for got, expected in zip(ours, plain):
        np.testing.assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("w_shape", "options", "message"),
    [
        ((2, 4, 3, 3), {}, "x has 3 channels, but w takes 4"),
        ((2, 3, 3), {}, "x must be NCHW"),
        ((2, 3, 9, 3), {}, "more than the padded image"),
        ((2, 3, 3, 3), {"stride": 0}, "stride must be a positive"),
        ((2, 3, 3, 3), {"padding": -1}, "0 or more"),
        ((2, 3, 3, 3), {"dilation": (1, 1, 1)}, "each of 2 axes"),
    ],
)
def test_refusals(w_shape, options, message):
    with pytest.raises(ValueError, match=message):
        conv2d(np.ones((1, 3, 8, 8), np.float16), np.ones(w_shape, np.float16), **options)

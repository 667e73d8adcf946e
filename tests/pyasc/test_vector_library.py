"""The high-level API's routines on the vector unit, against float64."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ascend_jax as asc


def through_ub(body, outputs, *inputs, **options):
    """Loads `inputs`, calls `body(*outputs, *inputs)` on them in UB, and returns the outputs."""
    sizes = [array.size for array in (*outputs, *inputs)]

    def kernel(a, b, c=None, d=None, e=None):
        views = [asc.GlobalTensor() for _ in sizes]
        for view, address in zip(views, (a, b, c, d, e)):
            view.set_global_buffer(address)
        local = [asc.LocalTensorAuto(view.dtype, size) for view, size in zip(views, sizes)]
        for index in range(len(outputs), len(sizes)):
            asc.data_copy(local[index], views[index], sizes[index])
        body(*local)
        for index in range(len(outputs)):
            asc.data_copy(views[index], local[index], sizes[index])

    return asc.jit(kernel, **options)[1](*outputs, *inputs)[: len(outputs)]


def spread(low, high, signed=True):
    values = np.geomspace(low, high, 100 if signed else 200)
    return np.concatenate([values, -values]) if signed else values


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def digamma(x):
    step = 1e-6 * abs(x)
    return (math.lgamma(x + step) - math.lgamma(x - step)) / (2 * step)


ANY = spread(1e-6, 1e4)
INSIDE_ONE = np.concatenate([spread(1e-6, 0.5)[::2], np.linspace(-0.999, 0.999, 100)])
NEAR_POLES = np.concatenate([spread(1e-4, 1e4, False)[::2], np.linspace(-5.97, 4, 100)])
# The reference, its arguments, and the size below which an error counts as absolute.
FUNCTIONS = {
    "sin": (np.sin, ANY, 0),
    "cos": (np.cos, ANY, 0),
    "tan": (np.tan, ANY, 0),
    "asin": (np.arcsin, INSIDE_ONE, 0),
    "acos": (np.arccos, INSIDE_ONE, 0),
    "atan": (np.arctan, ANY, 0),
    "sinh": (np.sinh, spread(1e-4, 89), 0),
    "cosh": (np.cosh, spread(1e-4, 89), 0),
    "tanh": (np.tanh, ANY, 0),
    "asinh": (np.arcsinh, spread(1e-6, 1e30), 0),
    "acosh": (np.arccosh, 1 + spread(1e-6, 1e30, False), 0),
    "atanh": (np.arctanh, INSIDE_ONE, 0),
    "erf": (np.vectorize(math.erf), spread(1e-3, 20), 0),
    "erfc": (np.vectorize(math.erfc), spread(1e-2, 4), 0),
    "lgamma": (np.vectorize(math.lgamma), NEAR_POLES, 1),
    "digamma": (np.vectorize(digamma), NEAR_POLES, 1),
    "exp": (np.exp, spread(1e-3, 80), 0),
    "log": (np.log, spread(1e-9, 1e9, False), 0),
    "sigmoid": (sigmoid, spread(1e-3, 80), 0),
    "silu": (lambda x: x * sigmoid(x), spread(1e-3, 80), 0),
    "gelu": (lambda x: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))), spread(1e-3, 80), 1),
    "sign": (np.sign, np.arange(-100, 100) / 4, 0),
    "frac": (lambda x: np.modf(x)[0], np.arange(-100, 100) / 4, 0),
    **{name: (getattr(np, name), np.arange(-100, 100) / 4, 0) for name in ("ceil", "floor", "trunc", "round")},
}


def apply_each(names, x, **options):
    def body(dst, src):
        for row, name in enumerate(names):
            getattr(asc.adv, name)(dst[row * x.shape[1] :], src[row * x.shape[1] :], x.shape[1])

    return through_ub(body, [jnp.zeros_like(x)], x, **options)[0]


@pytest.fixture(scope="module")
def results():
    x = np.array([arguments for _, arguments, _ in FUNCTIONS.values()], np.float32)
    return dict(zip(FUNCTIONS, zip(x.astype(np.float64), np.array(apply_each(list(FUNCTIONS), x)))))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_maths_functions(name, results):
    (reference, _, floor), (x, y) = FUNCTIONS[name], results[name]
    np.testing.assert_allclose(y, reference(x), rtol=2e-6, atol=2e-6 * floor)


def test_special_values_in_half_on_the_950():
    names = ["tanh", "atan", "asin", "sign"]
    x = np.tile(np.array([np.nan, np.inf, -np.inf, 0, 1, -1, 2, 0.3], np.float16), (len(names), 2))
    with np.errstate(invalid="ignore"), asc.target("a5"):
        expected = [FUNCTIONS[name][0](x[0].astype(np.float64)).astype(np.float16) for name in names]
        np.testing.assert_array_equal(apply_each(names, x), expected)


def test_gradients_cross_the_joins_of_a_formula():
    x = jnp.tile(jnp.array([0, 0.3, 0.625, -1, 1, 2.5, -7, 200]), (2, 1))
    ours = jax.grad(lambda x: apply_each(["tanh", "sin"], x).sum())(x)
    np.testing.assert_allclose(ours, [1 - np.tanh(x[0]) ** 2, np.cos(x[1])], atol=1e-5)


def test_a_count_that_needs_several_passes_over_the_scratch():
    x = np.linspace(-9, 9, 16008, dtype=np.float32)[None]
    np.testing.assert_allclose(apply_each(["sigmoid"], x, auto_sync=False), sigmoid(x.astype(float)), rtol=2e-6)


def test_binary_functions():
    x, y = np.array([[2, -2, -2, -2, 0, 0, 1, 0.3], [3, 3, 2, 0.5, 0, 2, np.nan, -4.5]], np.float32)
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(through_ub(asc.adv.power, [0 * x], x, y)[0], x.astype(float) ** y, rtol=2e-6)
    a, b = np.random.default_rng(0).integers(-(2**15), 2**15, (2, 48), np.int16)
    np.testing.assert_array_equal(through_ub(asc.adv.xor, [0 * a], a, b)[0], a ^ b)
    base, exponent = np.arange(-4, 4, dtype=np.int32), np.arange(15, -1, -2, dtype=np.int32) - 1
    np.testing.assert_array_equal(through_ub(asc.adv.power, [0 * base], base, exponent)[0], base**exponent)


@pytest.mark.parametrize(("dtype", "shape", "rtol"), [(np.float32, (5, 200), 2e-6), (np.float16, (40, 1008), 1e-3)])
def test_softmax(dtype, shape, rtol):
    def body(dst, sums, maxima, src):
        src.set_shape_info(asc.ShapeInfo(asc.array(asc.int32, shape)))
        asc.adv.softmax(dst, sums, maxima, src, asc.adv.SoftmaxTiling())

    x = np.random.default_rng(0).uniform(-1, 1, shape).astype(dtype)
    blocks = np.zeros((shape[0], 32 // x.itemsize), dtype)
    y, sums, maxima = through_ub(body, [np.zeros_like(x), blocks.copy(), blocks.copy()], x)
    shifted = np.exp(x.astype(float) - x.max(1, keepdims=True))
    np.testing.assert_allclose(y, shifted / shifted.sum(1, keepdims=True), rtol=rtol)
    np.testing.assert_allclose(sums, blocks + shifted.sum(1, keepdims=True), rtol=rtol)
    np.testing.assert_array_equal(maxima, blocks + x.max(1, keepdims=True))


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-6), (np.float16, 1e-3)])
def test_rmsnorm(dtype, rtol):
    tiling = asc.adv.RmsNormTiling(b_length=2, s_length=3, h_length=80, original_h_length=80)
    x, gamma = (np.random.default_rng(0).uniform(1, 2, shape).astype(dtype) for shape in ((6, 80), 80))
    (y,) = through_ub(lambda *tensors: asc.adv.rmsnorm(*tensors, 0.25, tiling), [np.zeros_like(x)], x, gamma)
    np.testing.assert_allclose(y, x / np.sqrt((x.astype(float) ** 2).mean(1, keepdims=True) + 0.25) * gamma, rtol=rtol)


def test_quant_works_in_half_and_saturates():
    x = np.random.default_rng(0).uniform(-90, 90, 320).astype(np.float32)
    (y,) = through_ub(lambda dst, src: asc.adv.quant(dst, src, 1.7, 0.9), [np.zeros(320, np.int8)], x)
    np.testing.assert_array_equal(y, np.rint(x.astype(np.float16) * np.float16(1.7) + np.float16(0.9)).clip(-128, 127))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_concat_and_extract_around_a_sort(dtype):
    def body(values, order, src, indices):
        joined, records = asc.LocalTensor(src.dtype), asc.LocalTensorAuto(src.dtype, 64 * 4)
        asc.adv.concat(joined, src, records, 2)
        asc.sort32(records, joined, indices, 2)
        asc.adv.extract(values, order, records, 2)

    x, indices = np.random.default_rng(0).permutation(64).astype(dtype), np.arange(64, dtype=np.uint32)
    values, order = through_ub(body, [0 * x, 0 * indices], x, indices)
    np.testing.assert_array_equal(values, -np.sort(-x.reshape(2, 32)).ravel())
    np.testing.assert_array_equal(x[order], values)


def test_no_room_to_work_in_is_a_fault():
    x = np.zeros(23 * 1024, np.float32)
    with pytest.raises(asc.KernelError, match="to work in"):
        through_ub(asc.adv.tanh, [x.copy()], x)

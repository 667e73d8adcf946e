"""`asc.adv.Matmul` and the host's tiling classes, against NumPy on small integers, where sums are exact."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from shorthand import gm

import ascend_jax as asc
from ascend_jax.adv import Matmul, MatmulType, TCubeTiling, host

GM, ND, NZ = asc.TPosition.GM, asc.CubeFormat.ND, asc.CubeFormat.NZ


def matrices(dtype, *shapes):
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def exact(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def tiling_of(m, n, k, base=(32, 32), **fields):
    sizes = {"m": m, "n": n, "k_a": k, "k_b": k, "single_core_m": m, "single_core_n": n, "single_core_k": k}
    return TCubeTiling(used_core_num=1, base_m=base[0], base_n=base[1], base_k=32, **sizes | fields)


def connected(a, c, tiling, pipe=None, formats=(ND, ND, ND), layout=asc.LayoutMode.NONE):
    types = [MatmulType(GM, form, dtype, True, layout) for form, dtype in zip(formats, (a.dtype, a.dtype, c.dtype))]
    matmul = Matmul(*types)
    asc.adv.register_matmul(pipe or asc.TPipe(), None, matmul, tiling)
    return matmul


def on_one_core(body, a, b, c, tiling, *more, cube_only=False, **types):
    """Launches `body(matmul, a, b, c, *more)`, which must be free of all findings, and returns `c`."""

    @asc.jit(matmul_cube_only=cube_only)
    def kernel(a, b, c, tiling, extra):
        matmul = connected(a, c, tiling, **types)
        if asc.get_block_idx() == 0:
            body(matmul, gm(a), gm(b), gm(c), *([gm(extra)] if more else []))
            matmul.end()

    arguments = a, b, c, tiling, more[0] if more else None
    assert asc.check(kernel[1].trace(*arguments)) == []
    return kernel[1](*arguments).c


def multiply(matmul, a, b, c):
    matmul.set_tensor_a(a)
    matmul.set_tensor_b(b)
    matmul.iterate_all(c)


@asc.jit
def shared_out(a, b, bias, c, tiling: TCubeTiling, ta: asc.ConstExpr[bool], tb: asc.ConstExpr[bool]):
    matmul, core = connected(a, c, tiling), asc.get_block_idx()
    if core < tiling.used_core_num:
        along_m = tiling.m.ceildiv(tiling.single_core_m)
        row, col = core % along_m * tiling.single_core_m, core / along_m * tiling.single_core_n
        matmul.set_tensor_a(gm(a + (row if ta else row * tiling.k_a)), ta)
        matmul.set_tensor_b(gm(b + (col * tiling.k_b if tb else col)), tb)
        matmul.set_bias(gm(bias + col))
        matmul.set_tail(min(tiling.single_core_m, tiling.m - row), min(tiling.single_core_n, tiling.n - col))
        matmul.iterate_all(gm(c + row * tiling.n + col))
        matmul.end()


def host_tiling(m, n, k, cores, data_type=host.DataType.DT_FLOAT16, result=host.TPosition.GM):
    tiler, tiling = host.MultiCoreMatmulTiling(host.get_ascendc_platform()), TCubeTiling()
    tiler.set_a_type(host.TPosition.GM, host.CubeFormat.ND, data_type, False)
    tiler.set_c_type(result, host.CubeFormat.ND, host.DataType.DT_FLOAT)
    tiler.set_dim(cores)
    tiler.set_shape(m, n, k)
    tiler.enable_bias(True)
    assert tiler.get_tiling(tiling) == 0
    return tiling


@pytest.mark.parametrize(
    ("chip", "dtype", "bias_dtype", "ta", "tb", "cube_only"),
    [
        ("a2", np.float16, np.float16, False, True, False),
        ("a2", np.float32, np.float32, True, False, True),
        ("a2", np.int8, np.int32, True, False, False),
        ("a5", np.float16, np.float16, False, False, False),
    ],
)
def test_ragged_shapes_on_several_cores(chip, dtype, bias_dtype, ta, tb, cube_only):
    (a, b), (bias,) = matrices(dtype, (70, 45), (45, 83)), matrices(bias_dtype, 83)
    c = np.zeros((70, 83), np.int32 if dtype is np.int8 else np.float32)
    with asc.target(chip):
        arguments = a.T.copy() if ta else a, b.T.copy() if tb else b, bias, c, host_tiling(70, 83, 45, 4), ta, tb
        shared_out[4 if cube_only else 2](*arguments, matmul_cube_only=cube_only)
    np.testing.assert_array_equal(c, exact(a, b) + bias)


@asc.jit
def rectified(a, b, c, tiling: TCubeTiling):
    """Each vector core takes half of the rows, a tile at a time through UB."""
    pipe, queue, size = asc.TPipe(), asc.TQue(asc.TPosition.VECOUT), tiling.base_m * tiling.base_n
    pipe.init_buffer(queue, 2, 4 * size)
    matmul, row = connected(a, c, tiling, pipe), asc.get_block_idx() * tiling.single_core_m
    matmul.set_tensor_a(gm(a + row * tiling.k_a))
    matmul.set_tensor_b(gm(b))
    with matmul.iterate() as count:
        tile, down = queue.alloc_tensor(c.dtype), tiling.single_core_m / tiling.base_m
        matmul.get_tensor_c(tile, en_sequential_write=True)
        asc.relu(tile, tile, size)
        queue.enque(tile)
        tile = queue.deque(c.dtype)
        start = (row + count % down * tiling.base_m) * tiling.n + count / down * tiling.base_n
        gaps = asc.DataCopyParams(tiling.base_m, tiling.base_n / 8, 0, (tiling.n - tiling.base_n) / 8)
        asc.data_copy(gm(c + start), tile, gaps)
        queue.free_tensor(tile)


def test_tiles_through_ub_are_checked_timed_and_differentiable():
    a, b = map(jnp.asarray, matrices(np.float32, (128, 40), (40, 64)))
    c, tiling = jnp.zeros((128, 64)), tiling_of(128, 64, 40, single_core_m=64)
    program = rectified[1].trace(a, b, c, tiling)
    assert asc.check(program) == []
    assert asc.estimate(program).microseconds > 0
    assert {instruction.location.file for core in program.cores for instruction in core.instructions} == {__file__}
    ours = jax.value_and_grad(lambda a, b: (rectified[1](a, b, c, tiling).c ** 2).sum(), (0, 1))(a, b)
    plain = jax.value_and_grad(lambda a, b: (jax.nn.relu(a @ b) ** 2).sum(), (0, 1))(a, b)
    jax.tree.map(np.testing.assert_array_equal, ours, plain)


@pytest.mark.parametrize("order", [asc.IterateOrder.ORDER_M, asc.IterateOrder.ORDER_N])
def test_the_order_of_tiles_and_their_tails(order):
    def body(matmul, a, b, c):
        matmul.set_tensor_a(a)
        matmul.set_tensor_b(b)
        for count in matmul.iterate():
            matmul.get_tensor_c(c[count * 1024 :], en_sequential_write=True)

    a, b = matrices(np.float16, (40, 24), (24, 50))
    c = on_one_core(body, a, b, np.zeros((4, 1024), np.float32), tiling_of(40, 50, 24, iterate_order=order))
    for packed, (i, j) in zip(c, [(0, 0), (0, 32), (32, 0), (32, 32)]):
        row, col = (i, j) if order == asc.IterateOrder.ORDER_N else (j, i)
        tile = exact(a, b)[row : row + 32, col : col + 32]
        np.testing.assert_array_equal(packed[: tile.size], tile.ravel())


@pytest.mark.parametrize("cube_only", [False, True])
def test_partial_sums_and_atomics(cube_only):
    def body(matmul, a, b, c):
        for part in range(2):
            matmul.set_tensor_a(a[32 * part :])
            matmul.set_tensor_b(b[32 * 32 * part :])
            list(matmul.iterate(en_partial_sum=part > 0))
        matmul.get_tensor_c(c, en_atomic=1)

    a, b = matrices(np.float16, (32, 64), (64, 32))
    c = on_one_core(
        body, a, b, np.ones((32, 32), np.float32), tiling_of(32, 32, 64, single_core_k=32), cube_only=cube_only
    )
    np.testing.assert_array_equal(c, exact(a, b) + 1)


def test_operands_and_results_in_ub():
    def body(matmul, a, b, c):
        left, result = asc.LocalTensorAuto(a.dtype, (40, 32)), asc.LocalTensorAuto(c.dtype, (40, 48))
        asc.data_copy(left, a, 40 * 32)
        multiply(matmul, left, b, result)
        asc.data_copy(c, result, 40 * 48)
        matmul.set_tensor_a(a)
        for _ in matmul.iterate():
            matmul.get_tensor_c(result)
        asc.data_copy(c[40 * 48 :], result, 40 * 48)

    a, b = matrices(np.float16, (40, 32), (32, 48))
    c = on_one_core(body, a, b, np.zeros((2, 40, 48), np.float32), tiling_of(40, 48, 32))
    np.testing.assert_array_equal(c, [exact(a, b)] * 2)


@pytest.mark.parametrize("chip", ["a2", "a5"])
def test_fractal_operands_and_results(chip):
    a, b = matrices(np.float16, (48, 32), (32, 64))
    packed = [np.array(asc.layout.pack(x, "NZ")) for x in (a, b)]
    with asc.target(chip):
        c = on_one_core(multiply, *packed, np.zeros((4, 48, 16), np.float32), tiling_of(48, 64, 32), formats=(NZ,) * 3)
    np.testing.assert_array_equal(c.transpose(1, 0, 2).reshape(48, 64), exact(a, b))


def test_quantisation():
    def body(matmul, a, b, c, words):
        matmul.set_quant_vector(words)
        multiply(matmul, a, b, c)
        matmul.set_quant_scalar(int(np.float32(0.25).view(np.uint32)))
        multiply(matmul, a, b, c[40 * 72 :])

    (a, b), scales = matrices(np.int8, (40, 64), (64, 72)), np.float32(0.5) ** (np.arange(72) % 3).astype(np.float32)
    words = scales.view(np.uint32).astype(np.uint64)
    c = on_one_core(body, a, b, np.zeros((2, 40, 72), np.float16), tiling_of(40, 72, 64), words)
    np.testing.assert_array_equal(c, [exact(a, b) * scales, exact(a, b) / 4])


@pytest.mark.parametrize("cube_only", [False, True])
def test_a_batch_broadcasts_the_smaller_side(cube_only):
    def body(matmul, a, b, c):
        matmul.set_tensor_a(a)
        matmul.set_tensor_b(b)
        if cube_only:
            matmul.set_batch_num(4, 2)
        matmul.iterate_batch(c, *((False, 0) if cube_only else (4, 2)), False)

    a, b = matrices(np.float16, (4, 20, 24), (2, 24, 40))
    c, tiling = np.zeros((4, 20, 40), np.float32), tiling_of(20, 40, 24)
    on_one_core(body, a, b, c, tiling, cube_only=cube_only, layout=asc.LayoutMode.NORMAL)
    np.testing.assert_array_equal(c, exact(a, b.repeat(2, 0)))


def test_batches_wait_in_the_workspace_until_they_are_fetched():
    def body(matmul, a, b, c):
        matmul.set_tensor_a(a)
        matmul.set_tensor_b(b)
        matmul.set_workspace(c[1024:])
        matmul.iterate_n_batch(2, 2, 2, True, sync=False)
        for loop in range(2):
            pair = asc.LocalTensorAuto(c.dtype, 512)
            matmul.get_batch_tensor_c(pair, 2, 2, sync=False)
            asc.data_copy(c[512 * loop :], pair, 512)

    a, b = matrices(np.float16, (4, 16, 16), (4, 16, 16))
    c = on_one_core(body, a, b, np.zeros((2, 4, 16, 16), np.float32), tiling_of(16, 16, 16))
    np.testing.assert_array_equal(c, [exact(a, b)] * 2)


def test_batches_of_heads():
    def body(matmul, a, b, c):
        matmul.set_tensor_a(a)
        matmul.set_tensor_b(b, True)
        matmul.set_workspace(c)
        matmul.iterate_n_batch(2, 3, 3, False)

    q, k = matrices(np.float16, (2, 20, 3, 16), (2, 24, 3, 16))
    tiler, tiling = host.BatchMatmulTiling(host.get_ascendc_platform()), TCubeTiling()
    tiler.set_shape(20, 24, 16)
    tiler.set_a_layout(2, 20, 3, 1, 16)
    tiler.set_b_layout(2, 24, 3, 1, 16)
    tiler.set_c_layout(2, 20, 3, 1, 24)
    tiler.get_tiling(tiling)
    c = on_one_core(body, q, k, np.zeros((2, 20, 3, 24), np.float32), tiling, layout=asc.LayoutMode.BSNGD)
    np.testing.assert_array_equal(c, np.einsum("bshd,bthd->bsht", q, k, dtype=np.float64))


def test_two_matmuls_a_barrier_and_a_branch_on_a_result():
    @asc.jit
    def kernel(a, b, middle, c):
        pipe, core = asc.TPipe(), asc.get_block_idx()
        first = connected(a, middle, tiling_of(16, 32, 32, (16, 16)), pipe)
        second = connected(middle, c, tiling_of(16, 32, 32), pipe)
        for _ in range(1 + core):  # the cores come to the barrier after different numbers of requests
            multiply(first, gm(a + core * 512), gm(a), gm(middle + core * 512))
        asc.sync_all()
        multiply(second, gm(middle + (1 - core) * 512), gm(b), gm(c + core * 512))
        if gm(c).get_value(core * 512) != 0.5:
            gm(c).set_value(core * 512, 0.5)

    (a,), (b,) = matrices(np.float16, (32, 32)), matrices(np.float32, (32, 32))
    expected = np.roll(exact(exact(a, a), b), 16, 0)
    expected[::16, 0] = 0.5
    np.testing.assert_array_equal(kernel[1](a, b, np.zeros_like(b), np.zeros_like(b)).c, expected)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (lambda matmul, a, b, c: multiply(matmul, a, b, c[8:]), "bounds"),
        (lambda matmul, a, b, c: matmul.iterate_all(c), "state"),
        (lambda matmul, a, b, c: matmul.get_tensor_c(c), "state"),
        (lambda matmul, a, b, c: matmul.set_bias(c), "state"),
        (lambda matmul, a, b, c: matmul.set_tensor_a(c), "unsupported"),
        (lambda matmul, a, b, c: (matmul.set_tail(0), multiply(matmul, a, b, c)), "range"),
    ],
)
def test_misuse_is_a_fault_on_the_users_line(body, kind):
    @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_1)
    def kernel(a, c):
        body(connected(a, c, tiling_of(32, 32, 32)), gm(a), gm(a), gm(c))

    (finding,) = asc.check(kernel[1].trace(np.zeros(1024, np.float16), np.zeros(1024, np.float32)))
    assert (finding.kind, finding.locations[0].file) == (kind, __file__)


def test_two_blocks_that_write_the_same_result_race():
    kernel = asc.jit(lambda a, c: multiply(connected(a, c, tiling_of(32, 32, 32)), gm(a), gm(a), gm(c)))
    findings = asc.check(kernel[2].trace(np.zeros(1024, np.float16), np.zeros(1024, np.float32)))
    assert {finding.kind for finding in findings} == {"race"}


def test_host_tilings_cover_the_product_and_fit():
    rng, chip = np.random.default_rng(0), asc.current_chip()
    for m, n, k, cores in rng.integers(1, (5000, 5000, 5000, 49), (40, 4)).tolist():
        t = host_tiling(m, n, k, cores, host.DataType.DT_FLOAT, host.TPosition.VECCALC)
        assert asc.ceildiv(m, t.single_core_m) * asc.ceildiv(n, t.single_core_n) == t.used_core_num <= cores
        assert t.single_core_k == k
        assert max(t.base_m, t.base_n) * t.base_k * 4 <= chip.l0a_bytes
        assert t.base_m * t.base_n * 4 <= chip.ub_bytes // 3


def test_host_tilings_divide_round_shapes_evenly():
    for m, n, cores in [(1024, 640, 2), (512, 1024, 48), (768, 384, 16), (128, 30720, 24)]:
        t = host_tiling(m, n, 256, cores)
        assert (
            m % t.single_core_m == n % t.single_core_n == t.single_core_m % t.base_m == t.single_core_n % t.base_n == 0
        )
        assert t.used_core_num > cores // 2

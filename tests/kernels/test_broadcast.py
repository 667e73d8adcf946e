import json

import jax
import numpy as np
import pytest
from kernel_checks import assert_clean, assert_same, bfloat16, normal

import ascend_jax as asc
from ascend_jax import kernels


def any_bits(shape, dtype):
    size = np.dtype(dtype).itemsize
    bits = np.random.default_rng(0).integers(0, 2 if dtype is bool else 256**size, shape, f"u{size}")
    return np.asarray(bits).view(dtype)


def test_the_planner_gives_the_vendors_numbers(cases):
    for case in json.loads((cases / "broadcast_tiling.json").read_text()):
        options = case["operands"] | case["platform"] | {"nBufferNum": case["nBufferNum"]}
        plan = asc.plan_broadcast(case["src_shape"], case["dst_shape"], case["dtype"], **options)
        if case["accepted"]:
            assert plan.policy._asdict() == case["policy"]
            assert plan.param.workspaceSize == case["workspaceSize"]
            assert json.loads(json.dumps(plan.param.tilingData._asdict())) == case["tiling"]


@pytest.mark.parametrize(
    ("src", "dst", "pattern"),
    [
        ((4, 1, 4), (4, 1, 4), asc.AB_PATTERN.A),
        ((4, 4, 1), (4, 4, 9), asc.AB_PATTERN.AB),
        ((), (3, 3), asc.AB_PATTERN.AB),
        ((9,), (2, 3, 9), asc.AB_PATTERN.ABA),
        ((2, 1, 9), (2, 3, 9), asc.AB_PATTERN.ABA),
        ((3, 1), (2, 3, 9), asc.AB_PATTERN.ABAB),
        ((2, 1, 2, 1, 2), (2, 2, 2, 2, 2), asc.AB_PATTERN.ABABA),
    ],
)
def test_patterns(src, dst, pattern):
    assert asc.plan_broadcast(src, dst, "float32").policy.patternID == pattern


@pytest.mark.parametrize(
    ("src", "dst", "dtype"),
    [
        ((), (), "float32"),
        ((1, 1), (0, 3), "float32"),
        ((1, 1001), (37, 1001), "float32"),
        ((1001, 1), (1001, 77), bfloat16),
        ((301, 1), (301, 67), "int8"),
        ((67,), (35, 67), bool),
        ((3000, 1, 3), (3000, 2, 3), "uint8"),
        ((3, 1, 9001), (3, 2, 9001), "int32"),
        ((1, 2) * 4, (3, 2) * 4, "float16"),
    ],
)
def test_bits_are_broadcast_as_in_numpy(src, dst, dtype):
    x = any_bits(src, dtype)
    assert_same(kernels.broadcast_to(x, dst), np.broadcast_to(x, dst))
    assert_clean(kernels.broadcast_to, x, dst)


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_and_buffer_counts(seed):
    random = np.random.default_rng(seed)
    dst = tuple(random.permutation([1, 2, 5, 33, 70])[: random.integers(2, 6)].tolist())
    x = any_bits(tuple(n if random.random() < 0.5 else 1 for n in dst), f"i{2 ** (seed % 3)}")
    assert_same(kernels.broadcast_to(x, dst, buffers=1 + seed % 4, blocks=1 + seed % 5), np.broadcast_to(x, dst))


def test_the_tiling_drives_the_kernel():
    x, y = normal((1, 3000)), np.zeros((50, 3000), np.float32)
    plan = asc.plan_broadcast(x.shape, y.shape, x.dtype, vector_cores=2)
    assert_same(asc.broadcast_kernel[plan.blocks](x, y.copy(), None, plan).y, np.broadcast_to(x, y.shape))
    tiling = plan.param.tilingData
    only_first_core = plan._replace(passes=(plan.param._replace(tilingData=tiling._replace(A0=1)),))
    written = asc.broadcast_kernel[plan.blocks](x, y, None, only_first_core).y.any(0)
    assert written.sum() == tiling.factorACntPerCore < 3000


def test_a_stage_is_fused_and_followed_when_it_changes():
    x = normal((9, 1, 5))

    def stage(dst, src, count):
        asc.muls(dst, src, factor, count)

    for factor in (2.0, 3.0):
        got = kernels.broadcast_to(x, (4, 9, 3, 5), stage=stage)
        assert_same(got, np.broadcast_to(x * np.float32(factor), (4, 9, 3, 5)))


def test_the_gradient_sums_the_copies():
    gradient = jax.grad(lambda x: kernels.broadcast_to(x, (2, 5, 7)).sum())(normal((5, 1)))
    assert_same(gradient, np.full((5, 1), 14, np.float32))


@pytest.mark.parametrize("shape", [(3, 4), (2,), (-1, 2, 3), (2.0, 3)])
def test_shapes_that_numpy_refuses(shape):
    with pytest.raises(ValueError, match="shape"):
        kernels.broadcast_to(normal((2, 3)), shape)

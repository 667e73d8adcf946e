import functools

import numpy as np
import pytest
from kernel_checks import assert_clean, assert_same, bfloat16, normal

from ascend_jax import kernels

OPS = {"add": np.add, "max": np.maximum, "min": np.minimum}


@pytest.mark.parametrize(("op", "dtype"), [("add", "float16"), ("max", "int8"), ("min", bfloat16)])
def test_atomic_copy(op, dtype):
    dst, src = normal((7, 43), dtype), normal((7, 43), dtype, seed=1)
    want = OPS[op](dst, src)
    assert_same(kernels.atomic_copy(dst, src, op, tile=50, blocks=2), want)
    assert_same(dst, normal((7, 43), dtype))
    assert_clean(kernels.atomic_copy, dst, src, op, tile=50, blocks=2)


@pytest.mark.parametrize(("shape", "op"), [((5, 301), "add"), ((1, 9), "max"), ((3, 0), "min")])
def test_every_rank_gets_the_reduction_in_order_of_rank(shape, op):
    x = normal(shape)
    want = np.broadcast_to(functools.reduce(OPS[op], x), shape)
    assert_same(kernels.all_reduce(x, op, tile=64, blocks=2), want)
    assert_clean(kernels.all_reduce, x, op, tile=64, blocks=2)


def test_there_is_no_atomic_product():
    with pytest.raises(ValueError, match="op must be one of add, max, min"):
        kernels.all_reduce(normal((2, 8)), "mul")

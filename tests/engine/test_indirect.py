import jax.numpy as jnp
import numpy as np
import pytest

from ascend_jax.flow.indirect import _put_in_order, _put_in_rounds


@pytest.mark.parametrize("put", [_put_in_order, _put_in_rounds])
@pytest.mark.parametrize("combine", [None, lambda old, new: 3 * old + new])
def test_overlapping_stores_land_in_their_order(put, combine):
    rng = np.random.default_rng(0)
    starts, data = rng.integers(0, 96, 20, np.int32), rng.integers(1, 9, (20, 4), np.int32)
    expected = np.ones(100, np.int32)
    for start, values in zip(starts, data):
        expected[start : start + 4] = combine(expected[start : start + 4], values) if combine else values
    if put is _put_in_order and jnp.ones(1).device.platform != "cpu":
        pytest.skip("only a CPU scatters in order")
    np.testing.assert_array_equal(put(jnp.ones(100, jnp.int32), data, starts, combine), expected)

import itertools
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ascend_jax import layout as L
from ascend_jax.dtypes import float16, int4

NESTED = L.make_layout(((2, 4), (3, 2), 5), ((3, 12), (1, 6), -48))


def tuples(value):
    return tuple(map(tuples, value)) if isinstance(value, list) else value


def test_vendor_cases(cases):
    for case in json.loads((cases / "layout.json").read_text()):
        given, want = dict(case["given"]), case["expected"]
        layout = L.named(given.pop("format"), **given) if "format" in given else L.make_layout(**given)
        assert (layout.shape, layout.stride) == (tuples(want["shape"]), tuples(want["stride"]))
        for measure in ("rank", "size", "capacity", "coshape", "cosize"):
            assert getattr(L, measure)(layout) == want[measure]
        assert [L.size(layout, 0), L.size(layout, 1)] == want["size_of_modes_0_and_1"]
        for point in want["offsets"]:
            assert layout(point["coord"]) == point["offset"]
        for cut in want.get("slices", []):
            tile = L.slice(layout, cut["coord"], cut["extent"])
            assert (tile.offset, tile.shape, tile.stride) == tuples([cut["offset"], cut["shape"], cut["stride"]])


@pytest.mark.parametrize("seed", range(20))
def test_laws_hold_at_every_index(seed):
    rng = np.random.default_rng(seed)
    extents, steps = rng.integers(1, 5, 4), rng.integers(-9, 10, 4)
    layout = L.make_layout(*(((a, (b, c)), d) for a, b, c, d in (extents, steps)))
    want = np.stack(np.unravel_index(np.arange(extents.prod()), extents, order="F"), 1) @ steps
    assert [layout(index) for index in range(L.size(layout))] == want.tolist()
    np.testing.assert_array_equal(L.offsets(layout).ravel(order="F"), want)
    assert L.cosize(layout) == L.coshape(layout) == np.ptp(want) + 1
    assert L.capacity(layout) == (extents * steps).max()
    assert L.is_injective(layout) == (len(set(want)) == len(want))


def test_default_strides():
    assert L.make_layout((2, 3, 4)).stride == (12, 4, 1)
    assert L.make_layout(L.make_shape(L.make_shape(3, 2), L.make_shape(5, 7))).stride == ((1, 15), (3, 30))


def test_indices_are_a_path_or_a_list():
    assert (L.size(NESTED, 0, 1), L.rank(NESTED), L.rank(NESTED, 0), L.rank(NESTED, 2)) == (4, 3, 2, 1)
    assert L.depth(NESTED) == 5
    assert L.get(NESTED, 1, 0) == L.make_layout((3,), (1,))
    assert L.get(NESTED, 1) == L.select(NESTED, 1) == L.make_layout((3, 2), (1, 6))
    assert L.select(NESTED, 2, 0) == L.make_layout((5, (2, 4)), (-48, (3, 12)))
    assert (L.get_shape(NESTED, 2), L.get_stride(NESTED, 2, 1)) == (5, (-48, (1, 6)))
    assert (L.capacity(NESTED, 1, 2), L.cosize(NESTED, 2), L.coshape(NESTED, 0, 1)) == (12, 193, 48)


def test_integer_coordinates_neither_wrap_nor_floor():
    layout = L.make_layout((10, 20))
    assert (layout(203), layout(-13), layout(3, 7), layout(L.make_coord(3, 7))) == (80, -61, 67, 67)


@pytest.mark.parametrize("xp", [np, jnp])
def test_narrow_array_coordinates_broadcast_without_wrapping(xp):
    rows = xp.arange(100, dtype=np.uint8)
    np.testing.assert_array_equal(L.make_layout((100, 100))(rows[:, None], rows), np.arange(10000).reshape(100, 100))


def test_a_layout_is_a_hashable_value_and_a_pytree():
    assert len({L.make_layout([2, np.int32(3)]), L.make_layout((2, 3), (3, 1))}) == 1
    assert jax.tree.leaves(NESTED) == [3, 12, 1, 6, -48]
    assert jax.jit(lambda layout: layout(77))(NESTED) == NESTED(77)


def test_named_formats_take_any_spelling_of_a_type():
    assert len({L.named("nz", 20, 40, dtype) for dtype in (None, float16, "bfloat16", np.int16, jnp.float16)}) == 1
    assert L.named("NZ", 1, 1, int4).shape == ((16, 1), (64, 1))
    assert L.named("NN", 9, 20, "float8_e8m0fnu") == L.make_layout(((2, 4), (16, 2)), ((1, 32), (2, 144)))
    np.testing.assert_array_equal(L.offsets(L.named("DNExt", 3, 5)), np.arange(15).reshape(5, 3).T)
    np.testing.assert_array_equal(L.offsets(L.named("NDExt", 3, 5)), np.arange(15).reshape(3, 5))


@pytest.mark.parametrize("name", ["ND", "DN", "NDExt", "NZ", "ZZ", "ZN"])
def test_slices_address_the_elements_of_their_parent(name):
    layout = L.named(name, 48, 64)
    table = L.offsets(layout)
    for row, col in itertools.product((0, 32), (16, 48)):
        np.testing.assert_array_equal(L.offsets(L.slice(layout, (row, col), (32, 32))), table[row:, col:][:32, :32])
    np.testing.assert_array_equal(L.offsets(L.slice(L.slice(layout, (16, 16)), (16, 0))), table[32:, 16:])


def test_nested_and_batched_slices():
    nz = L.named("NZ", 32, 64)
    tile = L.slice(nz, ((0, 1), (4, 3)), L.named("ZZ", 32, 32))
    assert (tile.offset, tile.shape, tile.stride) == (1796, ((16, 1), (12, 1)), nz.stride)
    tile = L.slice(L.named("NZ", 32, 64, batch=3), (2, (16, 16)), (5, (1, 17)))
    assert (tile.offset, tile.shape) == (4096 + 768, (1, ((16, 1), (16, 2))))
    with pytest.warns(UserWarning, match="inside a fractal"):
        assert L.slice(nz, (0, 8), (16, 16)).offset == 8


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: L.make_shape(), ValueError, "empty"),
        (lambda: L.make_shape(4, 0), ValueError, "zero"),
        (lambda: L.make_layout(((4, 0), (1, 1))), ValueError, "zero"),
        (lambda: L.make_layout((2.0, 3)), TypeError, "integer"),
        (lambda: L.make_layout(4), TypeError, "tuple"),
        (lambda: L.make_layout((4,), 1), TypeError, "tuple"),
        (lambda: L.make_layout((4,), ("1",)), TypeError, "real numbers"),
        (lambda: L.make_layout((4, 2), (1,)), ValueError, "not compatible"),
        (lambda: L.make_layout((4, 2), (1, (4, 8))), ValueError, "not compatible"),
        (lambda: L.make_layout((4, (2, 2))), ValueError, "no default"),
        (lambda: L.make_layout(((2, 2), 4)), ValueError, "no default"),
        (lambda: L.make_layout(((2, 2), (2, 2, 2))), ValueError, "no default"),
        (lambda: L.make_layout(((2,), (2,), (2,))), ValueError, "no default"),
        (lambda: NESTED(1, 2), ValueError, "ranks differ"),
        (lambda: NESTED(1, 2, (0, 0)), ValueError, "ranks differ"),
        (lambda: NESTED(1.5), TypeError, "integers"),
        (lambda: L.make_layout((1 << 16, 1 << 16))(jnp.arange(2)), OverflowError, "do not fit"),
        (lambda: L.size(NESTED, 3), IndexError, "no mode 3"),
        (lambda: L.get(NESTED, 2, 0), IndexError, "leaf"),
        (lambda: L.size((2, 3)), TypeError, "expected a Layout"),
        (lambda: L.named("NX", 4, 4), ValueError, "unknown format"),
        (lambda: L.named("NN", 4, 4, "float16"), ValueError, "scale factors"),
        (lambda: L.slice(L.named("ND", 4, 4), (4, 0), (1, 1)), IndexError, "outside"),
        (lambda: L.slice(L.named("ND", 4, 4), (0, 0), (1,)), ValueError, "cannot slice"),
        (lambda: jax.jit(lambda i: L.slice(NESTED, (0, 0, i)))(1), TypeError, "trace time"),
    ],
)
def test_rejections(call, error, message):
    with pytest.raises(error, match=message):
        call()

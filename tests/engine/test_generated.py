"""The engine gives `CoreState`'s bytes on generated programs."""

import numpy as np
import pytest
from generated import cube_steps, vector_steps
from generated.harness import LOCAL_BYTES, assert_engine_matches_machine, random_memory
from generated.loops import looping_program
from generated.products import convolution_program, product_program
from shorthand import gm

import ascend_jax as asc
from ascend_jax.engine import Tuning

# Rolls, cuts and speculates at sizes where it would not pay, so that small programs take those paths.
EAGER = Tuning(large=0, least_saving=2, speculate_from=0)


@pytest.mark.parametrize("seed", range(16))
def test_loops_with_overlaps_strides_tails_and_reinterpretation(seed):
    assert_engine_matches_machine(*looping_program(seed), EAGER if seed % 2 else None)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("make", [product_program, convolution_program])
def test_tilings_of_products_and_convolutions(make, seed):
    assert_engine_matches_machine(*make(seed), EAGER if seed % 2 else None)


def mixed_program(seed, steps, position):
    """The steps in a random order, between loading a buffer and storing it."""

    @asc.jit
    def kernel(data, start, end):
        rng = np.random.default_rng(seed)
        local = asc.LocalTensor(asc.uint8, position, 0)
        asc.data_copy(local, gm(start), LOCAL_BYTES)
        for index in rng.permutation(len(steps)):
            steps[index](rng, gm(data))
        asc.data_copy(gm(end), local, LOCAL_BYTES)

    arrays = [random_memory(np.random.default_rng([seed, index])) for index in range(3)]
    return kernel[1].trace(*arrays), arrays


def in_fours(steps):
    """Each step is in two of the groups."""
    return [(steps * 2)[start : start + 4] for start in range(0, len(steps), 2)]


@pytest.mark.parametrize("seed, steps", list(enumerate(in_fours(vector_steps.STEPS + cube_steps.VECTOR_CORE_STEPS))))
def test_every_family_on_a_vector_core(seed, steps):
    assert_engine_matches_machine(*mixed_program(seed, steps, asc.TPosition.VECIN), EAGER if seed % 2 else None)


@pytest.mark.parametrize("seed, steps", list(enumerate(in_fours(cube_steps.CUBE_CORE_STEPS))))
def test_every_family_on_a_cube_core(seed, steps):
    assert_engine_matches_machine(*mixed_program(seed, steps, asc.TPosition.A1))

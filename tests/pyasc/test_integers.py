"""Run-time numbers follow C, and literals follow Python."""

import ctypes
import math
import operator
from fractions import Fraction

import jax
import numpy as np
import pytest

import ascend_jax as asc

WRAPPED = asc.ConstExpr(-7)


def run(function, *args, blocks=1):
    """What a function appends to its first argument when it is traced as a kernel, and the findings."""
    seen = []
    program = asc.jit(function)[blocks].trace(seen, *args)
    return seen, program.findings


def c_divide(a, b):
    return math.trunc(Fraction(a, b))


C_RULES = {
    operator.add: operator.add,
    operator.sub: operator.sub,
    operator.mul: operator.mul,
    operator.truediv: c_divide,
    operator.floordiv: c_divide,
    operator.mod: lambda a, b: int(math.fmod(a, b)),
    operator.and_: operator.and_,
    operator.xor: operator.xor,
    lambda a, b: asc.number(a, asc.int32).ceildiv(b): lambda a, b: math.ceil(Fraction(a, b)),
}


def test_operators_agree_with_c():
    rng = np.random.default_rng(0)
    pairs = (rng.integers(-(2**31), 2**31, (200, 2)) >> rng.integers(0, 29, (200, 2))).tolist()

    def kernel(seen):
        for a, b in pairs:
            for ours, rule in C_RULES.items():
                x, y = asc.number(a, asc.int32), asc.number(b or 1, asc.int32)
                seen.append(({ours(x, y), ours(a, y), ours(x, b or 1)}, {ctypes.c_int32(rule(a, b or 1)).value}))

    seen, _ = run(kernel)
    assert len(seen) == 200 * len(C_RULES)
    assert all(ours == expected for ours, expected in seen)


def test_what_is_known_only_at_run_time():
    closed_over = -7

    @asc.jit
    def halve(value, fixed: asc.ConstExpr[int]):
        assert (value // 2, fixed // 2) == (-3, -4)
        return -7

    def kernel(seen, n: int, fixed: asc.ConstExpr[int]):
        run_time = [n, asc.get_block_idx() - 7, -7 if fixed else 0, halve(-7, -7), min(n + 9, -7)]
        run_time += [i - 7 for i in range(1)] + [i - 7 for i in asc.range(1)]
        literal = [-7, fixed, WRAPPED, closed_over, *[i - 7 for i in asc.static_range(1)]]
        early = late = 0
        if fixed < 0:
            early = -7
        if n < 0:
            late = -7
        seen += [[value // 2 for value in [*run_time, late]], [value // 2 for value in [*literal, early]]]

    assert run(kernel, -7, -7) == ([[-3] * 8, [-4] * 6], [])


def test_the_run_time_operand_sets_the_type():
    def kernel(seen, n: int, wide):
        seen += [n * 2.5, 2.5 * n, 1.0 / n, wide * 2**31, (n + wide).dtype, (wide + n).dtype]
        seen += [n.cast(asc.float32) / 9, (n - 4).cast(asc.uint8)]

    seen, findings = run(kernel, 3, np.int64(4))
    assert seen == [6, 6, 0, 2**33, asc.int32, asc.int64, float(np.float32(3) / np.float32(9)), 255]
    assert [(finding.severity, "fraction" in finding.message) for finding in findings] == [("warning", True)] * 3


@pytest.mark.parametrize(
    ("expression", "words"),
    [(lambda n: n * n, "overflow"), (lambda n: 1 // (n - n), "zero"), (lambda n: 1 << n, "shifted")],
)
def test_faults_name_the_line(expression, words):
    (finding,) = run(lambda seen, n: expression(n), 2**16)[1]
    assert (finding.kind, finding.severity) == ("range", "error")
    assert words in finding.message
    assert "lambda n:" in finding.locations[0].text


def test_an_argument_that_is_too_large_is_reported():
    (finding,) = run(lambda seen, n: None, 2**31)[1]
    assert "argument n" in finding.message


def test_a_kernel_without_source_still_counts_in_c():
    namespace = {}
    exec("def kernel(seen):\n    for i in range(1):\n        seen.append((i - 7) // 2)", namespace)
    assert run(namespace["kernel"])[0] == [-3]
    assert namespace["__builtins__"]["range"] is range


def test_a_file_that_has_changed_is_not_read(tmp_path):
    path, namespace = tmp_path / "edited.py", {}
    path.write_text("def kernel(seen):\n    seen.append(2)\n")
    exec(compile("def kernel(seen):\n    seen.append(1)\n", str(path), "exec"), namespace)
    assert run(namespace["kernel"])[0] == [1]


def test_ordinary_python_survives_the_rewrite():
    step = 1

    class Counter:
        __hidden = 5

        @asc.jit
        def kernel(self, seen):
            nonlocal step
            range = lambda n: [n]  # noqa: E731
            for i in range(self.__hidden):
                with np.errstate():
                    if i:
                        continue
                seen.append("unreachable")
            step += 1
            seen.append(step)

    assert run(lambda seen: Counter().kernel(seen), blocks=2)[0] == [2, 3]


class Inner(asc.Struct):
    count = asc.Field(asc.uint16, default=8)


class Tiling(asc.Struct):
    shift = asc.Field(asc.int32)
    scale = asc.Field(asc.float32, default=1.0)
    inner = asc.StructField(Inner)


def test_each_core_has_its_own_typed_copy_of_a_struct():
    def kernel(seen, tiling: Tiling):
        seen.append((tiling.shift // 2, tiling.inner.count.dtype, tiling.inner.count))
        tiling.inner.count = 9

    tiling = Tiling(shift=-7)
    assert run(kernel, tiling, blocks=2)[0] == [(-3, asc.uint16, 8)] * 2
    assert (tiling.shift // 2, tiling.inner.count) == (-4, 8)
    assert tiling.pack() == np.int32(-7).tobytes() + np.float32(1).tobytes() + b"\x08\0\0\0"


@pytest.mark.parametrize(
    ("fields", "error"),
    [
        ({}, TypeError),
        ({"shift": 0.5}, TypeError),
        ({"shift": 2**32}, OverflowError),
        ({"shift": 0, "x": 1}, AttributeError),
    ],
)
def test_a_struct_refuses_what_it_cannot_hold(fields, error):
    with pytest.raises(error, match="Tiling"):
        Tiling(**fields)


@asc.jit
def scaled(x: asc.GlobalAddress, tiling: Tiling):
    gm = asc.GlobalTensor()
    gm.set_global_buffer(x)
    gm.set_value(0, gm.get_value(tiling.shift) * tiling.scale)


def test_struct_fields_are_seen_to_change_and_floats_have_gradients():
    x, tiling = jax.numpy.arange(8.0), Tiling(shift=2, scale=3)
    assert scaled[1](x, tiling).x[0] == 6
    tiling.shift, tiling.scale = 5, 0.5
    assert scaled[1](x, tiling).x[0] == 2.5
    assert jax.grad(lambda scale: scaled[1](x, Tiling(shift=3, scale=scale)).x[0])(2.0) == 3


def test_values_read_from_memory_follow_the_same_rules():
    @asc.jit
    def kernel(x: asc.GlobalAddress):
        gm = asc.GlobalTensor()
        gm.set_global_buffer(x)
        a, b = gm.get_value(0), gm.get_value(1)
        for index, value in enumerate([a / b, a % b, a.ceildiv(b), (-a).ceildiv(b)]):
            gm.set_value(index, value)

    assert kernel[1](np.array([-7, 2, 0, 0], np.int32)).x.tolist() == [-3, -1, -3, 4]

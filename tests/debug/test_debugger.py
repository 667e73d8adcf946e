import numpy as np
import pytest
from check.faulty import Position, trace, ub
from shorthand import fence, gm

import ascend_jax as asc
from ascend_jax.debug import Debugger, explain, memory_map, show

X = np.arange(256, dtype=np.float32)


@asc.jit
def doubled(x: asc.GlobalAddress, y: asc.GlobalAddress):
    for i in range(2):
        start = 128 * asc.get_block_idx() + 64 * i
        asc.data_copy(ub(i), gm(x)[start:], 64)
        fence("MTE2_V")
        asc.add(ub(2 + i), ub(i), ub(i), 64)
        fence("V_MTE3")
        asc.data_copy(gm(y)[start:], ub(2 + i), 64)


@pytest.fixture(scope="module")
def program():
    return doubled[2].trace(X, X.copy())


def test_stops_before_a_line(program):
    line = next(at.location.line for at in program.cores[0].instructions if at.op.name == "add")
    debugger = Debugger(program, X, y=np.zeros_like(X)).run_to(line, file="test_debugger.py", core=1, hit=2)
    assert debugger.position == (1, 10) and "asc.add(" in repr(debugger)
    np.testing.assert_array_equal(debugger.state.read(ub(1)), X[192:])
    np.testing.assert_array_equal(np.ravel(debugger.operands()[0]), X[192:])
    assert np.isnan(debugger.state.read(ub(3))).all()
    np.testing.assert_array_equal(debugger.step().state.read(ub(3)), 2 * X[192:])
    np.testing.assert_array_equal(debugger.arrays["y"], np.where(X < 192, 2 * X, 0))
    np.testing.assert_array_equal(debugger.finish().arrays["y"], 2 * X)
    assert debugger.finished


def test_bad_requests_say_why(program):
    with pytest.raises(TypeError, match="x, y"):
        Debugger(program, X)
    with pytest.raises(ValueError, match="traced as float32"):
        Debugger(program, X, X[:8])
    with pytest.raises(LookupError, match="no hit 5: 4 instructions"):
        Debugger(program, X, X).run_to(name="add", hit=5)
    with pytest.raises(LookupError, match="no core 2"):
        memory_map(program, 2)
    with pytest.raises(LookupError, match="no array 'z'"):
        explain(program, "z", 0)
    with pytest.raises(IndexError, match="outside y"):
        explain(program, "y", 256)


@pytest.mark.parametrize("target", ["a2", "a5"])
def test_the_cube_s_tiles_are_shown_as_matrices(target):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 4, shape).astype(np.float16) for shape in ((32, 48), (48, 64)))
    with asc.target(target):
        program = asc.kernels.matmul.trace(a, b, blocks=1)
    arrays = {"a": a, "b": b}
    arrays = [arrays.get(spec.name, np.zeros(spec.shape, spec.dtype.numpy)) for spec in program.arrays]
    debugger = Debugger(program, *arrays).run_to(name="mmad")
    left, right = debugger.operands()
    np.testing.assert_array_equal(left, a)
    np.testing.assert_array_equal(right, b)
    state, product = debugger.step().state, a.astype(np.float32) @ b
    for position, expected in (Position.A2, a), (Position.B2, b), (Position.CO1, product):
        tensor = asc.LocalTensor(expected.dtype, position, 0, expected.size)
        np.testing.assert_array_equal(show(state, tensor, expected.shape), expected)


def test_show_takes_a_format_or_a_layout():
    matrix = X[:128].reshape(16, 8).repeat(2, 1)
    tensor = ub(0, count=256)
    state = asc.CoreState.create().write(tensor, asc.layout.pack(matrix, "NZ"))
    np.testing.assert_array_equal(show(state, tensor, (16, 16), "NZ"), matrix)
    np.testing.assert_array_equal(show(state, tensor, asc.layout.named("NZ", 16, 16, "float32")), matrix)
    np.testing.assert_array_equal(show(state, tensor, (2, 4, 2)), show(state, tensor)[:16].reshape(2, 4, 2))


def test_memory_map(program):
    memory = memory_map(program)
    rows = [(each.start, each.end, each.written, each.writers, each.readers) for each in memory.buffers["UB"]]
    assert rows[1:3] == [(1024, 1280, 256, ("MTE2",), ("V",)), (2048, 2304, 256, ("V",), ("MTE3",))]
    assert "1024 of 196608 bytes" in str(memory)


def test_explain_an_element(program):
    explanation = explain(program, "y", 200)
    assert [step[:3] for step in explanation.steps] == [(1, 7, "data_copy"), (1, 10, "add"), (1, 13, "data_copy")]
    assert explanation.inputs.keys() == {"x"} and explanation.inputs["x"].tolist() == [[200]]
    assert "asc.add(" in str(explanation) and explanation.unwritten is None
    assert "no instruction writes it" in str(explain(program, "x", 0))


def test_explain_follows_a_product_to_one_row_and_one_column():
    program = asc.kernels.matmul.trace(np.zeros((70, 100), np.float16), np.zeros((100, 90), np.float16), tile_m=32)
    inputs = explain(program, "out", (40, 77)).inputs
    assert inputs["a"].tolist() == [[40, k] for k in range(100)]
    assert inputs["b"].tolist() == [[k, 77] for k in range(100)]


def test_explain_names_unwritten_bytes():
    def body(x, y):
        asc.data_copy(ub(0), x, 32)
        fence("MTE2_V")
        asc.exp(ub(1), ub(0), 64)
        fence("V_MTE3")
        asc.data_copy(y, ub(1), 64)

    assert explain(trace(body), "y", 31).unwritten is None
    assert explain(trace(body), "y", 32).unwritten.name == "exp"

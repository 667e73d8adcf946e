import jax
import numpy as np
import pytest
from kernel_checks import assert_same, bfloat16, normal

from ascend_jax import cli

KERNELS = """
import ascend_jax as asc

@asc.jit
def scale(x: asc.GlobalAddress, y: asc.GlobalAddress, factor: float, count: int):
    source, result = asc.GlobalTensor(), asc.GlobalTensor()
    source.set_global_buffer(x)
    result.set_global_buffer(y)
    for i in range(count):
        result.set_value(i, source.get_value(i) * factor)

def both(x):
    return asc.kernels.relu(x), x

def broken(x):
    return {}["missing"]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jax.config, "update", lambda *_: None)  # keeps the user's cache folder out of the tests
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "mine.py").write_text(KERNELS)
    np.save("x.npy", X)
    return tmp_path


X = normal((2, 4))


def run(line):
    return cli.main(["run", *line.split()])


def test_a_ready_kernel_on_odd_files():
    np.save("odd one.npy", np.asfortranarray(X.astype(">f4")))
    assert cli.main(["run", "add", "x.npy", "-o", "sum", "odd one.npy", "relu=True"]) == 0
    assert_same(np.load("sum"), np.maximum(X + X, 0))


def test_bfloat16_goes_in_and_out():
    x = X.astype(bfloat16)
    np.save("raw.npy", x)
    np.save("bits.npy", x.view(np.uint16))
    assert run("add raw.npy bits.npy:bfloat16 -o y.npy") == 0
    assert_same(np.load("y.npy").view(bfloat16), x + x)


def test_a_launch_gives_what_it_wrote():
    assert run("mine.py:scale x.npy float32[2,4] -2.5e0 8 -o y.npy") == 0
    assert_same(np.load("y.npy"), X * np.float32(-2.5))
    assert_same(np.load("x.npy"), X)


def test_several_results_by_name_or_in_order():
    assert run("mine.py:both x.npy -o 1=same.npy -o relu.npy") == 0
    assert_same(np.load("same.npy"), X)
    assert_same(np.load("relu.npy"), np.maximum(X, 0))


def test_without_an_output_the_result_is_shown(capsys):
    assert run("broadcast_to int8[1] (2,3)") == 0
    assert capsys.readouterr().out == "result: int8[2,3]\n[[0 0 0]\n [0 0 0]]\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("ad x.npy x.npy", "did you mean add?"),
        ("add x.npy", "missing a required argument: 'y'"),
        ("add x.npy float32[3]", "do not broadcast"),
        ("relu float64[3]", "x is float64"),
        ("relu absent.npy", "absent.npy: No such file"),
        ("relu mine.py", "not a .npy file"),
        ("relu short.npy", "not a .npy file"),
        ("relu pickled.npy", "not a .npy file"),
        ("relu x.npy --target a9", "unknown target"),
        ("relu x.npy -o nowhere/z.npy", "there is no folder nowhere"),
        ("relu x.npy -o ./kept.npy", "one file"),
        ("mine.py:both x.npy", "give -o for each"),
        ("mine.py:both x.npy -o 0=a.npy -o 7=b.npy", "no result called 7"),
        ("mine.py:broken x.npy", "mine.py:16"),
        ("mine.py:scale x.npy float32[2] 1.0 8", "error[bounds]"),
        ("absent.py:f x.npy", "absent.py: No such file"),
    ],
)
def test_a_failure_is_one_line_and_changes_no_file(line, message, folder, capsys):
    np.save("pickled.npy", np.array([{}]))
    (folder / "short.npy").write_bytes((folder / "x.npy").read_bytes()[:-1])
    (folder / "kept.npy").write_text("as it was")
    before = {path: path.read_bytes() for path in folder.glob("*.*")}
    assert run(line + " -o kept.npy") == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert {path: path.read_bytes() for path in folder.glob("*.*")} == before


def test_the_demo_agrees_with_jax(capsys):
    assert cli.main(["demo"]) == 0
    rows = capsys.readouterr().out.splitlines()
    assert [row.split()[0] for row in rows if " ms " in row] == ["conv2d", "matmul"]


def test_a_word_that_names_no_file_is_not_taken_for_an_array(capsys):
    assert run("relu nothing -o y.npy") == 1
    assert "x must be an array, not the word 'nothing'" in capsys.readouterr().err


def test_a_missing_extra_is_named(folder, capsys):
    (folder / "needy.py").write_text("raise ModuleNotFoundError('No module named matplotlib', name='matplotlib.axes')")
    assert run("needy.py:draw") == 1
    assert "install ascend-jax[plot]" in capsys.readouterr().err

"""`import asc`, the commands that provide it, and the list of what pyasc would refuse."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ascend_jax as asc
from ascend_jax.cli import main
from ascend_jax.compat import pyasc, refusals, vocabulary

SCRIPT = """
import sys
import numpy as np
import asc
import asc.lib.runtime as rt
from asc.language.core.dtype import KnownTypes
from asc.runtime import config

@asc.jit
def negate(x: asc.GlobalAddress, count: int):
    gm, ub = asc.GlobalTensor(), asc.LocalTensorAuto(KnownTypes.float_, 64)
    gm.set_global_buffer(x)
    asc.data_copy(ub, gm, count)
    asc.muls(ub, ub, -1.0, max(count, 8))
    asc.data_copy(gm, ub, count)

def test_negate(count=8):
    config.set_platform(config.Backend.NPU, config.Platform.Ascend910B4)
    x = np.ones(8, np.float32)
    negate[1, rt.current_stream()](x, count)
    assert x.sum() == -8

if __name__ == "__main__":
    test_negate(int(sys.argv[2]))
"""


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr("ascend_jax.cli._cache_compilations", lambda: None)
    path = tmp_path / "test_script.py"
    path.write_text(SCRIPT)
    return str(path)


def test_a_script_runs_with_its_arguments_and_leaves_nothing_behind(script, capsys):
    assert main(["python", "--profile", script, "-n", "8"]) == 0
    assert "910B4" in capsys.readouterr().out
    assert asc.current_chip().name == "910B1"
    assert "asc" not in sys.modules


def test_a_fault_stops_a_script_unless_it_is_asked_to_warn(script, capsys):
    assert main(["python", script, "-n", "16"]) == 1
    assert f"{script}:15" in capsys.readouterr().err
    with pytest.warns(asc.KernelWarning, match="bounds"):
        assert main(["python", "--check", "warn", script, "-n", "16"]) == 0


def test_the_pytest_option(script):
    environment = os.environ | {"PYTHONPATH": str(Path(asc.__file__).parents[1])}
    command = [sys.executable, "-m", "pytest", "-p", "ascend_jax_pytest", "--pyasc", script]
    done = subprocess.run(command, env=environment, cwd=Path(script).parent, capture_output=True, text=True)
    assert "1 passed" in done.stdout


def test_a_real_pyasc_comes_back_afterwards(monkeypatch):
    real = type(sys)("asc")
    monkeypatch.setitem(sys.modules, "asc", real)
    with pyasc():
        alias = importlib.import_module("asc")
        assert [name for name in vocabulary.NAMES - {"basic", "core", "fwk"} if not hasattr(alias, name)] == []
        assert [name for name in vocabulary.ADV_NAMES if not hasattr(alias.adv, name)] == []
    assert sys.modules["asc"] is real


def test_npu_is_the_cpu():
    torch = pytest.importorskip("torch")
    with pyasc():
        importlib.import_module("torch_npu")
        made = torch.ones(2, device="npu:0"), torch.ones(2).to(torch.device("npu")), torch.ones(2).npu()
        torch.npu.synchronize()
    assert [tensor.device.type for tensor in made] == ["cpu"] * 3
    assert not hasattr(torch.Tensor, "npu")


def test_the_check_command_lists_refusals_on_request(script, capsys):
    assert main(["check", f"{script}:negate", "float32[8]", "8"]) == 0
    assert main(["check", "--pyasc", f"{script}:negate"]) == 1
    assert "the builtin max" in capsys.readouterr().out


def plain(n):
    if n > 0:  # refused: asc.jit
        pass


@asc.jit
def helper(n: int, fixed: asc.ConstExpr[bool]):
    if fixed:
        return n
    if n > 0:
        return -n  # refused: `return`
    return n.ceildiv(2)


@asc.jit
def unportable(x: asc.GlobalAddress, n: int, fixed: asc.ConstExpr[int]):
    total, passes, fine = 0, 0, asc.number(0, asc.int32)
    for i in range(n):  # refused: total, a literal | start passes
        total += i
        passes += 1
        fine += 1
        if 0 < i < 3:  # refused: chained comparison
            continue  # refused: `continue`
    for _ in [1, 2]:  # refused: a `for` over
        pass
    for _ in range(n, 0, -1):  # refused: counts down
        pass
    assert fixed > 0
    assert n > 0  # refused: `assert`
    asc.LocalTensorBuffer(asc.TPosition.VECIN)  # refused: no asc.LocalTensorBuffer
    plain(fixed)
    plain(n)
    helper(n**2, fixed**2)  # refused: `**`


def test_each_refusal_is_listed_on_its_line_and_nothing_else_is():
    lines = enumerate(Path(__file__).read_text().splitlines(), 1)
    marked = [(number, line.partition("# " + "refused: ")[2]) for number, line in lines]
    expected = [(number, words) for number, text in marked if text for words in text.split(" | ")]
    found = refusals(unportable)
    assert len(found) == len(expected)
    for number, words in expected:
        assert any(finding.locations[0].line == number and words in finding.message for finding in found), words


def test_types_and_chips_that_pyasc_lacks():
    @asc.jit
    def kernel(x: asc.GlobalAddress):
        pass

    with asc.target("a5"):
        found = refusals(kernel, [kernel[1].trace(np.zeros(8, asc.bfloat16))])
    assert ["950" in found[0].message, "bfloat16" in found[1].message] == [True, True]

import json

import pytest

from ascend_jax.cli import main

KERNEL = """
import ascend_jax as asc

@asc.jit
def fill(y: asc.GlobalAddress, flags: asc.ConstExpr[int]):
    out, ones = asc.GlobalTensor(), asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 0, 64)
    out.set_global_buffer(y)
    asc.duplicate(ones, 1.0, 64)
    if flags > 0:
        asc.set_flag(asc.HardEvent.V_MTE3, 0)
        asc.wait_flag(asc.HardEvent.V_MTE3, 0)
    if flags > 1:
        asc.pipe_barrier(asc.PipeID.PIPE_MTE2)
    asc.data_copy(out, ones, 64)
"""


@pytest.fixture
def run(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("ascend_jax.cli._cache_compilations", lambda: None)
    (tmp_path / "kernel.py").write_text(KERNEL)

    def run(*arguments):
        status = main(["check", f"{tmp_path / 'kernel.py'}:fill", "float32[64]", *arguments])
        return status, capsys.readouterr().out

    return run


def test_text_and_status(run):
    status, text = run("0")
    assert status == 1 and "error[race]" in text and "kernel.py:8: asc.duplicate" in text and "1 error in 2" in text
    status, text = run("1")
    assert status == 0 and "no findings" in text
    assert run("1", "--blocks", "2")[0] == 1


def test_json(run):
    status, text = run("flags=0", "--json")
    (finding,) = json.loads(text)
    assert (status, finding["kind"], finding["severity"], finding["count"]) == (1, "race", "error", 1)
    assert [location["line"] for location in finding["locations"]] == [8, 14]
    assert run("1", "--json") == (0, "[]\n")


def test_fail_on(run):
    assert [run("2", "--fail-on", level)[0] for level in ("error", "warning", "hint")] == [0, 0, 1]

"""Each page in docs/faults shows the message that its kernel gets, and a mend that works."""

import re
import runpy
from pathlib import Path
from typing import get_args

import pytest

from ascend_jax.errors import Kind

PAGES = Path(__file__).resolve().parents[2] / "docs" / "faults"


@pytest.mark.parametrize("kind", get_args(Kind))
def test_page(kind, tmp_path, capsys):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", (PAGES / f"{kind}.md").read_text(), re.DOTALL))
    hunk = blocks["diff"].splitlines(keepends=True)
    before, after = ("".join(line[1:] for line in hunk if line[0] != other) for other in "+-")
    outputs = []
    for name, source in ("kernel.py", blocks["python"]), ("mended.py", blocks["python"].replace(before, after)):
        (tmp_path / name).write_text(source)
        runpy.run_path(str(tmp_path / name))
        outputs.append(capsys.readouterr().out.replace(str(tmp_path / name), name).split())
    assert outputs[0] == blocks["text"].split() and outputs[0][0] == f"error[{kind}]:"
    assert outputs[1][:1] in ([], ["hint[flag]:"])

import runpy
from pathlib import Path


def test_the_instruction_table_is_current():
    script = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "make_instruction_table.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run python docs/make_instruction_table.py"

import pytest
from conftest import CASES
from vendor_cases import Case

NAMES = sorted(path.stem for path in (CASES / "isa").glob("*.json"))


@pytest.mark.parametrize("run", [Case.on_machine, Case.on_engine], ids=["machine", "engine"])
@pytest.mark.parametrize("name", NAMES)
def test_case(cases, name, run):
    case = Case(cases / "isa" / f"{name}.json")
    case.assert_matches(run(case))

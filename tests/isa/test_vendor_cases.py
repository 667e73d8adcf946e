import pytest
from conftest import CASES
from vendor_cases import Case

NAMES = sorted(path.stem for path in (CASES / "isa").glob("*.json"))


@pytest.mark.parametrize("name", NAMES)
def test_on_the_machine(cases, name):
    case = Case(cases / "isa" / f"{name}.json")
    case.assert_matches(case.on_machine())

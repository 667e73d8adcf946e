from pathlib import Path

import pytest

CASES = Path(__file__).resolve().parents[2] / "shared" / "cases"


@pytest.fixture(scope="session")
def cases():
    """The vendor's expected values, which live beside the repository and may be absent."""
    if not CASES.is_dir():
        pytest.skip("the vendor's cases are not beside the repository")
    return CASES

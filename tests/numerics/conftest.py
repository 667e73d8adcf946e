import numpy as np
import pytest


@pytest.fixture(autouse=True)
def _quiet_numpy():
    """The references overflow and make NaNs on purpose."""
    with np.errstate(all="ignore"):
        yield

import jax
import pytest


@pytest.fixture(autouse=True)
def exact_references():
    """On a GPU the plain maths would otherwise multiply in TF32."""
    with jax.default_matmul_precision("highest"):
        yield

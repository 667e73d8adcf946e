"""`pytest --pyasc`. This lies outside the package, so that other runs of pytest do not pay for importing JAX."""

from contextlib import ExitStack

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ascend-jax")
    group.addoption("--pyasc", action="store_true", help="make `import asc` give the emulator")
    group.addoption("--pyasc-check", choices=("error", "warn", "off"), help="what a launch does about its faults")
    group.addoption("--pyasc-profile", action="store_true", help="print the timeline of each launch")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """As early as this, because a conftest.py may import asc."""
    options = early_config.known_args_namespace
    if options.pyasc or options.pyasc_check or options.pyasc_profile:
        from ascend_jax.compat import pyasc

        session = ExitStack()
        session.enter_context(pyasc(options.pyasc_check, options.pyasc_profile))
        early_config.add_cleanup(session.close)

import pytensor
import pytest
from pytensor.compile.mode import Mode


@pytest.fixture(autouse=True)
def _no_compilation():
    """Bambi evaluates its densities with PyTensor's default mode."""
    with pytensor.config.change_flags(mode=Mode("py", None)):
        yield

import numpy as np
import pytest


@pytest.fixture
def quiet():
    """The error state in which programs run the formulas."""
    with np.errstate(all="ignore"):
        yield

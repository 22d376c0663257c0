"""The names that docstring examples may use without importing them."""

import pytest


@pytest.fixture(autouse=True, scope="session")
def _usual_imports(doctest_namespace):
    import numpy as np
    import pymc as pm
    import xarray as xr

    import pymc_predictive as pp

    doctest_namespace.update(np=np, pm=pm, xr=xr, pp=pp)

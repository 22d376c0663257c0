"""Committed files from both versions of PyMC give the answers that SciPy does."""

import numpy as np
import pytest
from scipy import stats

import pymc_predictive as pp
from tests.storage import cases
from tests.storage.cases import NEW, NEW_GROUPS, WEIGHTS, G, X, Y
from tests.storage.format_1 import FOLDER

pytestmark = pytest.mark.parametrize("stack", ["pymc5", "pymc6"])
MU, TAU, B, S = (cases.DRAWS[name][:, None] for name in ("mu", "tau", "b", "s"))
A = cases.DRAWS["a"]
# At NEW, the rows are of the first group, of the last, and of an unseen one.
MEANS = np.hstack([A[:, [0, 2]], MU]) + B * NEW["x"]
SPREADS = np.hstack([S, S, np.hypot(S, TAU)])


def test_normal_mixture(stack):
    loaded = pp.from_netcdf(FOLDER / f"{stack}_normal.nc", cases.regression())
    found = loaded.logp(Y)
    assert found["row"].values.tolist() == cases.ROWS
    np.testing.assert_allclose(
        np.exp(found), WEIGHTS @ stats.norm.pdf(Y, A[:, G] + B * X, S), 1e-12
    )
    tails = loaded.at(NEW, coords=NEW_GROUPS).sf(1.0)
    expected = WEIGHTS @ stats.norm.sf(1.0, MEANS, SPREADS)
    np.testing.assert_allclose(tails[:2], expected[:2], 1e-12)
    np.testing.assert_allclose(tails[2], expected[2], 1e-3)


def test_extended_plugin_without_data(stack):
    new = pp.from_netcdf(FOLDER / f"{stack}_extended.nc").at(NEW, coords=NEW_GROUPS)
    mean = WEIGHTS @ MEANS
    expected = np.array([mean, np.sqrt(WEIGHTS @ ((MEANS - mean) ** 2 + SPREADS**2))])
    found = new.params[["mu", "sigma"]].to_dataarray().values
    np.testing.assert_allclose(found[:, :2], expected[:, :2], 1e-12)
    np.testing.assert_allclose(found[:, 2], expected[:, 2], 1e-3)


@pytest.mark.parametrize("name", ["student", "rows", "model"])
def test_student_mixtures(stack, name):
    model = cases.regression(cases.student, cases.python_sine) if name == "model" else None
    loaded = pp.from_netcdf(FOLDER / f"{stack}_{name}.nc", model)
    law = stats.t(4, A[:, G] + (B * X if name == "student" else np.sin(B * X)), S)
    # PyMC 5 computes parts of its densities in single precision.
    np.testing.assert_allclose(np.exp(loaded.logp(Y)), WEIGHTS @ law.pdf(Y), 1e-6)
    np.testing.assert_allclose(loaded.cdf(Y), WEIGHTS @ law.cdf(Y), 1e-6)

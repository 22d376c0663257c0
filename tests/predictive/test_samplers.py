"""Traces as PyMC's own samplers and approximations return them."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import stats

import pymc_predictive as pp
from tests.helpers import log_mean_exp

X, Y = np.array([[0.5, 1.0], [1.5, -1.0], [-1.0, 0.0]]), np.array([1.0, 0.2, -0.7])
QUIET = {"progressbar": False, "random_seed": 1}


def laplace():
    extras = pytest.importorskip("pymc_extras")
    return extras.fit_laplace(draws=20, **QUIET)


SAMPLERS = {
    "NUTS": lambda: pm.sample(
        10,
        tune=10,
        chains=2,
        cores=1,
        nuts_sampler="pymc",
        compute_convergence_checks=False,
        **QUIET,
    ),
    "ADVI": lambda: pm.fit(10, **QUIET).sample(20, random_seed=1),
    "SMC": lambda: pm.sample_smc(20, chains=1, cores=1, compute_convergence_checks=False, **QUIET),
    "Laplace": laplace,
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", SAMPLERS)
def test_any_sampler(name):
    with (
        pm.Model(coords={"feature": ["u", "v"]}) as model,
        pytensor.config.change_flags(mode="FAST_COMPILE"),
    ):
        pm.Normal(
            "y", pm.Data("X", X) @ pm.Normal("b", dims="feature"), pm.HalfNormal("s"), observed=Y
        )
        trace = SAMPLERS[name]()
    b, s = (trace["posterior"][key].values for key in "bs")
    terms = stats.norm.logpdf(Y[:2], b.reshape(-1, 2) @ (2 * X[:2]).T, s.reshape(-1, 1))
    found = pp.mixture(trace, model).at({"X": 2 * X[:2]}).logp(Y[:2])
    np.testing.assert_allclose(found, log_mean_exp(terms))

"""What every Gaussian-model predictive shares with the package's others."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import pymc_predictive as pp
from pymc_predictive import gaussian

NOISE = dict(sigma_past=1.5, sigma_future=0.8)
X = np.array([1.0, -2.0, 0.5, 3.0, 6.0])
DESIGN = np.vander(np.arange(5.0), 3)
LINEAR_COST = {
    "isotropic": gaussian.flattened,
    "diagonal": partial(gaussian.flattened, covariance="diagonal"),
    "harmonic": gaussian.harmonic,
    "threshold": partial(gaussian.sparse, sparsity=0.05, rule="gaussian"),
    "cluster": partial(gaussian.sparse, sparsity=0.05),
}
BUILDERS = LINEAR_COST | {
    "low rank": partial(gaussian.flattened, design_past=DESIGN, covariance="full"),
    "dense": partial(gaussian.flattened, design_past=np.tri(5), covariance="full"),
    "ideal": partial(gaussian.ideal, theta=X[::-1], covariance="full"),
}


@pytest.fixture(scope="module", params=BUILDERS)
def predictive(request):
    x = pd.Series(X.copy(), pd.Index(list("abcde"), name="site"))
    return BUILDERS[request.param](x, **NOISE)


def test_draws_have_the_stated_moments(predictive):
    y = predictive.draw(20_000, random_seed=0)
    assert y.dims == ("draw", "site")
    np.testing.assert_allclose(
        (y.mean("draw") - predictive.mean()) / predictive.std(), 0, atol=0.03
    )
    np.testing.assert_allclose(y.var("draw"), predictive.var(), rtol=0.05)


def test_kl_is_the_mean_log_ratio(predictive):
    truth = stats.multivariate_normal(X / 2, 0.64)
    y = truth.rvs(20_000, random_state=0)
    ratio = truth.logpdf(y) - predictive.logp(y).values
    found = pp.kl(truth, predictive, draws=4000)
    assert abs(found["kl"] - ratio.mean()) < 4 * np.hypot(found["mcse"], stats.sem(ratio))


def test_values_outside_the_reals(predictive):
    found = predictive.logp([[np.inf, 0, 0, 0, 0], [np.nan, 0, 0, 0, 0]])
    np.testing.assert_array_equal(found, [-np.inf, np.nan])


def test_pickles_and_files_give_the_same_predictive(predictive, tmp_path):
    predictive.to_netcdf(tmp_path / "y.nc")
    for copy in (pickle.loads(pickle.dumps(predictive)), pp.from_netcdf(tmp_path / "y.nc")):
        assert (copy.kind, copy.attrs) == (predictive.kind, predictive.attrs)
        for query in (lambda p: p.logp(X), lambda p: p.var(), lambda p: p.draw(3, random_seed=0)):
            xr.testing.assert_allclose(query(copy), query(predictive), rtol=1e-13)


@pytest.mark.parametrize("name", BUILDERS)
def test_later_changes_to_the_data_do_not_reach_it(name):
    x = X.copy()
    found = BUILDERS[name](x, **NOISE)
    x[:] = 0
    xr.testing.assert_equal(found.mean(), BUILDERS[name](X, **NOISE).mean())


@pytest.mark.parametrize("name", LINEAR_COST)
def test_memory_is_linear_in_the_dimension(name):
    x = np.random.default_rng(0).normal(0, 2, 10**5 if name == "cluster" else 10**6)
    tracemalloc.start()
    try:
        found = LINEAR_COST[name](x, **NOISE)
        assert np.isfinite(found.logp(found.draw(1, random_seed=0)))
        if name in ("isotropic", "diagonal"):
            assert pp.kl(found, gaussian.flattened(-x, **NOISE))["kl"] > 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 60 * x.nbytes

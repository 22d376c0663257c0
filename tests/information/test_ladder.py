"""The polynomial family as a predictive, and the ladder of its degrees."""

import pickle

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import integrate, stats

import pymc_predictive as pp
from pymc_predictive import PredictiveError
from pymc_predictive.families import Polynomial
from pymc_predictive.information import ladder
from tests.helpers import posterior


def normal(sigma=1.0):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), sigma, observed=[0.0])
    return model


def regression():
    with pm.Model(coords={"row": ["a", "b", "c"]}) as model:
        mean = pm.Flat("b") * pm.Data("x", [0.0, 1.0, 300.0], dims="row")
        pm.StudentT("y", nu=8, mu=mean, observed=np.zeros(3), dims="row")
    return model, posterior(b=[1.0, 1.01, 1.002])


@pytest.mark.parametrize("index", [0, 1])
def test_reference_values(reference, index):
    case = reference["ladder"]["cases"][index]
    with pm.Model() as model:
        pm.TruncatedNormal("y", pm.Flat("mu"), case["sd"], lower=-1, upper=1, observed=[0.0])
    draws = posterior(mu=case["means"])
    found = ladder(draws, model, bounds=(-1, 1))
    assert_allclose(found["loss"], case["kl_by_degree_from_1"], 1e-6)
    assert found["mass_outside"] == 0
    extended = pp.extended_plugin(draws, model, family=Polynomial(7, (-1, 1)))
    loss = pp.kl(pp.mixture(draws, model), extended)["kl"]
    assert_allclose(loss, found["loss"].sel(degree=7))


@pytest.mark.parametrize(("mu", "bounds"), [(0.0, (-1, 3)), (1e6, (1e6 - 30, 1e6 + 20))])
def test_degree_two_recovers_a_truncated_normal(mu, bounds):
    found = pp.extended_plugin(posterior(mu=[mu]), normal(), family=Polynomial(2, bounds))
    found = pickle.loads(pickle.dumps(found))
    lower, upper = np.subtract(bounds, mu)
    exact = stats.truncnorm(lower, upper, loc=mu)
    y = mu + np.array([lower - 1, lower + 0.01, -0.5, 0.3, 2.5, upper - 0.01, upper + 1])
    assert_allclose(found.logp(y), exact.logpdf(y), 1e-7)
    assert_allclose(found.logcdf(y), exact.logcdf(y), 1e-7, 1e-12)
    assert_allclose(found.logccdf(y), exact.logsf(y), 1e-7, 1e-12)
    q = [0, 1e-12, 0.3, 0.999, 1]
    assert_allclose(found.quantile(q), exact.ppf(q), 0, 1e-7)
    assert_allclose([found.mean(), found.var()], exact.stats(), 1e-8)
    assert_allclose(
        found.params["mass_outside"], stats.norm.cdf([lower, -upper]).sum(), 1e-8, 1e-14
    )
    assert stats.kstest(found.draw(20_000, random_seed=0), exact.cdf).pvalue > 0.01


def test_each_step_gains_the_divergence_between_its_neighbours():
    draws, model = posterior(mu=[-2.0, 0.5, 2.5]), normal(0.8)
    loss = ladder(draws, model, degree=5)["loss"].values
    low, high = (pp.extended_plugin(draws, model, family=Polynomial(k)) for k in (3, 5))
    assert_allclose(pp.kl(high, low)["kl"], loss[2] - loss[4])
    assert pp.kl(pp.mixture(draws, model), high)["kl"] == np.inf


def test_each_row_has_its_own_interval_and_matches_the_moments_in_it():
    model, draws = regression()
    mixture = pp.mixture(draws, model).at({"x": [-500.0, 2.0]})
    found = pp.extended_plugin(draws, model, family=Polynomial(6)).at({"x": [-500.0, 2.0]})
    lower, upper = found.params["lower"].values, found.params["upper"].values
    assert_allclose(mixture.cdf([lower, upper]), [[1e-4] * 2, [1 - 1e-4] * 2], 1e-7)
    assert_allclose(found.params["mass_outside"], 2e-4, 1e-6)
    t = np.linspace(0, 1, 1025)[:, None]
    y = lower + (upper - lower) * t
    ours, theirs = np.exp(found.logp(y).values), np.exp(mixture.logp(y).values) / (1 - 2e-4)
    for power in range(7):
        assert_allclose(*(integrate.romb(p * t**power, axis=0) for p in (ours, theirs)), 1e-7)
    levels = found.cdf(found.draw(200, random_seed=1))
    assert all(stats.kstest(x, "uniform").pvalue > 0.01 for x in levels.values.T)


def test_tol_stops_at_the_least_degree_that_serves_every_row():
    model, draws = regression()
    whole, stopped = ladder(draws, model), ladder(draws, model, tol=1e-3)
    assert whole["loss"].dims == ("degree", "row")
    assert (whole["loss"].diff("degree") <= 1e-12).all()
    enough = (whole["loss"] <= 1e-3).all("row").idxmax("degree")
    xr.testing.assert_allclose(stopped, whole.sel(degree=slice(None, int(enough))))


def test_a_product_over_event_dims():
    model, draws = regression()
    apart, joint = (
        pp.extended_plugin(draws, model, family=Polynomial(4), event_dims=dims)
        for dims in (None, "row")
    )
    assert_allclose(joint.logp([0, 1, 301]), apart.logp([0, 1, 301]).sum())


def test_settings_rebuild_the_family():
    for family in (Polynomial(3), Polynomial(np.int64(3), np.array([0, 2]))):
        assert repr(Polynomial(**family.settings)) == repr(family)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degree": 0}, "whole degree"),
        ({"degree": 2.5}, "whole degree"),
        ({"bounds": (1, 0)}, "finite bounds"),
        ({"bounds": (0, np.inf)}, "finite bounds"),
        ({"bounds": 3}, "finite bounds"),
        ({"bounds": (50, 60)}, "almost no mass"),
        ({"bounds": (-1e4, 1e4)}, "narrower bounds"),
        ({"tol": 0}, "positive"),
        ({"tol": 1e-9, "degree": 3}, "still loses"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(PredictiveError, match=message):
        ladder(posterior(mu=[-2.0, 2.0]), normal(), **options)


def test_counts_are_refused():
    with pm.Model():
        pm.Poisson("y", pm.HalfFlat("rate"), observed=[1])
        with pytest.raises(PredictiveError, match="does not fit"):
            ladder(posterior(rate=[1.0, 2.0]))


@pytest.mark.parametrize("bounds", [None, (-9, 12)])
def test_a_stored_polynomial_moves_to_new_rows(tmp_path, bounds):
    with pm.Model() as model:
        pm.Logistic("y", pm.Flat("b") * pm.Data("x", [0.0, 1.0]), observed=[0, 0])
    found = pp.extended_plugin(posterior(b=[1.0, 2.0]), model, family=Polynomial(4, bounds))
    found.to_netcdf(tmp_path / "y.nc")
    both = (p.at({"x": [2.0]}).params for p in (found, pp.from_netcdf(tmp_path / "y.nc")))
    xr.testing.assert_allclose(*both)

"""Compressed predictives against SciPy's densities, averaged by hand."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import pymc_predictive as pp
from pymc_predictive.predictive.compression import fitting
from pymc_predictive.predictive.compression.loss import Loss
from pymc_predictive.predictive.compression.probes import Subset
from pymc_predictive.predictive.core import state_of
from tests.helpers import evaluate, posterior

DRAWS = 400
NEW = {"x": np.linspace(-2.5, 2.5, 40), "g": np.arange(40) % 4}
COUNTS = np.arange(120)[:, None, None]


@cache
def poisson():
    """A hierarchical Poisson regression, and its default compression."""
    rng = np.random.default_rng(0)
    with pm.Model(coords={"group": list("abcd")}) as model:
        x, g = pm.Data("x", rng.normal(size=60)), pm.Data("g", np.arange(60) % 4)
        effect = pm.Normal("u", 0, pm.HalfNormal("tau"), dims="group")
        pm.Poisson("y", pm.math.exp(1 + pm.Normal("b") * x + effect[g]), observed=np.ones(60))
    b, tau = rng.normal(0.3, 0.04, DRAWS), rng.lognormal(-1.5, 0.25, DRAWS)
    u = rng.normal([-0.3, 0, 0.1, 0.3], 0.08, (DRAWS, 4))
    draws = posterior(model, b=b, u=u, tau=tau)
    mix = pp.mixture(draws, model)
    rate = np.exp(1 + np.outer(NEW["x"], b) + u.T[NEW["g"]])
    small = pp.compress(mix, random_seed=0)
    return SimpleNamespace(model=model, draws=draws, mix=mix, small=small, rate=rate, b=b, tau=tau)


def location(mu, weights=None, likelihood=pm.Normal):
    with pm.Model() as model:
        likelihood("y", pm.Flat("mu"), 1, observed=[0.0])
    return pp.mixture(posterior(mu=mu), model, weights=weights)


def weights_of(predictive, total=DRAWS):
    """The weights along all the original draws."""
    return np.bincount(predictive.weights["draw"], predictive.weights, total)


def exact_kl(rate, weights):
    mass = stats.poisson.pmf(COUNTS, rate)
    return special.kl_div(mass.mean(axis=-1), mass @ weights).sum(axis=0).mean()


def test_the_default_keeps_the_kl_within_the_monte_carlo_error():
    case = poisson()
    mass = stats.poisson.pmf(COUNTS[:40], case.rate)
    own_error = (mass.var(axis=-1) / mass.mean(axis=-1)).sum(axis=0).mean() / (2 * DRAWS)
    assert case.small.kind == "mixture" and case.small.nbytes * 5 < case.mix.nbytes
    assert exact_kl(case.rate, weights_of(case.small)) < own_error
    assert case.small.attrs["tol"] == pytest.approx(own_error, rel=0.4)
    assert case.small.attrs["draws_before"] == DRAWS


def assert_tails_hold(terms, weights):
    mean = terms.mean(axis=-1)
    allowed = np.maximum(0.03, terms.std(axis=-1) / mean / np.sqrt(DRAWS))
    assert (np.abs(terms @ weights / mean - 1) < allowed).all()


def test_the_default_keeps_the_tails_at_new_rows():
    case = poisson()
    points = case.mix.at(NEW).quantile(1 - 1e-4).values
    assert_tails_hold(stats.poisson.sf(points[:, None], case.rate), weights_of(case.small))


def test_unseen_groups_keep_their_tails_and_use_the_weights():
    case, (z, mass) = poisson(), special.roots_hermitenorm(60)
    rate = np.exp(1 + case.b[:, None] + case.tau[:, None] * z)
    tails = stats.poisson.sf(COUNTS[:40], rate) @ mass / mass.sum()
    weights = weights_of(case.small)
    assert_tails_hold(tails[np.argmax(tails.mean(axis=1) < 1e-4)], weights)
    unseen = case.small.at({"x": [1.0], "g": [0]}, coords={"group": ["new"]})
    assert unseen.sf([6]).item() == pytest.approx(tails[6] @ weights, rel=3e-3)


def test_tol_is_met_with_few_draws_and_the_report_is_right():
    case = poisson()
    small = pp.compress(case.mix, tol=1e-5, data=NEW, random_seed=0)
    kl = exact_kl(case.rate, weights_of(small))
    assert kl < 1e-5 and small.weights.size < 20 and small.mean().size == 60
    assert abs(small.attrs["kl"] - kl) < 4 * small.attrs["kl_mcse"] < 1e-5 / 4


def test_it_serves_the_rows_that_it_is_at_and_beats_thinning():
    case = poisson()
    small = pp.compress(case.mix.at(NEW), size=16, random_seed=0)
    kl = exact_kl(case.rate, weights_of(small))
    assert small.weights.size == 16 and small.mean().size == 40
    assert abs(small.attrs["kl"] - kl) < 4 * small.attrs["kl_mcse"]
    assert 30 * kl < exact_kl(case.rate, (np.arange(DRAWS) % 25 == 0) / 16)


def test_an_extended_plugin_is_measured_against_itself():
    case = poisson()
    ext = pp.extended_plugin(case.draws, case.model).at(NEW)
    small = pp.compress(ext, random_seed=0)
    rate = case.rate @ weights_of(small)
    np.testing.assert_allclose(small.params["mu"], rate)
    kl = special.kl_div(case.rate.mean(axis=1), rate).mean()
    assert small.kind == "extended_plugin" and small.weights.size < 40
    assert abs(small.attrs["kl"] - kl) < 4 * small.attrs["kl_mcse"] and kl < small.attrs["tol"]
    own_error = (case.rate.var(axis=1) / rate).mean() / (2 * DRAWS)
    assert small.attrs["tol"] == pytest.approx(own_error, rel=0.5)


def test_weights_hold_everywhere(tmp_path):
    mu = np.random.default_rng(0).lognormal(size=200)
    mix = location(mu)
    small = pp.compress(mix, size=3, random_seed=0)
    weights, grid = weights_of(small, 200), np.linspace(-8, 25, 2001)
    assert weights.sum() == pytest.approx(1) and np.ptp(small.weights.values) > 0.2
    densities = stats.norm.pdf(grid[:, None], mu)
    expected = np.log(densities @ weights)
    np.testing.assert_allclose(small.logp(grid), expected)
    np.testing.assert_allclose(evaluate(pm.logp(small.dist(), grid[500]))[0], expected[500], 1e-6)
    assert stats.norm.cdf(small.quantile(0.9).item(), mu) @ weights == pytest.approx(0.9)
    kl = np.trapezoid(special.rel_entr(densities.mean(axis=1), densities @ weights), grid)
    assert pp.kl(mix, small)["kl"].item() == pytest.approx(kl, rel=1e-4)
    assert small.attrs["kl"] == pytest.approx(kl, rel=1e-3)
    replicated = small.to_arviz(draws=4000, random_seed=0).posterior_predictive["y"]
    for y in (small.draw(4000, random_seed=0), replicated):
        fit = stats.kstest(y.values.ravel(), lambda y: stats.norm.cdf(y[:, None], mu) @ weights)
        assert fit.pvalue > 1e-3
    small.to_netcdf(tmp_path / "small.nc")
    loaded = pp.from_netcdf(tmp_path / "small.nc")
    np.testing.assert_allclose(loaded.logp(grid), expected)
    assert loaded.attrs == small.attrs


def test_a_file_without_its_rows_needs_some(tmp_path):
    case = poisson()
    case.mix.to_netcdf(tmp_path / "bare.nc", data=False)
    bare = pp.from_netcdf(tmp_path / "bare.nc")
    with pytest.raises(pp.PredictiveError, match="no rows"):
        pp.compress(bare)
    small = pp.compress(bare, tol=1e-4, data=NEW, random_seed=0)
    assert small.weights.size < 10 and exact_kl(case.rate, weights_of(small)) < 1e-4


def test_given_weights_are_the_target():
    mu = np.linspace(-3, 3, 301)
    weights = stats.norm.pdf(mu, 1, 0.3) * (mu > -1)
    small = pp.compress(location(mu, weights), tol=1e-7, random_seed=0)
    assert small.weights.size < 15 and (mu[small.weights["draw"]] > -1).all()
    assert small.logp(2.0).item() == pytest.approx(stats.norm.logpdf(2, 1, 1.09**0.5), abs=2e-3)


def test_autocorrelation_widens_the_default_tolerance():
    mu = np.random.default_rng(0).normal(0, 0.2, 800)
    sticky, free = (pp.compress(location(x), random_seed=0) for x in (mu[:160].repeat(5), mu))
    assert 2.5 < sticky.attrs["tol"] / free.attrs["tol"] < 10


@pytest.mark.parametrize("size", [1, 30, 99])
def test_size_is_exact(size, monkeypatch):
    # With these limits, the draws exceed the candidates and the sizes reach past the selection.
    monkeypatch.setattr(fitting, "_CANDIDATES", 60)
    monkeypatch.setattr(fitting, "_STAGES", ((8, 512), (40, 512)))
    mu = np.random.default_rng(0).normal(0, 0.3, 100)
    small = pp.compress(location(mu), size=size, random_seed=0)
    assert np.count_nonzero(weights_of(small, 100)) == size == small.weights.size
    assert small.mean().item() == pytest.approx(mu.mean(), abs=0.02 if size == 1 else 1e-4)


def test_draws_that_cannot_replace_each_other_are_all_kept():
    small = pp.compress(location(np.arange(12) * 20.0), tol=0.01, random_seed=0)
    assert small.weights.size == 12 and small.attrs["kl"] == 0


def test_equal_draws_become_one():
    assert pp.compress(location(np.ones(50)), random_seed=0).weights.size == 1


def test_the_seed_fixes_the_result():
    mix = location(np.random.default_rng(0).normal(size=100))
    first, again, other = (pp.compress(mix, size=5, random_seed=k).weights for k in (1, 1, 2))
    assert first.identical(again) and not first.identical(other)
    assert pp.compress(mix, size=5).weights.identical(pp.compress(mix, size=5).weights)


def beside_a_pole(shape, rows):
    with pm.Model() as model:
        pm.Gamma("y", pm.HalfFlat("shape"), pm.Data("rate", np.ones(rows)), observed=np.ones(rows))
    return pp.mixture(posterior(shape=shape), model)


def test_the_simulated_report_is_right_beside_a_pole():
    shape = np.random.default_rng(0).lognormal(-3, 0.2, 100)
    log_y = np.linspace(-1000, 4, 10_000)
    densities = stats.loggamma.pdf(log_y[:, None], shape)
    mix = beside_a_pole(shape, 40)
    for seed in range(3):
        small = pp.compress(mix, size=1, random_seed=seed)
        terms = special.kl_div(densities.mean(axis=1), densities @ weights_of(small, 100))
        assert abs(small.attrs["kl"] - np.trapezoid(terms, log_y)) < 4 * small.attrs["kl_mcse"]


def test_mass_below_the_least_float_is_no_infinite_kl():
    mix = beside_a_pole(np.random.default_rng(0).lognormal(-4, 0.2, 100), 1)
    assert all(pp.compress(mix, size=6, random_seed=k).attrs["kl"] < 1e-6 for k in range(3))


def test_a_lost_edge_of_the_support_is_an_infinite_kl():
    with pm.Model() as model:
        top = pm.HalfFlat("top") * pm.Data("x", np.linspace(1, 2, 40))
        pm.Uniform("y", 0, top, observed=np.zeros(40))
    # Only one outcome in a billion lies beyond the second highest top.
    tops = np.append(np.linspace(1, 2, 19), 2 + 4e-8)
    loss = Loss(state_of(pp.mixture(posterior(top=tops), model)), np.random.default_rng(0))
    lower, upper = (loss.of(Subset(np.arange(19) + k, np.full(19, 1 / 19)))[0] for k in (0, 1))
    assert lower == np.inf and upper < 0.01


def test_a_likelihood_without_a_sampler():
    def custom(name, mu, _, observed):
        pm.CustomDist(name, mu, logp=lambda y, m: pm.logp(pm.Normal.dist(m), y), observed=observed)

    mu = np.random.default_rng(0).normal(0, 0.4, 100)
    small, twin = (
        pp.compress(location(mu, likelihood=x), size=2, random_seed=0) for x in (custom, pm.Normal)
    )
    assert small.attrs["tol"] == pytest.approx(twin.attrs["tol"], rel=0.3)
    assert small.attrs["kl"] < 3 * twin.attrs["kl"]


def test_a_joint_predictive_with_row_level_latents():
    with pm.Model(coords={"row": range(3)}) as model:
        mean = pm.Normal("z", dims="row") + pm.Data("x", [0.5, 1.5, 2.0], dims="row")
        pm.Normal("y", mean, 1, observed=np.zeros(3), dims="row")
    z = np.random.default_rng(0).normal(0, 0.3, (300, 3))
    mix = pp.mixture(posterior(model, z=z), model, event_dims="row")
    small = pp.compress(mix, random_seed=0)
    kl, reported = pp.kl(mix, small, draws=5000), small.attrs
    assert small.weights.size < 100 and kl["kl"] < reported["tol"]
    assert abs(kl["kl"] - reported["kl"]) < 4 * np.hypot(kl["mcse"], reported["kl_mcse"])


def test_what_holds_no_posterior_draws_is_unchanged():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("b") * pm.Data("x", [1.0, 2.0]), 1, observed=[0.0, 1.0])
    draws = posterior(b=np.random.default_rng(0).normal(size=50))
    moments = pp.extended_plugin(draws, model)
    for predictive in (pp.truth({"b": 1.0}, model), pp.plugin(draws, model, point="mean"), moments):
        same = pp.compress(predictive)
        assert same.params.identical(predictive.params) and same.attrs["kl"] == 0
    with pytest.raises(pp.PredictiveError, match="mean and a covariance"):
        pp.compress(moments, size=1)


def test_compressing_twice_loses_nothing_more():
    small = poisson().small
    assert pp.compress(small).weights.identical(small.weights)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (dict(size=4, tol=0.1), "not both"),
        *((dict(size=size), "whole number") for size in (0, 2.5, True)),
        *((dict(tol=tol), "positive number") for tol in (0, -1, np.nan, "small")),
        (dict(data={"z": [1.0]}), "container named 'z'"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(pp.PredictiveError, match=message):
        pp.compress(poisson().mix, **arguments)

from functools import partial

import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import pymc_predictive as pp
from pymc_predictive import models
from pymc_predictive.models.spiked_chain import truncated_gamma
from tests.helpers import evaluate, posterior

PREDICTIVES = {
    "plugin": models.spiked_plugin,
    "best_plugin": partial(models.spiked_plugin, point="best"),
    "extended": pp.extended_plugin,
    "bayes": pp.mixture,
}


def with_scatter(case):
    """Observations with the case's scatter eigenvalues, and the eigenvectors."""
    basis = stats.ortho_group.rvs(case["l"], random_state=1)
    return np.eye(case["n"], case["l"]) * np.sqrt(case["scatter_eigenvalues"]) @ basis.T, basis


def assert_posterior(case, basis, spike, direction):
    along = (direction @ basis[:, :5]) ** 2 / (direction**2).sum(axis=1, keepdims=True)
    found = np.column_stack([spike, 1 + spike[:, None] * along, (direction**2).sum(axis=1)])
    exact = [case["mean_lambda"], *case["top_extended_eigenvalues"], case["l"]]
    batches = found.reshape(40, -1, len(exact)).mean(axis=1)
    assert (abs(batches.mean(axis=0) - exact) < 4 * stats.sem(batches)).all()


@pytest.mark.parametrize("index", [0, 1])
def test_the_sampler_has_the_exact_posterior_means(reference, index):
    case = reference["spiked_posterior"]["cases"][index]
    x, basis = with_scatter(case)
    sampler = models.spiked_sampler(40_000, 200)
    draws = sampler({"y": x}, models.spiked_covariance(x), np.random.default_rng(1))
    assert_posterior(case, basis, **draws)


def test_the_step_method_has_them_too_and_follows_set_data(reference):
    case = reference["spiked_posterior"]["cases"][0]
    x, basis = with_scatter(case)
    with models.spiked_covariance(0 * x), pytensor.config.change_flags(mode="FAST_COMPILE"):
        step = models.SpikedGibbs()
        pm.set_data({"observed": x})
        quiet = dict(progressbar=False, compute_convergence_checks=False)
        idata = pm.sample(4000, tune=50, chains=1, step=step, random_seed=1, **quiet)
    draws = [idata["posterior"][name].values[0] for name in ("spike", "direction")]
    assert_posterior(case, basis, *draws)


@pytest.mark.parametrize(("shape", "rate"), [(11, 30), (11, 9), (11, 8), (161, 1e-3), (1.5, 0.2)])
def test_truncated_gamma(shape, rate):
    rng, law = np.random.default_rng(1), stats.gamma(shape, scale=1 / rate)
    draws = [truncated_gamma(float(shape), float(rate), rng) for _ in range(3000)]
    # At a rate near zero the distribution function underflows, and tends to a power.
    cdf = (lambda x: x**shape) if rate < 0.01 else (lambda x: law.cdf(x) / law.cdf(1))
    assert stats.kstest(draws, cdf).pvalue > 1e-3


def test_the_models_prior_is_the_samplers():
    spike, model = np.array([0.1, 1.0, 30.0]), models.spiked_covariance(np.eye(2))
    found = [evaluate(pm.logp(model["spike"], x))[0] for x in spike]
    assert_allclose(found, stats.lomax(1).logpdf(spike), rtol=1e-6)


def test_the_closed_form_best_plugin_is_the_one_that_plugin_finds(reference):
    x, _ = with_scatter(reference["spiked_posterior"]["cases"][0])
    model = models.spiked_covariance(x)
    draws = posterior(model, **models.spiked_sampler(300)({}, model, np.random.default_rng(1)))
    closed, searched = models.spiked_plugin(draws, model, point="best"), pp.plugin(draws, model)
    assert_allclose(closed.params["cov"], searched.params["cov"], atol=1e-6)


@pytest.mark.parametrize(
    ("key", "trials"), [("l5_lambda0.5", 60), ("l5_lambdaprior", 200), ("l80_lambda1", 20)]
)
def test_simulated_risks_agree_with_the_reference(reference, key, trials):
    case = reference[f"spiked_risk_{key}"]
    bayes = case["lam"] == "prior"
    result = pp.risk(
        models.spiked_covariance(np.zeros((case["n"], case["l"]))),
        "prior" if bayes else {"spike": case["lam"], "direction": np.ones(case["l"])},
        PREDICTIVES,
        trials=trials,
        sampler=models.spiked_sampler(case["draws"], case["burn"]),
        random_seed=1,
        cores=1,
    )
    for name in PREDICTIVES:
        own = result.sel(predictive=name)
        assert abs(own["risk"] - case[name][0]) < 4 * np.hypot(own["mcse"], case[name][1])
    for worse, better in [
        ("plugin", "extended"),
        ("best_plugin", "extended"),
        ("extended", "bayes"),
    ]:
        pair = result.sel(predictive=worse, baseline=better)
        exact, error = case[f"{worse}_minus_{better}"]
        assert abs(pair["difference"] - exact) < 4 * np.hypot(pair["difference_mcse"], error)
        assert pair["difference"] > 0 or not bayes


def test_refusals():
    circle = models.fisher_circle(np.ones((2, 2)))
    with pytest.raises(pp.PredictiveError, match="spiked_covariance"):
        models.SpikedGibbs(model=circle)
    with pytest.raises(pp.PredictiveError, match="point"):
        models.spiked_plugin(posterior(spike=[1.0]), circle, point="mean")
    with pytest.raises(pp.PredictiveError, match="missing"):
        models.spiked_covariance([[np.nan, 1.0]])

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import special

import pymc_predictive as pp
from pymc_predictive import models

KEYS = ["plugin", "extended", "bayes"]


def test_exact_risks(reference):
    for case in reference["circle_risk"]["cases"]:
        found = models.circle_risk(case["n"], sigma=case["sigma"])
        assert_allclose(found, [case[key] for key in KEYS], rtol=1e-7)


def test_exact_risks_reach_the_asymptotic_gains():
    n, sigma = 10**5, 2.0
    risk = models.circle_risk(n, sigma=sigma).values
    assert_allclose(n**2 * (risk[0] - risk[1:]), [sigma**2 / 8, (sigma**2 + 2) / 8], rtol=2e-3)


def test_exact_predictives(reference):
    for case in reference["circle_fit"]["cases"]:
        model = models.fisher_circle(np.tile(case["xbar"], (case["n"], 1)), sigma=case["sigma"])
        exact = models.circle_predictives(model)
        found = [x.logp(case["y"]) for x in exact.values()]
        assert_allclose(found, case["logpdf_plugin_extended_bayes"], rtol=1e-8)
        assert_allclose(exact["extended_plugin"].mean(), case["eta_bar"], rtol=1e-8)


@pytest.mark.parametrize(("n", "sigma"), [(1, 0.05), (3, 20.0), (5000, 0.3)])
def test_the_mixture_is_the_bessel_formula_far_into_the_tails(n, sigma):
    x = np.tile([-0.9, 0.1], (n, 1))
    mixture = models.circle_predictives(models.fisher_circle(x, sigma=sigma))["mixture"]
    y = np.array([[-1, 0], [0, 1], [-1 - 30 * sigma, 0], [0, 30 * sigma]])

    def log_i0(total):
        kappa = np.hypot(*total.T) / sigma**2
        return kappa + np.log(special.i0e(kappa))

    exact = log_i0(x.sum(axis=0) + y) - log_i0(x.sum(axis=0)) - np.log(2 * np.pi * sigma**2)
    assert_allclose(mixture.logp(y), exact - ((y**2).sum(axis=1) + 1) / (2 * sigma**2), rtol=1e-9)


def test_the_posterior_is_proportional_to_the_models_density():
    model = models.fisher_circle([[0.3, -1.0], [-2.0, 0.5]], sigma=1.5)
    logp, angles = model.compile_logp(mode="FAST_COMPILE"), np.linspace(-3, 3, 7)
    joint = [logp({"angle_circular__": x}) for x in angles]
    assert np.ptp(joint - models.circle_posterior(model).logpdf(angles)) < 1e-12


def test_simulated_risks_agree_with_the_exact_ones():
    result = pp.risk(
        models.fisher_circle(np.zeros((1, 2))),
        "prior",
        trials=150,
        event_dims="coordinate",
        family=pp.families.Normal(sigma=1),
        sampler=models.circle_sampler(300),
        random_seed=1,
        cores=1,
    )
    exact = models.circle_risk(1)
    gaps = exact - exact.rename(predictive="baseline")
    assert (abs(result["risk"] - exact) < 4 * result["mcse"]).all()
    assert (abs(result["difference"] - gaps) <= 4 * result["difference_mcse"]).all()


def test_refusals():
    with pytest.raises(pp.PredictiveError, match="shape"):
        models.fisher_circle(np.zeros((4, 3)))
    with pytest.raises(pp.PredictiveError, match="sigma must be positive"):
        models.circle_risk(3, sigma=0)
    with pytest.raises(pp.PredictiveError, match="sum to zero"):
        models.circle_predictives(models.fisher_circle(np.zeros((4, 2))))
    with pytest.raises(pp.PredictiveError, match="fisher_circle"):
        models.circle_posterior(pm.Model())

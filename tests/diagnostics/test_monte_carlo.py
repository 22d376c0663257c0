from dataclasses import replace

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import signal, stats

import pymc_predictive as pp
from pymc_predictive.numerics.autocorrelation import variance_of_mean
from pymc_predictive.predictive.core import state_of
from tests.helpers import posterior


def normal(mu):
    return pm.Normal("y", mu, 1, observed=np.zeros(mu.type.shape))


def student(mu):
    return pm.StudentT("y", nu=30, mu=mu, sigma=1, observed=np.zeros(mu.type.shape))


def counts(mu):
    return pm.Poisson("y", 400 * pm.math.exp(mu), observed=np.zeros(mu.type.shape))


def mixture(likelihood, mu, chains=1, **kwargs):
    with pm.Model():
        likelihood(pm.Flat("mu", shape=mu.shape[1:]))
        return pp.mixture(posterior(chains=chains, mu=mu), **kwargs)


@pytest.mark.parametrize(
    ("likelihood", "correlation", "values"),
    [(normal, 0, [-2.5, 3]), (normal, 0.7, [-2.5, 3]), (student, 0.7, [3]), (counts, 0.7, [500.5])],
)
def test_errors_match_the_spread_over_independent_traces(likelihood, correlation, values):
    """Each row has a posterior sample of its own, so the rows are repetitions."""
    noise = np.random.default_rng(0).normal(size=(2, 550, 100)) * np.sqrt(1 - correlation**2) / 2
    mu = signal.lfilter([1], [1, -correlation], noise, axis=1)[:, 50:].reshape(1000, -1)
    mix = mixture(likelihood, mu, chains=2)
    tails, quantiles = mix.tail_error(np.array(values)[:, None]), mix.quantile_error([0.9])
    for estimate, error in ((tails["sf"], tails["mcse"]), (quantiles["value"], quantiles["mcse"])):
        assert_allclose(np.sqrt((error**2).mean("y_dim_0")), estimate.std("y_dim_0"), rtol=0.25)
    expected = 1000 * (1 - correlation) / (1 + correlation)
    middle = mix.tail_error(400 if likelihood is counts else 0)["effective_draws"]
    assert 0.6 * expected < middle.median() < 1.2 * expected


def test_a_far_tail_rests_on_few_draws():
    mu, weights = np.r_[np.random.default_rng(1).normal(size=999), 9], np.r_[np.ones(999), 0]
    found = mixture(normal, mu, weights=weights).tail_error([-30, 30, np.inf, np.nan])
    terms = stats.norm.sf(30, mu[:-1])
    assert_allclose(found["sf"][1], terms.mean())
    assert (found["effective_draws"][:2] < 2).all()
    assert_allclose(found["mcse"][1] / terms.mean(), (terms / terms.mean()).std() / 999**0.5, 0.1)
    assert_allclose(found["mcse"][2:], [0, np.nan])


def test_unseen_groups_and_events_have_errors_too(grouped):
    found = grouped.at_new_rows().tail_error(1.0)
    seen = grouped.g < 2
    mean = grouped.b[:, None] * grouped.x + np.c_[grouped.effect, np.zeros((6, 2))][:, grouped.g]
    terms = stats.norm.cdf(1.0, mean, np.sqrt(0.49 + grouped.tau[:, None] ** 2 * ~seen))
    expected = np.sqrt(variance_of_mean(terms.T, np.full(6, 1 / 6), *divmod(np.arange(6), 3)))
    assert_allclose(found["mcse"][seen], expected[seen])
    # Unseen rows also carry the nodes' noise: a spread of 1/4 over the root of 65,536 nodes.
    assert_allclose(found["mcse"], expected, atol=1e-3)
    apart, joint = (pp.mixture(grouped.draws, grouped.model, event_dims=d) for d in (None, 0))
    assert_allclose(joint.quantile_error(0.2)["mcse"], apart.quantile_error(0.2)["mcse"])


def test_refusals(grouped):
    mix = pp.mixture(grouped.draws, grouped.model)
    compressed = pp.Predictive(replace(state_of(mix), notes={"draws_before": 100.0}))
    for ask, message in [
        (lambda: compressed.tail_error(0.0), "chosen, not sampled"),
        (lambda: pp.extended_plugin(grouped.draws, grouped.model).tail_error(0.0), "Ask the mix"),
        (lambda: mix.quantile_error([0.5, 1.0]), "are bounds"),
        (lambda: mixture(student, np.arange(3.0)).tail_error(100.0), "cannot resolve"),
    ]:
        with pytest.raises(pp.PredictiveError, match=message):
            ask()

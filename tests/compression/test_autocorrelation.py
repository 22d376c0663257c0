import numpy as np
import pytest
from scipy.signal import lfilter

from pymc_predictive.numerics.autocorrelation import variance_of_mean

CHAIN, POSITION = np.divmod(np.arange(4000), 1000)


@pytest.mark.parametrize("rho", [0.0, 0.7, -0.3])
def test_autoregressive_chains_have_their_known_variance(rho):
    noise = np.random.default_rng(0).normal(size=(200, 4, 1000))
    terms = lfilter([1], [1, -rho], noise).reshape(200, -1)
    found = variance_of_mean(terms, np.ones(4000), CHAIN, POSITION)
    assert found.mean() == pytest.approx(1 / (1 - rho) ** 2 / 4000, rel=0.08)


def test_weights_count_by_their_squares():
    rng = np.random.default_rng(1)
    weights = rng.dirichlet(np.full(4000, 0.5))
    found = variance_of_mean(rng.normal(5, 2, (200, 4000)), weights, CHAIN, POSITION)
    assert found.mean() == pytest.approx(4 * weights @ weights, rel=0.05)


def test_order_and_weightless_draws_do_not_matter():
    rng = np.random.default_rng(2)
    terms, weights = rng.normal(size=4000).cumsum(), np.where(POSITION < 900, 1.0, 0.0)
    terms[weights == 0] = np.nan
    kept, shuffled = np.flatnonzero(weights), rng.permutation(4000)
    found = [
        variance_of_mean(terms[k], weights[k], CHAIN[k], POSITION[k]) for k in (kept, shuffled)
    ]
    assert found[0] == pytest.approx(found[1])


@pytest.mark.parametrize(("terms", "expected"), [([3.0], 0.0), ([1.0, 3.0], 1.0)])
def test_very_few_draws(terms, expected):
    n = len(terms)
    assert variance_of_mean(np.array(terms), np.ones(n), np.zeros(n), np.arange(n)) == expected

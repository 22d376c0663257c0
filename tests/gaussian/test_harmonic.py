import mpmath
import numpy as np
import pytest

import pymc_predictive as pp
from pymc_predictive import gaussian
from pymc_predictive.gaussian.marginal import log_integral


def test_reference_values(reference):
    case = reference["harmonic_predictive"]
    noise = dict(sigma_past=case["sigma_p"], sigma_future=case["sigma_f"])
    found = gaussian.harmonic(case["x"], **noise)
    assert found.logp(case["y"]) == pytest.approx(case["logpdf"], rel=1e-11)
    np.testing.assert_allclose(found.mean(), case["mean"], rtol=1e-11)
    flat = gaussian.flattened(case["x"], **noise, estimator="harmonic")
    assert flat.attrs["risk_estimate"] == pytest.approx(case["sure"])


def test_the_marginal_and_the_posterior_variance(reference):
    for n, w, _, _, trace, log in reference["harmonic_mean"]["rows"]:
        assert log_integral(n / 2 - 1, w / 2) == pytest.approx(log, rel=1e-12)
        found = gaussian.harmonic(np.full(n, np.sqrt(w / n)), sigma_past=1, sigma_future=0.01)
        assert found.var().sum() - n * 1e-4 == pytest.approx(trace, rel=1e-8)


@pytest.mark.parametrize(("x", "y"), [(0, 0), (0, 40), (0.5, -0.3), (6, 0), (6, -50)])
def test_the_density_is_the_scale_mixture_even_far_from_the_data(x, y):
    n, past, future = 6, 1.5**2, 0.8**2

    def posterior(t):
        return t ** (n / 2 - 2) * mpmath.exp(-t * n * x**2 / (2 * past))

    def joint(t):
        scale = mpmath.sqrt(future + (1 - t) * past)
        return posterior(t) * mpmath.npdf(y, (1 - t) * x, scale) ** n / peak

    edges = [0, *np.geomspace(1e-4, 1, 12)]
    peak = 1
    peak = max(map(joint, edges[1:]))  # mpmath's tolerance is absolute.
    expected = mpmath.log(peak * mpmath.quad(joint, edges) / mpmath.quad(posterior, edges))
    found = gaussian.harmonic(np.full(n, x), sigma_past=1.5, sigma_future=0.8)
    assert found.logp(np.full(n, y)) == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize("size", [0.0, 0.9, 1.2, 3.0])
def test_draws_follow_the_density(size):
    # Under the true law, E[q / p] = 1 for any other density q.
    x, noise = np.full(4, size), dict(sigma_past=1.0, sigma_future=0.7)
    exact = gaussian.harmonic(x, **noise)
    y = exact.draw(40_000, random_seed=1)
    narrow = gaussian.flattened(x, **noise, estimator=lambda x: x / 1.2, risk_estimate=0.5)
    ratio = np.exp(narrow.logp(y) - exact.logp(y))
    assert abs(ratio.mean() - 1) < 4 * ratio.std() / 200 < 0.04


def test_two_dimensions_are_refused():
    with pytest.raises(pp.PredictiveError, match="3 dimensions"):
        gaussian.harmonic([1.0, 2.0], sigma_past=1, sigma_future=1)

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.tails import log_tail
from tests.numerics.scipy_laws import CASES, MODES, ROW, Mixture, posterior


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CASES)
def test_both_tails_match_scipy(name, mode):
    laws = CASES[name](tails=mode)
    y = [part.ppf([1e-6, 0.2, 0.7, 1 - 1e-6]) for _, part in laws.parts]
    y += [[x, x - 1e-3] for _, x in laws.points]
    y = np.concatenate(y)[None]
    for upper in False, True:
        expected = laws.true_tail(y, upper)
        result = log_tail(laws, ROW, y + 0.6 * laws.discrete, upper)
        assert_allclose(result, expected, rtol=0, atol=3e-9)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["normal", "beta", "poisson", "censored"])
def test_points_outside_the_support_and_nan(name, mode):
    laws = CASES[name](tails=mode)
    lower, upper = laws.support
    y = np.array([[-np.inf, lower - 0.5, np.nan, upper, np.inf]])
    assert_array_equal(log_tail(laws, ROW, y, False), [[-np.inf, -np.inf, np.nan, 0, 0]])
    assert_array_equal(log_tail(laws, ROW, y, True), [[0, 0, np.nan, -np.inf, -np.inf]])


def log_gamma_tail(shape, lo, hi):
    return float(mpmath.log(mpmath.gammainc(shape, lo, hi, regularized=True)))


@pytest.mark.parametrize("mode", ["rough", "none"])
@pytest.mark.parametrize(
    ("law", "y", "upper", "expected"),
    [
        (stats.norm(), -447.0, False, stats.norm.logcdf(-447)),
        (stats.norm(1e8, 0.5), 1e8 + 22, True, stats.norm.logsf(44)),
        (stats.gamma(2), 1e5, True, log_gamma_tail(2, 1e5, mpmath.inf)),
        (stats.gamma(30), 1e-20, False, log_gamma_tail(30, 0, 1e-20)),
        (stats.beta(2, 3), 1 - 2.0**-50, True, np.log(4) - 150 * np.log(2)),
        (stats.cauchy(), 1e100, True, -np.log(np.pi * 1e100)),
        (stats.gumbel_r(), -11.5, False, -np.exp(11.5)),
        (stats.poisson(5), 400.0, True, log_gamma_tail(401, 0, 5)),
        (stats.poisson(1e4), 6000.0, False, log_gamma_tail(6001, 1e4, mpmath.inf)),
        (
            stats.zipf(2.5),
            1e9,
            True,
            float(mpmath.log(mpmath.zeta(2.5, 1e9 + 1) / mpmath.zeta(2.5))),
        ),
    ],
)
def test_far_tails_keep_nine_digits(law, y, upper, expected, mode):
    laws = Mixture(law, tails=mode)
    if law.dist.name == "zipf":  # SciPy's cdf would add up a billion terms.
        laws.true_tail = lambda y, upper: np.full(y.shape, np.nan)
    assert log_tail(laws, ROW, np.array([[y]]), upper) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("mode", ["rough", "none"])
def test_repeated_rows_keep_digits_near_probability_one(mode):
    laws = posterior(rows=4, draws=10, tails=mode)
    rows = np.array([3, 0, 3, 1])
    mean, var = laws.moments(rows)
    y = mean[:, None] + np.sqrt(var)[:, None] * np.array([12, -30, 1, 12, 8])
    above = laws.log_tail(rows, y, True)
    far = y > mean[:, None]
    assert_allclose(log_tail(laws, rows, y, True)[far], above[far], atol=1e-9)
    below = log_tail(laws, rows, y, False)
    assert_allclose(below[far], np.log1p(-np.exp(above[far])), rtol=1e-9)


def test_a_rough_formula_is_kept_where_it_is_accurate():
    laws = CASES["normal"](tails="rough")
    log_tail(laws, ROW, np.linspace(-5, 7, 50)[None], True)
    assert laws.evaluations == 50


def test_points_of_a_row_share_their_integrals():
    laws, y = CASES["normal"](tails="none"), np.linspace(-20, 20, 600)[None]
    assert_allclose(log_tail(laws, ROW, y, False), laws.true_tail(y, False), atol=1e-10)
    assert laws.evaluations < 45 * y.size


def test_a_mode_that_cannot_be_found_is_refused():
    laws = Mixture(stats.norm(), stats.norm(1e5, 1e-3), sampler=False, tails="none")
    with pytest.raises(PredictiveError, match=r"total probability of 0\.5"):
        log_tail(laws, ROW, np.zeros((1, 1)), False)


def test_a_pole_at_one_does_not_spoil_the_other_tail():
    laws = Mixture(stats.beta(2, 0.2), stats.beta(30, 0.3), tails="none")
    y = np.array([[1e-3, 0.5, 0.9999]])
    assert_allclose(log_tail(laws, ROW, y, False), laws.true_tail(y, False), atol=1e-9)
    laws, y = Mixture(stats.beta(16, 0.1), tails="none"), np.array([[1 - 2e-16, 1 - 1e-14]])
    assert_allclose(log_tail(laws, ROW, y, False), laws.true_tail(y, False), atol=1e-9)

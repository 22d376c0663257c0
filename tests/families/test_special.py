import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pymc_predictive.numerics import special

SCALES = st.floats(-3, 3).map(lambda exponent: 10.0**exponent)


@given(SCALES, SCALES)
def test_incomplete_gamma(a, x):
    with mp.workdps(40):
        lower = mp.gammainc(a, 0, x, regularized=True)
        upper = mp.gammainc(a, x, mp.inf, regularized=True)
        assert_allclose(special.log_gammainc(a, x), log_tail(lower, upper), 1e-10, 1e-300)
        assert_allclose(special.log_gammaincc(a, x), log_tail(upper, lower), 1e-10, 1e-300)


def log_tail(tail, rest):
    return float(mp.log(tail) if tail < rest else mp.log1p(-rest))


@pytest.mark.parametrize("a", [2e4, 1e8, 1e12])
@pytest.mark.parametrize("z", [-50, -5, 5, 50])
def test_incomplete_gamma_at_large_shapes(a, z):
    x, step = a + z * np.sqrt(a), np.sqrt(a) / z
    with mp.workdps(30):

        def log_density(t):
            return (a - 1) * mp.log(t) - t

        peak = log_density(mp.mpf(x))
        area = mp.quad(lambda t: mp.exp(log_density(t) - peak), [x, x + 40 * step])
        expected = mp.log(abs(area)) + peak - mp.loggamma(a)
    function = special.log_gammainc if z < 0 else special.log_gammaincc
    assert_allclose(function(a, x), float(expected), 1e-10)


@given(SCALES, SCALES, st.integers(1, 1023))
def test_incomplete_beta(a, b, position):
    x = position / 1024
    with mp.workdps(40):
        lower = mp.betainc(a, b, 0, x, regularized=True)
        upper = mp.betainc(b, a, 0, 1 - x, regularized=True)
        assert_allclose(special.log_betainc(a, b, x), log_tail(lower, upper), 1e-10, 1e-300)


def test_log1mexp():
    x = np.array([0, -1e-300, -np.log(2), -700, -np.inf])
    assert_allclose(special.log1mexp(x), [-np.inf, np.log(1e-300), -np.log(2), -np.exp(-700), 0])

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from pymc_predictive import families
from pymc_predictive.families.independent import Independent
from tests.families.oracle import arrays, each, quadrature, scipy_logp
from tests.families.records import BY_NAME, RECORDS, SCALARS

pytestmark = pytest.mark.usefixtures("quiet")
POINTS = np.array([-2.5, -1, 0, 1e-3, 0.4, 1, 1.5, 2, 3, 7, 10, 12])
WITH_TAILS = [record for record in SCALARS if record.name != "VonMises"]


def members(record):
    return [*map(record.member, range(3)), *map(arrays, record.edges)]


@each(RECORDS)
def test_density_matches_scipy(record):
    family = record.family()
    y = quadrature(record, record.member(0))[0] if family.event_ndim else POINTS
    if family.support == "circle":
        y = y[abs(y) <= np.pi]
    for params in members(record):
        assert all(family.conditions(**params).values())
        assert_allclose(family.logp(y, **params), scipy_logp(record, y, params), 1e-11, 1e-13)


@each(RECORDS)
def test_points_broadcast_against_draws(record):
    family, y = record.family(), quadrature(record, record.member(0))[0][:5]
    expected = [family.logp(y, **record.member(i)) for i in range(3)]
    assert_allclose(family.logp(y[:, None], **record.draws).T, expected, 1e-12)


@each(RECORDS)
def test_density_is_zero_outside_the_support(record):
    family, params = record.family(), record.member(0)
    if family.event_ndim:
        y = np.array([[np.inf, 0, 1], [-np.inf, np.inf, 1]])
        if family.support != "real vector":
            y = np.vstack([y, [-1, 1, 1], [-1, 1, 6], [1, 1, 1], [0.5, 0.5, 5]])
    else:
        low, high = family.bounds(**params)
        y = np.array([-np.inf, low - 1, low - 1e-9, high + 1e-9, high + 1, np.inf])
    assert np.all(family.logp(y, **params) == -np.inf)


@each(WITH_TAILS)
def test_tails_match_scipy_and_sum_to_one(record):
    family, y = record.family(), np.r_[-np.inf, POINTS, np.inf]
    for params in members(record):
        lower, upper = family.logcdf(y, **params), family.logccdf(y, **params)
        assert_allclose(np.exp(lower), record.scipy(**params).cdf(y), 1e-10)
        assert_allclose(np.exp(lower) + np.exp(upper), 1, 1e-14)


def wald_cdf(y, mu, lam):
    root = mp.sqrt(lam / y)
    return mp.ncdf(root * (y / mu - 1)) + mp.exp(2 * lam / mu) * mp.ncdf(-root * (y / mu + 1))


def beta_cdf(y, alpha, beta):
    return mp.betainc(alpha, beta, 0, y, regularized=True)


def binomial_cdf(y, n, p):
    return mp.fsum(mp.binomial(n, k) * p**k * (1 - p) ** (n - k) for k in range(int(y) + 1))


def gamma_cdf(y, alpha, beta):
    return mp.gammainc(alpha, 0, beta * y, regularized=True)


CDFS = {
    "Normal": lambda y, mu, sigma: mp.ncdf(y, mu, sigma),
    "LogNormal": lambda y, mu, sigma: mp.ncdf(mp.log(y), mu, sigma),
    "HalfNormal": lambda y, sigma: mp.erf(y / sigma / mp.sqrt(2)),
    "Exponential": lambda y, lam: 1 - mp.exp(-lam * y),
    "Gamma": gamma_cdf,
    "InverseGamma": lambda y, alpha, beta: 1 - gamma_cdf(1 / y, alpha, beta),
    "Beta": beta_cdf,
    "Wald": wald_cdf,
    "Poisson": lambda y, mu: 1 - gamma_cdf(mu, y + 1, 1),
    "Binomial": binomial_cdf,
    "Geometric": lambda y, p: 1 - (1 - p) ** y,
    "NegativeBinomial": lambda y, mu, alpha: 1 - beta_cdf(mu / (mu + alpha), y + 1, alpha),
}


@pytest.mark.parametrize(
    ("name", "params", "points"),
    [
        ("Normal", (1, 2), [-80, -20, 90]),
        ("LogNormal", (1, 2), [1e-35, 1e9, 1e36]),
        ("HalfNormal", (2,), [1e-30, 20, 85]),
        ("Exponential", (2,), [1e-30, 20, 450]),
        ("Gamma", (30, 2), [1e-12, 1, 60, 500]),
        ("Gamma", (1e-3, 1), [1e-200, 1, 850]),
        ("InverseGamma", (4, 2), [2e-3, 1e5, 1e90]),
        ("Beta", (300, 200), [0.02, 0.3, 0.9, 0.995]),
        ("Beta", (0.01, 3), [1e-40, 1 - 1e-12]),
        ("Wald", (2, 3), [2e-3, 0.1, 50, 2400]),
        ("Wald", (1, 1e-8), [1e-10, 1, 1e6, 1e11]),
        ("Wald", (1, 1e4), [0.7, 1, 1.5]),
        ("Poisson", (900,), [0, 600, 1200, 2400]),
        ("Binomial", (40, 1e-15), [0, 3, 25]),
        ("Binomial", (2000, 0.4), [0, 30]),
        ("Geometric", (1e-15,), [1, 9e17]),
        ("NegativeBinomial", (3, 2), [0, 90, 1700]),
        ("NegativeBinomial", (3, 1e14), [0, 30, 220]),
    ],
)
def test_far_tails_match_mpmath(name, params, points):
    family = BY_NAME[name].family()
    for y in np.array(points, dtype=float):
        with mp.workdps(500):
            cdf = CDFS[name](*map(mp.mpf, (y, *params)))
            expected = float(mp.log(cdf)), float(mp.log(1 - cdf))
        assert_allclose((family.logcdf(y, *params), family.logccdf(y, *params)), expected, 1e-10)


@pytest.mark.parametrize("alpha", [9e4, 2e5, 1e9, 1e16])
def test_negative_binomial_keeps_its_digits_near_the_poisson_limit(alpha):
    with mp.workdps(50):
        a = mp.mpf(alpha)
        expected = mp.log(mp.binomial(6 + a, 7) * (a / (a + 3)) ** a * (3 / (a + 3)) ** 7)
    assert_allclose(families.NegativeBinomial().logp(7.0, 3.0, alpha), float(expected), 1e-10)


@each([record for record in RECORDS if record.name != "VonMises"])
def test_moments_match_quadrature(record):
    family, params = record.family(), record.member(0)
    y, mass = quadrature(record, params)
    assert_allclose(family.mean(**params), mass @ y, 1e-9, 1e-14)
    assert_allclose(family.var(**params), mass @ (y - mass @ y) ** 2, 1e-9)


def test_divergent_moments_are_infinite():
    family, alpha = families.InverseGamma(), np.array([0.5, 1.5, 3])
    assert_allclose(family.mean(alpha, 2.0), [np.inf, 4, 1])
    assert_allclose(family.var(alpha, 2.0), [np.inf, np.inf, 1])


@each(RECORDS)
def test_sampler_has_the_right_moments(record):
    params, size = record.member(0), 20_000
    batch = {name: np.broadcast_to(x, (size, *x.shape)) for name, x in params.items()}
    sample = record.family().sample(np.random.default_rng(1), **batch)
    y, mass = quadrature(record, params)

    def powers(y):
        y = y.reshape(len(y), -1)
        return np.column_stack([y, y * y, y * y[:, ::-1]])

    error = powers(sample).mean(axis=0) - mass @ powers(y)
    assert np.all(abs(error) < 4 * powers(sample).std(axis=0) / np.sqrt(size))


def test_sparse_dirichlet_draws_stay_on_the_simplex():
    sample = families.Dirichlet().sample(np.random.default_rng(0), np.full((100, 3), 1e-4))
    assert_allclose(sample.sum(axis=-1), 1)


def test_independent_sums_over_its_axes():
    family, y = Independent(families.Normal(), 2), np.arange(24.0).reshape(4, 2, 3)
    params = {"mu": np.array([[1.0], [2.0]]), "sigma": np.array([[3.0, 4.0, 5.0]])}
    expected = scipy_logp(BY_NAME["Normal"], y, params).sum(axis=(1, 2))
    assert_allclose(family.logp(y, **params), expected)
    assert (family.event_ndim, family.core_ndims) == (2, {"mu": 2, "sigma": 2})
    assert family.conditions(mu=y, sigma=y)["sigma > 0"].tolist() == [False, True, True, True]

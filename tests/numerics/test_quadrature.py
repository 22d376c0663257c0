import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from pymc_predictive.errors import PredictiveError
from pymc_predictive.numerics.quadrature import expectation, moments
from tests.numerics.scipy_laws import CASES, ROW, Mixture, posterior


def expect(laws, function, **options):
    value, error = expectation(
        laws, ROW, lambda _, y, logp: function(y, logp)[..., None], **options
    )
    return value.item(), error.item()


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("name", [name for name in CASES if name != "cauchy"])
def test_mean_and_variance(name, known):
    laws = CASES[name](known=known)
    scale = np.sqrt(laws.var)
    if known:
        assert expect(laws, lambda y, _: (y - laws.mean) ** 2)[0] == pytest.approx(
            laws.var, 1e-9, 0
        )
    else:
        mean, var = moments(laws, np.array([0, 0]))
        assert_allclose(mean, laws.mean, rtol=1e-15, atol=1e-9 * scale)
        assert_allclose(var, laws.var, rtol=1e-9)


@pytest.mark.parametrize(
    "name", ["normal", "near normal", "lognormal", "gamma", "beta", "poisson", "poisson 1e3"]
)
def test_smooth_laws_cost_at_most_a_hundred_evaluations(name):
    laws = CASES[name]()
    expect(laws, lambda y, _: (y - laws.mean) ** 2)
    assert laws.evaluations <= 100


@pytest.mark.parametrize(
    "law",
    [
        stats.beta(0.3, 0.3),
        stats.beta(0.02, 0.02),
        stats.gamma(0.01),
        stats.cauchy(),
        stats.laplace(),
    ],
    ids=lambda law: law.dist.name,
)
def test_entropy(law):
    assert expect(Mixture(law), lambda _, logp: -logp)[0] == pytest.approx(law.entropy(), 1e-9)


@pytest.mark.parametrize(
    ("law", "function", "expected"),
    [
        (stats.cauchy(), lambda y, _: y, np.nan),
        (stats.halfcauchy(), lambda y, _: -y, -np.inf),
        (stats.t(2), lambda y, _: y**2, np.inf),
        (stats.t(2.02), lambda y, _: y**2, 101),
        (stats.expon(), lambda y, _: 1 / y, np.inf),
        (stats.gamma(3), lambda y, _: y**-3, np.inf),
        (stats.uniform(), lambda y, _: 1 / (1 - y), np.inf),
        (stats.zipf(2.5), lambda y, _: y**2, np.inf),
        (stats.zipf(2.5), lambda y, _: y, special.zeta(1.5) / special.zeta(2.5)),
        (stats.norm(), lambda y, logp: logp - stats.uniform(-9, 18).logpdf(y), np.inf),
        (stats.poisson(5), lambda y, logp: logp - stats.binom(50, 0.1).logpmf(y), np.inf),
        (stats.poisson(1e3), lambda y, _: y % 2, 0.5),
        (stats.norm(), lambda y, _: np.abs(y - 0.3), stats.foldnorm(0.3).mean()),
    ],
)
def test_divergent_slow_and_rough_integrands(law, function, expected):
    assert_allclose(expect(Mixture(law, known=False), function)[0], expected, rtol=1e-9)


def test_a_rare_heavy_draw_makes_the_variance_infinite():
    laws = Mixture(stats.t(1.95), stats.t(3), weights=[0.001, 0.999], known=False)
    assert_allclose(moments(laws, ROW), [[0], [np.inf]], atol=1e-9)
    assert_array_equal(moments(CASES["cauchy"](known=False), ROW), [[np.nan], [np.inf]])


def test_points_of_zero_density_contribute_nothing():
    value, _ = expect(CASES["loose bounds"](), lambda _, logp: -logp)
    assert value == pytest.approx(np.log(2), 1e-9)


def test_a_tiny_divergence_is_found_without_chasing_noise():
    laws = Mixture(stats.norm())
    value, _ = expect(laws, lambda y, logp: logp - stats.norm(1e-6).logpdf(y), atol=1e-15)
    assert value == pytest.approx(5e-13, abs=1e-15)
    assert laws.evaluations <= 100


def test_breaks_of_the_function_save_evaluations():
    told, untold = Mixture(stats.norm()), Mixture(stats.norm())
    for laws, breaks in (told, np.array([[0.3, np.nan]])), (untold, None):
        value, _ = expect(laws, lambda y, _: 1.0 * (y > 0.3), breaks=breaks)
        assert value == pytest.approx(stats.norm.sf(0.3), 1e-9)
    assert told.evaluations < untold.evaluations / 3


@pytest.mark.parametrize(
    ("laws", "accuracy"),
    [
        (posterior(stats.laplace, draws=500), 1e-7),
        (posterior(stats.uniform, draws=500), 1e-4),
        (Mixture(stats.poisson(1e9)), 1e-5),
        (Mixture(stats.poisson(1e6), stats.randint(0, 1)), 1e-8),
    ],
)
def test_kinks_and_noise_stop_at_a_budget_with_an_honest_error(laws, accuracy):
    mean, var = laws.moments(ROW)
    value, error = expect(laws, lambda y, _: (y - mean) ** 2 / var)
    assert abs(value - 1) <= 2 * error < accuracy
    assert laws.evaluations < 2 * 400 * 40  # The last round may double 400 cuts.


@pytest.mark.parametrize("family", [stats.norm, stats.laplace])
def test_each_row_gets_its_own_law_and_function(family):
    laws = posterior(family, rows=4, draws=2)
    rows = np.array([3, 1, 1, 0, 2])
    mean, var = laws.moments(np.arange(4))
    values, _ = expectation(
        laws, rows, lambda rows, y, _: np.stack([y, (y - mean[rows, None]) ** 2], axis=2)
    )
    assert_allclose(values, np.column_stack([mean, var])[rows], rtol=1e-9)


@pytest.mark.parametrize("count", [0, 2500])
def test_any_number_of_rows(count):
    rows = np.arange(count)
    values, _ = expectation(CASES["normal"](), rows, lambda r, y, _: (y + r[:, None])[..., None])
    assert_allclose(values, 1.0 + rows[:, None])


def test_missing_mass_is_refused():
    laws = Mixture(stats.norm(), stats.norm(1e5, 1e-3), sampler=False)
    with pytest.raises(PredictiveError, match=r"total probability of 0\.5"):
        expect(laws, lambda y, _: y)


def test_an_integrand_that_cannot_be_resolved_is_refused():
    with pytest.raises(PredictiveError, match="too rough"):
        expect(CASES["normal"](), lambda y, _: np.sin(1e7 * y))

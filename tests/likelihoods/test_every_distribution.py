"""Each of PyMC's distributions is either right against ``pm.logp``, or refused."""

from functools import cache

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import pymc_predictive as pp
from pymc_predictive.program import evaluator
from tests.helpers import posterior, pymc_mixture_logp
from tests.likelihoods import catalogue

DRAWS = posterior(a=[-0.3, 0.0, 0.2, 0.4], b=[0.5, 0.2, 0.7, 0.4], s=[0.8, 1.0, 1.3, 0.9])
RIGHT = [*catalogue.SCALAR, *catalogue.MULTIVARIATE, *catalogue.DENSITY_ONLY]
# PyMC 5 computes parts of its densities, such as sqrt(2), in single precision.
TOLERANCE = 1e-6 if pm.__version__.startswith("5") else 1e-9


@cache
def case(name):
    model, y = catalogue.build(name)
    return model, y, pp.mixture(DRAWS, model)


def test_the_catalogue_is_complete():
    covered = {name.split()[0] for name in catalogue.ALL} | catalogue.NOT_LIKELIHOODS
    assert covered >= set(pm.distributions.__all__)


@pytest.mark.parametrize("name", RIGHT)
def test_density_agrees_with_pymc(name, monkeypatch):
    model, y, mix = case(name)
    expected = pymc_mixture_logp(model, DRAWS)
    np.testing.assert_allclose(mix.logp(y), expected, atol=TOLERANCE, rtol=0)
    # The same through the compiled kernel, and with every tile and block as small as can be.
    with monkeypatch.context() as patch:
        patch.setattr(evaluator, "COMPILED_WORK", 0)
        patch.setattr(evaluator, "_FEWEST_COMPILED_DRAWS", 1)
        np.testing.assert_allclose(mix.logp(y), expected, atol=TOLERANCE, rtol=0)
    monkeypatch.setattr(evaluator, "_TILE", 1)
    monkeypatch.setattr(evaluator, "_BLOCK", 1)
    np.testing.assert_allclose(mix.logp(y), expected, atol=TOLERANCE, rtol=0)


@pytest.mark.parametrize("name", catalogue.REFUSED)
def test_refusals_name_the_variable(name):
    with pytest.raises(pp.PredictiveError, match="'y'"):
        case(name)


def last_row(name):
    """The predictive of the last row alone."""
    _, y, mix = case(name)
    if name == "Censored Weibull":
        model = pm.Model()
        with model:
            m = pm.Normal("a") + pm.Normal("b") * 0.9
            base = pm.Weibull.dist(pm.HalfNormal("s") + 1, pm.math.exp(m))
            pm.Censored("y", base, lower=None, upper=2.0, observed=[1.0])
        return pp.mixture(DRAWS, model), y
    return mix.at({"x": [0.9]}), y


def expect(mix, function, lower, upper, atoms):
    """E[function(Y)] over an interval, by SciPy's quadrature of the density."""

    def integrand(y):
        return np.exp(mix.logp(y.reshape(-1, 1)).values.reshape(y.shape)) * function(y)

    cuts = np.unique(np.clip([lower, upper, *atoms, *np.linspace(-4, 4, 33), *KINKS], lower, upper))
    total = integrate.tanhsinh(
        integrand, cuts[:-1], cuts[1:], atol=1e-12, rtol=1e-10
    ).integral.sum()
    return total + sum(integrand(np.array([a]))[0] for a in atoms if lower <= a <= upper)


_M = (DRAWS["a"] + 0.9 * DRAWS["b"]).values.ravel()
KINKS = [*_M, *(_M - 3), *np.tanh(_M), *(2 + DRAWS["s"].values.ravel()), -np.pi, np.pi]
ATOMS = {
    "Censored": [-0.5, 1.0],
    "Censored Weibull": [2.0],
    "HurdleGamma": [0.0],
    "HurdleLogNormal": [0.0],
}


@pytest.mark.parametrize("name", catalogue.SCALAR)
def test_tails_quantiles_moments_and_draws_follow_from_the_density(name):
    mix, y = last_row(name)
    if y.dtype.kind == "i":
        grid = np.arange(-2, 2000.0)
        mass = np.exp(mix.logp(grid[:, None]).values.ravel())

        def mean_of(function, lower=-np.inf, upper=np.inf):
            return (mass * function(grid))[(grid >= lower) & (grid <= upper)].sum()

    else:

        def mean_of(function, lower=-np.inf, upper=np.inf):
            return expect(mix, function, lower, upper, ATOMS.get(name, []))

    for point in range(-1, 9) if y.dtype.kind == "i" else y:
        cdf = mean_of(np.ones_like, upper=point)
        found = mix.cdf(point).item(), mix.sf(point).item()
        np.testing.assert_allclose(found, [cdf, 1 - cdf], atol=1e-8)

    levels = np.array([1e-6, 0.2, 0.7, 1 - 1e-6])
    found = mix.quantile(levels).values.reshape(-1, 1)
    assert (mix.cdf(found + 1e-8 * abs(found)).values.ravel() >= levels - 1e-12).all()
    assert (mix.cdf(found - 1e-7 * abs(found) - 1e-12).values.ravel() < levels).all()

    if "Cauchy" in name:
        assert np.isinf(mix.var()) and not np.isfinite(mix.mean())
    else:
        mean = mean_of(lambda y: y)
        np.testing.assert_allclose(mix.mean(), mean, rtol=1e-7, atol=1e-8)
        np.testing.assert_allclose(mix.var(), mean_of(lambda y: (y - mean) ** 2), rtol=1e-6)

    draws = mix.draw(2000, random_seed=1).values.ravel()
    for point in np.quantile(draws, [0.1, 0.5, 0.8], method="lower"):
        probability = min(mix.cdf(point).item(), 1.0)
        assert stats.binomtest(int((draws <= point).sum()), 2000, probability).pvalue > 1e-4


@pytest.mark.parametrize(
    "name",
    [
        "Dirichlet",
        "DirichletMultinomial",
        "Mixture of vectors",
        "Multinomial",
        "MvNormal",
        "MvStudentT",
    ],
)
def test_draws_of_vectors_have_the_stated_moments(name):
    mix = case(name)[2]
    draws = mix.draw(20_000, random_seed=2)
    assert (abs(draws.mean("draw") - mix.mean()) < 4.5 * mix.std() / np.sqrt(20_000)).all()
    np.testing.assert_allclose(draws.var("draw"), mix.var(), rtol=0.08)


@pytest.mark.parametrize(
    ("name", "y", "oracle"),
    [
        ("StudentT", 1e6, lambda m, s: stats.t(5 + s, m, s).logsf(1e6)),
        ("Weibull", 60.0, lambda m, s: -((60 / np.exp(m)) ** (1 + s))),
        ("Gumbel", 900.0, lambda m, s: -(900 - m) / s),
        (
            "ZeroInflatedPoisson",
            80,
            lambda m, s: stats.poisson(np.exp(m)).logsf(80) - np.log1p(np.exp(-s)),
        ),
        ("SkewNormal", 30.0, lambda m, s: np.log(2) + stats.norm(m, s).logsf(30)),
    ],
)
def test_far_tails_survive_where_pymc_underflows(name, y, oracle):
    terms = oracle(_M, DRAWS["s"].values.ravel())
    expected = np.logaddexp.reduce(terms) - np.log(4)
    np.testing.assert_allclose(last_row(name)[0].logccdf(y), expected, rtol=1e-8)


@pytest.mark.parametrize(
    "name", sorted(catalogue.MULTIVARIATE.keys() - {"ICAR", "AR", "EulerMaruyama"})
)
def test_draws_of_any_event_have_a_density(name):
    mix = case(name)[2]
    assert np.isfinite(mix.logp(mix.draw(3, random_seed=0))).all()


@pytest.mark.parametrize("name", ["ICAR", "AR", "EulerMaruyama"])
def test_events_without_a_sampler_say_so(name):
    with pytest.raises(pp.PredictiveError, match="'y'.*(cannot draw|no sampler)"):
        case(name)[2].draw(1)


@pytest.mark.parametrize(
    "name", [*catalogue.SCALAR, "Multinomial", "Mixture of vectors", "Dirichlet"]
)
def test_the_compiled_kernel_gives_the_same_tails_and_draws(name, monkeypatch):
    _, y, mix = case(name)

    def answers():
        return mix.at().var(), *([mix.logcdf(y), mix.logccdf(y)] if y.ndim == 1 else [])

    expected, plain = answers(), mix.draw(500, random_seed=0).values.reshape(500, -1)
    monkeypatch.setattr(evaluator, "COMPILED_WORK", 0)
    monkeypatch.setattr(evaluator, "_FEWEST_COMPILED_DRAWS", 1)
    for found, wanted in zip(answers(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-8, atol=1e-12)
    compiled = mix.draw(500, random_seed=1).values.reshape(500, -1)
    assert stats.ks_2samp(compiled, plain, method="asymp").pvalue.min() > 1e-5

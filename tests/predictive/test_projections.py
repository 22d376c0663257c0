"""Extended plugins onto a chosen family, and the points of plugins."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import optimize, special, stats

import pymc_predictive as pp
from pymc_predictive import families
from tests.helpers import posterior
from tests.likelihoods import catalogue

RNG = np.random.default_rng(3)
DRAWS = posterior(a=[-0.3, 0.0, 0.2, 0.4], b=[0.5, 0.2, 0.7, 0.4], s=[0.8, 1.0, 1.3, 0.9])


@pytest.mark.parametrize(
    ("likelihood", "family", "statistics"),
    [
        ("StudentT", families.Normal(), lambda y: [y, y**2]),
        ("StudentT", families.Normal(mu=0), lambda y: [y**2]),
        ("Censored", families.Normal(sigma=[1, 2, 3]), lambda y: [y]),
        ("Weibull", families.Gamma(), lambda y: [y, np.log(y)]),
        ("Weibull", families.LogNormal, lambda y: [np.log(y), np.log(y) ** 2]),
        ("Gamma", families.Exponential(), lambda y: [y]),
        ("LogNormal", families.Wald(), lambda y: [y, 1 / y]),
        ("Kumaraswamy", families.Beta(), lambda y: [np.log(y), np.log1p(-y)]),
        ("ZeroInflatedPoisson", families.Poisson(), lambda y: [y]),
        ("NegativeBinomial", families.NegativeBinomial(alpha=2), lambda y: [y]),
        ("BetaBinomial", families.Binomial(), lambda y: [y]),
        ("BetaBinomial", families.Categorical(), lambda y: [y == 0, y == 3]),
        ("MvStudentT", families.MvNormal(), lambda y: [y, y[..., :1] * y]),
        ("Mixture of vectors", families.MvNormal(), lambda y: [y, y[..., :1] * y]),
        ("MvStudentT", families.IsotropicNormal(), lambda y: [y, (y**2).sum(-1)]),
        ("DirichletMultinomial", families.Multinomial(), lambda y: [y]),
    ],
)
def test_any_likelihood_projects_onto_a_family_that_fits(likelihood, family, statistics):
    model = catalogue.build(likelihood)[0]
    both = pp.mixture(DRAWS, model), pp.extended_plugin(DRAWS, model, family=family)
    ours, theirs = (statistics(x.draw(100_000, random_seed=k).values) for k, x in enumerate(both))
    for a, b in zip(ours, theirs, strict=True):
        assert (abs(a.mean(0) - b.mean(0)) < 4.5 * np.sqrt((a.var(0) + b.var(0)) / len(a))).all()


def test_projection_by_quadrature_is_exact():
    model = catalogue.build("Weibull")[0]
    ext = pp.extended_plugin(DRAWS, model, family=families.LogNormal()).at({"x": [2.0]})
    m, shape = (DRAWS["a"] + 2 * DRAWS["b"]).values, 1 + DRAWS["s"].values
    mean = m - np.euler_gamma / shape
    np.testing.assert_allclose(ext.params["mu"], mean.mean(), rtol=1e-9)
    np.testing.assert_allclose(
        ext.params["sigma"] ** 2, mean.var() + np.mean(np.pi**2 / 6 / shape**2), rtol=1e-8
    )


@pytest.mark.parametrize(
    ("likelihood", "family", "message"),
    [
        ("StudentT", None, "fits: Normal, Polynomial"),
        ("Weibull", None, "Exponential, Gamma, HalfNormal, InverseGamma, LogNormal, Normal, Wald"),
        ("NegativeBinomial", None, r"NegativeBinomial\(alpha=...\), Poisson"),
        ("Cauchy", families.Normal(), "infinite or undefined"),
        ("Cauchy", families.Normal(sigma=1), "infinite or undefined"),
        ("HalfCauchy", families.Gamma(), "infinite or undefined"),
        ("HurdleGamma", families.Gamma(), "infinite or undefined"),
        ("Exponential", families.InverseGamma(), "infinite or undefined"),
        ("Normal", families.Gamma(), "does not fit"),
        ("Poisson", families.Normal(), "does not fit"),
        ("Poisson", families.Geometric(), "does not fit"),
        ("Binomial", families.Binomial(n=3), "does not fit"),
        ("Normal", families.MvNormal(), "event_dims"),
        ("Normal", "Normal", "must come from"),
    ],
)
def test_refused_projections(likelihood, family, message):
    with pytest.raises(pp.PredictiveError, match=message):
        pp.extended_plugin(DRAWS, catalogue.build(likelihood)[0], family=family)


def test_the_three_families_over_a_normal_vector():
    theta = RNG.normal(size=(50, 3)) @ RNG.normal(size=(3, 3))
    with pm.Model(coords={"i": ["p", "q", "r"]}) as model:
        pm.Normal("y", pm.Flat("theta", dims="i"), 2, observed=np.zeros(3), dims="i")
    cov, y = 4 * np.eye(3) + np.cov(theta.T, bias=True), RNG.normal(size=(4, 3))
    for family, expected in [
        (None, np.diag(np.diag(cov))),
        (families.IsotropicNormal(), np.trace(cov) / 3 * np.eye(3)),
        (families.MvNormal(), cov),
    ]:
        ext = pp.extended_plugin(
            posterior(model, theta=theta), model, event_dims="i", family=family
        )
        np.testing.assert_allclose(
            ext.logp(y), stats.multivariate_normal(theta.mean(0), expected).logpdf(y)
        )
        np.testing.assert_allclose(
            ext.quantile(0.9), stats.norm.ppf(0.9, theta.mean(0), np.diag(expected) ** 0.5)
        )
    assert ext.params["cov"].sel(i="p", i_bis="q") == pytest.approx(cov[0, 1])


X, COUNTS = np.array([-1.0, 0.0, 0.5, 1.0, 2.0]), np.array([0, 1, 3, 2, 9])


@pytest.mark.parametrize("point", ["best", "mle", "map"])
def test_points_of_a_poisson_regression(point):
    with pm.Model() as model:
        pm.Poisson(
            "y",
            pm.Gamma("s", 3, 2) * pt.exp(pm.Normal("b", 0, 0.5) * pm.Data("x", X)),
            observed=COUNTS,
        )
    s, b = DRAWS["s"].values.T, DRAWS["b"].values.T
    target = (s * np.exp(b * X)).mean(0) if point == "best" else COUNTS

    def objective(w):
        mu = w[0] * np.exp(w[1] * X)
        prior = stats.gamma.logpdf(w[0], 3, scale=0.5) + stats.norm.logpdf(w[1], 0, 0.5)
        return (mu - target * np.log(mu)).sum() - (point == "map") * prior

    expected = optimize.minimize(objective, [1, 0.5], method="Nelder-Mead", tol=1e-12).x
    found = pp.plugin(DRAWS, model, point=point)
    np.testing.assert_allclose([found.point["s"], found.point["b"]], expected, atol=1e-6)
    np.testing.assert_allclose(
        found.at({"x": [3.0]}).mean(), expected[0] * np.exp(3 * expected[1]), rtol=1e-5
    )


@pytest.mark.parametrize(
    "likelihood",
    ["StudentT", "Censored", "ZeroInflatedPoisson", "HurdleGamma", "NegativeBinomial", "Weibull"],
)
def test_no_nearby_point_beats_the_best(likelihood):
    model = catalogue.build(likelihood)[0]
    mix, best = pp.mixture(DRAWS, model), pp.plugin(DRAWS, model)
    least = pp.kl(mix, best)["kl"].sum()
    for name, value in best.point.items():
        for step in (-0.004, 0.004):
            assert (
                pp.kl(mix, pp.truth(dict(best.point) | {name: value + step}, model))["kl"].sum()
                > least
            )


def test_the_best_point_is_safe_under_label_switching():
    with pm.Model() as model:
        w = pm.Dirichlet("w", np.ones(2))
        pm.NormalMixture("y", w, pm.Normal("mu", shape=2), 1, observed=np.zeros(9))
    mu, w = RNG.normal([-3, 3], 0.1, (40, 2)), RNG.dirichlet([30, 70], 40)
    mu[::2], w[::2] = mu[::2, ::-1], w[::2, ::-1]
    draws = posterior(mu=mu, w=w)
    loss = pp.kl(
        pp.mixture(draws, model), {p: pp.plugin(draws, model, point=p) for p in ("best", "mean")}
    )["kl"]
    assert loss[0] < 1e-3 and loss[1] > 1


def test_the_best_point_of_a_spike_is_the_top_eigenvector():
    with pm.Model() as model:
        z = pm.Normal("z", shape=4)
        pm.MvNormal(
            "y",
            0,
            pt.eye(4) + pm.HalfNormal("lam") * pt.outer(z, z) / (z @ z),
            observed=np.zeros((3, 4)),
        )
    z = RNG.normal([2, 1, 0, 0], 0.5, (100, 4)) * RNG.choice([-1, 1], (100, 1))
    draws = posterior(z=z, lam=RNG.gamma(8, 0.2, 100))
    values, vectors = np.linalg.eigh(pp.extended_plugin(draws, model).params["cov"])
    expected = np.eye(4) + (values[-1] - 1) * np.outer(vectors[:, -1], vectors[:, -1])
    np.testing.assert_allclose(pp.plugin(draws, model).params["cov"], expected, atol=1e-6)


def test_discrete_latents_have_no_mean():
    with pm.Model() as model:
        rate = pt.switch(
            pm.Data("t", np.arange(5)) < pm.DiscreteUniform("k", 0, 5), pm.HalfNormal("s"), 5
        )
        pm.Poisson("y", rate, observed=COUNTS)
    draws = posterior(k=[2, 2, 2, 3], s=[1.0, 1.2, 0.8, 1.0])
    assert pp.plugin(draws, model).point["k"] == 2
    with pytest.raises(pp.PredictiveError, match="discrete"):
        pp.plugin(draws, model, point="mean")


def test_params_use_the_names_that_users_give():
    point = {"a": 0.0, "b": 0.0, "s": 2.0}
    for name, expected in {
        "Gamma": {"alpha": 1, "beta": 1},
        "Exponential": {"lam": 1},
        "NegativeBinomial": {"mu": 1, "alpha": 2},
        "StudentT": {"nu": 7, "mu": 0, "sigma": 2},
        "Bernoulli": {"p": special.expit(0)},
    }.items():
        found = pp.plugin(None, catalogue.build(name)[0], point=point).params
        assert {k: x.values.tolist() for k, x in found.items()} == {
            k: [x] * 3 for k, x in expected.items()
        }


def test_the_best_point_of_a_tight_posterior():
    with pm.Model() as model:
        w = pm.Flat("w")
        pm.Poisson("y", 2 + w + 3 * w**2, observed=[1])
    # The model is the whole family here, so the extended plugin gains nothing.
    assert pp.projection(posterior(w=[-3e-3, 3e-3]), model)["cos_angle"] < 1e-3


def test_a_group_without_rows_stays_at_its_posterior_mean():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", shape=3)[pm.Data("g", [0, 1])], 1, observed=[0, 0])
    a = RNG.normal(size=(200, 3)) * [0.3, 0.3, 3]
    found = pp.plugin(posterior(a=a), model).at({"g": [2]}).mean()
    np.testing.assert_allclose(found, a[:, 2].mean(), atol=1e-6)

"""A Gaussian extended plugin keeps only two moments where its mean is affine."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import pymc_predictive as pp
from tests.helpers import posterior

RNG = np.random.default_rng(5)
COORDS = {"group": ["a", "b", "c"], "term": ["level", "slope"]}
NEW = {"X": RNG.normal(size=(4, 2)), "g": [2, 0, 1, 0]}


def group_effect(name="z", dims="group"):
    return pm.Normal(name, dims=dims)


def correlated(mu, tau):
    chol = pt.stack([[tau, 0], [mu, 1]])
    return pm.MvNormal("Z", pt.stack([mu, 2 * mu]), chol=chol, dims=("group", "term"))


AFFINE = {
    "line": lambda mu, tau, b, X, g: mu + b[0] * X[:, 0] + 0 * g,
    "matrix": lambda mu, tau, b, X, g: (X - X.mean(0)) @ (tau * b) / 2 + g,
    "centred": lambda mu, tau, b, X, g: pm.Normal("z", mu, tau, dims="group")[g] + X @ b,
    "non-centred": lambda mu, tau, b, X, g: (mu + tau * group_effect())[g] + X @ b,
    "scaled late": lambda mu, tau, b, X, g: mu + tau * group_effect()[g] * X[:, 0],
    "two effects": lambda mu, tau, b, X, g: (
        (z := group_effect())[g] * tau + pm.Normal("w", z, 2, dims="group")[g] * X[:, 1]
    ),
    "correlated": lambda mu, tau, b, X, g: (correlated(mu, tau)[g] * X).sum(1),
}
NOT_AFFINE = {
    "curved": lambda mu, tau, b, X, g: pt.tanh(X @ b) + g,
    "heavy population": lambda mu, tau, b, X, g: pm.Laplace("z", mu, tau, dims="group")[g] + X @ b,
    "threshold": lambda mu, tau, b, X, g: pt.switch(X[:, 0] > mu, tau, g),
}


def both(mean, count, noise=lambda s, X: s, likelihood=pm.Normal):
    with pm.Model(coords=COORDS) as model:
        X, g = pm.Data("X", RNG.normal(size=(5, 2))), pm.Data("g", [0, 1, 2, 0, 1])
        mu = mean(pm.Normal("mu"), pm.HalfNormal("tau"), pm.Normal("b", dims="term"), X, g)
        likelihood("y", mu, noise(pm.HalfNormal("s"), X), observed=np.ones(5))
    shared = RNG.normal(size=count)
    shapes = {"mu": (), "b": (2,), "z": (3,), "w": (3,), "Z": (3, 2)}
    values = {
        k: np.moveaxis(RNG.normal(size=(*shape, count)) + shared, -1, 0)
        for k, shape in shapes.items()
    }
    draws = posterior(model, **values, tau=RNG.gamma(4, 0.3, count), s=RNG.gamma(9, 0.1, count))
    weights = RNG.integers(3, size=count)
    return (f(draws, model, weights=weights) for f in (pp.mixture, pp.extended_plugin))


@pytest.mark.parametrize("name", AFFINE | NOT_AFFINE)
def test_moments_match_the_mixture_at_seen_and_unseen_groups(name):
    mix, ext = both((AFFINE | NOT_AFFINE)[name], 600)
    assert (ext.nbytes < mix.nbytes / 10) == (name in AFFINE)
    places = [({}, 1e-10), ({"data": NEW}, 1e-10)]
    if name not in ("line", "matrix", "curved", "threshold"):
        places += [
            ({"data": NEW, "coords": {"group": ["c", "a", "b"]}}, 1e-10),
            ({"data": NEW, "coords": {"group": ["new", "a", "other"]}}, 0.015),
        ]
    for place, tolerance in places:
        np.testing.assert_allclose(ext.at(**place).mean(), mix.at(**place).mean(), atol=tolerance)
        np.testing.assert_allclose(ext.at(**place).var(), mix.at(**place).var(), rtol=tolerance)


@pytest.mark.parametrize(
    ("noise", "reduced"),
    [
        (lambda s, X: s * pt.exp(X[:, 0]), True),
        (lambda s, X: s + X[:, 0] ** 2, False),
        (lambda s, X: 2.0, True),
    ],
)
def test_noise_that_varies_by_row(noise, reduced):
    mix, ext = both(AFFINE["matrix"], 600, noise)
    assert (ext.nbytes < mix.nbytes / 10) == reduced
    np.testing.assert_allclose(ext.at(NEW).var(), mix.at(NEW).var())


def test_size_does_not_grow_with_the_draws():
    sizes = {
        list(both(AFFINE["non-centred"], n, likelihood=pm.LogNormal))[1].nbytes for n in (100, 3000)
    }
    assert len(sizes) == 1


def test_coupled_groups_still_refuse_unseen_labels():
    mix, ext = both(lambda mu, tau, b, X, g: pm.ZeroSumNormal("z", dims="group")[g] + X @ b, 600)
    assert ext.nbytes < mix.nbytes / 10
    with pytest.raises(pp.PredictiveError, match="couples the groups"):
        ext.at(NEW, coords={"group": ["new", "a", "b"]})


def test_a_population_without_a_variance_is_refused():
    _, ext = both(lambda mu, tau, b, X, g: pm.Cauchy("z", mu, tau, dims="group")[g] + X @ b, 50)
    with pytest.raises(pp.PredictiveError, match="infinite"):
        ext.at(NEW, coords={"group": ["new", "a", "b"]}).mean()


def test_the_sizes_of_okudo_and_komakis_second_table():
    with pm.Model() as model:
        z = pm.Normal("z", shape=80)
        cov = pt.eye(80) + pm.HalfNormal("lam") * pt.outer(z, z) / (z @ z)
        pm.MvNormal("y", 0, cov, observed=np.zeros((320, 80)))
    draws = posterior(z=RNG.normal(size=(2000, 80)), lam=RNG.gamma(9, 0.1, 2000))
    assert pp.extended_plugin(draws, model).nbytes <= 1.02 * 5.14e4
    assert pp.mixture(draws, model).nbytes <= 1.02 * 1.29e6

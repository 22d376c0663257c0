import pickle

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import special

import pymc_predictive as pp
from pymc_predictive import PredictiveError, families
from pymc_predictive.information import asymptotic_plugin
from tests.helpers import posterior
from tests.information.cases import CASES, circle, normal_cv

RNG = np.random.default_rng(0)
X = RNG.normal(size=200)
NOISE = (lambda z: (z - z.mean()) / z.std())(RNG.normal(size=200))


def _with_statistic(key, tbar, n):
    """The reference model, with n outcomes whose statistic has this mean."""
    if key == "geometry_circle":
        return circle(np.tile(tbar, (n, 1)))
    return normal_cv(tbar[0] + np.sqrt(tbar[1] - tbar[0] ** 2) * np.resize([-1, 1], n))


@pytest.mark.parametrize("key", ["geometry_circle", "geometry_normal_cv"])
def test_reference_values(reference, key):
    errors = []
    for entry in reference[key]["posterior"]:
        model = _with_statistic(key, entry["tbar"], entry["n"])
        found = asymptotic_plugin(model, **CASES[key].options)
        mean = found.mean().values
        eta = mean if mean.ndim else [mean, mean**2 + found.var()]
        assert_allclose(eta, entry["laplace"], 1e-9)
        errors.append(entry["n"] ** 2 * np.abs(np.subtract(eta, entry["eta_bar"])).max())
    assert found.kind == "extended_plugin"
    assert_allclose(*errors, 0.2)


def _regression(y):
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 2) + pm.Normal("b", 0, 2) * pm.Data("x", X)
        pm.Poisson("y", pt.exp(mean), observed=y)
    return model


def test_it_is_far_closer_to_the_extended_plugin_than_the_mle_is_at_new_rows_too():
    y = np.random.default_rng(1).poisson(np.exp(0.5 + 0.4 * X))
    model, new = _regression(y), {"x": [-3.0, 0.0, 4.0]}
    a, b = (x.ravel() for x in np.meshgrid(np.linspace(0, 1, 41), np.linspace(-0.1, 0.9, 41)))
    logs = a[:, None] + b[:, None] * X
    weights = special.softmax((y * logs - np.exp(logs)).sum(axis=1) - (a**2 + b**2) / 8)
    exact = pp.extended_plugin(posterior(a=a, b=b), model, weights=weights)
    mle = pp.plugin(posterior(a=a, b=b), model, weights=weights, point="mle")
    found = pickle.loads(pickle.dumps(asymptotic_plugin(model)))
    for move in (lambda p: p, lambda p: p.at(new)):
        ours, plain = (pp.kl(move(exact), move(q))["kl"].sum() for q in (found, mle))
        assert ours < plain / 1000


def test_a_normal_with_a_huge_mean_keeps_its_variance():
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pm.HalfFlat("sigma"), observed=1e7 + 2 * NOISE)
    params = asymptotic_plugin(model).params
    # Exactly, the variance is 4 (n + 1) / (n - 4).
    assert_allclose([params["mu"] - 1e7, params["sigma"] ** 2], [0, 4 * (1 + 5 / 200)], 1e-7, 1e-7)


def test_a_simplex_gives_the_conjugate_answer_to_first_order():
    alpha, counts = np.array([1.0, 2.0, 4.0]), np.array([200, 500, 300])
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", alpha), observed=np.repeat([0, 1, 2], counts))
    p = counts / 1000
    assert_allclose(asymptotic_plugin(model).params["p"], p + (alpha - 7 * p) / 1000)


def test_an_angle_has_no_boundary():
    y = np.tile([-1.0, 0.01], (400, 1))
    model = circle(y, 1.0, lambda: pm.VonMises("w", 0, 1e-9))
    found = asymptotic_plugin(model, event_dims="axis", family=families.Normal(sigma=1))
    length = np.hypot(*y[0])
    assert_allclose(found.mean(), y[0] / length * (1 - 1 / (800 * length)))


@pytest.mark.parametrize(("n", "total"), [(10, 2), (10, 8), (30, 5), (10, 300)])
def test_a_few_counts_are_enough(n, total):
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[total] + [0] * (n - 1))
    exact = (2 + total) / (1 + n)
    assert abs(asymptotic_plugin(model).mean() - exact) < 1.01 * abs(total / n - exact) / n


def test_a_nearly_flat_likelihood_on_the_circle_is_refused():
    # The expansion would put the mean on the far side of the centre.
    model = circle(np.tile([0.04, 0.0], (5, 1)), 1.0, lambda: pm.VonMises("w", 0, 1e-9))
    with pytest.raises(PredictiveError, match="too little"):
        asymptotic_plugin(model, event_dims="axis", family=families.Normal(sigma=1))


def test_groups_move_by_label_and_unseen_ones_are_refused():
    with pm.Model(coords={"group": ["a", "b"]}) as model:
        effect = pm.Normal("effect", 0, 5, dims="group")
        g = np.arange(200) % 2
        pm.Normal("y", effect[pm.Data("g", g)], 1, observed=g + NOISE)
    found = asymptotic_plugin(model)
    moved = found.at({"g": [0, 1]}, coords={"group": ["b", "a"]})
    assert_allclose(moved.mean(), found.mean()[[1, 0]])
    assert "predictions" in moved.to_arviz()
    assert "posterior_predictive" in found.to_arviz()
    with pytest.raises(PredictiveError, match="new group"):
        found.at({"g": [0]}, coords={"group": ["c"]})


def test_a_result_outside_the_family_is_refused():
    y = np.random.default_rng(1).random(200) < special.expit(0.05 * X)
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=pm.Flat("b") * pm.Data("x", X), observed=y)
    with pytest.raises(PredictiveError, match="outside the family"):
        asymptotic_plugin(model).at({"x": np.linspace(0, 100, 50)})


def _normal(mu, centre=0.0):
    return pm.Normal("y", mu, 1, observed=centre + NOISE)


@pytest.mark.parametrize(
    ("likelihood", "message"),
    [
        (lambda: _normal(pm.HalfNormal("a"), -1), "boundary"),
        (lambda: _normal(pm.HalfNormal("a"), 0.1), "still high there"),
        (lambda: pm.Normal("y", pm.Flat("a"), pm.HalfFlat("b"), observed=X[:3]), "too little"),
        (lambda: pm.Poisson("y", pm.HalfNormal("a"), observed=[0, 0, 0]), "boundary"),
        (lambda: _normal(pm.Flat("a") + pm.Flat("b")), r"singular along \['a', 'b'\]"),
        (lambda: _normal(pm.Flat("a") * pm.Flat("b"), 2), "singular"),
        (lambda: _normal(pm.Flat("a") ** 2, 2), "several maxima"),
        (lambda: _normal(pm.Normal("a"), 50), "disagrees with the data"),
        (lambda: _normal(pm.Normal("a", 0, 0.07)), "not much weaker"),
        (lambda: _normal(pm.Normal("a", pm.Normal("top"))), "prior depends on"),
        (lambda: _normal(pm.Poisson("a", 1)), "discrete"),
        (lambda: pm.Bernoulli("y", logit_p=pm.Flat("b") * X, observed=X > 0), "infinite"),
        (lambda: pm.Laplace("y", pm.Flat("a"), 1, observed=X), "not a curved exponential"),
    ],
)
def test_refusals(likelihood, message):
    with pm.Model():
        likelihood()
        with pytest.raises(PredictiveError, match=message):
            asymptotic_plugin()


def test_start_leads_the_search():
    with pm.Model() as model:
        pm.Poisson("y", pm.Flat("a") - 10, observed=[5] * 40)
    with pytest.raises(PredictiveError, match="Give `start`"):
        asymptotic_plugin(model)
    assert_allclose(asymptotic_plugin(model, start={"a": 12}).mean(), 5 + 1 / 40)


def test_a_covariance_under_an_lkj_prior_keeps_the_sample_mean():
    y = np.column_stack([X, X + NOISE])
    with pm.Model() as model:
        factor, *_ = pm.LKJCholeskyCov("factor", n=2, eta=1, sd_dist=pm.HalfNormal.dist(10))
        pm.MvNormal("y", pm.Flat("mu", shape=2), chol=factor, observed=y)
    params = asymptotic_plugin(model).params
    assert_allclose(params["mu"], y.mean(axis=0))
    assert_allclose(params["cov"], np.cov(y.T), 10 / len(y))

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, special, stats

import pymc_predictive as pp
from pymc_predictive.evaluation.divergence import Sampler, divergence
from pymc_predictive.predictive.core import state_of
from tests.helpers import posterior

RNG = np.random.default_rng(4)
X = np.array([-1.0, 0.5, 2.0])
B = RNG.normal(1, 0.3, 20)


def model_of(likelihood, observed=(1, 1, 2)):
    with pm.Model(coords={"row": ["a", "b", "c"]}) as model:
        likelihood(
            "y", pm.Flat("b") * pm.Data("x", X, dims="row"), observed=np.array(observed), dims="row"
        )
    return model


NORMAL = model_of(pm.Normal)
MIX = pp.mixture(posterior(b=B), NORMAL)


def by_scipy(truth, row):
    def integrand(y):
        mixture = np.logaddexp.reduce(stats.norm.logpdf(y, B * X[row])) - np.log(len(B))
        return special.xlogy(truth.pdf(y), truth.pdf(y)) - truth.pdf(y) * mixture

    return integrate.quad(integrand, *truth.support(), epsabs=1e-12)[0]


@pytest.mark.parametrize(
    ("truth", "rows"),
    [
        (lambda: pp.truth({"b": 1.2}, NORMAL), [stats.norm(1.2 * x) for x in X]),
        (lambda: stats.t(5, loc=X), [stats.t(5, loc=x) for x in X]),
        (lambda: stats.gamma(2), [stats.gamma(2)] * 3),
        (lambda: stats.Normal(mu=1, sigma=2), [stats.norm(1, 2)] * 3),
        (lambda: pm.StudentT.dist(5, mu=X), [stats.t(5, loc=x) for x in X]),
        (lambda: pm.Laplace.dist(0, 1), [stats.laplace()] * 3),
        (lambda: pm.Normal.dist(0, 2, shape=3), [stats.norm(0, 2)] * 3),
    ],
)
def test_quadrature_from_any_truth(truth, rows):
    found = pp.kl(truth(), MIX)
    np.testing.assert_allclose(found["kl"], [by_scipy(x, k) for k, x in enumerate(rows)], rtol=1e-6)
    assert found["method"] == "quadrature" and found["row"].values.tolist() == ["a", "b", "c"]


def test_summation():
    mix = pp.mixture(
        posterior(b=B), model_of(lambda name, m, **k: pm.Poisson(name, pm.math.exp(m), **k))
    )
    y = np.arange(200)[:, None]
    truth = stats.nbinom(3, 0.4)
    found = pp.kl(truth, mix)
    np.testing.assert_allclose(
        found["kl"], (truth.pmf(y) * (truth.logpmf(y) - mix.logp(y))).sum(axis=0)
    )
    assert found["method"] == "summation"


def test_infinite_divergences():
    positive = pp.truth({"b": 1}, model_of(lambda name, m, **k: pm.LogNormal(name, m, **k)))
    censored = pp.truth(
        {"b": 1}, model_of(lambda name, m, **k: pm.Censored(name, pm.Normal.dist(m), 0, None, **k))
    )
    for p, q in [(MIX, positive), (censored, MIX), (stats.cauchy(), MIX)]:
        assert np.isposinf(pp.kl(p, q)["kl"]).all()
    assert np.isfinite(pp.kl(positive, MIX)["kl"]).all()


def test_rows_are_matched_by_label():
    truth = pp.truth({"b": 1}, NORMAL)
    backwards = MIX.at({"x": X[::-1]}, coords={"row": ["c", "b", "a"]})
    np.testing.assert_allclose(pp.kl(truth, backwards)["kl"], pp.kl(truth, MIX)["kl"])


@pytest.mark.parametrize(
    ("p", "message"),
    [
        (lambda: pp.truth({"b": 1}, NORMAL, event_dims="row"), "different event dims"),
        (lambda: pp.truth({"b": 1}, NORMAL).at({"x": [1.0, 2.0]}), "2 and 3 rows"),
        (lambda: stats.poisson(2), "discrete and a continuous"),
        (lambda: stats.norm([0, 1]), "broadcast"),
        (lambda: stats.norm(0, -1), "invalid"),
        (lambda: "normal", "must be a Predictive"),
    ],
)
def test_refusals(p, message):
    with pytest.raises(pp.PredictiveError, match=message):
        pp.kl(p(), MIX)


def joint_by_rotation(b):
    """The joint mixture differs from the truth only along x, which leaves one dimension."""
    with pm.Model() as line:
        pm.Normal("y", pm.Flat("b") * np.linalg.norm(X), 1, observed=[0.0])
    return float(pp.kl(pp.truth({"b": b}, line), pp.mixture(posterior(b=B), line))["kl"])


@pytest.mark.parametrize(
    "truth",
    [
        lambda: pp.truth({"b": 1.4}, NORMAL, event_dims="row"),
        lambda: stats.multivariate_normal(1.4 * X),
        lambda: stats.multivariate_t(1.4 * X, df=1e7),
        lambda: stats.norm(1.4 * X),
        lambda: pm.MvNormal.dist(1.4 * X, np.eye(3)),
    ],
)
def test_simulation_is_unbiased_with_an_honest_error(truth):
    joint = pp.mixture(posterior(b=B), NORMAL, event_dims="row")
    found = [pp.kl(truth(), joint, draws=500, random_seed=seed) for seed in range(20)]
    values, errors = np.array([[x["kl"], x["mcse"]] for x in found]).T
    assert found[0]["method"] == "Monte Carlo"
    assert abs(values.mean() - joint_by_rotation(1.4)) < 4 * errors.mean() / np.sqrt(20)
    assert 0.5 < values.std() / errors.mean() < 1.6


def test_a_dict_shares_random_numbers():
    draws = posterior(b=B)
    truth = pp.truth({"b": 1.4}, NORMAL, event_dims="row")
    q = {
        "mixture": pp.mixture(draws, NORMAL, event_dims="row"),
        "nudged": pp.mixture(posterior(b=B + 1e-4), NORMAL, event_dims="row"),
        "extended": pp.extended_plugin(draws, NORMAL, event_dims="row"),
    }
    found = pp.kl(truth, q, random_seed=1)
    assert found["method"].values.tolist() == ["Monte Carlo", "Monte Carlo", "closed form"]
    change = joint_by_rotation(1.4 - 1e-4) - joint_by_rotation(1.4)
    assert float(found["kl"][1] - found["kl"][0]) == pytest.approx(
        change, abs=0.02 * float(found["mcse"][0])
    )


def test_projection_has_only_a_loss_where_the_family_lacks_the_model():
    draws = posterior(b=B)
    assert set(pp.projection(draws, NORMAL, family=pp.families.Normal(sigma=2))) == {
        "loss",
        "loss_mcse",
    }
    student = model_of(lambda name, m, **k: pm.StudentT(name, 9, mu=m, **k))
    assert set(pp.projection(draws, student, family=pp.families.Normal())) == {"loss", "loss_mcse"}
    price = pp.projection(draws, NORMAL)
    assert price["cos_angle"] ** 2 == pytest.approx(
        float(price["gain"].sum() / (price["gain"] + price["loss"]).sum())
    )


def test_the_angle_approaches_its_limit():
    # For N(w, w^2) the limit is sqrt(1 / 19), and only the best plugin reaches it.
    z = np.linspace(-6, 6, 61)
    with pm.Model() as model:
        w = pm.HalfFlat("w")
        pm.Normal("y", w, w, observed=[1.0, 2.0])
    price = pp.projection(posterior(w=1.3 + 0.01 * z), model, weights=np.exp(-z * z / 2))
    assert float(price["cos_angle"]) == pytest.approx(19**-0.5, abs=1e-3)


def test_few_simulated_outcomes_add_no_bias():
    truth = pp.truth({"b": 1.4}, NORMAL, event_dims="row")
    joint = pp.mixture(posterior(b=B), NORMAL, event_dims="row")
    left, right = (Sampler(state_of(x).ensemble, np.zeros(1, int)) for x in (truth, joint))
    found = np.array([divergence(left, right, 30, seed).kl[0] for seed in range(600)])
    assert abs(found.mean() - joint_by_rotation(1.4)) < 3.5 * found.std() / np.sqrt(600)

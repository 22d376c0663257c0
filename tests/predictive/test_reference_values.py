"""Conjugate closed forms and other independent answers, from the model to the KL."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_predictive as pp
from tests.helpers import posterior

Y = np.array([2, 0, 3, 1, 4])


def rule(distribution, count=400):
    """Draws and weights that integrate smooth functions under a SciPy distribution."""
    z = np.linspace(-8, 8, count)
    tail = special.ndtr(-abs(z))
    return np.where(z < 0, distribution.ppf(tail), distribution.isf(tail)), np.exp(-z * z / 2)


CONJUGATE = {
    "poisson": (lambda t: pm.Poisson("y", t, observed=Y), stats.gamma(12, scale=1 / 6)),
    "binomial_n6": (lambda t: pm.Binomial("y", 6, t, observed=Y), stats.beta(12, 23)),
    "exponential_of_y_plus_1": (
        lambda t: pm.Exponential("y", t, observed=Y + 1),
        stats.gamma(7, scale=1 / 16),
    ),
    "geometric_of_y_plus_1": (lambda t: pm.Geometric("y", t, observed=Y + 1), stats.beta(7, 13)),
    "negative_binomial_alpha3": (
        lambda t: pm.NegativeBinomial("y", p=t, n=3, observed=Y),
        stats.beta(17, 13),
    ),
    "normal_known_sigma": (
        lambda t: pm.Normal("y", t, 1.5, observed=Y),
        stats.norm(10 / 2.25 / (0.25 + 5 / 2.25), (0.25 + 5 / 2.25) ** -0.5),
    ),
}


def check(expected, draws, model, weights=None):
    expected = {key: value for key, value in expected.items() if key != "prior"}
    ext = pp.extended_plugin(draws, model, weights=weights)
    if "kl_mix_ext" in expected:
        loss = pp.kl(pp.mixture(draws, model, weights=weights), ext)["kl"]
        np.testing.assert_allclose(loss, expected.pop("kl_mix_ext"), rtol=1e-7, atol=1e-11)
    for name, value in expected.items():
        np.testing.assert_allclose(ext.params[name], value, rtol=2e-8, atol=1e-12)


@pytest.mark.parametrize("name", CONJUGATE)
def test_conjugate_models(name, reference):
    likelihood, exact = CONJUGATE[name]
    with pm.Model() as model:
        likelihood(pm.Flat("t"))
    values, weights = rule(exact)
    check(reference["conjugate"]["cases"][name], posterior(t=values), model, weights)


def test_normal_inverse_gamma(reference):
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu"), pt.sqrt(pm.HalfFlat("v")), observed=Y)
    v, outer = rule(stats.invgamma(5.5, scale=2 + 0.5 * (30 - 100 / 6)), 200)
    z, inner = rule(stats.norm(), 40)
    draws = posterior(v=np.repeat(v, 40), mu=(10 / 6 + np.sqrt(v / 6)[:, None] * z).ravel())
    expected = reference["conjugate"]["cases"]["normal_inverse_gamma"]
    check(expected, draws, model, np.outer(outer, inner).ravel())


def test_categorical(reference):
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", np.arange(1.0, 6)), observed=Y)
    # One more observation splits a Dirichlet into equal-mean parts, one for each category.
    a = np.arange(2.0, 7)
    draws = posterior(p=(a + np.eye(5)) / (a.sum() + 1))
    check(reference["conjugate"]["cases"]["categorical_k5"] | {"kl_mix_ext": 0}, draws, model, a)


def family_model(name, draws):
    known = {"Binomial_n10": {"n": 10}, "NegativeBinomial_alpha3": {"alpha": 3}}.get(name, {})
    observed = {"Dirichlet": [[0.2, 0.3, 0.5]] * 2, "MvNormal": np.zeros((4, 2)), "Beta": [0.5] * 2}
    with pm.Model() as model:
        latents = {k: pm.Flat(k, shape=np.shape(x)[1:]) for k, x in draws.items()}
        getattr(pm, name.split("_")[0])(
            "y", **latents, **known, observed=observed.get(name, [1, 1])
        )
    return model


@pytest.mark.parametrize("section", ["families", "families_extreme"])
def test_every_family_is_matched_from_its_pymc_model(section, reference):
    for name, case in reference[section]["cases"].items():
        expected = case["extended"] | {k: v for k, v in case.items() if k == "kl_mix_ext"}
        check(expected, posterior(**case["draws"]), family_model(name, case["draws"]))


def circle(sigma):
    with pm.Model(coords={"t": range(4), "xy": ["x", "y"]}) as model:
        w = pm.Uniform("w", -np.pi, np.pi)
        mean = pt.stack([pt.cos(w), pt.sin(w)])
        pm.Normal("x", mean, sigma, observed=np.zeros((4, 2)), dims=("t", "xy"))
    return model


@pytest.mark.parametrize("k", range(3))
def test_fisher_circle(k, reference):
    case = reference["circle_fit"]["cases"][k]
    xbar, sigma = np.array(case["xbar"]), case["sigma"]
    w = np.linspace(-np.pi, np.pi, 300, endpoint=False) + 0.01
    log_weights = case["n"] / sigma**2 * (xbar @ [np.cos(w), np.sin(w)])
    shared = {"event_dims": "xy", "weights": np.exp(log_weights - log_weights.max())}
    model, draws, family = circle(sigma), posterior(w=w), pp.families.Normal(sigma=sigma)
    ext = pp.extended_plugin(draws, model, family=family, **shared)
    three = [pp.plugin(draws, model, **shared), ext, pp.mixture(draws, model, **shared)]
    np.testing.assert_allclose(ext.params["mu"], case["eta_bar"], atol=1e-8)
    found = [x.logp(case["y"]) for x in three]
    np.testing.assert_allclose(found, case["logpdf_plugin_extended_bayes"], atol=2e-7)

    price = pp.projection(draws, model, family=family, **shared)
    np.testing.assert_allclose(price["gain"], case["kl_ext_plugin"], rtol=1e-6)
    assert (
        abs(price["loss"] - case["kl_mix_ext"]) < 4 * price["loss_mcse"] < 0.15 * case["kl_mix_ext"]
    )
    assert abs(price["cos_angle"] - case["cos_angle"]) < 4 * price["cos_angle_mcse"] < 0.05


@pytest.mark.parametrize("name", ["Normal", "Gamma", "Poisson", "Beta", "Geometric", "VonMises"])
def test_the_two_exact_identities(name, reference):
    values = reference["families"]["cases"][name]["draws"]
    model, draws, weights = (
        family_model(name, values),
        posterior(**values),
        np.array([0.2, 0.5, 0.3]),
    )
    mix = pp.mixture(draws, model, weights=weights)
    ext = pp.extended_plugin(draws, model, weights=weights)
    members = [pp.truth({k: x[s] for k, x in values.items()}, model) for s in range(3)]
    q = pp.plugin(draws, model, point="mean", weights=[1, 1, 6])

    def kl(p, q):
        return float(pp.kl(p, q)["kl"])

    def expected_loss(q):
        return weights @ [kl(member, q) for member in members]

    assert expected_loss(q) == pytest.approx(expected_loss(mix) + kl(mix, q), abs=1e-9)
    assert kl(mix, q) == pytest.approx(kl(mix, ext) + kl(ext, q), abs=1e-9)
    assert min(kl(mix, ext), kl(ext, q)) > 1e-3

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special, stats

import pymc_predictive as pp
from pymc_predictive import PredictiveError, families
from pymc_predictive.information import density_expansion, geometry, risk_expansion
from tests.families.oracle import each
from tests.families.records import TARGETS
from tests.helpers import posterior
from tests.information.cases import CASES, circle, normal_cv, poisson3, spiked

GAINS = ["gain_extended", "gain_mixture", "cos_angle"]


def gains(found):
    return found[GAINS].to_dataarray().values


@pytest.mark.parametrize("key", CASES)
def test_reference_values(reference, key):
    case, entry = CASES[key], reference[key]
    model, point = case.build(), case.point(entry)
    found = geometry(point, model, **case.options)
    inverse = np.linalg.inv(found["fisher_information"].values)
    risk = risk_expansion(point, model, **case.options)
    ours = {
        "g": found["fisher_information"],
        "eta": found["expectation"],
        "alpha": found["parallel_shift"],
        "beta": found["orthogonal_shift"],
        "shift": found["total_shift"],
        "gain_E": found["gain_extended"],
        "gain_F": found["gain_mixture"],
        "cos_angle": found["cos_angle"],
        "T": np.einsum("abc,bc", found["skewness"], inverse),
        "gamma": inverse @ np.einsum("abc,ab", found["m_connection"], inverse),
        "alpha_risk": risk["parallel"],
    }
    for name, x in ours.items():
        assert_allclose(np.ravel(x), np.ravel(entry[name]), 1e-10, 1e-12, err_msg=name)
    assert_allclose(found["log_jeffreys"], np.log(np.linalg.det(entry["g"])) / 2)
    mean_curvature = np.einsum("ab...,ab", found["mixture_curvature"], inverse)
    assert_allclose(mean_curvature.ravel() / 2, entry["beta"])
    assert_allclose(risk["total"], entry["n2_risk_minus_mle_at_n800"]["extended"], atol=7e-3)


@pytest.mark.parametrize("sigma", [0.1, 1.0, 3.0])
@pytest.mark.parametrize("cls", ["Normal", "IsotropicNormal", "MvNormal"])
def test_gains_on_the_circle(sigma, cls):
    fixed = {"cov": sigma**2 * np.eye(2)} if cls == "MvNormal" else {"sigma": sigma}
    family = getattr(families, cls)(**fixed)
    found = geometry({"w": 2.0}, circle(sigma=sigma), event_dims="axis", family=family)
    assert_allclose(
        gains(found), [sigma**2 / 8, (sigma**2 + 2) / 8, sigma / np.hypot(sigma, 2**0.5)]
    )


def test_on_the_circle_a_free_covariance_collects_the_whole_gain():
    found = geometry({"w": 2.0}, circle(sigma=1), event_dims="axis", family=families.MvNormal())
    assert_allclose(gains(found), [3 / 8, 3 / 8, 1])


@pytest.mark.parametrize(
    ("size", "strength", "family"),
    [(3, 0.5, None), (5, 100, None), (12, 2, families.MvNormal(mu=0))],
)
def test_gains_of_the_spiked_model(size, strength, family):
    point = {"strength": strength, "z": np.linspace(0, 1, size - 1)}
    extended, mixture, _ = gains(geometry(point, spiked(size), family=family, tensors=False))
    assert_allclose(extended, (size - 1) * (1 + 1 / strength) ** 2 / 4)
    assert_allclose(mixture - extended, (2 * size + 1) / 4, 1e-6)


def test_gains_and_the_shift_of_eta_do_not_depend_on_the_coordinates():
    with pm.Model() as model:
        a = pm.Flat("a")
        pm.Potential("prior", 3 * a - 1.5 * pt.exp(a))
        pm.Normal("y", pt.exp(a), pt.exp(a), observed=[1.0])
    ours, theirs = geometry({"a": np.log(1.3)}, model), geometry({"w": 1.3}, normal_cv())
    for name in (*GAINS, "total_shift", "orthogonal_shift"):
        assert_allclose(ours[name], theirs[name], 1e-12)
    xr.testing.assert_allclose(
        risk_expansion({"a": np.log(1.3)}, model), risk_expansion({"w": 1.3}, normal_cv())
    )


def test_a_large_mean_costs_no_digits():
    with pm.Model() as model:
        w = pm.HalfFlat("w")
        pm.Normal("y", 1e7 + w, w, observed=[1.0])
    assert_allclose(gains(geometry({"w": 1.3}, model))[:2], [1 / 27, 19 / 27], 1e-12)


def test_projections_angle_approaches_that_of_the_geometry():
    model, limit = normal_cv(), float(geometry({"w": 1.3}, normal_cv())["cos_angle"])
    gaps = []
    for n in (100, 1600):
        w = 1.3 + np.linspace(-7, 9, 60) / np.sqrt(n * 1.775)
        logs = -n * (np.log(w) + (3.38 - 2.6 * w + w**2) / (2 * w**2)) + 2 * np.log(w) - 1.5 * w
        found = pp.projection(posterior(w=w), model, weights=special.softmax(logs))
        gaps.append(abs(float(found["cos_angle"]) - limit))
    assert gaps[1] < gaps[0] / 10 < 1e-3


def _curve(record):
    """A model that runs through three members of a family, along a parabola in its parameters."""
    with pm.Model() as model:
        w = pm.Flat("w")
        weights = pt.stack([0.5 + w - w**2, 0.3 - w, 0.2 + w**2])
        params = {
            k: pt.tensordot(weights, x, 1) if len(x) == 3 else x[0] for k, x in record.draws.items()
        }
        y = record.scipy(**record.member(0)).rvs(size=2, random_state=0)
        if record.name == "IsotropicNormal":
            pm.MvNormal("y", params["mu"], params["sigma"] ** 2 * np.eye(3), observed=y)
        else:
            getattr(pm, record.name)("y", **params, observed=y)
    return model


@each(TARGETS)
def test_gains_are_limits_of_divergences_in_every_family(record):
    model, family = _curve(record), record.family()
    found = geometry({"w": 0.0}, model, family=family)
    # Two draws with the variance of the posterior after n replicates.
    n, information = 1e4, float(found["fisher_information"][0, 0])
    draws = posterior(w=np.array([-1, 1]) / np.sqrt(n * information))
    ends = [pp.truth({"w": w}, model) for w in draws["w"].values[0]]
    assert_allclose(pp.kl(*ends)["kl"] + pp.kl(*ends[::-1])["kl"], 4 / n, 1e-2)
    price = pp.projection(draws, model, family=family, draws=20_000)
    loss = found["gain_mixture"] - found["gain_extended"]
    assert_allclose(n**2 * price["gain"], found["gain_extended"], 1e-2, 1e-3)
    assert_allclose(n**2 * price["loss"], loss, 1e-2, 1e-3 + 4 * n**2 * float(price["loss_mcse"]))


def test_rows_are_predicted_apart_unless_they_are_event_dims():
    x = np.random.default_rng(0).normal(size=(30, 2))
    with pm.Model(coords={"term": ["age", "dose"], "row": range(30)}) as model:
        mean = pm.Data("x", x) @ pm.Flat("b", dims="term")
        pm.Normal("y", mean, 2.0, observed=np.zeros(30), dims="row")
    leverage = np.diag(x @ np.linalg.solve(x.T @ x, x.T))
    apart = geometry({"b": [1, 2]}, model)
    assert apart["parameter"].values.tolist() == ["b[age]", "b[dose]"]
    assert apart["orthogonal_shift"].dims == ("row", "statistic")
    assert_allclose(apart["fisher_information"], x.T @ x / 4)
    # Each row's mixture is normal with its variance raised by leverage / n.
    assert_allclose(gains(apart), [np.sum(leverage**2) / 4] * 2 + [1])
    joint = geometry({"b": [1, 2]}, model, event_dims="row")
    assert_allclose(gains(joint)[:2], [np.sum(leverage**2) / 4, 2 / 4])


def test_a_simplex_is_in_unconstrained_coordinates_with_their_jacobian():
    alpha, p = np.array([1.0, 2.0, 4.0]), np.full(3, 1 / 3)
    with pm.Model() as model:
        pm.Categorical("y", pm.Dirichlet("p", alpha), observed=[0, 2])
    found = geometry({"p": p}, model)
    assert found["parameter"].values.tolist() == ["p_simplex__[0]", "p_simplex__[1]"]
    assert_allclose(found["total_shift"], (alpha - alpha.sum() * p)[:2])
    assert_allclose(gains(found), [0, 0, np.nan])


def test_hyperparameters_leave_only_the_parallel_shift_undetermined():
    with pm.Model() as model:
        w = pm.Uniform("w", 0, pm.HalfNormal("top"))
        pm.Normal("y", w, w, observed=[1.0])
    found = geometry({"w": 1.3}, model)
    assert_allclose(found["gain_extended"], 1 / 27)
    assert not {"parallel_shift", "total_shift"} & set(found)
    with pytest.raises(PredictiveError, match=r"prior depends on \['top'\]"):
        risk_expansion({"w": 1.3}, model)


def test_risk_of_given_shifts():
    with pm.Model() as model:
        rate = pm.HalfFlat("rate")
        pm.Poisson("y", rate, observed=[1])
    n, truth = 4000, 2.0
    total = np.arange(7000, 9000)
    plugins = total / n, total / n + (0.7 - 0.4 * (total / n) ** 2) / n
    risks = [stats.poisson.pmf(total, n * truth) @ special.kl_div(truth, x) for x in plugins]
    found = risk_expansion({"rate": truth}, model, parallel={"rate": 0.7 - 0.4 * rate**2})
    assert_allclose(found["total"], n**2 * (risks[1] - risks[0]), 1e-3)


@pytest.mark.parametrize("share", [0.5, 1, 2, -1])
def test_the_optimal_orthogonal_shift_is_optimal(share):
    model, point = poisson3(), {"w": [0.3, -0.2]}
    found = geometry(point, model)
    given = (share * found["orthogonal_shift"]).transpose()
    risk = risk_expansion(point, model, parallel=None, orthogonal=given)
    assert_allclose(risk["total"], (share**2 - 2 * share) * found["gain_extended"], atol=1e-14)


@pytest.mark.parametrize("event_dims", [None, -1])
def test_densities_follow_their_expansions(event_dims):
    model, mle, n = poisson3(), np.array([0.3, -0.2]), 20_000
    grid = mle + np.dstack(np.meshgrid(*[np.linspace(-7, 7, 25)] * 2)).reshape(-1, 2) / n**0.5

    def logs(w):
        return np.stack([w[..., 0], w[..., 1], w[..., 0] * w[..., 1] + w[..., 0] ** 2 / 2], -1)

    log_posterior = n * (np.exp(logs(mle)) * logs(grid) - np.exp(logs(grid))).sum(axis=1)
    weights = special.softmax(log_posterior + stats.norm([1, 0], [1, 0.5]).logpdf(grid).sum(axis=1))
    y = np.array([[0, 1, 4], [3, 0, 1], [-1, 0, 0]])
    terms = density_expansion({"w": mle}, y, model, event_dims=event_dims)
    for build, name in ((pp.mixture, "mixture"), (pp.extended_plugin, "extended")):
        exact = build(posterior(w=grid), model, weights=weights, event_dims=event_dims).logp(y)
        series = terms["parallel"] + terms[f"orthogonal_{name}"]
        assert_allclose(n * np.expm1(exact - terms["plugin_logp"]), series, atol=5e-3)


def _model(likelihood):
    with pm.Model() as model:
        likelihood(pm.Normal("a"), pm.HalfNormal("b"))
    return model


def _normal(mu, sigma=1.0, name="y"):
    return pm.Normal(name, mu, sigma, observed=[0.0])


@pytest.mark.parametrize(
    ("likelihood", "options", "message"),
    [
        (lambda a, b: pm.StudentT("y", nu=3, mu=a, observed=[0.0]), {}, "not a curved exponential"),
        (lambda a, b: pm.NegativeBinomial("y", 2, b, observed=[0]), {}, "shape unknown"),
        (_normal, {"family": families.Normal(sigma=1)}, "does not contain"),
        (_normal, {"family": families.Polynomial(4)}, "does not contain"),
        (lambda a, b: _normal(a * b), {}, r"not identified.*\['a', 'b'\]"),
        (lambda a, b: _normal((a - 1) ** 2, b), {}, r"not identified.*\['a'\]"),
        (lambda a, b: _normal(abs(a - 1)), {}, "not smooth"),
        (lambda a, b: _normal(0.0), {}, "no latent"),
        (lambda a, b: [_normal(a), _normal(a, name="z")], {"var_name": "y"}, "all inform"),
        (lambda a, b: pm.Gamma("y", 1e11 * b, a, observed=[1.0]), {}, "rounding swamps"),
        (lambda a, b: pm.VonMises("y", a - 1, 1e6 * b, observed=[0.0]), {}, "rounding swamps"),
    ],
)
def test_refusals(likelihood, options, message):
    with pytest.raises(PredictiveError, match=message):
        geometry({"a": 1.0, "b": 1.0}, _model(likelihood), **options)


def test_a_point_outside_the_support_is_refused():
    with pytest.raises(PredictiveError, match="boundary"):
        geometry({"b": -1.0}, _model(lambda a, b: _normal(b)))


@pytest.mark.parametrize(
    ("shifts", "message"),
    [
        ({"parallel": {"v": 1.0}}, "the parameters are"),
        ({"parallel": {"w": [1.0, 2.0]}}, "has shape"),
        ({"parallel": "best"}, "parallel must be"),
        ({"orthogonal": [1.0]}, "finite numbers along"),
        ({"orthogonal": [1.0, 0.0]}, "right angles"),
    ],
)
def test_bad_shifts_are_refused(shifts, message):
    with pytest.raises(PredictiveError, match=message):
        risk_expansion({"w": 1.3}, normal_cv(), **shifts)


def test_a_family_may_be_fixed_row_by_row():
    sigma = np.array([1.0, 2.0])
    with pm.Model() as model:
        w = pm.Flat("w")
        pm.Normal("y", pt.stack([w, w**2]), sigma, observed=np.zeros(2))
    # In units of sigma this is a parabola, whose curvature at the vertex is 2 / sigma[1].
    found = geometry({"w": 0.0}, model, family=families.Normal(sigma=sigma))
    assert_allclose(found["gain_extended"], 1 / 8)
    with pytest.raises(PredictiveError, match="does not broadcast"):
        geometry({"w": 0.0}, model, family=families.Normal(sigma=np.ones(3)))


def test_density_terms_do_not_depend_on_how_a_family_is_written():
    sigma, y = np.array([1.0, 2.0]), [[0.5, -1.0], [2.0, 3.0], [0.0, 0.0]]
    model = circle(sigma=sigma)
    product, whole = (
        density_expansion({"w": 0.7}, y, model, event_dims="axis", family=family)
        for family in (families.Normal(sigma=sigma), families.MvNormal(cov=np.diag(sigma**2)))
    )
    xr.testing.assert_allclose(product, whole)

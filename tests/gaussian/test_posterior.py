import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import linalg, stats

import pymc_predictive as pp
from pymc_predictive import gaussian
from pymc_predictive.models import gaussian_regression, gaussian_sequence
from tests.helpers import as_trace, posterior

RNG = np.random.default_rng(0)
X = RNG.normal(0, 3, 6)
A, B = RNG.normal(size=(6, 3)), RNG.normal(size=(4, 3))


def ridge(design, x, sigma, tau):
    """Points with exactly the posterior's mean and covariance, and the map from x to that mean."""
    weighted = design.T / np.square(sigma)
    cov = np.linalg.inv(weighted @ design + np.eye(design.shape[1]) / tau**2)
    spread = np.linalg.cholesky(cov) @ linalg.helmert(len(cov) + 1) * np.sqrt(len(cov) + 1)
    return cov @ weighted @ x + spread.T, cov @ weighted


def test_regression_reference(reference):
    case = reference["regression"]
    model = gaussian_regression(case["x"], case["A"], sigma=1.5, prior_scale=case["tau"])
    draws = posterior(model, theta=ridge(np.array(case["A"]), case["x"], 1.5, case["tau"])[0])
    found = gaussian.flattened_posterior(draws, model, data={"design": case["B"], "sigma": 0.8})
    np.testing.assert_allclose(found.mean(), case["ridge_mean"])
    np.testing.assert_allclose(found.var(), 0.64 + case["ridge_sure"] / 2)
    with pytest.raises(pp.PredictiveError, match="not estimable"):
        gaussian.flattened_posterior(draws, model, data={"design": [[1.0, 0.0, 0.0]]})


@pytest.mark.parametrize("covariance", ["isotropic", "diagonal", "full"])
@pytest.mark.parametrize("form", ["sequence", "future design", "constant design", "set_data"])
def test_tweedie_agrees_with_differentiating_the_posterior_mean(form, covariance):
    design = np.eye(6) if form == "sequence" else A
    theta, smoother = ridge(design, X, 1.5, 0.7)
    model, data, designs = gaussian_regression(X, A, sigma=1.5), None, dict(design_past=A)
    trace = posterior(theta=theta)
    if form == "sequence":
        model, designs = gaussian_sequence(X, sigma=1.5), {}
    elif form == "constant design":
        with pm.Model() as model:
            pm.Normal("y", pm.math.dot(A, pm.Flat("theta", shape=3)), 1.5, observed=X)
    elif form == "future design":
        data, designs["design_future"] = {"design": B}, B
    else:
        constants = xr.Dataset({"design": (("row", "coefficient"), A), "observed": ("row", X)})
        trace, designs["design_future"] = as_trace(posterior=trace, constant_data=constants), B
        pm.set_data({"design": B, "observed": np.zeros(4)}, model)
    given = dict(sigma_future=0.8, covariance=covariance)
    found = gaussian.flattened_posterior(trace, model, data=data, **given)
    expected = gaussian.flattened(X, sigma_past=1.5, estimator=smoother.dot, **given, **designs)
    assert pp.kl(expected, found)["kl"] < 1e-12
    assert found.attrs["flattening"] == pytest.approx(expected.attrs["flattening"])


def test_uneven_noise_and_an_offset():
    sigma, later, offset = np.linspace(0.5, 3, 6), np.linspace(2, 1, 4), 1e9 + np.arange(6.0)
    with pm.Model() as model:
        mean = pm.Data("offset", offset) + pm.Data("A", A) @ pm.Normal("theta", 0, 0.3, shape=3)
        pm.Normal("y", mean, pm.Data("sigma", sigma), observed=3 * X + offset)
    theta, smoother = ridge(A, 3 * X, sigma, 0.3)
    data = {"A": B, "sigma": later, "offset": np.ones(4)}
    found = gaussian.flattened_posterior(posterior(theta=theta), model, data=data)
    whitened = gaussian.flattened(
        3 * X / sigma,
        sigma_past=1,
        sigma_future=1,
        estimator=lambda x: smoother @ (x * sigma),
        design_past=A / sigma[:, None],
        design_future=B / later[:, None],
    )
    assert whitened.attrs["flattening"] > 1.1
    np.testing.assert_allclose(found.mean(), 1 + whitened.mean() * later)
    np.testing.assert_allclose(found.std(), whitened.std() * later, rtol=1e-6)


@pytest.mark.parametrize("axis", [0, 1])
def test_replicates_count_through_their_mean(axis):
    y = X + RNG.normal(size=(4, 6))
    with pm.Model() as model:
        theta = pm.Normal("theta", shape=6)
        pm.Normal("y", theta[:, None] if axis else theta, 2.0, observed=y.T if axis else y)
    draws = posterior(theta=ridge(np.eye(6), y.mean(axis=0), 1.0, 1.0)[0])
    found = gaussian.flattened_posterior(draws, model)
    np.testing.assert_allclose(found.var(), 4 + np.sum((y.mean(axis=0) / 2) ** 2) / 6)


def test_a_scalar_and_a_table_of_means():
    for shape in ((), (2, 3)):
        y, draws = RNG.normal(5, 1, (4, *shape)), RNG.normal(size=(30, *shape))
        with pm.Model() as model:
            pm.Normal("y", pm.math.exp(pm.Flat("a", shape=shape)), 2.0, observed=y)
        found = gaussian.flattened_posterior(posterior(a=draws), model)
        mean = np.exp(draws)
        sure = (mean.mean(axis=0) - y.mean(axis=0)) ** 2 + 2 * mean.var(axis=0) - 1
        expected = stats.norm(mean.mean(axis=0), np.sqrt(4 + sure.mean())).logpdf(y[0]).sum()
        assert found.logp(y[0]) == pytest.approx(expected)


def hierarchical_draws(x, scale, count, rng):
    """Exact draws for theta ~ N(0, tau^2), tau ~ HalfNormal(scale), with tau on a grid."""
    tau = np.linspace(0, 2, 400)
    log = stats.norm.logpdf(x[:, None], 0, np.hypot(1, tau)).sum(axis=0) - (tau / scale) ** 2 / 2
    weights = np.exp(log - log.max())
    kept = rng.choice(tau**2 / (1 + tau**2), (count, 1), p=weights / weights.sum())
    return kept * x + np.sqrt(kept) * rng.normal(size=(count, len(x)))


def test_a_wrong_prior_misleads_the_extended_plugin_and_not_the_flattened():
    n, rng = 100, np.random.default_rng(1)
    theta = rng.normal(0, 2, n)
    with pm.Model() as model:
        mean = pm.Normal("theta", 0, pm.HalfNormal("tau", 0.04), shape=n)
        pm.Normal("y", mean, 1.0, observed=pm.Data("x", theta))
    truth, rows = pp.truth({"theta": theta}, model, event_dims=0), []
    for _ in range(25):
        pm.set_data({"x": (x := rng.normal(theta))}, model)
        draws = posterior(theta=hierarchical_draws(x, 0.04, 500, rng))
        flat = gaussian.flattened_posterior(draws, model)
        ext = pp.extended_plugin(draws, model, event_dims=0)
        error = np.sum((flat.mean().values - theta) ** 2)
        losses = pp.kl(truth, {"flat": flat, "ext": ext})["kl"].values
        rows.append([error, flat.attrs["risk_estimate"], ext.var().sum() - n, *losses])
    error, sure, believed, flat, ext = np.transpose(rows)
    assert abs(np.mean(sure - error)) < 3 * stats.sem(sure - error) < 0.15 * error.mean()
    assert believed.mean() < error.mean() / 4
    assert flat.mean() == pytest.approx(n / 2 * np.log1p(error.mean() / n), abs=1)
    assert ext.mean() > 1.3 * flat.mean()


@pytest.mark.parametrize(("n", "count"), [(5, 400), (4000, 40)])
def test_the_monte_carlo_error_covers_noise_and_bias(n, count):
    rng = np.random.default_rng(2)
    x = rng.normal(0, 3, n)
    model, scores = gaussian_sequence(x, prior_scale=1.0), []
    for _ in range(25):
        # Each draw is repeated, as by a sticky chain.
        theta = np.repeat(rng.normal(x / 2, 0.5**0.5, (count // 2, n)), 2, axis=0)
        found = gaussian.flattened_posterior(posterior(model, theta=theta), model).attrs
        scores.append((found["unclipped_risk_estimate"] - x @ x / 4) / found["mcse"])
    assert 0.65 < np.sqrt(np.mean(np.square(scores))) < 1.6


def means(**given):
    return pm.Normal("theta", **given, shape=6)


def empirical_bayes():
    y = pm.Data("x", X)
    pm.Normal("y", means(sigma=y.std()), 1, observed=y)


def potential():
    y = pm.Normal("y", theta := means(), 1, observed=X)
    pm.Potential("extra", pm.logp(pm.Normal.dist(theta), y))


def used_twice():
    y = pm.Normal("y", theta := means(), 1, observed=X)
    pm.Normal("z", theta * y, 1, observed=np.ones(6))


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: pm.StudentT("y", nu=3, mu=means(), observed=X), "Normal likelihood"),
        (lambda: pm.Normal("y", means(), pm.HalfNormal("s"), observed=X), "known noise"),
        (lambda: pm.Normal("y", means(mu=X), 1, observed=X), "'theta' reads"),
        (lambda: pm.Normal("y", means(), abs(y := pm.Data("x", X)), observed=y), "'y' reads"),
        (lambda: pm.Normal("y", means() + (y := pm.Data("x", X)).mean(), observed=y), "'y' reads"),
        (lambda: pm.Normal("y", means(), 1, observed=X, total_size=60), "total_size"),
        (lambda: pm.Normal("y", means(), 1, observed=np.r_[np.nan, X[1:]]), "missing"),
        (empirical_bayes, "'theta' reads"),
        (potential, "'extra' reads"),
        (used_twice, "'z' reads"),
    ],
)
def test_models_without_the_formula_are_refused(build, message):
    with pm.Model(), pytest.raises(pp.PredictiveError, match=message):
        build()
        draws = posterior(theta=RNG.normal(size=(9, 6)), s=np.ones(9))
        gaussian.flattened_posterior(draws, var_name="y")


def test_a_nonlinear_mean_holds_only_at_the_training_rows():
    with pm.Model():
        y, theta = pm.Data("x", X), pm.Normal("theta", shape=3)
        pm.Potential("prior", -abs(theta).sum())
        pm.Normal("y", pm.math.tanh(pm.Data("A", A) @ theta), 1, observed=y, shape=y.shape)
        draws = posterior(theta=RNG.normal(size=(9, 3)))
        mean = np.tanh(draws["theta"].values[0] @ A.T)
        sure = np.sum((X - mean.mean(axis=0)) ** 2 + 2 * mean.var(axis=0) - 1)
        assert gaussian.flattened_posterior(draws).attrs["risk_estimate"] == pytest.approx(sure)
        with pytest.raises(pp.PredictiveError, match="not linear"):
            gaussian.flattened_posterior(draws, data={"A": B})


@pytest.mark.parametrize("designs", [{}, dict(design_past=A, design_future=B)])
def test_risk_with_another_future(designs):
    model = gaussian_regression(X, A, sigma=1.5) if designs else gaussian_sequence(X, sigma=1.5)
    theta, design = (np.ones(3), A) if designs else (np.ones(6), np.eye(6))
    future = {"sigma": 0.8} | ({"design": B} if designs else {})
    given = dict(sigma_past=1.5, sigma_future=0.8, **designs)

    def flat_prior(observed, model, rng):
        return {"theta": ridge(design, observed["y"], 1.5, 1e6)[0]}

    found = pp.risk(
        model,
        {"theta": theta},
        {
            "stein": lambda idata, _: gaussian.flattened(idata.observed_data["y"], **given),
            "trace": lambda idata, model: gaussian.flattened_posterior(idata, model, data=future),
        },
        trials=40,
        event_dims=0,
        future=future,
        sampler=flat_prior,
        cores=1,
        random_seed=0,
    )
    for name, estimator in (("stein", "james_stein_plus"), ("trace", "identity")):
        exact = gaussian.shrinkage_risk(theta, **given, estimator=estimator, trials=200)
        exact, study = exact.sel(predictive="flattened"), found.sel(predictive=name)
        assert abs(study["risk"] - exact["risk"]) < 3 * np.hypot(study["mcse"], exact["mcse"])
        assert study["failures"] == 0

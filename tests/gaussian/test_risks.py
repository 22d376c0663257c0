import numpy as np
import pytest
from scipy import stats

import pymc_predictive as pp
from pymc_predictive import gaussian

NAMES = {"js": "james_stein", "js_plus": "james_stein_plus", "harmonic": "harmonic"}
NOISE = dict(sigma_past=1.5, sigma_future=0.8)
RNG = np.random.default_rng(0)
DESIGNS = dict(design_past=RNG.normal(size=(9, 5)), design_future=RNG.normal(size=(6, 5)))
THETA = np.array([3.0, -1.0, 0.0, 0.0, 0.5])


def risks(n, square, r, estimator):
    theta = np.full(n, 2 * np.sqrt(square / n))
    found = gaussian.shrinkage_risk(
        theta, sigma_past=2, sigma_future=2 * r**0.5, estimator=estimator
    )
    return found["risk"].to_series()


def test_flattening_risks(reference):
    for name, n, square, r, _, *expected in reference["flattening_risk"]["rows"]:
        found = risks(n, square, r, NAMES[name])[["plugin", "ideal", "flattened"]]
        np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_harmonic_risks(reference):
    for n, square, r, flat, _, bayes in reference["harmonic_risk"]["rows"]:
        assert risks(n, square, r, "identity")["flattened"] == pytest.approx(flat, rel=1e-7)
        assert risks(n, square, r, "harmonic")["bayes"] == pytest.approx(bayes, rel=1e-7)


@pytest.mark.parametrize("n", [3, 4, 10**6])
def test_james_stein_at_the_extremes(n):
    assert risks(n, 0, 1, "james_stein")["plugin"] == pytest.approx(1, rel=1e-8)
    far = risks(n, 1e24, 1, "james_stein")
    np.testing.assert_allclose(far, [n / 2, n / 2 * np.log(2), n / 2 * np.log(2)], rtol=1e-9)


def test_regression_risks(reference):
    case = reference["regression"]
    a = np.array(case["A"])
    given = dict(theta=case["theta"], design_past=a, design_future=case["B"], **NOISE)
    for covariance, key in (("isotropic", "ols_scalar_risk"), ("full", "ols_full_risk")):
        found = gaussian.ideal(case["x"], **given, estimator="identity", covariance=covariance)
        assert found.attrs["risk"] == pytest.approx(case[key])
    np.testing.assert_allclose(found.params["cov"], case["ols_full_cov"])
    ridge = np.linalg.solve(a.T @ a + (1.5 / case["tau"]) ** 2 * np.eye(3), a.T)
    plugin = gaussian.shrinkage_risk(**given, estimator=ridge.dot, risk_estimate=0.0).isel(
        predictive=0
    )
    assert abs(plugin["risk"] - case["ridge_q"] / (2 * 0.8**2)) < 4 * plugin["mcse"] < 0.7


@pytest.mark.parametrize("designs", [{}, DESIGNS])
@pytest.mark.parametrize("covariance", ["isotropic", "diagonal", "full"])
def test_ideal_covariances_against_simulated_errors(covariance, designs):
    a, b = designs.values() or (np.eye(5), np.eye(5))
    x = a @ THETA + 1.5 * np.random.default_rng(1).normal(size=(100_000, len(a)))
    plain = x @ np.linalg.pinv(a).T
    kept = np.maximum(1 - 3 * 1.5**2 / np.sum((plain @ a.T) ** 2, axis=1, keepdims=True), 0)
    errors = (kept * plain - THETA) @ b.T
    second = errors.T @ errors / len(x)
    eye = np.eye(len(b))
    classes = {"isotropic": eye * second.trace() / len(b), "diagonal": eye * second, "full": second}
    cov = 0.8**2 * eye + classes[covariance]

    found = gaussian.ideal(x[0], THETA, **NOISE, covariance=covariance, **designs)
    np.testing.assert_allclose(found.mean(), b @ (kept * plain)[0])
    np.testing.assert_allclose(found.var(), cov.diagonal(), rtol=0.015)
    assert found.attrs["risk"] == pytest.approx(np.linalg.slogdet(cov / 0.64)[1] / 2, rel=0.005)
    assert pp.kl(stats.multivariate_normal(found.mean(), cov), found)["kl"] < 1e-3


@pytest.mark.parametrize("covariance", ["isotropic", "diagonal", "full"])
def test_simulated_risks_of_a_linear_rule(covariance):
    def half(x):
        return x / 2

    second = 1.5**2 / 4 * np.eye(5) + np.outer(THETA, THETA) / 4
    values = {"isotropic": np.full(5, second.trace() / 5), "diagonal": second.diagonal()}
    best = np.log1p(values.get(covariance, np.linalg.eigvalsh(second)) / 0.64).sum() / 2
    given = dict(estimator=half, covariance=covariance, **NOISE)
    found = gaussian.shrinkage_risk(THETA, **given, risk_estimate=np.zeros(5))
    # With no widening, the flattened predictive is the plugin.
    expected = [second.trace() / 1.28, second.trace() / 1.28, best]
    assert (abs(found["risk"] - expected) < 4 * found["mcse"]).all() and found["mcse"].max() < 0.1
    oracle = gaussian.ideal(THETA, THETA, **given).attrs
    assert abs(oracle["risk"] - best) < 4 * oracle["mcse"] < 0.15


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_simulated_flattened_risk_is_the_mean_kl(covariance):
    (a, b), rng = DESIGNS.values(), np.random.default_rng(2)
    given = dict(covariance=covariance, **NOISE, **DESIGNS)
    truth = stats.multivariate_normal(b @ THETA, 0.64)
    fits = {k: gaussian.flattened(rng.normal(a @ THETA, 1.5), **given) for k in range(100)}
    losses = pp.kl(truth, fits)["kl"].values
    found = gaussian.shrinkage_risk(THETA, **given, trials=300).sel(predictive="flattened")
    assert abs(found["risk"] - losses.mean()) < 3 * np.hypot(found["mcse"], stats.sem(losses))


def test_too_few_trials_for_a_full_covariance_are_refused():
    with pytest.raises(pp.PredictiveError, match="at least 2000"):
        gaussian.shrinkage_risk(np.ones(200), **NOISE, estimator=np.tanh, covariance="full")


@pytest.mark.parametrize("name", NAMES)
def test_rasl_statistics(reference, name):
    rows = [row for row in reference["rasl"]["rows"] if row[0] == name][-3:]
    _, n, square, r, *_ = rows[0]
    found = gaussian.rasl(
        2 * np.sqrt(square / n), sigma_past=2, sigma_future=2 * r**0.5, estimator=NAMES[name]
    ).drop_sel(condition="P2.a")
    expected, errors = (np.transpose([row[k] for row in rows]) for k in (4, 5))
    assert (abs(found["statistic"] - expected) < 4 * np.hypot(found["mcse"], errors)).all()
    # The reference has 100 times the trials.
    assert np.median(found["mcse"] / errors) == pytest.approx(10, rel=0.25)


def test_rasl_shows_a_loss_that_does_not_concentrate():
    # Adding the first coordinate to all gives Var(L) of order n^2; a constant U varies not at all.
    found = gaussian.rasl(
        np.zeros, **NOISE, estimator=lambda x: x + x[0], risk_estimate=len, dimensions=[200, 2000]
    )
    growth, error = (found[key].to_series() for key in ("growth", "growth_mcse"))
    for condition, power in {"P1": 0, "P2": 1, "P2.a": 1, "P3.1": 0.5}.items():
        assert abs(growth[condition] - power) < 0.1 + 3 * error[condition] < 0.4
    assert growth["P3.2"] == growth["P3.3"] == 0


def test_rasl_p2a_of_the_identity():
    # By the delta method it tends to 2 r^2 / (1 + r)^4.
    found = gaussian.rasl(
        0.0, sigma_past=1, sigma_future=2, estimator="identity", dimensions=[2, 500]
    ).sel(condition="P2.a", dimension=500)
    assert abs(found["statistic"] - 32 / 625) < 3 * found["mcse"] < 0.01
    with pytest.raises(pp.PredictiveError, match="two dimensions"):
        gaussian.rasl(0.0, **NOISE, dimensions=[10])

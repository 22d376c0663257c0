import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import pymc_predictive as pp
from pymc_predictive import gaussian

NOISE = dict(sigma_past=1.5, sigma_future=0.8)
UNIT = dict(sigma_past=1, sigma_future=1)
NAMES = ["identity", "james_stein", "james_stein_plus", "harmonic"]
RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(9, 4)), RNG.normal(size=(6, 4))
X = 2 * RNG.normal(size=9)


def test_harmonic_mean_and_sure_up_to_a_million_dimensions(reference):
    for n, w, factor, sure, *_ in reference["harmonic_mean"]["rows"]:
        x = np.zeros(n)
        x[0] = np.sqrt(w)
        found = gaussian.flattened(x, **UNIT, estimator="harmonic")
        assert found.attrs["unclipped_risk_estimate"] == pytest.approx(
            sure, rel=1e-9, abs=1e-12 * n
        )
        assert found.attrs["flattening"] == pytest.approx(1 + max(sure, 0) / n, rel=1e-10)
        assert gaussian.harmonic(x, **UNIT).attrs["shrinkage"] == pytest.approx(factor, rel=1e-12)


def test_the_identity_gives_the_flat_prior_predictive():
    found = gaussian.flattened(X, **NOISE, estimator="identity")
    expected = stats.norm(X, np.hypot(1.5, 0.8))
    assert found.logp(X[::-1]) == pytest.approx(expected.logpdf(X[::-1]).sum())
    np.testing.assert_allclose(found.quantile(0.9), expected.ppf(0.9))


@pytest.mark.parametrize("covariance", ["isotropic", "diagonal", "full"])
def test_a_negative_risk_estimate_is_clipped(covariance):
    found = gaussian.flattened(np.zeros(20), **NOISE, covariance=covariance)
    assert found.attrs["unclipped_risk_estimate"] == pytest.approx(-20 * 1.5**2)
    np.testing.assert_allclose(found.std(), 0.8)
    np.testing.assert_array_equal(found.mean(), 0)


@pytest.mark.parametrize("designs", [{}, dict(design_past=A, design_future=B)])
@pytest.mark.parametrize("covariance", ["isotropic", "diagonal"])
@pytest.mark.parametrize("name", NAMES)
def test_closed_form_sure_agrees_with_finite_differences(name, covariance, designs):
    def theta(x):
        z = np.linalg.qr(A)[0].T @ x if designs else x
        kept = gaussian.flattened(z, **NOISE, estimator=name).mean().values[0] / z[0]
        return kept * (np.linalg.lstsq(A, x)[0] if designs else x)

    named, own = (
        gaussian.flattened(X, **NOISE, estimator=rule, covariance=covariance, **designs)
        for rule in (name, theta)
    )
    xr.testing.assert_allclose(named.params, own.params, rtol=1e-5)
    assert named.attrs == pytest.approx(own.attrs, rel=1e-5)


def test_monte_carlo_sure_is_calibrated():
    smoother = RNG.normal(size=(60, 60)) / 10
    x = 3 * RNG.normal(size=60)
    exact = np.sum((smoother @ x - x) ** 2) + 1.5**2 * (2 * np.trace(smoother) - 60)
    fits = [
        gaussian.flattened(x, **NOISE, estimator=smoother.dot, random_seed=k).attrs
        for k in range(40)
    ]
    scores = np.array([(fit["risk_estimate"] - exact) / fit["mcse"] for fit in fits])
    assert abs(scores.mean()) < 0.5 and 0.7 < scores.std() < 1.4


def test_soft_thresholding_has_sure_and_hard_thresholding_is_refused():
    x = RNG.normal(size=200) + 4 * (np.arange(200) < 20)
    soft = gaussian.flattened(x, **UNIT, estimator=lambda x: x - x.clip(-2, 2))
    sure = np.minimum(x**2, 4).sum() + 2 * np.sum(abs(x) > 2) - 200
    assert soft.attrs["risk_estimate"] == pytest.approx(sure)
    hard = dict(estimator=lambda x: x * (abs(x) > 2))
    with pytest.raises(pp.PredictiveError, match="jumps"):
        gaussian.flattened(x, **UNIT, **hard)
    for own in (50.0, lambda x: len(x) / 4, np.full(200, 0.25)):
        assert gaussian.flattened(x, **UNIT, **hard, risk_estimate=own).attrs["flattening"] == 1.25


def test_regression_with_a_rank_deficient_design(reference):
    case = reference["regression"]
    a, x = np.array(case["A"]), case["x"]
    given = dict(design_past=a, design_future=case["B"], **NOISE)
    plain = gaussian.flattened(x, **given, estimator="identity")
    assert plain.attrs["flattening"] == pytest.approx(case["ols_scalar_c"])
    full = gaussian.flattened(x, **given, estimator="identity", covariance="full")
    np.testing.assert_allclose(full.params["cov"], case["ols_full_cov"])
    ridge = np.linalg.solve(a.T @ a + (1.5 / case["tau"]) ** 2 * np.eye(3), a.T)
    shrunk = gaussian.flattened(x, **given, estimator=ridge.dot)
    np.testing.assert_allclose(shrunk.mean(), case["ridge_mean"])
    assert shrunk.attrs["risk_estimate"] == pytest.approx(case["ridge_sure"])


@given(st.lists(st.integers(-12, 12), min_size=4, max_size=4), st.integers(-8, 8))
def test_units_do_not_matter(columns, outcome):
    scales, unit = 10.0 ** np.array(columns), 10.0**outcome
    plain = gaussian.flattened(X, **NOISE, design_past=A, design_future=B)
    scaled = gaussian.flattened(
        unit * X,
        sigma_past=1.5 * unit,
        sigma_future=0.8 * unit,
        design_past=A * scales,
        design_future=B * scales,
    )
    xr.testing.assert_allclose(plain.params, scaled.params / unit)


def test_labels_are_kept_and_columns_matched_by_name():
    series = pd.Series(X, pd.Index(list("abcdefghi"), name="school"))
    for x in (series, xr.DataArray(series)):
        assert gaussian.flattened(x, **NOISE).mean().indexes["school"].equals(series.index)
    past, future = (pd.DataFrame(x, columns=list("pqrs")) for x in (A, B))
    by_name, plain = (
        gaussian.flattened(series, **NOISE, design_past=past, design_future=x).mean()
        for x in (future[list("srqp")].set_axis(list("uvwxyz")), B)
    )
    np.testing.assert_allclose(by_name, plain)
    assert by_name["y_dim_0"].values.tolist() == list("uvwxyz")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(x=[1, np.nan, 2]), "missing"),
        (dict(x=[1, np.inf, 2]), "infinite"),
        (dict(x=[]), "shape"),
        (dict(x=A), "shape"),
        (dict(x=["a", "b", "c"]), "numbers"),
        (dict(x=[1, 2]), "3 dimensions"),
        (dict(x=np.zeros(5), estimator="james_stein"), "undefined"),
        (dict(sigma_past=0), "sigma_past must be positive"),
        (dict(sigma_future=-1), "sigma_future must be positive"),
        (dict(sigma_past=[1, 2]), "single number"),
        (dict(estimator="lasso"), "one of"),
        (dict(covariance="banded"), "one of"),
        (dict(risk_estimate=1.0), "its own"),
        (dict(estimator=lambda x: x[1:]), "result"),
        (dict(estimator=lambda x: x, risk_estimate=1.0, covariance="diagonal"), "risk_estimate"),
        (dict(x=1e200 * X), "change the units"),
        (dict(x=pd.Series(X)[::-1], design_past=pd.DataFrame(A)), "different orders"),
        (
            dict(design_past=pd.DataFrame(A), design_future=pd.DataFrame(B).add_prefix("b")),
            "columns",
        ),
        (dict(design_future=B), "needs design_past"),
        (dict(design_past=B), "design_past"),
        (dict(design_past=A, design_future=B[:, 1:]), "design_future"),
        (dict(design_past=A[:, [0, 1, 2, 2]], design_future=B), "not estimable"),
        (dict(design_past=A * [1, 1, 1, 0], design_future=B * [1, 1, 1, 1e-12]), "not estimable"),
    ],
)
def test_refusals(change, message):
    with pytest.raises(pp.PredictiveError, match=message):
        gaussian.flattened(**dict(x=X, **NOISE) | change)

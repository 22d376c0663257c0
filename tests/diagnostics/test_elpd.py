import pickle

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import logsumexp

import pymc_predictive as pp
from pymc_predictive.evaluation import scoring
from pymc_predictive.program import evaluator
from tests.helpers import posterior


def joint_score(case, rows, weights):
    """Unseen effects in closed form: they add tau^2 to the covariance within their group."""
    g, x, y = case.g[rows], case.x[rows], case.y[rows]
    shared = (g[:, None] == g) & (g >= 2)
    terms = [
        stats.multivariate_normal(
            b * x + np.r_[effect, 0, 0][g], 0.49 * np.eye(len(g)) + tau**2 * shared
        ).logpdf(y)
        for b, tau, effect in zip(case.b, case.tau, case.effect, strict=True)
    ]
    return logsumexp(terms, b=weights / weights.sum())


@pytest.mark.parametrize("weights", [np.ones(6), np.array([3.0, 0, 1, 1, 0.2, 5])])
@pytest.mark.parametrize("groups", [None, list("cadcbacd"), list("ppqpqrpq")])
def test_scores_match_closed_forms_with_seen_and_unseen_groups(grouped, groups, weights):
    found = pp.elpd(grouped.at_new_rows(weights=weights), grouped.y, groups=groups)
    labels = np.arange(8) if groups is None else np.array(groups)
    expected = np.array([joint_score(grouped, labels == k, weights) for k in np.unique(labels)])
    assert_allclose(found.elpd_i, expected, atol=0.02)
    assert abs(found.elpd - expected.sum()) < 5 * found.integration_error < 0.1
    assert_allclose(found.se, np.sqrt(len(expected) * np.var(found.elpd_i.values)))
    if groups is not None:
        seen = [(grouped.g[labels == k] < 2).all() for k in found.elpd_i["group"].values]
        assert_allclose(found.elpd_i[seen], expected[seen], rtol=1e-12)


def test_group_scores_survive_small_blocks_tiles_and_threads(grouped, monkeypatch):
    rng = np.random.default_rng(1)
    x, y, g, labels = *rng.normal(size=(2, 60)), rng.integers(2, size=60), rng.integers(7, size=60)
    y[[3, 40]] = np.nan
    for name, size in {"_BLOCK": 8, "_TILE": 8, "_PARALLEL_WORK": 1}.items():
        monkeypatch.setattr(evaluator, name, size)
    monkeypatch.setattr(scoring, "_SUMS", 8)
    mix = pp.mixture(grouped.draws, grouped.model).at({"x": x, "g": g})
    terms = stats.norm.logpdf(y, grouped.b[:, None] * x + grouped.effect[:, g], 0.7)
    expected = [logsumexp(np.nansum(terms[:, labels == k], 1), b=1 / 6) for k in range(7)]
    found = pp.elpd(mix, y, groups=pd.Series(labels))
    assert_allclose(found.elpd_i, expected)
    assert found.integration_error == 0


def test_an_extended_plugin_scores_a_group_as_the_sum_of_its_rows(grouped):
    ext = grouped.at_new_rows(pp.extended_plugin)
    by_row = stats.norm.logpdf(grouped.y, ext.params["mu"], ext.params["sigma"])
    assert_allclose(
        pp.elpd(ext, grouped.y, groups=grouped.g).elpd_i, np.bincount(grouped.g, by_row)
    )


@pytest.fixture(scope="module")
def panel():
    """Three sites, each with four replicates along a trailing axis."""
    rng = np.random.default_rng(2)
    mu, y = rng.normal(size=(5, 3)), rng.normal(size=(3, 4))
    with pm.Model(coords={"site": list("abc"), "visit": range(4)}) as model:
        pm.Normal("y", pm.Flat("mu", dims="site")[:, None], 1, observed=y, dims=("site", "visit"))
    return model, posterior(model, mu=mu), y, stats.norm.logpdf(y, mu[..., None])


def test_replicates_labels_and_events(panel):
    model, draws, y, terms = panel
    mix, joint = pp.mixture(draws, model), pp.mixture(draws, model, event_dims="visit")
    by_site = logsumexp(terms.sum(2), 0, b=1 / 5)
    shuffled = xr.DataArray(y, {"site": list("abc")}, ("site", "visit"))[[2, 0, 1]].T
    assert_allclose(pp.elpd(mix, y).elpd_i, logsumexp(terms, 0, b=1 / 5))
    assert_allclose(pp.elpd(mix, shuffled, groups="site").elpd_i, by_site)
    assert_allclose(pp.elpd(joint, y).elpd_i, by_site)
    region = xr.DataArray(["n", "s", "n"], {"site": list("abc")})
    expected = [logsumexp(terms[:, sites].sum((1, 2)), b=1 / 5) for sites in ([0, 2], [1])]
    for predictive in (mix, joint):
        assert_allclose(pp.elpd(predictive, shuffled, groups=region).elpd_i, expected)


def test_missing_outcomes_are_left_out(panel):
    model, draws, y, terms = panel
    mix, joint = pp.mixture(draws, model), pp.mixture(draws, model, event_dims="visit")
    holed = np.where([[True], [False], [True]], y, np.nan)
    assert_allclose(pp.elpd(mix, holed).elpd_i, logsumexp(terms, 0, b=1 / 5)[[0, 2]].ravel())
    assert pp.elpd(joint, holed).elpd_i["site"].values.tolist() == ["a", "c"]
    holed[0, 0] = np.nan
    with pytest.raises(pp.PredictiveError, match="only in part"):
        pp.elpd(joint, holed)


@pytest.mark.parametrize(
    ("observed", "groups", "message"),
    [
        (0.0, None, "an outcome for each row"),
        (np.zeros((4, 1)), None, "an outcome for each row"),
        (xr.DataArray(np.zeros(3), dims="other"), None, "an outcome for each row"),
        (np.zeros((3, 3)), None, "which are replicates"),
        (np.full(3, np.nan), None, "no outcome"),
        ([0, np.inf, 0], None, "zero, infinite or undefined"),
        ([0, np.inf, 0], [1, 1, 2], "zero, infinite or undefined"),
        (np.zeros(3), [1, 2], "label every outcome"),
        (np.zeros(3), "nowhere", "label every outcome"),
        (np.zeros(3), ["a", np.nan, "a"], "no label"),
    ],
)
def test_refusals(panel, observed, groups, message):
    with pytest.raises(pp.PredictiveError, match=message):
        pp.elpd(pp.mixture(panel[1], panel[0]), observed, groups=groups)


@pytest.fixture(scope="module")
def rivals():
    with pm.Model():
        pm.Normal("y", pm.Flat("mu"), 1, observed=[0.0])
        return {"low": pp.truth({"mu": -1.0}), "high": pp.truth({"mu": 1.0})}


def compare(scores, **kwargs):
    unrounded = {} if az.__version__.startswith("0") else {"round_to": "none"}
    return az.compare(scores, **unrounded, **kwargs)


def test_arviz_ranks_and_stacks_the_scores(rivals):
    y = np.random.default_rng(3).normal(0.4, 1.3, 200)
    scores = {name: pp.elpd(x, np.r_[y, np.nan]) for name, x in rivals.items()}
    table = compare(pickle.loads(pickle.dumps(scores)))
    low, high = stats.norm.pdf(y, [[-1], [1]])
    best = optimize.brentq(lambda w: np.sum((high - low) / (w * high + (1 - w) * low)), 0, 1)
    gaps = np.log(high / low)
    assert table.index.tolist() == ["high", "low"]
    assert_allclose(table["weight"], [best, 1 - best], atol=1e-3)
    assert_allclose(abs(table["elpd_diff"]["low"]), gaps.sum())
    assert_allclose(table["dse"]["low"], np.sqrt(200 * gaps.var()))


def test_scores_that_stacking_cannot_take_are_flagged(rivals):
    y, groups = np.random.default_rng(4).normal(1, 1, 1500), np.arange(1500) % 2
    scores = {name: pp.elpd(x, y, groups=groups) for name, x in rivals.items()}
    assert scores["high"].warning and "BB-pseudo-BMA" in repr(scores["high"])
    assert_allclose(compare(scores, method="BB-pseudo-BMA")["weight"], [1, 0], atol=1e-9)
    assert not pp.elpd(rivals["high"], y).warning

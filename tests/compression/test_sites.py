import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_predictive as pp
from pymc_predictive.predictive.compression import sites
from pymc_predictive.predictive.core import state_of
from tests.helpers import posterior


def test_made_up_rows_go_outside_and_stay_valid():
    rng, n = np.random.default_rng(0), 5000
    columns = [np.ones(n), rng.normal(size=n), rng.lognormal(size=n), rng.random(n)]
    X = np.column_stack([*columns, np.eye(3)[rng.integers(3, size=n)], rng.poisson(3, n) + 1])
    with pm.Model() as model:
        mean = pm.Data("X", X) @ pm.Normal("b", shape=8)
        mean += pm.Normal("u", shape=9)[pm.Data("g", rng.integers(9, size=n))]
        pm.Normal("y", mean, 1, observed=np.zeros(n))
    draws = posterior(b=rng.normal(size=(4, 8)), u=rng.normal(size=(4, 9)))
    state = state_of(pp.mixture(draws, model))
    (outside,) = sites.surroundings(state, rng)
    new, g = outside.placement.data["X"], outside.placement.data["g"]
    assert len(new) == sites.capped(state, rng).source.size < n
    assert new[:, 1].std() > X[:, 1].std() and new[:, 3].max() > X[:, 3].max()
    assert (new[:, 0] == 1).all() and (new[:, 2:4] > 0).all() and (new[:, 3] < 1).all()
    assert np.isin(new[:, 4:7], [0, 1]).all() and (new[:, 4:7].sum(axis=1) == 1).all()
    assert np.isin(new[:, 7], np.arange(1, 30)).all() and set(g) == set(range(9))


def test_rows_stay_inside_where_the_model_is_invalid_outside():
    with pm.Model() as model:
        x = pm.Data("x", np.linspace(-1, 1, 20))
        pm.Normal("y", 0, pm.HalfNormal("s") + x, observed=np.zeros(20))
    state = state_of(pp.mixture(posterior(s=[1.01, 1.2]), model))
    (inside,) = sites.surroundings(state, np.random.default_rng(0))
    assert np.abs(inside.placement.data["x"]).max() <= 1


@pytest.mark.parametrize(
    ("prior", "cdf"),
    [
        (lambda s: pm.Normal("u", 0, s, dims="group"), lambda u, s: stats.norm.cdf(u, 0, s)),
        (lambda s: pm.Gamma("u", s, 1, dims="group"), stats.gamma.cdf),
        (lambda s: pm.Beta("u", s, 2, dims="group"), lambda u, s: stats.beta.cdf(u, s, 2)),
    ],
)
def test_an_unseen_group_is_at_one_quantile_in_all_draws(prior, cdf):
    with pm.Model(coords={"group": ["a", "b"]}) as model:
        pm.Normal("y", prior(pm.HalfNormal("s"))[pm.Data("g", [0, 1])], 1, observed=[0, 0])
    s = np.array([0.7, 1.5, 3.0])
    mix = pp.mixture(posterior(model, s=s, u=np.full((3, 2), 0.5)), model)
    source = state_of(mix.at({"g": [0]}, coords={"group": ["c"]})).source
    given = sites.given_effects(source, np.random.default_rng(0))
    # The slope of a unit normal's log density at zero is its mean.
    effects = [np.diff(x.log_by_draw("logp", np.array([[-0.5, 0.5]]))[0].T).ravel() for x in given]
    levels = cdf(np.array(effects), s)
    np.testing.assert_allclose(np.ptp(levels, axis=1), 0, atol=1e-9)
    assert sorted((levels[:, 0] * len(given)).astype(int)) == list(range(len(given)))

"""Unseen levels of a group term, against closed forms and quadrature."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymc_predictive as pp
from tests.bambi.cases import draws_for, flat, frame
from tests.helpers import log_mean_exp

TRAINING = frame()
SCALE = bmb.Prior("HalfNormal", sigma=1)


def test_seen_and_unseen_levels_of_crossed_terms_in_one_call():
    model = bmb.Model("y ~ x + (x|g) + (1|h)", TRAINING)
    idata = draws_for(model)
    new = pd.DataFrame(
        dict(x=[1.0, 2, 3, 1.5, 2.5], g=["d", "new", "b", "other", "new"], h=[30, 2, 7, 7, 10])
    )

    def column(name):
        return flat(idata, name).values[:, None]

    mean, variance = column("Intercept") + column("x") * new["x"].values, column("sigma") ** 2
    for term, factor, weight in [("1|g", "g", 1), ("x|g", "g", new["x"].values), ("1|h", "h", 1)]:
        labels = {f"{factor}__factor_dim": new[factor].astype(str).tolist()}
        effects = flat(idata, term).reindex(labels).values
        mean = mean + weight * np.nan_to_num(effects)
        variance = variance + np.isnan(effects) * (weight * column(f"{term}_sigma")) ** 2
    y = mean.mean(0) + 0.3
    expected = log_mean_exp(stats.norm.logpdf(y, mean, np.sqrt(variance)))
    found = pp.mixture(idata, model).at(new).logp(y)
    np.testing.assert_allclose(found, expected, atol=0.02)
    np.testing.assert_allclose(found[0], expected[0], rtol=1e-10)
    ext = pp.extended_plugin(idata, model).at(new)
    np.testing.assert_allclose(ext.var(), variance.mean(0) + mean.var(0), rtol=0.02)


@pytest.mark.parametrize(
    ("prior", "noncentered", "population"),
    [
        (bmb.Prior("Normal", mu=1, sigma=SCALE), False, stats.norm(1, 0.7)),
        # Bambi's non-centred form leaves out mu.
        (bmb.Prior("Normal", mu=1, sigma=SCALE), True, stats.norm(0, 0.7)),
        (bmb.Prior("StudentT", nu=5, sigma=SCALE), False, stats.t(5, 0, 0.7)),
    ],
)
def test_the_population_is_the_terms_own(prior, noncentered, population):
    options = dict(family="poisson", priors={"1|g": prior}, noncentered=noncentered)
    model = bmb.Model("count ~ (1|g)", TRAINING, **options)
    point = {"Intercept": 0.2, "1|g": np.zeros(5), "1|g_sigma": 0.7}
    counts = np.arange(5)
    expected = [
        population.expect(lambda u, k=k: stats.poisson.pmf(k, np.exp(0.2 + u)), lb=-30, ub=10)
        for k in counts
    ]
    found = pp.truth(point, model).at({"g": ["new"] * 5}).logp(counts)
    np.testing.assert_allclose(found, np.log(expected), atol=0.01)


def test_an_effect_is_shared_within_a_level_and_independent_between_levels():
    model = bmb.Model("y ~ (1|g)", TRAINING)
    point = {"Intercept": 0.0, "1|g": np.zeros(5), "1|g_sigma": 2.0, "sigma": 1.0}
    draws = pp.truth(point, model).at({"g": ["u", "v", "u", "a"]}).draw(4000, random_seed=1)
    expected = np.eye(4) + 4 * np.array([[1, 0, 1, 0], [0, 1, 0, 0], [1, 0, 1, 0], [0, 0, 0, 0]])
    np.testing.assert_allclose(np.cov(draws.values.T), expected, atol=0.4)


def test_a_population_that_is_not_known_refuses_only_unseen_levels():
    prior = bmb.Prior("ZeroSumNormal", sigma=SCALE)
    model = bmb.Model("y ~ 0 + (1|g)", TRAINING, priors={"1|g": prior}, noncentered=False)
    truth = pp.truth({"1|g": np.arange(5) - 2, "1|g_sigma": 1.0, "sigma": 1.0}, model)
    np.testing.assert_allclose(truth.at({"g": ["e", "b"]}).mean(), [2, -1])
    with pytest.raises(pp.PredictiveError, match="new"):
        truth.at({"g": ["e", "new"]})

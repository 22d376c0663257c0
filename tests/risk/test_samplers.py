"""The built-in samplers fit each trial's own data, whatever was fitted before."""

from importlib.util import find_spec

import numpy as np
import pymc as pm
import pytensor
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pymc_predictive as pp
from pymc_predictive.bridge import refitting

NUTPIE = pytest.param(
    "nutpie", marks=pytest.mark.skipif(not find_spec("nutpie"), reason="needs nutpie")
)


@pytest.fixture(autouse=True)
def without_compilation():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def traces_of(model, truth, **options):
    traces = []

    def keep(idata, model):
        traces.append(idata)
        return pp.mixture(idata, model)

    result = pp.risk(model, truth, {"mixture": keep}, cores=1, random_seed=1, **options)
    return result, traces


@pytest.mark.parametrize("sampler", ["pymc", NUTPIE])
def test_draws_follow_the_conjugate_posterior_of_each_trial(sampler):
    with pm.Model(coords={"day": range(10), "site": ["a", "b"]}) as model:
        rate = pm.Gamma("rate", 2, 1, dims="site", initval=[1.0, 2.0])
        pm.Deterministic("total", rate.sum())
        pm.Poisson("y", rate, observed=np.zeros((10, 2)), dims=("day", "site"))
    options = dict(trials=2, sampler=sampler, draws=150, tune=100, chains=2)
    _, traces = traces_of(model, {"rate": [3.0, 30.0]}, **options)
    for idata in traces:
        shape, draws = 2 + idata["observed_data"]["y"].sum("day"), idata["posterior"]
        standard = (draws["rate"] - shape / 11) / (np.sqrt(shape) / 11)
        assert dict(draws["rate"].sizes) == {"chain": 2, "draw": 150, "site": 2}
        assert_allclose(standard.mean(("chain", "draw")), 0, atol=0.35)
        assert_allclose(standard.std(("chain", "draw")), 1, atol=0.25)
        assert_allclose(draws["total"], draws["rate"].sum("site"))
        assert not np.array_equal(*draws["rate"].values)


def test_discrete_latents_are_sampled_and_earlier_fits_leave_no_mark():
    with pm.Model() as model:
        pm.Normal("y", pm.Poisson("k", 3) + pm.Normal("e", 0, 0.1), 1, observed=np.zeros(30))
    assert refitting.choose(model, "auto") == "pymc"
    with pytest.raises(pp.PredictiveError, match="continuous"):
        refitting.choose(model, "nutpie")
    options = dict(trials=2, draws=20, tune=110)
    _, alone = traces_of(model, {"k": 6, "e": 0}, **options)
    _, mixed = traces_of(model, [{"k": 6, "e": 0}, {"k": 0, "e": 0}], **options)
    assert [np.median(x["posterior"]["k"]) for x in mixed] == [6, 0, 6, 0]
    assert_array_equal(alone[1]["posterior"]["e"], mixed[2]["posterior"]["e"])


def test_divergences_of_nuts_are_counted():
    with pm.Model() as model:
        mu = pm.Normal("mu", initval=1.0)
        pm.Potential("wall", pm.math.switch(mu > 0, 0, -np.inf))
        pm.Normal("y", mu, observed=[0.0])
    with pytest.warns(UserWarning, match="2 of 2 fits had divergences"):
        result, traces = traces_of(model, {"mu": 0.1}, trials=2, sampler="pymc", draws=30, tune=20)
    assert_array_equal(
        result["divergences"], [x["sample_stats"]["diverging"].sum() for x in traces]
    )

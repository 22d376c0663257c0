"""Risks against closed forms, on every form of model and of truth."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import pymc_predictive as pp
from tests.helpers import as_trace, posterior

SERIAL = dict(cores=1, random_seed=1)


def at_sample_mean(idata, model):
    return pp.truth({"mu": idata["observed_data"]["y"].values.mean()}, model)


def assert_within_error(value, error, exact):
    assert (np.abs(value - exact) < 4 * error).all(), (value.values, error.values, exact)


def test_normal_mean_has_its_closed_form_risks(normal_mean, conjugate):
    truths = [{"mu": 0.0}, {"mu": 3.0}]
    result = pp.risk(normal_mean, truths, trials=100, sampler=conjugate, **SERIAL)
    squared_error = (4 + result["mu"] ** 2) / 25
    widened = (np.log(1.2) + (1 + squared_error) / 1.2 - 1) / 2
    exact = xr.concat([squared_error / 2, widened, widened], result["predictive"])
    assert result["loss"].dims == ("trial", "predictive", "mu")
    assert list(result["predictive"].values) == ["plugin", "extended_plugin", "mixture"]
    assert_within_error(result["risk"], result["mcse"], exact)

    loss = result["loss"]
    gap = loss.sel(predictive="plugin") - loss.sel(predictive="extended_plugin")
    pair = result.sel(predictive="plugin", baseline="extended_plugin")
    assert_allclose(result["mcse"], loss.std("trial", ddof=1) / 10)
    assert_allclose(pair["difference"], gap.mean("trial"))
    assert_allclose(pair["difference_mcse"], gap.std("trial", ddof=1) / 10)
    assert_within_error(pair["difference"], pair["difference_mcse"], squared_error / 2 - widened)


def test_bayes_risk_draws_the_truth_from_the_prior(normal_mean, conjugate):
    predictives = {"zero": lambda idata, model: pp.truth({"mu": 0}), "ext": pp.extended_plugin}
    result = pp.risk(normal_mean, "prior", predictives, trials=200, sampler=conjugate, **SERIAL)
    assert_within_error(result["risk"], result["mcse"], np.array([0.5, np.log(1.2) / 2]))


def test_family_sets_the_default_extended_plugin(normal_mean, conjugate):
    family = pp.families.Normal(sigma=1)
    names = ["plugin", "extended_plugin"]
    result = pp.risk(
        normal_mean, {"mu": 1}, names, trials=3, family=family, sampler=conjugate, **SERIAL
    )
    assert_allclose(*result["loss"].values.T, atol=1e-7)


def test_future_design_of_another_length_and_noise():
    past, future = np.array([1.0, 2.0, 2.0]), np.array([3.0, 6.0])
    with pm.Model() as model:
        x = pm.Data("x", past, dims="row")
        y = pm.Data("outcomes", np.zeros(3), dims="row")
        pm.Normal("y", pm.Flat("b") * x, pm.Data("noise", 1.0), observed=y, dims="row")
    slopes = []

    def least_squares(idata, model):
        x, y = idata["constant_data"]["x"].values, idata["observed_data"]["y"].values
        assert_array_equal(model["outcomes"].get_value(), y)
        slopes.append(x @ y / (x @ x))
        return pp.truth({"b": slopes[-1]})

    new = {"x": future, "noise": 0.5}
    result = pp.risk(
        model, {"b": 2.0}, {"ls": least_squares}, trials=100, sampler=None, future=new, **SERIAL
    )
    scale = np.mean(future**2) / (2 * 0.25)
    assert_allclose(result["loss"][:, 0], (np.array(slopes) - 2) ** 2 * scale)
    assert_within_error(result["risk"], result["mcse"], scale / 9)
    assert not y.get_value().any()


def test_observed_variables_feed_each_other_and_the_model_is_unchanged():
    with pm.Model() as model:
        u = pm.Poisson("u", pm.HalfFlat("rate"), observed=np.zeros(6, int))
        # Whole numbers in a container must not truncate the simulated outcomes.
        y = pm.Data("whole", np.zeros(6, int))
        pm.Normal("y", pm.Flat("b", initval=2.0) * u, 0.01, observed=y)
    before = dict(model.rvs_to_values), dict(model.named_vars), dict(model.rvs_to_initial_values)
    seen = []

    def fixed(idata, model):
        seen.append([idata["observed_data"][name].values for name in "uy"])
        return pp.truth({"b": 0.51}, var_name="y")

    truth = {"rate": 7.0, "b": 0.5}
    result = pp.risk(model, truth, {"a": fixed}, trials=20, var_name="y", sampler=None, **SERIAL)
    us, ys = np.swapaxes(seen, 0, 1)
    assert us.mean() == pytest.approx(7, abs=1)
    assert np.std(ys - us / 2) == pytest.approx(0.01, rel=0.25)
    assert_allclose(result["loss"][:, 0], (us**2).mean(axis=1) / 2, rtol=1e-6)
    assert before == (model.rvs_to_values, model.named_vars, model.rvs_to_initial_values)
    assert not y.get_value().any()


@pytest.mark.parametrize(
    ("truth", "labels", "means"),
    [
        ([{"mu": 1, "v": [0, 0]}, {"mu": 2, "v": [0, 0]}], {"mu": [1, 2]}, [1, 2]),
        ([{"mu": 1, "v": [0, 0]}, {"mu": 2, "v": [0, 1]}], {"truth": [0, 1]}, [1, 3]),
        (
            {"b": {"mu": 1, "v": [0, 0]}, "a": {"mu": 2, "v": [0, 0]}},
            {"truth": ["b", "a"]},
            [1, 2],
        ),
        (
            xr.Dataset(
                {"mu": ("level", [1, 2, 3]), "v": (("k", "kind"), [[0, 10], [0, 20]])},
                {"kind": ["off", "on"]},
            ),
            {"level": [0, 1, 2], "kind": ["off", "on"]},
            [[1, 31], [2, 32], [3, 33]],
        ),
    ],
)
def test_a_grid_of_truths_adds_labelled_dims(truth, labels, means):
    with pm.Model(coords={"k": range(2)}) as model:
        pm.Normal("y", pm.Flat("mu") + pm.Flat("v", dims="k").sum(), 1, observed=[0.0])
    zero = {"zero": lambda idata, model: pp.truth({"mu": 0, "v": [0, 0]})}
    found = pp.risk(model, truth, zero, trials=2, sampler=None, **SERIAL)["risk"][0]
    assert {dim: list(found[dim].values) for dim in found.dims} == labels
    assert_allclose(found, np.square(means) / 2)


@pytest.mark.parametrize("form", ["dataset", "trace"])
def test_a_sampler_may_return_labelled_draws(normal_mean, conjugate, form):
    def labelled(*args):
        draws = posterior(chains=2, **conjugate(*args))
        return draws if form == "dataset" else as_trace(posterior=draws)

    found, plain = (
        pp.risk(normal_mean, {"mu": 1}, ["mixture"], trials=3, sampler=x, **SERIAL)
        for x in (labelled, conjugate)
    )
    assert_allclose(found["loss"], plain["loss"])


def test_failures_and_divergences_are_counted_and_reported(normal_mean):
    means = []

    def sampler(observed, model, rng):
        means.append(observed["y"].mean())
        if means[-1] > 0.5:
            raise FloatingPointError("too high")
        stats = posterior(diverging=[True, False, means[-1] < 0])
        return as_trace(posterior=posterior(mu=np.zeros(3)), sample_stats=stats)

    def fussy(idata, model):
        if means[-1] < -0.5:
            raise ValueError("too low")
        return at_sample_mean(idata, model)

    predictives = {"fussy": fussy, "easy": at_sample_mean}
    with pytest.warns(UserWarning, match="had divergences"), pytest.warns(match="trials failed"):
        result = pp.risk(normal_mean, {"mu": 0}, predictives, trials=40, sampler=sampler, **SERIAL)
    means = np.array(means)
    high, low = means > 0.5, means < -0.5
    assert high.any() and low.any()
    assert_array_equal(result["failures"], [np.sum(high | low), high.sum()])
    assert_array_equal(result["loss"].isnull().T, [high | low, high])
    assert_array_equal(result["divergences"], ~high * (1 + (means < 0)))
    assert set(result["error"].values[low, 0]) == {"ValueError: too low"}
    assert_allclose(result["risk"][1], np.mean(means[~high] ** 2) / 2)
    assert_array_equal(result["difference"], 0)


def test_a_predictive_that_always_fails_stops_the_study(normal_mean):
    broken = {"fine": at_sample_mean, "typo": lambda idata, model: idata["nothing"]}
    with pytest.raises(pp.PredictiveError, match="'typo' failed .* first 10 trials. KeyError"):
        pp.risk(normal_mean, {"mu": 0}, broken, trials=10_000, sampler=None, **SERIAL)


def test_an_infinite_loss_is_no_failure():
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.HalfFlat("top"), observed=np.ones(3))
    mle = {"mle": lambda idata, model: pp.truth({"top": idata["observed_data"]["y"].values.max()})}
    result = pp.risk(model, {"top": 2}, mle, trials=2, sampler=None, **SERIAL)
    assert (result["risk"].item(), result["failures"].item()) == (np.inf, 0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(truth={}), "no value for the latent"),
        (dict(truth={"mu": 0, "nu": 1}), "no variables"),
        (dict(truth={"mu": [0, 1]}), "shape"),
        (dict(truth={"mu": np.nan}), "NaN"),
        (dict(truth="posterior"), "truth must be"),
        (dict(truth=[]), "truth must be"),
        (dict(truth={"mu": xr.DataArray([0, 1], dims="trial")}), "dim 'trial'"),
        (dict(trials=1), "trials must be"),
        (dict(cores=0), "cores must be"),
        (dict(sampler="nuts"), "sampler must be"),
        (dict(sampler=None), "need draws"),
        (dict(sampler=lambda *_: {"mu": 0.0}), "leading axis"),
        (dict(predictives=["best"]), "predictives must"),
        (dict(predictives={"a": lambda *_: 1.0}), "Expected a Predictive"),
        (dict(predictives=["mixture"], family=pp.families.Normal()), "family applies"),
        (dict(future={"x": [1.0]}), "x"),
        (dict(executor="dask"), "executor must be"),
        (dict(model=None), "PyMC model"),
    ],
)
def test_bad_arguments_are_refused(normal_mean, conjugate, change, message):
    good = dict(model=normal_mean, truth={"mu": 0}, trials=2, sampler=conjugate, **SERIAL)
    with pytest.raises(pp.PredictiveError, match=message):
        pp.risk(**good | change)


def improper():
    pm.Normal("y", pm.Flat("mu"), observed=[0.0])


def with_potential():
    pm.Normal("y", mu := pm.Normal("mu"), observed=[0.0])
    pm.Potential("pull", -(mu**2))


def ordered():
    mu = pm.Normal("mu", shape=9, transform=pm.distributions.transforms.ordered)
    pm.Normal("y", mu, observed=np.zeros(9))


def lagged():
    y = pm.Data("series", np.zeros(4))
    pm.Normal("y", pm.Normal("mu") * pm.math.concatenate([[0.0], y[:-1]]), observed=y)


def without_sampler():
    pm.CustomDist("y", pm.Normal("mu"), logp=lambda y, mu: -abs(y - mu), observed=[0.0])


def overflowing():
    pm.Poisson("y", pm.Uniform("mu", 1e12, 1e13), observed=pm.Data("counts", [1]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (improper, "proper priors"),
        (with_potential, "Potentials"),
        (ordered, "restricts the prior"),
        (lagged, "its own observations"),
        (without_sampler, "CustomDist needs"),
        (overflowing, "overflow"),
    ],
)
def test_what_cannot_be_simulated_is_refused(build, message):
    with pm.Model() as model:
        build()
    with pytest.raises(pp.PredictiveError, match=message):
        pp.risk(model, "prior", {"a": at_sample_mean}, trials=2, sampler=None, **SERIAL)


def test_the_asymptotic_plugin_moves_to_the_future_design():
    with pm.Model() as model:
        x = pm.Data("x", [1.0, 2.0, 2.0], dims="row")
        pm.Normal("y", pm.Flat("b") * x, 1.0, observed=pm.Data("outcomes", np.zeros(3)), dims="row")
    future, exact = np.array([3.0, 6.0]), []

    def expanded(idata, model):
        slope = idata["observed_data"]["y"].values @ [1, 2, 2] / 9
        variance = 1 + future**2 / 9
        error = ((slope - 2) * future) ** 2
        exact.append(np.mean(np.log(variance) + (1 + error) / variance - 1) / 2)
        return pp.asymptotic_plugin(model)

    result = pp.risk(
        model, {"b": 2.0}, {"ext": expanded}, trials=2, sampler=None, future={"x": future}, **SERIAL
    )
    assert_allclose(result["loss"][:, 0], exact, rtol=1e-5)

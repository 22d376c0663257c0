"""Models that cannot be stored whole, and models that do not match their file."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import pymc_predictive as pp
from tests.likelihoods import catalogue
from tests.storage import cases
from tests.storage.cases import NEW, NEW_GROUPS, X, Y, assert_alike, python_sine, regression


def mixture(model):
    return pp.mixture(cases.trace(model), model, weights=cases.WEIGHTS)


def test_a_custom_op_is_named_with_the_ways_out(path):
    with pytest.raises(pp.PredictiveError, match='python_sine.*mode="rows".*mode="model"'):
        mixture(regression(slope=python_sine)).to_netcdf(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("name", ["CAR", "ICAR"])
def test_rows_are_not_advised_where_they_would_be_refused(name, path, reload):
    model, y = catalogue.build(name)
    original = pp.truth({"a": 0.1, "b": 0.2, "s": 1.0}, model)
    for mode in ("portable", "rows"):
        with pytest.raises(pp.PredictiveError, match='stored. Save it with mode="model"'):
            original.to_netcdf(path, mode=mode)
    cases.assert_same(reload(original, model, mode="model").logp(y), original.logp(y))


def of_data_alone(b, x):
    return b * python_sine(pm.math.constant(1.0, dtype="float64"), x)


@pytest.mark.parametrize(("slope", "groups"), [(python_sine, None), (of_data_alone, NEW_GROUPS)])
def test_bound_to_rows(slope, groups, path, reload):
    original = mixture(regression(slope=slope)).at(NEW, coords=groups)
    loaded = reload(original, mode="rows")
    assert_alike(loaded, original)
    np.testing.assert_allclose(
        loaded.integration_error(0), original.integration_error(0), atol=1e-12
    )
    with pytest.raises(pp.PredictiveError, match='mode="rows"'):
        loaded.at(NEW)
    with pytest.raises(pp.PredictiveError, match="no use for a model"):
        pp.from_netcdf(path, regression(slope=slope))


def test_with_the_model(path, reload):
    original = mixture(regression(slope=python_sine))
    loaded = reload(original, regression(slope=python_sine), mode="model")
    assert_alike(loaded.at(NEW), original.at(NEW))
    with regression(slope=python_sine), pytest.raises(pp.PredictiveError, match="needs the model"):
        pp.from_netcdf(path)


OTHERS = {
    "function": (dict(slope=lambda b, x: b * x * 1.001), "'mu'|density"),
    "likelihood": (dict(likelihood=lambda m, s, **k: pm.Laplace("y", m, s, **k)), "'mu'|density"),
    "population": (dict(spread=2.0), "prior of 'a'"),
    "labels": (dict(groups=cases.GROUPS[::-1]), "other labels"),
    "group count": (dict(groups=list("abcd")), "another shape"),
    "latents": (dict(slope=lambda b, x: b * x + pm.Normal("c")), r"needs the latent.*'c'"),
    "containers": (dict(slope=lambda b, x: b * x + pm.Data("offset", 0.0)), "offset"),
}


@pytest.mark.parametrize("likelihood", [cases.normal, cases.student])
def test_a_model_that_does_not_match_is_refused(likelihood, tmp_path):
    original = mixture(regression(likelihood))
    files = [tmp_path / mode for mode in ("portable", "model")]
    for file in files:
        original.to_netcdf(file, mode=file.name)
    for change, cause in OTHERS.values():
        other = regression(**{"likelihood": likelihood} | change)
        for file in files:
            with pytest.raises(pp.PredictiveError, match=f"does not match.*({cause})"):
                pp.from_netcdf(file, other)
    moved = regression(likelihood, x=X[::-1])
    assert_alike(pp.from_netcdf(files[0], moved), original)
    with pytest.raises(pp.PredictiveError, match=r"\['x'\] hold other values"):
        pp.from_netcdf(files[1], moved)


def with_python_sampler(mean, s, **rest):
    def logp(value, mean, s):
        return pm.logp(pm.Normal.dist(mean, s), value)

    def random(mean, s, rng, size):
        return rng.normal(mean, s, size)

    return pm.CustomDist("y", mean, s, logp=logp, random=random, **rest)


def test_a_python_sampler_is_dropped_only_where_inversion_replaces_it(path, reload):
    with pm.Model():
        with_python_sampler(pm.Normal("mu"), 2.0, observed=Y)
        loaded = reload(pp.truth({"mu": 1.0}))
    assert stats.kstest(loaded.draw(300, random_seed=0), stats.norm(1, 2).cdf).pvalue > 0.01
    with pytest.raises(pp.PredictiveError, match="cannot be stored"):
        mixture(regression(with_python_sampler)).to_netcdf(path)


def test_a_population_that_cannot_be_stored_is_not_lost(path):
    with pm.Model(coords={"group": ["a", "b"]}):
        centre = python_sine(pm.Normal("b"), pm.math.ones(1, dtype="float64"))[0]
        pm.Normal("y", pm.Normal("a", centre, dims="group")[pm.Data("g", [0, 1])], observed=[0, 0])
        truth = pp.truth({"a": [0, 1], "b": 1.0})
    with pytest.raises(pp.PredictiveError, match="prior of 'a', which unseen groups need"):
        truth.to_netcdf(path)


@pytest.mark.parametrize("options", [dict(mode="pickle"), dict(mode="rows", data=False)])
def test_bad_options(options, path):
    with pytest.raises(pp.PredictiveError, match="mode"):
        mixture(regression()).to_netcdf(path, **options)


def test_bambi(path, reload):
    bambi = pytest.importorskip("bambi")
    from tests.bambi.cases import draws_for, frame

    model = bambi.Model("y ~ scale(x) + colour + (1|g)", frame())
    original, new = pp.mixture(draws_for(model), model), frame(5, seed=1)
    with pytest.raises(pp.PredictiveError, match="through a formula"):
        original.to_netcdf(path)
    assert_alike(reload(original.at(new), mode="rows"), original.at(new))
    assert_alike(reload(original, model, mode="model").at(new), original.at(new))
    with pytest.raises(pp.PredictiveError, match="does not match"):
        pp.from_netcdf(path, bambi.Model("y ~ scale(x) + colour + (1|g)", frame(seed=2)))

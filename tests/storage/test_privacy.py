"""What a file leaves out, and what the loaded predictive then refuses."""

import numpy as np
import pymc as pm
import pytest

import pymc_predictive as pp
from tests.storage import cases
from tests.storage.cases import NEW, ROWS, G, X, Y, assert_alike


def holds(path, values):
    content = path.read_bytes()
    needles = (x.encode() if isinstance(x, str) else np.float64(x).tobytes() for x in values)
    return any(b'"' + x + b'"' in content or (len(x) == 8 and x in content) for x in needles)


@pytest.fixture(scope="module")
def mix():
    model = cases.regression()
    return pp.mixture(cases.trace(model), model)


def test_a_file_holds_the_present_rows_and_no_others(mix, path):
    mix.to_netcdf(path)
    assert holds(path, X[1:]) and holds(path, ROWS) and not holds(path, Y)
    mix.at(NEW | {"x": [3.21, 0, 0]}, coords={"row": ["eve", "fay", "gus"]}).to_netcdf(path)
    assert holds(path, [3.21]) and holds(path, ["eve"]) and not holds(path, [*X[1:], *ROWS, *Y])


@pytest.mark.parametrize("mode", ["portable", "model"])
@pytest.mark.parametrize("moved", [False, True])
def test_without_data_nothing_answers_before_at(mix, moved, mode, path, reload):
    new = mix.at(NEW | {"x": [3.21, 0, 0]}, coords={"row": ["eve", "fay", "gus"]})
    loaded = reload(new if moved else mix, cases.regression(), data=False, mode=mode)
    assert not holds(path, [*X[1:], *ROWS, *Y, 3.21, "eve"])
    for query in (loaded.mean, lambda: loaded.logp(0), lambda: loaded.at({"x": X})):
        with pytest.raises(pp.PredictiveError, match=r"without the values of \['g'"):
            query()
    assert_alike(loaded.at(NEW), mix.at(NEW))


def test_containers_that_are_not_along_the_rows_are_kept(reload):
    with pm.Model(coords={"group": ["a", "b", "c"]}):
        level = pm.Normal(
            "level", pm.Normal("c") * pm.Data("u", [1.0, 2, 3], dims="group"), dims="group"
        )
        mean = (level + pm.Data("v", [4.0, 5, 6], dims="group"))[pm.Data("g", G)]
        pm.Normal("y", mean, pm.Data("noise", 0.5), observed=Y)
        original = pp.truth({"level": [0.1, 0.2, 0.3], "c": 2.0}).at({"noise": 0.25})
    loaded = reload(original, data=False)
    assert_alike(loaded.at({"g": [2, 0]}), original.at({"g": [2, 0]}))
    new = dict(
        data={"g": [0, 1], "u": [3, 9], "v": [6, 1], "noise": 1}, coords={"group": ["c", "new"]}
    )
    assert_alike(loaded.at(**new), original.at(**new))
    assert_alike(reload(original.at(**new)), original.at(**new))
    with pytest.raises(pp.PredictiveError, match="hold only for the training values"):
        loaded.at(new["data"] | {"u": [4, 9]}, coords=new["coords"])


def test_the_training_rows_are_recognised_when_given_again(path, reload):
    with pm.Model():
        z = pm.Normal("z", pm.Data("w", X + 10))
        pm.Normal("y", z + pm.Data("x", X), observed=Y)
        original = pp.truth({"z": [1.0, 2, 3, 4]})
    loaded = reload(original, data=False)
    assert not holds(path, [*X[1:], *X + 10])
    assert_alike(loaded.at({"x": X, "w": X + 10}), original)
    with pytest.raises(pp.PredictiveError, match="one value for each training row"):
        loaded.at({"x": X[::-1]})
    with pytest.raises(pp.PredictiveError, match="hold only for the training values"):
        loaded.at({"x": X, "w": 0 * X})


def test_missing_covariates_are_allowed_only_if_training_had_some(reload):
    def loaded(x):
        with pm.Model():
            data = pm.Data("x", X)
            data.set_value(np.array(x))
            pm.Normal("y", pm.math.switch(data > 0, pm.Normal("b"), 0), observed=Y)
            return reload(pp.truth({"b": 2.0}), data=False)

    np.testing.assert_array_equal(loaded([np.nan, 1, 1, 1]).at({"x": [np.nan, 1]}).mean(), [0, 2])
    with pytest.raises(pp.PredictiveError, match="missing or infinite"):
        loaded(X).at({"x": [np.nan, 1]})


def test_an_outcome_that_lends_its_shape_is_left_out(path, reload):
    with pm.Model():
        seen = pm.Data("seen", Y)
        pm.Normal("y", pm.Normal("b") * pm.math.ones_like(seen).cumsum(), observed=seen)
        original = pp.truth({"b": 2.0})
    for mode in ("portable", "rows"):
        for predictive in (original, original.at({"seen": Y[:3]})):
            assert_alike(reload(predictive, mode=mode), predictive)
            assert not holds(path, Y)


def test_lagged_outcomes_are_never_stored(path, reload):
    with pm.Model() as model:
        seen = pm.Data("seen", Y)
        pm.Normal("y", pm.Normal("rho") * seen[:-1], observed=seen[1:])
        original = pp.truth({"rho": 0.7})
    for mode in ("portable", "rows"):
        for predictive in (original, original.at({"seen": Y})):
            with pytest.raises(pp.PredictiveError, match="its own observed values"):
                predictive.to_netcdf(path, mode=mode)
    new = {"seen": [1.0, 2.0]}
    assert_alike(reload(original, model, mode="model"), original)
    assert not holds(path, Y)
    assert_alike(reload(original, data=False).at(new), original.at(new))
    assert not holds(path, Y)
    assert_alike(reload(original.at(new)), original.at(new))
    assert not holds(path, Y)


def test_constant_covariates_cannot_be_left_out(path, reload):
    with pm.Model():
        pm.Normal("y", pm.Normal("b") * X, observed=Y)
        original = pp.truth({"b": 2.0})
    with pytest.raises(pp.PredictiveError, match="Wrap every covariate"):
        original.to_netcdf(path, data=False)
    assert_alike(reload(original), original)

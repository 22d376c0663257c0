"""A loaded predictive does all that the original does."""

import pickle
import subprocess
import sys
from functools import cache

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import pymc_predictive as pp
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.storage import netcdf
from pymc_predictive.predictive.storage.programs import RULES
from pymc_predictive.program.law import Law
from pymc_predictive.program.ops import OPS
from pymc_predictive.program.parameter_map import ParameterMap
from tests.helpers import posterior
from tests.likelihoods import catalogue
from tests.storage import cases
from tests.storage.cases import NEW, NEW_GROUPS, assert_alike, assert_same
from tests.storage.format_1 import FOLDER

FIRST = {name: x[0] for name, x in cases.DRAWS.items()}
MANY = {
    name: np.tile(x.T, 5).T + np.linspace(0, 0.1, 30 * x[0].size).reshape(30, *x.shape[1:])
    for name, x in cases.DRAWS.items()
}
KINDS = {
    "weighted mixture": lambda m: pp.mixture(cases.trace(m), m, weights=cases.WEIGHTS),
    "joint mixture": lambda m: pp.mixture(cases.trace(m), m, event_dims="row"),
    "extended plugin": lambda m: pp.extended_plugin(cases.trace(m), m),
    "two moments": lambda m: pp.extended_plugin(posterior(m, **MANY), m),
    "fixed parameter": lambda m: pp.extended_plugin(
        cases.trace(m), m, family=pp.families.Normal(sigma=2)
    ),
    "product family": lambda m: pp.extended_plugin(cases.trace(m), m, event_dims="row"),
    "plugin": lambda m: pp.plugin(cases.trace(m), m, point="mean"),
    "truth": lambda m: pp.truth(FIRST, m),
}


@cache
def model():
    return cases.regression()


@pytest.mark.parametrize("mode", ["portable", "model"])
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_at_old_rows_and_unseen_groups(kind, mode, reload):
    original = KINDS[kind](model())
    loaded = reload(original, model(), mode=mode)
    assert_alike(loaded, original)
    assert_alike(loaded.at(NEW, coords=NEW_GROUPS), original.at(NEW, coords=NEW_GROUPS))
    xr.testing.assert_identical(loaded.weights, original.weights)
    assert loaded.nbytes == original.nbytes


@pytest.mark.parametrize("mode", ["portable", "rows", "model"])
@pytest.mark.parametrize("kind", ["weighted mixture", "extended plugin", "truth"])
def test_rows_labels_and_seed_given_to_at_are_kept(kind, mode, reload):
    coords = NEW_GROUPS | {"row": [7, 8, 9]}
    original = KINDS[kind](model()).at(NEW, coords=coords, random_seed=5)
    loaded = reload(original, model() if mode == "model" else None, mode=mode)
    assert_alike(loaded, original)
    assert_same(loaded.sf(9.0), original.sf(9.0))


def test_a_loaded_predictive_saves_and_pickles_again(reload):
    original = KINDS["truth"](model())
    once = pickle.loads(pickle.dumps(reload(original, data=False)))
    twice = reload(reload(once).at(NEW))
    assert_alike(twice, original.at(NEW))
    assert_same(twice.quantile([0.001, 0.9]), original.at(NEW).quantile([0.001, 0.9]))
    xr.testing.assert_identical(twice.point, original.point)


def test_a_best_plugin_still_refuses_unseen_groups(reload):
    original = pp.plugin(cases.trace(model()), model())
    for mode in ("portable", "model"):
        with pytest.raises(pp.PredictiveError, match="does not determine population"):
            reload(original, model(), mode=mode).at(NEW, coords=NEW_GROUPS)


@pytest.mark.parametrize(
    "name",
    [
        "Binomial", "Categorical", "Censored", "Dirichlet", "MvNormal by chol", "MvStudentT",
        "NormalMixture", "OrderedLogistic", "Rice", "Weibull", "ZeroInflatedPoisson",
    ],
)  # fmt: skip
def test_likelihoods(name, reload):
    draws = posterior(a=[-0.3, 0.4], b=[0.5, 0.2], s=[0.8, 1.3])
    original = pp.mixture(draws, catalogue.build(name)[0])
    new = {"x": [0.3, -0.6]}
    assert_alike(reload(original, data=False).at(new), original.at(new))


PAST, NOISE = [1, -2, 0.5, 0, 4], dict(sigma_past=1.0, sigma_future=0.8)
SHRINKAGE = {
    "flattened": lambda: pp.gaussian.flattened(PAST, **NOISE),
    "harmonic": lambda: pp.gaussian.harmonic(PAST, **NOISE),
    "sparse": lambda: pp.gaussian.sparse(PAST, sparsity=0.01, **NOISE),
}


@pytest.mark.parametrize("name", SHRINKAGE)
def test_predictives_with_no_model(name, path, reload):
    original = SHRINKAGE[name]()
    assert_alike(reload(original), original)
    if name != "flattened":
        with pytest.raises(pp.PredictiveError, match="observations as its parameters"):
            original.to_netcdf(path, data=False)


def test_a_family_with_settings(reload):
    family = pp.families.Polynomial(3, (-4, 5))
    original = pp.extended_plugin(cases.trace(model()), model(), family=family)
    assert_alike(reload(original, data=False).at(NEW), original.at(NEW))
    assert_alike(reload(original, mode="rows"), original)


def test_compressed_before_saving_or_after_loading(reload):
    full = pp.mixture(posterior(model(), **MANY), model())
    small = pp.compress(full, size=4, random_seed=0)
    assert_alike(reload(small), small)
    after = pp.compress(reload(full, data=False).at(NEW), size=4, random_seed=0)
    np.testing.assert_allclose(after.mean(), full.at(NEW).mean(), atol=0.1)


def test_hsgp_and_splines(reload):
    knots = np.linspace(0, 3, 4)
    with pm.Model():
        x = pm.Data("x", np.linspace(0, 3, 9)[:, None])
        kernel = pm.gp.cov.Matern52(1, pm.HalfNormal("ls"))
        f = pm.gp.HSGP(m=[5], c=1.5, cov_func=kernel).prior("f", x)
        spline = pt.maximum(x[:, 0, None] - knots, 0) ** 3 @ pm.Normal("w", shape=4)
        pm.Normal("y", f + spline, 1, observed=np.zeros(9))
        original = pp.truth({"ls": 0.7, "f_hsgp_coeffs": np.cos(np.arange(5)), "w": np.sin(knots)})
    new = {"x": [[0.2], [2.9]]}
    assert_alike(reload(original, data=False).at(new), original.at(new))


@pytest.mark.parametrize("make", [pp.mixture, pp.extended_plugin])
def test_spiked_covariance(make, reload):
    with pm.Model() as spiked:
        u = pm.Normal("u", shape=4)
        pm.MvNormal("y", 0, pt.outer(u, u) + pt.eye(4), observed=np.zeros((3, 4)))
    original = make(posterior(u=np.sin(np.arange(20.0)).reshape(5, 4)), spiked)
    for mode in ("portable", "model"):
        assert_alike(reload(original, spiked, mode=mode, data=False), original)


@settings(max_examples=10)
@given(
    st.integers(0, 5), st.integers(1, 4), st.booleans(), st.sampled_from(["portable", "rows"]),
    st.integers(0, 2**32),
)  # fmt: skip
def test_any_count_of_rows_and_draws(tmp_path_factory, rows, draws, extend, mode, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.mktemp("any") / "y.nc"
    values = {name: rng.gamma(2, size=(draws, *x.shape[1:])) for name, x in cases.DRAWS.items()}
    make = pp.extended_plugin if extend else pp.mixture
    original = make(posterior(model(), **values), model(), weights=rng.random(draws))
    original = original.at({"x": rng.normal(size=rows), "g": rng.integers(3, size=rows)})
    original.to_netcdf(path, mode=mode)
    assert_alike(pp.from_netcdf(path), original)


def test_every_operation_on_the_allow_list_has_a_rule():
    assert RULES.keys() == OPS.keys()


def test_the_header_has_a_place_for_every_field():
    with open(FOLDER / "pymc6_normal.nc", "rb") as file:
        header = netcdf.parse(file)[0]
    assert set(State.__match_args__) == {*header["state"], "pmap"}
    assert {*ParameterMap.__match_args__, "nodes"} == {*header["map"], "front_end"}
    assert set(Law.__match_args__) == set(header["map"]["law"])


def test_xarray_opens_the_file(path):
    KINDS["weighted mixture"](model()).to_netcdf(path)
    with xr.open_datatree(path) as tree:
        np.testing.assert_array_equal(tree["draws_a"].transpose("sample", ...), cases.DRAWS["a"])
        np.testing.assert_allclose(tree["weights"], cases.WEIGHTS)


def test_another_process_answers_without_pymc(path):
    original = KINDS["weighted mixture"](model())
    original.to_netcdf(path, data=False)
    # Where Dask is installed, xarray may import numba through it once it labels an answer.
    script = (
        "import sys, pymc_predictive as pp\n"
        f"new = pp.from_netcdf(sys.argv[1]).at({NEW})\n"
        "assert 'numba' not in sys.modules\n"
        "print(new.logp(0.5).values.sum())\n"
        "assert not {'pymc', 'pytensor', 'arviz'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, path])
    assert float(printed) == pytest.approx(original.at(NEW).logp(0.5).values.sum(), abs=1e-12)

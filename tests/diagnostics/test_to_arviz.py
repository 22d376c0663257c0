import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import pymc_predictive as pp
from tests.helpers import as_trace, posterior

OLD_ARVIZ = az.__version__.startswith("0")


def test_loo_pit_matches_the_conjugate_answer():
    """Four points, so that leaving one out matters and unpaired draws would fail."""
    rng, y = np.random.default_rng(0), np.array([-1.0, 0.2, 0.4, 1.3])
    with pm.Model(coords={"obs": list("abcd")}) as model:
        pm.Normal("y", pm.Flat("mu"), 1, observed=y, dims="obs")
    draws = posterior(model, 2, mu=rng.normal(y.mean(), 0.5, 20_000))
    observed = xr.DataArray(y, {"obs": list("abcd")})
    terms = -((draws["mu"] - observed) ** 2) / 2
    groups = {
        "posterior": draws,
        "observed_data": observed.to_dataset(name="y"),
        "log_likelihood": terms.to_dataset(name="y"),
    }
    trace = as_trace(**groups)
    found = pp.mixture(trace, model).to_arviz(trace, random_seed=1)
    assert type(found) is type(trace)
    trace = as_trace(**groups, posterior_predictive=found.posterior_predictive["y"].to_dataset())
    pit = az.loo_pit(trace, y="y") if OLD_ARVIZ else az.loo_pit(trace)["y"]
    assert_allclose(pit, stats.norm.cdf(y, (y.sum() - y) / 3, np.sqrt(4 / 3)), atol=0.012)


@pytest.fixture(scope="module")
def sharp():
    """With next to no noise, an outcome shows which draw it came from."""
    with pm.Model() as model:
        pm.Normal("y", pm.Flat("mu", shape=2)[:, None], 1e-6, observed=np.zeros((2, 3)))
    draws = posterior(model, 2, mu=np.arange(12.0).reshape(6, 2))
    return model, draws.assign_coords(chain=[7, 3], draw=[0, 10, 20])


def test_draws_keep_the_labels_of_the_trace_and_the_shape_of_the_outcomes(sharp):
    model, draws = sharp
    found = pp.mixture(draws, model).to_arviz(np.zeros((2, 3)), random_seed=0)
    y = found.posterior_predictive["y"]
    assert y.dims == ("chain", "draw", "y_dim_0", "y_dim_1")
    assert found.observed_data["y"].dims == y.dims[2:]
    assert found.posterior_predictive.attrs["paired_with_posterior"]
    noise = y.sel(chain=[7, 3], draw=[0, 10, 20]).values - draws["mu"].values[..., None]
    assert abs(noise).max() < 1e-5 and len(np.unique(noise)) == noise.size


def test_weighted_draws_are_resampled(sharp):
    mix = pp.mixture(sharp[1], sharp[0], weights=[0, 3, 0, 0, 0, 1])
    found = mix.to_arviz(draws=4000, random_seed=0).posterior_predictive
    values, counts = np.unique(found["y"][0, :, 0].round(), return_counts=True)
    assert values.tolist() == [2, 10] and abs(counts[0] - 3000) < 100
    assert not mix.to_arviz().posterior_predictive.attrs["paired_with_posterior"]


def test_replicates_share_an_unseen_effect_and_not_their_noise(grouped):
    truth = pp.truth({"b": 0.0, "tau": 2.0, "effect": [0, 0]}, grouped.model)
    new = truth.at({"x": [0, 0, 0], "g": [0, 1, 2]}, coords={"school": ["a", "c", "d"]})
    y = new.to_arviz(np.zeros((2, 3)), draws=40_000, random_seed=0).predictions["y"]
    expected = 0.49 * np.eye(6) + np.tile(np.diag([0, 4, 4]), (2, 2))
    assert_allclose(np.cov(y.values.reshape(-1, 6).T), expected, atol=0.12)


def test_outcomes_are_matched_by_label_and_counts_stay_whole():
    with pm.Model(coords={"shop": list("ab"), "item": list("uvw")}):
        p = pm.Dirichlet("p", np.ones((2, 3)), dims=("shop", "item"))
        pm.Multinomial("y", 4, p, observed=[[4, 0, 0]] * 2, dims=("shop", "item"))
        truth = pp.truth({"p": np.eye(3)[:2]})
    observed = xr.DataArray([[0.0, 0], [4, 0], [0, 4]], {"item": list("wvu"), "shop": list("ba")})
    found = truth.to_arviz(observed, draws=2)
    y, kept = found.posterior_predictive["y"], found.observed_data["y"]
    assert y.dtype == kept.dtype == np.int64 and y.dims[2:] == observed.dims
    assert_array_equal(kept.reindex_like(observed), observed)
    assert (y == kept).all()
    with pytest.raises(pp.PredictiveError, match="some row twice"):
        truth.to_arviz(observed.isel(shop=[0, 0]))
    with pytest.raises(pp.PredictiveError, match="at least 1"):
        truth.to_arviz(draws=0)


@pytest.mark.filterwarnings("ignore:This plot always uses the `observed_data` group")
def test_arviz_plots_take_the_result_as_it_is(grouped):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 30))
    new = pp.plugin(grouped.draws, grouped.model, point="mean").at({"x": x, "g": np.zeros(30)})
    held_out = new.to_arviz(y, draws=60, random_seed=0)
    assert "posterior_predictive" not in held_out
    if OLD_ARVIZ:
        ax = az.plot_ppc(new.to_arviz(y, draws=20, predictions=False))
        assert len(ax.lines) > 20
        assert az.plot_hdi(x, held_out.predictions["y"], smooth=False).collections
    else:
        az.plot_ppc_dist(held_out, group="predictions", num_samples=5, backend="matplotlib")
        drawn = az.plot_ppc_interval(held_out, group="predictions", backend="matplotlib")
        assert_allclose(drawn.viz["observed_markers"]["y"].item().get_offsets()[:, 1], y)
    plt.close("all")

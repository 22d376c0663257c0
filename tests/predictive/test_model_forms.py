"""Model forms on which a hand-written predictive goes wrong without an error."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from scipy import stats

import pymc_predictive as pp
from tests.helpers import as_trace, log_mean_exp, posterior, pymc_by_draw, pymc_mixture_logp

X = np.array([1.0, 2.0, 4.0, 9.0, 3.0, 5.0])
Y = np.array([0.5, 1.0, 3.0, 8.0, 2.0, 4.5])
B = np.array([0.8, 1.0, 1.3])
DRAWS = posterior(b=B)


def regression(mean, **kwargs):
    with pm.Model() as model:
        pm.Normal(
            "y", mean(pm.Normal("b"), pm.Data("x", X)), 1, observed=pm.Data("y_data", Y), **kwargs
        )
    return model


def expected_logp(y, x):
    return log_mean_exp(stats.norm.logpdf(y, B[:, None] * np.asarray(x)))


@pytest.mark.parametrize(
    "feature",
    [
        lambda x, t: x - t.mean(),
        lambda x, t: (x - t.mean()) / t.std(),
        lambda x, t: x / t.var(ddof=1),
        lambda x, t: (x - t.min()) / (t.max() - t.min()),
        lambda x, t: x / t.sum() + x.shape[0],
        lambda x, t: x - t.sum() / t.shape[0],
        lambda x, t: x / (t @ t) ** 0.5,
    ],
)
@pytest.mark.parametrize("new", [[10.0], X[::-1] + 7, np.arange(9.0)])
def test_statistics_keep_their_training_values(feature, new):
    mix = pp.mixture(DRAWS, regression(lambda b, x: b * feature(x, x)))
    np.testing.assert_allclose(mix.at({"x": new}).mean(), B.mean() * feature(np.array(new), X))


def test_statistics_by_column_are_frozen_and_by_row_are_not():
    training, new = np.column_stack([X, Y]), np.array([[1.0, 3.0]])
    with pm.Model() as model:
        x = pm.Data("x", training)
        mu = pm.Normal("b") * (x - x.mean(0) + x / x.sum(1, keepdims=True))
        pm.Normal("y", mu, 1, observed=training)
    found = pp.truth({"b": 1}, model).at({"x": new}).mean()
    np.testing.assert_allclose(found, new - training.mean(0) + [0.25, 0.75])


def test_a_statistic_of_the_outcome_is_frozen_and_dummy_outcomes_are_harmless():
    with pm.Model() as model:
        x, y = pm.Data("x", X), pm.Data("y_data", Y)
        pm.Normal("y", y.mean() + pm.Normal("b", 0, y.std() / x.std()) * x, 1, observed=y)
    new = pp.truth({"b": 1}, model).at({"x": [1.0], "y_data": [0.0]})
    np.testing.assert_allclose(new.mean(), Y.mean() + 1)


def row_latent(b, x):
    return b * x + pm.Normal("z", shape=x.shape)


def latent_gp(b, x):
    return b + pm.gp.Latent(cov_func=pm.gp.cov.ExpQuad(1, 1.0)).prior(
        "z", x[:, None], reparameterize=True
    )


REFUSED_AT_NEW_ROWS = {
    "constant covariate": (lambda b, x: b * x + Y, "constant"),
    "row latent": (row_latent, "'z' has one value for each training row"),
    "row latent in a loop": (lambda b, x: pt.cumsum(row_latent(b, x)), "'z' has one value"),
    "latent above data": (lambda b, x: pm.Normal("z", b * x), "prior of 'z' reads 'x'"),
    "latent GP": (latent_gp, "'z_rotated_'"),
    "reduction with a parameter": (
        lambda b, x: b * x - pt.exp(b * x).mean(),
        "reduces over the rows",
    ),
    "first row": (lambda b, x: b * (x - x[0]), "particular rows"),
    "rank": (lambda b, x: b * (x[:, None] > x).mean(1), "against each other"),
    "QR": (lambda b, x: b * pt.linalg.qr(x[:, None], mode="economic")[0][:, 0], "against each"),
    "second container": (lambda b, x: b * x * pm.Data("w", Y), "not for 'w'"),
}


@pytest.mark.parametrize("new", [X + 1, X[:3]])
@pytest.mark.parametrize("name", REFUSED_AT_NEW_ROWS)
def test_what_belongs_to_the_training_rows_is_never_reused(name, new):
    mean, message = REFUSED_AT_NEW_ROWS[name]
    model = regression(mean)
    z = np.random.default_rng(0).normal(size=(3, 6))
    draws = posterior(b=B, z=z, z_rotated_=z)
    mix = pp.mixture(draws, model)
    np.testing.assert_allclose(mix.logp(Y), pymc_mixture_logp(model, draws), atol=1e-6)
    np.testing.assert_array_equal(mix.at({"x": X}).logp(Y), mix.logp(Y))
    with pytest.raises(pp.PredictiveError, match=message):
        mix.at({"x": new})


def test_row_numbers_do_not_pass_for_group_labels():
    with pm.Model(coords={"row": range(6)}) as model:
        mu = pm.Data("x", X, dims="row") + pm.Normal("z", dims="row")
        pm.Normal("y", mu, 1, observed=Y, dims="row")
    with pytest.raises(pp.PredictiveError, match="each training row"):
        pp.truth({"z": Y}, model).at({"x": [7.0, 8.0]}, coords={"row": range(2)})


def test_marginal_gp_is_refused_at_new_rows():
    with pm.Model() as model:
        gp = pm.gp.Marginal(cov_func=pm.gp.cov.ExpQuad(1, pm.HalfNormal("b")))
        gp.marginal_likelihood("y", pm.Data("x", X[:, None]), Y, sigma=0.5)
    mix = pp.mixture(DRAWS, model)
    np.testing.assert_allclose(mix.logp(Y), pymc_mixture_logp(model, DRAWS), atol=1e-6)
    with pytest.raises(pp.PredictiveError, match="one multivariate observation"):
        mix.at({"x": X[:, None] + 1})


def test_hsgp_keeps_its_centre_and_boundary():
    with pm.Model() as model:
        gp = pm.gp.HSGP(m=[6], c=2.0, cov_func=pm.gp.cov.Matern52(1, pm.HalfNormal("b")))
        f = gp.prior("f", pm.Data("x", X[:, None]))
        pm.Normal("y", f, 1, observed=Y)
    draws = posterior(b=B, f_hsgp_coeffs=np.random.default_rng(0).normal(size=(3, 6)))
    expected = pymc_by_draw(model, draws, f).mean(0)
    np.testing.assert_allclose(
        pp.mixture(draws, model).at({"x": X[:2, None]}).mean(), expected[:2], atol=1e-6
    )


def test_unrelated_and_unknown_containers_are_refused_by_name():
    model = regression(lambda b, x: b * x)
    pm.Data("unused", X, model=model)
    mix = pp.mixture(DRAWS, model)
    for name in ("unused", "typo", "y_data"):
        with pytest.raises(pp.PredictiveError, match=name):
            mix.at({name: X})


def test_a_predictive_is_a_snapshot():
    constant, shared = X.copy(), pytensor.shared(X.copy(), name="bare")
    model = regression(lambda b, x: b * (x + pt.as_tensor(constant) + shared))
    draws = DRAWS.copy(deep=True)
    mix = pp.mixture(draws, model)
    pm.set_data({"x": 0 * X}, model=model)
    shared.set_value(0 * X)
    constant[:] = draws["b"].values[:] = 0
    np.testing.assert_allclose(mix.logp(Y), expected_logp(Y, 3 * X))


def test_data_set_after_sampling_is_new_data():
    model = regression(lambda b, x: b * (x - x.mean()))
    trace = as_trace(posterior=DRAWS, constant_data=xr.Dataset({"x": ("x_dim_0", X)}))
    pm.set_data({"x": [10.0], "y_data": [0.0]}, model=model)
    for build in (pp.mixture, pp.extended_plugin):
        np.testing.assert_allclose(build(trace, model).mean(), B.mean() * (10 - X.mean()))


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning", "ignore:invalid value")
@pytest.mark.parametrize("likelihood", ["Normal", "Weibull", "MvNormal"])
def test_imputed_outcomes_are_predicted_at_every_row(likelihood):
    def build(observed):
        with pm.Model() as model:
            mu = pm.Normal("b") * pm.Data("x", X)
            if likelihood == "MvNormal":
                pm.MvNormal(
                    "y", pt.stack([mu, mu], 1), np.eye(2), observed=np.column_stack([observed, Y])
                )
            else:
                getattr(pm, likelihood)("y", mu, 2.0, observed=observed)
        return pp.mixture(DRAWS, model)

    holed, whole = build(np.where(X == 4, np.nan, Y)), build(Y)
    xr.testing.assert_allclose(holed.mean(), whole.mean())
    xr.testing.assert_allclose(holed.at({"x": [1.0, 7]}).var(), whole.at({"x": [1.0, 7]}).var())


def test_minibatches_stand_for_all_their_rows():
    with pm.Model() as model:
        x, y = pm.Minibatch(pm.Data("x", X), Y, batch_size=2)
        pm.Normal("y", pm.Normal("b") * x, 1, observed=y, total_size=6)
    mix = pp.mixture(DRAWS, model)
    np.testing.assert_allclose(mix.logp(Y), expected_logp(Y, X))
    np.testing.assert_allclose(mix.at({"x": [3.0]}).logp(1), expected_logp(1, [3]))


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: pm.Data("u_data", x)])
def test_an_observed_variable_feeds_another_with_its_data(wrap):
    with pm.Model() as model:
        u = pm.Normal("u", pm.Normal("m"), 1, observed=wrap(X))
        pm.Normal("y", pm.Normal("b") * u, 1, observed=Y)
    with pytest.raises(pp.PredictiveError, match="several observed"):
        pp.mixture(DRAWS, model)
    mix = pp.mixture(DRAWS, model, var_name="y")
    np.testing.assert_allclose(mix.logp(Y), expected_logp(Y, X))
    np.testing.assert_allclose(mix.at({"u": [3.0]}).logp(1), expected_logp(1, [3]))


def test_potentials_on_the_prior_pass_and_those_on_the_likelihood_do_not():
    model = regression(lambda b, x: b * x)
    pm.Potential("prior", -(model["b"] ** 2), model=model)
    np.testing.assert_allclose(pp.mixture(DRAWS, model).logp(Y), expected_logp(Y, X))
    assert "Potentials taken as priors: 1" in repr(pp.extended_plugin(DRAWS, model))
    for values in ("y_data", None):
        model = regression(lambda b, x: b * x)
        pm.Potential("extra", -((model["b"] - (model[values] if values else Y)) ** 2), model=model)
        with pytest.raises(pp.PredictiveError, match="Potential 'extra'"):
            pp.mixture(DRAWS, model)
    with pm.Model() as only, pytest.raises(pp.PredictiveError, match="no observed variable"):
        pm.Potential("likelihood", -(pm.Normal("b") ** 2))
        pp.mixture(DRAWS, only)


def test_nested_models():
    with pm.Model() as model, pm.Model("part") as part:
        pm.Normal("y", pm.Normal("b") * pm.Data("x", X), 1, observed=Y)
    for given in (model, part):
        mix = pp.mixture(DRAWS.rename(b="part::b"), given, var_name="y")
        np.testing.assert_allclose(mix.at({"x": [3.0]}).logp(1), expected_logp(1, [3]))


def test_observe_and_do():
    with pm.Model() as model:
        pm.Deterministic(
            "twice", 2 * pm.Normal("y", pm.Normal("b") * pm.Data("x", X), pm.HalfNormal("s"))
        )
    fixed = pm.do(pm.observe(model, {"y": Y}), {"s": 1.0})
    mix = pp.mixture(posterior(b=B, s=[5.0, 6, 7]), fixed)
    np.testing.assert_allclose(mix.logp(Y), expected_logp(Y, X))
    with pytest.raises(pp.PredictiveError, match="not a distribution"):
        pp.mixture(posterior(b=B, s=B), pm.observe(model, {"twice": Y}))


def test_a_stray_random_variable_is_refused():
    with pytest.raises(pp.PredictiveError, match="not part of the model"):
        pp.mixture(DRAWS, regression(lambda b, x: b * x + pm.Normal.dist()))


def test_a_factor_that_is_not_triangular_is_refused():
    with pm.Model() as model, pytest.raises(pp.PredictiveError, match="lower triangular"):
        pm.MvNormal(
            "y", 0, chol=pm.HalfNormal("b") * np.array([[1.0, 0.5], [0.2, 1]]), observed=np.zeros(2)
        )
        pp.mixture(DRAWS, model)


@pytest.mark.parametrize("likelihood", ["Normal", "Laplace"])
@pytest.mark.parametrize("order", [("row", "part"), ("part", "row")])
def test_named_dims(order, likelihood):
    observed = xr.DataArray(np.column_stack([Y, -Y]), dims=("row", "part")).transpose(*order)
    with pm.Model(coords={"row": range(6), "part": ["p", "q"], "group": ["a", "b"]}) as model:
        x, g = pmd.Data("x", X, dims="row"), pmd.Data("g", [0, 1] * 3, dims="row")
        mu = pmd.Normal("b", dims="part") * x + pmd.Normal("a", dims="group")[g]
        getattr(pmd, likelihood)(
            "y", mu, 1, observed=pmd.Data("y_data", observed.values, dims=order), dims=order
        )
    truth = pp.truth({"b": [1, -2], "a": [0, 10]}, model)
    assert truth.mean().dims == order
    mean = xr.DataArray(np.outer(X, [1, -2]) + [[0], [10]] * 3, dims=("row", "part")).transpose(
        *order
    )
    oracle = stats.norm if likelihood == "Normal" else stats.laplace
    np.testing.assert_allclose(truth.logp(observed.values), oracle.logpdf(observed, mean))
    new = truth.at({"x": [1.0], "g": [0]}, coords={"group": ["new"]})
    np.testing.assert_allclose(new.var(), 1 + oracle.var(), rtol=0.01)


def test_single_precision_and_small_integer_literals():
    with pytensor.config.change_flags(floatX="float32"), pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * pm.Data("x", X), 100, observed=Y)
    ext = pp.extended_plugin(posterior(b=B.astype("float32")), model).at({"x": [0.1]})
    np.testing.assert_allclose(ext.var(), 1e4 + 0.01 * B.var())
    assert ext.var().dtype == np.float64


def test_an_integer_container_takes_fractions_where_it_is_no_index():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("b") * pm.Data("age", [20, 30]), 1, observed=[0, 0])
    np.testing.assert_allclose(
        pp.truth({"b": 1}, model).at({"age": [2.5, 2**40]}).mean(), [2.5, 2**40]
    )


@pytest.mark.parametrize("labels", [[2, 1, 0], [7, 8, 9]])
def test_new_labels_alone_do_not_make_new_rows(labels):
    with pm.Model(coords={"t": range(3)}) as model:
        pm.Normal("y", pm.Normal("z", dims="t"), 1, observed=B, dims="t")
    with pytest.raises(pp.PredictiveError, match="'z' has one value for each training row"):
        pp.truth({"z": B}, model).at(coords={"t": labels})


def test_labelled_containers_are_paired_by_label():
    with pm.Model() as model:
        mu = pm.Normal("b") * pm.Data("x", X, dims="row") + pm.Data("z", X, dims="row")
        pm.Normal("y", mu, 1, observed=Y, dims="row")
    truth, x = pp.truth({"b": 1}, model), xr.DataArray([1.0, 2.0], {"row": ["u", "v"]})
    assert truth.at({"x": x, "z": 10 * x[::-1]}).mean().to_series().to_dict() == {"u": 11, "v": 22}
    with pytest.raises(pp.PredictiveError, match="labels"):
        truth.at({"x": x, "z": x.assign_coords(row=["u", "w"])})


def test_a_panel_takes_new_times_for_the_same_units():
    with pm.Model() as model:
        mu = pm.Normal("b", shape=6)[:, None] * pm.Data("x", np.ones((6, 3)))
        pm.Normal("y", mu, 1, observed=np.ones((6, 3)))
    np.testing.assert_allclose(
        pp.truth({"b": X}, model).at({"x": np.ones((6, 1))}).mean(), X[:, None]
    )


def test_a_logarithm_of_zero_is_an_edge_and_of_less_an_error():
    with pm.Model() as model:
        pm.Poisson("y", pt.exp(pm.Normal("b") + pt.log(pm.Data("x", X))), observed=X.astype(int))
    mix = pp.mixture(DRAWS, model)
    np.testing.assert_allclose(mix.at({"x": [0.0, 0.0]}).logp([0, 1]), [0, -np.inf], atol=1e-15)
    for ask in (lambda p: p.logp(0), lambda p: p.mean(), lambda p: p.draw(1), lambda p: p.cdf(1)):
        with pytest.raises(pp.PredictiveError, match="undefined"):
            ask(mix.at({"x": [-1.0]}))


def test_only_latents_can_be_set_at_a_point():
    model = regression(lambda b, x: pm.Deterministic("twice", 2 * b) * x)
    np.testing.assert_allclose(pp.truth({"b": 1, "twice": 2}, model).mean(), 2 * X)
    for extra in ({"twice": 3}, {"x": Y}):
        with pytest.raises(pp.PredictiveError, match="not a latent"):
            pp.truth({"b": 1} | extra, model)


def test_lost_training_rows_are_noticed():
    model = regression(lambda b, x: b * (x - x.mean()))
    pm.set_data({"x": [10.0]}, model=model)
    with pytest.raises(pp.PredictiveError, match="changed since"):
        pp.mixture(DRAWS, model)
    with pm.Model() as rebuilt, pytest.raises(pp.PredictiveError, match="other values of 'y'"):
        pm.Normal("y", pm.Normal("z", shape=6), 1, observed=X)
        fitted = xr.Dataset({"y": ("y_dim_0", Y)})
        pp.mixture(as_trace(posterior=posterior(z=[Y]), observed_data=fitted), rebuilt)

"""Every family and kind of term gives Bambi's own answers on new data."""

import inspect

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_predictive as pp
from tests.bambi.cases import bambi_logp, bambi_parameter, draws_for, flat, frame
from tests.helpers import log_mean_exp, pymc_mixture_logp

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
TRAINING, NEW = frame(), frame(15, seed=1)
SOFTPLUS = bmb.Link("softplus", np.log, lambda x: np.logaddexp(0, x), pt.softplus)
LOGISTIC = bmb.Family("logistic", bmb.Likelihood("Logistic", ["mu", "s"], "mu"), "identity")
NEEDS_DROP_FIRST = pytest.mark.skipif(
    "drop_first" not in inspect.signature(pm.gp.HSGP).parameters,
    reason="Bambi builds its HSGP terms with an argument that this PyMC has removed",
)

CASES = [
    ("y", "y ~ 1", {}),
    ("y", "y ~ x * colour + scale(z) + bs(x, df=4) + poly(z, 2) + C(h)", {}),
    ("y", "y ~ 0 + size + S(colour) + B(answer) + log(x) + x:z + I(z > 0)", {}),
    pytest.param("y", "y ~ z + hsgp(x, z, m=3, c=1.5)", {}, marks=NEEDS_DROP_FIRST),
    ("y", bmb.Formula("y ~ x", "sigma ~ z + colour"), {"family": "t"}),
    ("y", "y ~ x", {"priors": {"sigma": 2, "x": bmb.Prior("HalfNormal", sigma=1)}}),
    ("y", "y ~ x", {"family": LOGISTIC, "priors": {"s": bmb.Prior("HalfNormal", sigma=1)}}),
    ("count", "count ~ x + offset(log(exposure))", {"family": "poisson"}),
    ("count", "count ~ x", {"family": "poisson", "link": {"mu": SOFTPLUS}}),
    ("count", "count ~ x", {"family": "negativebinomial"}),
    ("count", bmb.Formula("count ~ x", "psi ~ z"), {"family": "zero_inflated_poisson"}),
    ("count", "count ~ x", {"family": "hurdle_poisson"}),
    ("count", "p(count, n) ~ x", {"family": "binomial", "link": "probit"}),
    ("count", "p(count, 20) ~ x", {"family": "binomial", "link": "cloglog"}),
    ("count", "p(count, n) ~ x", {"family": "beta_binomial"}),
    ("amount", "amount ~ x", {"family": "hurdle_gamma"}),
    ("positive", "positive ~ x", {"family": "gamma"}),
    ("positive", "positive ~ x", {"family": "wald"}),
    ("positive", "positive ~ x", {"family": "weibull"}),
    ("share", "share ~ x", {"family": "beta"}),
]


@pytest.mark.parametrize(("outcome", "formula", "options"), CASES)
def test_log_density_at_new_rows(outcome, formula, options):
    model = bmb.Model(formula, TRAINING, **options)
    idata = draws_for(model)
    found = pp.mixture(idata, model).at(NEW.drop(columns=outcome)).logp(NEW[outcome])
    assert found.dims == ("__obs__",)
    np.testing.assert_allclose(found, bambi_logp(model, idata, NEW), rtol=1e-9)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + (x|g) + (1|h)", {}),
        ("y ~ (colour|g) + (1|g:h) + (0 + poly(z, 2)|C(h))", {}),
        (bmb.Formula("y ~ x + (1|g)", "sigma ~ z + (z|g)"), {}),
        ("colour ~ x + size + (z|g)", {"family": "categorical"}),
        ("size ~ x + (1|g)", {"family": "cumulative", "link": "probit"}),
        ("size ~ 1", {"family": "cumulative", "link": "cloglog"}),
        ("size ~ x", {"family": "sratio"}),
        ("answer ~ x", {"family": "bernoulli"}),
        ("answer['yes'] ~ x", {"family": "bernoulli"}),
        ("constrained(positive, 0) ~ x", {}),
    ],
)
def test_log_density_of_the_model_that_bambi_samples(formula, options):
    model = bmb.Model(formula, TRAINING, noncentered=False, center_predictors=False, **options)
    idata, inner = draws_for(model), model.backend.model
    (rv,) = inner.observed_RVs
    y = inner.rvs_to_values[rv].eval()
    draws = idata["posterior"].to_dataset() if pm.__version__ >= "6" else idata["posterior"]
    draws = draws.transpose("chain", "draw", *(d for d in draws.dims if "__factor" in d), ...)
    expected = pymc_mixture_logp(inner, draws, name=rv.name)
    mix, rows = pp.mixture(idata, model), np.array([7, 3, 41])
    # On PyMC 5, literals such as the probit link's root of 2 have single precision.
    np.testing.assert_allclose(mix.logp(y), expected, rtol=1e-7)
    np.testing.assert_allclose(mix.at(TRAINING.iloc[rows]).logp(y[rows]), expected[rows], rtol=1e-7)


def test_hsgp_basis_is_that_of_pymc():
    term, weights = "hsgp(x, z, m=m, L=4, scale=False)", np.arange(6.0)
    model = bmb.Model(f"y ~ 0 + {term}", TRAINING, extra_namespace={"m": [2, 3]})
    gp = pm.gp.HSGP(m=[2, 3], L=[4, 4], cov_func=pm.gp.cov.ExpQuad(2, ls=1))
    # The first call fixes the centre.
    _, new = (gp.prior_linearized(d[["x", "z"]].to_numpy())[0].eval() for d in (TRAINING, NEW))
    truth = pp.truth({f"{term}_weights": weights, "sigma": 1.0}, model)
    np.testing.assert_allclose(truth.at(NEW).mean(), new @ weights)


def test_levels_are_coded_as_documented():
    for response, success in [("answer", "no"), ("answer['yes']", "yes")]:
        model = bmb.Model(f"{response} ~ 1", TRAINING[:7], family="bernoulli")
        fitted = pp.plugin(draws_for(model), model, point="mle").at(NEW)
        share = np.mean(TRAINING["answer"][:7] == success)
        np.testing.assert_allclose(np.exp(fitted.logp(1)), share, rtol=1e-5)

    model = bmb.Model("colour ~ x", TRAINING, family="categorical")
    idata = draws_for(model)
    p = model.predict(idata, data=NEW, inplace=False)["posterior"]["p"].mean(["chain", "draw"])
    codes = pd.Categorical(NEW["colour"], sorted(set(TRAINING["colour"]))).codes
    expected = p.sel(colour_dim=NEW["colour"].to_xarray().rename(index="__obs__"))
    np.testing.assert_allclose(np.exp(pp.mixture(idata, model).at(NEW).logp(codes)), expected)


@pytest.mark.parametrize("response", ["censored(positive, status)", "truncated(positive, 0)"])
def test_censored_and_truncated_responses_predict_the_underlying_outcome(response):
    model = bmb.Model(f"{response} ~ x", TRAINING)
    idata = draws_for(model)
    law = stats.norm(bambi_parameter(model, idata, NEW, "mu"), flat(idata, "sigma").values[:, None])
    new = pp.mixture(idata, model).at(NEW[["x"]])
    np.testing.assert_allclose(new.logccdf(NEW["y"]), log_mean_exp(law.logsf(NEW["y"])))
    with pytest.raises(pp.PredictiveError, match="before censoring"):
        pp.plugin(idata, model, point="mle")


def test_ordinal_probabilities_keep_their_tails():
    model = bmb.Model("size ~ x", TRAINING, family="cumulative", link="probit")
    truth = pp.truth({"x": 1.0, "threshold": [0.0, 1.0, 2.0]}, model).at({"x": [-20.0, 21.0]})
    expected = np.log(special.ndtr(-20) - special.ndtr(-21))
    np.testing.assert_allclose(truth.logp(1), expected)


def test_extended_plugin_and_plugins_at_new_rows():
    model = bmb.Model("y ~ scale(x) + colour", TRAINING)
    idata = draws_for(model, draws=40)
    mu, sigma = bambi_parameter(model, idata, NEW, "mu"), flat(idata, "sigma").values
    ext = pp.extended_plugin(idata, model).at(NEW)
    np.testing.assert_allclose(ext.mean(), mu.mean(0))
    np.testing.assert_allclose(ext.var(), mu.var(0) + np.mean(sigma**2))
    np.testing.assert_allclose(pp.plugin(idata, model).at(NEW).mean(), mu.mean(0), rtol=1e-4)
    np.testing.assert_allclose(pp.plugin(idata, model, point="mean").at(NEW).std(), sigma.mean())
    loss = pp.kl(pp.mixture(idata, model), pp.extended_plugin(idata, model))["kl"]
    np.testing.assert_allclose(pp.projection(idata, model)["loss"], loss, rtol=1e-3)


def test_maximum_likelihood_is_least_squares():
    model = bmb.Model("y ~ x", TRAINING)
    found = pp.plugin(draws_for(model), model, point="mle").at(NEW).mean()
    line = np.polyfit(TRAINING["x"], TRAINING["y"], 1)
    np.testing.assert_allclose(found, np.polyval(line, NEW["x"]), atol=1e-5)


def test_a_real_fit_with_aliases():
    training = TRAINING.assign(x=TRAINING["x"] + 10)
    model = bmb.Model("y ~ x + colour + (1|g)", training)
    model.set_alias({"y": "out", "Intercept": "a", "colour": "c", "1|g": "u", "sigma": "s"})
    model.build()
    # Metropolis needs no gradient, and the draws need not be good ones.
    step = pm.Metropolis(model=model.backend.model)
    idata = model.fit(
        5,
        5,
        chains=1,
        step=step,
        random_seed=1,
        progressbar=False,
        compute_convergence_checks=False,
    )
    new = NEW.assign(x=NEW["x"] + 10)
    post = {name: flat(idata, name) for name in ("a", "x", "c", "u", "s")}
    colour = post["c"].reindex(c_dim=new["colour"].tolist(), fill_value=0).values
    group = post["u"].sel(u__factor_dim=new["g"].tolist()).values
    mu = post["a"].values[:, None] + np.outer(post["x"], new["x"]) + colour + group
    expected = log_mean_exp(stats.norm.logpdf(new["y"], mu, post["s"].values[:, None]))
    np.testing.assert_allclose(pp.mixture(idata, model).at(new).logp(new["y"]), expected)

    with pytest.raises(pp.PredictiveError, match=r"pp.mixture\(idata, bambi_model\)"):
        pp.mixture(idata, model.backend.model)
    with model.backend.model:
        with pytest.raises(pp.PredictiveError, match="wrong means"):
            pp.extended_plugin(idata)
        np.testing.assert_allclose(pp.mixture(idata, model).at(new).logp(new["y"]), expected)
    with pytest.raises(pp.PredictiveError, match="other values of 'out'"):
        other = bmb.Model("out ~ x + colour + (1|g)", new.rename(columns={"y": "out"}))
        pp.mixture(idata, other)

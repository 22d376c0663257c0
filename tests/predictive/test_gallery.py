"""Ten models written as in PyMC's example gallery, each checked against PyMC's own densities."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions.shape_utils import change_dist_size
from scipy import stats
from scipy.interpolate import BSpline
from scipy.special import expit

import pymc_predictive as pp
from tests.helpers import log_mean_exp, posterior, pymc_by_draw

DRAWS, ROWS = 4, 30


@dataclass
class Case:
    """A model, its latents' rough values, and what to ask of it."""

    model: pm.Model
    centres: dict
    new: dict
    outcomes: np.ndarray
    name: str = "y"
    exponential: bool = True
    draws: object = field(init=False)

    def __post_init__(self):
        rng = np.random.default_rng(0)
        # Scaling a whole variable keeps it positive, ordered or summing to zero.
        values = {
            name: np.multiply.outer(rng.lognormal(0, 0.15, DRAWS), centre)
            for name, centre in self.centres.items()
        }
        if "w" in values:
            values["w"] = rng.dirichlet(50 * self.centres["w"], DRAWS)
        self.draws = posterior(self.model, chains=2, **values)

    def pymc(self, function, draws=None):
        """``function(outcome)`` at the new rows, evaluated draw by draw in PyTensor."""
        rv = self.model[self.name]
        resized = change_dist_size(rv, (len(self.outcomes),))
        data = {self.model[k]: np.asarray(x, self.model[k].dtype) for k, x in self.new.items()}
        training = {container: container.get_value() for container in data}
        try:
            for container, x in data.items():
                container.set_value(x)
            return pymc_by_draw(
                self.model, self.draws if draws is None else draws, resized, function
            )
        finally:
            for container, x in training.items():
                container.set_value(x)

    def logp(self, draws=None):
        return log_mean_exp(self.pymc(lambda rv: pm.logp(rv, np.array(self.outcomes)), draws))

    def build(self, constructor, **options):
        return constructor(self.draws, self.model, var_name=self.name, **options)


def radon(rng):
    counties = ["AITKIN", "ANOKA", "BECKER", "BELTRAMI", "BENTON"]
    with pm.Model(coords={"county": counties, "param": ["alpha", "beta"]}) as model:
        floor = pm.Data("floor", rng.integers(0, 2, ROWS), dims="obs_id")
        county = pm.Data("county_idx", np.arange(ROWS) % 5, dims="obs_id")
        uranium = pm.Data("uranium", np.linspace(-0.8, 0.5, 5), dims="county")
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2.0, sd_dist=pm.Exponential.dist(0.5))
        gamma = pm.Normal("gamma", 0.0, 5.0, shape=2)
        mu_beta = pm.Normal("mu_beta", 0.0, 1.0)
        z = pm.Normal("z", 0.0, 1.0, dims=("param", "county"))
        effects = pm.Deterministic("effects", pt.dot(chol, z).T, dims=("county", "param"))
        alpha = gamma[0] + gamma[1] * uranium + effects[:, 0]
        theta = alpha[county] + (mu_beta + effects[county, 1]) * floor
        sigma = pm.Exponential("sigma", 1.0)
        pm.Normal("y", theta, sigma=sigma, observed=rng.normal(1, 1, ROWS), dims="obs_id")
    centres = {"chol": [0.4, -0.1, 0.3], "gamma": [1.5, 0.7], "mu_beta": -0.6, "sigma": 0.7}
    new = {"floor": [0, 1, 1], "county_idx": [4, 0, 2]}
    return Case(model, centres | {"z": rng.normal(size=(2, 5))}, new, [1.0, 0.2, 2.0])


def rugby(rng):
    teams = ["Wales", "France", "Ireland", "Scotland", "Italy", "England"]
    with pm.Model(coords={"team": teams}) as model:
        home_team = pm.Data("home_team", np.arange(ROWS) % 6, dims="match")
        away_team = pm.Data(
            "away_team", (np.arange(ROWS) // 6 + np.arange(ROWS) + 1) % 6, dims="match"
        )
        home = pm.Normal("home", mu=0, sigma=1)
        sd_att, sd_def = pm.HalfNormal("sd_att", sigma=2), pm.HalfNormal("sd_def", sigma=2)
        intercept = pm.Normal("intercept", mu=3, sigma=1)
        atts_star = pm.Normal("atts_star", mu=0, sigma=sd_att, dims="team")
        defs_star = pm.Normal("defs_star", mu=0, sigma=sd_def, dims="team")
        atts = pm.Deterministic("atts", atts_star - pt.mean(atts_star), dims="team")
        defs = pm.Deterministic("defs", defs_star - pt.mean(defs_star), dims="team")
        home_theta = pt.exp(intercept + home + atts[home_team] + defs[away_team])
        away_theta = pt.exp(intercept + atts[away_team] + defs[home_team])
        pm.Poisson("home_points", mu=home_theta, observed=rng.poisson(22, ROWS), dims="match")
        pm.Poisson("away_points", mu=away_theta, observed=rng.poisson(18, ROWS), dims="match")
    centres = {"home": 0.2, "intercept": 2.9, "sd_att": 0.3, "sd_def": 0.3}
    centres |= {"atts_star": rng.normal(0, 0.3, 6), "defs_star": rng.normal(0, 0.3, 6)}
    new = {"home_team": [5, 0, 3], "away_team": [4, 1, 2]}
    return Case(model, centres, new, [40, 19, 0], name="home_points")


def survival(rng):
    with pm.Model(coords={"predictor": ["age", "treated"]}) as model:
        X = pm.Data("X", rng.normal(size=(ROWS, 2)), dims=("obs", "predictor"))
        follow_up = pm.Data("follow_up", np.full(ROWS, 12.0), dims="obs")
        beta = pm.Normal("beta", 0, 1, dims="predictor")
        mu, s = pm.Normal("mu", 2, 1), pm.HalfNormal("s", 5)
        scale = pm.Deterministic("scale", pt.exp((mu + pm.math.dot(X, beta)) / s), dims="obs")
        times = np.minimum(8 * rng.weibull(1.5, ROWS), 12)
        latent = pm.Weibull.dist(alpha=s, beta=scale)
        pm.Censored("y", latent, lower=None, upper=follow_up, observed=times, dims="obs")
    new = {"X": rng.normal(size=(3, 2)), "follow_up": [6.0, 12.0, 24.0]}
    centres = {"beta": [0.4, -0.6], "mu": 3.0, "s": 1.5}
    return Case(model, centres, new, [6.0, 3.5, 20.0], exponential=False)


def ordinal(rng):
    with pm.Model() as model:
        salary = pm.Data("salary", rng.normal(size=ROWS))
        satisfaction = pm.Data("satisfaction", rng.integers(0, 3, ROWS))
        ordered = pm.distributions.transforms.ordered
        cutpoints = pm.Normal("cutpoints", np.arange(4), 1, transform=ordered, size=4)
        beta = pm.Normal("beta", 0, 1, size=2)
        mu = pm.Deterministic("mu", beta[0] * salary + beta[1] * satisfaction)
        ratings = rng.integers(0, 5, ROWS)
        pm.OrderedLogistic("y", cutpoints=cutpoints, eta=mu, observed=ratings, shape=mu.shape)
    centres = {"cutpoints": [-1.0, 0.2, 1.0, 2.5], "beta": [0.8, 0.4]}
    return Case(model, centres, {"salary": [-2, 0.1, 3], "satisfaction": [0, 2, 1]}, [0, 2, 4])


def spline(rng):
    def basis(year):
        return BSpline.design_matrix(
            year, np.r_[[0] * 3, np.linspace(0, 1, 5), [1] * 3], 3
        ).toarray()

    with pm.Model(coords={"splines": np.arange(7), "obs": np.arange(ROWS)}) as model:
        B = pm.Data("B", np.asarray(basis(rng.random(ROWS)), order="F"), dims=("obs", "splines"))
        a = pm.Normal("a", 100, 5)
        weights = pm.Normal("weights", mu=0, sigma=3, size=7, dims="splines")
        mu = pm.Deterministic("mu", a + pm.math.dot(B, weights.T), dims="obs")
        sigma = pm.Exponential("sigma", 1)
        pm.Normal("y", mu=mu, sigma=sigma, observed=rng.normal(104, 6, ROWS), dims="obs")
    centres = {"a": 104.0, "weights": rng.normal(0, 3, 7), "sigma": 6.0}
    return Case(model, centres, {"B": basis([0.0, 0.45, 0.99])}, [95.0, 104.0, 130.0])


def births(rng):
    with pm.Model() as model:
        time = pm.Data("time", np.linspace(0, 4, ROWS)[:, None], dims=("day", "feature"))
        amplitude, ls = pm.HalfNormal("amplitude", 1.0), pm.LogNormal("ls", 0, 1)
        gp = pm.gp.HSGP(m=[8], c=1.5, cov_func=amplitude**2 * pm.gp.cov.ExpQuad(1, ls))
        trend = gp.prior("trend", X=time, dims="day")
        scale, ls_year = pm.HalfNormal("scale", 1.0), pm.LogNormal("ls_year", 0, 1)
        periodic = pm.gp.cov.Periodic(1, period=1.0, ls=ls_year)
        year = pm.gp.HSGPPeriodic(m=4, scale=scale, cov_func=periodic).prior(
            "year", X=time, dims="day"
        )
        sigma = pm.HalfNormal("sigma", 0.5)
        pm.Normal("y", trend + year, sigma, observed=rng.normal(size=ROWS), dims="day")
    centres = {"amplitude": 0.8, "ls": 1.2, "scale": 0.5, "ls_year": 0.9, "sigma": 0.4}
    centres |= {rv.name: rng.normal(size=rv.type.shape) for rv in model.free_RVs if rv.ndim}
    return Case(model, centres, {"time": [[4.1], [4.2], [4.6]]}, [0.0, 0.5, -1.0])


def marketing(rng):
    def adstock(x, alpha, lags=4):
        shifted = [pt.concatenate([pt.zeros((i, 2)), x[: x.shape[0] - i]]) for i in range(lags)]
        decay = pt.stack([alpha**i for i in range(lags)])
        return (pt.stack(shifted) * (decay / decay.sum(axis=0))[:, None]).sum(axis=0)

    with pm.Model(coords={"channel": ["tv", "radio"], "date": np.arange(ROWS)}) as model:
        spend = pm.Data("spend", rng.gamma(2, 1, (ROWS, 2)), dims=("date", "channel"))
        t = pm.Data("t", np.linspace(0, 1, ROWS), dims="date")
        alpha = pm.Beta("alpha", 1, 3, dims="channel")
        lam, beta = pm.Gamma("lam", 3, 1, dims="channel"), pm.HalfNormal("beta", dims="channel")
        carried = adstock(spend / spend.max(axis=0), alpha)
        saturated = (1 - pt.exp(-lam * carried)) / (1 + pt.exp(-lam * carried))
        mu = pm.Normal("a") + pm.Normal("trend") * t + (beta * saturated).sum(axis=-1)
        nu, sigma = pm.Gamma("nu", 25, 2), pm.HalfNormal("sigma")
        pm.StudentT("y", nu=nu, mu=mu, sigma=sigma, observed=rng.normal(1, 1, ROWS), dims="date")
    centres = {"alpha": [0.5, 0.2], "lam": [3, 2], "beta": [0.7, 0.3], "a": 0.3, "trend": 0.2}
    # The largest spends recur, so that PyMC's scaling at the new rows is the training one.
    spends = np.vstack([spend.get_value().max(axis=0), rng.random((5, 2))])
    new = {"spend": spends, "t": np.linspace(1, 1.2, 6)}
    return Case(model, centres | {"nu": 8, "sigma": 0.2}, new, rng.random(6), exponential=False)


def choice(rng):
    systems = ["ec", "er", "gc", "hp"]
    with pm.Model(coords={"alts": systems, "intercepts": systems[:-1]}) as model:
        ic = pm.Data("ic", rng.random((ROWS, 4)), dims=("obs", "alts"))
        oc = pm.Data("oc", rng.random((ROWS, 4)), dims=("obs", "alts"))
        beta_ic, beta_oc = pm.Normal("beta_ic", 0, 1), pm.Normal("beta_oc", 0, 1)
        alphas = pm.Normal("alphas", 0, 1, dims="intercepts")
        utilities = [alphas[k] + beta_ic * ic[:, k] + beta_oc * oc[:, k] for k in range(3)]
        s = pm.math.stack([*utilities, beta_ic * ic[:, 3] + beta_oc * oc[:, 3]]).T
        p = pm.Deterministic("p", pm.math.softmax(s, axis=1), dims=("obs", "alts"))
        pm.Categorical("y", p, observed=rng.integers(0, 4, ROWS), dims="obs")
    centres = {"beta_ic": -1.5, "beta_oc": -0.7, "alphas": [0.2, -0.3, 1.4]}
    return Case(model, centres, {"ic": rng.random((3, 4)), "oc": rng.random((3, 4))}, [3, 0, 2])


def gaussian_mixture(rng):
    with pm.Model(coords={"cluster": range(3)}) as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", mu=0, sigma=5, transform=ordered, initval=[-4, 0, 4], dims="cluster")
        sigma = pm.HalfNormal("sigma", sigma=1, dims="cluster")
        w = pm.Dirichlet("w", np.ones(3), dims="cluster")
        pm.NormalMixture("y", w=w, mu=mu, sigma=sigma, observed=rng.normal(0, 4, ROWS))
    centres = {"mu": [-5.0, 0.5, 5.0], "sigma": [0.5, 2.0, 0.75], "w": np.array([0.3, 0.5, 0.2])}
    return Case(model, centres, {}, np.linspace(-9, 9, ROWS), exponential=False)


def item_response(rng):
    coords = {"student": ["ann", "bo", "cy", "di", "ed"], "item": [f"q{k}" for k in range(6)]}
    with pm.Model(coords=coords) as model:
        student = pm.Data("student_idx", np.repeat(np.arange(5), 6), dims="response")
        item = pm.Data("item_idx", np.tile(np.arange(6), 5), dims="response")
        ability = pm.Normal("ability", 0, 1, dims="student")
        mu_b, sigma_b = pm.Normal("mu_b", 0, 2), pm.HalfNormal("sigma_b", 1)
        difficulty = pm.Normal("difficulty", mu_b, sigma_b, dims="item")
        discrimination = pm.LogNormal("discrimination", 0, 0.5, dims="item")
        p = pm.math.invlogit(discrimination[item] * (ability[student] - difficulty[item]))
        pm.Bernoulli("y", p=p, observed=rng.integers(0, 2, ROWS), dims="response")
    centres = {"ability": rng.normal(size=5), "difficulty": rng.normal(size=6), "mu_b": 0.4}
    centres |= {"sigma_b": 0.9, "discrimination": rng.lognormal(0, 0.4, 6)}
    return Case(model, centres, {"student_idx": [0, 4, 4], "item_idx": [5, 0, 2]}, [1, 0, 1])


MODELS = [radon, rugby, survival, ordinal, spline, births, marketing, choice]
MODELS += [gaussian_mixture, item_response]


@cache
def written(write):
    # HSGP evaluates its inputs while the model is built, which would compile.
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        return write(np.random.default_rng(1))


@pytest.fixture(params=MODELS, ids=lambda write: write.__name__)
def case(request):
    return written(request.param)


def test_mixture_has_pymcs_density_and_cdf_at_new_rows(case):
    new = case.build(pp.mixture).at(case.new)
    np.testing.assert_allclose(new.logp(case.outcomes), case.logp(), rtol=1e-6)

    quantile = new.quantile(0.6).values
    step = 1 if "int" in case.model[case.name].dtype else 1e-6
    low, high = (
        np.exp(case.pymc(lambda rv, y=y: pm.logcdf(rv, y))).mean(axis=0)
        for y in (quantile - step, quantile + step / 2)
    )
    assert np.all(low < 0.6)
    assert np.all(high >= 0.6)
    share = (new.draw(2000, random_seed=1).values <= quantile).mean(axis=0)
    np.testing.assert_allclose(share, high, atol=0.05)


def test_extended_plugin_has_the_mixtures_moments(case):
    if not case.exponential:
        with pytest.raises(pp.PredictiveError, match="family"):
            case.build(pp.extended_plugin)
        return
    op = case.model[case.name].owner.op
    if isinstance(op, pm.Normal):
        mu, sigma = (case.pymc(lambda rv, k=k: op.dist_params(rv.owner)[k]) for k in range(2))
        spread = np.sqrt(mu.var(axis=0) + np.mean(sigma**2, axis=0))
        expected = stats.norm.logpdf(case.outcomes, mu.mean(axis=0), spread)
    elif isinstance(op, pm.Poisson):
        rate = case.pymc(lambda rv: op.dist_params(rv.owner)[0])
        expected = stats.poisson.logpmf(case.outcomes, rate.mean(axis=0))
    else:  # Every law on a finite set is in the family.
        expected = case.logp()
    new = case.build(pp.extended_plugin).at(case.new)
    np.testing.assert_allclose(new.logp(case.outcomes), expected, rtol=1e-6)


def test_best_plugin_is_the_model_at_a_point_that_beats_the_mean(case):
    best, mean = case.build(pp.plugin), case.build(pp.plugin, point="mean")
    loss = pp.kl(case.build(pp.mixture), {"best": best, "mean": mean})["kl"]
    assert loss.sel(predictive="best").sum() <= loss.sel(predictive="mean").sum()
    expected = case.logp(best.point.expand_dims(["chain", "draw"]))
    np.testing.assert_allclose(best.at(case.new).logp(case.outcomes), expected, rtol=1e-6)


def flat(case, *names):
    return (case.draws[name].values.reshape(DRAWS, *case.draws[name].shape[2:]) for name in names)


def test_unseen_county_has_correlated_effects_and_its_own_uranium():
    case = written(radon)
    data = {"floor": [0, 1], "county_idx": [0, 0], "uranium": [0.9]}
    new = pp.mixture(case.draws, case.model).at(data, coords={"county": ["CARVER"]})
    chol, gamma, mu_beta, sigma = flat(case, "chol", "gamma", "mu_beta", "sigma")
    floor, y = np.array([[0], [1]]), np.array([[2.5], [0.3]])
    mean = gamma @ [1, 0.9] + mu_beta * floor
    variance = (chol[:, 0] + floor * chol[:, 1]) ** 2 + (floor * chol[:, 2]) ** 2 + sigma**2
    expected = log_mean_exp(stats.norm.logpdf(y, mean, np.sqrt(variance)).T)
    np.testing.assert_allclose(new.logp(y[:, 0]), expected, atol=0.01)


def test_unseen_team_is_refused_because_it_would_shift_the_others():
    case = written(rugby)
    mix = pp.mixture(case.draws, case.model, var_name="home_points")
    with pytest.raises(pp.PredictiveError, match="team"):
        mix.at({"home_team": [0], "away_team": [1]}, coords={"team": ["Wales", "Georgia"]})


def test_unseen_student_on_an_unseen_item():
    case = written(item_response)
    coords = {"student": ["flo"], "item": ["q9"]}
    new = pp.mixture(case.draws, case.model).at(
        {"student_idx": [0], "item_idx": [0]}, coords=coords
    )
    mu_b, sigma_b = flat(case, "mu_b", "sigma_b")
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    gap = np.multiply.outer(np.hypot(1, sigma_b), nodes) - mu_b[:, None]
    p = expit(np.multiply.outer(gap, np.exp(0.5 * nodes))) @ weights @ weights / (2 * np.pi)
    np.testing.assert_allclose(new.logp([1]), np.log(p.mean()), atol=0.01)

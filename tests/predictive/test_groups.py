"""Groups are matched by label, and unseen ones are integrated over their population."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import pymc_predictive as pp
from tests.helpers import log_mean_exp, posterior

RNG = np.random.default_rng(1)
LABELS = ["a", "b", "c"]
NEW = {"g": [0, 1, 2, 3, 1], "x": [0.5, -1.0, 1.0, 2.0, 0.0]}
NEW_LABELS = {"group": ["c", "new", "a", "other"]}
Y = np.array([0.3, 1.5, -0.2, 1.0, 2.5])


def hierarchy(effect, count=50):
    with pm.Model(coords={"group": LABELS}) as model:
        g, x = pm.Data("g", [0, 1, 2, 2]), pm.Data("x", [0.0, 1, 2, 3])
        a = effect(pm.Normal("mu"), pm.HalfNormal("tau"))
        pm.Normal("y", a[g] + pm.Normal("b") * x, pm.HalfNormal("sigma"), observed=np.zeros(4))
    values = {
        "mu": RNG.normal(0.5, 0.3, count),
        "tau": RNG.gamma(20, 0.075, count),
        "b": RNG.normal(0.3, 0.1, count),
        "sigma": RNG.gamma(50, 0.01, count),
        "a": RNG.gamma(9, 0.1, (count, 3)),
    }
    return model, values


EFFECTS = {
    "centred": (lambda mu, tau: pm.Normal("a", mu, tau, dims="group"), stats.norm),
    "non-centred": (lambda mu, tau: mu + tau * pm.Normal("a", dims="group"), stats.norm),
    "Student": (lambda mu, tau: pm.StudentT("a", 4, mu=mu, sigma=tau, dims="group"), stats.t(4)),
    "Gamma": (lambda mu, tau: mu + pm.Gamma("a", 2, 1 / tau, dims="group"), stats.gamma(2)),
    "Laplace": (lambda mu, tau: pm.Laplace("a", mu, tau, dims="group"), stats.laplace),
}


@pytest.mark.parametrize("count", [1, 4000])
@pytest.mark.parametrize("name", EFFECTS)
def test_seen_reordered_and_unseen_groups_in_one_call(name, count):
    effect, standard = EFFECTS[name]
    model, v = hierarchy(effect, count)
    new = pp.mixture(posterior(model, **v), model).at(NEW, coords=NEW_LABELS)
    found = new.logp(Y).values

    mu, tau, sigma = (v[k][:, None] for k in ("mu", "tau", "sigma"))
    seen = {"non-centred": mu + tau * v["a"], "Gamma": mu + v["a"]}.get(name, v["a"])
    residual = Y - v["b"][:, None] * NEW["x"]
    exact = log_mean_exp(stats.norm.logpdf(residual[:, [0, 2]], seen[:, [2, 0]], sigma))
    np.testing.assert_allclose(found[[0, 2]], exact, atol=1e-9)

    z = np.linspace(-12, 12, 1200)[:, None, None]
    terms = stats.norm.pdf(residual[:, [1, 3, 4]], mu + tau * z, sigma) * standard.pdf(z)
    error = found[[1, 3, 4]] - np.log(terms.sum(0).mean(0) * (z[1] - z[0]).item())
    assert abs(error).mean() < 0.01
    reported = new.integration_error(Y).values
    assert (reported[[0, 2]] == 0).all() and (abs(error) < 8 * reported[[1, 3, 4]] + 5e-4).all()


def test_an_unseen_effect_is_shared_within_its_group_only():
    model, v = hierarchy(EFFECTS["centred"][0], 1)
    point = {k: x[0] for k, x in v.items()}
    tau2, sigma2 = point["tau"] ** 2, point["sigma"] ** 2
    unseen = np.array([0, 1, 0, 1, 1])
    cov = tau2 * np.equal.outer(NEW["g"], NEW["g"]) * unseen + sigma2 * np.eye(5)
    draws = pp.truth(point, model).at(NEW, coords=NEW_LABELS).draw(40_000, random_seed=0)
    np.testing.assert_allclose(np.cov(draws.values.T), cov, atol=0.06)

    joint = pp.truth(point, model, event_dims=0).at(NEW, coords=NEW_LABELS)
    mean = np.where(unseen, point["mu"], point["a"][[2, 0, 0, 0, 0]]) + point["b"] * np.array(
        NEW["x"]
    )
    assert float(joint.logp(Y)) == pytest.approx(
        stats.multivariate_normal(mean, cov).logpdf(Y), abs=0.05
    )


def test_the_extended_plugin_widens_for_an_unseen_group():
    model, v = hierarchy(EFFECTS["non-centred"][0])
    draws = posterior(model, **v)
    ext = pp.extended_plugin(draws, model).at({"g": [0], "x": [2.0]}, coords={"group": ["new"]})
    mean = v["mu"] + 2 * v["b"]
    np.testing.assert_allclose(ext.params["mu"], mean.mean(), atol=2e-3)
    np.testing.assert_allclose(
        ext.var(), mean.var() + np.mean(v["tau"] ** 2 + v["sigma"] ** 2), rtol=3e-3
    )
    with pytest.raises(pp.PredictiveError, match="population parameters"):
        pp.plugin(draws, model).at(NEW, coords=NEW_LABELS)
    assert np.isfinite(
        pp.plugin(draws, model, point="mean").at(NEW, coords=NEW_LABELS).logp(Y)
    ).all()


@pytest.mark.parametrize("centred", [True, False])
def test_correlated_slopes(centred):
    with pm.Model(coords={"group": LABELS, "term": ["level", "slope"]}) as model:
        g, x = pm.Data("g", [0, 1, 2, 2]), pm.Data("x", [0.0, 1, 2, 3])
        chol = pm.LKJCholeskyCov(
            "chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1), compute_corr=True
        )[0]
        if centred:
            ab = pm.MvNormal("z", 0, chol=chol, dims=("group", "term"))
        else:
            ab = pt.dot(chol, pm.Normal("z", dims=("term", "group"))).T
        pm.Normal("y", ab[g, 0] + ab[g, 1] * x, 0.5, observed=np.zeros(4))
    point = {"chol": [1.0, -0.6, 0.5], "z": np.ones((3, 2) if centred else (2, 3))}
    new = pp.truth(point, model).at({"g": [0] * 5, "x": NEW["x"]}, coords={"group": ["new"]})
    x = np.array(NEW["x"])
    sd = np.sqrt((1 - 0.6 * x) ** 2 + (0.5 * x) ** 2 + 0.25)
    assert abs(new.logp(Y) - stats.norm.logpdf(Y, 0, sd)).mean() < 0.01


def test_two_unseen_groups_in_one_row_are_independent():
    with pm.Model(coords={"team": LABELS}) as model:
        skill = pm.Normal("skill", 0, 1, dims="team")
        home, away = pm.Data("home", [0, 1]), pm.Data("away", [1, 2])
        pm.Bernoulli("won", pm.math.invprobit(1 + skill[home] - skill[away]), observed=[0, 1])
    truth = pp.truth({"skill": [0.5, 0, 0]}, model)
    new = truth.at({"home": [0, 0, 2], "away": [1, 0, 1]}, coords={"team": ["p", "q", "a"]})
    np.testing.assert_allclose(new.mean(), special.ndtr([3**-0.5, 1, 1.5 * 2**-0.5]), atol=3e-3)


def nested():
    with pm.Model(coords={"state": ["s", "t"], "county": LABELS}) as model:
        state_of = pm.Data("state_of", [0, 0, 1], dims="county")
        size = pm.Data("size", [1.0, 2, 3], dims="county")
        state = pm.Normal("u", 0, 2, dims="state")
        county = pm.Normal("a", state[state_of] + 0.1 * size, 1, dims="county")
        pm.Normal("y", county[pm.Data("c", [0, 1, 2])], 0.5, observed=np.zeros(3))
    return pp.truth({"u": [-1.0, 3], "a": [0.1, 0.2, 0.3]}, model)


def test_nested_groups_and_group_covariates():
    coords = {"state": ["t", "new state"], "county": ["c", "d", "e"]}
    data = {"c": [0, 1, 2], "state_of": [0, 0, 1], "size": [3.0, 10, 20]}
    new = nested().at(data, coords=coords)
    np.testing.assert_allclose(new.mean(), [0.3, 4, 2], atol=0.01)
    np.testing.assert_allclose(new.var(), [0.25, 1.25, 5.25], rtol=0.01)
    with pytest.raises(pp.PredictiveError, match="'size'"):
        nested().at({k: x for k, x in data.items() if k != "size"}, coords=coords)
    with pytest.raises(pp.PredictiveError, match="prior of 'a' reads 'size'"):
        nested().at(data | {"size": [4.0, 10, 20]}, coords=coords)


def test_groups_along_the_outcome():
    with pm.Model(coords={"school": LABELS}) as model:
        theta = pm.Normal("theta", pm.Normal("mu"), 2, dims="school")
        pm.Normal(
            "y",
            theta,
            pm.Data("se", [1.0, 2, 3], dims="school"),
            observed=np.zeros(3),
            dims="school",
        )
    new = pp.truth({"mu": 5, "theta": [1, 2, 3]}, model).at(
        {"se": [1.0, 1]}, coords={"school": ["z", "b"]}
    )
    assert new.mean()["school"].values.tolist() == ["z", "b"]
    np.testing.assert_allclose([new.mean(), new.var()], [[5, 2], [5, 1]], atol=0.01)


COUPLED = {
    "zero sum": lambda: pm.ZeroSumNormal("a", dims="group"),
    "centred by hand": lambda: (a := pm.Normal("a", dims="group")) - a.mean(),
    "random walk": lambda: pm.Normal("a", dims="group").cumsum(),
    "correlated": lambda: pm.MvNormal("a", 0, np.eye(3) + 1, dims="group"),
    "ordered": lambda: pm.Normal(
        "a", dims="group", transform=pm.distributions.transforms.ordered, initval=[0, 1, 2]
    ),
    "counted": lambda: (a := pm.Normal("a", dims="group")) / a.shape[0],
    "flat": lambda: pm.Flat("a", dims="group"),
    "constant covariate": lambda: pm.Normal("a", dims="group") + np.array([1.0, 2, 3]),
}


@pytest.mark.parametrize("name", COUPLED)
def test_groups_without_a_population_match_by_label_but_refuse_unseen_ones(name):
    with pm.Model(coords={"group": LABELS}) as model:
        pm.Normal("y", COUPLED[name]()[pm.Data("g", [0, 1, 2])], 1, observed=np.zeros(3))
    truth = pp.truth({"a": [-2.0, 0.5, 1.5]}, model)
    subset = truth.at({"g": [0, 1, 1]}, coords={"group": ["c", "a"]})
    np.testing.assert_allclose(subset.mean(), truth.mean()[[2, 0, 0]])
    with pytest.raises(pp.PredictiveError, match=r"unseen groups \['new'\]"):
        truth.at({"g": [0]}, coords={"group": ["new"]})


def test_everything_that_the_index_selects_follows_the_labels():
    with pm.Model(coords={"group": LABELS}) as model:
        g = pm.Data("g", [0, 1, 2])
        mu = pm.Normal("a", dims="group")[g] + pm.Normal("undeclared", shape=3)[g]
        pm.Normal("y", mu + pt.as_tensor([100.0, 200, 300])[g], 1, observed=np.zeros(3))
    truth = pp.truth({"a": [1, 2, 3], "undeclared": [10, 20, 30]}, model)
    np.testing.assert_allclose(
        truth.at({"g": [0, 1, 2]}, coords={"group": LABELS[::-1]}).mean(), [333, 222, 111]
    )
    with pytest.raises(pp.PredictiveError, match="training groups only"):
        truth.at({"g": [0]}, coords={"group": ["new"]})


@pytest.mark.parametrize(
    ("g", "coords", "message"),
    [
        ([-1], None, "'g' holds -1"),
        ([3], None, "'g' holds 3"),
        ([0.5], None, "'g' holds 0.5"),
        ([2], ["a", "b"], "'g' holds 2"),
        ([-1], ["a", "new"], "'g' holds -1"),
        ([0], ["a", "a"], "distinct"),
        (["a"], None, "integer codes"),
    ],
)
def test_bad_indexes_and_labels_are_refused(g, coords, message):
    model, v = hierarchy(EFFECTS["centred"][0])
    mix = pp.mixture(posterior(model, **v), model)
    with pytest.raises(pp.PredictiveError, match=message):
        mix.at({"g": g, "x": [0.0]}, coords=coords and {"group": coords})


def test_labels_of_another_type_are_not_taken_for_unseen_groups():
    with pm.Model(coords={"year": [2020, 2021]}) as model:
        pm.Normal("y", pm.Normal("a", dims="year")[pm.Data("g", [0, 1])], 1, observed=[0, 0])
    with pytest.raises(pp.PredictiveError, match="another type"):
        pp.truth({"a": [0, 1]}, model).at({"g": [0]}, coords={"year": ["2021"]})


def test_a_table_that_was_not_given_keeps_the_training_order():
    with pm.Model(coords={"state": ["s", "t"], "county": LABELS}) as model:
        c, state_of = pm.Data("c", [0, 1, 2]), pm.Data("state_of", [0, 0, 1], dims="county")
        mu = pm.Normal("u", dims="state")[state_of[c]] + pm.Normal("a", dims="county")[c]
        pm.Normal("y", mu, 1, observed=np.zeros(3))
    truth = pp.truth({"u": [10, 20], "a": [1, 2, 3]}, model)
    new = truth.at({"c": [0, 1]}, coords={"county": ["c", "a"], "state": ["t", "s"]})
    np.testing.assert_allclose(new.mean(), [23, 11])


def test_a_code_that_is_also_a_number_keeps_its_meaning():
    with pm.Model(coords={"arm": ["control", "drug"]}) as model:
        g = pm.Data("g", [0, 1])
        pm.Normal("y", pm.Normal("b") * g, pm.HalfNormal("s", dims="arm")[g], observed=[0, 0])
    truth = pp.truth({"b": 5, "s": [1, 2]}, model)
    new = truth.at({"g": [0]}, coords={"arm": ["drug"]})
    assert (new.mean().item(), new.std().item()) == (5, 2)
    with pytest.raises(pp.PredictiveError, match="as numbers"):
        truth.at({"g": [0]}, coords={"arm": ["new"]})


def test_the_same_groups_with_other_covariates():
    with pm.Model(coords={"group": LABELS}) as model:
        level = pm.Normal("a", dims="group") + pm.Data("u", [0.0, 0, 0], dims="group")
        pm.Normal("y", level[pm.Data("g", [0, 1, 2])], 1, observed=np.zeros(3))
    new = pp.truth({"a": [1, 2, 3]}, model).at(
        {"u": [10.0, 20, 30], "g": [2]}, coords={"group": LABELS}
    )
    assert new.mean() == 33


def test_integrals_that_the_nodes_cannot_reach_are_refused():
    model, v = hierarchy(lambda mu, tau: pm.Cauchy("a", mu, tau, dims="group"), 1)
    point = {k: x[0] for k, x in v.items()}
    with pytest.raises(pp.PredictiveError, match="infinite"):
        pp.truth(point, model).at(NEW, coords=NEW_LABELS).var()
    many = {"g": np.arange(30), "x": np.zeros(30)}
    joint = pp.truth(point, model, event_dims=0).at(many, coords={"group": [*map(str, range(30))]})
    with pytest.raises(pp.PredictiveError, match="too many unseen groups"):
        joint.logp(np.zeros(30))

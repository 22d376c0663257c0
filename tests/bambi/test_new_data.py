"""New frames in any layout, snapshots, and refusals."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import bambi as bmb
import numpy as np
import pandas as pd
import pytest

import pymc_predictive as pp
from tests.bambi.cases import draws_for, flat, frame

TRAINING = frame()
NEW = frame(12, seed=1).assign(g=list("abzaycbzaaed"))


@pytest.fixture(scope="module")
def mix():
    formula = "y ~ scale(x) + log(exposure) + colour + C(size) + I(size > 'M') + (1|g) + (1|h)"
    model = bmb.Model(formula, TRAINING)
    return pp.mixture(draws_for(model), model)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.drop(columns="y"),
        lambda d: d.assign(y=np.nan),
        lambda d: d[d.columns[::-1]],
        lambda d: d.set_axis(["same"] * len(d)),
        lambda d: d.set_index(["z", "n"]),
        lambda d: d.assign(colour=pd.Categorical(d["colour"], ["pink", "red", "green", "blue"])),
        lambda d: d.assign(size=d["size"].cat.reorder_categories(["XL", "S", "L", "M"])),
        lambda d: d.assign(size=d["size"].astype(str), g=d["g"].astype("category")),
        lambda d: d.assign(h=d["h"].astype(float)),
        lambda d: d.convert_dtypes(),
        lambda d: d.astype(object),
        lambda d: d.to_dict("list"),
    ],
)
def test_layout_does_not_matter(mix, change):
    np.testing.assert_allclose(mix.at(change(NEW)).logp(NEW["y"]), mix.at(NEW).logp(NEW["y"]))


def test_rows_do_not_matter(mix):
    np.testing.assert_allclose(mix.at(NEW[::-1]).mean()[::-1], mix.at(NEW).mean())
    np.testing.assert_allclose(mix.at(NEW).at(TRAINING[4:5]).mean(), mix.mean()[4])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (NEW.drop(columns="x"), "column named 'x'"),
        (pd.concat([NEW, NEW["g"]], axis=1), "column named 'g'"),
        (NEW.assign(x=NEW["x"].mask(NEW.index == 3)), "'x' has 1 missing values.*row 3"),
        (NEW.assign(g=NEW["g"].mask(NEW.index == 3)), "'g' has 1 missing"),
        (NEW.assign(x="1.5"), "'x' held numbers"),
        (NEW.assign(exposure=-1.0), r"'log\(exposure\)' is not finite"),
        (NEW.assign(colour="pink"), r"'colour' has the levels \['pink'\]"),
        (NEW.assign(size="XS"), r"size.*\['XS'\]"),
        (NEW.assign(h="10"), "10 of 'h' looks like a training level"),
        (NEW[:0], "no rows"),
        (NEW.to_numpy(), "must be a pandas DataFrame"),
    ],
)
def test_bad_data_is_refused_by_name(mix, data, message):
    with pytest.raises(pp.PredictiveError, match=message):
        mix.at(data)


def test_trials_must_be_counts():
    model = bmb.Model("p(count, n) ~ x", TRAINING, family="binomial")
    with pytest.raises(pp.PredictiveError, match="'n' must be whole"):
        pp.mixture(draws_for(model), model).at(NEW.assign(n=2.5))


def test_pickles_and_threads_agree(mix):
    frames = [NEW[k:] for k in range(6)]
    copy = pickle.loads(pickle.dumps(mix))
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda data: copy.at(data).mean(), frames))
    for data, mean in zip(frames, found, strict=True):
        np.testing.assert_array_equal(mean, mix.at(data).mean())


def test_a_stored_predictive_reads_frames_through_its_model(tmp_path):
    model = bmb.Model("y ~ scale(x) + (x|g)", TRAINING)
    mix = pp.mixture(draws_for(model), model)
    mix.to_netcdf(tmp_path / "mix.nc", mode="model")
    loaded = pp.from_netcdf(tmp_path / "mix.nc", model)
    np.testing.assert_allclose(loaded.at(NEW).logp(0.5), mix.at(NEW).logp(0.5))


def test_later_changes_do_not_reach_the_predictive():
    training, shift = TRAINING.copy(), np.array(2.0)
    model = bmb.Model("y ~ 0 + I(x - shift)", training, extra_namespace={"shift": shift})
    truth = pp.truth({"I(x - shift)": 3.0, "sigma": 1.0}, model)
    assert not model.built
    shift += 1
    training.loc[:, "x"] = 0.0
    np.testing.assert_allclose(truth.mean(), 3 * (TRAINING["x"] - 2))
    np.testing.assert_allclose(truth.at(NEW).mean(), 3 * (NEW["x"] - 2))


def test_statistics_and_success_levels_are_those_of_training():
    model = bmb.Model("y ~ 0 + I(x - np.mean(x)) + B(answer)", TRAINING, extra_namespace={"np": np})
    truth = pp.truth({"I(x - np.mean(x))": 1.0, "B(answer)": 10.0, "sigma": 1.0}, model)
    found = truth.at({"x": [5.0], "answer": ["yes"]}).mean()
    np.testing.assert_allclose(found, 5 - TRAINING["x"].mean())


@pytest.mark.parametrize("term", ["centred(x)", "I(x * outside)"])
def test_a_term_that_depends_on_other_rows_is_refused_at_new_rows_only(term):
    names = {"centred": lambda x: x - x.mean(), "outside": TRAINING["z"].to_numpy()}
    model = bmb.Model(f"y ~ {term}", TRAINING, extra_namespace=names)
    idata = draws_for(model)
    mix = pp.mixture(idata, model)
    x = TRAINING["x"]
    column = x - x.mean() if term == "centred(x)" else x * TRAINING["z"]
    intercept, slope = (float(flat(idata, name).mean()) for name in ("Intercept", term))
    np.testing.assert_allclose(mix.mean(), intercept + slope * column)
    with pytest.raises(pp.PredictiveError, match="when the other rows change"):
        mix.at(frame(seed=2))


class Subclassed(bmb.Family):
    pass


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("weighted(y, exposure) ~ x", {}, "weighted"),
        ("c(count, n) ~ x", {"family": "multinomial"}, "number of trials"),
        ("y ~ hsgp(x, m=3, c=2, by=g)", {}, "without `by`"),
        ("y ~ (1|g)", {"potentials": [("1|g", abs)]}, r"potential reads \['1\|g'\]"),
        (
            "count ~ x",
            {"family": Subclassed("mine", bmb.Likelihood("Poisson"), "log")},
            "Subclassed",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_unsupported_models_are_refused(formula, options, message):
    with pytest.raises(pp.PredictiveError, match=message):
        pp.truth({}, bmb.Model(formula, TRAINING, **options))


def test_draws_straight_from_pymc_belong_to_the_inner_model():
    model = bmb.Model("y ~ x", TRAINING)
    idata = draws_for(model)
    with pytest.raises(pp.PredictiveError, match='point="map"'):
        pp.plugin(idata, model, point="map")
    idata["posterior"].attrs = {"inference_library": "pymc"}
    with pytest.raises(pp.PredictiveError, match="center_predictors=False"):
        pp.mixture(idata, model)
    intercept, slope = (float(flat(idata, name).mean()) for name in ("Intercept", "x"))
    expected = intercept + slope * (TRAINING["x"] - TRAINING["x"].mean())
    np.testing.assert_allclose(pp.mixture(idata, model.backend.model).mean(), expected)

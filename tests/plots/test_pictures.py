import io
from xml.etree import ElementTree

import matplotlib as mpl
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import pymc_predictive as pp
from tests.helpers import posterior

SLOPES, X = np.array([0.5, 1.0, 2.0]), np.array([3.0, 1.0, 2.0])
NAMES = ["_hidden", "$5 or $6", r"$\nonsense$"]


@pytest.fixture
def ax():
    return Figure(figsize=(4, 3)).subplots()


@pytest.fixture(scope="module")
def line():
    with pm.Model(coords={"day": list("abc")}):
        mean = pm.Flat("b") * pm.Data("$x$", X, dims="day")
        pm.Normal("$y$", mean, 1, observed=X, dims="day")
        draws = posterior(b=SLOPES)
        return pp.mixture(draws), pp.extended_plugin(draws), pp.truth({"b": 1.0})


def risks(values, **coords):
    risk = xr.DataArray(values, coords)
    return xr.Dataset({"risk": risk, "mcse": risk / 10})


def labelled_line(ax, label):
    return next(x for x in ax.lines if x.get_label() == label).get_xydata().T


def test_densities_are_those_of_the_chosen_row(line, ax):
    assert pp.plot_density(line[0], truth=stats.t(3), row={"day": "c"}, ax=ax) is ax
    y, density = labelled_line(ax, "mixture")
    assert_allclose(density, stats.norm.pdf(y[:, None], 2 * SLOPES).mean(1))
    assert np.trapezoid(density, y) > 0.99
    y, density = labelled_line(ax, "truth")
    assert_allclose(density, stats.t.pdf(y, 3))


def test_counts_and_atoms_show_their_probability(ax):
    with pm.Model():
        pm.Poisson("n", pm.HalfFlat("rate"), observed=[1])
        pm.Censored("y", pm.Normal.dist(pm.Flat("mu"), 1), 0, None, observed=[1.0])
        count, censored = pp.truth({"rate": 2}, var_name="n"), pp.truth({"mu": 1}, var_name="y")
    pp.plot_density({"n": count}, bounds=(0, 5), ax=ax)
    assert_allclose(labelled_line(ax, "n"), [range(6), stats.poisson.pmf(range(6), 2)])
    pp.plot_density({"y": censored}, ax=ax)
    assert_allclose(ax.lines[-1].get_xydata(), [[0, stats.norm.cdf(-1)]])
    with pytest.raises(pp.PredictiveError, match="can be overlaid"):
        pp.plot_density({"n": count, "y": censored}, ax=ax)


def test_contours_hold_half_and_nine_tenths(ax):
    with pm.Model(coords={"axis": ["east", "north"]}):
        pm.Normal("y", pm.Flat("mu", dims="axis"), [1, 2], observed=[0, 0], dims="axis")
        pp.plot_density(pp.truth({"mu": [5, -1]}, event_dims="axis"), ax=ax)
    for path, inside in zip(ax.collections[0].get_paths(), (0.9, 0.5), strict=True):
        squares = (((path.vertices - [5, -1]) / [1, 2]) ** 2).sum(1)
        assert_allclose(stats.chi2.cdf(squares, 2), inside, atol=0.02)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("y[east]", "y[north]")


def test_bands_are_exact_and_sorted(line, ax):
    pp.plot_band(line[0], "$x$", ci_prob=0.8, ax=ax)
    for drawn, level in zip(ax.lines, (0.5, 0.1, 0.9), strict=True):
        x, y = drawn.get_xydata().T
        assert x.tolist() == [1, 2, 3]
        assert_allclose(stats.norm.cdf(y, np.outer(SLOPES, x)).mean(0), level)


def test_a_joint_vector_is_drawn_by_coordinate_and_matched_by_label(ax):
    x = xr.DataArray([5.0, 1.0, 3.0], {"site": ["a", "b", "c"]})
    joint = pp.gaussian.flattened(x, sigma_past=3, sigma_future=4, estimator="identity")
    pp.plot_band(joint, x[::-1], ax=ax)
    assert_allclose(ax.lines[0].get_xydata(), [[1, 1], [3, 3], [5, 5]])
    pp.plot_density(joint, row={"site": "c"}, ax=ax)
    y, density = ax.lines[-1].get_xydata().T
    assert_allclose(density, stats.norm.pdf(y, 3, 5))
    assert_allclose(pp.plot_band(joint, "site").lines[0].get_ydata(), x)


def test_risk_bars_span_two_errors_and_infinity_is_named(ax):
    found = risks([[1.0, 3.0], [2.0, np.inf]], n=[20, 10], predictive=["a", "b"])
    pp.plot_risk(found, ax=ax)
    bars = ax.containers[0].lines[2][0].get_segments()
    assert_allclose(bars, [[[10, 1.6], [10, 2.4]], [[20, 0.8], [20, 1.2]]])
    assert ax.get_legend_handles_labels()[1] == ["a", "b (partly not finite)"]


def test_the_tradeoff_is_mean_kl_against_bytes(line, ax):
    _, ext, truth = line
    pp.plot_tradeoff(truth, {"ext": [ext], "truth": truth}, ax=ax)
    var = 1 + SLOPES.var() * X**2
    loss = (np.log(var) + (1 + (X * (SLOPES.mean() - 1)) ** 2) / var - 1) / 2
    assert_allclose(ax.containers[0].lines[0].get_xydata(), [[ext.nbytes, loss.mean()]])
    assert labelled_line(ax, "truth (no loss)")[0].tolist() == [8, 8]


@pytest.mark.parametrize(
    "draw",
    [
        lambda named, ax: pp.plot_density(named, row=0, ax=ax),
        lambda named, ax: pp.plot_band(named, "$x$", ax=ax),
        lambda named, ax: pp.plot_tradeoff(stats.norm(), named, ax=ax),
        lambda named, ax: pp.plot_risk(risks([1.0, 2, 3], predictive=NAMES), ax=ax),
        lambda named, ax: pp.plot_risk(risks(np.eye(3), predictive=NAMES, case=NAMES), ax=ax),
    ],
)
def test_names_are_drawn_as_they_are(line, ax, draw):
    draw(dict.fromkeys(NAMES, line[2]), ax)
    with mpl.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture := io.BytesIO(), format="svg")
    assert set(NAMES) <= {x.strip() for x in ElementTree.fromstring(picture.getvalue()).itertext()}


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda mix, ax: pp.plot_density(mix, ax=ax), "row must choose"),
        (lambda mix, ax: pp.plot_density(mix, row={"day": "z"}, ax=ax), "row must choose"),
        (lambda mix, ax: pp.plot_density(mix, row=0, bounds=(1, 0), ax=ax), "bounds must"),
        (lambda mix, ax: pp.plot_density({}, ax=ax), "no predictive"),
        (lambda mix, ax: pp.plot_band(mix, "z", ax=ax), "x must give"),
        (lambda mix, ax: pp.plot_band(mix, [1, 2], ax=ax), "x must give"),
        (lambda mix, ax: pp.plot_risk(mix, ax=ax), "needs a Dataset"),
    ],
)
def test_refusals(line, ax, draw, message):
    with pytest.raises(pp.PredictiveError, match=message):
        draw(line[0], ax)

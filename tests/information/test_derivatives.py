"""Every differentiation rule, against differences of the next lower derivative."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

from pymc_predictive import PredictiveError
from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.information.chart import Chart
from pymc_predictive.information.derivatives import Derivatives
from pymc_predictive.program import build
from pymc_predictive.program.tangents import _PARTIALS

POINT = np.array([0.7, 0.3, 0.45, 0.2])
DIRECTIONS = np.random.default_rng(0).uniform(-1, 1, (3, 4))


def check(derivatives, orders=3, step=2e-4):
    for order in range(orders):
        *before, last = DIRECTIONS[: order + 1]
        around = [derivatives(POINT + k * step * last, *before)[0] for k in (-2, -1, 1, 2)]
        expected = np.tensordot([1, -8, 8, -1], around, 1) / (12 * step)
        assert_allclose(derivatives(POINT, *before, last)[0], expected, 1e-7, 1e-8)


@pytest.mark.parametrize("op", _PARTIALS)
def test_elementwise_rules(op):
    def function(x):
        special = {
            "log1mexp": [-x[0]],
            "arccosh": [1 + x[0]],
            "betainc": [2.0, 3.5, x[0]],
            **{name: [2.0, x[0]] for name in ("polygamma", "gammainc", "gammaincc", "iv", "ive")},
        }
        usual = [x[k] for k in range(_PARTIALS[op].__code__.co_argcount - 1)]
        return [build.elementwise(op, *special.get(op, usual))]

    check(Derivatives(function, (4,)))


def _matrix(x):
    return pt.outer(x, x) + pt.diag(1 + x)


GRAPHS = {
    "broadcast sum": lambda x: (x[0] ** 3 + np.arange(3.0)).sum() * x,
    "kinks": lambda x: pt.abs(x - 0.4) ** 3 + pt.maximum(x**2, x[1]) * pt.minimum(x, 0.5),
    "switch": lambda x: pt.switch(x > 0.4, pt.log(x - 0.4), 2.0) + pt.floor(4 * x + 0.1) * x**3,
    "array powers": lambda x: (x[:, None] ** np.arange(4)) @ x,
    "indexing": lambda x: pt.exp(x)[[2, 2, 0]] * pt.concatenate([x[::2], [1.0]]),
    "assignment": lambda x: pt.inc_subtensor(pt.set_subtensor(x[1:3], 2)[[0, 0]], x[2:] ** 3) ** 2,
    "reshape": lambda x: pt.diagonal(pt.sin(x).reshape((2, 2)) @ x.reshape((2, 2)).T),
    "reductions": lambda x: pt.prod(x) * pt.max(x) / pt.min(x) + pt.logsumexp(x),
    "scans": lambda x: pt.cumsum(x**2) * pt.cumprod(x) * pt.sort(x) * pt.argsort(x),
    "softmax": lambda x: pt.special.softmax(x),
    "cholesky": lambda x: pt.linalg.cholesky(_matrix(x)),
    "solve": lambda x: pt.linalg.solve(_matrix(x) + np.triu(np.ones((4, 4))), x),
    "determinant": lambda x: pt.linalg.det(_matrix(x) + np.triu(np.ones((4, 4)))),
    "norm at zero": lambda x: pt.linalg.norm(pt.stack([x[0], x[1] - POINT[1]])),
}


def of_graph(function):
    with pm.Model() as model:
        output = function(pm.Flat("x", shape=4))
    graph = ModelGraph(model)
    return Chart.of(graph, {"x": POINT}, ()).derivatives([graph.lower(output)], graph.evaluator)


@pytest.mark.parametrize("name", GRAPHS)
def test_array_rules(name):
    check(of_graph(GRAPHS[name]))


def test_an_operation_left_to_pytensor_is_differentiated_by_it():
    check(of_graph(lambda x: pt.owens_t(0.3, 0.5) * pt.linalg.pinv(x.reshape((2, 2)))), orders=2)


def test_many_directions_at_once_equal_each_alone():
    derivatives, several = of_graph(GRAPHS["cholesky"]), DIRECTIONS.T
    expected = [derivatives(POINT, DIRECTIONS[0], v, v)[0] for v in DIRECTIONS]
    assert_allclose(derivatives(POINT, DIRECTIONS[0], several, several)[0], np.dstack(expected))


def test_a_kink_has_no_derivative():
    (slope,) = of_graph(lambda x: pt.abs(x - 0.3))(POINT, np.ones(4))
    assert_allclose(slope, [1, np.nan, 1, -1])


def test_an_unknown_derivative_is_refused():
    with pytest.raises(PredictiveError, match="gammainc has no derivative"):
        of_graph(lambda x: pt.gammainc(x, 1.0))(POINT, POINT)

"""Check that the observations enter a model once, through their own likelihood."""

from collections.abc import Iterable

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors, walk
from pytensor.tensor.shape import Shape, Shape_i

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.outcomes import Outcome
from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.node import RANDOM


def sole_observations(graph: ModelGraph, outcome: Outcome) -> np.ndarray:
    """The observed values, if they are complete, count once each, and nothing else reads them."""
    model, name = graph.model, outcome.name
    rv = model.named_vars[name]
    if outcome.observed is None or rv not in model.observed_RVs:
        raise PredictiveError(f"{name!r} has missing values. Fit the model to the observed rows.")
    value = model.rvs_to_values[rv]
    if outcome.observed.varies & RANDOM or type(rv.owner.op).__name__ == "MinibatchRandomVariable":
        raise PredictiveError(
            f"{name!r} is observed in minibatches or scaled by total_size, which changes its "
            "likelihood. Fit the model to all the rows."
        )
    # Constant observations are kept under the variable's name, where a trace's own replace them.
    (observed,) = (
        [graph.data[name]]
        if outcome.observed.op == "constant"
        else graph.evaluate([outcome.observed])
    )
    sources = {rv, *(x for x in ancestors([value]) if isinstance(x, SharedVariable))}
    readers = {x: [*x.owner.inputs] for x in model.basic_RVs} | {x: [x] for x in model.potentials}
    for other in model.observed_RVs:
        readers[other] += [] if other is rv else [model.rvs_to_values[other]]
    for reader, inputs in readers.items():
        if any(
            x in sources or _is_copy(graph, x, observed) for x in _read(inputs, model.basic_RVs)
        ):
            raise PredictiveError(
                f"{reader.name!r} reads the observations of {name!r}, as in empirical Bayes or an "
                "autoregression, so Tweedie's formula does not hold. Use a hierarchical prior, or "
                "pass the whole fit to gaussian.flattened as its estimator."
            )
    return observed


def _read(outputs: Iterable[Variable], blockers: Iterable[Variable]) -> Iterable[Variable]:
    """The variables whose values, and not only shapes, the outputs read."""
    stop = set(blockers)

    def inputs(x: Variable) -> list[Variable]:
        opaque = x in stop or x.owner is None or isinstance(x.owner.op, Shape | Shape_i)
        return [] if opaque else x.owner.inputs

    return walk(outputs, inputs)


def _is_copy(graph: ModelGraph, x: Variable, observed: np.ndarray) -> bool:
    data = x.data if isinstance(x, Constant) else graph.data.get(x.name or "")
    if not isinstance(data, np.ndarray) or data.size != observed.size or not np.ptp(observed):
        return False
    return np.array_equal(data.ravel(), observed.ravel())

"""Find the variable to predict, and unwrap what PyMC has put around its distribution."""

from typing import Any, NamedTuple

import numpy as np
import pytensor.tensor as pt
from pytensor.graph.basic import Constant, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.errors import PredictiveError
from pymc_predictive.program import build
from pymc_predictive.program.node import Node, data_read
from pymc_predictive.program.parameter_map import full_name


class Outcome(NamedTuple):
    """The variable to predict."""

    name: str
    rv: Variable
    """Its distribution, with plain inputs."""
    dims: tuple[str, ...]
    """The names of the distribution's axes."""
    order: tuple[str, ...]
    """The same names in the variable's order."""
    shape: tuple[int, ...]
    observed: Node | None


def _imputed(model: Any, rv: Variable) -> str | None:
    """The name that the user gave, if PyMC split the variable to impute its missing values."""
    stem = rv.name.removesuffix("_observed")
    return stem if stem != rv.name and f"{stem}_unobserved" in model.named_vars else None


def find_outcome(graph: ModelGraph, var_name: str | None) -> Outcome:
    """The named variable, or the only observed one."""
    model = graph.model
    observed = {_imputed(model, rv) or rv.name: rv for rv in model.observed_RVs}
    if var_name is None and len(observed) != 1:
        raise PredictiveError(
            f"The model has several observed variables, {list(observed)}. Choose one with var_name."
            if observed
            else "The model has no observed variable, so there is no likelihood to predict from. "
            "A Potential does not count; write it as a CustomDist with observed data."
        )
    candidates = observed | {rv.name: rv for rv in model.observed_RVs}
    name = next(iter(observed)) if var_name is None else full_name(var_name, candidates)
    if name not in candidates:
        raise PredictiveError(
            f"{var_name!r} is not an observed variable of the model. Choose from {list(observed)}."
        )
    variable = model.named_vars[name]
    data = graph.lower(model.rvs_to_values[candidates[name]])
    if variable is candidates[name]:
        rv, shaped = graph.cut(variable, keep=True), data
    else:
        rv, shaped = _before_imputation(graph, name), graph.lower(variable)
    shape = tuple(int(n) for n in graph.evaluate(build.shape(shaped)))
    declared = getattr(variable.type, "dims", None) or model.named_vars_to_dims.get(name) or ()
    declared = [*declared, *[None] * len(shape)][: len(shape)]
    order = tuple(dim or f"{name}_dim_{k}" for k, dim in enumerate(declared))
    rv, axes = unwrapped(rv)
    axes = axes if rv.ndim == len(shape) else list(range(len(shape)))
    dims, shape = tuple(order[a] for a in axes), tuple(shape[a] for a in axes)
    return Outcome(name, rv, dims, order, shape, data)


def unwrapped(rv: Variable) -> tuple[Variable, list[int]]:
    """The distribution under a minibatch or a transposition, and the place of each of its axes."""
    axes = list(range(rv.ndim))
    while True:
        op = rv.owner.op
        if isinstance(op, DimShuffle) and op.is_transpose:
            axes = [axes[list(op.new_order).index(a)] for a in range(rv.ndim)]
        elif type(op).__name__ not in ("MinibatchRandomVariable", "SpecifyShape"):
            return rv, axes
        rv = rv.owner.inputs[0]


def _before_imputation(graph: ModelGraph, name: str) -> Variable:
    """Put together the distribution of all rows, missing or not."""
    present, missing = (graph.model.named_vars[f"{name}_{k}"] for k in ("observed", "unobserved"))
    op = present.owner.op
    if type(op).__name__ == "PartialObservedRV":
        return graph.cut(present.owner.inputs[0])
    params = []
    for a, b in zip(op.dist_params(present.owner), op.dist_params(missing.owner), strict=True):
        # Each side masks the same original parameter.
        while a is not b:
            a, b = a.owner.inputs[0], b.owner.inputs[0]
        params.append(graph.cut(a))
    size = [
        pt.scalar(dtype="int64") for _ in range(graph.model.named_vars[name].ndim - op.ndim_supp)
    ]
    rng = present.owner.inputs[0]
    return op.make_node(rng, size, *params).default_output()


def refuse_likelihood_potentials(graph: ModelGraph, outcome: Outcome, rows: set[str]) -> None:
    """A Potential that reads the outcome or its covariates is part of the likelihood."""
    if not graph.model.potentials or outcome.observed is None:
        return
    (values,) = graph.evaluate([outcome.observed])
    watched = {outcome.name, *data_read([outcome.observed]), *rows}
    for potential in graph.model.potentials:
        copies = (
            x.data.size == values.size > 1 and np.array_equal(x.data.ravel(), values.ravel())
            for x in ancestors([graph.cut(potential)])
            if isinstance(x, Constant) and isinstance(x.data, np.ndarray)
        )
        if any(copies) or not watched.isdisjoint(data_read([graph.lower(potential)])):
            raise PredictiveError(
                f"The Potential {potential.name!r} reads the observations or covariates of "
                f"{outcome.name!r}, so it changes the likelihood in a way that cannot be read from "
                "the graph. Write the whole likelihood as one distribution (CustomDist, Censored, "
                "Truncated), or pass a model without it if it does not apply to new data."
            )

"""Check that a decoded state fits together, and try it, so that faults show before first use."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pandas as pd

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive import extended
from pymc_predictive.predictive.groups import Relabelling
from pymc_predictive.predictive.placement import Placement, awaited, group_dims
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.storage import limits
from pymc_predictive.predictive.storage.document import require
from pymc_predictive.predictive.storage.shapes import Shapes
from pymc_predictive.predictive.storage.withholding import covariates
from pymc_predictive.program.ensemble import Ensemble
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.law import Law, outcome
from pymc_predictive.program.node import VALUE, Node, toposort, variables
from pymc_predictive.program.parameter_map import ParameterMap

# Few enough that no trial is worth loading the compiled kernel.
_DRAWS = 4
_ROWS = 16


def vet(state: State) -> None:
    """Refuse a state that is inconsistent or past the limits, or whose program does not run."""
    pmap, at = state.pmap, state.placement
    _check_law(pmap.law)
    check_names(state)
    missing = awaited(pmap, pmap.law, at)
    absent = pmap.withheld.keys() - at.data.keys() if missing else set()
    _check_sizes(state, _made_up_rows(state, absent))
    _try_populations(pmap, pmap.evaluator(state.draws))
    if not missing:
        _try(state, state.source)
    if not pmap.bound:
        _try_other_rows(state)


def _made_up_rows(state: State, names: Iterable[str]) -> dict[str, np.ndarray]:
    """Zeros for these containers, at a few rows, whose count is not the present one."""
    pmap, found = state.pmap, {}
    for name in names:
        shape = list(state.placement.data.get(name, pmap.data[name]).shape)
        axis = pmap.row_axes.get(name)
        if axis is not None and not pmap.containers[name].broadcast[axis]:
            shape[axis] = _ROWS + (shape[axis] == _ROWS)
        found[name] = np.broadcast_to(0.0, shape)
    return found


def _check_sizes(state: State, given: dict[str, np.ndarray]) -> None:
    pmap, law = state.pmap, state.pmap.law
    data = {**pmap.data, **state.placement.data, **given}
    evaluator = Evaluator(state.draws, data, pmap.lengths, law.cache)
    Shapes(law, evaluator).check([*law.nodes, law.anchored])


def _try_other_rows(state: State) -> None:
    """Lengths that agree only by chance at the stored rows disagree at these."""
    pmap, at = state.pmap, state.placement
    given = _made_up_rows(state, {*covariates(pmap), *pmap.withheld})
    groups = {dim: at.coords[dim] for dim in at.coords.keys() & group_dims(pmap)}
    try:
        _check_sizes(state, given)
        source = replace(state, placement=Placement({**at.data, **given}, groups)).source
    except PredictiveError:
        # The model may refuse these made-up rows, as it may refuse any others.
        return
    _run_formulas(_thinned(source))


def _check_law(law: Law) -> None:
    ndim, outer = len(law.rulers), law.batch_ndim + law.joint_ndim
    limits.within(ndim, limits.RANK, "The rank of the outcome")
    require(min(law.batch_ndim, law.joint_ndim) >= 0 and outer <= ndim, "the count of batch dims")
    require(all(x.ndim == 1 for x in law.rulers), "the rank of a ruler")
    require(all(x.ndim == outer for x in law.atoms), "the rank of an atom")
    require(all(x.ndim >= outer for x in law.params.values()), "the rank of a parameter")
    if law.family is None:
        ranks = dict.fromkeys(("logp", "logcdf", "logccdf"), outer)
        ranks |= dict.fromkeys(("mean", "var", "draw"), ndim) | {"cov": outer + 2}
        require("logp" in law.formulas, "a law with no density")
        for name, x in law.formulas.items():
            require(x.ndim == ranks.get(name), f"the formula {name!r}")
    else:
        ranks = {name: outer + core for name, core in law.family.core_ndims.items()}
        require({name: x.ndim for name, x in law.params.items()} == ranks, "the set of parameters")
        require(law.family.event_ndim == ndim - outer, "the rank of the outcome")
        require(law.discrete == law.family.discrete and not law.formulas, "the family")
    densities = [x for name, x in law.formulas.items() if name.startswith("log")]
    others = [x for name, x in law.formulas.items() if not name.startswith("log")]
    others += [*law.params.values(), *law.rulers, *law.atoms]
    require(not any(x.varies & VALUE for x in others), "a parameter that reads the outcome")
    require(
        all(x is outcome(ndim) for x in toposort(densities) if x.kind == "value"), "the outcome"
    )


def check_names(state: State) -> None:
    """Every name refers to something of the right rank, and labels count what they label."""
    pmap, at = state.pmap, state.placement
    require(state.target is None or state.target.event_ndim == pmap.law.event_ndim, "the target")
    distinct = len(set(pmap.dims)) == len(pmap.dims) == len(pmap.law.rulers)
    require(distinct and sorted(pmap.order) == sorted(pmap.dims), "the list of dims")
    require(all(0 <= n <= limits.ARRAY_ELEMENTS for n in pmap.lengths.values()), "a dim's length")
    require(all(x.dtype == float for x in pmap.data.values()), "the type of a container")
    shapes = {
        "latent": {name: x.shape[:-1] for name, x in state.draws.values.items()},
        "data": {name: x.shape for name, x in pmap.data.items()},
        "dim": {dim: (n,) for dim, n in pmap.lengths.items()},
    }
    for node in toposort(pmap.nodes):
        if node.kind in shapes:
            shape = shapes[node.kind].get(node.name)
            require(shape is not None and len(shape) == node.ndim, f"the input {node.name!r}")
    for name, shape in [*shapes["latent"].items(), *shapes["data"].items()]:
        dims = pmap.variable_dims.get(name)
        require(dims is not None and len(dims) == len(shape), f"the list of dims of {name!r}")
    for name, shape in shapes["latent"].items():
        for dim, n in zip(pmap.variable_dims[name], shape, strict=True):
            labels = pmap.coords.get(dim or "")
            require(labels is None or len(labels) == n, f"the count of labels along {dim!r}")
    for name in [*at.data, *pmap.upstream, *pmap.withheld]:
        require(name in pmap.data, f"the container {name!r}")
        require(name not in at.data or at.data[name].ndim == pmap.data[name].ndim, repr(name))
    for name, prior in pmap.populations.items():
        if isinstance(prior, Node):
            ranked = name in shapes["latent"] and prior.ndim == len(shapes["latent"][name])
            require(ranked and not variables([prior], "value"), f"the population of {name!r}")


def _try_populations(pmap: ParameterMap, evaluator: Evaluator) -> None:
    """Draw from every prior, and put it in its latent's place as an unseen group would."""
    priors = [x for x in pmap.populations.values() if isinstance(x, Node)]
    if not priors:
        return
    Shapes(pmap.law, evaluator).check(priors)
    with suppress(PredictiveError):
        evaluator.whole(priors)
    for dim in group_dims(pmap):
        with suppress(PredictiveError):
            Relabelling(pmap, pmap.law, dim, pd.Index([object()]), pmap.data).apply()


def _thinned(source: Ensemble) -> Ensemble:
    chosen = np.flatnonzero(source.draws.weights)[:_DRAWS]
    return source.with_draws(source.draws.subset(chosen, np.ones(len(chosen))))


def _first_rows(ensemble: Ensemble) -> np.ndarray:
    return np.arange(min(ensemble.size, _ROWS))


def _run_formulas(ensemble: Ensemble) -> None:
    """Evaluate all but the sampler, which may rely on valid parameters, at the first rows."""
    law, evaluator, rows = ensemble.law, ensemble.evaluator, _first_rows(ensemble)
    shapes = Shapes(law, evaluator)
    outer = law.batch_ndim + law.joint_ndim
    for name, node in [*law.formulas.items(), *law.params.items(), *enumerate(law.atoms)]:
        count = len(shapes.outcome) if name in ("mean", "var", "draw") else outer
        fits = zip(shapes[node][:count], shapes.outcome, node.broadcast, strict=False)
        require(all(one or n == wanted for n, wanted, one in fits), f"the shape of {name!r}")
    nodes = [law.density("logp"), *law.params.values(), *law.atoms]
    nodes += [x for name, x in law.formulas.items() if name not in ("logp", "draw")]
    shapes.check(nodes)
    value = np.zeros((len(rows), *ensemble.event_shape, 2))
    evaluator.sweep(nodes, ensemble.shape, lambda *_: None, rows=rows, value=value)


def _try(state: State, source: Ensemble) -> None:
    few = _thinned(source)
    _run_formulas(few)
    if few.integrates:
        # Integration takes many nodes, however few the draws are.
        return
    few.validate()
    rows = _first_rows(few)
    if "draw" in few.law.formulas:
        few.sample(np.arange(len(few.draws)), np.random.default_rng(0), rows)
    if state.target is not None and rows.size:
        # A few draws may have no projection though all of them together do.
        with suppress(PredictiveError):
            extended.project(few, state.target, state.pmap.var_name, rows[:1])

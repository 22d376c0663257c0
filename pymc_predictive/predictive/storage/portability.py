"""Rid a state of what no file can hold: Python code, and PyTensor's own operations."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.placement import Placement
from pymc_predictive.predictive.state import State
from pymc_predictive.predictive.storage.programs import is_storable
from pymc_predictive.predictive.storage.withholding import refuse_observed_outcomes
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import (
    DRAW,
    RANDOM,
    VALUE,
    Node,
    data_read,
    substitute,
    toposort,
    variable,
    variables,
)

_MODEL = 'with mode="model" and load it with from_netcdf(path, model=...)'
_WITH_MODEL = f"Save it {_MODEL}."
_EITHER = f'Save it with mode="rows", bound to its present rows, or {_MODEL}.'


def _unstorable(nodes: Iterable[Node]) -> list[Node]:
    return [x for x in toposort(nodes) if not is_storable(x)]


def _refuse(nodes: Iterable[Node], where: str, advice: str) -> None:
    if found := _unstorable(nodes):
        names = sorted({getattr(x.attrs[0], "name", None) or x.op for x in found})
        raise PredictiveError(f"{where} uses {', '.join(names)}, which cannot be stored. {advice}")


def _lean(law: Law, integrates: bool) -> Law:
    """The law without the unstorable formulas that its density can stand in for."""
    scalar = len(law.rulers) == law.batch_ndim + law.joint_ndim
    # Inverting a distribution function cannot share an unseen group's effect between rows.
    needed = ("logp", "draw") if integrates else ("logp",)
    lost = {key for key, x in law.formulas.items() if key not in needed and _unstorable([x])}
    formulas = {key: x for key, x in law.formulas.items() if not scalar or key not in lost}
    return replace(law, formulas=formulas)


def _has_values(node: Node) -> bool:
    """Whether the draws and the rows determine a node, so that its values can stand in for it."""
    return not node.varies & (VALUE | RANDOM)


def _ways_out(state: State) -> str:
    bindable = all(map(_has_values, _unstorable(_lean(state.pmap.law, False).nodes)))
    return _EITHER if bindable or state.target is not None else _WITH_MODEL


def portable(state: State) -> State:
    """The state in allow-listed operations alone, able to do all that it did."""
    pmap, advice = state.pmap, _ways_out(state)
    if pmap.front_end is not None:
        raise PredictiveError(
            f"{pmap.var_name!r} reads new data through a formula, which cannot be stored. {advice}"
        )
    priors = {name: x for name, x in pmap.populations.items() if isinstance(x, Node)}
    for name, prior in priors.items():
        _refuse([prior], f"The prior of {name!r}, which unseen groups need,", advice)
    law = _lean(pmap.law, bool(priors))
    _refuse(law.nodes, f"The likelihood of {pmap.var_name!r}", advice)
    return replace(state, pmap=replace(pmap, law=law))


def bound_to_rows(state: State) -> State:
    """The state at its present rows only, with each unstorable operation replaced by its values."""
    pmap, source = state.pmap, state.source
    if state.target is not None:
        member = State.of_member(
            state.kind, pmap.var_name, state.target, state.parameters(), pmap.dims,
            source.event_shape, state.labels,
        )  # fmt: skip
        own = replace(member.pmap, order=pmap.order, replicated=pmap.replicated, bound=True)
        return replace(member, pmap=own, notes=state.notes)

    refuse_observed_outcomes(state, pmap.data)
    values, data = dict(state.draws.values), dict(source.evaluator.data)
    # Draws without weight keep their places, and so need values too.
    everywhere = replace(source.evaluator, draws=Draws.independent(values, len(state.draws)))

    def can_evaluate(x: Node) -> bool:
        return not is_storable(x) and _has_values(x)

    inputs = {}
    for k, node in enumerate(filter(can_evaluate, toposort(source.law.nodes, stop=can_evaluate))):
        name = f"{getattr(node.attrs[0], 'name', node.op)} #{k}"
        if node.varies & DRAW:
            values[name] = everywhere.by_draw({name: node})[name]
        else:
            data[name] = np.asarray(everywhere.whole([node])[0], float)
        inputs[node] = variable("latent" if node.varies & DRAW else "data", name, node.broadcast)
    law = source.law.replaced(lambda nodes: substitute(nodes, inputs))
    law = _lean(law, source.integrates)
    _refuse(law.nodes, f"The likelihood of {pmap.var_name!r}", _WITH_MODEL)

    needed = variables(law.nodes, "latent")
    at_point = state.draws.values if state.kind in ("plugin", "truth") else {}
    values = {name: x for name, x in values.items() if name in needed or name in at_point}
    data = {name: data[name] for name in variables(law.nodes, "data")}
    # The outcome's labels are now the present ones, which the draws do not follow.
    relabelled = [dim for dim in pmap.dims if state.labels.get(dim) is not pmap.coords.get(dim)]
    dims = {name: (None,) * x.ndim for name, x in data.items()} | {
        name: tuple(
            None if dim in relabelled else dim
            for dim in pmap.variable_dims.get(name, [None] * (x.ndim - 1))
        )
        for name, x in values.items()
    }
    named = {dim for own in dims.values() for dim in own}
    own = replace(
        pmap, law=law, data=data, lengths=source.evaluator.dims, variable_dims=dims,
        coords={dim: x for dim, x in pmap.coords.items() if dim in named} | state.labels,
        populations={}, upstream={}, aliases={}, front_end=None, bound=True,
        outcome_data=tuple(x for x in pmap.outcome_data if x not in data_read(law.nodes)),
        withheld={k: x for k, x in pmap.withheld.items() if k in data and data[k] is pmap.data[k]},
    )  # fmt: skip
    draws = replace(state.draws, values=values)
    return replace(state, pmap=own, draws=draws, placement=Placement(seed=state.placement.seed))

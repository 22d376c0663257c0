"""Assemble the parameter map of one observed variable."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from pytensor.graph.traversal import ancestors

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.laws import LawReader
from pymc_predictive.bridge.outcomes import Outcome, find_outcome, refuse_likelihood_potentials
from pymc_predictive.bridge.populations import distribution_inputs, population
from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.axes import AxisMap
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import DRAW, Node, data_read, substitute, variables
from pymc_predictive.program.parameter_map import ParameterMap, row_axes
from pymc_predictive.program.statistics import freeze

EventDims = str | int | Sequence[str | int] | None


def joint_axes(event_dims: EventDims, outcome: Outcome) -> list[int]:
    """The distribution's axes that ``event_dims`` names."""
    names = [event_dims] if isinstance(event_dims, str | int) else list(event_dims or ())
    count = len(outcome.order)
    names = [outcome.order[n] if isinstance(n, int) and -count <= n < count else n for n in names]
    if unknown := [name for name in names if name not in outcome.dims]:
        raise PredictiveError(
            f"event_dims names {unknown}, but the dims of {outcome.name!r} are {outcome.order}."
        )
    return [outcome.dims.index(name) for name in names]


def read_map(
    graph: ModelGraph,
    var_name: str | None,
    event_dims: EventDims,
    available: Collection[str],
    low_rank: bool = True,
) -> ParameterMap:
    """Read a likelihood, given the names of the latents whose values are at hand."""
    key = (
        "map",
        var_name,
        str(event_dims),
        frozenset(available).intersection(graph.latents),
        low_rank,
    )
    known = graph.cache.get(key)
    if known is not None and graph.rewound.isdisjoint(known[1]) and known[2] == graph.lengths:
        return known[0]
    pmap, sources = _read_map(graph, var_name, event_dims, available, low_rank)
    if graph.rewound.isdisjoint(sources):
        graph.cache[key] = pmap, sources, graph.lengths
    return pmap


def _read_map(
    graph: ModelGraph,
    var_name: str | None,
    event_dims: EventDims,
    available: Collection[str],
    low_rank: bool,
) -> tuple[ParameterMap, set[str]]:
    """The map, and the containers whose training values went into it."""
    outcome = find_outcome(graph, var_name)
    joint = joint_axes(event_dims, outcome)
    reader = LawReader(outcome.name, outcome.rv, graph, outcome.shape, joint)
    law, layout = reader.read(low_rank)
    dims = tuple(outcome.dims[a] for a in layout.axes)
    bare = ParameterMap(
        outcome.name,
        law,
        dims,
        tuple(dim for dim in outcome.order if dim in dims),
        variable_dims=graph.dims,
        coords=graph.coords,
        replicated=len(dims) < len(outcome.dims),
    )
    populations = _populations(graph, bare, available)
    priors = [x for x in populations.values() if isinstance(x, Node)]
    parents = _data_dependent_priors(graph, bare.latents)

    shapes = {name: x.shape for name, x in graph.data.items()}
    observed = data_read([outcome.observed]) if outcome.observed is not None else []
    rows = row_axes(AxisMap([law.anchored, *priors]), law.anchored, shapes)
    refuse_likelihood_potentials(graph, outcome, set(rows))
    everything = [*law.nodes, *priors, *(x for nodes in parents.values() for x in nodes)]
    frozen = freeze(everything, dict.fromkeys(observed, 0) | rows, graph.evaluator)
    if (
        frozen
        and not graph.rewound
        and any(
            length != outcome.shape[a]
            for a, length in zip(layout.batch, _row_counts(graph, law), strict=False)
            if length
        )
    ):
        raise PredictiveError(
            f"The covariates of {outcome.name!r} have been changed since it was observed, so the "
            "statistics of the training rows in its graph are lost. Set the training data back, "
            "and give the new data to Predictive.at."
        )
    fitted = law.replaced(lambda nodes: substitute(nodes, frozen)) if frozen else law
    result = replace(
        bare,
        law=fitted,
        populations={
            name: substitute([x], frozen)[0] if isinstance(x, Node) else x
            for name, x in populations.items()
        },
        upstream={
            container: name
            for name, nodes in parents.items()
            for container in data_read(substitute(nodes, frozen))
        },
    )

    read = set(variables(result.nodes, "data")) | set(result.upstream)
    named = [*result.latents, *read]
    used_dims = {*dims, *variables(result.nodes, "dim"), *(d for n in named for d in graph.dims[n])}
    measured = {x.name for x in ancestors([graph.model.named_vars[outcome.name]])} & set(graph.data)
    ignored = (measured - set(data_read(everything)) | set(observed)) - read
    result = replace(
        result,
        data={name: x for name, x in graph.data.items() if name in read},
        lengths={dim: n for dim, n in graph.lengths.items() if dim in used_dims},
        coords={dim: labels for dim, labels in graph.coords.items() if dim in used_dims},
        variable_dims={name: own for name, own in graph.dims.items() if name in named},
        ignored=tuple(sorted(ignored)),
        outcome_data=tuple(observed),
        aliases={name: source for name, source in graph.aliases.items() if source in read},
    )
    return result, set(variables(everything, "data"))


def _row_counts(graph: ModelGraph, law: Law) -> list[int]:
    """The length of each axis of the outcome where data gives it, and else 0."""
    return [0 if n.varies & DRAW else int(graph.evaluate([n])[0]) for n in law.lengths]


def _populations(
    graph: ModelGraph, bare: ParameterMap, available: Collection[str]
) -> dict[str, Node | str]:
    """The priors of all latents that have a group dim, and of the groups above those."""
    found: dict[str, Node | str] = {}
    anchored = bare.law.anchored
    while True:
        priors = [x for x in found.values() if isinstance(x, Node)]
        axes = AxisMap([anchored, *priors]) if priors else bare.law.axis_map
        origins = [origin for gathered, _ in axes.gathers for origin in axes[gathered]]
        origins += [
            origin
            for axis in range(anchored.ndim)
            for origin in axes[anchored, axis]
            if bare.may_be_groups(bare.dim_of(origin))
        ]
        groups = {bare.dim_of(origin) for origin in origins if origin[0].kind == "latent"}
        todo = [
            name
            for name in variables([anchored, *priors], "latent")
            if name not in found and groups.intersection(graph.dims[name]) & set(graph.coords)
        ]
        if not todo:
            return found
        for name in todo:
            prior = found[name] = population(graph, name)
            parents = variables([prior], "latent") if isinstance(prior, Node) else {}
            if missing := [parent for parent in parents if parent not in available]:
                found[name] = f"no value was given for its parameters {missing}"


def _data_dependent_priors(graph: ModelGraph, needed: Collection[str]) -> dict[str, list[Node]]:
    """The parameters of each prior that reads data, among these latents and those above them."""
    above = set(ancestors([graph.latents[name] for name in needed]))
    blockers = set(graph.model.basic_RVs)
    return {
        name: distribution_inputs(graph, rv)
        for name, rv in graph.latents.items()
        if rv in above and any(x.name in graph.data for x in ancestors(rv.owner.inputs, blockers))
    }

"""The model's own log density and transforms as programs, for finding a plugin's point."""

from collections.abc import Collection

import pymc as pm
from pytensor.graph.basic import Variable

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.outcomes import unwrapped
from pymc_predictive.program import build
from pymc_predictive.program.node import Node, substitute, variable


def log_density(graph: ModelGraph, priors: bool) -> Node:
    """The log likelihood of all observed variables and, if asked, the log prior.

    As in ``pm.find_MAP``, no Jacobian is added.
    """
    key = "log density", priors
    if key not in graph.cache:
        graph.cache[key] = _log_density(graph, priors)
    return graph.cache[key]


def _log_density(graph: ModelGraph, priors: bool) -> Node:
    model, lower = graph.model, graph.lowering(collect=False)
    terms = [graph.cut(x) for x in model.potentials] if priors else []
    for rv in model.basic_RVs if priors else model.observed_RVs:
        distribution, axes = unwrapped(graph.cut(rv, keep=True))
        terms.append(pm.logp(distribution, graph.cut(rv).transpose(axes), warn_rvs=False))
    return sum((build.reduce("sum", lower(x)) for x in terms), build.as_node(0.0))


def transforms(
    graph: ModelGraph, names: Collection[str]
) -> tuple[dict[str, Node], dict[str, Node]]:
    """Maps from these latents to unconstrained space, and back.

    The way back reads the unconstrained values from latents named "<name>::free".
    """
    key = "transforms", frozenset(names)
    if key not in graph.cache:
        graph.cache[key] = _transforms(graph, names)
    return graph.cache[key]


def _transforms(
    graph: ModelGraph, names: Collection[str]
) -> tuple[dict[str, Node], dict[str, Node]]:
    forward: dict[str, Node] = {}
    backward: dict[str, Node] = {}
    constrained: dict[Node, Node] = {}
    for name, rv in graph.latents.items():
        if name not in names:
            continue
        transform, value = graph.model.rvs_to_transforms[rv], graph.lower(rv)
        forward[name] = value
        if transform is not None and getattr(transform, "name", "") != "circular":
            free: Variable = transform.forward(rv, *rv.owner.inputs)
            forward[name] = graph.lower(free)
            stand_in = variable("latent", f"{name}::free", [n == 1 for n in free.type.shape])
            symbol = graph.placeholder(free, stand_in)
            back = graph.lower(transform.backward(symbol, *rv.owner.inputs))
            (backward[name],) = substitute([back], constrained)
        else:
            backward[name] = variable("latent", f"{name}::free", value.broadcast)
        constrained[value] = backward[name]
    return forward, backward

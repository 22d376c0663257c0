"""What differential geometry needs from PyMC: priors, Jacobians, starting points, derivatives."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.initial_point import make_initial_point_expression
from pytensor.compile.mode import Mode
from pytensor.gradient import NullTypeGradError, grad
from pytensor.graph.basic import Variable
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.graph.traversal import ancestors

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.opaque import Opaque
from pymc_predictive.bridge.outcomes import unwrapped
from pymc_predictive.bridge.trace import aligned
from pymc_predictive.errors import PredictiveError
from pymc_predictive.program import build
from pymc_predictive.program.node import Node, make
from pymc_predictive.program.parameter_map import full_name


def readers(graph: ModelGraph, among: Iterable[Variable], names: Collection[str]) -> list[Variable]:
    """Those of the variables that depend, however indirectly, on one of these latents."""
    latents = {graph.latents[name] for name in names}
    return [x for x in among if not latents.isdisjoint(ancestors([x]))]


def log_prior(graph: ModelGraph, names: Collection[str]) -> Node:
    """The log prior of these latents, with the potentials that bear on them and no Jacobian."""
    terms = [graph.cut(x) for x in readers(graph, graph.model.potentials, names)]
    for rv in (graph.latents[name] for name in names):
        distribution, axes = unwrapped(graph.cut(rv, keep=True))
        terms.append(pm.logp(distribution, graph.cut(rv).transpose(axes), warn_rvs=False))
    lower = graph.lowering(collect=False)
    return sum((build.reduce("sum", lower(x)) for x in terms), build.as_node(0.0))


def log_jacobian(graph: ModelGraph, name: str, free: Node) -> Node:
    """What a latent's log density gains in its unconstrained coordinates ``free``."""
    rv = graph.latents[name]
    transform = graph.model.rvs_to_transforms[rv]
    symbol = graph.placeholder(transform.forward(rv, *rv.owner.inputs), free)
    return build.reduce("sum", graph.lower(transform.log_jac_det(symbol, *rv.owner.inputs)))


def unconstrained_name(graph: ModelGraph, name: str) -> str:
    """PyMC's name for a latent's unconstrained coordinates, such as ``p_simplex__``."""
    return graph.model.rvs_to_values[graph.latents[name]].name


def is_angle(graph: ModelGraph, name: str) -> bool:
    """Whether a latent lives on the circle."""
    return getattr(graph.model.rvs_to_transforms[graph.latents[name]], "name", "") == "circular"


def initial_point(graph: ModelGraph, start: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """Where PyMC would start each latent, but for the values given, with no compilation."""
    model = graph.model
    given = {full_name(name, graph.latents): x for name, x in start.items()}
    if unknown := [name for name in given if name not in graph.latents]:
        raise PredictiveError(f"start names {unknown}, but the latents are {list(graph.latents)}.")
    chosen = {graph.latents[name]: aligned(x, graph, name, []) for name, x in given.items()}
    values = make_initial_point_expression(
        free_rvs=model.free_RVs,
        rvs_to_transforms=dict.fromkeys(model.free_RVs),
        initval_strategies=model.rvs_to_initial_values | chosen,
    )
    # Some starting values read a variable for its shape, which must not build its sampler.
    values = rewrite_graph(values, include=("ShapeOpt", "canonicalize", "specialize"), clone=True)
    function = pytensor.function([], values, mode=Mode("py", None))
    return {name: np.asarray(x, float) for name, x in zip(graph.latents, function(), strict=True)}


def expression(graph: ModelGraph, x: Any) -> Node:
    """Numbers, or an expression of the model's variables, as a program."""
    return graph.lower(x if isinstance(x, Variable) else pt.constant(np.asarray(x, dtype=float)))


def opaque_tangent(node: Node, *changes: Node | None) -> Node:
    """The derivative of an operation that only PyTensor knows, such as a ``scan``."""
    (op,) = node.attrs
    moved = {x: t for x, t in zip(op.inputs, changes, strict=True) if t is not None}
    directions, cotangent = [x.type() for x in moved], pt.zeros_like(op.output)
    # Few operations have a forward rule, but the reverse rule is linear and can be transposed.
    try:
        pulled = grad(None, list(moved), known_grads={op.output: cotangent})
        product = sum((x * t).sum() for x, t in zip(pulled, directions, strict=True))
        pushed = grad(product, cotangent, disconnected_inputs="ignore")
    except (NotImplementedError, NullTypeGradError) as error:
        raise PredictiveError(
            f"PyTensor cannot differentiate the operation {op.name} often enough. Write the model "
            "without it, or use a predictive that is built from draws."
        ) from error
    return make(
        "opaque", [*node.inputs, *moved.values()], Opaque([*op.inputs, *directions], pushed)
    )

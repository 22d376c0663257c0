"""The priors of group effects, from which an unseen group's effect is drawn."""

import pytensor.tensor as pt
from pymc.distributions.transforms import _default_transform
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.opaque import UnsupportedRandomness, is_dense
from pymc_predictive.bridge.outcomes import unwrapped
from pymc_predictive.program import build
from pymc_predictive.program.node import Node, make, rewrite, toposort, variable

_KEYS_PER_LATENT = 1024


def population(graph: ModelGraph, name: str) -> Node | str:
    """A latent's prior as a function of its parents and of noise, or the reason it has none."""
    model, latent = graph.model, graph.latents[name]
    transform = model.rvs_to_transforms[latent]
    if transform is not None and not hasattr(latent.type, "dims"):
        if type(transform) is not type(_default_transform(latent.owner.op, latent)):
            return "its transform constrains the groups jointly"
    if latent in ancestors(model.potentials, blockers=model.basic_RVs):
        return "a Potential changes its prior"
    rv, axes = unwrapped(graph.cut(latent, keep=True))
    own = graph.lower(latent)
    count = rv.ndim - rv.owner.op.ndim_supp
    sizes = {}
    for axis in axes[:count]:
        dim = graph.dims[name][axis]
        ruler = (variable("dim", dim, [False]), 0) if dim in graph.lengths else (own, axis)
        sizes[pt.scalar(dtype="int64")] = build.length(*ruler)
    try:
        node = graph.lowering(sizes)(graph.resized(rv, sizes))
    except (UnsupportedRandomness, NotImplementedError):
        node = None
    if node is None or any(x.op == "opaque_random" for x in toposort([node])):
        return "its prior has no sampler"
    offset = _KEYS_PER_LATENT * list(graph.latents).index(name)

    def as_noise(x: Node, inputs: list[Node]) -> Node | None:
        return make("noise", inputs, x.attrs[0], offset + x.attrs[1]) if x.op == "random" else None

    return build.shuffle(rewrite([node], as_noise)[0], map(axes.index, range(rv.ndim)))


def distribution_inputs(graph: ModelGraph, rv: Variable) -> list[Node]:
    """The parameters of a random variable, looking inside the distributions it is composed of."""
    lower, nodes = graph.lowering(), []
    stack = list(unwrapped(graph.cut(rv, keep=True))[0].owner.inputs)
    while stack:
        x = stack.pop()
        if is_dense(x):
            try:
                nodes.append(lower(x))
            except UnsupportedRandomness:
                stack.extend(x.owner.inputs)
    return nodes

"""Read an unnamed ``.dist()`` that belongs to no model."""

from collections.abc import Sequence

import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import ancestors

from pymc_predictive.bridge.graph import ModelGraph
from pymc_predictive.bridge.laws import LawReader
from pymc_predictive.bridge.opaque import is_dense
from pymc_predictive.errors import PredictiveError
from pymc_predictive.program.law import Law


def read_distribution(
    rv: Variable, shape: Sequence[int], joint: Sequence[int]
) -> tuple[Law, list[int]]:
    """Its law when broadcast to ``shape``, and the axes of that shape which the law has."""
    if not isinstance(getattr(rv.owner and rv.owner.op, "ndim_supp", None), int):
        raise PredictiveError(
            "The truth must be a distribution, and not an expression. Wrap a transformed one in "
            "pm.CustomDist.dist(dist=...)."
        )
    graph = ModelGraph(pm.Model(model=None))
    shared = [x for x in ancestors([rv]) if isinstance(x, SharedVariable) and is_dense(x)]
    rv = clone_replace(rv, {x: x.type.make_constant(x.get_value()) for x in shared})
    support = rv.owner.op.ndim_supp
    outer = len(shape) - support
    if outer < 0 or not set(range(outer, len(shape))) <= set(joint):
        raise PredictiveError(
            "The truth is multivariate, but the predictive has no such event dim."
        )
    if rv.ndim < len(shape):
        rv = change_dist_size(rv, (1,) * (len(shape) - rv.ndim), expand=True)
    if rv.ndim > len(shape):
        rv = change_dist_size(rv, None)
        rv = change_dist_size(rv, (1,) * max(len(shape) - rv.ndim, 0), expand=True)
    if rv.ndim != len(shape) or any(
        n not in (None, 1, m) for n, m in zip(rv.type.shape, shape, strict=True)
    ):
        raise PredictiveError(
            f"The truth's shape {rv.type.shape} does not broadcast to {tuple(shape)}."
        )
    law, layout = LawReader("the truth", rv, graph, shape, joint).read(low_rank=False)
    return law, layout.axes

"""Fitted constants: statistics of the training rows keep their values at new rows."""

from collections.abc import Mapping, Sequence

from pymc_predictive.program.axes import AxisMap
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.node import DATA, SHAPE, Node, constant, data_read
from pymc_predictive.program.ops import ELEMENTWISE

_DATA_ALONE = DATA | SHAPE


def freeze(
    outputs: Sequence[Node], row_axes: Mapping[str, int], training: Evaluator
) -> dict[Node, Node]:
    """Constants for the nodes that reduce data alone over its rows.

    The count that divides a sum is part of the mean, and is frozen with it. Other shapes stay live.
    """
    axes = AxisMap(outputs)
    frozen: dict[Node, None] = {}
    for node in axes.nodes:
        if node.varies & ~_DATA_ALONE or not node.inputs:
            continue
        if node.op in ("reduce", "contract") or (node.op == "scatter" and node.attrs[1]):
            if any(x.kind == "data" and row_axes.get(x.name) == a for x, a in axes.lost(node)):
                frozen[node] = None
        elif node.op in ELEMENTWISE or node.op in ("shuffle", "fill"):
            others = [x for x in node.inputs if x not in frozen]
            counts = all(all(x.broadcast) and not x.varies & DATA for x in others)
            measured = any(x.varies & SHAPE for x in others)
            if len(others) < len(node.inputs) and counts:
                if not measured or node.op in ("divide", "multiply"):
                    frozen[node] = None
    values = training.whole(list(frozen))
    return {
        node: constant(value, f"a statistic of {', '.join(map(repr, data_read([node])))}")
        for node, value in zip(frozen, values, strict=True)
    }

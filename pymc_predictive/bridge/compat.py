"""The differences between PyTensor 2 (PyMC 5) and PyTensor 3 (PyMC 6)."""

from typing import Any

import pymc as pm
import pytensor
from pytensor.graph.basic import Apply, Constant
from pytensor.tensor import subtensor

PYTENSOR_3 = int(pytensor.__version__.split(".")[0]) >= 3
GRADIENT_METHOD = "pullback" if PYTENSOR_3 else "L_op"
"""The name of an Op's reverse-mode derivative."""


def has_sound_cdf(op: Any) -> bool:
    """Whether PyMC's distribution function agrees with its density; two in PyMC 5 do not."""
    return PYTENSOR_3 or not isinstance(op, (pm.Wald, pm.DiscreteUniform))


def index_key(node: Apply, first: int) -> tuple[Any, ...]:
    """The index of an indexing node, whose index inputs start at position ``first``."""
    inputs = node.inputs[first:]
    key = subtensor.indices_from_subtensor(inputs, getattr(node.op, "idx_list", None))
    return tuple(key) if PYTENSOR_3 else tuple(map(_plain_index, key))


def _plain_index(item: Any) -> Any:
    """PyTensor 2 passes the slices and Nones of an advanced index as variables."""
    if isinstance(item, slice):
        return slice(*map(_plain_index, (item.start, item.stop, item.step)))
    match type(getattr(item, "type", None)).__name__:
        case "NoneTypeT":
            return None
        case "SliceType":
            return _plain_index(
                item.data if isinstance(item, Constant) else slice(*item.owner.inputs)
            )
    return item


def axis_and_operands(node: Apply) -> tuple[int, list[Any]]:
    """The axis of a join, split or sort, which PyTensor 2 passes as an input."""
    if PYTENSOR_3:
        return node.op.axis, node.inputs
    operands = list(node.inputs)
    axis = operands.pop(0 if type(node.op).__name__ == "Join" else 1)
    return int(pytensor.tensor.get_scalar_constant_value(axis)), operands

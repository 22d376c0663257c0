"""A description of a model that is the same in every process that builds it."""

from typing import Any

import numpy as np
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors

from pymc_predictive.bridge.graph import ModelGraph


def structure(graph: ModelGraph) -> list[Any]:
    """The operations, constants and data of a model, without the values of its observations."""
    model = graph.model
    variables = list(ancestors([*model.basic_RVs, *model.potentials]))
    positions = {x: k for k, x in enumerate(variables)}
    steps: list[Any] = []
    for x in variables:
        if x.owner:
            op = getattr(x.owner.op, "scalar_op", x.owner.op)
            steps.append([type(op).__name__, [positions[parent] for parent in x.owner.inputs]])
        elif isinstance(x, Constant) and isinstance(x.data, np.ndarray):
            steps.append(x.data)
    outcomes = set(graph.aliases.values())
    data = {name: x.shape if name in outcomes else x for name, x in graph.data.items()}
    return [steps, data, graph.lengths]

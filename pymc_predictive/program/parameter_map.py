"""Everything that a predictive keeps of its model."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pymc_predictive.program.axes import Axis, AxisMap, Origins
from pymc_predictive.program.draws import Draws
from pymc_predictive.program.evaluator import Evaluator
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import Node, variables

Dims = tuple[str | None, ...]


def full_name(name: str, known: Collection[str]) -> str:
    """A name as the model knows it: inside a nested model, a unique suffix is enough."""
    matches = [full for full in known if full.endswith(f"::{name}")]
    return matches[0] if name not in known and len(matches) == 1 else name


@dataclass(frozen=True, eq=False)
class ParameterMap:
    """The law of one observed variable, with the names and training data around it."""

    var_name: str
    law: Law
    dims: tuple[str, ...]
    """The names of the law's axes."""
    order: tuple[str, ...]
    """The same names in the model's order."""
    coords: Mapping[str, pd.Index] = field(default_factory=dict)
    data: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The training values of the containers that the law or a population reads."""
    lengths: Mapping[str, int] = field(default_factory=dict)
    """The training lengths of the dims that they read."""
    variable_dims: Mapping[str, Dims] = field(default_factory=dict)
    """The dims of each latent, in the model's order, and of each container."""
    populations: Mapping[str, Node | str] = field(default_factory=dict)
    """For each group effect, its prior as a function of noise, or why it has none."""
    upstream: Mapping[str, str] = field(default_factory=dict)
    """Containers that a needed latent's prior reads, each with that latent."""
    ignored: tuple[str, ...] = ()
    """Containers that PyMC needs at new rows only for their shape, such as dummy outcomes."""
    outcome_data: tuple[str, ...] = ()
    """The containers that hold the observed outcomes."""
    aliases: Mapping[str, str] = field(default_factory=dict)
    """Observed variables that feed this one, each with the container of its values."""
    replicated: bool = False
    """Whether the observed variable has axes that were dropped as replicates."""
    front_end: Callable[[Any], tuple[Mapping[str, Any], Mapping[str, Any]]] | None = None
    """Turns what users give to ``at`` into data and coords, as a Bambi formula does."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """Containers whose training values a file left out, each with their digest or "".

    In ``data`` they are stand-ins of the right shape.
    """
    bound: bool = False
    """Whether a file has tied the map to its rows, so that it takes no new data."""

    @property
    def nodes(self) -> list[Node]:
        """The law's nodes and the populations."""
        return self.law.nodes + [x for x in self.populations.values() if isinstance(x, Node)]

    @cached_property
    def latents(self) -> dict[str, Node]:
        """The latent variables whose draws are needed."""
        return variables(self.nodes, "latent")

    @cached_property
    def containers(self) -> dict[str, Node]:
        """The data containers that the law reads."""
        return variables(self.law.nodes, "data")

    def evaluator(self, draws: Draws) -> Evaluator:
        """These draws at the training rows."""
        return Evaluator(draws, self.data, self.lengths, self.law.cache)

    def dim_of(self, origin: Axis) -> str | None:
        """The model's name for an axis of an input."""
        node, axis = origin
        if node.kind == "dim":
            return node.name
        dims = self.variable_dims.get(node.name) if node.op == "input" else None
        return dims[axis] if dims else None

    def may_be_groups(self, dim: str | None) -> bool:
        """Whether labels along this dim name lasting groups, and do not merely number the rows."""
        labels = self.coords.get(dim or "")
        if labels is None:
            return False
        alone = (
            self.dims[: self.law.batch_ndim + self.law.joint_ndim] == (dim,) and not self.replicated
        )
        return not alone or labels.inferred_type == "string"

    @cached_property
    def row_axes(self) -> dict[str, int]:
        """For each container that has rows, the axis along which they run."""
        shapes = {name: x.shape for name, x in self.data.items()}
        return row_axes(self.law.axis_map, self.law.anchored, shapes)


def row_axes(axes: AxisMap, outcome: Node, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, int]:
    """Find the axis of each container along which it holds observations or groups.

    That is its first axis that reaches the outcome, unless parameters index that one and a later
    one is longer. Failing that, it is an axis that is indexed by data or reduced by the density.
    """
    candidates: list[Origins] = [axes[outcome, a] for a in range(outcome.ndim)]
    found: dict[str, tuple[int, Origins]] = {}
    for origins in candidates:
        for node, axis in sorted(origins, key=lambda origin: origin[1]):
            if node.kind == "data":
                first, beside = found.setdefault(node.name, (axis, origins))
                shape = shapes[node.name]
                if shape[axis] > shape[first] and any(x.kind == "latent" for x, _ in beside):
                    found[node.name] = axis, origins
    others = [axes[gathered] for gathered, _ in axes.gathers]
    others += [axes[axis] for axis in axes.own_event_axes]
    others += [lost for node, lost in axes.losses if node.op == "scatter"]
    for origins in others:
        for node, axis in sorted(origins, key=lambda origin: origin[1]):
            if node.kind == "data":
                found.setdefault(node.name, (axis, origins))
    return {name: axis for name, (axis, _) in found.items()}

"""Match groups by label, and draw an unseen group's effect from its population."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.rows import describe
from pymc_predictive.program import build, indexing
from pymc_predictive.program.axes import Axis, AxisMap, Origins, reads_data
from pymc_predictive.program.law import Law
from pymc_predictive.program.node import (
    Node,
    constant,
    data_read,
    make,
    rewrite,
    toposort,
    variables,
)
from pymc_predictive.program.parameter_map import ParameterMap
from pymc_predictive.program.simplify import scalar


def _supplies(index: Node) -> list[str]:
    """The containers that an index's values come from; in ``table[g]``, that is the table."""
    names, stack, seen = [], [index], set()
    while stack:
        if (node := stack.pop()) not in seen and node.op != "length":
            seen.add(node)
            names += [node.name] if node.kind == "data" else []
            stack.extend(node.inputs[:1] if node.op in ("take", "pick") else node.inputs)
    return names


def _code(index: Node) -> tuple[Node, float] | None:
    """The container that an index is read from, and the constant added to it, if that is all."""
    shift = 0.0
    while index.inputs:
        if index.op in ("add", "subtract") and (step := scalar(index.inputs[1])) is not None:
            shift += step if index.op == "add" else -step
        elif index.op not in ("shuffle", "trunc", "take", "fill", "reshape", "slice"):
            return None
        index = index.inputs[0]
    return index, shift


@dataclass(frozen=True)
class Relabelling:
    """New labels along one dim, for a law whose data follows their order."""

    pmap: ParameterMap
    law: Law
    dim: str
    labels: pd.Index
    given: Collection[str]
    extended: set[str] = field(default_factory=set)
    """Latents that another dim has already extended to unseen groups."""

    @cached_property
    def positions(self) -> np.ndarray:
        """Each label's place in training, or -1."""
        trained = self.pmap.coords[self.dim]
        if not (self.labels.is_unique and trained.is_unique) or self.labels.hasnans:
            raise PredictiveError(f"The labels of {self.dim!r} must be distinct and not missing.")
        positions = trained.get_indexer(self.labels)
        if (positions >= 0).all():
            return positions
        text = np.isin([*map(str, self.labels)], [*map(str, trained)])
        if (confused := (positions < 0) & text).any():
            raise PredictiveError(
                f"The label {self.labels[confused][0]!r} of {self.dim!r} looks like a training "
                f"label but has another type. Give the labels as {trained.inferred_type} values."
            )
        return positions

    @cached_property
    def unseen(self) -> np.ndarray:
        return self.positions < 0

    def _refusal(self, cause: str) -> PredictiveError:
        task = (
            f"predict the unseen groups {self.labels[self.unseen][:5].tolist()}"
            if self.unseen.any()
            else "match the labels"
        )
        return PredictiveError(f"Cannot {task} of {self.dim!r}: {cause}.")

    @cached_property
    def priors(self) -> dict[Node, Node]:
        """The population of every latent along the dim that unseen groups need."""
        found: dict[Node, Node] = {}
        stack = list(variables(self.law.nodes, "latent").values()) if self.unseen.any() else []
        while stack:
            latent = stack.pop()
            if latent in found or self.dim not in self.pmap.variable_dims[latent.name]:
                continue
            prior = self.pmap.populations.get(latent.name, "it is not a group effect")
            if latent.name in self.extended:
                prior = "it has unseen groups along two dims at once"
            if isinstance(prior, str):
                raise self._refusal(
                    f"{latent.name!r} has no population to draw from, since {prior}"
                )
            found[latent] = prior
            stack.extend(variables([prior], "latent").values())
        return found

    @cached_property
    def axes(self) -> AxisMap:
        # Lining each latent up with its prior ties their axes together.
        pairs = [make("add", pair) for pair in self.priors.items()]
        return AxisMap([*self.law.axis_map.nodes, *pairs]) if pairs else self.law.axis_map

    @cached_property
    def members(self) -> Origins:
        """Every input axis that runs along the groups: named so, or used alongside one that is."""
        axes = self.axes
        leaves = (
            (x, a)
            for x in axes.nodes
            if x.op == "input" and x.kind != "value"
            for a in range(x.ndim)
        )
        members = {origin for origin in leaves if self.pmap.dim_of(origin) == self.dim}
        links = [frozenset().union(*(axes[axis] for axis in tie)) for tie in axes.ties]
        by_index: dict[Node, Origins] = {}
        for axis, index in axes.gathers:
            by_index[index] = by_index.get(index, frozenset()) | axes[axis]
        links += by_index.values()
        while grown := [link for link in links if link & members and not link <= members]:
            members.update(*grown)
        # Behind a loop or a reshape, other dims may come along.
        return frozenset(x for x in members if self.pmap.dim_of(x) in (self.dim, None))

    def _is_given(self, origin: Axis) -> bool:
        return origin[0].kind == "data" and origin[0].name in self.given

    @cached_property
    def gathers(self) -> list[tuple[Axis, Node]]:
        return [pair for pair in self.axes.gathers if self.axes[pair[0]] & self.members]

    @cached_property
    def on_outcome(self) -> bool:
        outcome = self.law.anchored
        return any(self.axes[outcome, a] & self.members for a in range(outcome.ndim))

    def apply(self) -> Law:
        """The law at the new labels."""
        if not self.members:
            return self.law
        if self.unseen.any() or self.on_outcome or any(map(self._is_given, self.members)):
            return self._reordered()
        return self._translated()

    def _follows_labels(self, index: Node) -> bool:
        """Whether the index's values were given, and so count in the order of the new labels."""
        return any(name in self.given for name in _supplies(index))

    def _refuse_other_uses(self, names: Collection[str]) -> None:
        """A code that is also used as a number would change its meaning with the labels."""
        indexes = {index for _, index in self.gathers}
        stack, seen = [self.law.anchored], set()
        while stack:
            if (node := stack.pop()) in seen or node.op == "length":
                continue
            seen.add(node)
            if node.kind == "data" and node.name in names:
                raise self._refusal(f"the model also uses the codes in {node.name!r} as numbers")
            gathers = node.op in ("take", "pick")
            stack.extend(
                x for k, x in enumerate(node.inputs) if not (gathers and k and x in indexes)
            )

    def _translated(self) -> Law:
        """Send each new index back to the training order, which any model of groups allows."""
        if not any(name in self.given for _, x in self.gathers for name in data_read([x])):
            raise self._refusal("the index that refers to them was not given along with them")
        reshaped = (
            x for node in self.axes.nodes if node.op == "reshape" for x in self.axes.mixed(node)
        )
        if any(self.axes[axis] & self.members for axis in reshaped):
            raise self._refusal("the model reshapes them, so an index no longer names one group")
        indexes = {index for _, index in self.gathers if self._follows_labels(index)}
        plain = {
            x for x in (x.inputs[0] if x.op == "shuffle" else x for x in indexes) if x.op == "input"
        }
        computed = {x for x in indexes if plain.isdisjoint(toposort([x]))}
        self._refuse_other_uses([name for x in computed for name in _supplies(x)])
        table = constant(self.positions)

        def translate(node: Node, inputs: list[Node]) -> Node | None:
            if node.op == "length":
                return node
            if node in plain:
                return indexing.take(table, [node], 0)
            if node.op not in ("take", "pick"):
                return None
            for k, index in enumerate(node.inputs[1:], 1):
                if index in computed:
                    inputs[k] = indexing.take(table, [inputs[k]], 0)
            return make(node.op, inputs, *node.attrs)

        return self.law.replaced(lambda nodes: rewrite(nodes, translate))

    def check_separable(self) -> None:
        """Reordering the inputs is right only if no group's value depends on the others."""
        for node in self.axes.nodes:
            coupled = self.axes.lost(node).union(
                *(self.axes[axis] for axis in self.axes.mixed(node))
            )
            if node.op == "contract" and any(self._is_design(x) for x in coupled & self.members):
                continue
            if coupled & self.members and node.op not in ("zeros", "arange"):
                raise self._refusal(
                    f"the model couples the groups of {describe(coupled & self.members)}, as a "
                    "sum-to-zero constraint, a random walk or a reference level does"
                )
            if self.axes.counts(node, self.members):
                raise self._refusal("the model uses the groups' positions or their number")
        codes = {_code(index) for _, index in self.gathers}
        if None in codes or len(codes) > len({code[0] for code in codes if code}):
            raise self._refusal("the model computes with the index that refers to them")
        for _, index in self.gathers:
            if not self._follows_labels(index):
                raise self._refusal(
                    f"the index {data_read([index])} that refers to them was not given"
                )

    def _is_design(self, origin: Axis) -> bool:
        """Whether this is the column axis of a given matrix, as with one-hot groups."""
        return self._is_given(origin) and self.pmap.row_axes.get(origin[0].name) != origin[1]

    def _reordered(self) -> Law:
        """Put every input into the new order, with draws from the population for unseen groups."""
        self.check_separable()
        self._refuse_other_uses([name for _, x in self.gathers for name in _supplies(x)])
        positions, count = constant(np.maximum(self.positions, 0)), len(self.labels)
        along: dict[Node, list[int]] = {}
        for node, axis in self.members:
            if self._is_given((node, axis)):
                continue
            if self.unseen.any() and node not in self.priors and node.kind not in ("dim", "zeros"):
                raise self._refusal(
                    f"{describe(frozenset([(node, axis)]))} has values for the training groups "
                    "only. Give a container new values, and a latent its dims"
                )
            along.setdefault(node, []).append(axis)
        new: dict[Node, Node] = {}

        def reorder(node: Node, inputs: list[Node]) -> Node | None:
            if node.op == "length":
                return build.length(inputs[0], *node.attrs)
            if node not in along:
                return None
            if node not in new:
                new[node] = build.zeros(count) if node.kind in ("dim", "zeros") else extend(node)
            return new[node]

        def extend(node: Node) -> Node:
            seen = node
            for axis in along[node]:
                seen = indexing.take(seen, [positions], axis)
            if node not in self.priors:
                return seen
            if len(along[node]) > 1:
                raise self._refusal(f"{node.name!r} couples the groups")
            self.extended.add(node.name)
            mask = build.shuffle(
                constant(self.unseen), [0 if a in along[node] else -1 for a in range(node.ndim)]
            )
            return build.where(mask, rewrite([self.priors[node]], reorder)[0], seen)

        return self.law.replaced(lambda nodes: rewrite(nodes, reorder))

    def is_indexed_in_a_prior_by(self, container: str) -> bool:
        """Whether the container tells some lower level which of these groups it belongs to."""
        axes = AxisMap([x for x in self.pmap.populations.values() if isinstance(x, Node)])
        return any(
            container in data_read([index]) and self.dim in map(self.pmap.dim_of, axes[axis])
            for axis, index in axes.gathers
        )

    def exposing_indexes(self) -> Sequence[Node] | None:
        """Indexes, one entry a row, that alone decide which rows meet an unseen group."""
        law, axes = self.law, self.axes
        if law.batch_ndim != 1 or law.joint_ndim or self.on_outcome:
            return None
        rows = axes[law.anchored, 0]
        for node in axes.nodes:
            if axes.lost(node) & self.members or any(
                axes[axis] & rows for axis in axes.mixed(node)
            ):
                return None
        indexes = [index for _, index in self.gathers]
        aligned = all(
            x.ndim == 1 and reads_data(x) and axes[x, 0] and axes[x, 0] <= rows for x in indexes
        )
        return (
            indexes if aligned and not any(axes[axis] & rows for axis, _ in axes.gathers) else None
        )

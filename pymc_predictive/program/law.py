"""The distribution of the outcome given one draw, as a program."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from pymc_predictive.families.base import Family
from pymc_predictive.families.independent import Independent
from pymc_predictive.program import build
from pymc_predictive.program.axes import Axis, AxisMap
from pymc_predictive.program.node import DRAW, VALUE, Node, make, substitute, toposort, variable
from pymc_predictive.program.numpy_api import SymbolicGenerator
from pymc_predictive.program.simplify import scalar


def outcome(ndim: int) -> Node:
    """The input that holds outcome values."""
    return variable("value", "", [False] * ndim)


def with_rulers(nodes: Sequence[Node], rulers: Sequence[Node]) -> list[Node]:
    """Resolve what the nodes ask about the outcome's shape."""
    return substitute(nodes, {build.value_ruler(a): ruler for a, ruler in enumerate(rulers)})


@dataclass(frozen=True, eq=False)
class Law:
    """A family with its parameters, or else the formulas themselves.

    The outcome's axes come in three groups: batch axes, axes that are predicted jointly, and a
    multivariate likelihood's own. Parameters have the first two groups, then their own axes.
    """

    name: str
    family: Family | None
    params: Mapping[str, Node]
    rulers: tuple[Node, ...]
    """A vector as long as each axis of the outcome."""
    batch_ndim: int
    joint_ndim: int = 0
    formulas: Mapping[str, Node] = field(default_factory=dict)
    """Without a family: "logp" and any of "logcdf", "logccdf", "mean", "var", "cov", "draw"."""
    atoms: tuple[Node, ...] = ()
    """Values at which a continuous outcome has mass."""
    conditions: Mapping[Node, str] = field(default_factory=dict)
    """Booleans that must hold, beyond the family's own, each with its wording."""
    discrete: bool = False
    cache: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__match_args__} | {"cache": {}}

    @classmethod
    def of_member(cls, family: Family, lengths: Sequence[int], batch_ndim: int) -> "Law":
        """The law whose parameters are given row by row, as latent variables of their names."""
        base, joint = (family.base, family.ndim) if isinstance(family, Independent) else (family, 0)
        return _member_law(base, joint, tuple(lengths), batch_ndim)

    @property
    def nodes(self) -> list[Node]:
        """Every node that defines the law."""
        groups = (self.params.values(), self.formulas.values(), self.rulers, self.atoms)
        return [node for group in (*groups, self.conditions) for node in group]

    def replaced(self, change: Callable[[list[Node]], Sequence[Any]]) -> "Law":
        """The law with ``nodes`` replaced by ``change(nodes)``."""
        new = iter(change(self.nodes))
        return replace(
            self,
            params={name: next(new) for name in self.params},
            formulas={name: next(new) for name in self.formulas},
            rulers=tuple(next(new) for _ in self.rulers),
            atoms=tuple(next(new) for _ in self.atoms),
            conditions={next(new): text for text in self.conditions.values()},
        )

    @property
    def event_ndim(self) -> int:
        """The number of axes that the density reduces."""
        return len(self.rulers) - self.batch_ndim

    @cached_property
    def event_family(self) -> Family | None:
        """The family of one whole event."""
        if self.family is not None and self.joint_ndim:
            return Independent(self.family, self.joint_ndim)
        return self.family

    @cached_property
    def marginal(self) -> "Law":
        """The same law with nothing predicted jointly."""
        if not self.joint_ndim:
            return self
        return replace(self, batch_ndim=self.batch_ndim + self.joint_ndim, joint_ndim=0)

    @cached_property
    def lengths(self) -> list[Node]:
        """The length of each axis of the outcome."""
        return [build.length(ruler, 0) for ruler in self.rulers]

    def full_params(self) -> dict[str, Node]:
        """The parameters, broadcast over the axes that are predicted jointly."""
        joint = range(self.batch_ndim, self.batch_ndim + self.joint_ndim)
        return {
            k: build.fill(x, {a: self.rulers[a] for a in joint}) for k, x in self.params.items()
        }

    def formula(self, name: str) -> Node | None:
        """One of the formulas, element by element along joint axes; None if there is none."""
        if self.family is None:
            return self.formulas.get(name)
        if name not in self.cache:
            try:
                (self.cache[name],) = with_rulers([self._trace(self.family, name)], self.rulers)
            except NotImplementedError:
                self.cache[name] = None
        return self.cache[name]

    @property
    def is_member(self) -> bool:
        """Whether this came from ``of_member``, and so has a single draw."""
        return bool(self.cache.get("member"))

    def _trace(self, family: Any, name: str) -> Node:
        ndim = len(self.rulers)
        if name in ("lower", "upper"):
            bound = family.bounds(**self.params)[name == "upper"]
            return build.pad(build.as_node(bound), ndim)
        if name == "draw":
            rulers = dict(enumerate(self.rulers[: self.batch_ndim + self.joint_ndim]))
            params = {k: build.fill(x, rulers) for k, x in self.params.items()}
            return family.sample(SymbolicGenerator(), **params)
        arguments = [] if name in ("mean", "var") else [outcome(ndim)]
        if not self.is_member:
            return getattr(family, name)(*arguments, **self.params)
        # As data, the parameters need no anchor, and the terms around it cancel.
        known = {k: variable("data", k, x.broadcast) for k, x in self.params.items()}
        traced = getattr(family, name)(*arguments, **known)
        return substitute([traced], {known[k]: x for k, x in self.params.items()})[0]

    def density(self, name: str) -> Node:
        """The log density of a whole event, or a log tail of a scalar one."""
        if (name, "event") not in self.cache:
            node = self.formula(name)
            assert node is not None
            joint = range(self.batch_ndim, self.batch_ndim + self.joint_ndim)
            node = build.fill(node, {a: self.rulers[a] for a in joint})
            (self.cache[name, "event"],) = with_rulers(
                [build.reduce("sum", node, joint)], self.rulers
            )
        return self.cache[name, "event"]

    @cached_property
    def anchored(self) -> Node:
        """The log density lined up with the rulers, whose axes tell where the rows come from."""
        node = self.formula("logp")
        assert node is not None
        for axis in range(node.ndim):
            order = [0 if a == axis else -1 for a in range(node.ndim)]
            node = make("add", [node, build.shuffle(self.rulers[axis], order)])
        return node

    @cached_property
    def axis_map(self) -> AxisMap:
        """The origins of the axes in ``anchored`` and the parameters."""
        return AxisMap([self.anchored, *self.params.values()])

    def couples_rows(self, axis: int) -> bool:
        """Whether an element along this axis depends on its neighbours, position or their count."""
        axes = self.axis_map
        rows = axes[self.anchored, axis]
        return any(
            axes.counts(node, rows) or any(axes[mixed] & rows for mixed in axes.mixed(node))
            for node in axes.nodes
        )

    @cached_property
    def tied_lengths(self) -> list[dict[Node, Axis]]:
        """Sets of lengths that must agree, each with an axis that has it."""
        found = {}
        for tie in self.axis_map.ties:
            nodes = with_rulers([build.length(*axis) for axis in tie], self.rulers)
            lengths = {n: axis for n, axis in zip(nodes, tie, strict=True) if not n.varies & VALUE}
            if len(lengths) > 1:
                found[frozenset(lengths)] = lengths
        return list(found.values())

    @cached_property
    def indexes(self) -> list[tuple[Node, Node]]:
        """The indexes that data alone gives, each with the length of the axis it indexes."""
        pairs = ((index, build.length(*axis)) for axis, index in self.axis_map.gathers)
        return list(dict.fromkeys(pair for pair in pairs if not pair[0].varies & (DRAW | VALUE)))

    @cached_property
    def violations(self) -> dict[Node, str]:
        """For each condition, 1 where it fails: a scalar, or a vector that can be tiled."""
        conditions = dict(self.conditions)
        if self.family is not None:
            conditions |= {x: text for text, x in self.family.conditions(**self.params).items()}
        out = {}
        for condition, text in conditions.items():
            for part in _conjuncts(condition):
                wide = [a for a in range(part.ndim) if not part.broadcast[a]]
                holds = build.reduce("all", part, [a for a in range(part.ndim) if [a] != wide[:1]])
                out[build.as_float(np.logical_not(holds))] = text
        return out

    @cached_property
    def breaks(self) -> list[Node]:
        """What the log density compares the outcome with: where it may jump or bend."""
        found = []
        for node in toposort([self.formulas["logp"]] if self.family is None else []):
            if node.op not in ("less", "less_equal", "equal"):
                continue
            for side, other in (node.inputs, node.inputs[::-1]):
                if side.op == "subtract" and scalar(other) == 0:
                    side, other = side.inputs
                if _is_outcome(side) and not other.varies & VALUE and other.ndim <= self.batch_ndim:
                    if side.ndim == self.batch_ndim or all(other.broadcast):
                        found.append(build.pad(other, self.batch_ndim))
        return list(dict.fromkeys(found))


# An extended plugin is a new member at every call of ``at``; its law and plans stay the same.
@lru_cache(maxsize=64)
def _member_law(family: Family, joint: int, lengths: tuple[int, ...], batch_ndim: int) -> Law:
    params = {
        name: variable("latent", name, [False] * (batch_ndim + joint + core))
        for name, core in family.core_ndims.items()
    }
    sizes = [*build.shape(next(iter(params.values())))[:batch_ndim], *lengths]
    rulers = tuple(map(build.zeros, sizes))
    law = Law(family.name, family, params, rulers, batch_ndim, joint, discrete=family.discrete)
    law.cache["member"] = True
    return law


def _is_outcome(node: Node) -> bool:
    while node.op in ("shuffle", "where"):
        node = node.inputs[-1] if node.inputs[-1].varies & VALUE else node.inputs[1]
    return node.kind == "value"


def _conjuncts(condition: Node) -> Iterator[Node]:
    stack, seen = [condition], set()
    while stack:
        if (node := stack.pop()) in seen:
            continue
        seen.add(node)
        if node.op == "logical_and":
            stack.extend(node.inputs)
        elif node.op in ("shuffle", "fill", "take") or node.attrs[:1] == ("all",):
            stack.append(node.inputs[0])
        elif scalar(node) != 1:
            yield node

"""Translate PyTensor graphs into programs."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.basic import Apply, Constant, Variable
from pytensor.graph.replace import vectorize_graph
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Split
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.op import RandomVariable

from pymc_predictive.bridge import opaque
from pymc_predictive.bridge.rules import CORE_RULES, RULES, lower_elemwise, lower_split, rule_for
from pymc_predictive.bridge.samplers import lower_random_variable
from pymc_predictive.program import build, indexing
from pymc_predictive.program.node import VALUE, Node, constant
from pymc_predictive.program.numpy_api import SymbolicGenerator


class Lowering:
    """Lowers variables on demand, given nodes for the graph's inputs.

    PyTensor's run-time checks are collected in ``conditions``, so that they can be tested once.
    With ``collect=False``, a failed one makes the checked value minus infinity instead.
    """

    def __init__(
        self, inputs: Mapping[Variable, Any], constants: dict[int, Any], collect: bool = True
    ) -> None:
        self.known: dict[Variable, Any] = dict(inputs)
        self.constants = constants
        self.conditions: dict[Node, str] = {}
        self.collect = collect
        self.rng = SymbolicGenerator()

    def __call__(self, variable: Any) -> Node:
        """The node for a variable."""
        # An explicit stack, since unrolled loops make graphs deeper than Python's recursion.
        stack = [variable]
        while stack:
            top = stack[-1]
            if top in self.known:
                stack.pop()
            elif not opaque.is_dense(top):
                self.known[top] = None
            elif isinstance(top, Constant):
                # One copy of each array, however many graphs of a model read it.
                if id(top.data) not in self.constants:
                    self.constants[id(top.data)] = constant(top.data, top.name or ""), top
                self.known[top] = self.constants[id(top.data)][0]
            elif missing := [x for x in top.owner.inputs if x not in self.known]:
                stack.extend(missing)
            else:
                self.known[top] = self._apply(top.owner, top)
        return self.known[variable]

    def _apply(self, node: Apply, output: Variable) -> Node:
        op = node.op
        args = [self(x) for x in node.inputs]
        core = op.core_op if isinstance(op, Blockwise) else op
        lowered = None
        if isinstance(op, RandomVariable):
            lowered = lower_random_variable(self, node)
        elif isinstance(op, CheckAndRaise):
            lowered = self._checked(node)
        elif type(op).__name__ == "MinibatchOp":
            lowered = args[output.index]
        elif isinstance(op, Split):
            lowered = lower_split(self, node, output.index)
        elif isinstance(op, Elemwise):
            lowered = lower_elemwise(node, args)
        elif rule := rule_for(core, CORE_RULES):
            lowered = rule(core, *args) if None not in args else None
        elif rule := rule_for(op, RULES):
            lowered = rule(self, node, *args)
        elif isinstance(core, OpFromGraph):
            lowered = self._inlined(core, node, output.index, args)
        lowered = opaque.wrap(self, output) if lowered is None else lowered
        # PyTensor knows the length of some slices, and lets those of length 1 broadcast.
        for axis, n in enumerate(getattr(output.type, "shape", ())):
            lowered = indexing.single(lowered, axis) if n == 1 else lowered
        return lowered

    def _inlined(self, op: OpFromGraph, node: Apply, index: int, args: list[Any]) -> Node:
        inputs, output = op.inner_inputs, op.inner_outputs[index]
        if op is not node.op:
            batched = [x.type() for x in node.inputs]
            inputs, output = (
                batched,
                vectorize_graph(output, dict(zip(inputs, batched, strict=True))),
            )
        inner = Lowering(dict(zip(inputs, args, strict=True)), self.constants, self.collect)
        inner.conditions, inner.rng = self.conditions, self.rng
        return inner(output)

    def _checked(self, node: Apply) -> Node:
        value = self(node.inputs[0])
        for condition in map(self, _conjuncts(node.inputs[1:])):
            condition = condition.astype(bool)
            if self.collect and not condition.varies & VALUE:
                self.conditions[condition] = node.op.msg
            elif type(node.op).__name__ == "CheckParameterValue":
                aligned = self.collect and condition.ndim <= value.ndim
                holds = condition if aligned else build.reduce("all", condition)
                value = build.where(holds, value, -np.inf)
        return value


def _conjuncts(conditions: Iterable[Variable]) -> Iterable[Variable]:
    """Look through the ``all`` that PyMC puts around its checks, which would couple the rows."""
    for condition in conditions:
        name = type(condition.owner.op).__name__ if condition.owner else ""
        if name in ("All", "MakeVector", "ScalarFromTensor"):
            yield from _conjuncts(condition.owner.inputs)
        else:
            yield condition

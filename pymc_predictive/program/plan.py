"""Order a program's nodes by how often they change, and run them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pymc_predictive.program.draws import Block
from pymc_predictive.program.node import BLOCK, DRAW, TILE, Node, toposort
from pymc_predictive.program.ops import ALL_OPS, sample

Values = dict[Node, np.ndarray]


@dataclass
class Context:
    """What the operations that are not pure functions of their inputs need."""

    block: Block
    selection: Sequence[slice | np.ndarray] = ()
    """The tile's rows along each batch axis."""
    seed: Any = 0
    _rng: np.random.Generator | None = field(default=None, init=False)

    @property
    def rng(self) -> np.random.Generator:
        if self._rng is None:
            self._rng = np.random.Generator(np.random.SFC64(self.seed))
        return self._rng


def _tile(context: Context, arrays: list[np.ndarray], demand: tuple[int | None, ...]) -> np.ndarray:
    (x,) = arrays
    for axis, batch_axis in enumerate(demand):
        if batch_axis is not None:
            x = x[(slice(None),) * axis + (context.selection[batch_axis],)]
    return x


def _random(context: Context, arrays: list[np.ndarray], method: str, key: int) -> np.ndarray:
    return sample(context.rng, arrays, method, len(context.block.weights))


def _noise(context: Context, arrays: list[np.ndarray], method: str, key: int) -> np.ndarray:
    if context.block.nodes is None:
        return _random(context, arrays, method, key)
    return context.block.nodes.variates(arrays, method, key, len(context.block.weights))


_CONTEXTUAL = {
    "tile": _tile,
    "random": _random,
    "noise": _noise,
    "opaque_random": lambda context, arrays, op: op.run(
        arrays, context.rng, len(context.block.weights)
    ),
    "average": lambda context, arrays, log: average(arrays[0], context.block.weights, log),
    "kernel": lambda context, arrays, kernel: kernel.run(arrays, context.block.weights),
}


def average(x: np.ndarray, weights: np.ndarray, log: bool) -> np.ndarray:
    """The weighted sum over draws of x or, in logarithms, of exp(x)."""
    if x.shape[-1] == 1:
        return x + np.log(weights.sum()) if log else x * weights.sum()
    if not log:
        return (x @ weights)[..., None]
    peak = x.max(axis=-1, keepdims=True)
    peak[np.isinf(peak)] = 0.0
    shifted = x - peak
    return np.log(np.exp(shifted, out=shifted) @ weights)[..., None] + peak


class Step(NamedTuple):
    """A node to compute, and the values that nothing needs afterwards."""

    node: Node
    run: Any
    contextual: bool
    release: list[Node]


class Plan:
    """A graph in three stages: work done once, once per block of draws, and once per tile."""

    def __init__(self, outputs: Sequence[Node]) -> None:
        self.outputs = list(outputs)
        nodes = toposort(outputs)
        self.leaves = [node for node in nodes if not node.inputs]

        def stage(node: Node) -> int:
            return 2 if node.varies & TILE else 1 if node.varies & (DRAW | BLOCK) else 0

        computed = sorted((node for node in nodes if node.inputs), key=stage)
        last_use = {x: node for node in computed for x in node.inputs}
        self.stages: tuple[list[Step], ...] = ([], [], [])
        for node in computed:
            done = [x for x in set(node.inputs) if last_use[x] is node and x not in self.outputs]
            run = _CONTEXTUAL.get(node.op) or ALL_OPS[node.op].run
            release = [x for x in done if x.inputs and stage(x) == stage(node)]
            self.stages[stage(node)].append(Step(node, run, node.op in _CONTEXTUAL, release))
        released = {x for steps in self.stages for step in steps for x in step.release}
        self.hoisted = [step.node for step in self.stages[1] if step.node not in released]
        """The results of the block stage that outlive it."""
        self.streams = not any(step.node.varies & DRAW for step in self.stages[2])
        """Whether no array per (row, draw) pair is ever stored."""


def run(steps: Sequence[Step], values: Values, context: Context) -> int:
    """Add the steps' results to ``values``, and return the size of the largest."""
    largest = 0
    for node, function, contextual, release in steps:
        arrays = [values[x] for x in node.inputs]
        if contextual:
            result = function(context, arrays, *node.attrs)
        else:
            result = function(arrays, *node.attrs)
        values[node] = result
        if node.varies & DRAW and node.op != "fill" and result.size > largest:
            largest = result.size
        for x in release:
            del values[x]
    return largest

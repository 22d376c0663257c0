"""Group the elementwise work per (row, draw) pair into instruction lists for the kernel."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymc_predictive.program.node import DRAW, TILE, VALUE, Node, make, rewrite, toposort
from pymc_predictive.program.ops import Labels, Signature

INSTRUCTIONS = (
    "add", "subtract", "multiply", "divide", "negative", "square", "sqrt", "absolute", "sign",
    "maximum", "minimum", "less", "less_equal", "equal", "not_equal", "logical_and", "logical_or",
    "logical_not", "where", "exp", "log", "log1p", "expit", "softplus", "logaddexp", "power",
    "gammaln", "ndtr", "erfcx", "multiply_add", "subtract_square",
)  # fmt: skip
STORE, SUM, LOG_SUM_EXP = range(3)


@dataclass(frozen=True, eq=False)
class Kernel:
    """Instructions of the form (operation, target, source, source, source) on registers.

    The first registers hold the operands, and the last instruction gives the result.
    """

    code: np.ndarray
    gathered: tuple[bool, ...]
    """For each operand, whether it is a table followed by the index into it."""
    mode: int
    boolean: bool

    def signature(self, ndims: Labels) -> Signature:
        """Operands broadcast, except that a table's rows are chosen by its index."""
        remaining, tables = iter(range(len(ndims))), set()
        for gathered in self.gathered:
            position = next(remaining)
            if gathered:
                tables.add(position)
                next(remaining)
        most = max(n for k, n in enumerate(ndims) if k not in tables)
        inputs = [
            (most,) if k in tables else tuple(range(most - n, most)) for k, n in enumerate(ndims)
        ]
        return Signature(tuple(inputs), tuple(range(most)))

    def run(self, arrays: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
        """Evaluate on one tile."""
        from pymc_predictive.program.kernel import launch  # Small jobs never load numba.

        result = launch(self.code, self.gathered, arrays, weights, self.mode)
        return result != 0 if self.boolean else result


def _is_pairwise(node: Node) -> bool:
    return node.varies & (DRAW | TILE) == DRAW | TILE


def _is_lookup(node: Node) -> bool:
    if node.op != "take" or len(node.inputs) != 2:
        return False
    table, index = node.inputs
    return table.ndim == 1 and not table.varies & TILE and not index.varies & DRAW


def fuse(outputs: Sequence[Node], many_values: bool) -> list[Node]:
    """Replace each connected run of supported operations by one kernel node."""
    order = toposort(outputs)
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in order:
        for x in node.inputs:
            users[x].append(node)

    def extent(node: Node) -> tuple[int, int]:
        # An operation joins a larger one only if that does not repeat its work.
        return node.broadcast.count(False), node.varies & VALUE if many_values else 0

    root_of: dict[Node, Node] = {}
    for node in reversed(order):
        if _is_pairwise(node) and (node.op in INSTRUCTIONS or node.op == "average"):
            roots = {root_of.get(user) for user in users[node]}
            root = roots.pop() if len(roots) == 1 and node not in outputs else None
            root_of[node] = root if root is not None and extent(root) == extent(node) else node
    members: dict[Node, list[Node]] = defaultdict(list)
    for node in order:
        if node in root_of:
            members[root_of[node]].append(node)

    new: dict[Node, Node] = {}

    def replace(node: Node, inputs: list[Node]) -> Node:
        if node in members:
            kernel, operands = _assemble(members[node], users)
            new[node] = make("kernel", [new[x] for x in operands], kernel)
        else:
            new[node] = make(node.op, inputs, *node.attrs) if inputs else node
        return new[node]

    return rewrite(outputs, replace)


def _assemble(members: list[Node], users: dict[Node, list[Node]]) -> tuple[Kernel, list[Node]]:
    root = members[-1]
    mode = STORE if root.op != "average" else LOG_SUM_EXP if root.attrs[0] else SUM
    steps = {node: (node.op, node.inputs) for node in members if node.op != "average"}
    for node in list(steps):
        # Two common pairs take one pass each.
        op, inputs = steps[node]
        single = [x for x in inputs if x in steps and len(users[x]) == 1]
        products = [x for x in single if steps[x][0] == "multiply"]
        if op == "add" and products:
            other = inputs[inputs[0] is products[0]]
            steps[node] = "multiply_add", (*steps.pop(products[0])[1], other)
        elif op == "subtract" and inputs[1] in single and steps[inputs[1]][0] == "square":
            steps[node] = "subtract_square", (inputs[0], *steps.pop(inputs[1])[1])

    sources = [x for _, inputs in steps.values() for x in inputs] or list(root.inputs)
    operands = list(dict.fromkeys(x for x in sources if x not in steps))
    register = {x: k for k, x in enumerate(operands)}
    last_use = {x: node for node, (_, inputs) in steps.items() for x in inputs}
    free: list[int] = []
    code, used = [], len(operands)
    for node, (op, inputs) in steps.items():
        register[node], used = (free.pop(), used) if free else (used, used + 1)
        code.append(
            [INSTRUCTIONS.index(op), register[node], *(register[x] for x in inputs), 0, 0][:5]
        )
        free += [register[x] for x in dict.fromkeys(inputs) if x in steps and last_use[x] is node]
    gathered = tuple(map(_is_lookup, operands))
    flat = [y for x in operands for y in (x.inputs if _is_lookup(x) else [x])]
    return Kernel(np.array(code, np.int64).reshape(-1, 5), gathered, mode, root.boolean), flat

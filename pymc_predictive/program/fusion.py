"""Group the elementwise work per (row, draw) pair into instruction lists for the kernel."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pymc_predictive.program.absorption import factors
from pymc_predictive.program.node import DRAW, TILE, VALUE, Node, make, rewrite, toposort
from pymc_predictive.program.ops import Labels, Signature

INSTRUCTIONS = (
    "add", "subtract", "multiply", "divide", "negative", "square", "sqrt", "absolute", "sign",
    "maximum", "minimum", "less", "less_equal", "equal", "not_equal", "logical_and", "logical_or",
    "logical_not", "where", "exp", "log", "log1p", "expit", "softplus", "logaddexp", "power",
    "gammaln", "ndtr", "erfcx", "multiply_add", "subtract_square", "as_float",
)  # fmt: skip
STORE, SUM, LOG_SUM_EXP = range(3)
# An operand is an array, a table followed by an index into it, or a matrix of rows followed by a
# matrix of draws. The kernel gathers and multiplies these a few rows at a time, within cache.
PLAIN, LOOKUP, PRODUCT = range(3)


@dataclass(frozen=True, eq=False)
class Kernel:
    """Instructions of the form (operation, target, source, source, source) on registers.

    The first registers hold the operands, and the last instruction gives the result.
    """

    code: np.ndarray
    kinds: tuple[int, ...]
    mode: int
    boolean: bool
    broadcast: tuple[bool, ...]

    @property
    def reduces(self) -> bool:
        """Whether the result is an average over the block's draws."""
        return self.mode != STORE

    def signature(self, ndims: Labels) -> Signature:
        """Nothing looks inside a kernel, so this only states the result's axes."""
        output = tuple(-1 if one else axis for axis, one in enumerate(self.broadcast))
        return Signature(tuple((-1,) * n for n in ndims), output, frozenset(output) - {-1})

    def run(self, arrays: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
        """Evaluate on one tile."""
        from pymc_predictive.program.kernel import launch  # Small jobs never load numba.

        result = launch(self.code, self.kinds, arrays, weights, self.mode)
        result = result.reshape(*[1] * (len(self.broadcast) + 2 - result.ndim), *result.shape)
        return result != 0 if self.boolean else result


def _is_pairwise(node: Node) -> bool:
    node = node.inputs[0] if node.op == "average" else node
    return node.varies & (DRAW | TILE) == DRAW | TILE


def _kind(node: Node, uses: int) -> int:
    if node.op == "take" and len(node.inputs) == 2:
        table, index = node.inputs
        if table.ndim == 1 and not table.varies & TILE and not index.varies & DRAW:
            return LOOKUP
    sides = factors(node) if uses == 1 else None
    return PRODUCT if sides and not sides[1].varies & TILE else PLAIN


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
        if _is_pairwise(node) and node.op in (*INSTRUCTIONS, "average"):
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
    kinds = tuple(_kind(x, len(users[x])) for x in operands)
    flat = [
        y
        for x, kind in zip(operands, kinds, strict=True)
        for y in ([x], x.inputs, factors(x) or ())[kind]
    ]
    instructions = np.array(code, np.int64).reshape(-1, 5)
    return Kernel(instructions, kinds, mode, root.boolean, root.broadcast), flat

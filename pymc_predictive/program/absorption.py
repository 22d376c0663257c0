"""Move affine work around a matrix product into the product, where it is nearly free.

With a row's covariates X and a draw's coefficients b, (y - a - X @ b) / sigma is the single
product [X, 1, y] @ [-b, -a, 1] / sigma.
"""

from collections import Counter
from collections.abc import Sequence

from pymc_predictive.program import build
from pymc_predictive.program.node import DRAW, VALUE, Node, make, rewrite, toposort


def factors(node: Node) -> tuple[Node, Node] | None:
    """The two sides of a product of something without draws and a vector of draws."""
    if node.op != "contract":
        return None
    (rows, outer), (draws, inner) = sorted(
        zip(node.inputs, node.attrs, strict=False), key=lambda side: side[0].varies & DRAW
    )
    apart = not rows.varies & DRAW and draws.varies & (DRAW | VALUE) == DRAW
    full = draws.broadcast == rows.broadcast[-1:] == (False,)
    return (rows, draws) if apart and full and outer == (*node.attrs[2], *inner) else None


def _product(rows: Node, draws: Node) -> Node:
    labels = tuple(range(rows.ndim))
    return make("contract", [rows, draws], labels, labels[-1:], labels[:-1])


def _absorbed(op: str, rows: Node, draws: Node, other: Node, first: bool) -> Node | None:
    """``product op other`` if ``first``, else ``other op product``."""
    by_draw = bool(other.varies & DRAW)
    if (by_draw and (other.ndim or other.varies & VALUE)) or other.ndim >= rows.ndim:
        return None
    if op == "multiply" or (op == "divide" and first):
        if by_draw:
            return _product(rows, build.elementwise(op, draws, other))
        return _product(build.elementwise(op, rows, other[..., None]), draws)
    if op == "subtract":
        other, draws = (-other, draws) if first else (other, -draws)
    elif op != "add":
        return None
    column, weight = (1.0, other) if by_draw else (other, 1.0)
    return _product(
        build.join([rows, build.as_node(column)[..., None]], -1),
        build.join([draws, build.as_node(weight)[None]], 0),
    )


def absorb(outputs: Sequence[Node], many_values: bool) -> list[Node]:
    """Fold sums and scalings into the products that nothing else reads."""
    uses = Counter(x for node in toposort(outputs) for x in node.inputs) + Counter(outputs)

    def change(node: Node, inputs: list[Node]) -> Node | None:
        if node.op not in ("add", "subtract", "multiply", "divide"):
            return None
        for k, (old, other) in enumerate(zip(node.inputs, inputs[::-1], strict=True)):
            sides = factors(inputs[k]) if uses[old] == 1 else None
            # With several values for each row, the product is better done once for all of them.
            if sides and not (many_values and other.varies & VALUE & ~old.varies):
                if (found := _absorbed(node.op, *sides, other, first=k == 0)) is not None:
                    return found
        return None

    return rewrite(outputs, change)

"""Whether a program is affine in some of its nodes."""

from collections.abc import Callable, Collection, Sequence

from pymc_predictive.program.node import Node, toposort

_FIRST_OPERAND = {"shuffle", "fill", "slice", "reshape", "diagonal", "take", "pick", "divide"}
_SUMS = {"add", "subtract", "negative", "join"}


def dependents(outputs: Sequence[Node], is_source: Callable[[Node], bool]) -> set[Node]:
    """The nodes that read the values of a source, and not only its shape."""
    found: set[Node] = set()
    for node in toposort(outputs):
        if is_source(node) or (node.op != "length" and not found.isdisjoint(node.inputs)):
            found.add(node)
    return found


def drawn(outputs: Sequence[Node]) -> set[Node]:
    """The nodes that read the values of a latent."""
    return dependents(outputs, lambda x: x.kind == "latent")


def is_affine_step(node: Node, varying: Collection[Node], sums: bool = True) -> bool:
    """Whether a node is affine in its varying inputs or, without ``sums``, a multiple of one."""
    flags = [x in varying for x in node.inputs]
    if node.op in _FIRST_OPERAND:
        return not any(flags[1:])
    if node.op == "multiply" or (node.op == "contract" and sums):
        return sum(flags) == 1
    return sums and (
        node.op in _SUMS
        or (node.op == "reduce" and node.attrs[0] == "sum")
        or (node.op == "scan" and node.attrs[1] == "cumsum")
        or (node.op == "where" and not flags[0])
        or (node.op == "scatter" and not flags[2])
    )


def is_affine(outputs: Sequence[Node], sources: Collection[Node], sums: bool = True) -> bool:
    """Whether every step from the sources to the outputs is an affine one."""
    varying = dependents(outputs, set(sources).__contains__)
    steps = varying.difference(sources)
    reached = toposort(outputs, stop=lambda x: x not in steps)
    return all(is_affine_step(x, varying, sums) for x in reached if x in steps)

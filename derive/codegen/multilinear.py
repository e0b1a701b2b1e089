"""Represents a node that is linear in each operand as a product of labelled operands."""

from typing import NamedTuple

from derive.codegen import ops
from derive.codegen.ir import Node
from derive.codegen.terms import Label, Term, make_label

AxisLabels = tuple[Label | None, ...]  # None for an axis of size 1


class Operand(NamedTuple):
    node: Node
    labels: AxisLabels


def label_axes(node: Node) -> AxisLabels:
    return tuple(map(make_label, node.shape))


def broadcast_labels(operand: Node, labels: AxisLabels) -> AxisLabels:
    """The labels of an operand of an entrywise operation whose result has `labels`."""
    pairs = zip(operand.shape, labels, strict=False)
    return tuple(None if size == 1 else label for size, label in pairs)


def make_term(node: Node, labels: AxisLabels, power: int = 1) -> Term:
    if node.op == "view":
        inner = tuple(labels[node.data.index(axis)] for axis in range(node.args[0].ndim))
        return make_term(node.args[0], inner, power)
    if node.op == "neg":
        return Term.from_node(ops.make_constant(-1), (), power) * make_term(
            node.args[0], labels, power
        )
    return Term.from_node(ops.squeeze_axes(node), tuple(label for label in labels if label), power)


def label_operands(node: Node, labels: AxisLabels) -> list[Operand] | None:
    """Operands whose product, summed over the labels that are not in `labels`, is the node."""
    args = node.args
    first = label_axes(args[0]) if args else ()
    found: list[AxisLabels]
    match node.op:
        case "mul" | "full" | "copy":
            found = [broadcast_labels(arg, labels) for arg in args]
        case "view":
            found = [tuple(labels[node.data.index(axis)] for axis in range(args[0].ndim))]
        case "sum" | "squeeze":
            kept = iter(labels)
            dropped = node.data or [axis for axis, label in enumerate(first) if not label]
            found = [tuple(x if axis in dropped else next(kept) for axis, x in enumerate(first))]
        case "inner" | "rowdot":
            found = [labels + first[len(labels) :]] * 2
        case "matmul":
            rows = args[0].ndim - 1
            found = [labels[:rows] + first[-1:], first[-1:] + labels[rows:]]
        case "gram":
            matrices = [Operand(args[0], (first[0], label)) for label in labels]
            return matrices + [Operand(weights, first[:1]) for weights in args[1:]]
        case "diagonal":
            found = [labels * 2]
        case "diag":
            return [Operand(args[0], labels[:1]), Operand(ops.make_identity(node.shape[0]), labels)]
        case "einsum":
            inputs, output = node.data.split("->")
            letters = dict(zip(output, labels, strict=True))
            found = [
                tuple(map(letters.setdefault, subscripts, label_axes(arg)))
                for subscripts, arg in zip(inputs.split(","), args, strict=True)
            ]
        case _:
            return None
    return list(map(Operand, args, found))

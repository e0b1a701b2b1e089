"""Rules for `kron` and `vec`."""

from derive.expr import Expr
from derive.ops.kronecker import make_kronecker_product, make_vec
from derive.parsing.arguments import build_arguments
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.syntax import Syntax


def _build_kronecker_product(builder: ExpressionBuilder, node: Syntax) -> Expr:
    left, right = map(builder.sizes.resolve_expression, build_arguments(builder, node, "A", "B"))
    is_symbol = node.location.is_at("⊗") or node.location.is_at(r"\otimes")
    if is_symbol and left.shape.is_column and right.shape.is_column:
        raise node.location.make_error(
            "It is ambiguous whether ⊗ between vectors is the outer or the Kronecker product",
            "Write a b^T or kron(a, b).",
        )
    return builder.check_limits(make_kronecker_product(left, right), node.location)


def _build_vec(builder: ExpressionBuilder, node: Syntax) -> Expr:
    (matrix,) = build_arguments(builder, node, "A")
    return builder.check_limits(make_vec(builder.sizes.resolve_expression(matrix)), node.location)


CALL_RULES: BuildRules = {"kron": _build_kronecker_product, "vec": _build_vec}

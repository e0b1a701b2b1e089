"""Rules for the arithmetic operators, and for the calls that are synonyms of them."""

from derive.expr import (
    TWO,
    ZERO,
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    Mul,
    Neg,
    Power,
    Transpose,
)
from derive.ops.linalg import make_inner_product, make_matrix_power
from derive.parsing import groupings
from derive.parsing.arguments import build_arguments
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.limits import evaluate_constant
from derive.parsing.products import (
    allows_entrywise,
    build_product,
    has_axis_mark,
    have_equal_shapes,
    is_numpy_style,
    record_entrywise,
)
from derive.parsing.syntax import Syntax


def _build_group(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return builder.build_expression(node.args[0])


def _build_sum(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return builder.make_node(Add, node.locations, *builder.build_operands(node))


def _build_negation(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return builder.make_node(Neg, node.location, builder.build_expression(node.args[0]))


def _build_entrywise_product(builder: ExpressionBuilder, node: Syntax) -> Expr:
    factors = builder.build_operands(node)
    product = builder.make_node(Hadamard, node.locations, *factors)
    for syntax, factor in zip(node.args, factors, strict=True):
        if syntax.kind == "mul" and syntax.value == "unbracketed":
            arrays = [builder.sizes.resolve_shape(arg) for arg in factor.args if not arg.is_scalar]
            if len(arrays) > 1 and arrays[0] == product.shape:
                cause = "It is ambiguous whether the entrywise or the matrix product comes first"
                raise syntax.location.make_error(
                    cause,
                    "Put brackets around one of them.",
                    rewrites=groupings.suggest_product_orders(node, syntax),
                )
    return product


def _build_quotient(builder: ExpressionBuilder, node: Syntax) -> Expr:
    numerator, denominator = builder.build_operands(node)
    if node.value == "/" and _is_entrywise_quotient(builder, node, numerator, denominator):
        record_entrywise(builder, numerator, denominator)
    elif node.value == "/" and not denominator.is_scalar:
        hint = "Use ./ to divide entry by entry, or multiply by inv(...)."
        builder.raise_error(
            node.location, "`/` divides by a scalar, but {0} is {s0}", hint, denominator, numerator
        )
    return builder.make_node(Div, node.location, numerator, denominator)


def _is_entrywise_quotient(
    builder: ExpressionBuilder, node: Syntax, numerator: Expr, denominator: Expr
) -> bool:
    if denominator.is_scalar or not allows_entrywise(builder, node.location):
        return False
    if is_numpy_style(node.location):
        return True
    shape = builder.sizes.resolve_shape(denominator)
    if shape.rows == shape.columns:
        return False  # MATLAB's A/B multiplies by the inverse.
    return numerator.is_scalar or have_equal_shapes(builder, numerator.shape, shape)


def _build_power(builder: ExpressionBuilder, node: Syntax) -> Expr:
    syntax = node.args[1]
    while syntax.kind == "neg":
        syntax = syntax.args[0]
    if syntax.kind == "transpose" and syntax.args[0].unparenthesized.kind in ("number", "neg"):
        raise syntax.location.make_error(
            "It is ambiguous whether this transposes the exponent or the power",
            "Write (A^2)' or inv(A)'.",
            rewrites=groupings.suggest_transposed_power(node, syntax),
        )
    if _is_log_of_power(node):
        raise node.location.make_error(
            "It is ambiguous whether the power is inside or outside the logarithm",
            r"Write (\log x)^2 or \log(x^2).",
            rewrites=groupings.suggest_logarithm_powers(node),
        )
    base, exponent = builder.build_operands(node)
    if exponent is TWO and node.args[0].kind == "norm" and _is_square_root(base):
        return base.args[0]  # the square of a weighted norm
    if node.value == ".^" or (base.is_scalar and exponent.is_scalar):
        return builder.make_node(Power, node.location, base, exponent)
    has_matrix_power = exponent.is_scalar and builder.sizes.can_unify(*base.shape)
    is_numpy = builder.environment.choices.extends_conventions or has_axis_mark(node.location)
    if node.location.is_at("**") and is_numpy:
        has_matrix_power &= len(set(builder.sizes.resolve_shape(base))) == 1
    is_matrix_exponent = exponent.shape.is_matrix and builder.sizes.can_unify(*exponent.shape)
    if not (has_matrix_power or is_matrix_exponent) and allows_entrywise(builder, node.location):
        record_entrywise(builder, base, exponent)
        return builder.make_node(Power, node.location, base, exponent)
    if not exponent.is_scalar:
        builder.environment.choices.required_scalar = exponent
        hint = "Use .^ for entrywise powers, or exp(...) for powers of e."
        builder.raise_error(node.location, "The exponent {0} is {s0}, not a scalar", hint, exponent)
    builder.sizes.unify_sizes(*base.shape)
    shape = builder.sizes.resolve_shape(base)
    if shape.rows != shape.columns:
        builder.environment.choices.required_scalar = base
        cause = "`^` needs a scalar or a square matrix, but {0} is {s0}"
        hint = "Use .^ for the power of each entry, or norm(...)^2 for the sum of squares."
        builder.raise_error(node.location, cause, hint, base)
    exponent_value = evaluate_constant(exponent)
    if exponent_value is None or not exponent_value.is_integer():
        cause = "A power of the matrix {0} needs an integer as its exponent"
        builder.raise_error(node.location, cause, "Use .^ for the power of each entry.", base)
    power = make_matrix_power(builder.sizes.resolve_expression(base), int(exponent_value))
    return builder.check_limits(power, node.location)


def _is_square_root(expr: Expr) -> bool:
    return isinstance(expr, Apply) and expr.function == "sqrt"


def _is_log_of_power(node: Syntax) -> bool:
    """Return True for LaTeX's `\\log (a)^2`, which papers use for both groupings."""
    base = node.args[0]
    return base.kind == "call" and base.value == "log" and base.location.is_at("\\")


def _build_transpose(builder: ExpressionBuilder, node: Syntax) -> Expr:
    arg = builder.build_expression(node.args[0])
    exponent = builder.environment.symbols.get("T")
    is_number = "T" in builder.environment.size_names or (exponent and exponent.is_scalar)
    if arg.is_scalar and is_number and (node.location.is_at("^T") or node.location.is_at("^{T}")):
        raise node.location.make_error(
            "It is ambiguous whether this is a transpose or the power T",
            "Write ^(T) for the power.",
            rewrites=groupings.suggest_power_of_t(node),
        )
    return builder.make_node(Transpose, node.location, arg)


def _build_transpose_call(builder: ExpressionBuilder, node: Syntax) -> Expr:
    return builder.make_node(Transpose, node.location, *build_arguments(builder, node, "A"))


def _build_inner_product(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Build ⟨a, b⟩. Reject `dot` of matrices, on which NumPy and MATLAB disagree."""
    left, right = build_arguments(builder, node, "a", "b")
    builder.sizes.unify_shapes(left.shape, right.shape)
    hint = "Write A*B for a product, or tr(A'*B)."
    if node.location.is_at("dot") and (left.shape.is_matrix or right.shape.is_matrix):
        cause = "It is ambiguous whether dot of matrices is their product or their inner product"
        raise node.location.make_error(cause, hint, rewrites=groupings.suggest_matrix_dots(node))
    if builder.sizes.resolve_shape(left) != builder.sizes.resolve_shape(right):
        cause = "Cannot take the inner product of {0}, {s0}, and {1}, {s1}"
        builder.raise_error(node.location, cause, hint, left, right)
    product = make_inner_product(*map(builder.sizes.resolve_expression, (left, right)))
    return builder.check_limits(product, node.location)


def _build_numpy_dot(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """NumPy's product, in which a vector is 1-D: transposing it has no effect."""
    left, right = build_arguments(builder, node, "a", "b")
    if left.is_scalar or right.is_scalar:
        return builder.make_node(Mul, node.location, left, right)
    if left.shape.is_column and right.shape.is_row:
        raise node.location.make_error(
            "It is ambiguous whether this is an inner product or an outer product",
            "Write a'*b or a*b'.",
            rewrites=groupings.suggest_vector_dots(node),
        )
    left, right = (Transpose(each) if each.shape.is_row else each for each in (left, right))
    if left.shape.is_column and right.shape.is_matrix:
        return builder.make_node(Mul, node.location, Transpose(right), left)
    return builder.make_node(
        Mul, node.location, Transpose(left) if left.shape.is_column else left, right
    )


def _build_fraction(builder: ExpressionBuilder, node: Syntax) -> Expr:
    numerator, denominator = builder.build_operands(node)
    if denominator.shape.is_matrix:
        hint = "Multiply by its inverse, or use \\oslash to divide entry by entry."
        builder.raise_error(node.location, "The denominator {0} is {s0}", hint, denominator)
    return builder.make_node(Div, node.location, numerator, denominator)


def _build_min_max(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """max(a, b) is b + relu(a − b), and min(a, b) is b − relu(b − a)."""
    if len(node.args) == 1:
        raise node.location.make_error(
            f"{node.value} over the entries of a vector is not supported",
            f"logsumexp is a smooth maximum, and {node.value}(a, b) compares entry by entry.",
        )
    a, b = sorted(build_arguments(builder, node, "a", "b"), key=lambda arg: arg is ZERO)
    difference = a if b is ZERO else builder.make_node(Add, node.location, a, Neg(b))
    if node.value == "max":
        excess = builder.make_node(Apply, node.location, "relu", difference)
    else:
        excess = Neg(builder.make_node(Apply, node.location, "relu", Neg(difference)))
    return excess if b is ZERO else builder.make_node(Add, node.location, b, excess)


SYNTAX_RULES: BuildRules = {
    "group": _build_group,
    "add": _build_sum,
    "neg": _build_negation,
    "mul": build_product,
    "hadamard": _build_entrywise_product,
    "div": _build_quotient,
    "power": _build_power,
    "transpose": _build_transpose,
}
CALL_RULES: BuildRules = {
    "transpose": _build_transpose_call,
    "dot": _build_inner_product,
    "np.dot": _build_numpy_dot,
    "frac": _build_fraction,
    "max": _build_min_max,
    "min": _build_min_max,
}

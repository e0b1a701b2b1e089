"""Rules for the functions that are defined by a formula in other functions."""

from collections.abc import Callable
from functools import partial
from inspect import signature

from derive.analysis.facts import is_nonnegative, is_positive
from derive.expr import (
    ONE,
    TWO,
    Add,
    Apply,
    Div,
    Expr,
    Hadamard,
    IndexSum,
    Mul,
    Named,
    Neg,
    Number,
    Pi,
    Power,
    Rows,
    Symbol,
    Transpose,
    make_difference,
    make_size,
    make_sum,
)
from derive.ops.extrema import Product
from derive.ops.linalg import Inverse, LogDet
from derive.ops.reductions import make_squared_norm
from derive.ops.spectral import MaxEigenvalue
from derive.parsing.arguments import build_arguments
from derive.parsing.builder import BuildRules, ExpressionBuilder
from derive.parsing.reductions import sum_rows
from derive.parsing.syntax import Syntax
from derive.simplify import is_symmetric

_TWO_PI = Mul(TWO, Pi())


def _multiply_entries(left: Expr, right: Expr) -> Expr:
    return (Mul if left.is_scalar or right.is_scalar else Hadamard)(left, right)


def _make_log_factorial(a: Expr) -> Expr:
    return Apply("loggamma", Add(a, ONE))


def _make_binomial(n: Expr, k: Expr) -> Expr:
    divisors = (Neg(_make_log_factorial(each)) for each in (k, make_difference(n, k)))
    return Apply("exp", Add(_make_log_factorial(n), *divisors))


_ENTRYWISE_DEFINITIONS: dict[str, Callable[..., Expr]] = {
    "square": lambda a: Power(a, TWO),
    "expm1": lambda a: make_difference(Apply("exp", a), ONE),
    "log2": lambda a: Div(make_logarithm(a), Apply("log", TWO)),
    "log10": lambda a: Div(make_logarithm(a), Apply("log", Number(10))),
    "logit": lambda a: make_difference(Apply("log", a), Apply("log1p", Neg(a))),
    "logaddexp": lambda a, b: Add(a, Apply("softplus", make_difference(b, a))),
    "gelu": lambda a: _multiply_entries(a, Apply("normcdf", a)),
    "Gamma": lambda a: Apply("exp", Apply("loggamma", a)),
    "factorial": lambda a: Apply("exp", _make_log_factorial(a)),
    "binom": _make_binomial,
}
# These are exponentials, which a logarithm around them cancels.
_EXPONENTIAL_CALLS = ("Gamma", "factorial", "binom", "normal_density")


def _build_entrywise(builder: ExpressionBuilder, node: Syntax) -> Expr:
    definition = _ENTRYWISE_DEFINITIONS[node.value]
    args = build_arguments(builder, node, *signature(definition).parameters)
    if len(args) > 1:  # unify and broadcast the shapes
        args = list(builder.make_node(Hadamard, node.location, *args).args)
    return builder.check_limits(definition(*args), node.location)


def make_logarithm(arg: Expr) -> Expr:
    """Return log(arg), expanded to a sum if a factor of `arg` is a product of entries."""
    has_product = any(isinstance(factor, Product) for factor, _ in _list_factors(arg))
    return _expand_logarithm(arg) if has_product else Apply("log", arg)


def _list_factors(expr: Expr, sign: int = 1) -> list[tuple[Expr, int]]:
    """Return the entrywise factors of `expr`, with -1 for a divisor and 1 otherwise."""
    match expr:
        case Named(_, body):
            return _list_factors(body, sign)
        case Div(numerator, denominator):
            return [*_list_factors(numerator, sign), *_list_factors(denominator, -sign)]
        case Mul(args) | Hadamard(args) if (
            isinstance(expr, Hadamard) or sum(not arg.is_scalar for arg in args) < 2
        ):
            return [factor for arg in args for factor in _list_factors(arg, sign)]
    return [] if expr is ONE else [(expr, sign)]


def _expand_logarithm(arg: Expr) -> Expr:
    """Return log(arg) as a sum. Factors of unknown sign stay together in one logarithm."""
    remainder, terms = _split_logarithm(arg)
    result = make_sum(terms if remainder is ONE else [Apply("log", remainder), *terms])
    return result if result.shape == arg.shape else Apply("log", arg)


def _split_logarithm(arg: Expr) -> tuple[Expr, list[Expr]]:
    """Return the product of the factors of unknown sign, and the logarithms of the others."""
    terms: list[Expr] = []
    remainder: Expr = ONE
    for factor, sign in _list_factors(arg):
        rest, term = _split_product(factor) or (factor, _expand_factor(factor))
        if term:
            terms.append(term if sign > 0 else Neg(term))
        if term and rest is factor:
            continue
        if sign < 0:
            remainder = Div(remainder, rest)
        else:
            remainder = rest if remainder is ONE else _multiply_entries(remainder, rest)
    return remainder, terms


def _split_product(factor: Expr) -> tuple[Expr, Expr] | None:
    """Return the sign and log|factor| if `factor` is a product of entries that may be negative."""
    if not isinstance(factor, Product):
        return None
    array = factor.arg
    index = array.index if isinstance(array, Rows) and array.body.is_scalar else None
    body = array.args[-1] if index else array
    signed, terms = _split_logarithm(body)
    is_varying = index in signed.free_indices if index else signed.shape == array.shape
    if not is_varying or is_nonnegative(signed):
        return None
    signs, logarithms = (
        Apply("sign", signed),
        make_sum([Apply("log", Apply("abs", signed)), *terms]),
    )
    if index:
        return Product(Rows(index, signs)), IndexSum(index, logarithms)
    return Product(signs), sum_rows(logarithms)


def _expand_factor(factor: Expr) -> Expr | None:
    match factor:
        case Apply("exp", (exponent,)):
            return exponent
        case Product(Rows(index, body)) if body.is_scalar:
            return IndexSum(index, _expand_logarithm(body))
        case Product(array):
            return sum_rows(_expand_logarithm(array))
        case Power(base, exponent) if exponent.symbols or is_positive(base):
            return _multiply_entries(exponent, _expand_logarithm(base))
    return Apply("log", factor) if is_positive(factor) else None


def _build_logarithm(builder: ExpressionBuilder, node: Syntax) -> Expr:
    (arg,) = build_arguments(builder, node, "a")
    arg = builder.sizes.resolve_expression(arg)
    calls = (each.value for each in node.iterate_nodes() if each.kind == "call")
    if any(name in _EXPONENTIAL_CALLS for name in calls):
        return builder.check_limits(_expand_logarithm(arg), node.location)
    return builder.check_limits(make_logarithm(arg), node.location)


def _make_gaussian(normalizer: Expr, distance: Expr) -> Expr:
    return Apply("exp", Neg(Div(Add(normalizer, distance), TWO)))


def _build_normal_density(builder: ExpressionBuilder, node: Syntax) -> Expr:
    """Build N(x | mean, variance). For a vector x it is the joint density."""
    x, mean, variance = build_arguments(builder, node, "x", "mean", "variance")
    residual = builder.make_node(Add, node.location, x, Neg(mean))
    # An undeclared lower-case name, as in sigma^2, is never inferred to be a covariance matrix.
    has_scalar_name = any(
        isinstance(each, Symbol)
        and each.shape.is_matrix
        and each.name[0].islower()
        and not builder.environment.is_declared(each.name)
        for each in variance.symbols
    )
    is_isotropic = variance.is_scalar and not residual.free_indices
    if residual.shape.is_column and not has_scalar_name:
        if is_isotropic:
            size = make_size(builder.sizes[residual.shape.rows])
            normalizer: Expr = Mul(size, Apply("log", Mul(TWO, Pi(), variance)))
            distance: Expr = Div(make_squared_norm(residual), variance)
            return builder.check_limits(_make_gaussian(normalizer, distance), node.location)
        if variance.shape.is_matrix:
            precision = builder.make_node(Inverse, node.location, variance)
            factors = Transpose(residual), precision, residual
            distance = builder.make_node(Mul, node.location, *factors)
            size = make_size(builder.sizes[residual.shape.rows])
            logdet = builder.make_node(LogDet, node.location, variance)
            normalizer = Add(Mul(size, Apply("log", _TWO_PI)), logdet)
            return builder.check_limits(_make_gaussian(normalizer, distance), node.location)
    if not (residual.is_scalar and variance.is_scalar):
        cause = "A normal density of {0}, {s0}, cannot have the variance {1}, {s1}"
        hint = "Give a vector a covariance matrix, such as sigma^2*I, or write x[i]."
        builder.raise_error(node.location, cause, hint, residual, variance)
    exponent = Neg(Div(Power(residual, TWO), Mul(TWO, variance)))
    density = Div(Apply("exp", exponent), Apply("sqrt", Mul(TWO, Pi(), variance)))
    return builder.check_limits(density, node.location)


def _build_outer_product(builder: ExpressionBuilder, node: Syntax) -> Expr:
    vectors = build_arguments(builder, node, "a", "b")
    for vector in vectors:
        if vector.is_scalar or vector.shape.is_matrix:
            builder.raise_error(node.location, "outer needs vectors, but {0} is {s0}", "", vector)
    left, right = (Transpose(each) if each.shape.is_row else each for each in vectors)
    return builder.make_node(Mul, node.location, left, Transpose(right))


def _build_extreme_eigenvalue(is_maximum: bool, builder: ExpressionBuilder, node: Syntax) -> Expr:
    (matrix,) = build_arguments(builder, node, "S")
    matrix = builder.make_node(MaxEigenvalue, node.location, matrix).args[0]
    # Internal formulas are rules and results, in which the symmetric part is intended.
    if not (builder.internal or matrix.is_scalar or is_symmetric(matrix)):
        cause = f"{node.value} needs a symmetric matrix, and {{0}} is not known to be one"
        hint = f"Declare it, as in `S: n x n symmetric`, or write {node.value}((A + A')/2)."
        builder.raise_error(node.location, cause, hint, matrix)
    return MaxEigenvalue(matrix) if is_maximum else Neg(MaxEigenvalue(Neg(matrix)))


CALL_RULES: BuildRules = {
    **dict.fromkeys(_ENTRYWISE_DEFINITIONS, _build_entrywise),
    "log": _build_logarithm,
    "normal_density": _build_normal_density,
    "outer": _build_outer_product,
    "eigmax": partial(_build_extreme_eigenvalue, True),
    "eigmin": partial(_build_extreme_eigenvalue, False),
}

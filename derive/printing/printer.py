"""The base class of the printers: precedence, signs and numbers."""

import re
from collections.abc import Iterator
from decimal import Context, Decimal
from enum import IntEnum
from fractions import Fraction
from functools import cache, cached_property
from typing import ClassVar, NamedTuple

from derive.distributions import get_keywords
from derive.expr import (
    ZERO,
    Add,
    Apply,
    Distributed,
    Div,
    Expr,
    Hadamard,
    Identity,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Pi,
    Relation,
    Size,
    Symbol,
    System,
    Transpose,
    Zero,
    make_product,
    make_size,
    memoize,
)
from derive.expr.kronecker import Replication
from derive.expr.shifts import get_slice
from derive.expr.sizes import add_sizes
from derive.expr.structured import COMPARISON_SPELLINGS, Band, ComparisonMatrix, IndexVector, OneHot
from derive.expr.user_calls import get_user_call
from derive.ops import FUNCTIONS, Operation
from derive.ops.extrema import Maximum
from derive.ops.kronecker import get_kronecker_operands, get_vec_operand
from derive.ops.protocols import Typography
from derive.ops.reductions import RowSum


class Precedence(IntEnum):
    """The binding strength of a fragment's outermost operator."""

    STATEMENT = 0
    SUM = 1
    OPEN = 2  # ends in a Σ, whose scope would include a following factor
    PRODUCT = 3  # also whatever starts with a minus sign
    FRACTION = 4  # a factor, but not the base of a power
    POWER = 5
    POSTFIX = 6
    ATOM = 7


class Fragment(NamedTuple):
    text: str
    precedence: Precedence = Precedence.ATOM


class Printer:
    """Formats the subexpressions of `root`, each by the method `_format_<class in snake case>`."""

    minus: ClassVar[str] = "-"
    signs: ClassVar[dict[str, str]] = {}

    def __init__(self, root: Expr) -> None:
        self.root = root
        self._fragments: dict[Expr, Fragment] = {}

    def format_fragment(self, expr: Expr) -> Fragment:
        if expr not in self._fragments:
            self._fragments[expr] = self._format_node(expr)
        return self._fragments[expr]

    def _format_node(self, expr: Expr) -> Fragment:
        if call := get_user_call(expr):
            name = self.format_name(call.function) + "'" * call.derivative_order
            return Fragment(name + self.add_parentheses(self.format_arguments(*call.arguments)))
        if sliced := get_slice(expr):
            array, start, omitted = sliced
            stop = f"{self.minus}{omitted}" if omitted else ""
            return Fragment(f"{self.format_expression(array)}[{start or ''}:{stop}]")
        if matrix := get_vec_operand(expr):
            return self.format_call("vec", matrix)
        if operands := get_kronecker_operands(expr):
            return self._format_kronecker_operands(*operands)
        match expr:
            case Neg(Maximum(Neg(vector))) if not vector.shape.is_matrix:
                return self.format_call("min", vector)
            case RowSum(Transpose(matrix)):
                return self.format_call("colsum", matrix)
            case Mul((*leading, Transpose(Add() | Hadamard() as matrix), Ones())) if (
                matrix.shape.is_matrix and all(factor.is_scalar for factor in leading)
            ):
                return self.format_fragment(make_product([*leading, RowSum(Transpose(matrix))]))
        methods = (getattr(self, name, None) for name in _list_method_names(type(expr)))
        return next(filter(None, methods))(expr)

    def format_expression(self, expr: Expr, precedence: Precedence = Precedence.STATEMENT) -> str:
        """Format `expr`, in parentheses if its precedence is lower than `precedence`."""
        fragment = self.format_fragment(expr)
        return (
            fragment.text
            if fragment.precedence >= precedence
            else self.add_parentheses(fragment.text)
        )

    def format_name(self, name: str) -> str:
        return name

    def add_parentheses(self, text: str) -> str:
        return f"({text})"

    def format_call(self, function: str, *args: Expr) -> Fragment:
        arguments = self.add_parentheses(self.format_arguments(*args))
        return Fragment(self.format_function_name(function) + arguments)

    def format_function_name(self, function: str) -> str:
        return function

    def format_keyword(self, keyword: str) -> str:
        return keyword

    def format_arguments(self, *args: Expr) -> str:
        return ", ".join(map(self.format_expression, args))

    def format_magnitude(self, value: Fraction) -> Fragment:
        """Format the nonnegative number `value`."""
        raise NotImplementedError

    @cached_property
    def names(self) -> frozenset[str]:
        nodes = (*self.root.walk((Named,)), *self.root.symbols)
        return frozenset(node.name for node in nodes if isinstance(node, Symbol | Named | Size))

    @cached_property
    def unsized(self) -> frozenset[Expr]:
        """The identities and zeros whose size the adjacent operands do not determine."""
        return frozenset(_find_unsized_nodes(self.root))

    def format_first_entrywise_operand(self, expr: Expr) -> str:
        """Parenthesise a matrix product, as in `(A*x).*y`, although precedence does not need it."""
        return self.format_expression(
            expr, Precedence.ATOM if is_matrix_product(expr) else Precedence.PRODUCT
        )

    def format_signed_terms(self, expr: Add) -> list[str]:
        """A sum's terms, each but the first with its sign and a space before it."""
        terms = [self.format_expression(expr.args[0], Precedence.SUM)]
        for term in expr.args[1:]:
            text = self.format_expression(term, Precedence.OPEN)
            negative = text.startswith(self.minus)
            terms.append(f"{self.minus} {text[1:]}" if negative else f"+ {text}")
        return terms

    def _format_add(self, expr: Add) -> Fragment:
        return Fragment(" ".join(self.format_signed_terms(expr)), Precedence.SUM)

    def _format_neg(self, expr: Neg) -> Fragment:
        text, precedence = self.format_fragment(expr.arg)
        if precedence <= Precedence.SUM or text.startswith(self.minus):
            text, precedence = self.add_parentheses(text), Precedence.ATOM
        return Fragment(self.minus + text, min(precedence, Precedence.PRODUCT))

    def _format_number(self, expr: Number) -> Fragment:
        fragment = self.format_magnitude(abs(expr.value))
        return (
            Fragment(self.minus + fragment.text, Precedence.PRODUCT) if expr.value < 0 else fragment
        )

    def _format_apply(self, expr: Apply) -> Fragment:
        if expr.function == "where":
            return self.format_call("where", _make_comparison(expr.args[0]), *expr.args[1:])
        return self.format_function(expr.function, FUNCTIONS[expr.function].typography, *expr.args)

    def _format_operation(self, expr: Operation) -> Fragment:
        return self.format_function(expr.spelling, expr.typography, expr.arg)

    def format_function(self, name: str, typography: Typography, *args: Expr) -> Fragment:
        """Format a function or an operation. Plain text ignores `typography`."""
        return self.format_call(name, *args)

    def _format_band(self, expr: Band) -> Fragment:
        name, sizes = expr.get_call()
        return self.format_call(name, *map(make_size, sizes))

    def _format_one_hot(self, expr: OneHot) -> Fragment:
        return self.format_call("onehot", expr.labels, make_size(expr.class_count))

    def _format_comparison_matrix(self, expr: ComparisonMatrix) -> Fragment:
        return self.format_call(COMPARISON_SPELLINGS[expr.sign], *expr.args)

    def _format_index_vector(self, expr: IndexVector) -> Fragment:
        limits = (expr.start, add_sizes(expr.start, expr.size)) if expr.start else (expr.size,)
        return self.format_call("arange", *map(make_size, limits))

    def _format_replication(self, expr: Replication) -> Fragment:
        kinds = (Ones, Identity) if expr.is_tiled else (Identity, Ones)
        factors = (kind(size) for kind, size in zip(kinds, (expr.outer, expr.inner), strict=True))
        return self._format_kronecker_operands(*factors)

    def _format_kronecker_operands(self, *operands: Expr) -> Fragment:
        # As the argument of a function, in a printer of its own, an identity shows its size.
        printers = (
            type(self)(Apply("abs", each)) if isinstance(each, Identity) else self
            for each in operands
        )
        pairs = zip(printers, operands, strict=True)
        return self.format_kronecker_product(*(each.format_fragment(arg) for each, arg in pairs))

    def format_kronecker_product(self, left: Fragment, right: Fragment) -> Fragment:
        return Fragment(f"kron({left.text}, {right.text})")

    def _format_relation(self, expr: Relation) -> Fragment:
        sign = self.signs.get(expr.sign, expr.sign)
        return Fragment(
            f"{self.format_expression(expr.left)} {sign} {self.format_expression(expr.right)}",
            Precedence.STATEMENT,
        )

    def _format_distributed(self, expr: Distributed) -> Fragment:
        subject, sign = self.format_expression(expr.subject), self.signs.get("~", "~")
        arguments = (
            (f"{self.format_keyword(keyword)}=" if keyword else "") + self.format_expression(value)
            for keyword, value in zip(get_keywords(expr), expr.parameters, strict=True)
        )
        family = self.format_function_name(expr.family) + self.add_parentheses(", ".join(arguments))
        return Fragment(f"{subject} {sign} {family}", Precedence.STATEMENT)

    def _format_symbol(self, expr: Symbol | Named) -> Fragment:
        return Fragment(self.format_name(expr.name))

    _format_named = _format_size = _format_index = _format_symbol

    def _format_pi(self, expr: Pi) -> Fragment:
        return Fragment(self.format_name("pi"))

    def _format_system(self, expr: System) -> Fragment:
        return Fragment(self.format_arguments(*expr.args), Precedence.STATEMENT)


def _make_comparison(condition: Expr) -> Relation:
    """Return the readable form of `condition` > 0."""
    match condition:
        case Neg(arg):
            return Relation("<", arg, ZERO)
        case Add((Number() as bound, Neg(arg))):
            return Relation("<", arg, bound)
        case Add((left, Neg(right))):
            return Relation(">", left, right)
    return Relation(">", condition, ZERO)


@cache
def _list_method_names(kind: type) -> list[str]:
    return ["_format" + re.sub("(?=[A-Z])", "_", base.__name__).lower() for base in kind.mro()]


def to_decimal_notation(value: Fraction) -> tuple[str, int] | None:
    """Return the digits and the power of ten of `value`, or None if a fraction is preferable."""
    denominator = value.denominator
    if denominator != 1 and (denominator % 5 or pow(10, denominator.bit_length(), denominator)):
        return None
    exact = Context(prec=value.numerator.bit_length() + denominator.bit_length() + 1)
    number = exact.divide(Decimal(value.numerator), Decimal(denominator)).normalize(exact)
    power = number.adjusted()
    if power < -4 or power - len(number.as_tuple().digits) >= 5:
        return f"{number.scaleb(-power, exact):f}", power
    return f"{number:f}", 0


def is_scaling(expr: Expr) -> bool:
    """Whether a product has at most one factor that is not a scalar."""
    return sum(not factor.is_scalar for factor in expr.args) <= 1


def is_matrix_product(expr: Expr) -> bool:
    while isinstance(expr, Neg):
        expr = expr.arg
    return isinstance(expr, Mul) and (
        not is_scaling(expr) or any(map(is_matrix_product, expr.args))
    )


def is_scaled_hadamard(expr: Mul) -> bool:
    """Return True for c·(a∘b), which needs no parentheses."""
    return isinstance(expr.args[-1], Hadamard) and all(arg.is_scalar for arg in expr.args[:-1])


def get_matrix_exponent(expr: Expr) -> int | None:
    return expr.matrix_exponent if isinstance(expr, Operation) else None


def _preserves_shape(expr: Expr) -> bool:
    is_arithmetic = isinstance(expr, Add | Hadamard | Div | Neg | Transpose)
    return is_arithmetic or get_matrix_exponent(expr) is not None


@memoize
def _has_explicit_shape(expr: Expr) -> bool:
    """Return True if `expr` is an array whose shape does not depend on an unsized I or 0."""
    if expr.is_scalar or isinstance(expr, Identity | Zero):
        return False
    if isinstance(expr, Mul):
        arrays = [factor for factor in expr.args if not factor.is_scalar]
        return all(map(_has_explicit_shape, arrays))
    return not _preserves_shape(expr) or any(map(_has_explicit_shape, expr.args))


def _find_unsized_nodes(root: Expr) -> Iterator[Expr]:
    if isinstance(root, Zero):
        return
    seen, stack = set(), [(root, True)]
    while stack:
        node, sized = state = stack.pop()
        if state in seen or isinstance(node, Named):
            continue
        seen.add(state)
        if isinstance(node, Zero) or (isinstance(node, Identity) and (node.is_scalar or not sized)):
            yield node
        elif isinstance(node, Relation):
            sized = any(map(_has_explicit_shape, node.args))
            stack += [(arg, sized) for arg in node.args if not (sized and isinstance(arg, Zero))]
        elif isinstance(node, Mul):
            stack += _mark_sized_factors(node, sized)
        elif _preserves_shape(node):
            sized = not node.is_scalar and (sized or _has_explicit_shape(node))
            stack += [(arg, sized) for arg in node.args]
        else:
            stack += [(arg, False) for arg in node.args]


def _mark_sized_factors(product: Mul, sized: bool) -> list[tuple[Expr, bool]]:
    if is_scaling(product):
        return [(factor, sized) for factor in product.args]
    arrays = [factor for factor in product.args if not factor.is_scalar]
    # In a run of true matrices, and next to the vector at either end, every factor is joined.
    is_connected = all(factor.shape.is_matrix for factor in arrays[1:-1])
    sized = is_connected and any(map(_has_explicit_shape, arrays))
    return [(factor, sized and factor.shape.is_matrix) for factor in product.args]

"""Converts SymPy expressions to expression nodes."""

import re
from collections import Counter
from collections.abc import Mapping
from copy import copy
from fractions import Fraction
from functools import cache
from typing import Any

import sympy
from sympy.matrices import expressions as matrices
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction
from sympy.matrices.expressions.matexpr import MatrixElement

from derive.analysis.facts import is_positive
from derive.expr import (
    ONE,
    Apply,
    DeriveError,
    Dimension,
    Div,
    Entry,
    Expr,
    Identity,
    Index,
    IndexSum,
    Mul,
    Neg,
    Number,
    Pi,
    Power,
    Scope,
    Shape,
    Size,
    Transpose,
    make_entrywise_product,
    make_fresh_name,
    make_ones,
    make_product,
    make_sum,
    make_zeros,
)
from derive.expr.abstract_functions import is_abstract
from derive.expr.sizes import add_sizes, get_size_terms, multiply_sizes, subtract_sizes
from derive.expr.structured import IndexVector, make_band
from derive.interop.sympy_arrays import Deferred, Entrywise
from derive.interop.sympy_subscripts import collect_subscript_ranges, infer_origin
from derive.ops import FUNCTIONS, OPERATIONS
from derive.ops.linalg import Diag, make_matrix_power
from derive.printing.names import NAME_PATTERN

_GAMMA_FUNCTIONS = (sympy.gamma, sympy.factorial)


def from_sympy(
    expression: Any,
    scope: Scope | None = None,
    entrywise: bool = False,
    names: Mapping[Any, Expr] | None = None,
) -> Expr:
    """SymPy's symbols are found in `names`, or else in the scope by origin and then by name.

    With `entrywise`, scalar symbols may denote arrays, and products are entrywise.
    """
    scope, expression = scope or Scope(), sympy.sympify(expression, strict=True)
    known: dict[Any, Expr] = {
        each.origin: each for each in scope.symbols if each.origin is not None
    }
    known.update(names or {})
    _check_distinct_names(expression, known)
    return _Converter(expression, scope, entrywise, known).convert_node(expression)


def _check_distinct_names(expression: Any, known: Mapping[Any, Expr]) -> None:
    """Looking a symbol up by name must not merge it with another symbol."""
    nodes = {node for node in expression.free_symbols if not node.is_Indexed}
    name_counts = Counter(node.name for node in nodes)
    for name in sorted(node.name for node in nodes - known.keys() if name_counts[node.name] > 1):
        raise DeriveError(f"{name_counts[name]} distinct SymPy symbols are named {name}.")


def to_dimension(size: Any) -> Dimension:
    """Convert an integer polynomial that is positive if its symbols are large enough."""

    def convert_polynomial(node: Any) -> Dimension:
        if node.is_Symbol or node.is_Integer:
            return int(node) if node.is_Integer else str(node.name)
        if node.is_Add or node.is_Mul:
            combine = add_sizes if node.is_Add else multiply_sizes
            return combine(*map(convert_polynomial, node.args))
        raise DeriveError(f"A size is built from symbols and integers by +, - and *, not {size}.")

    dimension = convert_polynomial(size)
    names, coefficient = get_size_terms(dimension)[0]
    if coefficient < 1 or not (names or isinstance(dimension, int)):
        raise DeriveError(f"A size must be positive, and {size} can be zero or negative.")
    return dimension


@cache
def _get_function_names() -> dict[Any, str]:
    return {
        equivalent: name
        for name, function in FUNCTIONS.items()
        for equivalent in (function.sympy_function, function.definition)
        if isinstance(equivalent, type)
    }


def _to_offset(value: Any) -> Dimension:
    """Like `to_dimension`, but an integer may be 0 or negative."""
    return int(value) if value.is_Integer else to_dimension(value)


def _get_gamma_argument(node: Any) -> Any:
    return node.args[0] + 1 if isinstance(node, sympy.factorial) else node.args[0]


def _is_symbol(node: Any) -> bool:
    return bool(node.is_symbol and not node.is_Indexed)


def _is_array(node: Any) -> bool:
    return bool(node.is_Matrix and node.shape != (1, 1))


class _Converter:
    def __init__(self, root: Any, scope: Scope, entrywise: bool, names: Mapping[Any, Expr]) -> None:
        self.subscript_ranges = collect_subscript_ranges(root)
        self.sum_ranges: dict[Any, tuple[Index, Any]] = {}  # each index, with its first value
        self.scope, self.entrywise = scope, entrywise
        self.converted: dict[Any, Expr] = dict(names)

    def convert_node(self, node: Any) -> Expr:
        if node not in self.converted:
            self.converted[node] = self._convert_matrix(node) or self._convert_scalar(node)
        return self.converted[node]

    def _convert_with_bindings(self, names: Mapping[Any, Expr], node: Any, entrywise: bool) -> Expr:
        return self._create_child(names, entrywise).convert_node(node)

    def _create_child(self, names: Mapping[Any, Expr], entrywise: bool) -> "_Converter":
        known = {key: value for key, value in self.converted.items() if _is_symbol(key)}
        child = copy(self)
        child.entrywise, child.converted = entrywise, known | dict(names)
        return child

    def _resolve_name(self, name: str) -> Expr:
        for each in (*self.scope.symbols, *self.scope.definitions):
            if getattr(each, "name", None) == name:
                return each
        if name in self.scope.sizes:
            return Size(name)
        raise DeriveError(f"The SymPy symbol {name} is not one of the problem's names.")

    def _convert_matrix(self, node: Any) -> Expr | None:
        match node:
            case sympy.MatrixSymbol():
                return self._resolve_name(node.name)
            case sympy.MatAdd():
                return make_sum(map(self.convert_node, node.args))
            case sympy.MatMul():
                scale, factors = node.as_coeff_matrices()
                negative = scale.could_extract_minus_sign()
                scale = -scale if negative else scale
                scaled = make_product(map(self.convert_node, [scale, *factors][scale == 1 :]))
                return Neg(scaled) if negative else scaled
            case sympy.MatPow():
                return self._convert_matrix_power(self.convert_node(node.base), node.exp)
            case sympy.Transpose() | sympy.Adjoint():
                return Transpose(self.convert_node(node.arg))
            case sympy.HadamardProduct():
                return make_entrywise_product(map(self.convert_node, node.args))
            case sympy.HadamardPower():
                return Power(self.convert_node(node.base), self.convert_node(node.exp))
            case ElementwiseApplyFunction() | Entrywise() | Deferred():
                return self._convert_entrywise(*node.args)
            case sympy.Identity():
                return Identity(to_dimension(node.rows))
            case sympy.ZeroMatrix() | sympy.OneMatrix():
                shape = Shape(*map(to_dimension, node.shape))
                return make_zeros(shape) if isinstance(node, sympy.ZeroMatrix) else make_ones(shape)
            case matrices.DiagMatrix():
                vector = self.convert_node(node.args[0])
                return Diag(Transpose(vector) if vector.shape.is_row else vector)
            case matrices.DiagonalMatrix():
                return Diag(self.convert_node(matrices.DiagonalOf(node.arg)))
            case MatrixElement():
                return self._convert_entry(self.convert_node(node.parent), node.args[1:], node)
            case sympy.Indexed():
                return self._convert_entry(self.convert_node(node.base.label), node.indices, node)
            case sympy.MatrixBase() if node.shape == (1, 1):
                return self.convert_node(node[0, 0])
            case sympy.MatrixBase() if all(node.shape):
                return self._convert_explicit_matrix(node)
        for operation in OPERATIONS:
            if operation.sympy_class in type(node).__mro__:
                result = operation(self.convert_node(node.args[0]))
                return result.simplify_scalar() if result.arg.is_scalar else result
        return None

    def _convert_explicit_matrix(self, matrix: Any) -> Expr:
        """Return the sum of each nonzero entry times its unit vectors."""
        row_count, column_count = matrix.shape
        terms = []
        for (row, column), entry in sorted(matrix.todok().items()):
            factors = [self.convert_node(entry)] if entry != 1 else []
            if row_count > 1:
                factors.append(Transpose(make_band(1, row_count, row, row)))
            if column_count > 1:
                factors.append(make_band(1, column_count, column, column))
            terms.append(make_product(factors))
        return make_sum(terms, Shape(row_count, column_count))

    def _convert_entrywise(self, function: Any, *args: Any) -> Expr:
        operands = list(map(self.convert_node, args))
        entries = dict(zip(function.variables, operands, strict=True))
        value = self._convert_with_bindings(entries, function.expr, entrywise=True)
        arrays = [each.shape for each in operands if not each.is_scalar]
        return make_product([value, make_ones(arrays[0])]) if arrays and value.is_scalar else value

    def _convert_matrix_power(self, base: Expr, exponent: Any) -> Expr:
        if base.is_scalar:
            return Div(ONE, base) if exponent == -1 else Power(base, self.convert_node(exponent))
        if not exponent.is_Integer:
            raise DeriveError(f"A matrix's exponent must be an integer, not {exponent}.")
        return make_matrix_power(base, int(exponent))

    def _convert_entry(self, base: Expr, positions: Any, node: Any) -> Expr:
        indices: list[Index] = []
        for axis, (subscript, size) in enumerate(zip(positions, base.shape, strict=False)):
            if size == 1:
                continue
            index, first = self._split_subscript(subscript, node)
            if isinstance(node, sympy.Indexed):
                label = node.base.label
                first -= infer_origin(label, self.subscript_ranges[label, axis], size)
            count, offset = index.size if index else 1, _to_offset(first)
            margin = subtract_sizes(size, add_sizes(offset, count))
            is_known = isinstance(margin, int) or (index is None and isinstance(offset, int))
            if not is_known or any(isinstance(n, int) and n < 0 for n in (offset, margin)):
                raise DeriveError(
                    f"In {node}, {subscript} must stay within an axis of size {size}."
                )
            if offset != 0 or count != size:
                selection = make_band(count, size, offset, offset)
                base = Mul(base, Transpose(selection)) if axis else Mul(selection, base)
            if index and count != 1:
                indices.append(index)
        base = Transpose(base) if base.shape.is_row else base
        return Entry(base, *indices) if indices else base

    def _split_subscript(self, subscript: Any, node: Any) -> tuple[Index | None, Any]:
        """Return the index in `subscript`, if there is one, and the subscript's first value."""
        variables = subscript.free_symbols & self.sum_ranges.keys()
        index, first = None, subscript
        if variables:
            variable = variables.pop()
            index, start = self.sum_ranges[variable]
            first = subscript - variable + start
        if not all(str(each) in self.scope.sizes for each in first.free_symbols):
            raise DeriveError(
                f"In {node}, a subscript must be an integer, or the index of a Sum plus an integer."
            )
        return index, first

    def _convert_scalar(self, node: Any) -> Expr:
        if isinstance(node, sympy.Function | sympy.Pow) and any(map(_is_array, node.args)):
            raise DeriveError(
                f"In SymPy, {str(node)[:80]} is a matrix function, which is not supported. "
                "For an entrywise function, use applyfunc."
            )
        match node:
            case sympy.Symbol():
                return self._resolve_name(node.name)
            case sympy.Rational():
                return Number(Fraction(node.p, node.q))
            case sympy.Float() if 1e-300 <= abs(node) < 1e300 or node.is_zero:
                return Number(Fraction(repr(float(node))))
            case _ if node is sympy.pi:
                return Pi()
            case _ if node is sympy.E:
                return Apply("exp", ONE)
            case sympy.Add():
                terms = node.as_ordered_terms() if node.is_commutative else node.args
                # Start with a positive term, to avoid a leading minus sign.
                first = next((t for t in terms if not t.could_extract_minus_sign()), terms[0])
                return make_sum(
                    map(self.convert_node, [first, *(t for t in terms if t is not first)])
                )
            case sympy.Mul() | sympy.Pow():
                return self._convert_quotient(node)
            case sympy.Sum():
                return self._convert_sum(node.function, node.limits)
            case sympy.Max() | sympy.Min():
                return self._convert_min_max(node)
            case sympy.Heaviside() if node.args[1:] == (0,):
                return Apply("step", self.convert_node(node.args[0]))
            case sympy.polygamma() if node.args[0] in (0, 1):
                return Apply(("digamma", "trigamma")[node.args[0]], self.convert_node(node.args[1]))
            case sympy.log() if len(node.args) == 2:
                return Div(*map(self._convert_logarithm, node.args))
            case sympy.log():
                return self._convert_logarithm(node.args[0])
            case sympy.gamma() | sympy.factorial():
                return self._convert_gamma(node)
            case sympy.Function() if is_abstract(node.func.__name__):
                return Apply(node.func.__name__, *map(self.convert_node, node.args))
            case _ if node.func in _get_function_names():
                return Apply(_get_function_names()[node.func], *map(self.convert_node, node.args))
        raise DeriveError(f"SymPy's {type(node).__name__} is not supported: {str(node)[:80]}")

    def _convert_logarithm(self, argument: Any) -> Expr:
        """The logarithm of a product with Γ factors needs only their magnitudes."""
        if isinstance(argument, _GAMMA_FUNCTIONS):
            return self._convert_log_gamma(argument)
        bases = (factor.as_base_exp()[0] for factor in sympy.Mul.make_args(argument))
        magnitudes = {
            base: Apply("exp", self._convert_log_gamma(base))
            for base in bases
            if isinstance(base, _GAMMA_FUNCTIONS)
        }
        if magnitudes:
            return Apply("log", self._convert_with_bindings(magnitudes, argument, self.entrywise))
        return Apply("log", self.convert_node(argument))

    def _convert_log_gamma(self, node: Any) -> Expr:
        return Apply("loggamma", self.convert_node(_get_gamma_argument(node)))

    def _convert_gamma(self, node: Any) -> Expr:
        """Γ(x) is exp(loggamma(x)) for x > 0, but can be negative elsewhere."""
        log_gamma, argument = self._convert_log_gamma(node), _get_gamma_argument(node)
        if not (argument.is_positive or is_positive(log_gamma.args[0])):
            raise DeriveError(
                f"{str(node)[:80]} is supported only where {str(argument)[:80]} is known to be "
                "positive. Create its symbols with positive=True, or declare them in `given`."
            )
        return Apply("exp", log_gamma)

    def _convert_quotient(self, node: Any) -> Expr:
        coefficient, rest = node.as_coeff_Mul()
        numerator_factors: list[Expr] = []
        denominator_factors: list[Expr] = []
        numerator, denominator = abs(coefficient).as_numer_denom()
        for side, number in ((numerator_factors, numerator), (denominator_factors, denominator)):
            side += [self.convert_node(number)] if number != 1 else []
        for factor in rest.as_ordered_factors():
            if not factor.is_Pow:
                numerator_factors.append(self.convert_node(factor))
            elif factor.exp.is_Number and factor.exp < 0:
                denominator_factors.append(self._convert_power(factor.base, -factor.exp))
            else:
                numerator_factors.append(self._convert_power(factor.base, factor.exp))
        value = (
            Div(self._build_product(numerator_factors), self._build_product(denominator_factors))
            if denominator_factors
            else self._build_product(numerator_factors)
        )
        return Neg(value) if coefficient < 0 else value

    def _build_product(self, factors: list[Expr]) -> Expr:
        arrays = [factor for factor in factors if not factor.is_scalar]
        if not self.entrywise or len(arrays) < 2:
            return make_product(factors)
        return make_product(
            [*(factor for factor in factors if factor.is_scalar), make_entrywise_product(arrays)]
        )

    def _convert_power(self, base: Any, exponent: Any) -> Expr:
        if exponent == 1:
            return self.convert_node(base)
        if exponent == sympy.S.Half:
            return Apply("sqrt", self.convert_node(base))
        return Power(self.convert_node(base), self.convert_node(exponent))

    def _convert_sum(self, body: Any, limits: Any) -> Expr:
        """`limits` runs from the innermost index to the outermost."""
        used_names = {*self.scope.names, *(index.name for index, _ in self.sum_ranges.values())}
        ranges: list[tuple[Any, tuple[Index, Any]]] = []
        bound_variables = {*self.sum_ranges, *(limit[0] for limit in limits)}
        for variable, first, last in limits:
            if bound_variables & (first.free_symbols | last.free_symbols):
                raise DeriveError(
                    f"The limits of the Sum over {variable} must not contain another index."
                )
            name = make_fresh_name(
                used_names, variable.name if re.fullmatch(NAME_PATTERN, variable.name) else "i"
            )
            used_names.add(name)
            ranges.append((variable, (Index(name, to_dimension(last - first + 1)), first)))
        numbers = {
            variable: Entry(IndexVector(index.size, _to_offset(first)), index)
            for variable, (index, first) in reversed(ranges)
        }
        converter = self._create_child(numbers, self.entrywise)
        converter.sum_ranges = self.sum_ranges | dict(reversed(ranges))
        result = converter.convert_node(body)
        for _, (index, _) in ranges:
            result = IndexSum(index, result)
        return result

    def _convert_min_max(self, node: Any) -> Expr:
        """Max(a, b) is b + relu(a − b), and Min(a, b) is b − relu(b − a)."""
        first, *others = node.args
        second = node.func(*others)
        difference = second - first if node.func is sympy.Max else first - second
        excess: Expr = Apply("relu", self.convert_node(difference))
        excess = excess if node.func is sympy.Max else Neg(excess)
        return excess if first == 0 else make_sum([self.convert_node(first), excess])

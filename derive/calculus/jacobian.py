"""Rewrites a vector that is linear in one differential as a matrix times that differential."""

from derive.calculus.isolate import extract_coefficient
from derive.derivation import Phrase
from derive.expr import (
    ONE,
    Differential,
    Div,
    Entry,
    Expr,
    Hadamard,
    Identity,
    Index,
    IndexSum,
    Mul,
    Relation,
    Rows,
    Shape,
    Symbol,
    Transpose,
    make_fresh_name,
    make_product,
    make_sum,
    make_symbol,
    make_zeros,
)
from derive.ops import Operation
from derive.ops.linalg import Diag, Diagonal
from derive.simplify import (
    get_entrywise_powers,
    get_terms,
    normalize_expression,
    transpose_expression,
)
from derive.simplify.term import Term, build_entrywise_product

_MAX_EXPANDED_TERMS = 4
_A, _B = make_symbol("a", "n"), make_symbol("b", "n")
_AS_DIAGONAL = Relation("=", Hadamard(_A, _B), Mul(Diag(_A), _B))


def extract_jacobian(differential: Expr, variable: Symbol, names: frozenset[str]) -> Expr:
    """Return M with `differential` = M d(variable), for fixed values of the other variables.

    New indices avoid `names`.
    """

    def drop_other_differential(node: Expr) -> Expr | None:
        if isinstance(node, Differential) and node.arg is not variable:
            return make_zeros(node.shape)
        return None if node.has_differential else node

    differential = normalize_expression(differential.transform(drop_other_differential))
    if variable.is_scalar:
        return normalize_expression(differential.replace({Differential(variable): ONE}))
    return normalize_expression(_Jacobian(variable, names).extract_matrix(differential))


def describe_coefficient(differential: Expr, variable: Symbol, matrix: Expr) -> Phrase:
    """Return the reason why `matrix` is the result of `extract_jacobian`."""
    reason = Phrase("the coefficient of ", Differential(variable))
    if any(isinstance(node, Diag) for node in set(matrix.walk()) - set(differential.walk())):
        return Phrase(reason, ", by ", _AS_DIAGONAL)
    return reason


class _Jacobian:
    def __init__(self, variable: Symbol, names: frozenset[str]) -> None:
        self.variable, self.names = variable, names
        self._cache: dict[Expr, Expr] = {}

    def extract_matrix(self, differential: Expr) -> Expr:
        """Return the Jacobian for a scalar or a column `differential`."""
        if differential not in self._cache:
            if differential.is_scalar:
                self._cache[differential] = Transpose(
                    extract_coefficient(normalize_expression(differential), self.variable)
                )
            else:
                shape = Shape(differential.shape.rows, self.variable.shape.rows)
                self._cache[differential] = make_sum(
                    map(self._convert_term, get_terms(differential)), shape
                )
        return self._cache[differential]

    def _convert_term(self, term: Term) -> Expr:
        if term.scale.has_differential:
            return Mul(make_product(term.chain), self.extract_matrix(term.scale))
        before, varying, after = _split_at_differential(term.chain)
        inside = (
            self._convert_product(varying, make_product(after))
            if after
            else self._convert_column(varying)
        )
        return _multiply_expanded(make_product([term.scale, *before]), inside)

    def _convert_column(self, differential: Expr) -> Expr:
        match differential:
            case Differential():
                return Identity(differential.shape.rows)
            case Hadamard() | Div():
                constant, varying = _split_hadamard(differential)
                return _multiply_expanded(Diag(constant), self.extract_matrix(varying))
            case Diagonal(matrix):
                return self._convert_diagonal(matrix)
            case Operation():
                match differential.expand():
                    case Mul((matrix, vector)) if not vector.has_differential:
                        return self._convert_product(matrix, vector)
                return self._build_by_columns(differential)
            case Entry(matrix, (index,)):
                return self.extract_matrix(
                    Mul(Transpose(matrix), Entry(Identity(index.size), index))
                )
            case IndexSum(index, body):
                return IndexSum(index, self.extract_matrix(body))
            case Rows(index, body):
                return Rows(index, Transpose(self.extract_matrix(body)))
        return self.extract_matrix(differential)

    def _convert_product(self, matrix: Expr, vector: Expr) -> Expr:
        """Return the Jacobian for a varying `matrix` times a constant `vector`."""
        match matrix:
            case Diag(differential):
                return Mul(Diag(vector), self.extract_matrix(differential))
            case IndexSum(index, body) if index not in vector.free_indices:
                return IndexSum(index, self.extract_matrix(Mul(body, vector)))
        if split := _extract_weights(matrix):
            return self._convert_diagonal(Mul(split[0], Diag(vector), Transpose(split[1])))
        parts = _split_sum(matrix)
        if len(parts) > 1:
            return make_sum(self.extract_matrix(Mul(part, vector)) for part in parts)
        return self._build_by_columns(Mul(matrix, vector))

    def _convert_diagonal(self, matrix: Expr) -> Expr:
        shape = Shape(matrix.shape.rows, self.variable.shape.rows)
        return make_sum(map(self._convert_diagonal_term, get_terms(matrix)), shape)

    def _convert_diagonal_term(self, term: Term) -> Expr:
        combined = Diagonal(term.expr)
        if term.scale.has_differential or not all(each.shape.is_matrix for each in term.chain):
            return self.extract_matrix(combined)
        before, varying, after = _split_at_differential(term.chain)
        unit = Identity(combined.shape.rows)
        left, right = Mul(term.scale, unit, *before), Mul(*after, unit) if after else unit
        if isinstance(varying, Diag):
            return Mul(Hadamard(left, Transpose(right)), self.extract_matrix(varying.arg))
        if len(parts := _split_sum(varying)) > 1:
            return make_sum(self._convert_diagonal(Mul(left, part, right)) for part in parts)
        split = _extract_weights(varying)
        if split and not after:
            return self._convert_diagonal(Mul(Hadamard(left, Transpose(split[0])), split[1]))
        if split and not before:
            weights = Hadamard(right, Transpose(split[0]))
            return self._convert_diagonal(Mul(term.scale, split[1], weights))
        return self._build_by_columns(combined)

    def _build_by_columns(self, differential: Expr) -> Expr:
        """Return the Jacobian whose column j is `differential` along unit vector j."""
        used_names = self.names | {
            each.name for each in differential.walk() if isinstance(each, Index)
        }
        index = Index(make_fresh_name(used_names, "j", "l", "t"), self.variable.shape.rows)
        unit = Entry(Identity(index.size), index)
        return Transpose(Rows(index, differential.replace({Differential(self.variable): unit})))


def _multiply_expanded(left: Expr, matrix: Expr) -> Expr:
    """Distribute `left` over a short sum, so that a Hessian can be factored as Xᵀ(…)X."""
    parts = [term.expr for term in get_terms(matrix)]
    if not 0 < len(parts) <= _MAX_EXPANDED_TERMS:
        parts = [matrix]
    return make_sum(Mul(left, part) for part in parts)


def _split_at_differential(
    chain: tuple[Expr, ...],
) -> tuple[tuple[Expr, ...], Expr, tuple[Expr, ...]]:
    position = next(position for position, factor in enumerate(chain) if factor.has_differential)
    return chain[:position], chain[position], chain[position + 1 :]


def _split_hadamard(differential: Expr) -> tuple[Expr, Expr]:
    """Return the constant and the varying factor of an entrywise product."""
    powers = get_entrywise_powers(differential)
    constant = build_entrywise_product(
        tuple(each for each in powers if not each[0].has_differential)
    )
    return constant, next(base for base, _ in powers if base.has_differential)


def _extract_weights(matrix: Expr) -> tuple[Expr, Expr] | None:
    match matrix:
        case Hadamard() | Div():
            return _split_hadamard(matrix)
        case Transpose(Hadamard() | Div() as arg):
            constant, varying = _split_hadamard(arg)
            return transpose_expression(constant), transpose_expression(varying)
    return None


def _split_sum(matrix: Expr) -> list[Expr]:
    """Return the terms of a sum, or of the transpose of a sum."""
    if isinstance(matrix, Transpose):
        return [Transpose(term.expr) for term in get_terms(matrix.arg)]
    return [term.expr for term in get_terms(matrix)]

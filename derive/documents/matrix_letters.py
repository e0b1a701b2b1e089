"""Letters for structured matrices, so that a result reads Xᵀ(P − Y) or DᵀD."""

from collections.abc import Iterable

from derive.derivation.steps import Phrase
from derive.expr import (
    Add,
    Entry,
    Expr,
    Index,
    Mul,
    Named,
    Neg,
    Number,
    Objective,
    Relation,
    Symbol,
    Transpose,
    make_fresh_name,
    make_sum,
    make_symbol,
)
from derive.expr.structured import Band, ComparisonMatrix, OneHot


class MatrixLetters:
    """Replaces each structured matrix by a symbol, except in entries, which print as conditions."""

    def __init__(self, objective: Objective, other_names: Iterable[str]) -> None:
        scope_names = {*objective.scope.names, objective.loss.name}
        self._origin = 0 if objective.scope.index_origin == 0 else 1
        self._used_names = {*scope_names, *other_names}
        self._index_names = [make_fresh_name(scope_names, *each) for each in ("ia", "jb")]
        self._defined_count = 0
        self._symbols: dict[Expr, Symbol] = {}

    def substitute_letters(self, formula: Expr) -> Expr:
        return formula.transform(self._replace_matrix)

    def pop_new_definitions(self) -> list[Phrase]:
        """Return the entrywise definition of each letter introduced since the last call."""
        definitions = []
        for matrix, symbol in list(self._symbols.items())[self._defined_count :]:
            if isinstance(matrix, Transpose):
                position = _get_shift(matrix.arg) + self._origin
                suffix = " counting from 0" if self._origin == 0 else ""
                definitions.append(Phrase(symbol, f" is unit vector {position}{suffix}"))
                continue
            i, j = map(Index, self._index_names, matrix.shape)
            relation = Relation("=", Entry(symbol, i, j), _make_entry(matrix, i, j))
            definitions.append(Phrase(relation, _describe_kind(matrix)))
        self._defined_count = len(self._symbols)
        return definitions

    def _replace_matrix(self, node: Expr) -> Expr | None:
        if isinstance(node, Named) or _is_structured_entry(node):
            return node
        match node:
            case Transpose(Band(int(lower), upper)) if node.shape.is_column and lower == upper:
                return self._get_symbol(node, f"e_{lower + self._origin}")
            case Band(int(lower), upper) if node.shape.is_row and lower == upper:
                return Transpose(self.substitute_letters(Transpose(node)))
        if not node.shape.is_matrix:
            return None
        if isinstance(node, Band | OneHot | ComparisonMatrix):
            return self._get_symbol(node)
        if isinstance(node, Add) and _is_stencil(node, is_transposed=False):
            return self._name_stencil(node, is_transposed=False)
        if isinstance(node, Add) and _is_stencil(node, is_transposed=True):
            stencil = node.transform(lambda each: each.arg if isinstance(each, Transpose) else None)
            return self._name_stencil(stencil, is_transposed=True)
        return None

    def _name_stencil(self, stencil: Expr, is_transposed: bool) -> Expr:
        """Name a sum of shifts. Its highest shift is positive, so D and -D share a letter."""
        terms = sorted(stencil.args, key=_get_shift, reverse=True)
        is_negated = isinstance(terms[0], Neg)
        if is_negated:
            terms = [each.arg if isinstance(each, Neg) else Neg(each) for each in terms]
        symbol = self._get_symbol(make_sum(terms))
        result = Transpose(symbol) if is_transposed else symbol
        return Neg(result) if is_negated else result

    def _get_symbol(self, matrix: Expr, *preferred_names: str) -> Symbol:
        if matrix not in self._symbols:
            name = make_fresh_name(self._used_names, *(preferred_names or _suggest_names(matrix)))
            self._used_names.add(name)
            self._symbols[matrix] = make_symbol(name, *(size for size in matrix.shape if size != 1))
        return self._symbols[matrix]


def _make_entry(matrix: Expr, row: Index, column: Index) -> Expr:
    if isinstance(matrix, Add | Neg | Mul):
        return matrix.with_args(*(_make_entry(arg, row, column) for arg in matrix.args))
    return matrix if matrix.is_scalar else Entry(matrix, row, column)


def _is_structured_entry(node: Expr) -> bool:
    match node:
        case Entry(Band() | OneHot() | ComparisonMatrix(), (_, _)):
            return True
        case Entry(Mul((OneHot(), Symbol() | Named()))):
            return True
        case Entry(Mul((Band(lower, upper), Symbol() | Named()))):
            return lower == upper
    return False


def _strip_coefficient(term: Expr) -> Expr:
    match term:
        case Neg(arg) | Mul((Number(), arg)):
            return _strip_coefficient(arg)
    return term


def _is_stencil(total: Add, is_transposed: bool) -> bool:
    """Return whether `total` combines only shifts, which are all transposed or all not."""
    matrices = [_strip_coefficient(term) for term in total.args]
    if is_transposed:
        if not all(isinstance(each, Transpose) for each in matrices):
            return False
        matrices = [each.args[0] for each in matrices]
    return all(
        isinstance(each, Band) and isinstance(each.lower, int) and each.lower == each.upper
        for each in matrices
    )


def _get_shift(term: Expr) -> int:
    band = _strip_coefficient(term)
    assert isinstance(band, Band) and isinstance(band.lower, int)
    return band.lower


def _suggest_names(matrix: Expr) -> tuple[str, ...]:
    match matrix:
        case OneHot(Symbol(name)) if len(name) == 1:
            return name.upper(), "Y", "T"
        case OneHot():
            return "Y", "T"
        case ComparisonMatrix():
            return "R", "C"
        case Band(int(lower), upper) if lower == upper and lower >= 0:
            return f"S_{lower}", f"E_{lower}"
        case Band(None, _):
            return "L", "U", "C"
        case Band():
            return "S", "E"
    return "D", "Delta"


def _describe_kind(matrix: Expr) -> str:
    match matrix:
        case OneHot():
            return " (the one-hot labels)"
        case Add():
            return " (differences)" if any(isinstance(term, Neg) for term in matrix.args) else ""
    return ""

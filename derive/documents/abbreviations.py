"""Abbreviations for subexpressions that make lines too long, repeated ones first."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, count

from derive.documents.line_breaking import measure_unbreakable_width
from derive.documents.printers import format_document_latex
from derive.documents.text_metrics import count_nodes, measure_width
from derive.expr import (
    DERIVATIVES,
    ONE,
    Add,
    Distributed,
    Div,
    Entry,
    Expr,
    Hadamard,
    Index,
    Mul,
    Named,
    Neg,
    Optimum,
    Relation,
    Symbol,
    System,
    Transpose,
    make_symbol,
    memoize,
)
from derive.expr.shifts import is_difference_matrix

_MIN_NAMED_WIDTH = 3.0  # ems
# A subexpression with this many occurrences and ems is abbreviated even if its lines would fit.
_MIN_REPEAT_COUNT, _MIN_REPEATED_WIDTH = 5, 10.0
_MAX_REPEATED_PARTS = 6
_MAX_FORMULA_WIDTH = 400  # about a dozen lines
_SCALARS, _VECTORS, _MATRICES = "s t q rho kappa eta", "u z p q g h", "M P Q G Z T B C"
_NEVER_NAMED = (Relation, System, Distributed, Optimum, Neg, Transpose, *DERIVATIVES)


class Abbreviations:
    """Abbreviated forms of `formulas`, which break into lines of at most `max_width` ems.

    In a formula wider than `naming_threshold` ems, repeated subexpressions are always named.
    """

    def __init__(
        self,
        formulas: Iterable[Expr],
        used_names: Iterable[str],
        max_width: float,
        naming_threshold: float,
    ) -> None:
        self.max_width, self.naming_threshold = max_width, naming_threshold
        self.definitions: dict[Expr, Expr] = {}  # from a name, with its indices, to its value
        self._abbreviated = {formula: formula for formula in formulas}
        self._used_names = {*used_names, *collect_names(self._abbreviated)}
        # Naming the body of a user's definition would undo the step that expands it.
        nodes = list(System(*self._abbreviated).walk())[1:]
        self._defined = {node.body for node in nodes if isinstance(node, Named)}
        self._names: dict[Expr, Expr] = {}
        self._fitted: dict[Expr, Expr] = {}
        for matrix in filter(is_difference_matrix, nodes):
            self._name_everywhere(matrix)
        for _ in range(_MAX_REPEATED_PARTS):
            if not self._name_repeated_part():
                break
        self._abbreviated = {
            formula: self._fit_formula(abbreviated)
            for formula, abbreviated in self._abbreviated.items()
        }
        for name, definition in list(self.definitions.items()):
            self.definitions[name] = self._fit_formula(definition)

    def __call__(self, formula: Expr) -> Expr:
        return self._abbreviated[formula]

    def find_used_names(self, abbreviated: Expr) -> list[Expr]:
        """Return the names in `abbreviated` and, recursively, in their definitions."""
        names = [node for node in abbreviated.walk((Named,)) if node in self.definitions]
        for name in names:
            inner = (
                node for node in self.definitions[name].walk((Named,)) if node in self.definitions
            )
            names.extend(node for node in inner if node not in names)
        return names

    def _name_repeated_part(self) -> bool:
        counts: Counter[Expr] = Counter()
        required_parts: set[Expr] = set()
        for formula in dict.fromkeys([*self._abbreviated.values(), *self.definitions.values()]):
            if measure_width(formula) > self.max_width:
                parts = _count_occurrences(formula)
                counts.update(parts)
                required_parts.update(
                    parts if measure_width(formula) > self.naming_threshold else ()
                )
        repeated = [
            part
            for part in counts
            if counts[part] > 1
            and self._is_worth_naming(part)
            and (
                part in required_parts
                or (
                    counts[part] >= _MIN_REPEAT_COUNT and measure_width(part) >= _MIN_REPEATED_WIDTH
                )
            )
        ]
        if not repeated:
            return False
        best = max(repeated, key=lambda part: (counts[part] - 1) * (count_nodes(part) - 1))
        self._name_everywhere(best)
        return True

    def _name_everywhere(self, part: Expr) -> None:
        name = self._create_name(part)
        for table in (self._abbreviated, self.definitions):
            table.update({key: _substitute_name(name, part, value) for key, value in table.items()})
        self.definitions[name] = part

    def _is_worth_naming(self, part: Expr) -> bool:
        if (
            _contains_derivative(part)
            or part in self._defined
            or part in self._abbreviated.values()
        ):
            return False
        return _can_be_named(part) and measure_width(part) >= _MIN_NAMED_WIDTH

    def _is_within_width(self, node: Expr) -> bool:
        if measure_width(node) <= self.max_width:
            return True
        return (
            measure_width(node) < _MAX_FORMULA_WIDTH
            and measure_unbreakable_width(format_document_latex(node)) <= self.max_width
        )

    def _fit_formula(self, node: Expr) -> Expr:
        if isinstance(node, Named) or self._is_within_width(node):
            return node
        if node not in self._fitted:
            fitted = node.with_args(*map(self._fit_formula, node.args))
            while not self._is_within_width(fitted) and (shorter := self._shorten_formula(fitted)):
                fitted = shorter
            self._fitted[node] = fitted
        return self._fitted[node]

    def _shorten_formula(self, node: Expr) -> Expr | None:
        """Rewrite a/b as (1/b) a, or name the widest operand or the first half of the operands."""
        if isinstance(node, Div) and node.denominator.is_scalar and node.numerator is not ONE:
            return Mul(self._fit_formula(Div(ONE, node.denominator)), node.numerator)
        part = max(_find_nameable_operands(node), key=measure_width, default=None)
        if part is not None and measure_width(part) >= _MIN_NAMED_WIDTH:
            return _substitute_name(self._get_abbreviation(part), part, node)
        if isinstance(node, Mul | Hadamard | Add) and len(node.args) > 2:
            half = (len(node.args) + 1) // 2
            first = self._fit_formula(type(node)(*node.args[:half]))
            if _can_be_named(first):
                return type(node)(self._get_abbreviation(first), *node.args[half:])
        return None

    def _get_abbreviation(self, part: Expr) -> Expr:
        if part not in self._names:
            self._names[part] = self._create_name(part)
            self.definitions[self._names[part]] = part
        return self._names[part]

    def _create_name(self, part: Expr) -> Expr:
        indices = _get_sorted_indices(part)
        axes = [*(index.size for index in indices), *_get_axes(part)]
        letters = (_SCALARS, _VECTORS, _MATRICES)[len(axes)].split()
        letters = ["D", *letters] if is_difference_matrix(part) else letters
        numbered = (f"{letters[0]}{number}" for number in count(1))
        # Row i of U is written as a lower-case u, so a letter is reserved in both cases.
        free = (
            n for n in chain(letters, numbered) if self._used_names.isdisjoint((n, n.swapcase()))
        )
        name = make_symbol(next(free), *axes)
        self._used_names.add(name.name)
        return Entry(name, *indices) if indices else name


def collect_names(formulas: Iterable[Expr]) -> Iterator[str]:
    nodes = System(*formulas).walk()  # one traversal, because the formulas share definitions
    return (node.name for node in nodes if isinstance(node, Symbol | Named | Index))


def _substitute_name(name: Expr, part: Expr, formula: Expr) -> Expr:
    """Replace `part` by `name` in `formula`, except inside the user's definitions."""
    return formula.transform(
        lambda node: name if node is part else node if isinstance(node, Named) else None
    )


def _count_occurrences(formula: Expr) -> Counter[Expr]:
    """Count the occurrences of each subexpression in the printed `formula`."""
    counts = Counter([formula])
    for node in sorted(formula.walk((Named,)), key=count_nodes, reverse=True):
        if not isinstance(node, Named):
            for arg in node.args:
                counts[arg] += counts[node]
    return +counts


@memoize
def _contains_derivative(part: Expr) -> bool:
    return isinstance(part, DERIVATIVES) or any(map(_contains_derivative, part.args))


def _find_nameable_operands(node: Expr) -> Iterator[Expr]:
    for arg in node.args:
        if _can_be_named(arg):
            yield arg
        elif not isinstance(arg, Named):
            yield from _find_nameable_operands(arg)


def _can_be_named(part: Expr) -> bool:
    if count_nodes(part) == 1 or isinstance(part, _NEVER_NAMED):
        return False
    if isinstance(part, Entry) and count_nodes(part.base) == 1:
        return False
    return len(part.free_indices) + len(_get_axes(part)) <= 2


def _get_axes(part: Expr) -> tuple[str | int, ...]:
    return () if part.is_scalar else part.shape[:1] if part.shape.is_column else part.shape


def _get_sorted_indices(part: Expr) -> list[Index]:
    indices = (index for index in part.free_indices if isinstance(index, Index))
    return sorted(indices, key=lambda index: index.name)

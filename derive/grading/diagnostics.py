"""Diagnosis of mistakes. One is reported only if correcting it gives the correct answer."""

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from itertools import combinations, islice

from derive.check import Checker, use_working_precision
from derive.expr import (
    ONE,
    TWO,
    Add,
    DeriveError,
    Div,
    Expr,
    Mul,
    Number,
    Objective,
    Ones,
    Power,
    Symbol,
    Transpose,
    is_zero,
    make_difference,
    make_size,
    make_sum,
    make_symbol,
)
from derive.grading.answers import parse_answer
from derive.ops.reductions import Sum
from derive.simplify import expand_products, get_terms, negate_expression, normalize_expression

_MAX_CANDIDATES = 60  # of each kind, so that a long answer is graded quickly too
_TRANSPOSE = r"['’′ᵀ]|\.T\b|\^\s*(?:T\b|\\top|\{\s*(?:T|\\top|\\math[a-z]+\s*\{T\})\s*\})"


class MistakeDiagnoser:
    """Finds the mistakes that explain an incorrect answer, which has the shape of `variable`."""

    def __init__(
        self,
        objective: Objective,
        checker: Checker,
        variable: Symbol,
        derived: Expr,
        reference: Expr,
        quantity: str = "gradient",
    ) -> None:
        self.objective, self.checker, self.variable = objective, checker, variable
        # The verdict rests on `reference`. `derived` equals it, and serves only the diagnosis.
        self.derived, self.reference, self.quantity = derived, reference, quantity

    def explain_mistake(self, answer: Expr) -> list[str]:
        if answer.shape != self.variable.shape:
            return self._take_first_diagnosis(
                self._diagnose_transpose(answer), self.find_text_mistakes(str(answer))
            )
        if is_zero(normalize_expression(answer)):
            return []
        combined = self._take_first_diagnosis(
            self._diagnose_factor(answer), self._diagnose_unsymmetrised(answer)
        )
        return combined or (
            self._take_first_diagnosis(
                self._diagnose_transpose(answer), self.find_text_mistakes(str(answer))
            )
            + self._take_first_diagnosis(self._diagnose_symmetry(answer))
            or self._take_first_diagnosis(self._diagnose_terms(answer))
        )

    def find_text_mistakes(self, text: str) -> Iterator[str]:
        """Insert or delete one transpose or one dot. Such a mistake often breaks the shapes."""
        for mistake, corrected in islice(_generate_edits(text), 3 * _MAX_CANDIDATES):
            with suppress(DeriveError):
                expr = parse_answer(corrected, self.variable, self.objective.scope)
                if self._is_correct(expr):
                    yield f"{mistake}: {expr} would be right."

    @staticmethod
    def _take_first_diagnosis(*diagnoses: Iterator[str]) -> list[str]:
        return list(islice((mistake for each in diagnoses for mistake in each), 1))

    def _is_correct(self, answer: Expr) -> bool:
        return _are_equal(self.checker, self.derived, answer)

    def _diagnose_transpose(self, answer: Expr) -> Iterator[str]:
        if self._is_correct(Transpose(answer)):
            yield f"A transpose is missing: the answer is the transpose of the {self.quantity}."

    def _diagnose_unsymmetrised(self, answer: Expr) -> Iterator[str]:
        if self.variable.is_symmetric and self._is_correct(
            Div(Add(answer, Transpose(answer)), TWO)
        ):
            yield (
                f"{self.variable} is symmetric, so its gradient is too: "
                "the average of the answer and its transpose would be right."
            )

    def _diagnose_factor(self, answer: Expr) -> Iterator[str]:
        factor = self._find_ratio(answer, self.derived)
        if factor is normalize_expression(Number(-1)):
            yield f"The sign is wrong: the answer is the negative of the {self.quantity}."
        elif factor:
            yield (
                f"It is off by a constant factor: the answer is {factor} times the "
                f"{self.quantity}, so multiply it by {normalize_expression(Div(ONE, factor))}."
            )

    def _diagnose_terms(self, answer: Expr) -> Iterator[str]:
        error, expected_terms, answer_terms = (
            make_difference(answer, self.derived),
            _list_term_groups(self.derived),
            _list_term_groups(answer),
        )
        for part in expected_terms:
            if self._is_correct(Add(answer, part)):
                yield f"A term is missing: {part}."
        for part in answer_terms:
            if self._is_correct(make_difference(answer, part)):
                yield f"There is an extra term: {part}."
        for part in expected_terms:
            if factor := self._find_ratio(Add(error, part), part):
                if factor is normalize_expression(Number(-1)):
                    yield f"A term has the wrong sign: {negate_expression(part)} should be {part}."
                found = normalize_expression(Mul(factor, part))
                yield f"A term is off by a factor of {factor}: {found} should be {part}."

    def _diagnose_symmetry(self, answer: Expr) -> Iterator[str]:
        square = [
            each
            for each in self.objective.scope.symbols
            if each.shape.is_matrix and each.shape.rows == each.shape.columns
            if each in answer.symbols | self.derived.symbols and not each.is_symmetric
        ]
        groups = (group for k in range(len(square)) for group in combinations(square, k + 1))
        for group in islice(groups, _MAX_CANDIDATES):
            swaps = {s: make_symbol(s.name, *s.axes, facts={*s.facts, "symmetric"}) for s in group}
            symbols = [swaps.get(each, each) for each in self.checker.symbols]
            domain = [self.objective.formula.replace(swaps)]
            checker = Checker(symbols, (), domain, all_regions=True)
            if _are_equal(checker, self.derived.replace(swaps), answer.replace(swaps)):
                names, verb = " and ".join(map(str, group)), "are" if group[1:] else "is"
                yield f"It holds only if {names} {verb} symmetric, which is not declared."

    @cached_property
    def _scales(self) -> list[tuple[Expr, Expr]]:
        """The scalars that a factor may contain, as (evaluated form, displayed form) pairs."""
        symbols = self.objective.scope.symbols
        axes = dict.fromkeys(axis for each in symbols for axis in each.axes if axis != 1)
        scalars: list[tuple[Expr, Expr]] = [(Sum(Ones(axis)), make_size(axis)) for axis in axes]
        scalars += [(s, s) for s in symbols if s.is_scalar and s not in self.objective.variables]
        powers = [
            (Power(value, Number(k)), Power(written, Number(k)))
            for k in (1, -1, 2, -2)
            for value, written in scalars
        ]
        pairs = [
            (Mul(a, b), Mul(c, d)) for (a, c), (b, d) in combinations(powers[: 2 * len(scalars)], 2)
        ]
        return [(ONE, ONE), *powers, *pairs][:_MAX_CANDIDATES]

    def _find_ratio(self, expr: Expr, unit: Expr) -> Expr | None:
        """Return the constant c with `expr` = c * `unit`, if there is one."""
        with suppress(DeriveError), use_working_precision():
            point = max(
                self.checker.sample_points(expr, unit),
                key=lambda p: p.evaluate_expression(unit).any(),
            )
            entries = zip(
                point.evaluate_expression(unit).flat,
                point.evaluate_expression(expr).flat,
                strict=True,
            )
            denominator, numerator = max(entries, key=lambda pair: abs(pair[0]))
            for value, written in self._scales if denominator and numerator else ():
                scale = point.evaluate_expression(value).item()
                number = scale and _find_simple_number(numerator / denominator / scale)
                if number and _are_equal(self.checker, Mul(Number(number), value, unit), expr):
                    return normalize_expression(Mul(Number(number), written))
        return None


def _are_equal(checker: Checker, left: Expr, right: Expr) -> bool:
    try:
        checker.check_equal(left, right)
    except DeriveError:
        return False
    return True


def _find_simple_number(number: Decimal) -> Fraction | None:
    """Return the short decimal or small fraction equal to `number`, if there is one."""
    exact = Fraction(number)
    guesses = Fraction(f"{number:.12g}"), exact.limit_denominator(10**6)
    return next((guess for guess in guesses if abs(guess - exact) < abs(exact) / 10**20), None)


def _list_term_groups(expr: Expr) -> list[Expr]:
    """Return the terms of `expr`, as written and expanded, then the sums of two terms."""
    written, expanded = (
        [term.expr for term in get_terms(e)] for e in (expr, expand_products(expr))
    )
    pairs = (make_sum(pair) for pair in combinations(expanded, 2) if expanded[2:])
    parts = dict.fromkeys([*written, *expanded, *islice(pairs, _MAX_CANDIDATES)])
    return list(parts)[:_MAX_CANDIDATES] if expanded[1:] or written[1:] else []


def _generate_edits(text: str) -> Iterator[tuple[str, str]]:
    mark = r"^\top " if "\\" in text or "$" in text else "'"
    for found in re.finditer(rf"(?:[^\W_]\w*+|[)}}])(?!{_TRANSPOSE})", text):
        yield "A transpose is missing", text[: found.end()] + mark + text[found.end() :]
    for found in re.finditer(_TRANSPOSE, text):
        yield "There is a transpose too many", f"{text[: found.start()]} {text[found.end() :]}"
    for found in re.finditer(r"(\.?)([*^])", text):
        mistake = "A matrix operation" if found[1] else "An entrywise operation"
        other = found[2] if found[1] else f".{found[2]}"
        yield f"{mistake} is needed", text[: found.start()] + other + text[found.end() :]

"""The result of a convexity derivation."""

from dataclasses import dataclass
from typing import Any

from derive.check import Point
from derive.check.curvature import Chord
from derive.check.sizes import is_large_literal
from derive.derivation import Phrase, join_with_and
from derive.documents import Math
from derive.expr import Expr, Objective, Symbol


@dataclass(frozen=True)
class Counterexample:
    """Data, and two values of the variables between which the chord inequality fails."""

    data: dict[str, Any]
    first: dict[str, Any]
    second: dict[str, Any]
    values: tuple[float, float | None, float]  # at the first, halfway (None if undefined), second


class Convexity(str):
    """One of "convex", "strictly convex", "not convex" and "unknown"; "concave" to maximise."""

    holds: bool | None  # whether the formula curves as its problem needs; None if unknown
    strict_if: tuple[str, ...] = ()  # what would make it strict, where that is known
    counterexample: Counterexample | None = None
    curvature: Expr  # the Hessian, or else the second derivative along the directions

    def to_sympy(self) -> Any:
        return self.curvature.to_sympy()


def make_counterexample(objective: Objective, chord: Chord) -> Counterexample:
    def to_arrays(point: Point, symbols: Any) -> dict[str, Any]:
        return {symbol.name: _to_float_array(symbol, point) for symbol in symbols}

    (start, end), (first, second) = chord.ends, map(float, chord.end_values)
    middle = None if chord.middle_value is None else float(chord.middle_value)
    variables = objective.variables
    ends = to_arrays(start, variables), to_arrays(end, variables)
    return Counterexample(to_arrays(start, objective.data), *ends, (first, middle, second))


def _to_float_array(symbol: Symbol, point: Point) -> Any:
    array = point.get_entries(symbol).astype(float)
    return (
        array.reshape([point.sizes[axis] for axis in symbol.axes]) if symbol.axes else array.item()
    )


def describe_counterexample(objective: Objective, chord: Chord, sign: int) -> Phrase:
    loss, digits = objective.loss, 6 if chord.is_significant else 30
    data = [symbol for symbol in objective.data if symbol in objective.formula.symbols]
    opening = Phrase("With ", _format_assignments(data, chord.middle), ", ") if data else ""
    ends = [
        Phrase(
            f"{_format_number(value, digits)} at ", _format_assignments(objective.variables, point)
        )
        for value, point in zip(chord.end_values, chord.ends, strict=True)
    ]
    middle = Phrase(
        ", but halfway, at ", _format_assignments(objective.variables, chord.middle), ", it is "
    )
    ending = "undefined, so its domain is not convex."
    if chord.middle_value is not None:
        side = "above" if sign > 0 else "below"
        ending = f"{_format_number(chord.middle_value, digits)}, {side} their mean."
    sizes = chord.middle.sizes.items()
    replacements = [
        f"{length} stands in for {size}" for size, length in sizes if is_large_literal(size)
    ]
    remark = Phrase(" Here the size ", join_with_and(replacements), ".") if replacements else ""
    return Phrase(opening, loss, " is ", ends[0], " and ", ends[1], middle, ending, remark)


def _format_assignments(symbols: Any, point: Point) -> Phrase:
    return join_with_and(
        [Phrase(symbol, " = ", _format_array(symbol, point)) for symbol in symbols]
    )


def _format_array(symbol: Symbol, point: Point) -> str:
    rows = [[_format_number(entry, 12) for entry in row] for row in point.get_entries(symbol)]
    if symbol.shape.is_matrix:
        latex = r" \\ ".join(" & ".join(row) for row in rows)
        plain = "; ".join(", ".join(row) for row in rows)
        return Math(f"[{plain}]", rf"{{\begin{{bmatrix}} {latex} \end{{bmatrix}}}}")
    entries = [entry for row in rows for entry in row]
    return entries[0] if symbol.is_scalar else f"({', '.join(entries)})"


def _format_number(value: Any, digits: int) -> str:
    return f"{float(value):.{digits}g}" if digits < 16 else f"{value:.{digits}g}"

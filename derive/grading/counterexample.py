"""A point with few digits at which an answer differs from the correct value."""

from decimal import Decimal

from derive.check import Checker, Point, UndefinedValueError, use_working_precision
from derive.check.arithmetic import Array
from derive.check.comparison import compare_expressions, compute_required_digits
from derive.expr import Expr, make_difference

_DIGITS = 4
_MIN_DIFFERENCE = Decimal("0.01")  # a relative difference that is visible in _DIGITS digits


def describe_counterexample(
    checker: Checker, reference: Expr, answer: Expr, near: Point, quantity: str
) -> list[str]:
    """Return lines with each symbol's value and both sides, which differ at `near`."""
    point = next(
        (
            p
            for p in checker.generate_readable_points([reference], near)
            if _differs_at(p, reference, answer)
        ),
        near,
    )
    symbols = [each for each in checker.symbols if each in reference.symbols | answer.symbols]
    lines = [_format_header(point)]
    lines += [f"    {each} = {_format_value(point.get_entries(each), each)}" for each in symbols]
    digits = compute_required_digits(point, reference)
    expected = _round_entries(point, reference, digits)
    try:
        result = compare_expressions(point, reference, answer)
    except UndefinedValueError as error:
        return [*lines, f"the {quantity} is {expected},", f"but {error}."]
    if result.error >= _MIN_DIFFERENCE:
        ending = f"but the answer gives {_round_entries(point, answer, result.digits)}."
    else:
        difference = _round_entries(point, make_difference(answer, reference), result.digits)
        ending = f"and the answer minus the {quantity} is {difference}."
    return [*lines, f"the {quantity} is {expected},", ending]


def _differs_at(point: Point, reference: Expr, answer: Expr) -> bool:
    try:
        return not compare_expressions(point, reference, answer).equal
    except UndefinedValueError as error:
        return error.is_outside_domain


def _format_header(point: Point) -> str:
    sizes = [
        f"{size} = {length}"
        if isinstance(size, str)
        else f"{size} cut to {length} (each entry counts {size}/{length} times)"
        for size, length in point.sizes.chosen
    ]
    return f"Counterexample, with {', '.join(sizes)}: at" if sizes else "Counterexample: at"


def _round_entries(point: Point, expr: Expr, digits: int) -> str:
    """Format `expr` to a few digits. An entry that decreases with the precision is 0."""
    coarse, fine = (
        point.evaluate_expression(expr, digits),
        point.evaluate_expression(expr, 2 * digits),
    )
    with use_working_precision():
        return _format_value(fine * (abs(coarse - fine) < abs(fine)), expr, _DIGITS)


def _format_value(entries: Array, expr: Expr, digits: int = 0) -> str:
    rows = [[_format_number(a, digits) for a in row] for row in entries]
    if expr.shape.columns != 1:
        return "[" + ", ".join(f"[{', '.join(row)}]" for row in rows) + "]"
    return rows[0][0] if expr.is_scalar else f"[{', '.join(row[0] for row in rows)}]"


def _format_number(number: Decimal, digits: int) -> str:
    with use_working_precision():
        number = (Decimal(f"{number:.{digits}g}") if digits else number).normalize()
    if not number:
        return "0"
    return f"{number:f}" if -5 < number.adjusted() < 9 else f"{number:e}"

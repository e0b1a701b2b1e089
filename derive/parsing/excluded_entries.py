"""Rewrites a maximum, minimum or product over j ≠ i as one over all j."""

from fractions import Fraction

from derive.parsing.syntax import Syntax, join_operands


def replace_excluded_entry(function: str, index: Syntax, body: Syntax) -> tuple[Syntax, Syntax]:
    """Return `index` without its condition `!=`, and `body` with a neutral value at that entry."""
    if index.kind != "relation" or index.args[1].kind != "range":
        return index, body
    name, limits = index.args
    match limits.args:
        case (condition,) if condition.value == "!=" and condition.args[0].value == name.value:
            location = condition.location
        case _:
            return index, body
    neutral = one = Syntax("number", location, Fraction(1))
    if function != "prod":  # a value beyond all entries, so that it never ties with one
        is_maximum = function == "max_over"
        extremum = Syntax("call", location, "min_over" if is_maximum else "max_over", name, body)
        margin = Syntax("neg", location, None, one) if is_maximum else one
        neutral = join_operands("add", [extremum, margin], [location])
    excluded = Syntax("comparison", location, "==", *condition.args)
    terms = [
        join_operands("mul", factors, [location])
        for factors in ([condition, body], [excluded, neutral])
    ]
    return name, join_operands("add", terms, [location])

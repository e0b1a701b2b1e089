"""Splits `L = a = b` into its formula, the last member, and the members that must equal it."""

from collections.abc import Collection

from derive.parsing.delimiters import UnwrappedFormula, unwrap_formula
from derive.parsing.source_location import Span
from derive.parsing.top_level import split_top_level, strip_padding

_EQUALS = r"(?<![<>!=]):?=(?!=)|\\(?:coloneqq|triangleq|equiv)(?![A-Za-z])"


def split_equality_chain(
    span: Span, used_names: Collection[str], latex: bool
) -> tuple[UnwrappedFormula, list[Span]]:
    """Return the last member, and the earlier members since the last `\\min` or `\\max`."""
    whole = unwrap_formula(span, used_names, latex)
    members = [strip_padding(each) for each in split_top_level(span, _EQUALS)[0]]
    if len(members) == 1 or not all(member.content for member in members):
        return whole, []
    sense, variables = None, None
    formulas: list[Span] = []
    for member, following in zip(members, [*members[1:], None], strict=True):
        unwrapped = unwrap_formula(member, used_names, whole.is_latex)
        if unwrapped.sense:  # `argmax a = argmin b` does not state that a equals b
            sense, variables, formulas = unwrapped.sense, unwrapped.variables or variables, []
        if following and (member is members[0] or unwrapped.sense):
            pair = unwrap_formula(member._replace(end=following.end), used_names, whole.is_latex)
            if pair.formula.start > member.end:  # `member` is a left side such as J(θ)
                continue
        formulas.append(unwrapped.formula)
    if len(formulas) == 2 and formulas[0].content in used_names:
        return whole, []  # `y = X*w` is an equation, which the builder rejects
    return UnwrappedFormula(formulas.pop(), whole.is_latex, sense, variables), formulas

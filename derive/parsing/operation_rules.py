"""Collects the rules for reductions, piecewise formulas and composite functions."""

from derive.parsing import composites, kronecker, piecewise, reductions
from derive.parsing.builder import BuildRules

CALL_RULES: BuildRules = {
    **composites.CALL_RULES,
    **kronecker.CALL_RULES,
    **piecewise.CALL_RULES,
    **reductions.CALL_RULES,
}
SYNTAX_RULES: BuildRules = piecewise.SYNTAX_RULES

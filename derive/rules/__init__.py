"""The rule tables and their matcher."""

from collections.abc import Callable

from derive.rules.adjoints import ISOLATION, REGROUPING
from derive.rules.differentials import LINEAR, NONLINEAR, QUADRATIC, make_chain_rules
from derive.rules.identities import ALTERNATIVES, RECOGNITION, SIMPLIFICATION
from derive.rules.logarithms import LOG_DETERMINANTS
from derive.rules.rule import Rule

__all__ = ["TABLES", "Rule"]

# By heading. A table is a function, since the chain rules are made only when they are asked for.
TABLES: dict[str, Callable[[], tuple[Rule, ...]]] = {
    "Recognising spelled-out functions": lambda: RECOGNITION,
    "Differentials of squares": lambda: QUADRATIC,
    "Linearity of the differential": lambda: LINEAR,
    "Products, powers and matrix functions": lambda: NONLINEAR,
    "Entrywise functions": make_chain_rules,
    "Regrouping an inner product": lambda: REGROUPING,
    "Isolating the differential": lambda: ISOLATION,
    "Simplifying a result": lambda: SIMPLIFICATION + ALTERNATIVES,
    "Log-determinants in a likelihood": lambda: LOG_DETERMINANTS,
}

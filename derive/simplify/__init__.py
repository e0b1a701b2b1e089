"""Value-preserving rewrites: normalisation, expansion and factoring."""

from derive.simplify import operators as _operators  # noqa: F401  (registers its normal forms)
from derive.simplify.cost import estimate_cost
from derive.simplify.entrywise import get_entrywise_powers
from derive.simplify.expansion import expand_products
from derive.simplify.factoring import factor_expression, shorten_expression
from derive.simplify.normal_form import (
    are_equivalent,
    get_terms,
    is_symmetric,
    negate_expression,
    normalize_expression,
    to_term,
    transpose_expression,
)
from derive.simplify.term import Term

__all__ = [
    "Term",
    "are_equivalent",
    "estimate_cost",
    "expand_products",
    "factor_expression",
    "get_entrywise_powers",
    "get_terms",
    "is_symmetric",
    "negate_expression",
    "normalize_expression",
    "shorten_expression",
    "to_term",
    "transpose_expression",
]

"""The checker: it evaluates both sides of a step in high precision, and knows no rule."""

from derive.check.checker import Checker, MismatchError, contains_derivative
from derive.check.evaluator import UndefinedValueError
from derive.check.evidence import Evidence
from derive.check.floats import evaluate_reference, sample_values
from derive.check.point import Point, use_working_precision
from derive.check.sampler import EmptyDomainError

__all__ = [
    "Checker",
    "EmptyDomainError",
    "Evidence",
    "MismatchError",
    "Point",
    "UndefinedValueError",
    "contains_derivative",
    "evaluate_reference",
    "sample_values",
    "use_working_precision",
]

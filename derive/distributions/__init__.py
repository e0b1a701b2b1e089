"""Each probability distribution, defined once with its parameters, support, density and moments."""

from derive.distributions import continuous, discrete
from derive.distributions.distribution import (
    DISCRETE_SUPPORTS,
    DISTRIBUTIONS,
    Distribution,
    Moments,
    Parameter,
    get_arguments,
    get_distribution,
    get_keywords,
    is_standard_deviation_name,
)

__all__ = [
    "DISCRETE_SUPPORTS",
    "DISTRIBUTIONS",
    "Distribution",
    "Moments",
    "Parameter",
    "continuous",
    "discrete",
    "get_arguments",
    "get_distribution",
    "get_keywords",
    "is_standard_deviation_name",
]

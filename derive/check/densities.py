"""Each distribution's log-density as textbooks print it, to check the ones that come from SymPy.

These are written for entire arrays, and share no code with the derivations that they check.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from derive.check.checker import Checker
from derive.check.evidence import Evidence
from derive.expr import (
    Apply,
    CheckError,
    DeriveError,
    Distributed,
    Expr,
    Hadamard,
    Mul,
    Ones,
    Scope,
    Shape,
    Symbol,
    Transpose,
    make_difference,
    make_ones,
    make_size,
    make_sum,
    make_symbol,
)
from derive.expr.structured import OneHot
from derive.ops.linalg import Diag, Inverse, LogDet
from derive.ops.reductions import Sum
from derive.parsing import parse

# The subject is y, and the parameters are a, b and c in their order.
_ENTRYWISE = {
    "Normal": "-(log(2*pi*b) + (y - a).^2./b)/2",
    "Laplace": "-log(2*b) - abs(y - a)./b",
    "StudentT": "loggamma((a + 1)/2) - loggamma(a/2) - log(sqrt(pi*a).*c)"
    " - (a + 1).*log(1 + ((y - b)./c).^2./a)/2",
    "Bernoulli": "log(y.*a + (1 - y).*(1 - a))",
    "Poisson": "y.*log(a) - a - loggamma(y + 1)",
    "Exponential": "log(a) - a.*y",
    "Beta": "(a - 1).*log(y) + (b - 1).*log(1 - y) + loggamma(a + b) - loggamma(a) - loggamma(b)",
    "Gamma": "a.*log(b) + (a - 1).*log(y) - b.*y - loggamma(a)",
    "Weibull": "log(a./b) + (a - 1).*log(y./b) - (y./b).^a",
    "LogNormal": "-log(y) - (log(2*pi*b) + (log(y) - a).^2./b)/2",
    "Binomial": "loggamma(a + 1) - loggamma(y + 1) - loggamma(a - y + 1)"
    " + y.*log(b) + (a - y).*log(1 - b)",
    "NegativeBinomial": "loggamma(y + b) - loggamma(b) - loggamma(y + 1)"
    " + b.*log(b./(a + b)) + y.*log(a./(a + b))",
}
_MOMENTS = {  # the mean and the variance of one draw
    "Normal": ("a", "b"),
    "MultivariateNormal": ("a", "b"),
    "Laplace": ("a", "2*b.^2"),
    "StudentT": ("b", "c.^2.*a./(a - 2)"),
    "Bernoulli": ("a", "a - a.^2"),
    "Poisson": ("a", "a"),
    "Exponential": ("1./a", "1./a.^2"),
    "Beta": ("a./(a + b)", "a.*b./((a + b).^2.*(a + b + 1))"),
    "Gamma": ("a./b", "a./b.^2"),
    "Weibull": (
        "b.*exp(loggamma(1 + 1./a))",
        "b.^2.*(exp(loggamma(1 + 2./a)) - exp(2*loggamma(1 + 1./a)))",
    ),
    "LogNormal": ("exp(a + b/2)", "exp(2*a + 2*b) - exp(2*a + b)"),
    "Binomial": ("a.*b", "a.*b.*(1 - b)"),
    "NegativeBinomial": ("a", "a.*(a + b)./b"),
}
_MULTIVARIATE = "-(dimension*log(2*pi) + log_determinant + distance)/2"


def build_log_density(distribution: Distributed) -> Expr:
    """One entry for each independent draw."""
    if distribution.family in _ENTRYWISE:
        return _instantiate_template(
            _ENTRYWISE[distribution.family], **dict(zip("yabc", distribution.args, strict=False))
        )
    if distribution.family == "Categorical":
        return _build_categorical_log_density(*distribution.args)
    subject, mean, covariance = distribution.args
    if not subject.shape.is_matrix:
        subject, mean = Transpose(subject), Transpose(mean)
    elif mean.shape.is_column:
        mean = Mul(Ones(subject.shape.rows), Transpose(mean))
    rows = make_difference(subject, mean)
    return _instantiate_template(
        _MULTIVARIATE,
        dimension=make_size(subject.shape.columns),
        log_determinant=LogDet(covariance),
        distance=Mul(
            Hadamard(Mul(rows, Inverse(covariance)), rows), make_ones(Shape(subject.shape.columns))
        ),
    )


def build_moments(distribution: Distributed) -> tuple[Expr, Expr]:
    """The mean and the variance of each draw, or its covariance matrix if it is a vector."""
    if distribution.family not in _MOMENTS:
        raise DeriveError(f"The checker has no moments for {distribution.family}.")
    parameters = dict(zip("abc", distribution.parameters, strict=False))
    mean, variance = _MOMENTS[distribution.family]
    return _instantiate_template(mean, **parameters), _instantiate_template(variance, **parameters)


def _build_categorical_log_density(subject: Expr, probabilities: Expr) -> Expr:
    """One entry for each draw and class."""
    if isinstance(subject, Symbol) and subject.label_count is not None:
        subject = OneHot(subject.label_count, subject)
    logarithms = Apply("log", probabilities)
    if subject.shape == logarithms.shape:
        return Hadamard(subject, logarithms)
    return Mul(subject, Diag(logarithms))


def build_joint_log_density(distributions: Iterable[Distributed]) -> Expr:
    return make_sum(Sum(build_log_density(distribution)) for distribution in distributions)


def check_density(checker: Checker, reference: Expr, claimed: Expr) -> Evidence:
    """Check that `claimed` has the values of a log-density from this module."""
    try:
        return replace(checker.check_equal(reference, claimed), method="the textbook density")
    except CheckError as error:
        raise CheckError(f"A density failed its check. {error}") from None


def _instantiate_template(text: str, **parts: Expr) -> Expr:
    formula = _parse_template(text, tuple(parts))
    return formula.replace({make_symbol(name): part for name, part in parts.items()})


@cache
def _parse_template(text: str, names: tuple[str, ...]) -> Expr:
    return parse(text, Scope(tuple(map(make_symbol, names))))

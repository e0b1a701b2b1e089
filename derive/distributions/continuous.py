"""Distributions with a probability density function."""

from collections.abc import Mapping
from typing import Any

import sympy

from derive.distributions.distribution import (
    DEVIATION,
    SUBJECT,
    Alternative,
    Distribution,
    Moments,
    Parameter,
)
from derive.expr import (
    ONE,
    TWO,
    Apply,
    Div,
    Expr,
    Mul,
    Power,
    Transpose,
    make_difference,
    make_size,
)
from derive.ops.linalg import Det, make_matrix_power

_MEAN = Parameter("mean", role="location")
_LOCATION = Parameter("location", role="location")
_SCALE = Parameter("scale", "positive", "scale")
_VARIANCE = Parameter(
    "variance", "positive", "scale", alternatives=(Alternative("sd", lambda sd: Power(sd, TWO)),)
)
_SHAPE = Parameter("shape", "positive", description="shape parameter")


class Normal(Distribution):
    parameters = (_MEAN, _VARIANCE)
    aliases = ("N", "Gaussian")
    latex_name = r"\mathcal{N}"

    def build_density(self, stats: Any, mean: Any, variance: Any) -> Any:
        return stats.density(stats.Normal("y", 0, sympy.sqrt(variance)))(DEVIATION)

    def build_moments(self, mean: Any, variance: Any) -> Moments:
        return Moments(mean, variance)


class Laplace(Distribution):
    parameters = (_LOCATION, _SCALE)

    def build_density(self, stats: Any, location: Any, scale: Any) -> Any:
        return stats.density(stats.Laplace("y", 0, scale))(DEVIATION)

    def build_moments(self, location: Any, scale: Any) -> Moments:
        return Moments(location, 2 * scale**2)


class StudentT(Distribution):
    parameters = (Parameter("df", "positive"), _LOCATION, _SCALE)

    def build_density(self, stats: Any, df: Any, location: Any, scale: Any) -> Any:
        standard = stats.density(stats.StudentT("y", df))
        return (standard(DEVIATION / scale) / scale).rewrite(sympy.gamma)

    def build_moments(self, df: Any, location: Any, scale: Any) -> Moments:
        return Moments(location, scale**2 * df / (df - 2), df > 2)


class Exponential(Distribution):
    parameters = (Parameter("rate", "positive"),)
    support = "nonnegative"
    aliases = ("Exp",)

    def build_density(self, stats: Any, rate: Any) -> Any:
        return stats.density(stats.Exponential("y", rate))(SUBJECT)

    def build_moments(self, rate: Any) -> Moments:
        return Moments(1 / rate, 1 / rate**2)


class Beta(Distribution):
    parameters = (
        Parameter("a", "positive", description="shape parameter a"),
        Parameter("b", "positive", description="shape parameter b"),
    )
    support = "probability"

    def build_density(self, stats: Any, a: Any, b: Any) -> Any:
        return stats.density(stats.Beta("y", a, b))(SUBJECT).rewrite(sympy.gamma)

    def build_moments(self, a: Any, b: Any) -> Moments:
        return Moments(a / (a + b), a * b / ((a + b) ** 2 * (a + b + 1)))


class Gamma(Distribution):
    parameters = (
        _SHAPE,
        Parameter(
            "rate",
            "positive",
            is_keyword_only=True,
            alternatives=(Alternative("scale", lambda scale: Div(ONE, scale)),),
        ),
    )
    support = "positive"

    def build_density(self, stats: Any, shape: Any, rate: Any) -> Any:
        return stats.density(stats.Gamma("y", shape, 1 / rate))(SUBJECT)

    def build_moments(self, shape: Any, rate: Any) -> Moments:
        return Moments(shape / rate, shape / rate**2)


class Weibull(Distribution):
    parameters = (_SHAPE, _SCALE)
    support = "positive"

    def build_density(self, stats: Any, shape: Any, scale: Any) -> Any:
        return stats.density(stats.Weibull("y", scale, shape))(SUBJECT)

    def build_moments(self, shape: Any, scale: Any) -> Moments:
        first, second = sympy.gamma(1 + 1 / shape), sympy.gamma(1 + 2 / shape)
        return Moments(scale * first, scale**2 * (second - first**2))


class LogNormal(Distribution):
    """The parameters are the mean and the variance of the logarithm of a draw."""

    parameters = (Parameter("mean"), _VARIANCE)
    support = "positive"
    aliases = ("Lognormal",)

    def build_density(self, stats: Any, mean: Any, variance: Any) -> Any:
        return stats.density(stats.Normal("y", 0, sympy.sqrt(variance)))(DEVIATION) / SUBJECT

    def build_statistics(self, values: Mapping[str, Expr]) -> dict[str, Expr]:
        return {"deviation": make_difference(Apply("log", values["subject"]), values["mean"])}

    def build_moments(self, mean: Any, variance: Any) -> Moments:
        expectation = sympy.exp(mean + variance / 2)
        return Moments(expectation, (sympy.exp(variance) - 1) * expectation**2)


class MultivariateNormal(Distribution):
    parameters = (_MEAN, Parameter("covariance", "positive definite", "scale"))
    is_multivariate = True
    latex_name = r"\mathcal{N}"

    def build_density(self, stats: Any, mean: Any, covariance: Any) -> Any:
        dimension = sympy.Symbol("dimension", positive=True, integer=True)
        distance, determinant = sympy.symbols("distance determinant", positive=True)
        matrix = sympy.MatrixSymbol("covariance", dimension, dimension)
        variable = stats.MultivariateNormal("y", sympy.ZeroMatrix(dimension, 1), matrix)
        density = stats.density(variable)(sympy.MatrixSymbol("deviation", dimension, 1)).parent
        (form,) = density.atoms(sympy.MatMul)
        return density.xreplace(
            {form: form.as_coeff_matrices()[0] * distance, sympy.det(matrix): determinant}
        )

    def build_statistics(self, values: Mapping[str, Expr]) -> dict[str, Expr]:
        covariance, deviation = values["covariance"], values["deviation"]
        return {
            "dimension": make_size(covariance.shape.rows),
            "determinant": Det(covariance),
            "distance": Mul(Transpose(deviation), make_matrix_power(covariance, -1), deviation),
        }

    def build_moments(self, mean: Any, covariance: Any) -> Moments:
        return Moments(mean, covariance)

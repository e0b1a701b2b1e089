"""Distributions with a probability mass function."""

from typing import Any

import sympy

from derive.distributions.distribution import SUBJECT, Distribution, Moments, Parameter
from derive.expr import Dimension, Distributed, Expr, Mul, Ones, Symbol, Transpose
from derive.expr.structured import OneHot


class Bernoulli(Distribution):
    parameters = (Parameter("p", "probability", description="probability"),)
    support = "binary"
    aliases = ("Bern", "Ber")

    def build_density(self, stats: Any, p: Any) -> Any:
        mass = stats.density(stats.Bernoulli("y", p)).pmf
        return mass(sympy.S.One) ** SUBJECT * mass(sympy.S.Zero) ** (1 - SUBJECT)

    def build_moments(self, p: Any) -> Moments:
        return Moments(p, p * (1 - p))


class Poisson(Distribution):
    parameters = (Parameter("rate", "positive"),)
    support = "count"
    aliases = ("Pois", "Poi")

    def build_density(self, stats: Any, rate: Any) -> Any:
        return stats.density(stats.Poisson("y", rate))(SUBJECT).rewrite(sympy.gamma)

    def build_moments(self, rate: Any) -> Moments:
        return Moments(rate, rate)


class Binomial(Distribution):
    parameters = (
        Parameter("count", "count", description="number of trials"),
        Parameter("p", "probability", description="probability"),
    )
    support = "count"
    upper_bound = "count"
    aliases = ("Bin", "Binom")

    def build_density(self, stats: Any, count: Any, p: Any) -> Any:
        # sympy.stats gives a Piecewise over the support for a symbolic `count`.
        combinations = sympy.binomial(count, SUBJECT).rewrite(sympy.gamma)
        return combinations * p**SUBJECT * (1 - p) ** (count - SUBJECT)

    def build_moments(self, count: Any, p: Any) -> Moments:
        return Moments(count * p, count * p * (1 - p))


class NegativeBinomial(Distribution):
    parameters = (
        Parameter("mean", "positive", is_keyword_only=True),
        Parameter("size", "positive", is_keyword_only=True),
    )
    support = "count"
    aliases = ("NegBin", "NB")

    def build_density(self, stats: Any, mean: Any, size: Any) -> Any:
        # The meaning of p in sympy.stats.NegativeBinomial depends on the SymPy version.
        combinations = sympy.binomial(SUBJECT + size - 1, SUBJECT).rewrite(sympy.gamma)
        return combinations * size**size * mean**SUBJECT * (mean + size) ** (-SUBJECT - size)

    def build_moments(self, mean: Any, size: Any) -> Moments:
        return Moments(mean, mean + mean**2 / size)


class Categorical(Distribution):
    """The density and the moments are those of one entry of a label's one-hot encoding."""

    parameters = (Parameter("p", "simplex", description="array of class probabilities"),)
    support = "labels"
    aliases = ("Cat", "Multinoulli")

    def build_density(self, stats: Any, p: Any) -> Any:
        return p**SUBJECT

    def build_moments(self, p: Any) -> Moments:
        return Moments(p, p * (1 - p))

    def encode_statement(self, statement: Distributed) -> Distributed:
        subject, p = statement.args
        if not is_one_hot_encoded(subject):
            subject = OneHot(get_class_count(p), subject)
        if subject.shape != p.shape:
            p = (
                Transpose(p)
                if subject.shape.is_row
                else Mul(Ones(subject.shape.rows), Transpose(p))
            )
        return Distributed(statement.family, subject, p)


def is_one_hot_encoded(subject: Expr) -> bool:
    """Whether the draws of a categorical `subject` are one-hot rows, and not integer labels."""
    return subject.shape.is_matrix or (isinstance(subject, Symbol) and "one-hot" in subject.facts)


def get_class_count(probabilities: Expr) -> Dimension:
    shape = probabilities.shape
    return shape.columns if shape.is_matrix else shape.rows

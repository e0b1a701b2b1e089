"""Builds `y ~ Normal(mean, variance)`, and validates the values and shapes of the arguments."""

from derive.distributions import DISTRIBUTIONS, Parameter
from derive.distributions.discrete import get_class_count, is_one_hot_encoded
from derive.expr import Distributed, Entry, Expr, Rows, Shape, Symbol, make_symbol
from derive.parsing.builder import ExpressionBuilder
from derive.parsing.distribution_arguments import (
    BoundArgument,
    bind_arguments,
    require_keywords,
    resolve_family,
)
from derive.parsing.limits import evaluate_constant
from derive.parsing.operator_scope import has_free_index
from derive.parsing.source_location import SourceLocation
from derive.parsing.syntax import Syntax

# Format 1 fixes the shapes of the undeclared arguments of these families by their names.
_FAMILIES_WITH_CONVENTIONS = frozenset(
    {"Normal", "MultivariateNormal", "Laplace", "StudentT", "Bernoulli", "Poisson", "Exponential"}
)


def build_distribution(builder: ExpressionBuilder, node: Syntax) -> Expr:
    subject_syntax, call = node.args[0].unparenthesized, node.args[1]
    family = resolve_family(call)
    bound = bind_arguments(call, family)
    require_keywords(family, bound)
    indices = subject_syntax.value.indices if subject_syntax.kind == "entry" else ()
    subject = _build_all_entries(builder, subject_syntax, indices)
    for noise in node.args[2:]:
        _remove_noise_symbol(builder, noise, subject)
    if family not in _FAMILIES_WITH_CONVENTIONS:
        _infer_shared_parameters(builder, family, bound)
    values = [_build_all_entries(builder, each.syntax, indices) for each in bound]
    if call.value == "N" and values[1].shape.is_matrix and not bound[1].keyword:
        family = "MultivariateNormal"
    has_scalar_draws = not DISTRIBUTIONS[family].is_multivariate and family != "Categorical"
    if has_scalar_draws and len(indices) == 1 and subject.shape.is_matrix:
        cause = f"One draw of {family} is a scalar, but {{0}} is {{s0}}"
        hint = "Give a subscript for each axis, or none."
        builder.raise_error(subject_syntax.leftmost.location, cause, hint, subject)
    arguments = []
    for parameter, value, each in zip(DISTRIBUTIONS[family].parameters, values, bound, strict=True):
        location = each.syntax.leftmost.location
        if parameter.constraint == "simplex":
            _check_class_probabilities(builder, value, subject, location)
            arguments.append(value)
            continue
        _check_value(parameter, value, location)
        _check_shape(builder, family, parameter, value, subject, location)
        if indices and not DISTRIBUTIONS[family].is_multivariate:
            _check_shared_argument(builder, parameter, value, each.syntax, indices)
        arguments.append(_convert_argument(parameter, value, each))
    return builder.make_node(Distributed, node.location, family, subject, *arguments)


def _remove_noise_symbol(builder: ExpressionBuilder, node: Syntax, subject: Expr) -> None:
    """A declared noise term is not data, and must have an entry for each draw."""
    environment = builder.environment
    if node.value in environment.definitions:
        raise node.location.make_error(f"`{node.value}` has both a definition and a distribution")
    if (noise := environment.symbols.pop(node.value, None)) is None:
        return
    builder.sizes.unify_shapes(noise.shape, subject.shape)
    if builder.sizes.resolve_shape(noise) != builder.sizes.resolve_shape(subject):
        cause, hint = "The noise {0} is {s0}, but {1} is {s1}", "They must have the same shape."
        builder.raise_error(node.location, cause, hint, noise, subject)


def _infer_shared_parameters(
    builder: ExpressionBuilder, family: str, bound: list[BoundArgument]
) -> None:
    """An undeclared name that is a whole argument is shared by all draws: n in Binomial(n, p)."""
    environment = builder.environment
    for parameter, (_, syntax) in zip(DISTRIBUTIONS[family].parameters, bound, strict=True):
        is_simplex = parameter.constraint == "simplex"
        if syntax.kind != "name" or syntax.value == "pi" or (is_simplex and syntax.value.istitle()):
            continue
        is_known = environment.is_declared(syntax.value) or syntax.value in environment.symbols
        if environment.allows_undeclared and not is_known:
            axes = [builder.sizes.create_unknown()] if is_simplex else []
            environment.symbols[syntax.value] = make_symbol(syntax.value, *axes)
            environment.inferred[syntax.value] = syntax.location


def _build_all_entries(builder: ExpressionBuilder, node: Syntax, indices: tuple[str, ...]) -> Expr:
    """Build `node`, as the array of its values over `indices` if it contains one of them."""
    if not has_free_index(node, set(indices)):
        return builder.build_expression(node)
    names = (Syntax("name", node.location, index) for index in indices)
    expr = builder.build_expression(Syntax("call", node.location, "rows", *names, node))
    body, bound_indices = expr, []
    while isinstance(body, Rows):
        bound_indices.append(body.index)
        body = body.body
    is_entire_array = isinstance(body, Entry) and list(body.indices) == bound_indices
    return body.args[0] if is_entire_array and not body.args[0].free_indices else expr


def _check_shared_argument(
    builder: ExpressionBuilder,
    parameter: Parameter,
    value: Expr,
    syntax: Syntax,
    indices: tuple[str, ...],
) -> None:
    if not value.is_scalar and not has_free_index(syntax, set(indices)):
        cause = f"The {parameter.noun} of one draw must be a scalar, but {{0}} is {{s0}}"
        hint = f"Add the subscript {indices[0]}, or declare it a scalar."
        builder.raise_error(syntax.leftmost.location, cause, hint, value)


def _convert_argument(parameter: Parameter, value: Expr, argument: BoundArgument) -> Expr:
    conversions = dict(parameter.alternatives)
    return conversions[argument.keyword](value) if argument.keyword in conversions else value


def _check_class_probabilities(
    builder: ExpressionBuilder, probabilities: Expr, subject: Expr, location: SourceLocation
) -> None:
    sizes, class_count = builder.sizes, get_class_count(probabilities)
    pairs = [(probabilities.shape.rows, subject.shape.rows)] * probabilities.shape.is_matrix
    if is_one_hot_encoded(subject):
        pairs.append((class_count, get_class_count(subject)))
    elif isinstance(subject, Symbol) and subject.label_count is not None:
        pairs.append((class_count, subject.label_count))
    for pair in pairs:
        sizes.unify_sizes(*pair)
    if class_count == 1 or any(sizes[left] != sizes[right] for left, right in pairs):
        cause = "The class probabilities {0} are {s0}, but {1} is {s1}"
        hint = "Give a vector of class probabilities, or a matrix with one such row for each draw."
        builder.raise_error(location, cause, hint, probabilities, subject)


def _check_value(parameter: Parameter, argument: Expr, location: SourceLocation) -> None:
    value = evaluate_constant(argument)
    if value is None or not parameter.constraint:
        return
    if parameter.constraint == "probability" and not 0 < value < 1:
        raise location.make_error(f"The {parameter.noun} must be between 0 and 1")
    if parameter.constraint == "count" and value != int(value):
        raise location.make_error(f"The {parameter.noun} must be an integer")
    if value <= 0:
        raise location.make_error(f"The {parameter.noun} must be positive")


def _check_shape(
    builder: ExpressionBuilder,
    family: str,
    parameter: Parameter,
    argument: Expr,
    subject: Expr,
    location: SourceLocation,
) -> None:
    shape = subject.shape
    width = shape.columns if shape.is_matrix else shape.rows
    allowed, requirement = [Shape(), shape], "a scalar or have the same shape"
    if parameter.constraint == "positive definite":
        allowed, requirement = (
            [Shape(width, width)],
            "a square matrix, with a row for each coordinate",
        )
    elif DISTRIBUTIONS[family].is_multivariate:
        allowed.append(Shape(width))
    for each in allowed:
        builder.sizes.unify_shapes(each, argument.shape)
    known = [Shape(*map(builder.sizes.__getitem__, each)) for each in allowed]
    if builder.sizes.resolve_shape(argument) not in known:
        hint = f"The {parameter.noun} must be {requirement}."
        if parameter.name == "variance" and argument.shape.is_matrix:
            hint += " For a covariance matrix, use MultivariateNormal."
        cause = f"The {parameter.noun} {{0}} is {{s0}}, but {{1}} is {{s1}}"
        builder.raise_error(location, cause, hint, argument, subject)

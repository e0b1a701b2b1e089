"""Rewrites `y = f + epsilon, epsilon ~ D(0, ...)` as `y ~ D(f, ...)`, for a location family D."""

from collections.abc import Iterator

from derive.distributions import DISTRIBUTIONS
from derive.parsing.distribution_arguments import bind_arguments, resolve_family
from derive.parsing.syntax import Syntax, join_operands

_EXAMPLE = "Write y = X*theta + epsilon, epsilon ~ Normal(0, sigma^2)."


def rewrite_noise_form(trees: list[Syntax]) -> list[Syntax]:
    """Merge each equation of a model with the distribution of its additive noise term.

    The merged statement has the name of the noise as a third operand.
    """
    statements = {_get_name(tree.args[0]): tree for tree in trees if _is_relation(tree, "~")}
    if not statements:
        return trees
    result = list(trees)
    for equation in (tree for tree in trees if _is_relation(tree, "=")):
        terms = list(_iterate_terms(equation.args[1]))
        noise_terms = [term for term in terms if _get_name(_strip_sign(term)) in statements]
        # A random intercept is also a bare name, but it has a second use or is not last.
        noise = next((term for term in reversed(noise_terms) if _is_used_once(term, trees)), None)
        if noise is None or _get_name(equation.args[0]) is None:
            raise equation.location.make_error(
                "An equation in a model needs one additive noise term that occurs nowhere else",
                _EXAMPLE,
            )
        if _get_subscript(_strip_sign(noise)) not in (None, _get_subscript(equation.args[0])):
            raise noise.leftmost.location.make_error(
                "The noise term must have the subscript of the left side",
                "Noise that several draws share is not supported.",
            )
        statement = statements[_get_name(_strip_sign(noise))]
        terms.remove(noise)
        result.remove(statement)
        result[result.index(equation)] = Syntax(
            "relation",
            statement.location,
            "~",
            equation.args[0],
            _shift_location(statement.args[1], terms, is_negated=noise.kind == "neg"),
            Syntax("name", noise.leftmost.location, _get_name(_strip_sign(noise))),
        )
    return result


def _shift_location(call: Syntax, terms: list[Syntax], is_negated: bool) -> Syntax:
    """Every registered location family is symmetric, so negated noise negates only its location."""
    family = resolve_family(call)
    bound = bind_arguments(call, family)
    locations = [
        argument.syntax
        for parameter, argument in zip(DISTRIBUTIONS[family].parameters, bound, strict=True)
        if parameter.role == "location"
    ]
    if not locations:
        raise call.location.make_error(
            f"{family} has no location parameter, so it cannot be additive noise", _EXAMPLE
        )
    (location,) = locations
    if not _is_zero(location) or not terms:
        terms = [
            *terms,
            Syntax("neg", location.location, None, location) if is_negated else location,
        ]
    shifted = join_operands("add", terms, [term.leftmost.location for term in terms[1:]])

    def replace_location(argument: Syntax) -> Syntax:
        if argument is location:
            return shifted
        if argument.args and argument.args[-1] is location:  # a keyword argument
            return Syntax(
                argument.kind, argument.location, argument.value, *argument.args[:-1], shifted
            )
        return argument

    return Syntax("call", call.location, call.value, *map(replace_location, call.args))


def _is_relation(tree: Syntax, sign: str) -> bool:
    return tree.kind == "relation" and tree.value == sign


def _is_zero(node: Syntax) -> bool:
    node = node.unparenthesized
    return node.kind == "number" and node.value == 0


def _is_used_once(term: Syntax, trees: list[Syntax]) -> bool:
    """Whether the name of `term` occurs only there and before its `~`."""
    name = _get_name(_strip_sign(term))
    nodes = (node for tree in trees for node in tree.iterate_nodes())
    return sum(node.kind == "name" and node.value == name for node in nodes) == 2


def _strip_sign(term: Syntax) -> Syntax:
    return term.args[0] if term.kind == "neg" else term


def _get_name(node: Syntax) -> str | None:
    node = node.unparenthesized
    node = node.args[0] if node.kind == "entry" else node
    return node.value if node.kind == "name" else None


def _get_subscript(node: Syntax) -> object:
    node = node.unparenthesized
    return node.value.get_parts() if node.kind == "entry" else None


def _iterate_terms(node: Syntax) -> Iterator[Syntax]:
    if node.unparenthesized.kind == "add":
        for term in node.unparenthesized.args:
            yield from _iterate_terms(term)
    else:
        yield node

"""Building a problem's definitions and formula, and checking them as a whole."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from derive.expr import (
    DeriveError,
    Expr,
    Named,
    Scope,
    Symbol,
)
from derive.parsing.build_rules import build_statement, create_builder
from derive.parsing.builder import ExpressionBuilder
from derive.parsing.declarations import Declarations, Definition
from derive.parsing.delimiters import unwrap_formula
from derive.parsing.environment import Environment
from derive.parsing.format_1 import uses_format_1_names
from derive.parsing.formulas import get_single_tree, parse_syntax
from derive.parsing.misreads import check_misreads
from derive.parsing.product_names import find_product_names, suggest_products
from derive.parsing.shape_choices import Choice, Departures, NameChoice, ShapeChoices
from derive.parsing.shape_penalties import find_penalties
from derive.parsing.shape_search import (
    Candidate,
    find_best_typings,
    find_nonscalar_term,
    make_tie_error,
    try_build,
)
from derive.parsing.source_location import SourceLocation
from derive.parsing.subscript_context import prepare_subscripts
from derive.parsing.syntax import Syntax
from derive.parsing.token_stream import NameContext
from derive.printing.names import NAME_PATTERN, SCALAR_NAMES, split_name

_DISCRETE = ("binary", "sign", "count")
_MAX_JOINT_TERMS = 3  # in a longer sum, each term is first searched separately


class _BuiltProblem(NamedTuple):
    builder: ExpressionBuilder
    scope: Scope
    exprs: list[Expr]


class ProblemBuilder:
    def __init__(
        self,
        declarations: Declarations,
        variables: dict[str, SourceLocation],
        names: NameContext | None = None,
    ) -> None:
        self.declarations, self.variables = declarations, variables
        self.names = names or NameContext({*declarations.names, *self.variables})
        self.bodies = {
            name: self._parse_body(each) for name, each in declarations.definitions.items()
        }

    def _parse_body(self, definition: Definition) -> Syntax:
        unwrapped = unwrap_formula(definition.body, self.declarations.names, definition.is_latex)
        body = get_single_tree(parse_syntax(unwrapped.formula, self.names, unwrapped.is_latex))
        for index in reversed(definition.indices):
            body = Syntax(
                "call",
                definition.location,
                "rows",
                Syntax("name", definition.location, index),
                body,
            )
        return body

    def prepare_builder(
        self, trees: list[Syntax], numbered_scalars: bool, choices: ShapeChoices | None = None
    ) -> ExpressionBuilder:
        """Return a builder whose environment contains the declarations and the definitions."""
        environment = Environment(self.declarations.scope, allows_undeclared=True)
        environment.choices = choices or environment.choices
        environment.variables, environment.numbered_scalars = self.variables, numbered_scalars
        nodes = [node for tree in (*self.bodies.values(), *trees) for node in tree.iterate_nodes()]
        indexed = {id(node.args[0]) for node in nodes if node.kind == "entry"}
        environment.unsubscripted_names = {
            node.value for node in nodes if node.kind == "name" and id(node) not in indexed
        }
        environment.has_euler_term = _has_euler_term(trees, nodes)
        environment.size_names.update(set(_collect_size_names(nodes)) - self.declarations.names)
        prepare_subscripts(environment, nodes, self.declarations.names)
        return self.build_definitions(environment)

    def build_definitions(self, environment: Environment) -> ExpressionBuilder:
        """Add the definitions to `environment`, and return a builder that uses it."""
        builder = create_builder(environment)
        for name in self._sort_definitions():
            body = builder.build_expression(self.bodies[name])
            named = builder.make_node(Named, self.declarations.locations[name], name, body)
            assert isinstance(named, Named)
            environment.definitions[name] = named
        return builder

    def _sort_definitions(self) -> list[str]:
        """Return the names in source order, or in topological order if dependencies need that."""
        uses = {
            name: [node.value for node in body.iterate_nodes() if node.kind in ("name", "applied")]
            for name, body in self.bodies.items()
        }
        graph = {name: [each for each in used if each in uses] for name, used in uses.items()}
        position = {name: number for number, name in enumerate(graph)}
        if all(position[each] < position[name] for name in graph for each in graph[name]):
            return list(graph)
        try:
            return list(TopologicalSorter(graph).static_order())
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise self.declarations.locations[cycle[0]].make_error(
                f"`{cycle[0]}` is defined by itself: {' uses '.join(cycle[:10])}",
                "Give the new value a new name.",
            ) from None

    def build_problem(
        self, trees: list[Syntax], is_model: bool
    ) -> tuple[Scope, tuple[Symbol, ...], list[Expr]]:
        inference = _ShapeInference(self, trees, is_model)
        try:
            departures = inference.find_departures()
            builder, scope, exprs = inference.build_candidate(ShapeChoices(departures))
        except DeriveError as error:
            stated_names = {*self.declarations.names, *self.variables}
            products = find_product_names(
                [*self.bodies.values(), *trees], stated_names, self.variables
            )
            error.rewrites = (*suggest_products(products), *error.rewrites)
            raise
        if uses_format_1_names() and (
            departures or builder.environment.choices.extends_conventions
        ):
            raise DeriveError("Format 1's conventions do not type-check.")
        check_misreads(
            builder,
            scope,
            [*self.bodies.values(), *trees],
            lambda: inference.rebuild(ShapeChoices(departures)).builder,
        )
        symbols = {each.name: each for each in scope.symbols}
        return scope, tuple(symbols[name] for name in self.variables), exprs


class _ShapeInference:
    """Builds one problem with different shapes for its undeclared names."""

    def __init__(self, problem: ProblemBuilder, trees: list[Syntax], is_model: bool) -> None:
        self.problem, self.trees, self.is_model = problem, trees, is_model
        self.numbered_scalars = False
        self._results: dict[frozenset[tuple[Choice, int]], _BuiltProblem] = {}

    def build_candidate(self, choices: ShapeChoices) -> _BuiltProblem:
        """Return the search's result for the departures in `choices`, or else build it."""
        return self._results.get(frozenset(choices.departures.items())) or self.rebuild(choices)

    def rebuild(self, choices: ShapeChoices) -> _BuiltProblem:
        builder = self.problem.prepare_builder(self.trees, self.numbered_scalars, choices)
        built = (
            _build_model(builder, self.trees)
            if self.is_model
            else [_build_loss(builder, get_single_tree(self.trees))]
        )
        may_be_constant = self.trees[0].kind == "problem" and self.trees[0].value == "differentiate"
        for name, location in self.problem.variables.items():
            _check_variable(name, location, builder.environment, built, may_be_constant)
        scope = builder.environment.finalize_scope()
        return _BuiltProblem(builder, scope, list(map(builder.sizes.resolve_expression, built)))

    def _score_problem(self, choices: ShapeChoices) -> dict[Symbol, SourceLocation]:
        result = self._results[frozenset(choices.departures.items())] = self.rebuild(choices)
        environment = result.builder.environment
        choices.penalties.extend(find_penalties(environment, result.exprs))
        inferred = environment.inferred
        return {each: inferred[each.name] for each in result.scope.symbols if each.name in inferred}

    def _score_term(self, term: Syntax, choices: ShapeChoices) -> dict[Symbol, SourceLocation]:
        builder = self.problem.prepare_builder([term], self.numbered_scalars, choices)
        loss = builder.sizes.resolve_expression(_build_loss(builder, term))
        choices.penalties.extend(find_penalties(builder.environment, [loss]))
        return {}

    def find_departures(self) -> Departures:
        """Return the cheapest departures, or none if no typing is found; raise on a tie."""
        trees = [*self.problem.bodies.values(), *self.trees]
        nodes = [node for tree in trees for node in tree.iterate_nodes()]
        names = _collect_names(trees) - self.problem.declarations.names
        start = try_build(self._score_problem, ShapeChoices(is_search=True))
        has_numbered = any(split_name(name)[0] in SCALAR_NAMES for name in names - SCALAR_NAMES)
        if has_numbered and (start.has_conflict or start.choices.extends_conventions):
            # lambda_1 is a vector by the convention, and a scalar where a vector does not fit.
            self.numbered_scalars, self._results = True, {}
            start = try_build(self._score_problem, ShapeChoices(is_search=True))
        best: list[Candidate] = []
        if start.has_conflict and (seed := self._search_terms()):
            seeded = try_build(self._score_problem, ShapeChoices(seed, is_search=True))
            best = find_best_typings(self._score_problem, seeded, len(nodes))
        best = best or find_best_typings(self._score_problem, start, len(nodes))
        if len(best) > 1 and not best[0].error:
            raise make_tie_error(best)
        if not best and not start.error:
            raise self.trees[0].leftmost.location.make_error(
                "The shapes of the undeclared names cannot be inferred",
                "Declare them, as in `b: scalar` or `X: m x n`.",
            )
        return best[0].choices.departures if best else {}

    def _search_terms(self) -> Departures:
        """Return the departures that one term of the loss needs for names that only it has."""
        loss = self.trees[0].unparenthesized
        if loss.kind != "add" or len(terms := loss.args) <= _MAX_JOINT_TERMS:
            return {}
        term_counts = Counter(name for term in terms for name in _collect_names([term]))
        term_counts.update(_collect_names(self.problem.bodies.values()))
        departures: dict[Choice, int] = {}
        for term in terms:
            build = partial(self._score_term, term)
            start = try_build(build, ShapeChoices(is_search=True))
            best = find_best_typings(build, start, sum(1 for _ in term.iterate_nodes()))
            for choice, value in best[0].choices.departures.items() if len(best) == 1 else ():
                if isinstance(choice, NameChoice) and term_counts[choice.name] == 1:
                    departures[choice] = value
        return departures


def _collect_names(trees: Iterable[Syntax]) -> set[str]:
    nodes = (node for tree in trees for node in tree.iterate_nodes())
    return {node.value for node in nodes if node.kind in ("name", "applied")}


def _has_euler_term(trees: list[Syntax], nodes: list[Syntax]) -> bool:
    """Return True if `e` is a term beside an exponential, and does not follow a coefficient `d`."""
    terms = (term for tree in trees if tree.kind == "add" for term in tree.args)
    unsigned = (term.args[0] if term.kind == "neg" else term for term in terms)
    if not any(term.kind == "name" and term.value == "e" for term in unsigned):
        return False
    has_exponential = any(node.kind == "call" and node.value == "exp" for node in nodes)
    return has_exponential and "d" not in _collect_names(trees)


def _collect_size_names(nodes: Iterable[Syntax]) -> Iterable[str]:
    """Yield the names that occur as sizes in `eye(p)`, `ones(p)` or a sum's upper limit."""
    for node in nodes:
        sizes: Sequence[Syntax] = ()
        if node.kind == "call" and node.value in ("eye", "tri", "band", "ones", "zeros"):
            sizes = node.args
        elif (
            node.kind == "relation"
            and node.value == ":"
            and node.args[1].kind not in ("range", "comparison")
        ):
            sizes = node.args[1:]
        elif node.kind in ("identity", "ones") and isinstance(node.value, str):
            yield from re.findall(NAME_PATTERN, node.value)
        for size in sizes:
            yield from (each.value for each in size.iterate_nodes() if each.kind == "name")


def _build_loss(builder: ExpressionBuilder, tree: Syntax) -> Expr:
    if tree.kind == "relation":
        raise tree.location.make_error(
            f"A loss is a formula, and `{tree.value}` makes this a statement",
            "Give the formula alone; declarations and definitions come before it, or in `given`.",
        )
    loss = builder.build_expression(tree)
    if not loss.is_scalar:
        choices = builder.environment.choices
        choices.required_scalar = loss
        choices.conflict = choices.find_suspects([find_nonscalar_term(loss)])
        hint = "Reduce it to a number, as with sum(...), norm(...)^2 or tr(...)."
        if choices.entrywise_operands:
            hint += " Between vectors, `*`, `/` and `^` are entrywise; an inner product is a'*b."
        builder.raise_error(
            tree.leftmost.location, "A loss must be a scalar, but {0} is {s0}", hint, loss
        )
    return loss


def _build_model(builder: ExpressionBuilder, trees: list[Syntax]) -> list[Expr]:
    built: dict[str, Expr] = {}
    for tree in trees:
        if tree.kind != "relation" or tree.value != "~":
            raise tree.leftmost.location.make_error(
                "Each part of a model is a distribution", "Write it as theta ~ Normal(0, tau^2)."
            )
        distribution, subject = build_statement(builder, tree), tree.args[0].unparenthesized
        if not isinstance(distribution.args[0], Symbol):
            raise subject.leftmost.location.make_error(
                "Only the name of data or of a variable can precede `~`, with no subscript",
                "Write y ~ Normal(X*theta, sigma^2); it applies to each entry of y.",
            )
        if subject.value in built:
            raise subject.location.make_error(
                f"`{subject.value}` has two distributions", "Keep one."
            )
        if any(each.depends_on(distribution.args[:1]) for each in distribution.args[1:]):
            raise subject.location.make_error(
                f"The distribution of `{subject.value}` depends on itself"
            )
        built[subject.value] = distribution
    return list(built.values())


def _check_variable(
    name: str,
    location: SourceLocation,
    environment: Environment,
    built: list[Expr],
    may_be_constant: bool,
) -> None:
    used = {each.name for expr in built for each in expr.symbols if isinstance(each, Symbol)}
    if name in environment.definitions:
        raise location.make_error(
            f"`{name}` is a definition, not a variable", "Name a variable that it depends on."
        )
    if name in environment.size_names or name in environment.used_sizes:
        raise location.make_error(
            f"`{name}` is a size, not a variable", f"For a number, declare `{name}: scalar`."
        )
    if name not in used:
        names = [each for each in environment.symbols if each in used]
        hints = filter(None, map(environment.suggest_product, environment.inferred))
        hint = next(hints, "")  # with a name such as `Ax`, a derivative of 0 would be a misreading
        if hint or not may_be_constant:
            hint = hint or f"Its names are: {', '.join(names[:20]) or 'none'}."
            raise location.make_error(f"The formula does not depend on `{name}`", hint)
        environment.resolve_name(name, location)
    for fact in environment.symbols[name].facts.intersection(_DISCRETE):
        raise location.make_error(
            f"`{name}` is declared {fact}, so it is discrete and has no derivative",
            f"Remove `{fact}` from its declaration to treat it as continuous.",
        )

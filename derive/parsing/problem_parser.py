"""Whole problems and single expressions, from text."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from derive.expr import (
    ZERO,
    DeriveError,
    Distributed,
    Expr,
    Model,
    Objective,
    Relation,
    Scope,
    Shape,
    Symbol,
    System,
    expand_definitions,
    make_zeros,
)
from derive.parsing.build_rules import build_statement, create_builder
from derive.parsing.constraint_parser import extract_subscript_constraints
from derive.parsing.declarations import Declarations
from derive.parsing.delimiters import strip_delimiters, unwrap_formula
from derive.parsing.environment import Environment
from derive.parsing.equality_chain import split_equality_chain
from derive.parsing.format_1 import uses_format_1_names
from derive.parsing.formulas import get_single_tree, is_latex, parse_names, parse_syntax
from derive.parsing.goal_parser import Goal, collapse_whitespace, split_goal
from derive.parsing.limits import MAX_LENGTH, MAX_RESULT_LENGTH, check_length
from derive.parsing.problem_builder import ProblemBuilder
from derive.parsing.product_names import is_product_rewrite
from derive.parsing.source_location import SourceLocation, Span
from derive.parsing.statements import find_first_comment, split_statements, strip_comments
from derive.parsing.suggestions import attach_file_suggestions, parse_with_suggestions
from derive.parsing.syntax import Syntax
from derive.parsing.token_stream import NameContext
from derive.parsing.user_calls import CallNamer
from derive.parsing.where_clause import WhereClause, split_goal_clauses, split_where_clause

_GOAL = re.compile(
    r"(?:(?P<sense>m(?:in|ax))(?:imi[sz]e\s+(?:over\s+|wrt\s+)?|\s+over\s+)|estimate\s+"
    r"|(?P<differentiate>differentiate)\s+(?:over\s+|wrt\s+)?)"
    r"(?P<over>[^:=\s][^:=]*):",
    re.IGNORECASE | re.ASCII,
)
_BARE_SENSE = re.compile(
    r"(m(?:in|ax))imi[sz]e(?:\s*:|\s+(?!over\b|wrt\b))", re.IGNORECASE | re.ASCII
)
_GOALS = (
    "`minimize over NAMES: FORMULA`, `maximize over NAMES: FORMULA`, "
    "`differentiate over NAMES: FORMULA` or `estimate NAMES: MODEL`"
)


def _make_span(text: object, description: str, limit: int = MAX_LENGTH) -> Span:
    if not isinstance(text, str):
        raise DeriveError(f"{description} must be text, not {type(text).__name__}.")
    check_length(text, limit)
    return strip_comments(Span.from_source(text.replace("\r\n", "\n").replace("\r", "\n")))


def parse(text: str, scope: Scope, internal: bool = False, shape: Shape | None = None) -> Expr:
    """Parse an expression of any shape in `scope`. `shape` gives the size of a lone `I` or `0`."""
    span, latex = _make_span(text, "A formula", MAX_RESULT_LENGTH), False
    if not internal:
        clause = split_where_clause(span)
        scope = _extend_scope(scope, clause)
        span, latex, *_ = unwrap_formula(clause.formula, scope.names, clause.is_latex)
    return _parse_span(span, scope, latex, internal, shape)


def _parse_span(
    span: Span, scope: Scope, latex: bool, internal: bool = False, shape: Shape | None = None
) -> Expr:
    trees = parse_syntax(span, NameContext(scope.names, True, internal, scope.functions), latex)
    builder = create_builder(Environment(scope, allows_undeclared=False), internal)
    if internal:
        parts = [build_statement(builder, tree) for tree in trees]
        expr = parts[0] if len(parts) == 1 else System(*parts)
    else:
        expr = builder.build_expression(get_single_tree(trees))
    if shape:
        builder.sizes.unify_shapes(shape, expr.shape)
    builder.environment.finalize_scope()
    if shape and expr is ZERO:
        return make_zeros(shape)
    expr = builder.sizes.resolve_expression(expr)
    return CallNamer(scope).name_calls(expr) if scope.functions else expr


def extract_definitions(text: str, scope: Scope) -> tuple[str, Scope]:
    """`text` without its `where` clause, and `scope` extended with the clause's definitions."""
    clause = split_where_clause(_make_span(text, "A formula", MAX_RESULT_LENGTH))
    if not clause.definitions:
        return text, scope
    formula = strip_delimiters(clause.formula).content
    needs_delimiters = clause.is_latex and not is_latex(formula)
    return f"${formula}$" if needs_delimiters else formula, _extend_scope(scope, clause)


def _extend_scope(scope: Scope, clause: WhereClause) -> Scope:
    """A definition in `clause` shadows one in `scope`, but never a symbol or a size."""
    if not clause.definitions:
        return scope
    given = Declarations([], clause)
    redefinable = {each.name for each in scope.definitions if not each.call}
    defined = {*given.definitions, *(each.name for each in given.functions.values() if each.body)}
    for name, location in given.locations.items():
        if name not in defined or (name in scope.names and name not in redefinable):
            raise location.make_error(
                f"`{name}` cannot be declared or redefined here",
                "After `where`, define new names, as in `r = X*theta - y`.",
            )
    functions = (*scope.functions, *given.functions.values())
    environment = Environment(scope, allows_undeclared=False)
    names = NameContext({*scope.names, *given.names}, True, functions=functions)
    ProblemBuilder(given, {}, names).build_definitions(environment)
    extended = replace(environment.finalize_scope(), inferred=scope.inferred, functions=functions)
    return CallNamer(extended).scope


def has_variable_list(text: str) -> bool:
    """Whether `text` starts by naming its variables, as `minimize over w:` and `\\max_w` do."""
    span = _make_span(text, "A formula")
    if _GOAL.match(span.content):
        return True
    formula, _ = extract_subscript_constraints(split_goal_clauses(span).formula)
    return bool(split_equality_chain(formula, (), is_latex(span.content))[0].variables)


def parse_given(text: str) -> Scope:
    given = Declarations(split_statements(_make_span(text, "`given`")))
    problem_builder = ProblemBuilder(given, {}, _get_name_context(given, ()))
    scope = problem_builder.prepare_builder([], numbered_scalars=False).environment.finalize_scope()
    return CallNamer(replace(scope, functions=given.scope.functions)).scope


def _get_name_context(given: Declarations, variables: Iterable[str]) -> NameContext:
    return NameContext({*given.names, *variables}, functions=given.scope.functions)


def parse_problem_file(text: str, title: str = "") -> Objective | Model:
    """Parse a .loss file. Its title is its first comment, or else `title`."""
    try:
        return parse_file_statements(text, title)
    except DeriveError as error:
        if error.rewrites:
            attach_file_suggestions(
                error,
                text,
                find_goal(text),
                lambda formula, given: _parse_problem_text(formula, "", given, None, title),
            )
        raise


def find_goal(text: str) -> Span | None:
    """Return the goal statement of a problem file, with its constraints."""
    lines = split_statements(_make_span(text, "A problem"))
    return next((line for line in lines if _GOAL.match(line.content)), None)


def parse_file_statements(text: str, title: str = "") -> Objective | Model:
    """As `parse_problem_file`, but an error has no suggestions."""
    span = _make_span(text, "A problem")
    lines = list(split_statements(span))
    goals = [line for line in lines if _GOAL.match(line.content)]
    if not goals:
        location = lines[-1].location if lines else span.location
        raise location.make_error(
            "The problem does not say what to do", f"Its last line must be {_GOALS}."
        )
    if len(goals) > 1:
        raise goals[1].location.make_error(
            "A file contains one problem", "Put this one in a file of its own."
        )
    lines.remove(goals[0])
    return _parse_goal(goals[0], None, lines, None, find_first_comment(span.source) or title)


def parse_problem_text(
    formula: str, wrt: str, given: str, sense: str | None, title: str
) -> Objective | Model:
    return parse_with_suggestions(
        lambda formula, given: _parse_problem_text(formula, wrt, given, sense, title),
        formula,
        given,
    )


def _parse_problem_text(
    formula: str, wrt: str, given: str, sense: str | None, title: str
) -> Objective | Model:
    if sense is not None:
        if not re.fullmatch("m(in|ax)imi[sz]e|differentiate", str(sense).lower()):
            raise DeriveError(
                f"The sense is 'minimize', 'maximize' or 'differentiate', not {sense!r}."
            )
        sense = sense.lower().replace("ise", "ize")
    lines = list(split_statements(_make_span(given, "`given`")))
    variable_span = _make_span(wrt, "`wrt`")
    return _parse_goal(
        _make_span(formula, "A formula"),
        variable_span if variable_span.content else None,
        lines,
        sense,
        title,
    )


def _parse_goal(
    span: Span, wrt: Span | None, lines: list[Span], sense: str | None, title: str
) -> Objective | Model:
    senses, variable_spans = [sense], [wrt]
    if stated := _GOAL.match(span.text, span.start, span.end):
        verb = stated["sense"] + "imize" if stated["sense"] else stated["differentiate"]
        senses.append((verb or "estimate").lower())
        variable_spans.append(span.slice_span(*stated.span("over")))
        span = span.slice_span(stated.end())
    elif stated := _BARE_SENSE.match(span.text, span.start, span.end):
        senses.append(stated[1].lower() + "imize")
        span = span.slice_span(stated.end())
    goal = split_goal(span, lines)
    given = goal.declarations
    variables = _resolve_variable_names(
        [*variable_spans, goal.formula.variables], given, span.location
    )
    names = _get_name_context(given, variables)
    trees = goal.parse_statements(names)
    is_model = any(tree.kind == "relation" and tree.value == "~" for tree in trees)
    sense = _resolve_sense({*senses, goal.formula.sense} - {None}, is_model, span.location)
    if goal.constraints and sense in ("estimate", "differentiate"):
        raise goal.constraints[0].location.make_error(
            f"The goal `{sense}` cannot have constraints",
            "Declare a fact, as in `p: k simplex`, or write `minimize over NAMES: FORMULA`.",
        )
    try:
        scope, variable_symbols, built = _build_goal(goal, given, variables, sense, names, trees)
    except DeriveError as error:
        scope, variable_symbols, built = _build_with_products(goal, variables, sense, error)

    title = " ".join(title.split())
    goal_line = f"{sense}{'' if is_model else ' over'} {', '.join(variables)}: {goal.format_text()}"
    title_lines = [f"# {title}"] if title else []
    source = "\n".join([*title_lines, *map(collapse_whitespace, lines), goal_line]) + "\n"
    if is_model:
        distributions = tuple(each for each in built if isinstance(each, Distributed))
        return Model(scope, variable_symbols, distributions, title, source)
    return Objective(
        scope,
        variable_symbols,
        built[0],
        sense,
        title,
        source,
        constraints=tuple(each for each in built[1:] if isinstance(each, Relation)),
        equivalents=(
            *_parse_equivalents(goal, scope),
            *_build_variants(goal, scope, variables, sense),
        ),
    )


def _build_goal(
    goal: Goal,
    given: Declarations,
    variables: dict[str, SourceLocation],
    sense: str,
    names: NameContext,
    trees: list[Syntax],
) -> tuple[Scope, tuple[Symbol, ...], list[Expr]]:
    """Return the scope, the variables, and the distributions or the formula and its constraints."""
    problem_builder = ProblemBuilder(given, variables, names)
    is_compound = goal.constraints or sense == "differentiate"
    if is_compound:
        formula, constraints = get_single_tree(trees), goal.parse_constraints(problem_builder.names)
        trees = [Syntax("problem", formula.leftmost.location, sense, formula, *constraints)]
    scope, symbols, built = problem_builder.build_problem(trees, sense == "estimate")
    namer = CallNamer(replace(scope, functions=given.scope.functions))
    built = list(map(namer.name_calls, built[0].args if is_compound else built))
    return namer.scope, symbols, built


def _build_with_products(
    goal: Goal, variables: dict[str, SourceLocation], sense: str, error: DeriveError
) -> tuple[Scope, tuple[Symbol, ...], list[Expr]]:
    """Build `goal` with names such as `xy` as products, if `error` rules them out as new names."""
    is_new_name = uses_format_1_names() or any(each.is_format_1 for each in error.rewrites)
    writes_product_signs = "*" in goal.format_text()  # then `Ta` in `a*Ta` is likely one name
    if any(map(is_product_rewrite, error.rewrites)) and not (is_new_name or writes_product_signs):
        names = _get_name_context(goal.declarations, variables)._replace(splits_products=True)
        with suppress(DeriveError):
            trees = goal.parse_statements(names)
            return _build_goal(goal, goal.declarations, variables, sense, names, trees)
    raise error


def _build_variants(
    goal: Goal, scope: Scope, variables: dict[str, SourceLocation], sense: str
) -> Iterator[Expr]:
    """Yield the formula with each earlier member of a definition's chain as its body."""
    for given in goal.declarations.generate_variants():
        with suppress(DeriveError):
            names = _get_name_context(given, variables)
            trees = goal.parse_statements(names)
            variant_scope, _, built = _build_goal(goal, given, variables, sense, names, trees)
            if set(variant_scope.symbols) <= set(scope.symbols):
                yield expand_definitions(built[0])


def _parse_equivalents(goal: Goal, scope: Scope) -> tuple[Expr, ...]:
    """A member of a chain that does not parse, such as `log p(y | X)`, is only a label."""
    equivalents = []
    for member in goal.equivalents:
        with suppress(DeriveError):
            equivalents.append(_parse_span(member, scope, goal.formula.is_latex))
    return tuple(equivalents)


def _resolve_sense(stated: set[str | None], is_model: bool, location: SourceLocation) -> str:
    if is_model:
        if "maximize" in stated or "differentiate" in stated:
            raise location.make_error(
                "A model's loss is its negative log-likelihood, which is minimised",
                "Write `estimate NAMES: MODEL`.",
            )
        return "estimate"
    if "estimate" in stated:
        raise location.make_error(
            "`estimate` needs a model, such as y ~ Normal(X*theta, sigma^2)",
            "For a loss, write `minimize over NAMES: FORMULA`.",
        )
    if len(stated) > 1:
        verbs = [str(each).replace("ize", "ise") for each in sorted(stated, key=str, reverse=True)]
        raise location.make_error(f"The problem says both to {' and to '.join(verbs)}", "Keep one.")
    return str(stated.pop()) if stated else "minimize"


def _resolve_variable_names(
    variable_spans: list[Span | None], given: Declarations, location: SourceLocation
) -> dict[str, SourceLocation]:
    stated = [parse_names(span, given.names) for span in variable_spans if span]
    if not stated:
        raise location.make_error(
            "No variable is named",
            'Say which to differentiate in, as in wrt="theta" or --wrt theta.',
        )
    variables: dict[str, SourceLocation] = {}
    for name, name_location in stated[0]:
        if name in variables:
            raise name_location.make_error(f"The variable `{name}` is named twice", "Remove one.")
        variables[name] = name_location
    for names in stated[1:]:
        if not variables.keys() <= {name for name, _ in names}:
            cause = f"The formula is not optimised over {', '.join(variables)}"
            raise names[0][1].make_error(cause, "Name the same variables in both lists.")
    return variables

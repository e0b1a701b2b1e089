"""A formula as a graph of definitions, each of which is a function of its direct inputs."""

from collections.abc import Collection, Iterable
from functools import cached_property

from derive.analysis.linearity import is_affine
from derive.analysis.signs import is_definite
from derive.calculus.formula_context import FormulaContext
from derive.calculus.simplify import collect_preserved_parts, simplify_result
from derive.check import Checker
from derive.derivation import Phrase, Step
from derive.expr import Expr, Named, Symbol, make_fresh_name, make_symbol, memoize
from derive.parsing.limits import MAX_DEPTH, measure_expansion
from derive.simplify import is_symmetric

# Beyond these, second derivatives without named intermediate results are too long to derive.
_MAX_NONLINEAR_DEPTH = 8
_MAX_EXPANSION_RATIO = 6  # of the formula's size as a tree to its size as a graph
_MAX_OPERATIONS = 2500  # up to which a nearly linear formula is expanded, to find its closed form


def is_varying_definition(node: Expr, variables: Collection[Expr]) -> bool:
    """Return whether `node` is a named array that depends on `variables`."""
    is_array = isinstance(node, Named) and node.name and not node.call and not node.free_indices
    return bool(is_array) and node.depends_on(variables)


def list_definitions(roots: Iterable[Expr], variables: Collection[Expr]) -> list[Named]:
    """Return the definitions under `roots` that depend on `variables`, each after its inputs."""
    definitions: list[Named] = []
    visited: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, is_complete = stack.pop()
        if is_complete:
            if isinstance(node, Named) and is_varying_definition(node, variables):
                definitions.append(node)
        elif node not in visited:
            visited.add(node)
            stack += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return definitions


@memoize
def is_deep_formula(formula: Expr, variables: tuple[Symbol, ...]) -> bool:
    """Return whether the derivatives of `formula` need named intermediate results."""
    depths: dict[Expr, int] = {}
    for definition in list_definitions([formula], variables):
        body, inputs = _replace_inputs(definition.body, variables)
        depth = max((depths.get(each, 0) for each in inputs.values()), default=0)
        depths[definition] = depth + (not is_affine(body, inputs))
    if not depths:
        return False
    expansion = measure_expansion(formula)
    nonlinear_depth = max(depths.values())
    if nonlinear_depth > _MAX_NONLINEAR_DEPTH or expansion.depth > MAX_DEPTH:
        return True
    if nonlinear_depth <= _MAX_NONLINEAR_DEPTH // 2 and expansion.operations <= _MAX_OPERATIONS:
        return False
    return expansion.operations > _MAX_EXPANSION_RATIO * len(list(formula.walk()))


@memoize
def make_placeholder(definition: Named) -> Symbol:
    """Return a symbol with the name, the shape and the symmetry of `definition`."""
    rows, columns = definition.shape
    axes = (rows, columns) if columns != 1 else (rows,) if rows != 1 else ()
    facts = []
    if definition.shape.is_matrix and rows == columns and is_symmetric(definition.body):
        facts = ["positive definite" if is_definite(definition.body) else "symmetric"]
    return make_symbol(definition.name, *axes, facts=facts)


def _replace_inputs(body: Expr, variables: Collection[Expr]) -> tuple[Expr, dict[Symbol, Expr]]:
    """Return `body` in terms of symbols, and the variable or definition that each represents."""
    inputs: dict[Symbol, Expr] = {}

    def replace_input(node: Expr) -> Expr | None:
        if isinstance(node, Named) and is_varying_definition(node, variables):
            inputs[make_placeholder(node)] = node
            return make_placeholder(node)
        if isinstance(node, Symbol) and node in variables:
            inputs[node] = node
        return None if node.depends_on(variables) else node

    return body.transform(replace_input), inputs


class LocalFunction:
    """`value` with its direct inputs as independent symbols, so that a check takes constant time.

    An identity in those symbols still holds after `restore_expression` substitutes for them.
    """

    def __init__(self, context: FormulaContext, value: Expr) -> None:
        self._context = context
        is_definition = is_varying_definition(value, context.variables)
        body, self.inputs = _replace_inputs(
            value.args[0] if is_definition else value, context.variables
        )
        self.value = value.with_args(body) if is_definition else body
        self._originals = dict(self.inputs)

    def add_constant(self, definition: Named) -> Symbol:
        """Return a placeholder for `definition` whose differential is zero."""
        symbol = make_placeholder(definition)
        self._originals[symbol] = definition
        return symbol

    @cached_property
    def checker(self) -> Checker:
        symbols = [*self._context.objective.scope.symbols, *self._originals]
        return Checker(symbols, self.inputs, [self.value])

    def simplify_expression(self, expr: Expr) -> Expr:
        return simplify_result(expr, collect_preserved_parts(self.value))

    def restore_expression(self, expr: Expr) -> Expr:
        return expr.replace(self._originals)

    def restore_step(self, step: Step) -> Step:
        reason = step.reason
        if isinstance(reason, Phrase):
            reason = Phrase(
                *(x if isinstance(x, str) else self.restore_expression(x) for x in reason.parts)
            )
        return Step(
            step.rule,
            self.restore_expression(step.before),
            self.restore_expression(step.after),
            step.evidence,
            step.subject and self.restore_expression(step.subject),
            reason,
            tuple(map(self.restore_step, step.substeps)),
        )


def allocate_name(used_names: set[str], stem: str, *subscripts: str) -> str:
    """Return an unused name such as `delta_h1`, and add it to `used_names`."""
    name = make_fresh_name(used_names, f"{stem}_{''.join(subscripts).replace('_', '')}")
    used_names.add(name)
    return name

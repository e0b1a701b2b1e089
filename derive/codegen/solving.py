"""Lowers a closed form: as a least-squares problem if it is one, with checks of its assumptions."""

from collections.abc import Iterator, Sequence

from derive.analysis.domain import infer_domain_signs
from derive.analysis.factor_chains import split_gram, split_scale
from derive.analysis.facts import is_positive
from derive.analysis.signs import Signs
from derive.calculus.constrained.lagrangian import is_constrained
from derive.calculus.elimination.conditions import Condition, assume_conditions
from derive.calculus.elimination.stage import substitute_values
from derive.calculus.elimination.system import find_linear_group
from derive.calculus.stationary.regression import (
    Block,
    Regression,
    compute_entry_weights,
    to_regression,
)
from derive.codegen import ops
from derive.codegen.ir import Axes, Node, Note
from derive.codegen.lowering import Lowering
from derive.expr import (
    ONE,
    TWO,
    Add,
    Apply,
    Div,
    Expr,
    Formulas,
    Hadamard,
    Identity,
    Mul,
    Ones,
    Symbol,
    Transpose,
    is_zero,
    make_ones,
    make_product,
)
from derive.expr.signs import POSITIVE
from derive.ops.linalg import get_inverse_operand
from derive.ops.operation import Operation
from derive.printing import format_plain
from derive.simplify import (
    are_equivalent,
    get_terms,
    is_symmetric,
    negate_expression,
    normalize_expression,
    transpose_expression,
)

_NONE = ops.make_literal(None)
_CHECK_HELPERS = {
    "positive": "_assume_positive",
    "nonzero": "_assume_positive",
    "nonnegative": "_assume_nonnegative",
    "positive definite": "_assume_definite",
}


def lower_solution(formulas: Formulas, lowering: Lowering, target: str) -> list[Node]:
    """Return the value of each variable, in the order of the variables."""
    variables = formulas.objective.variables
    claims = [each for each in formulas.assumptions if isinstance(each, Condition)]
    signs = infer_domain_signs(formulas.loss, assume_conditions(Signs(), claims))
    regression = _find_regression(formulas, signs)
    tests = [test for claim in claims for test in _build_condition_tests(claim, regression)]
    if not regression:  # least squares tests its own rank
        # The inverse of a data matrix can cancel from the solution, which still relies on it.
        inverses = [
            node
            for node in formulas.loss.walk()
            if _is_negative_power(node) and not node.depends_on(variables)
        ]
        _add_divisor_tests(tests, inverses, signs)
    values = dict(formulas.solution or ())
    unknowns = regression.unknowns if regression else ()
    _add_divisor_tests(tests, [values[each] for each in values if each not in unknowns], signs)
    for variable, value in values.items():
        if variable in lowering.bound:
            continue
        known = {*formulas.objective.data, *lowering.bound}
        ready = [test for test in tests if test[0].symbols <= known]
        tests = [test for test in tests if test not in ready]
        checks = [_emit_check(lowering, *test) for test in ready]
        if regression and variable in regression.unknowns:
            lowering.bound |= _RegressionLowering(lowering, signs).solve_regression(
                regression, checks
            )
        else:
            lowering.bound[variable] = _guard_value(checks, *lowering.lower_expressions(value))
    for variable in variables if len(variables) > 1 else ():
        lowering.notes.setdefault(
            lowering.bound[variable], Note(variable.name, is_user_defined=True)
        )
    *nodes, last = (lowering.bound[variable] for variable in variables)
    return [*nodes, _guard_value([_emit_check(lowering, *test) for test in tests], last)]


def _find_regression(formulas: Formulas, signs: Signs) -> Regression | None:
    objective = formulas.objective
    if is_constrained(objective):  # the solution is not a zero of the gradients
        return None
    gradients = formulas.gradients
    if objective.sense != "minimize":
        gradients = tuple(map(negate_expression, gradients))
    sides = dict(zip(objective.variables, gradients, strict=True))
    group = find_linear_group(sides)
    values = [value for variable, value in formulas.solution or () if variable in group]
    # A variance that `values` do not contain cancels from their equations, so it is set to 1.
    units = {
        variable: Identity(variable.shape.rows)
        if variable.is_symmetric
        else make_ones(variable.shape)
        for variable in objective.variables
        if variable not in group and not any(variable in value.symbols for value in values)
    }
    if len(group) + len(units) < len(sides):
        return None
    sides = {
        variable: normalize_expression(substitute_values(sides[variable], units))
        for variable in group
    }
    return to_regression(sides, signs) if group else None


AssumptionTest = tuple[
    Expr, str, str
]  # the subject, the runtime helper that checks it, and the claim's text


def _build_condition_tests(claim: Condition, regression: Regression | None) -> list[AssumptionTest]:
    """Omit rank conditions under `regression`, whose solver tests the rank of the design matrix."""
    if regression and claim.is_about_rank:
        return []
    tests = []
    for each in claim.pivots or [claim]:
        if (subject := each.subject) is not None:
            subject = Apply("abs", subject) if each.kind == "nonzero" else subject
            tests.append((subject, _CHECK_HELPERS[each.kind], str(claim)))
    return tests


def _add_divisor_tests(tests: list[AssumptionTest], values: Sequence[Expr], signs: Signs) -> None:
    for value in values:
        for test in _collect_divisor_tests(value, signs):
            if not any(are_equivalent(test[0], subject) for subject, _, _ in tests):
                tests.append(test)


def _collect_divisor_tests(value: Expr, signs: Signs) -> Iterator[AssumptionTest]:
    """AssumptionTest the divisors that the derivation took to be nonzero because of a declaration.

    Argument validation accepts a singular `positive definite` matrix and a zero `positive` weight.
    """
    for node in reversed(list(value.walk())):
        match node:
            case Operation(arg=matrix) if _is_negative_power(node) and not matrix.is_scalar:
                if is_symmetric(matrix) and signs.get_eigenvalue_sign(matrix) == POSITIVE:
                    yield matrix, "_assume_definite", f"{format_plain(matrix)} is positive definite"
                else:
                    yield matrix, "_assume_invertible", f"{format_plain(matrix)} is invertible"
            case _ if isinstance(node, Div) or _is_negative_power(node):
                divisor = node.args[-1]
                if not any(map(is_positive, divisor.symbols)):
                    continue
                is_signed = signs.get_entry_sign(divisor) != POSITIVE
                subject = Apply("abs", divisor) if is_signed else divisor
                yield subject, "_assume_positive", f"{format_plain(divisor)} is not zero"


def _is_negative_power(node: Expr) -> bool:
    return isinstance(node, Operation) and node.needs_full_rank and node.shape == node.arg.shape


def _find_uncentered_diagonal(matrix: Expr) -> Expr | None:
    """For a Gram matrix (X - M)'*W*(X - M), the diagonal of X'*W*X."""
    scale, chain = split_scale(matrix)
    match split_gram(chain):
        case (Add() | Transpose(Add()) as centered,), core if not matrix.free_indices:
            for term in get_terms(centered):
                data = term.expr
                if len(term.chain) == 1 and len(data.symbols) == 1 and data.shape == centered.shape:
                    products = Transpose(Hadamard(data, make_product([*core, data])))
                    return normalize_expression(Mul(scale, products, Ones(data.shape.rows)))
    return None


def _emit_check(lowering: Lowering, subject: Expr, helper: str, claim: str) -> Node:
    uncentered = _find_uncentered_diagonal(subject) if helper == "_assume_definite" else None
    if helper == "_assume_definite" and not is_symmetric(subject):  # Cholesky reads one triangle
        subject = Div(Add(subject, Transpose(subject)), TWO)
    array = (
        lowering.lower_stack(subject)
        if subject.free_indices
        else lowering.lower_expressions(subject)[0]
    )
    options = lowering.lower_expressions(uncentered) if uncentered else []
    node = ops.make_call(helper, (), array, ops.make_literal(claim), *options)
    # A separate statement, so that it runs before the guarded expression.
    lowering.notes[node] = Note("assumed", is_user_defined=True)
    return node


def _guard_value(checks: list[Node], value: Node) -> Node:
    if not checks:
        return value
    result = ops.make_copy(value) if value.shape and value.owner.op == "input" else value
    return ops.make_call(
        "_guard_result",
        value.shape,
        *checks,
        ops.make_full((), result) if result.is_number else result,
    )


class _RegressionLowering:
    def __init__(self, lowering: Lowering, signs: Signs) -> None:
        self.lowering, self.signs = lowering, signs

    def solve_regression(self, regression: Regression, checks: list[Node]) -> dict[Symbol, Node]:
        blocks = _sort_blocks(regression.blocks)
        name = ops.make_literal(_describe_design(blocks, regression.is_by_entries))
        if regression.is_by_entries:
            solution = self._solve_by_entries(blocks, name)
        else:
            solution = self._solve_by_rows(regression, blocks, name)
        if then := regression.then:
            design, target = self._build_system(then, ops.make_transpose(solution))
            options = [self._lower_node(then.weights)] if then.weights else []
            name = ops.make_literal(_describe_design([then]))
            shape = (design.shape[1], *target.shape[1:])
            solution = ops.make_transpose(
                ops.make_call("_solve_least_squares", shape, design, target, name, *options)
            )
        return self._unstack_solution(_guard_value(checks, solution), regression)

    def _lower_node(self, expr: Expr) -> Node:
        return self.lowering.lower_expressions(expr)[0]

    def _build_system(self, block: Block, target: Node | None = None) -> tuple[Node, Node]:
        """Return the design and the target, whitened if there is a metric."""
        design, *others = self.lowering.lower_expressions(*block.designs)
        if others or design.ndim < 2:
            parts = [design, *others]
            if not all(map(_is_filled_column, parts)):  # `_stack_columns` broadcasts scalars
                parts = [part.args[0] if _is_filled_column(part) else part for part in parts]
            design = ops.make_call("_stack_columns", (design.shape[0], "stacked"), *parts)
            self.lowering.notes[design] = Note("design")
        target = target or self._lower_node(block.target)
        if block.metric is None:
            return design, target
        metric = get_inverse_operand(block.metric) or block.metric
        options = (
            self._lower_node(metric),
            ops.make_literal(format_plain(metric)),
            ops.make_literal(metric is not block.metric),
        )
        system = ops.make_call("_whiten_system", (), *options, design, target)
        return ops.make_item(system, 0, design.shape), ops.make_item(system, 1, target.shape)

    def _solve_by_rows(self, regression: Regression, blocks: list[Block], name: Node) -> Node:
        main, *others = blocks
        # Only the ratios of the scales matter, so the main block need not be scaled.
        unit = main.scale if self.signs.get_entry_sign(main.scale) == POSITIVE else ONE
        design, target = self._build_system(main)
        weights = self._lower_weights(
            main, unit, is_only_term=not others and not regression.linear_term
        )
        shape = (design.shape[1], *target.shape[1:])
        if len(others) == 1 and _is_ridge(others[0]) and not regression.linear_term:
            ridge = self._lower_node(normalize_expression(Div(others[0].scale, unit)))
            rest = [ridge] if weights is _NONE else [ridge, weights]
            return ops.make_call("_solve_ridge", shape, design, target, name, *rest)
        penalties = [self._lower_penalty(block, unit) for block in others]
        options = [weights, _concatenate_arrays(penalties, "_stack_rows"), _NONE]
        if regression.linear_term:
            terms = self.lowering.lower_expressions(
                *(normalize_expression(Div(term, unit)) for term in regression.linear_term)
            )
            options[2] = _concatenate_arrays(terms, "_stack_rows")
        while options and options[-1] is _NONE:
            options.pop()
        return ops.make_call("_solve_least_squares", shape, design, target, name, *options)

    def _lower_weights(self, block: Block, unit: Expr, is_only_term: bool) -> Node:
        scale = normalize_expression(Div(block.scale, unit))
        match block.weights:
            case None if scale is ONE:
                return _NONE
            case Apply("exp", (exponent,)) if is_only_term and scale is ONE:
                return ops.make_call(
                    "_compute_shifted_exp", (exponent.shape.rows,), self._lower_node(exponent)
                )
        rows = block.target.shape._replace(columns=1)
        return self._lower_node(normalize_expression(Mul(scale, block.weights or make_ones(rows))))

    def _lower_penalty(self, block: Block, unit: Expr) -> Node:
        weights = self._lower_node(
            normalize_expression(Div(Mul(block.scale, block.weights or ONE), unit))
        )
        if block.target.is_scalar:
            parts = self.lowering.lower_expressions(*block.designs, block.target)
            parts = [ops.make_full((), part) if part.is_number else part for part in parts]
            node = ops.make_call("_weight_row", ("rows", "columns"), weights, *parts)
        else:
            node = ops.make_call(
                "_weight_rows", ("rows", "columns"), weights, *self._build_system(block)
            )
        self.lowering.notes[node] = Note("penalty")
        return node

    def _solve_by_entries(self, blocks: list[Block], name: Node) -> Node:
        """Each column of the unknown has its own weights, so it is a separate system."""
        design = _concatenate_arrays(
            [self._build_system(block)[0] for block in blocks], "_stack_rows"
        )
        targets = _concatenate_arrays(
            [self._lower_node(transpose_expression(each.target)) for each in blocks],
            "_stack_columns",
        )
        weights = [
            self._lower_node(transpose_expression(compute_entry_weights(block))) for block in blocks
        ]
        shape = (blocks[0].target.shape.columns, blocks[0].designs[0].shape.columns)
        shape = shape if len(blocks[0].designs) == 1 else (shape[0], "stacked")
        named = {
            "design": design,
            "targets": targets,
            "weights": _concatenate_arrays(weights, "_stack_columns"),
        }
        if len(blocks) > 1:
            self.lowering.notes |= {node: Note(label) for label, node in named.items()}
        return ops.make_transpose(
            ops.make_call("_solve_each_row", shape, design, targets, name, named["weights"])
        )

    def _unstack_solution(self, solution: Node, regression: Regression) -> dict[Symbol, Node]:
        pairs = list(zip(regression.unknowns, regression.is_transposed, strict=True))
        shapes = [
            unknown.shape.transposed if is_transposed else unknown.shape
            for unknown, is_transposed in pairs
        ]
        nodes = [solution]
        if len(pairs) > 1:
            self.lowering.notes[solution] = Note("stacked")
            lengths = (
                _NONE if shape.rows == 1 else ops.make_size_node(shape.rows) for shape in shapes
            )
            parts = ops.make_call("_split_parts", (), solution, *lengths)
            axes: list[Axes] = [tuple(axis for axis in shape if axis != 1) for shape in shapes]
            nodes = [ops.make_item(parts, index, each) for index, each in enumerate(axes)]
        return {
            unknown: ops.make_transpose(node) if is_transposed else node
            for (unknown, is_transposed), node in zip(pairs, nodes, strict=True)
        }


def _sort_blocks(blocks: tuple[Block, ...]) -> list[Block]:
    """Put the data block first: it is read incrementally, and the others become penalty rows."""
    return sorted(
        blocks,
        key=lambda block: (
            block.target.is_scalar,
            _has_constant_design(block),
            is_zero(block.target),
        ),
    )


def _is_filled_column(node: Node) -> bool:
    return node.op == "full" and node.ndim == 1 and not node.args[0].shape


def _is_ridge(block: Block) -> bool:
    is_unweighted = block.weights is None and block.metric is None
    is_identity = len(block.designs) == 1 and isinstance(block.designs[0], Identity)
    return is_unweighted and is_identity and is_zero(block.target)


def _has_constant_design(block: Block) -> bool:
    return all(isinstance(design, Identity) or is_zero(design) for design in block.designs)


def _concatenate_arrays(nodes: list[Node], helper: str) -> Node:
    if len(nodes) < 2:
        return nodes[0] if nodes else _NONE
    return ops.make_call(
        helper, ("rows", "columns")[: max(1, *(node.ndim for node in nodes))], *nodes
    )


def _describe_design(blocks: list[Block], by_entries: bool = False) -> str:
    main = blocks[0]
    designs = ", ".join(map(format_plain, main.designs))
    text = f"[{designs}]" if len(main.designs) > 1 else designs
    if main.weights is not None:
        weights = "that row's weights" if by_entries else format_plain(main.weights)
        text += f" weighted by {weights}"
    return text + (" with its penalty" if len(blocks) > 1 else "")

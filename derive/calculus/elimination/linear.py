"""Equations that are linear in their unknown: A Z B = C, entry by entry, or one for each row."""

from dataclasses import dataclass, replace

from derive.analysis.factor_chains import Factors, join_factors, split_scale, transpose_factors
from derive.analysis.linear_forms import LinearTerm, collect_linear_terms, to_linear_form
from derive.analysis.signs import Signs
from derive.calculus.elimination.means import format_estimate, simplify_estimate
from derive.calculus.elimination.stage import (
    EquationStep,
    NoOptimumError,
    UnsolvedError,
    make_equation,
)
from derive.derivation import Phrase, join_with_and
from derive.expr import (
    ONE,
    TWO,
    Add,
    Dimension,
    Div,
    Entry,
    Expr,
    Hadamard,
    Identity,
    Index,
    Mul,
    Number,
    Rows,
    Symbol,
    Transpose,
    is_zero,
    make_difference,
    make_fresh_name,
    make_product,
    make_sum,
)
from derive.expr.signs import POSITIVE
from derive.ops.linalg import Diag, make_matrix_power
from derive.simplify import (
    are_equivalent,
    estimate_cost,
    get_terms,
    negate_expression,
    normalize_expression,
    shorten_expression,
    to_term,
    transpose_expression,
)


@dataclass(frozen=True)
class LinearSolution:
    value: Expr
    lines: list[EquationStep]  # up to the last equation before the value
    pivots: list[Expr]  # what was inverted: the unknown's coefficient is definite if each is
    entrywise: bool = False  # whether the pivots divide entry by entry
    rule_name: str = ""  # overrides the default name of the last step

    @property
    def rule(self) -> str:
        return self.rule_name or ("divide" if self.entrywise else "multiply by the inverse")


def isolate_unknown(
    side: Expr, unknown: Symbol, signs: Signs, used_names: frozenset[str], cancel: bool = True
) -> LinearSolution:
    """Solve side = 0. Only positive factors are cancelled, so the pivots keep their sign."""
    linear_terms = collect_linear_terms(to_linear_form(side, [unknown]))
    unknown_terms = [linear_term for linear_term in linear_terms if linear_term.unknown]
    if not unknown_terms:
        raise NoOptimumError(unknown, " drops out of its own equation, so no single value is best")
    if any(linear_term.is_transposed for linear_term in unknown_terms):
        return _isolate_with_transpose(linear_terms, unknown)
    linear_terms, cancelled = (
        cancel_common_factors(linear_terms, signs) if cancel else (linear_terms, [])
    )
    linear_terms, divisor = _rescale_terms(linear_terms, signs)
    unknown_terms = [linear_term for linear_term in linear_terms if linear_term.unknown]
    known = make_sum(
        (linear_term.coefficient for linear_term in linear_terms if not linear_term.unknown),
        unknown.shape,
    )
    solved = _solve_linear_terms(
        unknown_terms, simplify_estimate(negate_expression(known)), unknown, used_names
    )
    cancelled += [] if divisor is ONE else [divisor]
    if not cancelled or not solved.lines:
        return solved
    first = replace(solved.lines[0], reason=Phrase("cancel ", join_with_and(cancelled)))
    return replace(solved, lines=[first, *solved.lines[1:]])


_ITERATIVE_REMEDY = "scipy.sparse.linalg.cg on the generated hvp"
_COLLECT = "expand and collect"


def _isolate_with_transpose(linear_terms: list[LinearTerm], unknown: Symbol) -> LinearSolution:
    """Solve aZ + bZᵀ = C. Its eigenvalues are a + b on symmetric Z and a − b on skew Z.

    Transposing the equation instead would hide the second.
    """
    unknown_terms = [linear_term for linear_term in linear_terms if linear_term.unknown]
    remedy = f"a penalty such as lambda*norm({unknown.name})^2"
    if unknown.shape == unknown.shape.transposed:
        remedy += ", or the declaration `symmetric` if it is true"
    if all(linear_term.is_transposed for linear_term in unknown_terms):
        # For Z = uvᵀ, ⟨Z, LZᵀR⟩ = (uᵀLv)(uᵀRv), which is zero for some nonzero u and v.
        raise NoOptimumError(
            "it contains only the transpose of ",
            unknown,
            ", so a stationary point is a saddle, or is not isolated",
            remedy=remedy,
        )
    factors = (
        factor for linear_term in unknown_terms for factor in linear_term.left + linear_term.right
    )
    if any(linear_term.mask for linear_term in unknown_terms) or not all(
        isinstance(f, Identity) for f in factors
    ):
        raise UnsolvedError(
            "it contains both ", unknown, " and its transpose", remedy=_ITERATIVE_REMEDY
        )
    a, b = (
        normalize_expression(
            make_sum(p.scale for p in unknown_terms if p.is_transposed == transposed)
        )
        for transposed in (False, True)
    )
    known = negate_expression(
        make_sum((p.coefficient for p in linear_terms if not p.unknown), unknown.shape)
    )
    pivots = [normalize_expression(Add(a, b)), normalize_expression(make_difference(a, b))]
    if any(map(is_zero, pivots)):
        part = "symmetric" if is_zero(pivots[0]) else "skew-symmetric"
        cause = f"the {part} part of ", unknown, " drops out, so no single value is best"
        raise NoOptimumError(*cause, remedy=remedy)
    parts = Add(known, Transpose(known)), make_difference(known, Transpose(known))
    value = make_sum(Div(part, Mul(TWO, pivot)) for part, pivot in zip(parts, pivots, strict=True))
    line = EquationStep(
        _COLLECT,
        make_equation(
            normalize_expression(Add(Mul(a, unknown), Mul(b, Transpose(unknown)))), known
        ),
    )
    rule = "solve for the symmetric and the skew-symmetric part"
    return LinearSolution(simplify_estimate(value), [line], pivots, entrywise=True, rule_name=rule)


def cancel_common_factors(
    linear_terms: list[LinearTerm], signs: Signs
) -> tuple[list[LinearTerm], list[Expr]]:
    """Cancel a definite matrix that multiplies every term from one side."""
    cancelled = []
    for _ in range(2):
        lefts = [linear_term.left for linear_term in linear_terms]
        if all(lefts) and all(are_equivalent(left[0], lefts[0][0]) for left in lefts):
            common = lefts[0][0]
            if common.shape.is_matrix and _is_definite(common, signs):
                cancelled.append(common)
                linear_terms = [_drop_first_factor(linear_term) for linear_term in linear_terms]
        if any(
            linear_term.unknown and not linear_term.unknown.shape.is_matrix
            for linear_term in linear_terms
        ):
            break
        linear_terms = [linear_term.transpose_term() for linear_term in linear_terms]
    return linear_terms, cancelled


def _is_definite(matrix: Expr, signs: Signs) -> bool:
    return (
        matrix.shape.rows == matrix.shape.columns and signs.get_eigenvalue_sign(matrix) == POSITIVE
    )


def _drop_first_factor(linear_term: LinearTerm) -> LinearTerm:
    rest = linear_term.left[1:]
    if not rest and linear_term.unknown is None:
        rest = (Identity(linear_term.left[0].shape.rows),)
    return replace(linear_term, left=rest)


def _rescale_terms(linear_terms: list[LinearTerm], signs: Signs) -> tuple[list[LinearTerm], Expr]:
    """Divide `linear_terms` by the positive scale that minimises their cost, and return both."""
    longest = sorted(
        linear_terms, key=lambda linear_term: -len(linear_term.left + linear_term.right)
    )
    divisors = [p.scale for p in longest if p.unknown and signs.get_entry_sign(p.scale) == POSITIVE]
    divisors += [ONE, Number(abs(to_term(linear_terms[0].scale).coefficient))]

    def divide_terms(divisor: Expr) -> list[LinearTerm]:
        return [linear_term.scale_by(Div(ONE, divisor)) for linear_term in linear_terms]

    def compute_length(divisor: Expr) -> int:
        return sum(estimate_cost(linear_term.coefficient) for linear_term in divide_terms(divisor))

    divisor = min(divisors[:8], key=compute_length)
    return divide_terms(divisor), divisor


def _solve_linear_terms(
    unknown_terms: list[LinearTerm], known: Expr, unknown: Symbol, used_names: frozenset[str]
) -> LinearSolution:
    if (weights := _find_entrywise_weights(unknown_terms)) is not None:
        scaled = normalize_expression(Hadamard(weights, unknown))
        lines = [] if scaled is unknown else [EquationStep(_COLLECT, make_equation(scaled, known))]
        return LinearSolution(
            simplify_estimate(Div(known, weights)), lines, [weights], entrywise=True
        )
    if not any(linear_term.mask for linear_term in unknown_terms) and (
        sides := _find_side_factors(unknown_terms, unknown)
    ):
        left, right = ([side] if not isinstance(side, Identity) else [] for side in sides)
        line = EquationStep(_COLLECT, make_equation(Mul(*left, unknown, *right), known))
        before, after = ([make_matrix_power(each, -1) for each in side] for side in (left, right))
        value = format_estimate(normalize_expression(Mul(*before, known, *after)))
        return LinearSolution(value, [line], left + right)
    index_name = make_fresh_name(used_names, "i", "j", "l")
    if not unknown.is_symmetric:
        if solved := _solve_by_rows(
            unknown_terms, known, unknown, Index(index_name, unknown.shape.rows)
        ):
            return solved
        transposed = [
            replace(linear_term.transpose_term(), is_transposed=False)
            for linear_term in unknown_terms
        ]
        index = Index(index_name, unknown.shape.columns)
        if solved := _solve_by_rows(
            transposed, transpose_expression(known), Transpose(unknown), index
        ):
            return replace(solved, value=Transpose(solved.value))
    sylvester = not any(
        linear_term.mask or (linear_term.left and linear_term.right)
        for linear_term in unknown_terms
    )
    raise UnsolvedError(
        "it is linear, but it couples the rows and the columns of ",
        unknown,
        ", so no product of inverses solves it",
        remedy=f"scipy.linalg.solve_sylvester, or {_ITERATIVE_REMEDY}"
        if sylvester
        else _ITERATIVE_REMEDY,
    )


def _find_entrywise_weights(unknown_terms: list[LinearTerm]) -> Expr | None:
    """Return w if the terms sum to w .* unknown."""
    weights = []
    for linear_term in unknown_terms:
        if linear_term.commutes:
            weights.append(linear_term.coefficient)
        elif linear_term.mask:
            if (
                linear_term.left
                or linear_term.right
                or linear_term.mask.left
                or linear_term.mask.right
            ):
                return None
            weights.append(Mul(linear_term.scale, linear_term.mask.weights))
        else:
            assert linear_term.unknown
            (scale, chain), (other, rest) = (
                split_scale(linear_term.coefficient),
                split_scale(make_product(linear_term.right)),
            )
            match tuple(factor for factor in chain + rest if not isinstance(factor, Identity)):
                case ():
                    weights.append(Mul(scale, other))
                case (Diag(vector),) if linear_term.unknown.shape.is_column:
                    weights.append(Mul(scale, other, vector))
                case _:
                    return None
    return shorten_expression(make_sum(weights))


def _find_side_factors(
    unknown_terms: list[LinearTerm], unknown: Symbol
) -> tuple[Expr, Expr] | None:
    """Return A and B if the terms sum to A · unknown · B."""
    rows, columns = unknown.shape
    lefts = [_build_matrix(linear_term.left, rows) for linear_term in unknown_terms]
    rights = [_build_matrix(linear_term.right, columns) for linear_term in unknown_terms]

    def apply_weights(matrices: list[Expr]) -> Expr:
        return normalize_expression(
            make_sum(Mul(p.scale, m) for p, m in zip(unknown_terms, matrices, strict=True))
        )

    if len(unknown_terms) == 1 and not unknown_terms[0].left:
        return lefts[0], apply_weights(rights)
    if all(are_equivalent(right, rights[0]) for right in rights):
        return _factor_coefficient(apply_weights(lefts)), rights[0] if columns != 1 else Identity(1)
    if all(are_equivalent(left, lefts[0]) for left in lefts):
        return lefts[0], _factor_coefficient(apply_weights(rights))
    return None


def _factor_coefficient(matrix: Expr) -> Expr:
    """Factor `matrix` only if that reduces its cost by a fifth, so XᵀX + XᵀWX stays a sum."""
    short = simplify_estimate(matrix)
    return short if 5 * estimate_cost(short) <= 4 * estimate_cost(matrix) else matrix


def _build_matrix(chain: Factors, size: Dimension) -> Expr:
    return join_factors(Identity(size), *chain)


def _solve_by_rows(
    unknown_terms: list[LinearTerm], known: Expr, unknown: Expr, index: Index
) -> LinearSolution | None:
    """Solve one system for each row, if no term couples the rows."""
    matrices = []
    for linear_term in unknown_terms:
        inner = linear_term.mask.left if linear_term.mask else ()
        if not all(isinstance(factor, Diag) for factor in linear_term.left + inner):
            return None
        scales = [Entry(factor.args[0], index) for factor in linear_term.left + inner]
        chain = transpose_factors(linear_term.right)
        if linear_term.mask:
            chain += (
                Diag(Entry(linear_term.mask.weights, index)),
                *transpose_factors(linear_term.mask.right),
            )
        matrices.append(
            Mul(linear_term.scale, *scales, _build_matrix(chain, unknown.shape.columns))
        )
    matrix, row = normalize_expression(make_sum(matrices)), _extract_row(known, index)
    line = EquationStep(
        "one equation for each row", make_equation(Mul(matrix, Entry(unknown, index)), row)
    )
    return LinearSolution(
        Rows(index, normalize_expression(Mul(make_matrix_power(matrix, -1), row))), [line], [matrix]
    )


def _extract_row(matrix: Expr, index: Index) -> Expr:
    """Return row `index` of `matrix`, with the subscript moved onto the first factors."""
    rows = []
    for term in get_terms(matrix):
        first, *rest = term.chain
        if isinstance(first, Hadamard):
            row: Expr = Hadamard(*(Entry(factor, index) for factor in first.args))
        else:
            row = Entry(first, index)
        rows.append(Mul(term.scale, Mul(*transpose_factors(tuple(rest)), row, ONE)))
    return normalize_expression(make_sum(rows, Entry(matrix, index).shape))

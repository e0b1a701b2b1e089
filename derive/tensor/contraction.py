"""Converts labelled scalars to matrices by eliminating one summed label at a time."""

from collections.abc import Sequence

from derive.analysis.facts import is_positive
from derive.expr import (
    TWO,
    Add,
    Apply,
    Div,
    Entry,
    Expr,
    Index,
    IndexSum,
    Mul,
    Number,
    Ones,
    Power,
    Rows,
    Transpose,
    make_entrywise_product,
    make_product,
    make_size,
    make_sum,
    make_symbol,
    memoize,
)
from derive.ops import Operation
from derive.ops.linalg import Diag, Diagonal, Trace
from derive.ops.reductions import Norm, Norm1, Sum
from derive.ops.special import LogSumExp, Softmax
from derive.simplify import (
    estimate_cost,
    negate_expression,
    normalize_expression,
    transpose_expression,
)
from derive.tensor.distances import make_squared_distances, restore_differences
from derive.tensor.index_form import Label, expand_to_index_form, sum_over_labels
from derive.tensor.labels import (
    ENTRYWISE,
    Labeller,
    NoMatrixFormError,
    get_label_order,
)
from derive.tensor.products import (
    collect_labels,
    contract_deltas,
    get_scalar_factors,
    is_atom,
    is_integer_exponent,
    is_irreducible_product,
    is_reciprocal,
    is_wide_sum,
    merge_equal_factors,
    orient_labels,
    partition_by_label,
    partition_factors,
)

MAX_EXPANSIONS = 40  # beyond this, the index sum is the shorter form


def contract_to_matrix(binder: Expr) -> Expr:
    """Return the matrix form of an index sum, or of `rows`, that has no free index."""
    labeller = Labeller()
    row, column = map(labeller.allocate_label, binder.shape)
    return normalize_expression(
        _Builder(labeller).build_array(labeller.get_entry(binder, row, column), row, column)
    )


@memoize
def expand_to_matrix_form(operation: Operation) -> Expr | None:
    """Return the matrix form that follows from the index form of `operation`, if there is one."""
    operand = make_symbol("operand", *operation.arg.shape)
    definition = expand_to_index_form(operation.with_args(operand))
    try:
        return definition and contract_to_matrix(definition).replace({operand: operation.arg})
    except NoMatrixFormError:
        return None


class _Builder:
    def __init__(self, labeller: Labeller) -> None:
        self._labeller = labeller
        self._built: dict[tuple[Expr, Label, Label], Expr] = {}
        self._expansions = 0

    def build_array(self, entry: Expr, row: Label, column: Label) -> Expr:
        """Return the array that has `entry` at (row, column)."""
        key = (entry, row, column)
        if key not in self._built:
            self._built[key] = self._contract_product(get_scalar_factors(entry), [], row, column)
        return self._built[key]

    def _contract_product(
        self, factors: list[Expr], summed: list[Index], row: Label, column: Label
    ) -> Expr:
        """Return the array of the product of `factors`, summed over the labels `summed`."""
        factors, summed = contract_deltas(factors, summed)
        if wide := [
            factor for factor in merge_equal_factors(factors) if len(factor.free_indices) > 2
        ]:
            return self._split_wide_factor(wide, factors, summed, row, column)
        inside, outside = partition_by_label(factors, summed)
        if not summed:
            return self._build_entrywise(factors, row, column)
        if unused := [label for label in summed if label not in collect_labels(inside)]:
            counts = [make_size(label.size) for label in unused]
            used = [label for label in summed if label not in unused]
            return self._contract_product([*counts, *factors], used, row, column)
        if outside or collect_labels(inside) - set(summed) != {row, column} - {None}:
            return self._build_entrywise(
                [*outside, sum_over_labels(make_product(inside), *summed)], row, column
            )
        if len(inside) == 1 and isinstance(inside[0], Add | IndexSum):
            return self._expand_factor(inside[0], factors, summed, row, column)
        for factor in inside:
            if is_irreducible_product(factor, inside, summed):
                return self._expand_factor(factor, factors, summed, row, column)
        if len(summed) == 1:
            return self._contract_label(inside, summed[0], row, column)
        if len(summed) == 2 and all(factor.free_indices == set(summed) for factor in inside):
            return self._contract_both_labels(inside, *sorted(summed, key=get_label_order))
        return self._contract_product(*self._eliminate_label(inside, summed), row, column)

    def _split_wide_factor(
        self, wide: list[Expr], factors: list[Expr], summed: list[Index], row: Label, column: Label
    ) -> Expr:
        """Decompose a factor that has three labels.

        Expanding a product of differences causes cancellation, so only squared distances are
        expanded; code generation restores their differences.
        """
        match [factor for factor in wide if any(map(is_wide_sum, factor.walk()))]:
            case [Power(Add(parts) as difference, exponent) as square] if exponent is TWO:
                rest = [each for each in factors if each not in (square, difference)]
                for along in (set(summed) & collect_labels([square])) - collect_labels(rest):
                    if distances := self._build_distances(parts, along):
                        others = [label for label in summed if label is not along]
                        return self._contract_product([*rest, distances], others, row, column)
            case [] | [Add() | IndexSum()]:
                first = next(factor for factor in factors if len(factor.free_indices) > 2)
                return self._expand_factor(first, factors, summed, row, column)
        raise NoMatrixFormError

    def _build_distances(self, parts: Sequence[Expr], along: Index) -> Expr | None:
        """Return the squared sum of `parts`, summed over `along`, if it is a distance."""
        labels = sorted(collect_labels(parts) - {along}, key=get_label_order)
        second, first = partition_by_label(list(parts), labels[1:])
        if len(labels) != 2 or labels[0] in collect_labels(second):
            return None
        left = normalize_expression(self.build_array(make_sum(first), labels[0], along))
        right = negate_expression(self.build_array(make_sum(second), labels[1], along))
        distances = make_squared_distances(left, right)
        return None if restore_differences(distances) is distances else Entry(distances, *labels)

    def _eliminate_label(
        self, factors: list[Expr], summed: list[Index]
    ) -> tuple[list[Expr], list[Index]]:
        """Sum over the label that leaves the fewest axes; the innermost breaks a tie."""
        widths = {
            label: len(collect_labels(partition_by_label(factors, [label])[0])) - 1
            for label in summed
        }
        if min(widths.values()) > 2:
            raise NoMatrixFormError
        options = []
        for label in sorted(summed, key=get_label_order, reverse=True):
            if widths[label] == min(widths.values()):
                dependent, rest = partition_by_label(factors, [label])
                left = sorted(collect_labels(dependent) - {label}, key=get_label_order)
                contracted = self._contract_product(dependent, [label], *[*left, None, None][:2])
                rest.insert(
                    factors.index(dependent[0]), Entry(contracted, *left) if left else contracted
                )
                options.append((rest, [other for other in summed if other is not label]))
        # A repeated factor gives a square, as in ‖Xᵀa‖².
        return max(options, key=lambda option: len(option[0]) - len(set(option[0])))

    def _expand_factor(
        self, factor: Expr, factors: list[Expr], summed: list[Index], row: Label, column: Label
    ) -> Expr:
        """Expand `factor`, so that its parts have fewer labels."""
        position = factors.index(factor)

        def replace_factor(parts: list[Expr], *more: Index) -> Expr:
            others = [*factors[:position], *parts, *factors[position + 1 :]]
            return self._contract_product(others, [*summed, *more], row, column)

        match factor:
            case IndexSum(index, body):
                label = self._labeller.allocate_label(index.size)
                assert label
                return replace_factor(get_scalar_factors(body.replace({index: label})), label)
            case Add(terms):
                self._expansions += len(factor.free_indices) > 2
                if self._expansions <= MAX_EXPANSIONS:
                    return Add(*(replace_factor(get_scalar_factors(term)) for term in terms))
            case Power(base, Number(exponent)) if exponent in (2, 3, 4):
                return replace_factor(get_scalar_factors(base) * int(exponent))
        raise NoMatrixFormError

    def _build_entrywise(self, factors: list[Expr], row: Label, column: Label) -> Expr:
        """Return a product with no summed label. Vectors scale a matrix's rows and columns."""
        scalars, labelled = partition_factors(factors, lambda factor: not factor.free_indices)
        scale = [self._build_hadamard(scalars, None, None)] if scalars else []
        if not (row and column):
            label = row or column
            vector = [self._build_vector(labelled, label)] if label else []
            return make_product([*scale, *(map(Transpose, vector) if column else vector)])
        left, right, both = (
            [factor for factor in labelled if factor.free_indices == labels]
            for labels in ({row}, {column}, {row, column})
        )
        if not both:
            return Mul(
                *scale, self._build_vector(left, row), Transpose(self._build_vector(right, column))
            )
        before = [Diag(self._build_vector(left, row))] if left else []
        after = [Diag(self._build_vector(right, column))] if right else []
        return make_product([*scale, *before, self._build_hadamard(both, row, column), *after])

    def _build_vector(self, factors: list[Expr], label: Index) -> Expr:
        return self._build_hadamard(factors, label, None) if factors else Ones(label.size)

    def _build_hadamard(self, factors: list[Expr], row: Label, column: Label) -> Expr:
        """Return the entrywise product of `factors`, which each contain all the labels."""
        reciprocals, multiplied = partition_factors(merge_equal_factors(factors), is_reciprocal)
        numerator = make_entrywise_product(
            self._build_factor(each, row, column) for each in multiplied
        )
        if not reciprocals:
            return numerator
        bases = (each.args[0] for each in reciprocals)
        return Div(
            numerator,
            make_entrywise_product(self._build_nonnegative_operand(b, row, column) for b in bases),
        )

    def _build_factor(self, factor: Expr, row: Label, column: Label) -> Expr:
        match factor:
            case Apply("log", (IndexSum(index, Apply("exp", (exponent,))),)):
                return self._build_factor(LogSumExp(Rows(index, exponent)), row, column)
            case LogSumExp(Rows(along, body)) if not column:
                return LogSumExp(self.build_array(body, *orient_labels(row, along)))
            case Entry(Softmax(Rows(along, body)), (position,)) if along.name.isdigit():
                return self._build_softmax(body, along, position, row, column)
            case Entry(base, indices) if is_atom(factor):
                if len(indices) == 2 and indices[0] is indices[1]:
                    return Diagonal(base)
                return base if indices[0] is row else transpose_expression(base)
            case _ if is_atom(factor):
                return factor
            case IndexSum(index, body):
                return self._contract_product(get_scalar_factors(body), [index], row, column)
            case Apply("sqrt", (arg,)):
                return _make_sqrt(self._build_nonnegative_operand(arg, row, column))
            case Apply("log", (arg,)):
                return Apply("log", self._build_nonnegative_operand(arg, row, column))
            case Power(base, exponent) if not is_integer_exponent(exponent):
                return Power(
                    *(self._build_nonnegative_operand(arg, row, column) for arg in (base, exponent))
                )
            case _ if isinstance(factor, ENTRYWISE):
                return factor.with_args(
                    *(self._build_operand(arg, row, column) for arg in factor.args)
                )
        raise NoMatrixFormError

    def _build_operand(self, entry: Expr, row: Label, column: Label) -> Expr:
        """Return an operand of an entrywise operation; a scalar is not broadcast."""
        return (
            self.build_array(entry, row, column)
            if entry.free_indices
            else self.build_array(entry, None, None)
        )

    def _build_nonnegative_operand(self, entry: Expr, row: Label, column: Label) -> Expr:
        """Return an operand that must not round below zero, as an expanded distance can."""
        if not is_positive(entry) and any(is_wide_sum(node) for node in entry.walk()):
            raise NoMatrixFormError
        return self._build_operand(entry, row, column)

    def _build_softmax(
        self, body: Expr, along: Index, position: Index, row: Label, column: Label
    ) -> Expr:
        if position in body.free_indices:
            if column:
                raise NoMatrixFormError
            return Diagonal(Softmax(self.build_array(body, position, along)))
        other = row if position is column else column
        probabilities = Softmax(self.build_array(body, *orient_labels(other, along)))
        return Transpose(probabilities) if other and other is column else probabilities

    def _contract_label(self, factors: list[Expr], label: Index, row: Label, column: Label) -> Expr:
        """Sum over `label`, which every factor contains: a matrix product or a reduction."""
        weights, others = partition_factors(factors, lambda factor: factor.free_indices == {label})
        if not others:
            return self._build_dot(weights, label)
        if row and column:
            left, right = partition_by_label(others, [row])
            middle = [Diag(self._build_vector(weights, label))] if weights else []
            first, last = (
                self._build_hadamard(left, row, label),
                self._build_hadamard(right, label, column),
            )
            return Mul(first, *middle, last)
        matrix = self._build_hadamard(others, row or column, label)
        vector = Mul(matrix, self._build_vector(weights, label))
        return Transpose(vector) if column else vector

    def _build_dot(self, factors: list[Expr], label: Index) -> Expr:
        factors = merge_equal_factors(factors)
        if len(factors) != 2 or any(isinstance(factor, Power) for factor in factors):
            return _make_array_sum(self._build_hadamard(factors, label, None))
        left, right = sorted(
            (self._build_factor(each, label, None) for each in factors), key=estimate_cost
        )
        pairs = (
            normalize_expression(Mul(Transpose(a), b)) for a, b in [(left, right), (right, left)]
        )
        return min(pairs, key=estimate_cost)

    def _contract_both_labels(self, factors: list[Expr], outer: Index, inner: Index) -> Expr:
        """Return the sum of all entries of the entrywise product of `factors`."""
        factors = merge_equal_factors(factors)
        if len(factors) == 2 and not any(isinstance(factor, Power) for factor in factors):
            left, right = (
                normalize_expression(self._build_factor(factor, outer, inner)) for factor in factors
            )
            if any(isinstance(matrix, Mul | Transpose) for matrix in (left, right)):
                return _make_trace(left, right)
        orders = [(outer, inner), (inner, outer)]
        return min(
            (
                normalize_expression(_make_array_sum(self._build_hadamard(factors, *order)))
                for order in orders
            ),
            key=estimate_cost,
        )


def _make_trace(left: Expr, right: Expr) -> Expr:
    """Return sum(left.*right) as the trace of the smallest product."""
    for first, second in [(left, right), (right, left)]:
        trace = normalize_expression(Trace(Mul(first, Transpose(second))))
        if not any(isinstance(node, Transpose) for node in trace.walk()):
            return trace
    short, long = sorted([left, right], key=estimate_cost)
    return normalize_expression(Trace(Mul(Transpose(short), long)))


def _make_array_sum(array: Expr) -> Expr:
    match array:
        case Power(base, exponent) if exponent is TWO:
            return Power(Norm(base), TWO)
        case Apply("abs", (arg,)):
            return Norm1(arg)
        case Diagonal(matrix):
            return Trace(matrix)
    return Sum(array)


def _make_sqrt(array: Expr) -> Expr:
    match array:
        case Power(Norm() as norm, exponent) if exponent is TWO:
            return norm
    return Apply("sqrt", array)

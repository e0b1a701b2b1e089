"""Constructs nodes: infers unknown sizes first, and reports a shape mismatch with a hint."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn

from derive.expr import (
    SCALAR,
    Add,
    Apply,
    DeriveError,
    Div,
    Entry,
    Expr,
    Hadamard,
    Index,
    Mul,
    Power,
    Relation,
    Shape,
    ShapeError,
)
from derive.expr.shapes import get_entrywise_shape, get_product_shape
from derive.ops.linalg import SquareOperation
from derive.parsing.broadcasting import broadcast_operands
from derive.parsing.environment import Environment
from derive.parsing.limits import check_complexity, check_numbers
from derive.parsing.size_inference import is_unknown
from derive.parsing.source_location import SourceLocation
from derive.printing import format_plain

_ENTRYWISE = (Add, Hadamard, Div, Power, Apply, Relation)


class NodeFactory:
    def __init__(self, environment: Environment, internal: bool) -> None:
        self.environment, self.sizes = environment, environment.sizes
        self.internal = internal

    def make_node(
        self, kind: type[Expr], locations: SourceLocation | Sequence[SourceLocation], *fields: Any
    ) -> Expr:
        """`locations` are those of the operators between the operands, or that of the node."""
        locations = [locations] if isinstance(locations, SourceLocation) else locations
        operands = [field for field in fields if isinstance(field, Expr)]
        data = fields[: len(fields) - len(operands)]
        broadcasts = kind in (Add, Hadamard, Div) or (kind is Apply and data == ("where",))
        if broadcasts and not self.internal:
            operands = broadcast_operands(self.environment, operands, locations[0])
        self._infer_sizes(kind, operands)
        try:
            node = kind(*data, *map(self.sizes.resolve_expression, operands))
        except ShapeError:
            self._record_conflict(operands)
            self._raise_shape_error(kind, locations, data, operands)
        return self.check_limits(node, locations[0])

    def check_limits(self, node: Expr, location: SourceLocation) -> Expr:
        """Return `node`, or raise DeriveError if it exceeds a limit on user input."""
        if not self.internal:
            check_numbers(node, location)
        if self.environment.allows_undeclared:
            check_complexity(node, location)
        return node

    def _infer_sizes(self, kind: type[Expr], operands: list[Expr]) -> None:
        shapes = [operand.shape for operand in operands if not operand.is_scalar]
        if issubclass(kind, _ENTRYWISE):
            for shape in shapes[1:]:
                self.sizes.unify_shapes(shapes[0], shape)
        elif kind is Mul:
            accumulated_shape = SCALAR
            for shape in shapes:
                self.sizes.unify_sizes(accumulated_shape.columns, shape.rows)
                accumulated_shape = (
                    shape
                    if accumulated_shape.is_scalar
                    else Shape(accumulated_shape.rows, shape.columns)
                )
        elif issubclass(kind, SquareOperation):
            self.sizes.unify_sizes(*operands[0].shape)
        elif kind is Entry:
            for axis, index in zip(operands[0].shape, operands[1:], strict=False):
                assert isinstance(index, Index)
                self.sizes.unify_sizes(index.size, axis)

    def raise_error(
        self,
        location: SourceLocation,
        cause: str,
        hint: str,
        *operands: Expr,
        kind: type[DeriveError] = ShapeError,
    ) -> NoReturn:
        """`cause` and `hint` may contain {0}, {1} for `operands`, and {s0}, {s1} for shapes."""
        if kind is ShapeError:
            self._record_conflict(operands)
        resolved = self._resolve_operands(operands)
        names = [_format_excerpt(operand) for operand in resolved]
        shapes = {f"s{position}": operand.shape for position, operand in enumerate(resolved)}
        cause, hint = (text.format(*names, **shapes) for text in (cause, hint))
        hint = "\n".join(filter(None, [hint, self.environment.describe_inferred_names(operands)]))
        raise location.make_error(cause, hint, kind) from None

    def _record_conflict(self, operands: Sequence[Expr]) -> None:
        """Record the suspects. During a search, raise at once: no message is needed."""
        choices = self.environment.choices
        if choices.conflict is None:
            choices.conflict = choices.find_suspects(operands)
        if choices.is_search:
            raise ShapeError

    def _resolve_operands(self, operands: Sequence[Expr]) -> list[Expr]:
        """Return `operands` with every unknown size named, for an error message."""
        self.environment.name_sizes()
        for size, *_ in self.environment.unsized:
            if is_unknown(self.sizes[size]):
                self.sizes.unify_sizes(size, "some size")
        return [self.sizes.resolve_expression(operand) for operand in operands]

    def _raise_shape_error(
        self, kind: type[Expr], locations: Sequence[SourceLocation], data: Any, operands: list[Expr]
    ) -> NoReturn:
        operands = self._resolve_operands(operands)
        if kind is Mul or (issubclass(kind, _ENTRYWISE) and len(operands) > 1):
            self._raise_operand_mismatch(kind, locations, operands)
        if kind is Entry:
            index_ranges = " and ".join(
                f"{i.name} over {i.size}" for i in operands if isinstance(i, Index)
            )
            hint = "An index runs over one size; X[i] is a row, and X'[j] is a column."
            if len(operands) - 1 > sum(axis != 1 for axis in operands[0].shape):
                self.raise_error(
                    locations[0], "{0} is {s0}, which has too few axes for this", "", operands[0]
                )
            self.raise_error(
                locations[0], f"{{0}} is {{s0}}, but here runs {index_ranges}", hint, operands[0]
            )
        name = getattr(kind, "spelling", kind.__name__)
        requirement = (
            "a square matrix"
            if issubclass(kind, SquareOperation)
            else "a scalar or a column vector"
        )
        hint = "Check the declarations and the transposes."
        self.raise_error(
            locations[0], f"{name} needs {requirement}, but {{0}} is {{s0}}", hint, operands[-1]
        )

    def _raise_operand_mismatch(
        self, kind: type[Expr], locations: Sequence[SourceLocation], operands: list[Expr]
    ) -> NoReturn:
        combine: Callable[..., Shape] = (
            get_product_shape if kind is Mul else partial(get_entrywise_shape, "")
        )
        accumulated_shape, position = operands[0].shape, 0
        try:
            for position in range(1, len(operands)):
                accumulated_shape = combine(accumulated_shape, operands[position].shape)
        except ShapeError:
            pass
        right = operands[position]
        prefix_type = kind if kind in (Add, Mul) else Hadamard
        left = (
            self.make_node(prefix_type, locations, *operands[:position])
            if position > 1
            else operands[0]
        )
        location = locations[min(position, len(locations)) - 1]
        if kind is Mul:
            cause = "Cannot multiply {0}, {s0}, by {1}, {s1}"
            self.raise_error(
                location, cause, _suggest_product_fix(left.shape, right.shape), left, right
            )
        verb = "add" if kind is Add else "compare" if kind is Relation else "pair the entries of"
        cause = f"Cannot {verb} {{0}}, {{s0}}, and {{1}}, {{s1}}"
        self.raise_error(
            location, cause, _suggest_entrywise_fix(left.shape, right.shape), left, right
        )


def _format_excerpt(expr: Expr) -> str:
    text = format_plain(expr).removeprefix("-")
    return f"`{text}`" if len(text) <= 40 else f"`{text[:37]}...`"


def _suggest_product_fix(left: Shape, right: Shape) -> str:
    suggestions = []
    if left == right:
        suggestions.append("use .* for the entrywise product")
    if left.rows == right.rows != 1:
        suggestions.append("transpose the left side with '")
    elif left.columns == right.columns != 1:
        suggestions.append("transpose the right side with '")
    if not suggestions:
        return "The left side needs as many columns as the right has rows; check the order."
    return f"To fix it, {', or '.join(suggestions)}."


def _suggest_entrywise_fix(left: Shape, right: Shape) -> str:
    if left == right.transposed:
        return "Transpose one of them with '."
    if left.is_matrix != right.is_matrix:
        return "A vector broadcasts only in +, -, .* and ./, along an axis that has its size."
    return "Their shapes must be equal, and sizes with different names are different sizes."

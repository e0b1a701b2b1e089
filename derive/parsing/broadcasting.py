"""Repeats a vector along the axis of a matrix that has its size."""

from derive.expr import Dimension, Expr, Hadamard, Mul, Neg, Ones, Symbol, Transpose
from derive.expr.errors import Rewrite
from derive.parsing.environment import Environment
from derive.parsing.shape_choices import BinaryChoice
from derive.parsing.source_location import SourceLocation
from derive.printing import format_plain
from derive.printing.names import split_name

_OTHER_AXIS_COST = 3
_UNLIKELY_VECTOR_COST = 50


def broadcast_operands(
    environment: Environment, operands: list[Expr], location: SourceLocation
) -> list[Expr]:
    """Return `operands` with each vector repeated to the shape of the first matrix among them."""
    matrix = next((operand for operand in operands if operand.shape.is_matrix), None)
    if matrix is None:
        return operands
    for operand in operands:
        if operand.shape.is_matrix:
            environment.sizes.unify_shapes(matrix.shape, operand.shape)
    return [
        operand
        if operand.is_scalar or operand.shape.is_matrix
        else _repeat_vector(environment, operand, matrix, location)
        for operand in operands
    ]


def _repeat_vector(
    environment: Environment, vector: Expr, matrix: Expr, location: SourceLocation
) -> Expr:
    if isinstance(vector, Neg):
        return Neg(_repeat_vector(environment, vector.arg, matrix, location))
    sizes, shape = environment.sizes, environment.sizes.resolve_shape(matrix)
    size = sizes[vector.shape.columns if vector.shape.is_row else vector.shape.rows]
    axes = [1] if vector.shape.is_row else [0, 1]
    axes = [axis for axis in axes if shape[axis] == size] or [
        axis for axis in axes if sizes.can_unify(shape[axis], size)
    ]
    if not axes:
        return vector
    axis = axes[0] if len(axes) == 1 else _choose_axis(environment, vector, matrix, location)
    sizes.unify_sizes(shape[axis], size)
    environment.choices.extends_conventions = True
    # A prediction X*w, a row x_i or a target y beside a matrix suggests that some rank is wrong.
    is_prediction = isinstance(vector, Mul | Hadamard) and len(vector.symbols) > 1
    is_data = isinstance(vector, Symbol) and vector.name in ("x", "y", "t", "s")
    if is_prediction or is_data or vector.free_indices or matrix.free_indices:
        environment.choices.add_penalty(_UNLIKELY_VECTOR_COST, vector, matrix)
    vector = sizes.resolve_expression(vector)
    if axis == 0:
        return Mul(vector, Transpose(Ones(sizes[shape.columns])))
    return Mul(Ones(sizes[shape.rows]), vector if vector.shape.is_row else Transpose(vector))


def _choose_axis(
    environment: Environment, vector: Expr, matrix: Expr, location: SourceLocation
) -> int:
    """Return the axis of `matrix` that has the size of `vector`, where either could."""
    sizes = environment.sizes
    shape = sizes.resolve_shape(matrix)
    kept_columns = set(map(sizes.resolve_expression, environment.kept_columns))
    if kept_columns and not kept_columns.isdisjoint(sizes.resolve_expression(vector).walk()):
        return 0
    if shape.rows == shape.columns:
        environment.name_sizes()
        raise _make_axis_error(sizes.resolve_expression(vector), sizes[shape.rows], location)
    # A bias has the size of an axis of the weights, in X*W + b and in W*X + b.
    weight_sizes = {
        sizes[size]
        for each in matrix.symbols
        if isinstance(each, Symbol)
        and each.shape.is_matrix
        and (each.name in environment.variables or split_name(each.name)[0] == "W")
        and each.name != "X"
        for size in each.axes
    }
    preferred_axis = 0 if shape.rows in weight_sizes and shape.columns not in weight_sizes else 1
    meanings = Rewrite("the vector is repeated in each column"), Rewrite("it is in each row")
    rewrites = meanings[preferred_axis], meanings[1 - preferred_axis]
    choice = BinaryChoice(location, _OTHER_AXIS_COST, rewrites)
    return preferred_axis ^ environment.choices.choose_meaning(choice)


def _make_axis_error(vector: Expr, size: Dimension, location: SourceLocation) -> Exception:
    name = format_plain(vector) if isinstance(vector, Symbol) else "v"
    meanings = {"row": f"(ones({size})*{name}')", "column": f"({name}*ones({size})')"}
    offset = location.text.find(name, location.offset) if isinstance(vector, Symbol) else -1
    rewrites = [
        Rewrite(
            f"{name} in each {axis}", (location._replace(offset=offset).make_edit(len(name), text),)
        )
        for axis, text in meanings.items()
        if offset >= 0 and not location.text[location.offset : offset].strip("+-.*/ ")
    ]
    return location.make_error(
        "It is ambiguous whether the vector is repeated in each row or in each column",
        f"Both axes have size {size}. Write {' or '.join(meanings.values())}.",
        rewrites=rewrites,
    )

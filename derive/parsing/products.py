"""The meaning of each `*`, `@` and adjacency in a product: matrix, inner or entrywise."""

import re

from derive.expr import SCALAR, Add, Entry, Expr, Hadamard, Mul, Shape, Symbol, Transpose
from derive.expr.errors import Rewrite
from derive.parsing.builder import ExpressionBuilder
from derive.parsing.formulas import is_latex
from derive.parsing.keywords import make_unknown_function_error
from derive.parsing.shape_choices import DEPARTURE_COST, BinaryChoice
from derive.parsing.source_location import SourceLocation
from derive.parsing.syntax import Syntax

_NUMPY_MARK = re.compile(r"\b(?:np|numpy)\.|\baxis\s*=|@")
_AXIS_MARK = re.compile(r"\baxis\s*=|\.(?:sum|mean)\(\s*-?\d\s*\)")
_MATLAB_MARK = re.compile(r"[\w)\]]'(?!\w)")
_UNINDEXED_SUM = re.compile(r"\\sum(?![a-zA-Z]|\s*(?:[_^]|\\(?:no)?limits))")
_OTHER_MEANING_COST = 3
# Before a bracket these may be functions, unless the bracket contains a sum of matrices.
MATRIX_FACTOR_NAMES = ("Lambda", "Sigma")


def _get_line(location: SourceLocation) -> str:
    start = location.text.rfind("\n", 0, location.offset) + 1
    return location.text[start:].partition("\n")[0].partition("#")[0]


def allows_entrywise(builder: ExpressionBuilder, location: SourceLocation) -> bool:
    """Return True if the operator at `location` is in the plain notation, or beside a bare Σ."""
    line = _get_line(location)
    return not builder.internal and (not is_latex(line) or bool(_UNINDEXED_SUM.search(line)))


def is_numpy_style(location: SourceLocation) -> bool:
    line = _get_line(location)
    return bool(_NUMPY_MARK.search(line)) and not _MATLAB_MARK.search(line)


def has_axis_mark(location: SourceLocation) -> bool:
    return bool(_AXIS_MARK.search(_get_line(location)))


def record_entrywise(builder: ExpressionBuilder, *operands: Expr) -> None:
    builder.environment.choices.extends_conventions = True
    builder.environment.choices.entrywise_operands.extend(operands)


def have_equal_shapes(builder: ExpressionBuilder, first: Shape, second: Shape) -> bool:
    """Return True if unification can make the two shapes equal."""
    return all(map(builder.sizes.can_unify, first, second))


def build_product(builder: ExpressionBuilder, node: Syntax) -> Expr:
    operands = builder.build_operands(node)
    _check_matrix_factors(builder, node, operands)
    arrays = [position for position, operand in enumerate(operands) if not operand.is_scalar]
    if len(arrays) == 2 and _is_dot_product(node, arrays[0], operands):
        operands[arrays[0]] = Transpose(operands[arrays[0]])
    if len(arrays) < 2 or builder.internal:
        return builder.make_node(Mul, node.locations, *operands)
    product = _ProductAccumulator(builder, node)
    for position, operand in enumerate(operands):
        product.append_factor(position, operand)
    return product.make_result()


def _check_matrix_factors(builder: ExpressionBuilder, node: Syntax, operands: list[Expr]) -> None:
    environment = builder.environment
    for syntax, following in zip(node.args, operands[1:], strict=False):
        if syntax.kind == "applied" and (name := syntax.value) in MATRIX_FACTOR_NAMES:
            is_used = name in environment.unsubscripted_names or name in environment.variables
            is_matrix_sum = isinstance(following, Add) and following.shape.is_matrix
            if not (is_used or is_matrix_sum or environment.is_declared(name)):
                raise make_unknown_function_error(name, syntax.location)


def _is_dot_product(node: Syntax, position: int, factors: list[Expr]) -> bool:
    """Return True for LaTeX's `w \\cdot x`, where both operands are named vectors."""
    pair = slice(position, position + 2)
    return (
        node.locations[position].is_at(r"\cdot")
        and all(factor.shape.is_column for factor in factors[pair])
        and all(syntax.kind in ("name", "entry") for syntax in node.args[pair])
    )


def _make_star_rewrites(location: SourceLocation) -> tuple[Rewrite, Rewrite]:
    return (
        Rewrite("`*` is the matrix product", (location.make_edit(1, "@"),)),
        Rewrite("`*` is entrywise", (location.make_edit(1, ".*"),)),
    )


def _is_matrix_row(expr: Expr) -> bool:
    return isinstance(expr, Entry) and not expr.is_scalar


class _ProductAccumulator:
    """Groups the factors to the left. `factors` are those of the current matrix product."""

    def __init__(self, builder: ExpressionBuilder, node: Syntax) -> None:
        self.builder, self.node = builder, node
        self.factors: list[Expr] = []
        self.locations: list[SourceLocation] = []  # of the operator before each factor
        self.shape = SCALAR
        self.is_transposed = False  # whether a leading vector was transposed to fit

    def append_factor(self, position: int, factor: Expr) -> None:
        location = self.node.locations[max(position - 1, 0)]
        if not (self.shape.is_scalar or factor.is_scalar):
            if self._is_inner_product_of_rows(factor, location):
                self._transpose_factors()
                factor = factor.args[0]
            elif self._is_vector_on_left(position, factor, location):
                self._transpose_factors()
            elif self._is_entrywise(factor, location):
                left = self.make_result()
                record_entrywise(self.builder, left, factor)
                factor = self.builder.make_node(Hadamard, location, left, factor)
                self.factors, self.locations, self.shape = [], [], SCALAR
                self.is_transposed = False
            elif self.shape.is_matrix and location.is_at("*") and "@" in _get_line(location):
                self._check_star_beside_at(factor, location)
        self.factors.append(factor)
        self.locations.append(location)
        if self.shape.is_scalar:
            self.shape = factor.shape
        elif not factor.is_scalar:
            self.builder.sizes.unify_sizes(self.shape.columns, factor.shape.rows)
            self.shape = Shape(self.shape.rows, factor.shape.columns)

    def make_result(self) -> Expr:
        if len(self.factors) == 1:
            return self.factors[0]
        product = self.builder.make_node(Mul, self.locations[1:], *self.factors)
        return Transpose(product) if self.is_transposed and product.shape.is_row else product

    def _check_star_beside_at(self, factor: Expr, location: SourceLocation) -> None:
        """Question a matrix product written `*`, in text that also has `@`."""
        choices = self.builder.environment.choices
        if choices.find_suspects(self.factors):  # C in C*w is more likely a scalar.
            choices.add_penalty(DEPARTURE_COST + 1, *self.factors)
        elif not factor.shape.is_matrix and has_axis_mark(location):
            raise location.make_error(
                "It is ambiguous whether `*` is the matrix product or broadcasts, as in NumPy",
                "Write `@` or `.*`.",
                rewrites=_make_star_rewrites(location),
            )

    def _is_inner_product_of_rows(self, factor: Expr, location: SourceLocation) -> bool:
        """Return True if U_i V_j^T is a row times a column, and False for the outer product."""
        if not (isinstance(factor, Transpose) and self.shape.is_column):
            return False
        if not (_is_matrix_row(self.factors[-1]) and _is_matrix_row(factor.arg)):
            return False
        rewrites = Rewrite("this is an outer product"), Rewrite("this is an inner product")
        choice = BinaryChoice(location, _OTHER_MEANING_COST, rewrites)
        return bool(self.builder.environment.choices.choose_meaning(choice))

    def _is_vector_on_left(self, position: int, factor: Expr, location: SourceLocation) -> bool:
        """Return True for NumPy's `v @ ...` and for a row in `X_i w`, which act as rows."""
        if not self.shape.is_column or factor.shape.is_row:
            return False
        if location.is_at("@"):
            return True
        row, syntax = self.factors[-1], self.node.args[position - 1]
        choices = self.builder.environment.choices
        if isinstance(row, Symbol) and _is_matrix_row(factor) and not location.is_at("*"):
            # w x_i omits a transpose only if w cannot be a scalar.
            choices.add_penalty(3 * DEPARTURE_COST, row, factor)
            return True
        if not _is_matrix_row(row) or isinstance(factor, Entry):
            return False
        if row.free_indices & factor.free_indices:  # P_i log(P_i) is a product of entries.
            return False
        if syntax.args and str(syntax.args[0].value).islower() and choices.find_suspects([row]):
            # x_i w is a row times a vector, or as likely a product of two scalars.
            # A scalar coefficient precedes x_i, so the row is preferred in x_i β.
            is_coefficient = isinstance(factor, Symbol) and factor.name in ("beta", "theta")
            choices.add_penalty(2 * DEPARTURE_COST - is_coefficient, row, factor)
        return True

    def _transpose_factors(self) -> None:
        arrays = [position for position, each in enumerate(self.factors) if not each.is_scalar]
        if len(arrays) > 1:
            self.factors, self.locations, arrays = [self.make_result()], self.locations[:1], [0]
        self.factors[arrays[0]] = Transpose(self.factors[arrays[0]])
        self.shape, self.is_transposed = self.shape.transposed, True
        self.builder.environment.choices.extends_conventions = True

    def _is_entrywise(self, factor: Expr, location: SourceLocation) -> bool:
        builder = self.builder
        shape = self.shape.transposed if self.is_transposed else self.shape
        is_star = location.is_at("*")
        if not is_star and (shape.is_matrix or not is_latex(_get_line(location))):
            return False
        if not (
            allows_entrywise(builder, location) and have_equal_shapes(builder, shape, factor.shape)
        ):
            return False
        if self.is_transposed or not builder.sizes.can_unify(shape.columns, factor.shape.rows):
            return True
        cost = 0 if is_numpy_style(location) else _OTHER_MEANING_COST
        choice = BinaryChoice(location, cost, _make_star_rewrites(location))
        return bool(builder.environment.choices.choose_meaning(choice))

"""The base class of the Unicode and LaTeX printers."""

from functools import cached_property
from typing import ClassVar

from derive.expr import (
    Add,
    Apply,
    Binder,
    Differential,
    Dimension,
    Entry,
    Expr,
    Gradient,
    Hadamard,
    Hessian,
    HessianProduct,
    Identity,
    Index,
    Jacobian,
    JacobianProduct,
    Mul,
    Named,
    Neg,
    Ones,
    Optimum,
    Partial,
    Power,
    Relation,
    Rows,
    Symbol,
    Transpose,
    Zero,
    make_size,
)
from derive.expr.shifts import group_slices
from derive.expr.sizes import SizeExpression, add_sizes
from derive.expr.structured import Band, ComparisonMatrix, IndexVector, OneHot
from derive.ops import FUNCTIONS, Operation
from derive.printing.names import split_name
from derive.printing.printer import (
    Fragment,
    Precedence,
    Printer,
    get_matrix_exponent,
    is_matrix_product,
    is_scaled_hadamard,
)


class TypesetPrinter(Printer):
    glyphs: ClassVar[dict[str, str]]

    def format_name_parts(self, stem: str, accent: str, subscript: str) -> str:
        """A name, from its parts."""
        raise NotImplementedError

    def add_superscript(self, base: str, script: str) -> str:
        raise NotImplementedError

    def add_subscript(self, base: str, *scripts: str) -> str:
        raise NotImplementedError

    def get_factor_separator(self, left: Expr, right: Expr, before: str, after: str) -> str:
        """Return the separator of two factors, whose texts are `before` and `after`."""
        raise NotImplementedError

    def format_fraction(self, numerator: str, denominator: str) -> Fragment:
        """A derivative's fraction."""
        raise NotImplementedError

    def format_big_operator(self, expr: Binder) -> str:
        raise NotImplementedError

    def format_name(self, name: str) -> str:
        parts = split_name(name)
        # `b1` and `b_1` would look alike.
        if parts[2] and "_" in name and name.replace("_", "") in self.names:
            parts = (name, "", "")
        return self.format_name_parts(*parts)

    def format_size(self, size: Dimension) -> str:
        if isinstance(size, SizeExpression):
            return self.format_expression(make_size(size))
        return self.format_name(str(size))

    def format_factors(self, expr: Mul) -> list[str]:
        """Format the factors of `expr`, each but the first with its leading separator."""
        expr = group_slices(expr)
        factors = _group_inner_products(expr)
        texts = [self.format_factor(factors, position) for position in range(len(factors))]
        if (
            is_scaled_hadamard(expr)
            and self.format_fragment(expr.args[-1].args[0]).precedence > Precedence.PRODUCT
        ):
            texts[-1] = self.format_expression(expr.args[-1])
        pairs = zip(factors, factors[1:], texts, texts[1:], strict=False)
        return [texts[0], *(self.get_factor_separator(*pair) + pair[-1] for pair in pairs)]

    def format_factor(self, factors: tuple[Expr, ...], position: int) -> str:
        factor = factors[position]
        if position == 0:
            is_inner_product = factor.is_scalar and is_matrix_product(factor)
            needs_parentheses = isinstance(factor, Hadamard) or is_inner_product
            return self.format_expression(
                factor, Precedence.ATOM if needs_parentheses else Precedence.PRODUCT
            )
        if position == len(factors) - 1 and isinstance(factor, Binder):
            return self.format_expression(factor)
        return self.format_expression(factor, Precedence.FRACTION)

    def _format_mul(self, expr: Mul) -> Fragment:
        is_open = isinstance(expr.args[-1], Binder) and not isinstance(expr.args[-1], Rows)
        return Fragment(
            "".join(self.format_factors(expr)), Precedence.OPEN if is_open else Precedence.PRODUCT
        )

    def _format_hadamard(self, expr: Hadamard) -> Fragment:
        rest = (self.format_expression(factor, Precedence.FRACTION) for factor in expr.args[1:])
        texts = [self.format_first_entrywise_operand(expr.args[0]), *rest]
        return Fragment(self.glyphs["hadamard"].join(texts), Precedence.PRODUCT)

    def format_kronecker_product(self, left: Fragment, right: Fragment) -> Fragment:
        texts = (
            text if precedence > Precedence.PRODUCT else self.add_parentheses(text)
            for text, precedence in (left, right)
        )
        return Fragment(self.add_parentheses(self.glyphs["kronecker"].join(texts)))

    def _format_identity(self, expr: Identity) -> Fragment:
        if expr in self.unsized or "I" in self.names:
            return Fragment(self.add_subscript("I", self.format_size(expr.shape.rows)))
        return Fragment("I")

    def _format_ones(self, expr: Ones) -> Fragment:
        return Fragment(self.add_subscript(self.glyphs["ones"], self.format_size(expr.shape.rows)))

    def _format_zero(self, expr: Zero) -> Fragment:
        return Fragment(self.glyphs["zero"] if expr in self.unsized else "0")

    def format_with_superscript(self, base: Expr, script: str) -> Fragment:
        return Fragment(
            self.add_superscript(self.format_expression(base, Precedence.POSTFIX), script),
            Precedence.POWER,
        )

    def _format_transpose(self, expr: Transpose) -> Fragment:
        if get_matrix_exponent(expr.arg) == -1:
            return self.format_with_superscript(
                expr.arg.args[0], self.minus + self.glyphs["transpose"]
            )
        return self.format_with_superscript(expr.arg, self.glyphs["transpose"])

    def _format_operation(self, expr: Operation) -> Fragment:
        if expr.matrix_exponent is None:
            return super()._format_operation(expr)
        return self.format_with_superscript(
            expr.arg, str(expr.matrix_exponent).replace("-", self.minus)
        )

    def _format_power(self, expr: Power) -> Fragment:
        exponent = self.format_exponent(expr.exponent)
        if exponent.lstrip(self.minus) == "T":
            exponent = self.add_parentheses(exponent)
        if not expr.is_scalar:
            exponent = self.glyphs["entrywise"] + exponent
        if (
            isinstance(expr.base, Apply)
            and FUNCTIONS[expr.base.function].typography.delimiter != "absolute"
        ):
            return Fragment(
                self.add_superscript(
                    self.add_parentheses(self.format_expression(expr.base)), exponent
                ),
                Precedence.POWER,
            )
        return self.format_with_superscript(expr.base, exponent)

    def format_exponent(self, expr: Expr) -> str:
        return self.format_expression(expr)

    @cached_property
    def _uses_example_notation(self) -> bool:
        """Whether the rows of X and the entries of y are written as the examples x⁽ⁱ⁾ and y⁽ⁱ⁾."""
        return "X" in self.names and "x" not in self.names

    def _format_entry(self, expr: Entry) -> Fragment:
        base, indices = expr.base, expr.indices
        if isinstance(base, Entry) and len(base.indices) == len(indices) == 1:
            indices, base = (*base.indices, *indices), base.base
        if fragment := self._format_structured_entry(base, indices):
            return fragment
        first, *rest = letters = [self.format_expression(index) for index in indices]
        if isinstance(base, Symbol) and self._uses_example_notation and first == "i":
            if base.name == "X" and base.shape.is_matrix:
                example = self.add_subscript("x", *rest) if rest else "x"
                return Fragment(self.add_superscript(example, "(i)"), Precedence.POWER)
            if base.name == "y" and not rest:
                return Fragment(self.add_superscript("y", "(i)"), Precedence.POWER)
        if isinstance(base, Identity) and (letter := "delta" if rest else "e") not in self.names:
            return Fragment(
                self.add_subscript(self.format_name(letter), *letters), Precedence.POSTFIX
            )
        return Fragment(self.format_subscripted(base, indices), Precedence.POSTFIX)

    def _format_structured_entry(self, base: Expr, indices: tuple[Index, ...]) -> Fragment | None:
        """Return an Iverson bracket, a computed subscript or an index, if `base` denotes one."""
        match base, indices:
            case Band() as band, (row, column):
                condition = self.format_band_condition(band, row, column)
            case OneHot(labels), (row, column):
                condition = self.format_expression(Relation("=", Entry(labels, row), column))
            case ComparisonMatrix(sign, left, right), (row, column):
                relation = Relation(sign, Entry(left, row), Entry(right, column))
                condition = self.format_expression(relation)
            case IndexVector(_, start), (index,):
                return self.format_fragment(_shift_index(index, add_sizes(start, -1)))
            case Mul((OneHot(labels), Symbol() as array)), (row, *rest):
                return self._format_selection(array, Entry(labels, row), *rest)
            case Mul((Band(lower, upper), Symbol() as array)), (row, *rest) if (
                lower is not None and lower == upper
            ):
                return self._format_selection(array, _shift_index(row, lower), *rest)
            case _:
                return None
        return Fragment(f"[{condition}]", Precedence.POSTFIX)

    def _format_selection(self, array: Symbol, *subscripts: Expr) -> Fragment:
        return Fragment(self.format_subscripted(array, subscripts), Precedence.POSTFIX)

    def format_band_condition(self, band: Band, row: Expr, column: Expr) -> str:
        """Return the condition under which entry (row, column) is 1, for an Iverson bracket."""
        lower, upper = (
            self.format_expression(Add(row, make_size(offset)) if offset else row)
            for offset in (band.lower, band.upper)
        )
        index, sign = self.format_expression(column), self.signs["<="]
        if band.lower == band.upper:
            return f"{index} = {upper}"
        return ("" if band.lower is None else f"{lower} {sign} ") + f"{index} {sign} {upper}"

    def format_subscripted(self, base: Expr, indices: tuple[Expr, ...]) -> str:
        text = self.format_expression(base, Precedence.ATOM)
        has_subscript = isinstance(base, Symbol | Named) and split_name(base.name)[2]
        if has_subscript or isinstance(base, Identity | Ones | Rows):
            text = self.add_parentheses(text)
        return self.add_subscript(text, *map(self.format_expression, indices))

    def _format_binder(self, expr: Binder) -> Fragment:
        body = self.format_expression(expr.body, Precedence.OPEN)
        return Fragment(f"{self.format_big_operator(expr)} {body}", Precedence.OPEN)

    def _format_rows(self, expr: Rows) -> Fragment:
        row = expr.body if expr.body.is_scalar else Transpose(expr.body)
        return Fragment(
            self.add_subscript(
                f"[{self.format_expression(row)}]", self.format_expression(expr.index)
            ),
            Precedence.FRACTION,
        )

    def format_operand(self, expr: Expr) -> str:
        """Format the operand of d, ∂ or ∇."""
        is_name = isinstance(expr.base if isinstance(expr, Entry) else expr, Symbol | Named)
        return (
            self.format_expression(expr)
            if is_name
            else self.add_parentheses(self.format_expression(expr))
        )

    def _format_differential(self, expr: Differential) -> Fragment:
        operand = self.format_operand(expr.arg)
        if (
            isinstance(expr.arg, Symbol | Named)
            and len(self.format_name_parts(expr.arg.name, "", "")) > 1
        ):
            operand = self.format_word_operand(expr.arg)
        return Fragment(self.glyphs["d"] + operand, Precedence.FRACTION)

    def format_word_operand(self, expr: Symbol | Named) -> str:
        return self.format_expression(expr)

    def _format_partial(self, expr: Partial) -> Fragment:
        partial = self.glyphs["partial"]
        entry = self.format_expression(expr.variable)
        if expr.indices:
            entry = self.format_subscripted(expr.variable, expr.indices)
        return self.format_fraction(partial + self.format_operand(expr.arg), partial + entry)

    def format_nabla(self, order: str, *variables: Symbol) -> str:
        """∇ or ∇², with the variables below it."""
        subscripted_nabla = self.add_subscript(
            self.glyphs["nabla"], *map(self.format_expression, dict.fromkeys(variables))
        )
        return (
            self.add_superscript(subscripted_nabla, order) if order else subscripted_nabla
        ) + " "

    def _format_gradient(self, expr: Gradient) -> Fragment:
        return Fragment(
            self.format_nabla("", expr.variable) + self.format_operand(expr.arg),
            Precedence.FRACTION,
        )

    def _format_jacobian(self, expr: Jacobian) -> Fragment:
        return self._format_partial(Partial(expr.arg, expr.variable))

    def _format_jacobian_product(self, expr: JacobianProduct) -> Fragment:
        operator = self.glyphs["partial"] + self.format_operand(expr.arg)
        return Fragment(
            f"{operator}[{self.format_arguments(*expr.directions)}]", Precedence.FRACTION
        )

    def _format_hessian(self, expr: Hessian) -> Fragment:
        operator = self.format_nabla("2", expr.first, expr.second)
        return Fragment(operator + self.format_operand(expr.arg), Precedence.FRACTION)

    def _format_hessian_product(self, expr: HessianProduct) -> Fragment:
        operator = self.format_nabla("2", expr.variable) + self.format_operand(expr.arg)
        return Fragment(
            f"{operator}[{self.format_arguments(*expr.directions)}]", Precedence.FRACTION
        )

    def _format_optimum(self, expr: Optimum) -> Fragment:
        operator = self.add_subscript(
            self.glyphs[expr.kind], *map(self.format_expression, expr.variables)
        )
        return Fragment(
            f"{operator} {self.format_expression(expr.arg, Precedence.OPEN)}", Precedence.OPEN
        )


def _shift_index(index: Expr, offset: Dimension) -> Expr:
    if isinstance(offset, int) and offset < 0:
        return Add(index, Neg(make_size(-offset)))
    return Add(index, make_size(offset)) if offset else index


def _group_inner_products(product: Mul) -> tuple[Expr, ...]:
    """xᵀy A is written (xᵀy) A, since y A is no product."""
    factors: list[Expr] = []
    start = None  # the index of the row that has no matching column yet
    for position, factor in enumerate(product.args):
        if start is None and factor.shape.is_row and all(each.is_scalar for each in factors):
            start = len(factors)
        factors.append(factor)
        if start is not None and factor.shape.is_column:
            if not all(each.is_scalar for each in product.args[position + 1 :]):
                factors[start:] = [Mul(*factors[start:])]
            start = None
    return tuple(factors)

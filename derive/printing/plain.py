"""The ASCII notation, which parses back to the same value."""

from fractions import Fraction

from derive.expr import (
    ENTRY_FACTS,
    MATRIX_FACTS,
    Binder,
    Differential,
    Div,
    Entry,
    Expr,
    Gradient,
    Hadamard,
    Hessian,
    HessianProduct,
    Identity,
    Jacobian,
    JacobianProduct,
    Mul,
    Named,
    Neg,
    Number,
    Ones,
    Optimum,
    Partial,
    Power,
    Rows,
    Scope,
    Symbol,
    Transpose,
    Zero,
)
from derive.expr.nodes import IMPLIED_FACTS, ROW_FACTS
from derive.expr.sizes import SizeExpression
from derive.ops import Operation
from derive.printing.printer import (
    Fragment,
    Precedence,
    Printer,
    is_scaled_hadamard,
    to_decimal_notation,
)


def format_plain(expr: Expr) -> str:
    return PlainPrinter(expr).format_expression(expr)


def disambiguate_identities(scope: Scope, expr: Expr) -> Expr:
    """Return `expr` with each identity printed as `eye(n)`, if `scope` defines the name `I`."""
    if "I" not in scope.names:
        return expr
    identities = (node for node in expr.walk() if isinstance(node, Identity))
    return expr.replace({node: Named(f"eye({node.shape.rows})", node) for node in identities})


def format_declaration(symbol: Symbol) -> str:
    """The symbol's declaration."""
    facts = [fact for fact in (*ENTRY_FACTS, *ROW_FACTS, *MATRIX_FACTS) if fact in symbol.facts]
    implied = {IMPLIED_FACTS[fact] for fact in facts if fact in ROW_FACTS}
    if symbol.label_count is not None:
        implied.add("count")
        facts.append(f"labels {symbol.label_count}")
    facts = [fact for fact in facts if fact not in implied]
    if "positive definite" in facts and "symmetric" in facts:
        facts.remove("symmetric")
    axes = [
        f"({axis})"
        if isinstance(axis, SizeExpression) and ("*" in axis or len(symbol.axes) > 1)
        else str(axis)
        for axis in symbol.axes
    ]
    words = [" x ".join(axes)] if axes else []
    return f"{symbol.name}: {' '.join(words + facts) or 'scalar'}"


class PlainPrinter(Printer):
    def format_magnitude(self, value: Fraction) -> Fragment:
        if digits := to_decimal_notation(value):
            return Fragment(f"{digits[0]}e{digits[1]}" if digits[1] else digits[0])
        return Fragment(str(value), Precedence.PRODUCT)

    def _format_identity(self, expr: Identity) -> Fragment:
        is_size_implied = expr not in self.unsized and "I" not in self.names
        return Fragment("I" if is_size_implied else f"eye({expr.shape.rows})")

    def _format_ones(self, expr: Ones) -> Fragment:
        return Fragment(f"ones({expr.shape.rows})")

    def _format_zero(self, expr: Zero) -> Fragment:
        sizes = expr.shape[:1] if expr.shape.columns == 1 else expr.shape
        return Fragment(f"zeros({', '.join(map(str, sizes))})" if expr in self.unsized else "0")

    def _format_mul(self, expr: Mul) -> Fragment:
        first, *rest = expr.args
        texts = [
            self.format_expression(
                first, Precedence.ATOM if isinstance(first, Hadamard) else Precedence.PRODUCT
            )
        ]
        texts += map(self._format_trailing_factor, rest)
        if (
            is_scaled_hadamard(expr)
            and self.format_fragment(rest[-1].args[0]).precedence > Precedence.PRODUCT
        ):
            texts[-1] = self.format_expression(rest[-1])
        return Fragment("*".join(texts), Precedence.PRODUCT)

    def _format_trailing_factor(self, factor: Expr) -> str:
        match factor:
            case Div(numerator, denominator) if denominator.is_scalar and not isinstance(
                numerator, Number
            ):
                if self.format_fragment(numerator).precedence > Precedence.PRODUCT:
                    return self.format_expression(factor)
        return self.format_expression(factor, Precedence.POWER)

    def _format_hadamard(self, expr: Hadamard) -> Fragment:
        rest = (self.format_expression(factor, Precedence.POWER) for factor in expr.args[1:])
        return Fragment(
            ".*".join([self.format_first_entrywise_operand(expr.args[0]), *rest]),
            Precedence.PRODUCT,
        )

    def _format_div(self, expr: Div) -> Fragment:
        denominator = self.format_expression(expr.denominator, Precedence.POWER)
        if expr.denominator.is_scalar:
            return Fragment(
                f"{self.format_expression(expr.numerator, Precedence.PRODUCT)}/{denominator}",
                Precedence.PRODUCT,
            )
        return Fragment(
            f"{self.format_first_entrywise_operand(expr.numerator)}./{denominator}",
            Precedence.PRODUCT,
        )

    def _format_power(self, expr: Power) -> Fragment:
        exponent = self.format_expression(expr.exponent)
        unsigned = expr.exponent.arg if isinstance(expr.exponent, Neg) else expr.exponent
        if isinstance(unsigned, Number) and unsigned is expr.exponent:
            unsigned = Number(abs(unsigned.value))
        # A^T is a transpose, whatever T is.
        is_atomic = self.format_fragment(unsigned).precedence == Precedence.ATOM or isinstance(
            unsigned, Entry
        )
        if not is_atomic or exponent.lstrip("-").startswith("T"):
            exponent = self.add_parentheses(exponent)
        operator = "^" if expr.is_scalar else ".^"
        return Fragment(
            self.format_expression(expr.base, Precedence.POSTFIX) + operator + exponent,
            Precedence.POWER,
        )

    def _format_operation(self, expr: Operation) -> Fragment:
        if expr.spelling:
            return super()._format_operation(expr)
        return Fragment(
            f"{self.format_expression(expr.arg, Precedence.POSTFIX)}^{expr.matrix_exponent}",
            Precedence.POWER,
        )

    def _format_transpose(self, expr: Transpose) -> Fragment:
        return Fragment(
            self.format_expression(expr.arg, Precedence.POSTFIX) + "'", Precedence.POSTFIX
        )

    def _format_entry(self, expr: Entry) -> Fragment:
        base = self.format_expression(expr.base, Precedence.POSTFIX)
        return Fragment(f"{base}[{self.format_arguments(*expr.indices)}]", Precedence.POSTFIX)

    def _format_binder(self, expr: Binder) -> Fragment:
        parts: list[str] = []
        body: Expr = expr
        while isinstance(body, type(expr)) and not (parts and isinstance(body, Rows)):
            index, body = body.index, body.body
            parts.append(
                index.name if index in body.free_indices else f"{index.name}: {index.size}"
            )
        return Fragment(f"{expr.spelling}({', '.join(parts)}, {self.format_expression(body)})")

    def _format_differential(self, expr: Differential) -> Fragment:
        return self.format_call("d", expr.arg)

    def _format_partial(self, expr: Partial) -> Fragment:
        entry = f"[{self.format_arguments(*expr.indices)}]" if expr.indices else ""
        return Fragment(f"partial({self.format_expression(expr.arg)}, {expr.variable.name}{entry})")

    def _format_gradient(self, expr: Gradient) -> Fragment:
        return self.format_call("grad", *expr.args)

    def _format_jacobian(self, expr: Jacobian) -> Fragment:
        return self.format_call("jacobian", *expr.args)

    def _format_jacobian_product(self, expr: JacobianProduct) -> Fragment:
        return self.format_call("jvp", *expr.args)

    def _format_hessian(self, expr: Hessian) -> Fragment:
        return self.format_call("hess", expr.arg, *dict.fromkeys(expr.args[1:]))

    def _format_hessian_product(self, expr: HessianProduct) -> Fragment:
        return self.format_call("hvp", *expr.args)

    def _format_optimum(self, expr: Optimum) -> Fragment:
        return self.format_call(expr.kind, *expr.args)

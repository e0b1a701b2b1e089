"""Formulas as documents write them: σ(·), h⁽ⁱ⁾, and ∇ with no subscript for one variable."""

from derive.documents.index_style import ExampleIndex, SubscriptIndex
from derive.expr import (
    Apply,
    Entry,
    Expr,
    Gradient,
    Hessian,
    HessianProduct,
    Named,
    Symbol,
    memoize,
)
from derive.printing import LatexPrinter, UnicodePrinter
from derive.printing.names import split_name
from derive.printing.printer import Fragment, Precedence
from derive.printing.typeset import TypesetPrinter


class _ImplicitVariable(Symbol):
    """The only variable that a derivative could be taken in."""


class _SpelledCall(Apply):
    """A call whose function is written by name, because the problem uses its letter."""


class _DocumentPrinter(TypesetPrinter):
    def _format_apply(self, expr: Apply) -> Fragment:
        if expr.function != "sigmoid" or isinstance(expr, _SpelledCall) or "sigma" in self.names:
            return super()._format_apply(expr)
        arguments = self.add_parentheses(self.format_arguments(*expr.args))
        return Fragment(self.format_name("sigma") + arguments)

    def format_nabla(self, order: str, *variables: Symbol) -> str:
        if not isinstance(variables[0], _ImplicitVariable):
            return super().format_nabla(order, *variables)
        return self.add_superscript(self.glyphs["nabla"], order) if order else self.glyphs["nabla"]

    def _format_entry(self, expr: Entry) -> Fragment:
        base, indices = expr.base, expr.indices
        if isinstance(base, Entry) and len(base.indices) == len(indices) == 1:
            indices, base = (*base.indices, *indices), base.base
        row, *rest = indices
        is_square = any(isinstance(index, ExampleIndex) for index in rest)
        if isinstance(base, Symbol | Named) and (is_square or isinstance(row, SubscriptIndex)):
            return Fragment(self.format_subscripted(base, indices), Precedence.POSTFIX)
        if not (isinstance(base, Symbol | Named) and isinstance(row, ExampleIndex)):
            return super()._format_entry(expr)
        text = "x" if base.name == "X" else self.format_expression(base, Precedence.ATOM)
        if rest:
            text = self.add_parentheses(text) if split_name(base.name)[2] else text
            text = self.add_subscript(text, *map(self.format_expression, rest))
        script = f"({self.format_expression(row)})"
        return Fragment(self.add_superscript(text, script), Precedence.POWER)


class _DocumentLatexPrinter(_DocumentPrinter, LatexPrinter):
    def format_nabla(self, order: str, *variables: Symbol) -> str:
        return super().format_nabla(order, *variables).rstrip() + " "


class _DocumentUnicodePrinter(_DocumentPrinter, UnicodePrinter):
    pass


@memoize
def format_document_latex(expr: Expr) -> str:
    return _DocumentLatexPrinter(expr).format_expression(expr)


def format_document_unicode(expr: Expr) -> str:
    return _DocumentUnicodePrinter(expr).format_expression(expr)


def spell_sigmoids(formula: Expr) -> Expr:
    """The formula, with each sigmoid marked so that it is not written as σ."""

    def mark_node(node: Expr) -> Expr | None:
        if isinstance(node, Apply) and node.function == "sigmoid":
            return _SpelledCall(node.function, *map(spell_sigmoids, node.args))
        return None

    return formula.transform(mark_node)


def mark_implicit_variable(variable: Symbol, formula: Expr) -> Expr:
    """The formula, with its derivatives in `variable` marked as needing no subscript."""
    implicit = _ImplicitVariable(*variable.fields)

    def mark_node(node: Expr) -> Expr | None:
        if isinstance(node, Gradient | Hessian | HessianProduct):
            rest = (implicit if arg is variable else arg for arg in node.args[1:])
            return node.with_args(node.arg.transform(mark_node), *rest)
        return None

    return formula.transform(mark_node)

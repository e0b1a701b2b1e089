"""LaTeX that needs only amsmath and amssymb."""

import re
from fractions import Fraction
from typing import ClassVar

from derive.distributions import DISTRIBUTIONS
from derive.expr import (
    Binder,
    Differential,
    Div,
    Expr,
    Hadamard,
    IndexSum,
    Neg,
    Number,
    System,
)
from derive.ops.protocols import Typography
from derive.printing.names import GREEK
from derive.printing.printer import Fragment, Precedence, is_matrix_product, to_decimal_notation
from derive.printing.typeset import TypesetPrinter

# The operator names that LaTeX itself defines.
_BUILT_IN_WORDS = (
    "arccos arcsin arctan arg cos cosh cot coth csc deg det dim exp gcd hom inf ker lg lim ln log "
    "max min sec sin sinh sup tan tanh"
)
_BUILT_IN = frozenset(_BUILT_IN_WORDS.split())
_FUNCTION_SYMBOLS = {
    name: each.latex_name for name, each in DISTRIBUTIONS.items() if each.latex_name
}
_TALL_COMMAND = re.compile(r"\\(frac|sum|prod)(?![a-z])")
_STARTS_WITH_WORD = re.compile(r"\\(mathit|mathrm|nabla)")


def format_latex(expr: Expr) -> str:
    return LatexPrinter(expr).format_expression(expr)


class LatexPrinter(TypesetPrinter):
    signs: ClassVar[dict[str, str]] = {"<=": r"\le", ">=": r"\ge", "~": r"\sim"}
    glyphs: ClassVar[dict[str, str]] = {
        "hadamard": r" \odot ",
        "kronecker": r" \otimes ",
        "entrywise": r"\odot ",
        "transpose": r"\top",
        "ones": r"\mathbf{1}",
        "zero": r"\mathbf{0}",
        "d": r"\mathrm{d}",
        "partial": r"\partial ",
        "nabla": r"\nabla",
        "argmin": r"\arg\min",
        "argmax": r"\arg\max",
    }

    def format_name_parts(self, stem: str, accent: str, subscript: str) -> str:
        letter = _format_word(stem, "mathit")
        if accent:
            letter = rf"\{accent}{{{letter}}}"
        return (
            self.add_subscript(letter, _format_word(subscript, "mathrm")) if subscript else letter
        )

    def add_superscript(self, base: str, script: str) -> str:
        return f"{base}^{{{script}}}"

    def add_subscript(self, base: str, *scripts: str) -> str:
        separator = "" if all(len(script) == 1 for script in scripts) else ","
        if base.startswith((r"\nabla", r"\arg")):
            separator = ","
        return f"{base}_{{{separator.join(scripts)}}}"

    def add_delimiters(self, left: str, text: str, right: str) -> str:
        if _TALL_COMMAND.search(text):
            return rf"\left{left}{text}\right{right}"
        return left + text + right

    def add_parentheses(self, text: str) -> str:
        return self.add_delimiters("(", text, ")")

    def format_function_name(self, function: str) -> str:
        if function in _BUILT_IN:
            return f"\\{function}"
        escaped = function.replace("_", r"\_")
        return _FUNCTION_SYMBOLS.get(function, rf"\operatorname{{{escaped}}}")

    def format_keyword(self, keyword: str) -> str:
        return rf"\text{{{keyword}}}"

    def format_magnitude(self, value: Fraction) -> Fragment:
        if not (digits := to_decimal_notation(value)):
            return self.format_fraction(str(value.numerator), str(value.denominator))
        if not digits[1]:
            return Fragment(digits[0])
        power = self.add_superscript("10", str(digits[1]))
        if digits[0] == "1":
            return Fragment(power, Precedence.POWER)
        return Fragment(rf"{digits[0]} \cdot {power}", Precedence.PRODUCT)

    def format_fraction(self, numerator: str, denominator: str) -> Fragment:
        return Fragment(rf"\frac{{{numerator}}}{{{denominator}}}", Precedence.FRACTION)

    def get_factor_separator(self, left: Expr, right: Expr, before: str, after: str) -> str:
        # 2 followed by a half would read as two and a half.
        if after[0].isdigit() or (after.startswith(r"\frac") and before[-1].isdigit()):
            return r" \cdot "
        is_word = _STARTS_WITH_WORD.match(before) or _STARTS_WITH_WORD.match(after)
        return r" \, " if is_word or isinstance(left, Differential) else " "

    def format_exponent(self, expr: Expr) -> str:
        match expr:
            case Number(value) if not to_decimal_notation(value):
                return str(value)
            case Div(Number(numerator), Number(denominator)) if (
                numerator.denominator == denominator.denominator == 1
            ):
                return f"{numerator}/{denominator}"
            case Neg(Div(Number(numerator), Number()) as inner) if numerator > 0:
                return "-" + self.format_exponent(inner)
        return self.format_expression(expr)

    def format_big_operator(self, expr: Binder) -> str:
        sign = r"\sum" if isinstance(expr, IndexSum) else r"\prod"
        index, size = self.format_expression(expr.index), self.format_size(expr.index.size)
        return f"{sign}_{{{index}=1}}^{{{size}}}"

    def _format_div(self, expr: Div) -> Fragment:
        numerator, denominator = expr.args
        if denominator.shape.is_matrix or not (denominator.is_scalar or numerator.is_scalar):
            denominator_text = self.format_expression(denominator, Precedence.FRACTION)
            return Fragment(
                rf"{self.format_first_entrywise_operand(numerator)} \oslash {denominator_text}",
                Precedence.PRODUCT,
            )
        numerator_text, level = self.format_fragment(numerator)
        sign = "-" if numerator_text.startswith("-") and level > Precedence.SUM else ""
        numerator_text, denominator_text = (
            numerator_text.removeprefix(sign),
            self.format_expression(denominator),
        )
        # Inside a fraction, sums and other fractions are set too small to read.
        if denominator.is_scalar and (
            _TALL_COMMAND.search(numerator_text)
            or (is_matrix_product(numerator) and not numerator.is_scalar)
        ):
            needs_brackets = (
                level == Precedence.SUM
                or isinstance(numerator, Hadamard)
                or numerator_text[0].isdigit()
            )
            after = self.add_parentheses(numerator_text) if needs_brackets else numerator_text
            level = Precedence.OPEN if level == Precedence.OPEN else Precedence.PRODUCT
            return Fragment(
                f"{sign}{self.format_fraction('1', denominator_text).text} {after}", level
            )
        return Fragment(
            sign + self.format_fraction(numerator_text, denominator_text).text,
            Precedence.PRODUCT if sign else Precedence.FRACTION,
        )

    def format_function(self, name: str, typography: Typography, *args: Expr) -> Fragment:
        text, is_matrix = self.format_arguments(*args), args[0].shape.is_matrix
        match typography.delimiter:
            case "norm":
                bars = self.add_delimiters(r"\lVert ", text + " ", r"\rVert")
                subscript = (is_matrix and typography.matrix_subscript) or typography.subscript
                return Fragment(
                    self.add_subscript(bars, subscript) if subscript else bars, Precedence.POSTFIX
                )
            case "absolute" if not is_matrix:
                return Fragment(
                    self.add_delimiters(r"\lvert ", text + " ", r"\rvert"), Precedence.POSTFIX
                )
            case "root" if not is_matrix:
                return Fragment(rf"\sqrt{{{text}}}", Precedence.FRACTION)
        commands = typography.latex_name.split("\\")[1:]
        if not commands or not self.names.isdisjoint(GREEK.keys() & commands):
            return self.format_call(name, *args)
        level = Precedence.FRACTION if len(commands) > 1 else Precedence.ATOM
        return Fragment(typography.latex_name + self.add_parentheses(text), level)

    def _format_system(self, expr: System) -> Fragment:
        return Fragment(
            r", \quad ".join(map(self.format_expression, expr.args)), Precedence.STATEMENT
        )


def _format_word(word: str, font: str) -> str:
    if word in GREEK:
        return r"\varepsilon" if word == "epsilon" else f"\\{word}"
    if len(word) == 1 or word.isdigit():
        return word
    escaped = word.replace("_", r"\_")
    return f"\\{font}{{{escaped}}}"

"""Unicode text, for a terminal."""

import unicodedata
from fractions import Fraction
from functools import cached_property
from typing import ClassVar

from derive.expr import (
    Binder,
    Differential,
    Dimension,
    Div,
    Entry,
    Expr,
    IndexSum,
    Mul,
    Named,
    Neg,
    Number,
    Power,
    Symbol,
    Transpose,
)
from derive.expr.sizes import SizeExpression
from derive.expr.structured import Band
from derive.ops.protocols import Typography
from derive.printing.names import ACCENTS, GREEK, SUBSCRIPTS, SUPERSCRIPTS, split_name
from derive.printing.printer import Fragment, Precedence, to_decimal_notation
from derive.printing.typeset import TypesetPrinter

_FRACTIONS = {Fraction(1, 2): "½", Fraction(1, 3): "⅓", Fraction(1, 4): "¼", Fraction(3, 4): "¾"}
_SUPERSCRIPT_CHARACTERS = SUPERSCRIPTS | {"−": "⁻", "°": "°"}
del _SUPERSCRIPT_CHARACTERS["o"]


def format_unicode(expr: Expr) -> str:
    return UnicodePrinter(expr).format_expression(expr)


def _is_slice_entry(node: Expr, index: Expr) -> bool:
    """Return whether `index` selects an entry of a slice in `node`, so its range is partial."""
    match node:
        case Entry(Mul((Band(), *_)), indices):
            return index in indices
    return False


class UnicodePrinter(TypesetPrinter):
    minus = "−"
    signs: ClassVar[dict[str, str]] = {"<=": "≤", ">=": "≥"}
    glyphs: ClassVar[dict[str, str]] = {
        "hadamard": "∘",
        "kronecker": " ⊗ ",
        "entrywise": "°",
        "transpose": "T",
        "ones": "1",
        "zero": "0",
        "d": "d",
        "partial": "∂",
        "nabla": "∇",
        "argmin": "argmin",
        "argmax": "argmax",
    }

    def format_name_parts(self, stem: str, accent: str, subscript: str) -> str:
        letter = GREEK.get(stem, stem)
        if accent and len(letter) == 1:
            letter = unicodedata.normalize("NFC", letter + ACCENTS[accent])
        elif accent:
            letter += f"_{accent}"
        if subscript.isdigit():
            return self.add_subscript(letter, subscript)
        return f"{letter}_{GREEK.get(subscript, subscript)}" if subscript else letter

    def add_superscript(self, base: str, script: str) -> str:
        if set(script) <= _SUPERSCRIPT_CHARACTERS.keys() and "(T)" not in script:
            return base + "".join(map(_SUPERSCRIPT_CHARACTERS.__getitem__, script))
        operator, script = (".^", script[1:]) if script[0] == "°" else ("^", script)
        is_atomic = script.replace(".", "").isdecimal() or len(script) == 1
        return base + operator + (script if is_atomic else self.add_parentheses(script))

    def add_subscript(self, base: str, *scripts: str) -> str:
        if all(script in SUBSCRIPTS or script.isdecimal() for script in scripts):
            return base + "".join(map(SUBSCRIPTS.__getitem__, "".join(scripts)))
        if base in ("∇", "∇²", "argmin", "argmax", "Σ", "∑", "∏", "I", "1"):
            return f"{base}_{','.join(scripts)}"
        return f"{base}[{', '.join(scripts)}]"

    def format_size(self, size: Dimension) -> str:
        text = super().format_size(size)
        return self.add_parentheses(text) if isinstance(size, SizeExpression) else text

    def format_magnitude(self, value: Fraction) -> Fragment:
        if value in _FRACTIONS:
            return Fragment(_FRACTIONS[value], Precedence.FRACTION)
        if digits := to_decimal_notation(value):
            if not digits[1]:
                return Fragment(digits[0])
            power = self.add_superscript("10", str(digits[1]))
            return Fragment(
                power if digits[0] == "1" else f"{digits[0]}·{power}", Precedence.PRODUCT
            )
        return Fragment(str(value), Precedence.PRODUCT)

    @cached_property
    def _has_multiletter_names(self) -> bool:
        """Whether `ab` could be taken for one name."""
        return "d" in self.names or any(map(self._is_multiletter_name, self.names))

    def _is_multiletter_name(self, name: str) -> bool:
        stem, _, subscript = split_name(name)
        return len(GREEK.get(stem, stem)) > 1 or not (subscript.isdigit() or not subscript)

    def _is_compact(self, factor: Expr, text: str) -> bool:
        """Return True if `factor` needs no space next to another, as a letter or a bracket."""
        if "^" in text.rpartition(")")[2] or text.endswith(")") != text.startswith("("):
            return text.startswith("(") and "^" not in text
        while isinstance(factor, Transpose | Power | Entry | Neg):
            factor = factor.args[0]
        is_sign = text.lstrip("−")[0] in "‖|∇∂∑∏√½⅓¼¾[" or isinstance(factor, Binder)
        is_call = text[0] != "(" and "(" in text
        return not (is_sign or is_call or isinstance(factor, Differential))

    def get_factor_separator(self, left: Expr, right: Expr, before: str, after: str) -> str:
        if after[0].isnumeric() and not after.startswith(("1ₘ", "1ₙ", "1ₖ")):
            return "·"
        compact = self._is_compact(left, before) and self._is_compact(right, after)
        if (
            not compact
            or after[0] == "1"
            or (self._has_multiletter_names and not before.isdecimal())
        ):
            return " "
        return " " if before.endswith(")") and after[0] != "(" else ""

    def format_factor(self, factors: tuple[Expr, ...], position: int) -> str:
        text = super().format_factor(factors, position)
        is_bare = self.format_fragment(factors[0]) == (text, Precedence.PRODUCT)
        if position == 0 and is_bare and "/" in text and not isinstance(factors[0], Mul):
            # 1/m x could be read as 1/(m x); 1/(2m) Σ could not.
            if text.endswith(")") and isinstance(factors[1], IndexSum):
                return text
            unsigned = text.removeprefix("−")
            return text.removesuffix(unsigned) + self.add_parentheses(unsigned)
        return text

    def format_fraction(self, numerator: str, denominator: str) -> Fragment:
        return Fragment(f"{numerator}/{denominator}", Precedence.PRODUCT)

    def _format_div(self, expr: Div) -> Fragment:
        numerator, denominator = expr.args
        for value in _FRACTIONS:
            if expr.args == (Number(value.numerator), Number(value.denominator)):
                return self.format_magnitude(value)
        denominator_text = self.format_expression(denominator, Precedence.POWER)
        if denominator.is_scalar:
            return self.format_fraction(
                self.format_expression(numerator, Precedence.PRODUCT), denominator_text
            )
        return Fragment(
            f"{self.format_first_entrywise_operand(numerator)} ⊘ {denominator_text}",
            Precedence.PRODUCT,
        )

    def format_big_operator(self, expr: Binder) -> str:
        sign = ("∑" if "Sigma" in self.names else "Σ") if isinstance(expr, IndexSum) else "∏"
        index = self.format_expression(expr.index)
        if any(_is_slice_entry(node, expr.index) for node in expr.body.walk()):
            return f"{sign}[{index}=1…{self.format_size(expr.index.size)}]"
        return self.add_subscript(sign, index)

    def format_word_operand(self, expr: Symbol | Named) -> str:
        text = self.format_expression(expr)
        return self.add_parentheses(text) if self._is_multiletter_name(expr.name) else text

    def format_nabla(self, order: str, *variables: Symbol) -> str:
        names = ",".join(map(self.format_expression, dict.fromkeys(variables)))
        return f"{self.add_superscript('∇', order)}_{names} "

    def format_function(self, name: str, typography: Typography, *args: Expr) -> Fragment:
        text, is_matrix = self.format_arguments(*args), args[0].shape.is_matrix
        match typography.delimiter:
            case "norm" if typography.subscript and not typography.subscript.isdecimal():
                return Fragment(f"‖{text}‖_{typography.subscript}", Precedence.POWER)
            case "norm" if typography.subscript:
                return Fragment(
                    self.add_subscript(f"‖{text}‖", typography.subscript), Precedence.POSTFIX
                )
            case "norm":
                return Fragment(f"‖{text}‖")
            case "absolute" if not (is_matrix or text.startswith("|") or text.endswith("|")):
                return Fragment(f"|{text}|")
            case "root" if not is_matrix:
                return Fragment("√" + self.add_parentheses(text))
        return self.format_call(name, *args)

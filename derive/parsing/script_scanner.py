"""Scans subscripts and superscripts, for both LaTeX and Unicode."""

import re
from fractions import Fraction

from derive.parsing.format_1 import uses_format_1_names
from derive.parsing.operator_scope import BigOperator
from derive.parsing.subscripts import parse_subscript
from derive.parsing.sum_limits import parse_limits, to_bracket_form
from derive.parsing.token_stream import TokenStream
from derive.printing.names import NAME_PATTERN, SUBSCRIPTS, SUPERSCRIPTS

_FROM_SUPERSCRIPT = {
    script_character: plain for plain, script_character in SUPERSCRIPTS.items()
} | {"⊤": "T"}
_FROM_SUBSCRIPT = {script_character: plain for plain, script_character in SUBSCRIPTS.items()}
SUPERSCRIPT_PATTERN, SUBSCRIPT_PATTERN = (
    f"[{''.join(_FROM_SUPERSCRIPT)}]+",
    f"[{''.join(_FROM_SUBSCRIPT)}]+",
)
_SHIFTED_EXAMPLE = r"\((([A-Za-z])[-+][0-9]+)\)(T?)"  # x^{(t-1)}
# A class label with an optional index on either side: `y_i`, `iy_i` or `y^(i),j`.
_LABEL_SUBSCRIPT = r"([a-z])?,?([a-z](?:_[a-z]|\^\([a-z]\))),?([a-z])?"


class ScriptScanner(TokenStream):
    is_latex = False

    def emit_transpose(self, inverse: bool) -> None:
        if inverse:
            self.emit_token("POSTFIX", ("call", "inv"))
        self.emit_token("POSTFIX", ("transpose", None))

    def scan_bracket_subscript(self) -> bool:
        """Scan `X[i, j]` and return True, or return False if the bracket only groups."""
        is_plain = self.match_lookahead(r"[\w\s,:]*\]")
        if self.after_number or (self.spaced and not is_plain):
            return False
        inside = self.match_lookahead(r"((?:[^][]|\[[^][]*\])*)\]")
        if inside and re.search(r"[<>=≤≥≠]|\\[lgn]eq?(?![a-z])", inside[1]):
            return False  # an Iverson bracket
        if not inside:
            raise self.location.make_error("This subscript is never closed", "Add a `]`.")
        if self.is_latex and re.match(r"\s*[0-9]+\s*[-+]\s*[^\s]", inside[1]):
            raise self.location.make_error(
                "It is ambiguous whether this bracket is a subscript or a factor",
                "For a product, use parentheses; in a subscript, write the index first.",
            )
        self.position = inside.end()
        self.emit_entry([part.strip() for part in inside[1].split(",")], by_convention=False)
        return True

    def emit_entry(self, parts: list[str], by_convention: bool) -> None:
        if len(parts) == 2 and ":" in parts and sum(":" in part for part in parts) == 1:
            if parts[0] == ":":
                self.emit_token("POSTFIX", ("transpose", None))
            parts.remove(":")
        texts = [to_bracket_form(part, self.indices) for part in parts]
        is_latex = self.is_latex or by_convention
        subscript = parse_subscript(texts, by_convention, is_latex, self.location)
        self.emit_token("POSTFIX", ("entry", subscript))

    def scan_small_scripts(self, text: str) -> None:
        lower_script = "".join(_FROM_SUBSCRIPT.get(character, "") for character in text)
        upper_script = "".join(_FROM_SUPERSCRIPT.get(character, "") for character in text)
        upper_script = self.apply_scripts(lower_script, upper_script)
        if not upper_script:
            return
        power = re.fullmatch(r"(o?)(-?)([0-9]{1,9}|[a-z])(T?)", upper_script)
        if not power:
            raise self.location.make_error(
                "This superscript cannot be parsed", "Write it after `^`."
            )
        self.emit_token("POWER", ".^" if power[1] else "^")
        if power[2]:
            self.emit_token("SIGN", "-")
        self.emit_token(
            "ATOM", ("number", Fraction(power[3])) if power[3].isdigit() else ("name", power[3])
        )
        if power[4]:
            self.emit_transpose(inverse=False)

    def apply_scripts(self, lower_script: str, upper_script: str) -> str:
        """Scan a subscript, and a superscript that is an example's index or a transpose.

        Returns the superscript if it is an exponent.
        """
        example = re.fullmatch(r"\(([A-Za-z]|[0-9]+)\)(.*)", upper_script)
        shifted = re.fullmatch(_SHIFTED_EXAMPLE, upper_script) if not lower_script else None
        if example and example[1].isdigit() and self.last_name:
            self.apply_subscript(example[1])
        elif example and example[1] in self.indices and example[2] in ("", "T"):
            columns = self.parse_index_names(lower_script)
            if re.search("[-+]", lower_script[1:]):
                columns = [lower_script]
            elif lower_script and not columns:
                self.apply_subscript(lower_script)
            self.emit_entry([example[1], *columns], by_convention=True)
            lower_script = ""
        elif shifted and shifted[2] in self.indices and self.last_name not in ("", "e"):
            self.emit_entry([shifted[1]], by_convention=True)
            example, upper_script = None, shifted[3]
        else:
            example = None
        upper_script = example[2] if example else upper_script
        if lower_script:
            self.apply_subscript(lower_script)
        if upper_script in ("T", "-T", "-1T"):
            self.emit_transpose(inverse=upper_script != "T")
            return ""
        return upper_script

    def parse_index_names(self, subscript: str) -> list[str]:
        """Return the indices in `subscript`, or [] if it is part of a name."""
        parts = subscript.split(",") if "," in subscript else list(subscript)
        if subscript in self.indices:
            parts = [subscript]
        is_named = f"{self.last_name}_{subscript}" in self.declared_names
        if uses_format_1_names() and self.last_name and re.fullmatch(r"\w+", subscript):
            is_named |= not self.indices.issuperset(parts)  # x_{i1} and θ_{y_i} were names
        is_label = to_bracket_form(subscript, self.indices) != subscript
        if is_label and (label := re.fullmatch(_LABEL_SUBSCRIPT, subscript)):
            return [] if is_named else [part for part in label.groups() if part]
        has_index = not self.indices.isdisjoint(parts) or ":" in parts
        literals = "0123456789" if has_index and len(parts) == 2 else ""
        return [] if is_named or not set(parts) <= {*self.indices, ":", *literals} else parts

    def apply_subscript(self, text: str) -> None:
        last = self.tokens[-1] if self.after_operand else None
        if last is None:
            raise self.location.make_error(
                "A subscript is not allowed here",
                "A function takes none: write log(x)/log(2) for a base, or huber(r, delta).",
            )
        if last.type == "CLOSE" and last.value == "2 or F":
            last.value = text
        elif text == "+":
            self.emit_token("POSTFIX", ("call", "relu"))
        elif (
            self.last_name == "I"
            and "I" not in self.declared_names
            and not self.parse_index_names(text)
        ):
            last.value = ("identity", text)
        elif last.value in (("number", 1), ("ones", None)) and re.fullmatch(
            rf"{NAME_PATTERN}(?:[-+]\w+)*", text
        ):
            last.value = ("ones", text)
        elif indices := self.parse_index_names(text):
            self.emit_entry(indices, by_convention=True)
        elif self.last_name and re.fullmatch("[A-Za-z0-9_]+", text):
            self.append_suffix(text)
        else:
            self.emit_entry(text.split(","), by_convention=True)

    def scan_big_operator(self, text: str) -> None:
        lower_script = (
            "".join(_FROM_SUBSCRIPT.get(character, "") for character in text)
            or text.partition("_")[2][:1]
        )
        upper_script = "".join(_FROM_SUPERSCRIPT.get(character, "") for character in text)
        self.emit_big_operator("prod" if text[0] == "∏" else "sum", lower_script, upper_script)

    def emit_big_operator(self, function: str, lower_script: str, upper_script: str) -> None:
        """Emit the token for Σ or ∏, with its index ranges."""
        ranges = parse_limits(lower_script, upper_script, self.indices, self.text, self.location)
        for each in ranges:
            index, *limits = each.args or [each]
            self.indices.update([index.value], *(limit.value for limit in limits))
        function = "Σ" if function == "sum" and not ranges else function
        self.emit_token("PREFIX", BigOperator(function, tuple(ranges)))

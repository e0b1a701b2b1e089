"""Scans LaTeX into the tokens of the notation."""

import re
from fractions import Fraction

from derive.distributions import DISTRIBUTIONS
from derive.parsing import latex_commands as commands
from derive.parsing.keywords import (
    ALIASES,
    LATEX_COMMANDS,
    PREFIX_ALIASES,
    RESERVED,
    SOFT_KEYWORDS,
    make_unknown_function_error,
)
from derive.parsing.latex_layout import TERM_END, LatexLayoutScanner
from derive.parsing.scanner import BRACKET_FOLLOWS, PATTERNS, compile_patterns
from derive.parsing.syntax import Syntax, Token
from derive.parsing.token_rewriting import is_indicator_symbol
from derive.printing.names import GREEK, GREEK_NAMES, NAME_PATTERN

_SIZING_COMMAND = re.compile(r"\\(?:m?left|[bB]igg?l?)\s*\Z")
_INDEX_EXPRESSION = r"\s*(?:[ijklmnt](?:\s*[-+]\s*[0-9]+)?|[0-9]+)\s*\\(?:m?right|[bB]ig)"
# Braces that do not group: an empty pair, or a pair around a sized delimiter or an operator.
_INERT_BRACES = (
    r"\{\s*(?:\\[bB]igg?[lrm]?\s*(?:\\[A-Za-z]+|\\?[^\w\s])|[-+=]|\\(?:cdot|times|mid))?\s*\}"
)
_ROW_SPACING = r"\\\\\s*\[\s*-?[0-9.]+\s*(?:pt|em|ex|mm)\s*\]"
_DISTRIBUTION_FOLLOWS = rf"\s*(?:\\[a-z]+\s*\{{)?(?:N\b|{'|'.join(DISTRIBUTIONS)})"
_WIDE_SPACE = re.compile(r"\\q?quad\s*\Z")


class LatexScanner(LatexLayoutScanner):
    is_latex = True
    pattern = compile_patterns(
        {
            "space": rf"[\s&]+|{_ROW_SPACING}|~(?!{_DISTRIBUTION_FOLLOWS})",
            "command": commands.COMMAND.pattern,
            "inert_braces": _INERT_BRACES,
            "script": r"[_^]",
            "letters": r"[A-Za-z](?![\u0300-\u036f])",
            "greek": f"[{''.join(GREEK_NAMES)}](?![\u0300-\u036fᵢⱼₖ])",
            **{
                name: pattern
                for name, pattern in PATTERNS.items()
                if name not in ("space", "word", "greek", "order", "transpose", "norm_order")
            },
        }
    )

    fraction_end: Token | None = None  # the last token of the most recent \frac

    def scan_inert_braces(self, text: str) -> None:
        is_empty = not text[1:-1].strip()
        if (
            is_empty
            and self.match_lookahead(r"\s*\^\s*\{?\s*(?:[tT]|\\top)\s*\}?\s*[\w\\]")
            and (self.spaced or not self.tokens or self.tokens[-1].type != "POSTFIX")
        ):
            raise self.location.make_error(
                "It is ambiguous which factor this superscript transposes", "Write A^T."
            )
        self.scan_range(self.start + 1, self.position - 1)

    def scan_command(self, text: str) -> None:
        name = text[1:]
        if name in commands.SPACES or name in commands.IGNORED:
            self.spaced = self.spaced or name in commands.SPACES
        elif name in commands.LEFT or name in commands.RIGHT:
            self.scan_sized_bracket("left" if name in commands.LEFT else "right")
        elif name in commands.OPENING:
            if not self.scan_braced_array():
                self.open_bracket(commands.OPENING[name])
        elif name in commands.CLOSING:
            self.scan_closing(commands.CLOSING[name])
        elif name in commands.BARS:
            self.scan_bar(commands.BARS[name])
        elif name in commands.SIGNS:
            self.scan_operator(commands.SIGNS[name])
        elif name in ("sum", "prod") or (
            name == "Sigma" and self.match_lookahead(r"\s*_\s*\{\s*\w\s*=")
        ):
            self.emit_limits("prod" if name == "prod" else "sum", *self.consume_scripts())
        elif name in commands.LETTERS:
            self.emit_letter(commands.LETTERS[name])
        else:
            self.scan_macro(name)

    def emit_limits(self, function: str, *spans: tuple[int, int] | None) -> None:
        lower, upper = (self.strip_markup(*span) if span else "" for span in spans)
        self.emit_big_operator(function, lower, upper)

    def scan_macro(self, name: str) -> None:
        if name in commands.FRACTIONS:
            self.emit_token("FUNCTION", commands.FRACTIONS[name])
            self.open_bracket("(")
            self.scan_group(*self.consume_argument())
            self.scan_operator(",")
            self.scan_group(*self.consume_argument())
            self.scan_closing(")")
            self.fraction_end = self.tokens[-1]
        elif name in commands.INFIX_FRACTIONS:
            self.scan_infix_fraction(name)
        elif name == "sqrt":
            self.scan_root()
        elif name in ("norm", "abs") and self.match_lookahead(r"\s*\{"):
            bar = "‖" if name == "norm" else "|"
            self.open_bracket(bar)
            self.scan_range(*self.consume_argument())
            self.scan_closing(bar)
        elif name in commands.FONTS:
            self.scan_font_command(name)
        elif name in commands.ACCENTS:
            self.scan_accent(commands.ACCENTS[name])
        elif name in commands.IGNORED_WITH_ARGUMENT:
            self.position += bool(self.match_lookahead(r"\*"))
            self.consume_argument()
        elif name in commands.DECORATIONS:
            self.scan_decoration(name)
        elif name in ("begin", "end"):
            self.scan_environment(name)
        elif name in ("underset", "overset", "stackrel"):
            self.scan_stacked_symbol(name)
        elif name in LATEX_COMMANDS:
            self.emit_function(LATEX_COMMANDS[name])
        elif name in SOFT_KEYWORDS - {"dot"} or super().is_function(name):
            self.emit_function(name)
        else:
            hint = commands.HINTS.get(name, "Write out any macro of your own.")
            raise self.location.make_error(f"The command `\\{name.strip()}` is not supported", hint)

    def scan_stacked_symbol(self, name: str) -> None:
        annotation, symbol = self.consume_argument(), self.consume_argument()
        word = self.strip_markup(*symbol)
        if name == "underset" and word in ("max", "min", r"\sum", r"\prod"):
            self.emit_limits(word[1:] if word[0] == "\\" else f"{word}_over", annotation, None)
        elif word in (r"\sim", "=") or word.startswith((r"\underbrace", r"\overbrace")):
            self.scan_range(*symbol)
        else:
            raise self.location.make_error(
                f"`\\{name}` is supported only on min, max, a sum, `=` and `\\sim`"
            )

    def emit_function(self, name: str) -> None:
        subscript, superscript = self.consume_scripts()
        if name in ("min", "max") and subscript:
            self.emit_limits(f"{name}_over", subscript, superscript)
            return
        self.emit_token("FUNCTION", ALIASES.get(name, name))
        if superscript:
            self.set_function_exponent(self.strip_markup(*superscript))
        base = self.strip_markup(*subscript) if subscript else None
        if base is None or (name == "log" and base == "e"):
            return
        if name != "log" or not re.fullmatch("[2-9]|[1-9][0-9]{1,3}", base):
            raise self.location.make_error(
                f"This subscript on {name} is not supported",
                "Write log(x)/log(b) for a base, or huber(r, delta).",
            )
        self.tokens[-1].base = Syntax("number", self.location, Fraction(base))

    def scan_root(self) -> None:
        degree = self.match_lookahead(r"\s*\[\s*([1-9][0-9]?)\s*\]")
        if degree:
            self.position = degree.end()
        else:
            self.emit_token("FUNCTION", "sqrt")
        self.scan_group(*self.consume_argument())
        if degree:
            self.scan_operator("^")
            self.emit_token("ATOM", ("number", Fraction(1, int(degree[1]))))

    def scan_sized_bracket(self, side: str) -> None:
        delimiter = self.match_lookahead(r"\s*([.<>|]|\\\||\\[vV]ert(?![A-Za-z]))")
        if not delimiter:
            return
        self.position = delimiter.end()
        sign = {"<": "⟨", ">": "⟩"}.get(delimiter[1]) or commands.BARS.get(
            delimiter[1][1:], delimiter[1]
        )
        if sign != ".":
            self.open_bracket(sign) if side == "left" else self.scan_closing(sign)

    def scan_bracket_subscript(self) -> bool:
        """Treat `[` as grouping after a fraction, or if it is sized and contains no index."""
        is_sized = _SIZING_COMMAND.search(self.text, max(self.start - 20, 0), self.start)
        is_sum_bracket = self.match_lookahead(r"\s*\\(?:sum|prod|frac|log|ln)")
        if (
            is_sum_bracket
            or (self.tokens[-1].type == "CLOSE" and self.fraction_end in self.tokens[-2:])
            or (is_sized and not self.match_lookahead(_INDEX_EXPRESSION))
        ):
            return False
        return super().scan_bracket_subscript()

    def scan_closing(self, text: str) -> None:
        opening = self.open_brackets[-1] if self.open_brackets else None
        super().scan_closing(text)
        if opening is None or self.text[opening.location.offset] != "{":
            return
        # Braces around one name or one pair of bars only set the font or the spacing.
        start = self.find_token_index(opening)
        inside = self.tokens[start + 1 : -1]
        is_norm = sum(token.value == "‖" for token in inside) == 1 and inside[0].value == "‖"
        is_norm = is_norm and inside[-1].value == "2 or F"
        is_argument = start > 0 and self.tokens[start - 1].type == "FUNCTION"
        is_word = len(inside) == 1 and inside[0].type in ("FUNCTION", "PREFIX")
        if is_word or ((len(inside) == 1 or is_norm) and not is_argument):
            self.tokens[start:] = inside

    def scan_operator(self, text: str) -> None:
        if text in ("/", "⊙"):
            self.emit_token("TIMES", "slash" if text == "/" else text)
        else:
            super().scan_operator(text)

    def is_function(self, word: str) -> bool:
        if self.is_soft_keyword(word) and word not in self.declared_names:
            return word in PREFIX_ALIASES or self.is_called(rf"\}}?{BRACKET_FOLLOWS}")
        return super().is_function(word)

    def scan_letters(self, text: str) -> None:
        """Each letter is a name, unless the run is declared, a function or a Greek letter."""
        self.position = self.start
        if escaped := self.match_lookahead(r"[A-Za-z][A-Za-z0-9]*+(?:\\_[A-Za-z0-9]+)+"):
            self.position = escaped.end()
            self.emit_name(escaped[0].replace("\\", ""))
            return
        for pattern in (NAME_PATTERN, "[A-Za-z][A-Za-z0-9]*", "[A-Za-z]+"):
            word = re.compile(pattern).match(self.text, self.start, self.end)
            assert word
            self.position = word.end()
            if self.scan_keyword(word[0]):
                return
            if word[0] in self.declared_names or word[0] in GREEK or self.is_function(word[0]):
                self.emit_letter(word[0]) if word[0] in GREEK else self.scan_word(word[0])
                return
        run = self.text[self.start : self.position]
        if (
            len(run) > 2
            and self.match_lookahead(r"\(")
            and not set(run) <= set(self.declared_names)
        ):
            raise make_unknown_function_error(run, self.location)
        self.position = self.start + 1
        self.emit_name(text)

    def scan_greek(self, text: str) -> None:
        self.emit_letter(GREEK_NAMES[text])

    def emit_letter(self, name: str) -> None:
        is_called = name not in self.declared_names and self.match_lookahead(BRACKET_FOLLOWS)
        if is_called and name == "sigma" and name in self.always_called_letters:
            self.emit_token("FUNCTION", "sigmoid")
        else:
            self.emit_name(name)

    def scan_font_command(self, font: str) -> None:
        if font == "operatorname" and self.match_lookahead(r"\*"):
            self.position += 1
        span = self.consume_argument()
        word = self.strip_markup(*span).replace("const.", "const")
        if re.match(r"(?i)s\.?t\.?$|subjectto|suchthat", word) and word not in self.declared_names:
            raise self.location.make_error(
                "Constraints are not supported", "Add a penalty to the loss."
            )
        if self.scan_keyword(word):
            return
        if not word:
            self.spaced = True
        elif font in commands.TEXT_FONTS and self.is_prose(word, self.text[slice(*span)].strip()):
            self.skip_remark(word, self.text[slice(*span)].strip())
        elif font in commands.BOLD_FONTS and word == "1":
            self.emit_token("ATOM", ("ones", None))
        elif font == "mathbb" and word != "I":
            raise self.location.make_error(
                f"\\mathbb{{{word[:20]}}} is not supported", "Write an expectation as a mean."
            )
        elif self.is_function(word) or (font == "operatorname" and word in SOFT_KEYWORDS):
            self.emit_function(word)
        elif word.lower() in RESERVED or (
            word not in self.declared_names and self.is_function(word.lower())
        ):
            self.emit_function(word.lower())
        elif font == "operatorname" and word not in (*self.declared_names, "I", "N"):
            raise make_unknown_function_error(word, self.location)
        elif font in (*commands.TEXT_FONTS, "operatorname") and re.fullmatch(NAME_PATTERN, word):
            self.emit_name(word)
        elif re.fullmatch(r"[\w\\]*", word):
            self.scan_range(*span)
        else:
            self.scan_group(*span)

    def is_prose(self, word: str, text: str) -> bool:
        r"""Return True if `\text{text}` is not a name. `word` is `text` without spaces."""
        is_remark = re.fullmatch(r"\([A-Za-z]{4,}[-\w]*\)", word)
        is_phrase = re.fullmatch(r"[A-Za-z]{2,}(?: +[A-Za-z]+)+", text) and (
            self.after_operand
            and _WIDE_SPACE.search(self.text, max(self.start - 20, 0), self.start)
        )
        is_prose = is_remark or is_phrase or self.is_prose_word(word)
        return bool(is_prose) and word not in self.declared_names

    def skip_remark(self, word: str, text: str) -> None:
        """Only a remark in parentheses at the end of a term cannot change the formula."""
        if not (word.startswith("(") and self.after_operand and self.match_lookahead(TERM_END)):
            raise self.location.make_error(
                f"The text `{text[:30]}` is not part of a formula", "Remove it, or use `where`."
            )

    def scan_accent(self, accent: str) -> None:
        count = len(self.tokens)
        self.scan_range(*self.consume_argument())
        rest = self.tokens[count + 1 :]
        del self.tokens[count + 1 :]
        is_name = len(self.tokens) > count and self.last_name
        if not is_name or any(token.type != "POSTFIX" for token in rest):
            raise self.location.make_error("An accent applies to exactly one name")
        self.append_suffix(accent)
        self.tokens += rest

    def scan_script(self, text: str) -> None:
        self.position = self.start
        subscript_span, superscript_span = self.consume_scripts()
        subscript = (
            re.sub(r"\\cdot|\\bullet", ":", self.strip_markup(*subscript_span))
            if subscript_span
            else ""
        )
        superscript = self.strip_markup(*superscript_span) if superscript_span else ""
        if subscript_span and not superscript and self.is_indicator_subscript(subscript):
            self.tokens.pop()
            self.scan_group(*subscript_span)
            return
        if subscript and self.tokens and self.tokens[-1].value == "2 or F":
            self.tokens[-1].value = re.sub(
                r"^(?:ell|L)_?(?=[0-9]|inf)", "", subscript.replace("∞", "inf")
            )
            subscript = ""
        if self.last_name and (layer := re.fullmatch(r"\[([0-9]+)\](T?)", superscript)):
            superscript = f"({layer[1]}){layer[2]}"
        if self.tokens and self.tokens[-1].value == ("number", 1) and superscript == "T":
            self.tokens[-1].value = ("ones", None)
        if superscript in ("*", r"\star") and self.last_name:
            self.append_suffix("star")
            superscript = ""
        if superscript == "+":
            raise self.location.make_error(
                "It is ambiguous whether this is the positive part or the pseudoinverse",
                "Write max(0, ...) for the positive part; the pseudoinverse is not supported.",
            )
        if self.apply_scripts(subscript, superscript) and superscript_span:
            self.scan_exponent(*superscript_span)

    def is_indicator_subscript(self, subscript: str) -> bool:
        return (
            bool(self.tokens)
            and self.has_comparison(subscript)
            and (
                self.tokens[-1].value == ("number", 1)
                or is_indicator_symbol(self.tokens[-1], self.declared_names)
            )
        )

    def emit_entry(self, parts: list[str], by_convention: bool) -> None:
        is_row = len(parts) == 2 and parts[1] == ":"
        super().emit_entry(parts, by_convention)
        if is_row:
            self.emit_token("POSTFIX", ("transpose", None))

    def scan_exponent(self, start: int, end: int) -> None:
        entrywise = re.compile(r"\s*\\(?:circ|odot)(?![a-z])").match(self.text, start, end)
        if self.last_name == "e" and "e" not in self.declared_names and not entrywise:
            self.tokens[-1].type, self.tokens[-1].value = "FUNCTION", "exp"
        elif self.after_operand:
            self.scan_operator(".^" if entrywise else "^")
        else:
            raise self.location.make_error(
                "A superscript is not allowed here", r"For a function's power, write (\tanh x)^2."
            )
        self.scan_group(entrywise.end() if entrywise else start, end)

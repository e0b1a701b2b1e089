"""Scans LaTeX's arguments, groups, environments and decorations."""

import re
from functools import cached_property

from derive.parsing import latex_commands as commands
from derive.parsing.scanner import Scanner
from derive.parsing.source_location import SourceLocation
from derive.parsing.syntax import Token

_PADDING = r"(?:[\s,.;:~$]|\\[,;:! ]|\\q?quad\b)*+"
_TEXT = r"\\(?:text\w*|mathrm|mbox|operatorname)\s*\{"
_CONDITION_WORD = r"(?:if|for|when|where)\b"
_CONDITION_PREFIX = re.compile(
    rf"{_PADDING}(?:(\{{)?{_TEXT}{_PADDING}(?i:{_CONDITION_WORD}){_PADDING}\}}(?(1)\}})"
    rf"|{_CONDITION_WORD})?"
)
_CONDITION_IN_TEXT = re.compile(
    rf"{_PADDING}{_TEXT}\s*{_CONDITION_WORD}\s*\$([^$]+)\${_PADDING}\}}{_PADDING}"
)
_CONDITION_START = re.compile(rf"{_TEXT}{_PADDING}(?:{_CONDITION_WORD}|otherwise|else)")
_TRAILING_PADDING = re.compile(rf"(?:{_TEXT}[\s,.;]*\}}|[\s,.;$]|\\[,;:! ]|\\q?quad)\Z")
TERM_END = r"(?:[\s&]|\\[,;:! \\]|\\q?quad|\\right|\\[bB]igg?r?)*+(?:[-+=,)\]}]|\\}|\\end|\Z)"
_CASES_SEPARATOR = re.compile(
    r"(?P<row>\\\\(?:\s*\[\s*-?[0-9.]+\s*[a-z]{2}\s*\])?|\\cr\b)|(?P<cell>&)"
    r"|(?P<open>\\begin\b|\{)|(?P<close>\\end\b|\})|\\[\s\S]"
)


class LatexLayoutScanner(Scanner):
    @cached_property
    def closing_brace_offsets(self) -> dict[int, int]:
        return commands.match_braces(self.text)

    def consume_argument(self) -> tuple[int, int]:
        """Consume one TeX argument, and return its start and end offsets."""
        while self.position < self.end and self.text[self.position].isspace():
            self.position += 1
        start = self.position
        if start == self.end or self.text[start] in "}^_":
            raise self.location.make_error("An argument is missing after this", "Put it in braces.")
        if self.text[start] == "{":
            if self.closing_brace_offsets.get(start, self.end) >= self.end:
                raise SourceLocation(self.source, start).make_error(
                    "This `{` is never closed", "Add a `}`."
                )
            self.position = self.closing_brace_offsets[start] + 1
            return start + 1, self.position - 1
        command = commands.COMMAND.match(self.text, start, self.end)
        self.position = command.end() if command else start + 1
        if command and command[0][1:] in (*commands.FONTS, *commands.ACCENTS):
            with self.enter_nesting():
                self.consume_argument()
        return start, self.position

    def consume_scripts(self) -> tuple[tuple[int, int] | None, tuple[int, int] | None]:
        """Consume a subscript and a superscript, in either order, and return their ranges."""
        spans: dict[str, tuple[int, int]] = {}
        pattern = r"(?:\s|\\(?:no)?limits|\\!)*([_^])"
        while (match := self.match_lookahead(pattern)) and match[1] not in spans:
            self.position = match.end()
            # Unlike TeX, take all digits as the script in x^-1 and x^10.
            if number := self.match_lookahead(r"-?[0-9]+(?:\.[0-9]+)?|-T"):
                spans[match[1]], self.position = number.span(), number.end()
            else:
                spans[match[1]] = self.consume_argument()
        return spans.get("_"), spans.get("^")

    def strip_markup(self, start: int, end: int) -> str:
        return commands.remove_markup(self.text[start:end])

    def scan_range(self, start: int, end: int) -> None:
        resume, origin, self.position = self.position, self.start, start
        with self.enter_nesting():
            self.scan_to(end)
        self.position, self.start = resume, origin

    def scan_group(self, start: int, end: int) -> None:
        self.open_bracket("{")
        opening = self.tokens[-1]
        self.scan_range(start, end)
        if not self.open_brackets or self.open_brackets[-1] is not opening:
            raise self.location.make_error("The brackets in this argument do not pair up")
        self.close_bracket("}")

    def scan_infix_fraction(self, name: str) -> None:
        r"""Scan the `\over` of `{a \over b}`. The denominator extends to the closing brace."""
        opening = self.open_brackets[-1] if self.open_brackets else None
        enclosing_braces = [
            (start, end)
            for start, end in self.closing_brace_offsets.items()
            if opening and opening.value == "{" and start < self.start < end <= self.end
        ]
        if opening and not enclosing_braces:
            raise self.location.make_error(
                f"It is ambiguous how far `\\{name}` extends", r"Write \frac{...}{...}."
            )
        end = max(enclosing_braces)[1] if opening else self.end
        index = self.find_token_index(opening) + 1 if opening else 0
        numerator = self.tokens[index:]
        del self.tokens[index:]
        self.emit_token("FUNCTION", commands.INFIX_FRACTIONS[name])
        self.open_bracket("(")
        self.open_bracket("{")
        self.tokens += numerator
        self.close_bracket("}")
        self.scan_operator(",")
        self.scan_group(self.position, end)
        self.close_bracket(")")
        self.position = end

    def find_token_index(self, token: Token) -> int:
        return next(n for n in reversed(range(len(self.tokens))) if self.tokens[n] is token)

    def scan_decoration(self, name: str) -> None:
        r"""Scan the argument of `\underbrace` or `\boxed`, and skip its annotation."""
        if name == "textcolor":
            self.consume_argument()
        span = self.consume_argument()
        if name.endswith("brace"):
            self.consume_scripts()
        previous = self.tokens[-1] if self.tokens else None
        starts_term = not previous or previous.type in ("OPEN", "RELATION", "_COMMA")
        is_added = previous and (previous.type, previous.value) == ("SIGN", "+")
        is_term = (starts_term or is_added) and self.match_lookahead(TERM_END)
        if is_term or self.text[slice(*span)].lstrip().startswith(("+", "-")):
            self.scan_range(*span)
            return
        first, depth = len(self.tokens), 0
        self.scan_group(*span)
        for token in self.tokens[first:]:
            depth += (token.type == "OPEN") - (token.type == "CLOSE")
            if token.type == "SIGN" and depth == 1:
                raise self.location.make_error(
                    f"It is ambiguous whether `\\{name}` groups the sum inside it",
                    "Put brackets around what you mean.",
                )

    def scan_environment(self, command: str) -> None:
        name = self.text[slice(*self.consume_argument())].strip()
        if re.fullmatch(commands.LAYOUT_ENVIRONMENT, name):
            self.spaced = True
        elif command == "begin" and name in ("cases", "dcases", "cases*", "dcases*"):
            self.scan_cases()
        else:
            raise self.location.make_error(
                f"`\\{command}{{{name[:20]}}}` is not supported here", "Declare a matrix by name."
            )

    def scan_braced_array(self) -> bool:
        r"""Scan `\{\begin{array}...\end{array}\right.` as cases, or return False."""
        begin = self.match_lookahead(
            r"\s*\{?\s*\\begin\s*\{(?:array\}\s*\{[lcr ]*|matrix|aligned)\}"
        )
        if not begin:
            return False
        resume, self.position = self.position, begin.end()
        rows = self.split_rows()
        closing = self.match_lookahead(r"\s*\}?\s*\\right\s*(?:\.|\Z)")
        if not closing:
            self.position = resume
            return False
        self.position = closing.end()
        self.emit_cases(rows)
        return True

    def scan_cases(self) -> None:
        self.emit_cases(self.split_rows())

    def split_rows(self) -> list[list[tuple[int, int]]]:
        r"""Consume an environment through its `\end`, and return the ranges of its cells."""
        rows: list[list[tuple[int, int]]] = [[]]
        start, depth = self.position, 0
        for match in _CASES_SEPARATOR.finditer(self.text, self.position, self.end):
            depth += (match.lastgroup == "open") - (match.lastgroup == "close")
            if depth < 0 or (depth == 0 and match.lastgroup in ("row", "cell")):
                end = self.trim_padding(start, match.start())
                rows[-1] += [(start, end)] if end > start else []
                rows += [[]] if match.lastgroup == "row" else []
                start = match.end()
            if depth < 0:
                self.position = start
                self.consume_argument()
                return [row for row in rows if row]
        raise self.location.make_error("This environment is never closed", r"Add its \end.")

    def trim_padding(self, start: int, end: int) -> int:
        while padding := _TRAILING_PADDING.search(self.text, max(start, end - 20), end):
            end = padding.start()
        return end

    def emit_cases(self, rows: list[list[tuple[int, int]]]) -> None:
        self.emit_token("FUNCTION", "cases")
        self.open_bracket("(")
        for index, cells in enumerate(rows):
            (start, value_end), end = cells[0], cells[-1][1]
            condition_start = cells[1][0] if len(cells) > 1 else end
            if len(cells) == 1 and (word := _CONDITION_START.search(self.text, start, end)):
                value_end, condition_start = self.trim_padding(start, word.start()), word.start()
            word_text = self.strip_markup(condition_start, end).lower().strip(",.;")
            is_default = word_text in ("otherwise", "else", "elsewhere", "o.w", "o/w")
            if not word_text or (is_default and index < len(rows) - 1):
                raise SourceLocation(self.source, start).make_error(
                    "A case is a value, `&` and a condition; only the last can be `otherwise`"
                )
            if index:
                self.scan_operator(",")
            self.scan_group(start, value_end)
            if not is_default:
                self.scan_operator(",")
                self.scan_condition(condition_start, end)
        self.close_bracket(")")

    def scan_condition(self, start: int, end: int) -> None:
        if in_text := _CONDITION_IN_TEXT.fullmatch(self.text, start, end):
            start, end = in_text.span(1)
        elif prefix := _CONDITION_PREFIX.match(self.text, start, end):
            start = prefix.end()
        self.open_bracket("(")
        conjunction = re.compile(rf"(\{{)?{_TEXT}\s*and\s*\}}(?(1)\}})|\\(?:land|wedge)\b")
        for match in conjunction.finditer(self.text, start, end):
            self.scan_group(start, match.start())
            self.scan_operator(".*")
            start = match.end()
        self.scan_group(start, end)
        self.close_bracket(")")

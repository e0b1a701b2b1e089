"""Scans the notation, in ASCII or Unicode, into tokens."""

import re
import unicodedata
from fractions import Fraction
from functools import cached_property
from textwrap import fill

from derive.distributions import DISTRIBUTIONS
from derive.ops import FUNCTIONS
from derive.parsing.call_syntax import AXIS_FUNCTIONS, OPERATOR_FUNCTIONS
from derive.parsing.format_1 import uses_format_1_names
from derive.parsing.groupings import suggest_norm_scripts
from derive.parsing.keywords import (
    ALIASES,
    INTERNAL_FUNCTIONS,
    NUMPY_FUNCTIONS,
    RESERVED,
    SOFT_KEYWORDS,
)
from derive.parsing.limits import MAX_DIGITS
from derive.parsing.product_names import split_product_name
from derive.parsing.script_scanner import SUBSCRIPT_PATTERN, SUPERSCRIPT_PATTERN, ScriptScanner
from derive.parsing.syntax import Token
from derive.parsing.token_rewriting import is_indicator_symbol, rewrite_tokens
from derive.parsing.token_stream import CLOSERS
from derive.printing.names import ACCENTS, GREEK, GREEK_NAMES, NAME_PATTERN

_ACCENT_NAMES = {mark: accent for accent, mark in ACCENTS.items()}
_OPERATORS = {
    **{sign: ("SIGN", sign) for sign in "+-"},
    **dict.fromkeys("*@×", ("TIMES", "*")),
    **{sign: ("TIMES", sign) for sign in ("/", "./", ".*")},
    **dict.fromkeys(("^", "**"), ("POWER", "^")),
    **dict.fromkeys((".^", ".**"), ("POWER", ".^")),
    **{sign: ("RELATION", sign) for sign in ("=", ":=", "<", "<=", ">", ">=", "~", ":")},
    **dict.fromkeys(("!=", "≠"), ("RELATION", "!=")),
    **dict.fromkeys("≤⩽", ("RELATION", "<=")),
    **dict.fromkeys("≥⩾", ("RELATION", ">=")),
    "==": ("RELATION", "="),
    "⊗": ("TIMES", "⊗"),
    "⊙": ("TIMES", ".*"),
    "⊘": ("TIMES", "./"),
    "'": ("POSTFIX", ("transpose", None)),
    "√": ("PREFIX", "sqrt"),
    ",": ("_COMMA", ","),
}
_GREEK = f"[{''.join(GREEK_NAMES)}]"
# Letters that denote a function if they are undeclared and a bracket follows every occurrence.
_LETTER_FUNCTIONS = {"Gamma": "Gamma", "Phi": "normcdf"}
_EIGENVALUE_FUNCTIONS = {"lambda_max": "eigmax", "lambda_min": "eigmin"}
_METHODS = {
    **{name: f"np.{name}" for name in (*AXIS_FUNCTIONS, "dot", "pow")},
    **{name: name for name in ("transpose", "exp", "log", "abs", "sqrt", "tanh")},
    "trace": "tr",
}
_ARRAY_MODULES = ("np", "numpy", "jnp", "math", "torch")
# PyTorch's functions of these names have other defaults or results than NumPy's.
_TORCH_EXCEPTIONS = ("var", "std", "max", "min", "transpose")
_SCIPY_FUNCTION = re.compile(
    r"(?:scipy\.)?(?:special\.(?P<name>\w+)|(?:stats\.)?norm\.(?P<normal>cdf|pdf))(?=\()"
)
PROSE_WORDS = ("if", "else", "for", "forall", "and", "or", "with", "when", "otherwise")
BRACKET_FOLLOWS = r"(?:\s|\\[,!;]|\\m?left|\{?\\[bB]igg?l?)*(?:[(\[{]|\\\{)"
# The method `scan_NAME` handles a match of the group NAME.
PATTERNS = {
    "space": r"\s+",
    "number": r"(?:[0-9]+(?:\.(?![*/^]|T\b)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?",
    "big_operator": (
        rf"(?:[∑∏]|Σ(?=[ᵢⱼₖₗₙₜ]|_[ij]\b))(?:{SUBSCRIPT_PATTERN}|_[a-z]\b)?(?:{SUPERSCRIPT_PATTERN})?"
    ),
    "accented": rf"(?:[A-Za-z]|{_GREEK})[{''.join(_ACCENT_NAMES)}]|[ŷŵâĉĝĥŝûẑȳāūỹãũṽ]",
    "word": NAME_PATTERN,
    "greek": rf"{_GREEK}(?:_[A-Za-z0-9]+|[0-9]+)?",
    "method": rf"\.(?:{'|'.join(_METHODS)})(?=\()",
    "shape": r"\.shape\[[01]\]",
    "string": r"(?:(?<=[,=])|(?<=[,=] ))(?:'[a-z]+'|\"[a-z]+\")",
    "norm_order": r"(?<=[|‖])(?:_?∞|_\*|₂,₁)",
    "transpose": r"\.T(?![A-Za-z0-9_])|\^\s*-?[T⊤ᵀ]",
    "small_scripts": (
        rf"{SUPERSCRIPT_PATTERN}(?:{SUBSCRIPT_PATTERN})?"
        rf"|{SUBSCRIPT_PATTERN}(?:{SUPERSCRIPT_PATTERN})?"
    ),
    "operator": "|".join(map(re.escape, sorted(_OPERATORS, key=len, reverse=True))),
    "factorial": r"!+",
    "conjunction": r"&(?=\s*\([^()]*[<>=])",
    "semicolon": ";",
    "indicator": "[𝟙𝟏]",
    "bar": r"\|\||[|‖]",
    "opening": r"[(\[{⟨]",
    "closing": r"[)\]}⟩]",
    "order": r"_(?:[A-Za-z0-9]+|\+)",
    "vulgar_fraction": r"[¼-¾⅐-⅞]",
    "unknown": r"(?s:.)",
}


def compile_patterns(patterns: dict[str, str]) -> re.Pattern[str]:
    return re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in patterns.items()))


class Scanner(ScriptScanner):
    pattern = compile_patterns(PATTERNS)

    def scan_tokens(self) -> list[Token]:
        self.scan_to(self.end)
        if self.open_brackets:
            bracket = self.open_brackets[-1]
            raise bracket.location.make_error(
                f"This `{bracket.value}` is never closed", f"Add a `{CLOSERS[bracket.value]}`."
            )
        return rewrite_tokens(self.tokens, self.declared_names)

    def scan_to(self, end: int) -> None:
        outer, self.end = self.end, end
        while match := self.pattern.match(self.text, self.position, end):
            self.start, self.position = match.span()
            getattr(self, f"scan_{match.lastgroup}")(match[0])
        self.end = outer

    def scan_space(self, text: str) -> None:
        self.spaced = True

    def scan_unknown(self, text: str) -> None:
        label = unicodedata.name(text, f"U+{ord(text):04X}").lower()
        hint = "A name is an ASCII or Greek letter, then ASCII letters, digits or `_`."
        if not text.isalpha():
            hint = "The operators are + - * / ^ ' .* ./ and .^"
        shown = f"`{text}`" if text.isprintable() else "This character"
        raise self.location.make_error(f"{shown} ({label}) has no meaning here", hint)

    def scan_number(self, text: str) -> None:
        digits, _, power = text.lower().partition("e")
        if (
            len(text) > MAX_DIGITS
            or len(digits.partition(".")[0]) + abs(int(power or 0)) > MAX_DIGITS + 1
        ):
            raise self.location.make_error(
                f"A number is limited to {MAX_DIGITS} digits and to 1e±{MAX_DIGITS}"
            )
        self.emit_number(Fraction(text))

    def scan_vulgar_fraction(self, text: str) -> None:
        self.emit_number(Fraction(unicodedata.numeric(text)).limit_denominator(10))

    def emit_number(self, value: Fraction) -> None:
        is_exponent = len(self.tokens) > 1 and self.tokens[-2].type == "POWER"
        if self.after_number and not is_exponent and not self.match_lookahead(SUBSCRIPT_PATTERN):
            raise self.location.make_error(
                "Two numbers are adjacent", "Join them, or put an operator between them."
            )
        if self.tokens and self.tokens[-1].value == "2 or F" and not self.spaced:
            raise self.location.make_error(
                "It is ambiguous whether this number is a power, a subscript or a factor",
                "Write ^2, _1 or *2.",
                rewrites=suggest_norm_scripts(self.location),
            )
        self.emit_token("ATOM", ("number", value))

    def is_function(self, word: str) -> bool:
        if word in RESERVED or (self.after_tilde and word == "N"):
            return True
        if self.after_tilde and word not in self.declared_names and self.is_called(BRACKET_FOLLOWS):
            return True
        if (
            self.names.internal
            and (word in INTERNAL_FUNCTIONS or word in SOFT_KEYWORDS)
            and self.match_lookahead(r"\(")
        ):
            return True
        is_known = self.is_soft_keyword(word)
        return is_known and word not in self.declared_names and self.is_called(r"\s*[(\[{]")

    @property
    def after_tilde(self) -> bool:
        return bool(self.tokens) and self.tokens[-1].value == "~"

    @staticmethod
    def is_soft_keyword(word: str) -> bool:
        return (
            word in SOFT_KEYWORDS or word in (*DISTRIBUTIONS, "len")
        ) and word not in _LETTER_FUNCTIONS

    def scan_keyword(self, word: str) -> bool:
        """Scan the `axis=` of a call and return True, or return False if `word` is no keyword."""
        equals = self.match_lookahead(r"\s*=(?!=)")
        if not (equals and self.callees and self.callees[-1] and word.isalpha()):
            return False
        is_first = self.tokens[-1] is self.open_brackets[-1] and len(word) > 1
        if self.callees[-1] == "where" or not (is_first or self.tokens[-1].type == "_COMMA"):
            return False
        self.position = equals.end()
        # PyTorch's `dim` is `axis`, but its var and std also divide by n - 1.
        is_axis = word == "dim" and not self.callees[-1].endswith(("var", "std"))
        self.emit_token("KEYWORD", "axis" if is_axis else word)
        return True

    def is_called(self, bracket_pattern: str) -> bool:
        """Return True if a bracket follows, unless it encloses an index, as in `cumsum[i]`."""
        subscript = self.match_lookahead(r"\s*\[[\s:,]*([A-Za-z]\w*)[\w\s,:]*\]")
        if subscript and (
            subscript[1] in self.indices
            or re.search(rf"sum\s*\((?:[\w\s:]+,)*\s*{subscript[1]}\s*[,:]", self.text)
        ):
            return False
        return bool(self.match_lookahead(bracket_pattern))

    def scan_word(self, text: str) -> None:
        if self.scan_keyword(text):
            return
        if scipy := _SCIPY_FUNCTION.match(self.text, self.start, self.end):
            self.position = scipy.end()
            name = scipy["name"] or f"norm{scipy['normal']}"
            if name not in RESERVED | SOFT_KEYWORDS or name in ("gamma", "huber"):
                raise self.location.make_error(f"`{scipy[0][:40]}` is not supported")
            self.emit_token("FUNCTION", ALIASES.get(name, name))
        elif self.is_function(text):
            self.emit_token("FUNCTION", ALIASES.get(text, text))
            self.scan_function_power()
        elif text in _ARRAY_MODULES and (
            path := self.match_lookahead(r"\.((?:linalg\.)?[a-z]\w*)")
        ):
            self.position = path.end()
            self.emit_module_attribute(text, path[1])
        elif self.is_prose_word(text) and self.after_operand:
            raise self.location.make_error(
                f"The word `{text}` is not part of a formula",
                "Write where(condition, a, b) for a choice, or sum(i, ...) for a loop.",
            )
        elif parts := self.split_concatenated_names(text):
            self.position = self.start + len(parts[0])
            self.emit_name(parts[0])
        else:
            self.emit_name(text)

    def is_prose_word(self, word: str) -> bool:
        return word in PROSE_WORDS and not (word in self.declared_names or uses_format_1_names())

    def scan_function_power(self) -> None:
        if power := self.match_lookahead(r"\^([0-9])(?![0-9.])|([²³⁴])"):
            self.position = power.end()
            self.set_function_exponent(unicodedata.normalize("NFKC", power[0].lstrip("^")))

    def set_function_exponent(self, exponent: str) -> None:
        """Record the 2 of `tanh^2` on the last token."""
        function = self.tokens[-1]
        is_scalar_valued = function.value in FUNCTIONS or function.value in ("tr", "det")
        if not (is_scalar_valued and re.fullmatch("[1-9]", exponent)):
            raise self.location.make_error(
                f"This superscript on {function.value} is not supported",
                "For a power write (tanh(x))^2; for an inverse use its name, as in arctan.",
            )
        function.exponent = int(exponent)

    def emit_module_attribute(self, module: str, attribute: str) -> None:
        is_builtin = attribute in FUNCTIONS and attribute not in NUMPY_FUNCTIONS
        if module == "torch" and attribute in _TORCH_EXCEPTIONS:
            raise self.location.make_error(
                f"`{module}.{attribute}` is not supported", f"Write np.{attribute} if you mean it."
            )
        if module in ("torch", "math") and (is_builtin):
            self.emit_token("FUNCTION", attribute)
        else:
            self.emit_numpy_attribute(attribute)

    def emit_numpy_attribute(self, attribute: str) -> None:
        if attribute in ("pi", "inf"):
            self.emit_name(attribute)
        elif attribute in (*AXIS_FUNCTIONS, *OPERATOR_FUNCTIONS, "linalg.solve"):
            self.emit_token("FUNCTION", f"np.{attribute}")
        elif attribute in NUMPY_FUNCTIONS:
            self.emit_token("FUNCTION", NUMPY_FUNCTIONS[attribute])
        else:
            supported = f"The NumPy functions are: {', '.join(sorted(NUMPY_FUNCTIONS))}."
            raise self.location.make_error(
                f"`np.{attribute[:30]}` is not supported", fill(supported, 90)
            )

    def scan_method(self, text: str) -> None:
        self.emit_token("METHOD", _METHODS[text[1:]])

    def scan_shape(self, text: str) -> None:
        if "1" in text:
            self.emit_transpose(inverse=False)
        self.emit_token("POSTFIX", ("call", "len"))

    def scan_string(self, text: str) -> None:
        if not (self.callees and self.callees[-1].endswith("norm")):
            raise self.location.make_error("A string can only give the order of a norm")
        self.emit_name(text[1:-1])

    def scan_norm_order(self, text: str) -> None:
        if not self.tokens or self.tokens[-1].value != "2 or F":
            self.scan_unknown(text[0])
        self.tokens[-1].value = {"∞": "inf", "*": "*", "₁": "2,1"}[text[-1]]

    def scan_factorial(self, text: str) -> None:
        if len(text) > 1:
            raise self.location.make_error("The double factorial is not supported")
        self.emit_token("POSTFIX", ("call", "factorial"))

    def scan_conjunction(self, text: str) -> None:
        self.scan_operator(".*")

    def scan_semicolon(self, text: str) -> None:
        if not self.open_brackets:
            self.scan_unknown(text)
        self.emit_token("_COMMA", ",")

    def scan_indicator(self, text: str) -> None:
        self.emit_token("ATOM", ("ones", None))

    def split_concatenated_names(self, word: str) -> list[str]:
        """Return the names that the undeclared `word` concatenates, as in `Xw`, or []."""
        if not (self.names.is_complete or self.names.splits_products):
            return []
        return split_product_name(word, self.declared_names, self.names.splits_products)

    def scan_greek(self, text: str) -> None:
        self.emit_name(GREEK_NAMES[text[0]] + text[1:])

    def scan_accented(self, text: str) -> None:
        letter, mark = tuple(unicodedata.normalize("NFD", text))
        self.emit_name(GREEK_NAMES.get(letter, letter))
        self.append_suffix(_ACCENT_NAMES[mark])

    def scan_operator(self, text: str) -> None:
        self.emit_token(*_OPERATORS[text])

    def scan_transpose(self, text: str) -> None:
        word = re.compile(NAME_PATTERN).match(self.text, self.position - 1, self.end)
        if (
            word
            and len(word[0]) > 1
            and (word[0] in self.declared_names or not word[0][1].isalpha())
        ):
            self.position = self.start + 1
            self.scan_operator("^")
        else:
            self.emit_transpose("-" in text)

    def scan_opening(self, text: str) -> None:
        if text == "[" and self.after_operand:
            if not self.is_iverson_bracket() and self.scan_bracket_subscript():
                return
        elif text == "(" and (function := self.find_letter_function()):
            self.tokens[-1].type, self.tokens[-1].value = "FUNCTION", function
        elif text == "(" and self.last_name and not (self.spaced or self.is_coefficient()):
            self.tokens[-1].value = ("applied", self.last_name)
        self.open_bracket(text)

    def is_coefficient(self) -> bool:
        """Return True if the last name is a usual coefficient before a difference: `a(r - s)`."""
        if self.last_name not in ("a", "b", "beta", "kappa") or uses_format_1_names():
            return False
        return bool(
            re.fullmatch(r"[^,;|]*\w[^,;|]*-[^,;|]+", self.peek_bracket_content(self.position))
        )

    def is_iverson_bracket(self) -> bool:
        """Return True for `I[r < 0]` and `a [r < 0]`. In NumPy, `a[r < 0]` selects entries."""
        if not self.has_comparison(self.peek_bracket_content(self.position)):
            return False
        is_indicator = is_indicator_symbol(self.tokens[-1], self.declared_names)
        if not (self.is_latex or self.spaced or self.after_number or is_indicator):
            raise self.location.make_error(
                "Selecting entries by a condition is not supported",
                "Multiply by the indicator, as in sum(a .* (r < 0)).",
            )
        return True

    @staticmethod
    def has_comparison(text: str) -> bool:
        return bool(re.search(r"[<>=≤≥≠⩽⩾]|\\(?:[lgn]eq?|[lg]eqslant|[lg]t)(?![a-z])", text))

    def find_letter_function(self) -> str | None:
        """Return the function that the last name denotes before `(`, as in `Φ(z)`, or None."""
        name = self.last_name
        if name == "N" and re.search(
            r"(?:[|;]|\\mid|\\vert).*(?<!\\),", self.peek_bracket_content(self.position)
        ):
            return "normal_density"
        is_factor = uses_format_1_names() and (self.spaced or name in _EIGENVALUE_FUNCTIONS)
        if name in self.declared_names or is_factor:
            return None
        if name in ("sigma_max", "sigma_min") and not self.spaced:
            raise self.location.make_error(
                "Singular values are not supported", "Write sqrt(eigmax(A'*A))."
            )
        if name in _LETTER_FUNCTIONS:
            # In wᵀΦ(x), Φ is a feature map; in ‖Γ(x - x₀)‖, Γ is a matrix.
            previous = self.tokens[-2].value if len(self.tokens) > 1 else None
            if previous in ("‖", ("transpose", None)):
                return None
            if previous == "log" or name in self.always_called_letters:
                return _LETTER_FUNCTIONS[name]
        return _EIGENVALUE_FUNCTIONS.get(name)

    @cached_property
    def always_called_letters(self) -> set[str]:
        """Those of Gamma, Phi and sigma that a bracket follows at every occurrence in the text."""
        return {
            letter
            for letter in (*_LETTER_FUNCTIONS, "sigma")
            if not re.search(
                rf"(?:(?<![A-Za-z]){letter}(?![a-z])|{GREEK[letter]})(?!{BRACKET_FOLLOWS})",
                self.text,
            )
        }

    def scan_order(self, text: str) -> None:
        if self.after_number and [token.value for token in self.tokens[-3:-1]] == ["2 or F", "^"]:
            self.tokens[-3].value = text[1:]  # as in ||x||^2_2
            return
        if not self.tokens or self.tokens[-1].type != "CLOSE":
            self.scan_unknown("_")
        self.apply_subscript(text[1:])

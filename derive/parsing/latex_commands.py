"""Tables of the LaTeX commands that the scanner recognises, and removal of markup."""

import re

from derive.printing.names import GREEK, GREEK_NAMES

COMMAND = re.compile(r"\\(?:[A-Za-z]+|[\s\S])")
SPACES = {
    *",;:! >\\\n\t",
    *("quad", "qquad", "thinspace", "medspace", "thickspace", "enspace", "space", "hfill"),
    *("negthinspace", "newline"),
}
IGNORED = {
    *("displaystyle", "textstyle", "scriptstyle", "limits", "nolimits", "nonumber", "notag"),
    *("bf", "rm", "it", "sf", "cal", "mathstrut", "strut", "middle", "allowbreak", "nobreak"),
    "scriptscriptstyle",
    *("small", "normalsize", "large", "Large", "footnotesize"),
    *(size + end for size in ("big", "Big", "bigg", "Bigg") for end in ("", "m")),
}
# Commands that are ignored together with their first argument.
IGNORED_WITH_ARGUMENT = {
    *("label", "tag", "hspace", "vspace", "phantom", "vphantom", "hphantom", "color"),
}
# Commands that only decorate their last argument.
DECORATIONS = {"boxed", "underbrace", "overbrace", "textcolor", "smash", "mathclap", "ensuremath"}
LEFT = {"left", "mleft", "bigl", "Bigl", "biggl", "Biggl"}
RIGHT = {"right", "mright", "bigr", "Bigr", "biggr", "Biggr"}
BOLD_FONTS = {
    *("mathbf", "boldsymbol", "bm", "pmb", "bold", "textbf", "vec", "symbf", "mathbfit"),
    *("mathbb", "mathbbm", "mathds"),
}
TEXT_FONTS = {
    *("mathrm", "mathit", "mathsf", "mathtt", "mathop", "mbox", "text", "textrm", "textit"),
    *("texttt", "textsf", "textnormal", "textup", "textsc"),
}
FONTS = BOLD_FONTS | TEXT_FONTS | {"operatorname", "mathcal", "mathscr", "mathnormal", "underline"}
ACCENTS = {
    **dict.fromkeys(["hat", "widehat"], "hat"),
    **dict.fromkeys(["bar", "overline"], "bar"),
    **dict.fromkeys(["tilde", "widetilde"], "tilde"),
}
LETTERS = {name: name for name in GREEK} | {f"var{name}": name for name in GREEK}
COMPARISONS = {
    **dict.fromkeys(["le", "leq", "leqslant"], "<="),
    **dict.fromkeys(["ge", "geq", "geqslant"], ">="),
    **dict.fromkeys(["ne", "neq"], "!="),
    "lt": "<",
    "gt": ">",
}
SIGNS = {
    **dict.fromkeys(["cdot", "times", "ast"], "*"),
    **dict.fromkeys(["odot", "circ"], "⊙"),
    **COMPARISONS,
    "div": "/",
    "oslash": "⊘",
    "otimes": "⊗",
    "sim": "~",
}
FRACTIONS = {
    **dict.fromkeys(["frac", "tfrac", "dfrac", "cfrac", "nicefrac", "sfrac"], "frac"),
    **dict.fromkeys(["binom", "tbinom", "dbinom"], "binom"),
}
INFIX_FRACTIONS = {"over": "frac", "choose": "binom"}
OPENING = {"{": "{", "lbrace": "{", "lbrack": "[", "langle": "⟨", "lVert": "‖", "lvert": "|"}
CLOSING = {"}": "}", "rbrace": "}", "rbrack": "]", "rangle": "⟩", "rVert": "‖", "rvert": "|"}
BARS = {"|": "‖", "Vert": "‖", "parallel": "‖", "vert": "|", "mid": "|"}
# Environments that only arrange a formula on the page.
LAYOUT_ENVIRONMENT = (
    r"(?:equation|align|aligned|gather|gathered|multline|split|eqnarray|displaymath|math)\*?"
)
HINTS = {
    "int": "Integrals are not supported.",
    **dict.fromkeys(["dots", "ldots", "cdots"], r"Write the terms as \sum_i."),
    **dict.fromkeys(["nabla", "partial"], "Give the loss itself, not a derivative."),
    **dict.fromkeys(["dagger", "infty"], "It has no counterpart in the notation."),
    **dict.fromkeys(["approx", "propto"], "Give one exact formula."),
}
_SCRIPT_SYMBOLS = {
    **dict.fromkeys(["top", "intercal", "T", "prime"], "T"),
    **COMPARISONS,
    **{name: name for name in ("_", "max", "min")},
    **dict.fromkeys(["\\", "atop"], ","),
    "ast": "*",
    "mid": "|",
    "colon": ":",
    "in": "∈",
    "infty": "inf",
}
_MARKUP = (FONTS | IGNORED | SPACES | LEFT | RIGHT | {"substack"}) - _SCRIPT_SYMBOLS.keys()


def remove_markup(text: str) -> str:
    """Return `text` without fonts, braces and spaces."""

    def translate_command(command: re.Match[str]) -> str:
        name = command[0][1:]
        return "" if name in _MARKUP else _SCRIPT_SYMBOLS.get(name) or LETTERS.get(name, command[0])

    text = COMMAND.sub(translate_command, text.replace("⊤", "T"))
    return "".join(GREEK_NAMES.get(each, each) for each in re.sub(r"[\s{}]", "", text))


def match_braces(text: str) -> dict[int, int]:
    """Return the offset of each `}`, by the offset of the matching `{`."""
    closers, stack = {}, []
    for match in re.finditer(r"\\[\s\S]|[{}]", text):
        if match[0] == "{":
            stack.append(match.start())
        elif match[0] == "}" and stack:
            closers[stack.pop()] = match.start()
    return closers

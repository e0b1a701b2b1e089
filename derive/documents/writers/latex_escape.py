"""Escapes arbitrary text as ASCII LaTeX that needs only amsmath, amssymb and TeX's own fonts."""

import re
import unicodedata
from functools import cache

from anyascii import anyascii

# pylatexenc omits these, or maps them to commands that need other fonts or font encodings.
_TEXT_ESCAPES = {
    **{character: "\\" + character for character in "&%#_{}"},
    "\\": r"\textbackslash{}",
    "$": r"{\char36}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": "{`}",
    "[": "{[}",
    "]": "{]}",
    "\N{NO-BREAK SPACE}": "~",
    **dict(zip("‘’“”–—", ["{`}", "'", "{``}", "{''}", "{--}", "{---}"], strict=True)),
    "…": r"{\dots}",
}
_MATH_SYMBOLS = {
    **{"×": r"\times", "·": r"\cdot", "→": r"\to", "½": r"\frac12", "°": r"{}^\circ"},
    **{"ᵀ": r"{}^\top", "µ": r"\mu", "ο": "o", "√": r"\surd"},
}
_LETTERS_WITH_COMMANDS = "ßæÆœŒøØłŁı"
# pylatexenc's commands for these are in neither amsmath nor amssymb.
_UNAVAILABLE_SYMBOLS = "↜↝⇅⇵⨏⨖∟∯∰∱∻∾≆≋≌≙≛≸≹⊧⊨⊫⊶⊷⊹⊾⋘⋙⋨⋰⌆⌕"
_MAX_UNBROKEN_LENGTH = 24
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0323\u0327",
        "`'^~=u.\"rHvdc", strict=True)
)  # fmt: skip


def escape_latex(text: str) -> str:
    """Escape `text`. A script for which pdflatex has no font is transliterated to Latin."""
    runs = re.split(r"(\s+)", unicodedata.normalize("NFC", text))
    # A long run without whitespace, such as a path, may break after any character.
    return "".join(
        (r"\allowbreak{}" * (len(run) > _MAX_UNBROKEN_LENGTH)).join(map(_escape_character, run))
        for run in runs
    )


@cache
def _escape_character(character: str) -> str:
    if character in _TEXT_ESCAPES:
        return _TEXT_ESCAPES[character]
    if character.isascii():
        return character if character.isprintable() else " "
    if symbol := _get_math_symbol(character):
        return rf"\ensuremath{{{symbol}}}"
    if command := _find_library_command(character):
        return command
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if marks and letter.isascii() and letter.isalpha() and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    return escape_latex(letter if marks else anyascii(character))


def _find_library_command(character: str) -> str:
    """Return pylatexenc's command for `character` if a LaTeX fragment may use it, or else ""."""
    from pylatexenc.latexencode import get_builtin_uni2latex_dict  # ASCII text avoids the import

    command: str = get_builtin_uni2latex_dict().get(ord(character), "")
    if character in _LETTERS_WITH_COMMANDS:
        return f"{{{command}}}"
    # The mathematical alphabets above U+FFFF have letters that TeX's fonts lack.
    if character in _UNAVAILABLE_SYMBOLS or character > "\uffff" or r"\mathscr" in command:
        return ""
    return command if command.startswith(r"\ensuremath") else ""


def _get_math_symbol(character: str) -> str:
    if character in _MATH_SYMBOLS:
        return _MATH_SYMBOLS[character]
    position = {"<super>": "^", "<sub>": "_"}.get(
        unicodedata.decomposition(character).split(" ")[0]
    )
    base_character = unicodedata.normalize("NFKC", character)
    return (
        f"{{}}{position}{{{base_character}}}"
        if position and base_character.isascii() and base_character.isalnum()
        else ""
    )

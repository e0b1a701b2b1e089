"""Naming conventions, and the Unicode spellings of names."""

import re

NAME_PATTERN = r"[A-Za-z][A-Za-z0-9_]*"

_LOWER = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega"
)
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
GREEK = dict(zip(f"{_LOWER} {_UPPER}".split(), "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", strict=True))
GREEK["ell"] = "ℓ"  # not Greek, but a letter with a name all the same
GREEK_NAMES = {letter: name for name, letter in GREEK.items()}

SUPERSCRIPTS = dict(zip("0123456789+-()ijkmnTo", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁱʲᵏᵐⁿᵀ°", strict=True))
SUBSCRIPTS = dict(
    zip("0123456789+=aehijklmnoprstuvx", "₀₁₂₃₄₅₆₇₈₉₊₌ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓ", strict=True)
)
ACCENTS = {"hat": "\u0302", "bar": "\u0304", "tilde": "\u0303"}

SCALAR_NAMES = frozenset({"lambda", "alpha", "sigma", "tau", "delta", "epsilon", "c"})
SIZE_NAMES = ("m", "n", "k")


def split_name(name: str) -> tuple[str, str, str]:
    """The stem, accent and subscript: `y_hat_1` is y, hat and 1; `W2` is W, none and 2."""
    accents = "|".join(ACCENTS)
    parts = re.fullmatch(rf"([A-Za-z]+)(?:_({accents}))?(?:_?([0-9]+)|_([A-Za-z0-9]+))?", name)
    if not parts:
        return name, "", ""
    return parts[1], parts[2] or "", parts[3] or parts[4] or ""

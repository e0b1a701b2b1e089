"""The block types of a document. Any string in a block may be a `Phrase` or a `Math`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from derive.derivation.steps import Phrase
from derive.expr import Expr

_PAGE_INCHES = 9.0


class Math(str):
    """Mathematics that no `Expr` represents, such as X ∈ ℝⁿ. Never built from raw user text."""

    latex: str
    unicode: str

    def __new__(cls, plain: str, latex: str = "", unicode: str = "") -> "Math":
        math = super().__new__(cls, plain)
        math.latex, math.unicode = latex or plain, unicode or plain
        return math


def iterate_parts(text: str | Expr) -> Iterator[str | Expr]:
    """Yield the strings and the formulas of `text`."""
    if isinstance(text, Phrase):
        yield from text.parts
    else:
        yield text


def join_phrases(separator: str, texts: Sequence[str | Expr]) -> Phrase:
    return Phrase(*[part for text in texts for part in (separator, text)][1:])


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 1


@dataclass(frozen=True)
class Paragraph:
    text: str
    label: str = ""  # a bold prefix
    is_small_print: bool = False


@dataclass(frozen=True)
class Line:
    """`left sign right`. Each writer breaks the right side to the width of its page."""

    left: Expr | Math | None
    sign: str
    right: Expr | Math | None
    reason: str = ""
    number: int | None = None  # the equation number


@dataclass(frozen=True)
class Equations:
    """Lines that are aligned at their signs."""

    lines: tuple[Line, ...]
    highlighted: bool = False


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Figure:
    canvas: Any  # a matplotlib figure
    caption: str
    name: str

    @property
    def width_fraction(self) -> float:
        """The fraction of the page width that gives all figures the same font size."""
        return min(1.0, self.canvas.get_figwidth() / _PAGE_INCHES)

    @property
    def file_name(self) -> str:
        """The file name in LaTeX's `includegraphics` command."""
        return f"derive-figure-{self.name}.pdf"


Block = Heading | Paragraph | Equations | Table | Figure

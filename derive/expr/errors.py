"""The exception types, and the suggestions that an error carries."""

from typing import NamedTuple


class Edit(NamedTuple):
    """Replaces `source[start:end]` by `replacement`."""

    source: str  # the complete input: a formula, the declarations or a file
    start: int
    end: int
    replacement: str


class Rewrite(NamedTuple):
    """One meaning of an ambiguous input, as the changes that make it explicit."""

    description: str
    edits: tuple[Edit, ...] = ()
    declarations: tuple[str, ...] = ()  # to add, such as "b: scalar"
    is_format_1: bool = False  # whether format 1 accepted the input with this meaning


class Suggestion(NamedTuple):
    """A rewrite of the whole input, such that `Problem(formula, wrt, given)` is accepted."""

    description: str
    formula: str
    given: str


class DeriveError(Exception):
    """Invalid or unsupported input. The message names the cause and any remedy.

    If the input is ambiguous, `suggestions` has an explicit rewrite for each meaning.
    """

    suggestions: tuple[Suggestion, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()  # from the parser; those that parse become `suggestions`

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython and Jupyter show in place of the traceback."""
        return f"{type(self).__name__}: {self}".splitlines()


class ShapeError(DeriveError):
    """The shapes of the operands are incompatible with their operation."""


class NoClosedForm(DeriveError):
    """The stationary equation has no closed-form solution."""


class CheckError(DeriveError):
    """A step failed its check, so the derivation stopped."""


class ZeroDenominatorError(DeriveError):
    """An expression divides by something that is always zero."""


class InternalError(RuntimeError):
    """A bug in derive itself. It is not a `DeriveError`, which is about the input."""

"""What `Problem` and `VectorFunction` share: loading, documents and compilation."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import wraps
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Concatenate, NamedTuple, ParamSpec, Self, TypeVar

from derive.calculus.formula_context import FormulaContext
from derive.check import Evidence
from derive.documents import Derivation, Document, build_report, build_statement
from derive.expr import CheckError, DeriveError, Model, Objective, ShapeError
from derive.expr.abstract_functions import list_abstract_functions
from derive.expr.concurrency import DERIVATION_LOCK
from derive.expr.errors import InternalError, ZeroDenominatorError
from derive.parsing import parse_problem_file
from derive.printing import disambiguate_identities
from derive.problems import PROBLEM_DIRECTORY, list_builtin_names

if TYPE_CHECKING:
    from derive.grading import Verdict

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner", bound="ProblemBase")

_MAX_FILE_LENGTH = 1 << 20


class Section(NamedTuple):
    title: str
    derive: Callable[[], Derivation]
    is_default: bool = True  # whether a document contains it unless sections are named


def guard_derivation(
    method: Callable[Concatenate[Owner, P], T],
) -> Callable[Concatenate[Owner, P], T]:
    """Hold the derivation lock, and report a malformed intermediate expression as internal."""

    @wraps(method)
    def run_guarded(problem: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        problem._check_goal()
        with DERIVATION_LOCK:
            try:
                return method(problem, *args, **kwargs)
            except (ShapeError, ZeroDenominatorError) as error:
                if isinstance(error, ZeroDenominatorError):
                    problem._derive_first_order()  # raises again if the formula is the cause
                raise InternalError(
                    f"{method.__name__} built an invalid expression: {error}"
                ) from error

    return run_guarded


class ProblemBase(ABC):
    name: str
    objective: Objective
    context: FormulaContext

    @classmethod
    def from_text(cls, text: str, name: str = "loss") -> Self:
        """The problem that a `.loss` file's text states."""
        problem = cls.__new__(cls)
        with DERIVATION_LOCK:
            problem._initialize_state(parse_problem_file(text), name)
        return problem

    @classmethod
    def load(cls, source: str | os.PathLike[str]) -> Self:
        """A built-in problem by its name, or a `.loss` file by its path."""
        is_builtin = isinstance(source, str) and source in list_builtin_names()
        path = PROBLEM_DIRECTORY / f"{source}.loss" if is_builtin else Path(source)
        return cls.from_text(_read_problem_file(path), path.stem)

    @abstractmethod
    def _initialize_state(self, parsed: Objective | Model, name: str) -> None: ...

    @abstractmethod
    def _derive_first_order(self) -> None: ...

    @abstractmethod
    def _check_goal(self) -> None:
        """Raise DeriveError if the goal of `objective` belongs to another class."""

    @property
    @abstractmethod
    def sections(self) -> dict[str, Section]: ...

    @abstractmethod
    def code(self, target: str = "numpy", minimal: bool = False) -> str: ...

    @abstractmethod
    def grade(self, formula: Any) -> "Verdict": ...

    @abstractmethod
    def properties(self, module: ModuleType | None = None) -> dict[str, Callable[[], None]]: ...

    @abstractmethod
    def exact_checks(self) -> list[tuple[str, Evidence | None]]: ...

    @guard_derivation
    def check_differentiable(self) -> None:
        """Raise DeriveError if the first derivative cannot be derived."""
        self._derive_first_order()

    def _check_equivalents(self) -> None:
        for member in self.objective.equivalents:
            try:
                self.context.checker.check_equal(member, self.objective.formula)
            except CheckError as error:
                raise DeriveError(
                    f"The members of a chain of equalities must be equal, but `{member}` is not "
                    f"`{self.objective.formula}`. {error}"
                ) from None

    def _reject_abstract_functions(self) -> None:
        parts = (self.objective.formula, *self.objective.constraints)
        if names := [name for part in parts for name in list_abstract_functions(part)]:
            raise DeriveError(
                f"Code needs a definition of the function {names[0]}. In place of "
                f"`{names[0]}: function`, write one such as `{names[0]}(z) = tanh(z)`."
            )

    def _disambiguate_result(self, derivation: Derivation) -> Derivation:
        """Return `derivation` with a result that parses back even if the problem defines `I`."""

        def disambiguate_identity(result: Any) -> Any:
            if isinstance(result, tuple):
                return tuple(map(disambiguate_identity, result))
            return disambiguate_identities(self.objective.scope, result)

        return replace(derivation, result=disambiguate_identity(derivation.result))

    def derivations(
        self, sections: Sequence[str] | None = None
    ) -> tuple[list[Derivation], list[tuple[str, str]]]:
        """The derivations that apply, in order, and the title and reason of each that does not."""
        available = self.sections
        if sections is None:
            self.check_differentiable()  # otherwise there is nothing to show
            sections = [name for name, section in available.items() if section.is_default]
        names = [sections] if isinstance(sections, str) else list(dict.fromkeys(sections))
        if not names or not set(names) <= available.keys():
            raise DeriveError(
                f"The sections must be among {', '.join(available)}, but they are {names}."
            )
        derivations, failures = [], []
        for section in (available[name] for name in names):
            try:
                derivations.append(section.derive())
            except CheckError:
                raise
            except DeriveError as error:
                failures.append((section.title, error.args[0]))
        return derivations, failures

    def document(
        self, verbose: bool = False, sections: Sequence[str] | None = None, exercise: bool = False
    ) -> Document:
        """The named `sections`, or the usual ones, as a document; `verbose` shows the substeps.

        An `exercise` has the problem and the reasons, and leaves each line blank.
        """
        return build_report(self.objective, *self.derivations(sections), verbose, exercise)

    def compile(self, target: str = "numpy") -> ModuleType:
        """The module that `code` gives, imported."""
        from derive.codegen import load_module

        return load_module(self.code(target))

    def __str__(self) -> str:
        return build_statement(self.objective).text()

    def __repr__(self) -> str:
        return f"{type(self).__name__}.from_text({self.objective.source!r})"

    def _repr_markdown_(self) -> str:
        return build_statement(self.objective)._repr_markdown_()


def _read_problem_file(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_MAX_FILE_LENGTH + 1)
    except FileNotFoundError:
        suggestions = get_close_matches(path.name, list_builtin_names(), n=1)
        hint = (
            f"Did you mean {suggestions[0]}?"
            if suggestions
            else "`derive list` shows the built-ins."
        )
        raise DeriveError(f"There is no built-in problem or file named {path}. {hint}") from None
    except UnicodeDecodeError:
        raise DeriveError(f"{path} is not UTF-8 text. Save it with the encoding UTF-8.") from None
    except OSError as error:
        raise DeriveError(f"{path} cannot be read: {error.strerror}.") from None
    if len(text) > _MAX_FILE_LENGTH:
        raise DeriveError(
            f"{path} is over {_MAX_FILE_LENGTH:,} characters, too long for a problem."
        )
    return text

"""The symbol table during parsing: declared names, and names inferred by convention."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace

from derive.expr import (
    ONE,
    Apply,
    DeriveError,
    Dimension,
    Expr,
    Identity,
    Named,
    Pi,
    Scope,
    Size,
    Symbol,
    make_size,
    make_symbol,
)
from derive.expr.errors import Rewrite
from derive.expr.sizes import get_size_names
from derive.parsing.shape_choices import DEPARTURE_COST, BinaryChoice, NameChoice, ShapeChoices
from derive.parsing.size_inference import COUNT_AXES, is_unknown
from derive.parsing.source_location import SourceLocation
from derive.parsing.subscript_solver import SubscriptSolver
from derive.printing.names import SCALAR_NAMES, SIZE_NAMES, split_name

_BOLD_COMMAND = r"\\(?:mathbf|boldsymbol|bm|vec)(?![a-zA-Z])"


def _is_bold(location: SourceLocation) -> bool:
    """Return True if the name at `location` is in a font for vectors and matrices."""
    before = location.text[max(location.offset - 20, 0) : location.offset]
    after = location.text[location.offset : location.offset + 20]
    return bool(re.match(_BOLD_COMMAND, after) or re.search(_BOLD_COMMAND + r"[\s{]*$", before))


class Environment:
    def __init__(self, scope: Scope, allows_undeclared: bool) -> None:
        """If `allows_undeclared`, the shape of a name outside `scope` is inferred by convention."""
        self.scope, self.allows_undeclared = scope, allows_undeclared
        self.choices = ShapeChoices()
        self.size_choices: dict[str, BinaryChoice] = {}
        self.symbols = {each.name: each for each in scope.symbols}
        self.definitions = {each.name: each for each in scope.definitions}
        self.size_names = set(scope.sizes)
        self.inferred: dict[str, SourceLocation] = {}
        self.index_names: set[str] = set()
        self.sizes = SubscriptSolver(scope.index_origin)
        self.used_sizes: dict[str, SourceLocation] = {}
        # Each has the hint to show if its size stays unknown.
        self.unsized: list[tuple[Dimension, SourceLocation, str]] = []
        self.kept_columns: list[Expr] = []  # reductions along rows with `keepdims`
        self.variables: Collection[str] = ()
        self.unsubscripted_names: Collection[str] = ()
        self.numbered_scalars = False  # whether lambda_1 is a scalar, like lambda
        self.has_indicator_data = False  # whether an undeclared I is data, and not the identity
        self.has_euler_term = False  # whether an undeclared scalar e is Euler's number

    def is_declared(self, name: str) -> bool:
        is_known = name in self.symbols or name in self.definitions or name in self.size_names
        return is_known and name not in self.inferred

    def resolve_name(self, name: str, location: SourceLocation, indices: int = 0) -> Expr:
        if known := self.symbols.get(name) or self.definitions.get(name):
            return known
        if name == "pi":
            return Pi()
        if name in self.size_names or (
            name in SIZE_NAMES and self._is_size(name, location, indices)
        ):
            return Size(self.resolve_size(name, location))
        if name == "I" and not (indices and self.has_indicator_data):
            return Identity(self.create_unknown_size(location, "Write eye(n), with its size."))
        if not self.allows_undeclared:
            raise self._make_unknown_name_error(name, location)
        stem = split_name(name)[0] if self.numbered_scalars else name
        axes = 0 if stem in SCALAR_NAMES or name in SIZE_NAMES else 2 if name[0].isupper() else 1
        axes = axes if name in self.unsubscripted_names else max(axes, min(indices, 2))
        axes = self.choices.choose_rank(name, axes, indices, _is_bold(location))
        if name in COUNT_AXES and axes == 0 and self._is_size(name, location, indices):
            return self._resolve_count(name, location)
        if name == "e" and axes == 0 and self.has_euler_term and name not in self.variables:
            return Apply("exp", ONE)
        self.symbols[name] = make_symbol(name, *(self.sizes.create_unknown() for _ in range(axes)))
        self.inferred[name] = location
        return self.symbols[name]

    def _resolve_count(self, name: str, location: SourceLocation) -> Expr:
        """Return `n_samples` as the row count of a declared X, or else as a new size."""
        axes = self.symbols["X"].axes if self.is_declared("X") and "X" in self.symbols else ()
        if name != "N" and len(axes) == 2:
            return make_size(axes[COUNT_AXES[name]])
        return Size(self.resolve_size(name, location))

    def _is_size(self, name: str, location: SourceLocation, indices: int) -> bool:
        """Return True if the undeclared m, n, k or N is a size, and False if it is a symbol."""
        if not self.allows_undeclared or indices or name in self.variables:
            return False
        if name in ("m", "n") and any(symbol.axes for symbol in self.scope.symbols):
            return True  # Beside declared sizes, an unmatched m or n is a mistake.
        rewrites = (
            Rewrite(f"{name} is a size"),
            Rewrite(f"{name} is a scalar", (), (f"{name}: scalar",)),
        )
        choice = self.size_choices.setdefault(
            name, BinaryChoice(location, DEPARTURE_COST, rewrites)
        )
        return not self.choices.choose_meaning(choice)

    def _make_unknown_name_error(self, name: str, location: SourceLocation) -> DeriveError:
        known = ", ".join([*self.symbols, *self.definitions]) or "none"
        hint = self.suggest_product(name) or f"The problem's names are: {known}."
        return location.make_error(f"Unknown name `{name}`", hint)

    def suggest_product(self, name: str) -> str:
        """Return a hint if `name` is a concatenation of other names, or else ""."""
        known = {*self.symbols, *self.definitions, *self.variables} - {name}
        for split_index in range(1, min(len(name), 20)):
            left, right = name[:split_index], name[split_index:]
            if right in known and (left in known or (split_index == 1 and left.isupper())):
                return f"`{name}` is one name; for a product write {left}*{right}."
        return ""

    def resolve_size(self, name: str, location: SourceLocation) -> str:
        if name in self.symbols or name in self.definitions:
            raise location.make_error(f"`{name}` is not a size", "Use a size's name or an integer.")
        self.used_sizes.setdefault(name, location)
        return name

    def create_unknown_size(self, location: SourceLocation, hint: str) -> str:
        size = self.sizes.create_unknown()
        self.unsized.append((size, location, hint))
        return size

    def resolve_array_name(self, name: str, indices: int) -> str:
        """Return the name of the array that x_i or x^{(i)} indexes."""
        capital = name[0].upper() + name[1:]
        if self.is_declared(name) or capital == name:
            return name
        if name in self.variables and not (name == "x" and name in self.unsubscripted_names):
            return name
        is_matrix = self.is_declared(capital) or capital in self.variables
        if name == "x" or (name not in self.unsubscripted_names and (is_matrix or indices == 2)):
            # Where X would be a vector, x_i is an entry of x.
            is_vector = self.choices.departures.get(NameChoice(capital)) == 1
            is_written = capital in self.unsubscripted_names or capital in self.variables
            return name if is_vector and not is_written else capital
        return name

    def describe_inferred_names(self, exprs: Iterable[Expr]) -> str:
        """Describe the inferred shapes of the undeclared names in `exprs`, for an error message."""
        names = {each.name for expr in exprs for each in expr.symbols if isinstance(each, Symbol)}
        inferred_symbols = [self.symbols[name] for name in self.inferred if name in names][:6]
        if not inferred_symbols:
            return ""
        kinds = ("a scalar", "a vector", "a matrix")
        descriptions = ", ".join(
            f"{each.name} as {kinds[len(each.axes)]}" for each in inferred_symbols
        )
        products = [hint for each in inferred_symbols if (hint := self.suggest_product(each.name))]
        hint = products[0] if products else "Declare any that is not, as in `b: scalar`."
        return f"Undeclared names were inferred by convention: {descriptions}. {hint}"

    def name_sizes(self) -> None:
        used_names = {*self.symbols, *self.definitions, *self.index_names - self.used_sizes.keys()}
        self.sizes.name_unknown_sizes(self.symbols.values(), self.used_sizes, used_names)

    def finalize_scope(self) -> Scope:
        """Resolve every unknown size and return the scope."""
        self.sizes.solve_subscripts()
        if self.inferred:
            self.name_sizes()
        symbols = [self.sizes.resolve_expression(each) for each in self.symbols.values()]
        sizes = {axis for each in symbols for axis in each.shape} - {1}
        label_counts = {
            each.label_count for each in symbols if isinstance(each, Symbol) and each.label_count
        }
        for size, location, hint in self.unsized:
            if is_unknown(self.sizes[size]) and len(sizes) == 1 and "eye" in hint:
                self.sizes.unify_sizes(size, *sizes)
            if is_unknown(self.sizes[size]):
                raise location.make_error("The size of this cannot be inferred", hint)
        for name, location in self.used_sizes.items():
            if not any(name in get_size_names(size) for size in sizes | label_counts):
                if name in self.size_choices:
                    self.choices.conflict = (self.size_choices[name],)
                raise location.make_error(
                    f"`{name}` is parsed as a size, but no vector or matrix has that size",
                    f"Declare one, as in `y: {name}`; or, if it is a number, `{name}: scalar`.",
                )
        definitions = map(self.sizes.resolve_expression, self.definitions.values())
        return replace(
            self.scope,
            symbols=tuple(each for each in symbols if isinstance(each, Symbol)),
            definitions=tuple(each for each in definitions if isinstance(each, Named)),
            inferred=frozenset(self.inferred),
            index_origin=self.sizes.origin,
        )

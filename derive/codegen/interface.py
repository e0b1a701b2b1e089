"""The signatures of a module's functions, and the checks of their arguments."""

import re
from collections.abc import Container, Sequence
from typing import NamedTuple

from derive.calculus.likelihood.constraints import (
    collect_data_requirements,
    collect_range_violations,
    collect_upper_bounds,
)
from derive.check.sizes import list_subscript_margins
from derive.codegen import layout
from derive.codegen.formula_analysis import collect_required_facts
from derive.codegen.functions import Function
from derive.codegen.helpers import collect_global_names
from derive.codegen.lowering import rank_sizes
from derive.codegen.names import Names
from derive.expr import ROW_FACTS, DeriveError, Formulas, Index, Number, Objective, Symbol
from derive.expr.shapes import Dimension
from derive.expr.sizes import (
    SizeExpression,
    get_size_names,
    get_size_terms,
    multiply_sizes,
    substitute_sizes,
    subtract_sizes,
)


class EntryRequirement(NamedTuple):
    declaration: str  # as the error message states it
    condition: str  # Python code that tests the array `a` elementwise
    allows_zero: bool  # if so, only the stored entries of a sparse matrix need validation


ENTRY_REQUIREMENTS = {
    "sign": EntryRequirement("sign (-1 or 1)", "abs(a) == 1", False),
    "binary": EntryRequirement("binary (0 or 1)", "(a == 0) | (a == 1)", True),
    "one_hot": EntryRequirement("one-hot (0 or 1)", "(a == 0) | (a == 1)", True),
    "soft_binary": EntryRequirement(
        "binary (soft labels in [0, 1] are allowed)", "(a >= 0) & (a <= 1)", True
    ),
    "probability": EntryRequirement("a probability (in [0, 1])", "(a >= 0) & (a <= 1)", True),
    "open_probability": EntryRequirement("strictly between 0 and 1", "(a > 0) & (a < 1)", False),
    "count": EntryRequirement("count (0, 1, 2, ...)", "abs(a).round() == a", True),
    "positive": EntryRequirement("positive", "a > 0", False),
    "nonnegative": EntryRequirement("not to be negative", "a >= 0", True),
    # For a variable: a line search may try NaN, and expects NaN in return.
    "nonnegative_or_nan": EntryRequirement("not to be negative", "(a >= 0) | (a != a)", True),
}


class Interface:
    def __init__(self, formulas: Formulas) -> None:
        self.formulas, self.objective = formulas, formulas.objective
        _check_class_counts(self.objective.scope.symbols)
        self.names = Names(formulas)
        self.sizes = rank_sizes(self.objective.scope.symbols)
        self.requirements = _collect_requirements(formulas)
        self.range_violations = collect_range_violations(self.objective)
        self.upper_bounds = collect_upper_bounds(self.objective)
        self.sparse: list[str] = []  # the names of the data that may stay sparse
        self._cotangents = (formulas.cotangent,) if formulas.cotangent else ()
        self._loss_symbols = (*self.objective.variables, *self.objective.data)

    def get_python_names(self, symbols: Sequence[Symbol]) -> list[str]:
        return [self.names[symbol.name] for symbol in symbols]

    def list_symbols(self, function: Function) -> tuple[Symbol, ...]:
        variables = self.objective.variables if function.takes_variables else ()
        directions = self.formulas.directions if function.takes_direction else ()
        cotangents = self._cotangents if function.takes_cotangent else ()
        return (*variables, *directions, *cotangents, *self.objective.data)

    def emit_signature(self, function: Function, array: str, input_array: str) -> list[str]:
        variables = self.objective.variables
        input_type = input_array if array != "Any" else array
        scalar = "float" if array != "Any" else array

        def format_parameters(symbols: Sequence[Symbol]) -> list[str]:
            return [f"{self.names[s.name]}: {input_type if s.axes else scalar}" for s in symbols]

        def join_types(types: list[str]) -> str:
            return types[0] if len(types) == 1 else _format_tuple_type(types)

        direction = join_types([input_type if each.axes else scalar for each in variables])
        items = [
            *format_parameters(variables if function.takes_variables else ()),
            *([f"{self.names.direction}: {direction}"] if function.takes_direction else []),
            *format_parameters(self._cotangents if function.takes_cotangent else ()),
            *format_parameters(self.objective.data),
        ]
        variables_type = join_types([array if each.axes else scalar for each in variables])
        result_types = {
            "loss": scalar,
            "hessian": array,
            "loss_and_gradient": f"tuple[{scalar}, {variables_type}]",
        }
        result = result_types.get(function.name, variables_type)
        if function.is_annotated_by_roots:
            result = join_types([array if root.shape else scalar for root in function.roots])
        return layout.format_bracketed(f"def {function.name}(", items, f") -> {result}:", 0)

    def describe_shapes(self, function: Function) -> str:
        """Return the sentence on argument shapes for the docstring of `function`."""
        arrays = [symbol for symbol in self.list_symbols(function) if symbol.axes]
        shapes = (
            f"{self.names[s.name]} {layout.format_tuple([*map(str, s.axes)])}" for s in arrays
        )
        return f"Shapes: {', '.join(shapes)}." if arrays else ""

    def emit_tables(self, used: Container[str]) -> list[str]:
        """Return the tables of declarations whose names are in `used`."""
        shapes = []
        for symbol in (*self._loss_symbols, *self.formulas.directions, *self._cotangents):
            axes = [layout.quote_string(a) if isinstance(a, str) else str(a) for a in symbol.axes]
            shapes.append(
                f"{layout.quote_string(self.names[symbol.name])}: {layout.format_tuple(axes)}"
            )
        sparse = [self.names[name] for name in self.sparse]
        tables = {
            "_SHAPES": layout.format_bracketed(
                "_SHAPES: dict[str, tuple[str | int, ...]] = {", shapes, "}", 0
            ),
            "_MAY_BE_SPARSE": layout.format_constant_tuple(
                "_MAY_BE_SPARSE: tuple[str, ...]", sparse
            ),
            "_ROW_SIZE": [f"_ROW_SIZE = {layout.quote_string(next(iter(self.sizes), ''))}"],
        }
        return [line for name, lines in tables.items() if name in used for line in lines]

    def emit_validation(self, function: Function, is_array_api: bool = False) -> list[str]:
        symbols = self.list_symbols(function)
        names, lines = self.get_python_names(symbols), []
        if function.takes_direction and len(self.formulas.directions) > 1:
            parts = self.get_python_names(self.formulas.directions)
            lines += layout.format_assignment(
                parts, "_split_direction", [self.names.direction, str(len(parts))], 1
            )
        if not is_array_api and symbols == self._loss_symbols and self._has_fast_check:
            lines += layout.format_assignment(names, "_convert_arguments", names, 1)
        elif names:
            lines += layout.format_assignment(
                names, "_validate_arguments", [f"{n}={n}" for n in names], 1
            )
        for symbol, name in zip(symbols, names, strict=True):
            for requirement in self.requirements.get(symbol, ()):
                opening = f"{name} = " * is_array_api + f"_require_{requirement}("
                lines += layout.format_bracketed(opening, [name, f'"{name}"'], ")", 1)
        return lines + self._emit_bound_checks(is_array_api)

    def _emit_bound_checks(self, is_array_api: bool) -> list[str]:
        lines = []
        for symbol, bound in self.upper_bounds.items():
            if isinstance(bound, Symbol | Number):
                name = self.names[symbol.name]
                limit = self.names[bound.name] if isinstance(bound, Symbol) else str(bound)
                margin, declaration = (
                    f"{limit} - {name}",
                    f"nonnegative ({name} is at most {limit})",
                )
                items = [margin, f'"({margin})"', f'"{declaration}"', "lambda a: a >= 0"]
                opening = f"{name} = {limit} - " * is_array_api + "_check_entries("
                lines += layout.format_bracketed(opening, items, ")", 1)
        return lines

    def emit_entry_checks(self) -> list[list[str]]:
        """Return the definitions of the `_require_*` functions that validate entries."""
        used = {name for names in self.requirements.values() for name in names}
        definitions = []
        for name, requirement in ENTRY_REQUIREMENTS.items():
            if name in used:
                declaration = layout.quote_string(requirement.declaration)
                arguments = ["values", "name", declaration, f"lambda a: {requirement.condition}"]
                body = layout.format_bracketed("return _check_entries(", arguments, ")", 1)
                header = f"def _require_{name}(values: Any, name: str) -> Any:"
                definitions.append([header, *layout.indent_lines(body)])
        return definitions

    def allows_zero_entries(self, symbol: Symbol) -> bool:
        """Return True if the entries that a sparse matrix omits satisfy all its requirements."""
        is_bounded = symbol in self.upper_bounds or symbol in self.upper_bounds.values()
        return not is_bounded and all(
            name in ENTRY_REQUIREMENTS and ENTRY_REQUIREMENTS[name].allows_zero
            for name in self.requirements.get(symbol, ())
        )

    @property
    def _has_fast_check(self) -> bool:
        lengths = [len(name) for name in self.get_python_names(self._loss_symbols)]
        return (
            any(symbol.axes for symbol in self._loss_symbols)
            and sum(lengths) + 2 * len(lengths) < 60
        )

    def emit_fast_check(self) -> list[list[str]]:
        """Return `_convert_arguments`, the fast path for float64 arrays of valid shape."""
        if not self._has_fast_check:
            return []
        names, np = self.get_python_names(self._loss_symbols), self.names.globals["np"]
        arrays = {n: s.axes for n, s in zip(names, self._loss_symbols, strict=True) if s.axes}
        scalars = [name for name in names if name not in arrays]
        tests = [f"_are_float64_arrays({', '.join(arrays)})"]
        tests += [f"_are_floats({', '.join(scalars)})"] if scalars else []
        lengths: dict[str | int, str] = {}
        for name, axes in sorted(arrays.items(), key=lambda pair: -len(pair[1])):
            if any(isinstance(axis, str) and axis not in lengths for axis in axes):
                tests.append(f"{name}.ndim == {len(axes)}")
                for position, axis in enumerate(axes):
                    length = f"{name}.shape[{position}]"
                    known = lengths.setdefault(axis, length) if isinstance(axis, str) else str(axis)
                    tests += [f"{length} == {known}"] if known != length else []
            else:
                shape = layout.format_tuple([lengths.get(axis, str(axis)) for axis in axes])
                tests.append(f"{name}.shape == {shape}")
        condition = [f"if {' and '.join(tests)}:"]
        if not layout.fits_line(condition[0], 1):
            one_line = [" and ".join(tests)]
            split_lines = [tests[0], *(f"and {test}" for test in tests[1:])]
            condition = [
                "if (",
                *layout.indent_lines(one_line if layout.fits_line(one_line[0], 2) else split_lines),
                "):",
            ]
        values = [name if name in arrays else f"{np}.float64({name})" for name in names]
        body = [
            '"""As `_validate_arguments`, with a fast path for valid float64 arguments."""',
            *condition,
            *layout.indent_lines(layout.format_return(values, 2)),
            *layout.format_bracketed(
                "return _validate_arguments(", [f"{n}={n}" for n in names], ")", 1
            ),
        ]
        header = layout.format_bracketed(
            "def _convert_arguments(", [f"{n}: Any" for n in names], ") -> Any:", 0
        )
        return [header + layout.indent_lines(body)]

    def emit_size_lines(self, function: Function, body: list[str], is_array_api: bool) -> list[str]:
        """Return the assignments of the sizes, and the validation that needs them."""
        symbols, checks = self.list_symbols(function), []
        for symbol, name in zip(symbols, self.get_python_names(symbols), strict=True):
            if symbol.label_count is not None:
                items = [name, f'"{name}"', _format_size(symbol.label_count, self.names)]
                opening = f"{name} = " * is_array_api + "_require_labels("
                checks += layout.format_bracketed(opening, items, ")", 1)
        return _emit_size_statements(self.objective, self.names, symbols, checks + body) + checks


def _check_class_counts(symbols: Sequence[Symbol]) -> None:
    """The largest label does not determine the count, because a class may have no member."""
    known = {name for symbol in symbols for axis in symbol.axes for name in get_size_names(axis)}
    for symbol in symbols:
        if unknown := sorted(set(get_size_names(symbol.label_count or 1)) - known):
            shape = " x ".join(map(str, symbol.axes)) or "scalar"
            raise DeriveError(
                f"No array has the size {unknown[0]}, so code cannot know how many classes "
                f"{symbol.name} has. Declare a number, as in `{symbol.name}: {shape} labels 3`."
            )


def _collect_requirements(formulas: Formulas) -> dict[Symbol, tuple[str, ...]]:
    """For each argument, the suffixes of the `_require_*` helpers that validate it.

    A line search may leave a variable's domain, so only the facts that code relies on apply there.
    """
    requirements: dict[Symbol, tuple[str, ...]] = {
        symbol: ("nonnegative_or_nan" if fact == "nonnegative" else fact,)
        for symbol, fact in collect_required_facts(formulas).items()
    }
    requirements |= collect_data_requirements(formulas.objective)
    for symbol in formulas.objective.data:
        names = requirements.get(symbol, ())
        if symbol.label_count is not None:  # `_require_labels` needs the sizes, so it runs later
            names = tuple(name for name in names if name != "count")
        if "one-hot" in symbol.facts:
            names = tuple("one_hot" if name == "binary" else name for name in names)
        requirements[symbol] = names + ("unit_sum",) * (not symbol.facts.isdisjoint(ROW_FACTS))
    return requirements


def _format_tuple_type(types: list[str]) -> str:
    return f"tuple[{', '.join(types)}]" if len(types) < 5 else "tuple[Any, ...]"


def _emit_size_statements(
    objective: Objective, names: Names, arguments: Sequence[Symbol], body: list[str]
) -> list[str]:
    """Return the assignments of the sizes that `body` uses, followed by the size checks."""
    axes: dict[str, tuple[str, int]] = {}  # for each size, an argument and its axis of that size
    for symbol in sorted(arguments, key=lambda symbol: -len(symbol.axes)):
        for axis, size in enumerate(symbol.axes):
            if isinstance(size, str):
                axes.setdefault(size, (names[symbol.name], axis))
    lengths = {size: f"{array}.shape[{axis}]" for size, (array, axis) in axes.items()}
    values = _solve_size_names(lengths, names)
    expressions = dict.fromkeys([*_collect_size_expressions(objective), *names.size_expressions])
    computable = [size for size in expressions if values.keys() >= {*get_size_names(size)}]

    checks = []
    for size in filter(computable.__contains__, _collect_size_expressions(objective)):
        items = [layout.quote_string(size), _format_size(size, names)]
        checks += layout.format_bracketed("_check_minimum_size(", items, ")", 1)
        if size in axes:
            array, axis = axes[size]
            items = [array, layout.quote_string(array), str(axis), *items]
            checks += layout.format_bracketed("_check_length(", items, ")", 1)

    values |= {size: _format_size(size, names) for size in computable}
    values |= {size: length for size, length in lengths.items() if size not in values}
    used = set(collect_global_names("\n".join(checks + body)))
    assignments: list[str] = []
    for size, value in reversed(values.items()):
        if names[size] in used:
            assignments.insert(0, f"{names[size]} = {value}")
            used.update(collect_global_names(value))
    return assignments + checks


def _collect_size_expressions(objective: Objective) -> list[SizeExpression]:
    """Return the size expressions in the declarations and the formula. Each must be at least 1."""
    sizes: list[Dimension] = []
    for node in (*objective.scope.symbols, *objective.formula.walk()):
        sizes += list_subscript_margins(node)
        sizes += [*node.shape, *(i.size for i in node.free_indices if isinstance(i, Index))]
    return sorted({size for size in sizes if isinstance(size, SizeExpression)})


def _solve_size_names(lengths: dict[str, str], names: Names) -> dict[str, str]:
    """Return code for each size name that `lengths` determines, in dependency order."""
    values = {size: code for size, code in lengths.items() if not isinstance(size, SizeExpression)}
    for size in [size for size in lengths if size not in values] * len(lengths):
        unknowns = [name for name in get_size_names(size) if name not in values]
        if len(unknowns) != 1 or any(m.count(unknowns[0]) > 1 for m, _ in get_size_terms(size)):
            continue
        offset = substitute_sizes(size, {unknowns[0]: 0})
        factor = subtract_sizes(substitute_sizes(size, {unknowns[0]: 1}), offset)
        code = lengths[size]
        if offset:
            code += f" + {_format_size(multiply_sizes(-1, offset), names)}"
            code = code.replace("+ -", "- ")
        if factor != 1:
            divisor = _format_size(factor, names)
            divisor = f"({divisor})" if " " in divisor else divisor
            code = f"({code}) // {divisor}" if offset else f"{code} // {divisor}"
        values[unknowns[0]] = code
    return values


def _format_size(size: Dimension, names: Names) -> str:
    return re.sub(r"[^\W\d]\w*", lambda match: names[match[0]], str(size)).replace("*", " * ")

"""Refuses the formulas that type-check although their writer may well mean something else."""

import re
from collections.abc import Callable, Iterator

from derive.distributions import is_standard_deviation_name
from derive.expr import Add, DeriveError, Scope, Symbol
from derive.expr.errors import Edit, Rewrite
from derive.parsing.builder import ExpressionBuilder
from derive.parsing.environment import Environment
from derive.parsing.formulas import is_latex
from derive.parsing.limits import evaluate_constant
from derive.parsing.product_names import find_product_names, suggest_products
from derive.parsing.source_location import SourceLocation
from derive.parsing.source_ranges import enclose_range, find_end, find_start, replace_match
from derive.parsing.syntax import Syntax
from derive.printing import format_declaration

_NORMAL_FAMILIES = ("Normal", "N", "Gaussian", "LogNormal", "Lognormal")
_STANDARD_DEVIATION_CAUSE = "This parameter is the variance, but its name says standard deviation"
_SQUARE_FUNCTIONS = ("inv", "det", "logdet")


def check_misreads(
    builder: ExpressionBuilder,
    scope: Scope,
    trees: list[Syntax],
    rebuild: Callable[[], ExpressionBuilder],
) -> None:
    """`builder` has built `trees`, and `rebuild` builds them again with the same shapes."""
    checker = _MisreadChecker(builder, scope, trees, rebuild)
    for node in checker.nodes:
        if node.kind == "call" and node.value in _NORMAL_FAMILIES:
            _check_variance(node)
        elif node.kind == "call" and node.value == "normal_density":
            _check_density_variance(node.args[-1])
        elif node.kind == "bars" or (node.kind == "call" and node.value in _SQUARE_FUNCTIONS):
            checker.check_scalar_shift(node.args[0])
        elif node.kind == "power" and node.value == "^":
            checker.check_matrix_power(node)
        elif node.kind == "problem":
            _check_constraint_subscripts(node, builder.environment)
    checker.check_operator_names()
    checker.check_product_names(trees)


def _check_constraint_subscripts(problem: Syntax, environment: Environment) -> None:
    """Refuse an undeclared `y_i` in a constraint: in plain notation it is one name."""
    edits, locations = [], []
    for node in (node for constraint in problem.args[1:] for node in constraint.iterate_nodes()):
        if node.kind in ("name", "applied") and node.value in environment.inferred:
            match = re.fullmatch(r"(\w+)_([ij])", node.value)
            if match and node.location.is_at(node.value):
                entry = f"{environment.resolve_array_name(match[1], 1)}[{match[2]}]"
                edits.append(node.location.make_edit(len(node.value), entry))
                locations.append(node.location)
    if locations:
        raise locations[0].make_error(
            "It is ambiguous whether this is an entry or a new name",
            "Write an entry as y[i], or declare the name.",
            rewrites=[Rewrite("It is an entry", tuple(edits))],
        )


def _check_variance(call: Syntax) -> None:
    if len(call.args) != 2 or not _is_standard_deviation(call.args[1]):
        return
    start = find_start(call.args[1])
    template = r"\text{{{}}}=" if _is_in_latex(start) else "{}="
    sd, variance = ((start.make_edit(0, template.format(each)),) for each in ("sd", "variance"))
    raise start.make_error(
        _STANDARD_DEVIATION_CAUSE,
        rewrites=[
            Rewrite("It is the standard deviation", sd),
            Rewrite("It is the variance", variance, is_format_1=True),
        ],
    )


def _check_density_variance(variance: Syntax) -> None:
    if not _is_standard_deviation(variance):
        return
    start = find_start(variance)
    end = find_end(start)
    raise start.make_error(
        _STANDARD_DEVIATION_CAUSE,
        rewrites=[
            Rewrite("It is the standard deviation", enclose_range(start, end, "(", ")^2")),
            Rewrite("It is the variance", enclose_range(start, end, "(", ")^1")),
        ],
    )


def _is_standard_deviation(node: Syntax) -> bool:
    """Return True for `sigma`, `noise_std`, `2*sigma[i]` and `exp(log_sigma)`."""
    node = node.unparenthesized
    if node.kind == "entry" or (node.kind == "call" and node.value == "exp"):
        return _is_standard_deviation(node.args[0])
    if node.kind == "mul":
        factors = [each for each in node.args if each.kind != "number"]
        return len(factors) == 1 and _is_standard_deviation(factors[0])
    return node.kind == "name" and is_standard_deviation_name(node.value)


def _is_in_latex(location: SourceLocation) -> bool:
    text, offset = location
    return is_latex(text[text.rfind("\n", 0, offset) + 1 :].partition("\n")[0].partition("#")[0])


class _MisreadChecker:
    def __init__(
        self,
        builder: ExpressionBuilder,
        scope: Scope,
        trees: list[Syntax],
        rebuild: Callable[[], ExpressionBuilder],
    ) -> None:
        self.builder, self.scope, self.rebuild = builder, scope, rebuild
        self.nodes = [node for tree in trees for node in tree.iterate_nodes()]
        self.syntax_by_expression = {
            expr: node for node, expr in builder.expressions.items() if node.kind == "add"
        }

    def get_square_size(self, node: Syntax) -> str:
        """Return the size of `node` if it was built as a square matrix, or else ""."""
        return _get_square_size(self.builder, node)

    def declare_inferred_symbols(self) -> tuple[str, ...]:
        """Declare all of them, because declaring only some would reorder the arguments."""
        inferred = (each for each in self.scope.symbols if each.name in self.scope.inferred)
        return tuple(map(format_declaration, inferred))

    def check_matrix_power(self, node: Syntax) -> None:
        base, exponent = node.args
        if not self.get_square_size(base) or node not in self.builder.expressions:
            return
        value = evaluate_constant(self.builder.expressions[exponent])
        if value is None or not value.is_integer() or value == 1:
            return
        if node.location.is_at("**"):
            cause = (
                "`**` on a matrix is the power of each entry in NumPy, and here the matrix power"
            )
            edits = replace_match(node.location, r"\*\*", "^")
            matrix_power = Rewrite("The matrix power", edits, is_format_1=True)
        elif value > 1 and not self.is_square_without_power(node):
            cause = "Only this power makes the matrix square, so it may be the power of each entry"
            declarations = self.declare_inferred_symbols()
            matrix_power = Rewrite("The matrix power", (), declarations, is_format_1=True)
        else:
            return self.check_scalar_shift(base) if value < 0 else None
        entrywise = Rewrite("The power of each entry", _make_power_entrywise(node, int(value)))
        raise node.location.make_error(cause, rewrites=[entrywise, matrix_power])

    def is_square_without_power(self, power: Syntax) -> bool:
        symbols = self.builder.expressions[power.args[0]].symbols
        if not any(
            isinstance(each, Symbol) and each.name in self.scope.inferred for each in symbols
        ):
            return True
        # All at once, so that in `sum(A^2) + sum(A^3)` neither power justifies the other.
        powers = [each for each in self.nodes if self.is_positive_matrix_power(each)]
        for each in powers:
            each.value = ".^"
        try:
            return bool(_get_square_size(self.rebuild(), power.args[0]))
        except DeriveError:
            return True
        finally:
            for each in powers:
                each.value = "^"

    def is_positive_matrix_power(self, node: Syntax) -> bool:
        if (node.kind, node.value) != ("power", "^") or not self.get_square_size(node.args[0]):
            return False
        return (evaluate_constant(self.builder.expressions[node.args[1]]) or 0) > 1

    def check_scalar_shift(self, argument: Syntax) -> None:
        """Refuse `A + c` as the `argument` of an inverse or a determinant."""
        size = self.get_square_size(argument)
        for node in self.iterate_sums(argument) if size else ():
            for term in node.args:
                if self.builder.expressions[term].is_scalar:
                    raise self.make_scalar_shift_error(term, size)

    def iterate_sums(self, node: Syntax) -> Iterator[Syntax]:
        """Yield the matrix-valued sums of which `node` is a linear combination."""
        expr = self.builder.expressions.get(node)
        if expr is None or not expr.shape.is_matrix:
            return
        if node.kind == "name":
            body = expr.args[0] if expr.args else None
            if isinstance(body, Add) and body in self.syntax_by_expression:
                yield from self.iterate_sums(self.syntax_by_expression[body])
        elif node.kind in ("add", "group", "neg", "div", "mul"):
            if node.kind == "add":
                yield node
            arrays = [each for each in node.args if not self.builder.expressions[each].is_scalar]
            for each in arrays if node.kind == "add" or len(arrays) == 1 else ():
                yield from self.iterate_sums(each)

    def make_scalar_shift_error(self, term: Syntax, size: str) -> DeriveError:
        start = find_start(term.args[0] if term.kind == "neg" else term)
        end, latex = find_end(start), _is_in_latex(start)
        identity = f"eye({size})" if "I" in self.scope.names else "I"
        ones = rf"\operatorname{{ones}}({size}, {size})" if latex else f"ones({size}, {size})"
        sign = r" \cdot " if latex else "*"
        # Naming one size can change which size an undeclared `n` counts.
        declarations = (
            self.declare_inferred_symbols() if self.builder.environment.used_sizes else ()
        )
        return start.make_error(
            "It is ambiguous whether this scalar is added to the diagonal or to every entry",
            rewrites=[
                Rewrite("It is added to the diagonal", (end.make_edit(0, sign + identity),)),
                Rewrite(
                    "It is added to every entry",
                    (end.make_edit(0, sign + ones),),
                    declarations,
                    is_format_1=True,
                ),
            ],
        )

    def check_operator_names(self) -> None:
        """Refuse an undeclared `sum_i` beside names such as `y_i`: it is LaTeX without its `\\`."""
        inferred = self.scope.inferred
        for node in self.nodes:
            if node.kind not in ("name", "applied") or node.value not in inferred:
                continue
            match = re.fullmatch(r"(?:sum|prod)(_[a-z])", node.value)
            if match and any(name.endswith(match[1]) for name in inferred - {node.value}):
                declarations = self.declare_inferred_symbols()
                raise node.location.make_error(
                    f"It is ambiguous whether `{node.value}` runs over an index or is a new name",
                    rewrites=[
                        Rewrite("It runs over the index", (node.location.make_edit(0, "\\"),)),
                        Rewrite("A name of its own", (), declarations, is_format_1=True),
                    ],
                )

    def check_product_names(self, trees: list[Syntax]) -> None:
        """Refuse an undeclared `AX` if `A` and `X` are declared or are variables."""
        environment = self.builder.environment
        stated = set(self.scope.names) - set(self.scope.sizes)
        stated = (stated - self.scope.inferred) | set(environment.variables)
        # If the conventions do not type-check, `Ax` is suspect even without an `A`.
        is_conventional = not (
            environment.choices.departures or environment.choices.extends_conventions
        )
        products = find_product_names(
            trees, stated, () if is_conventional else environment.variables
        )
        products = [each for each in products if each.node.value in self.scope.inferred]
        if products:
            declarations = self.declare_inferred_symbols()
            raise products[0].node.location.make_error(
                f"It is ambiguous whether `{products[0].node.value}` is a product or a new name",
                rewrites=[
                    *suggest_products(products),
                    Rewrite("A name of its own", (), declarations, is_format_1=is_conventional),
                ],
            )


def _get_square_size(builder: ExpressionBuilder, node: Syntax) -> str:
    if node not in builder.expressions:
        return ""
    shape = builder.sizes.resolve_shape(builder.expressions[node])
    return str(shape.rows) if shape.is_matrix and shape.rows == shape.columns else ""


def _make_power_entrywise(power: Syntax, exponent: int) -> tuple[Edit, ...]:
    if _is_in_latex(power.location):
        pattern = r"(?:\^|\*\*)\s*(?:\{[^{}]*\}|-?[0-9]+)|[⁰¹²³⁴-⁹]+"
        return replace_match(power.location, pattern, rf"^{{\\circ {exponent}}}")
    return replace_match(power.location, r"\^|\*\*", ".^") or replace_match(
        power.location, "[⁰¹²³⁴-⁹]+", f".^{exponent}"
    )

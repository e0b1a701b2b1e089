"""Groups a flat list of factors, and determines the scope of a `Σ` or a bracketless `log`."""

from dataclasses import replace
from typing import NamedTuple

from derive.parsing.adjacency import suggest_denominators
from derive.parsing.call_syntax import create_call
from derive.parsing.groupings import suggest_arguments
from derive.parsing.limits import check_nesting
from derive.parsing.source_location import SourceLocation
from derive.parsing.source_ranges import find_start
from derive.parsing.syntax import Syntax, Token, join_operands

Item = Syntax | Token

# `tr AB` and `sin ωt` take all factors; after `log`, only `2πσ²` and `aᵀb` are unambiguous.
_GREEDY_FUNCTIONS = {"tr", "det", "logdet", "sin", "cos", "tan"}
_FACTOR_FUNCTIONS = {"frac", "sqrt", "exp"}
BINDERS = ("sum", "prod", "rows", "max_over", "min_over")
# These operators have lower precedence than a product. The values are the functions they call.
_LOOSE_OPERATORS = {"⊗": "kron", ":": "dot"}
# In `Σₖ xₖ + k`, the last k can be a size, so only these letters extend a sum's scope alone.
_INDEX_LETTERS = {"i", "j"}
_BRACKET_HINT = "Put brackets around what you mean."


class Term(NamedTuple):
    sign: Token | None
    items: list[Item]


class BigOperator(NamedTuple):
    """The value of a PREFIX token for Σ or ∏."""

    function: str
    ranges: tuple[Syntax, ...]  # as the leading arguments of `sum(i, j: n, ...)`


def group_sum(terms: list[Term]) -> Syntax:
    operands, locations = [], []
    stack = terms[::-1]
    while stack:
        sign, items = stack.pop()
        product = _ProductParser(items, stack).parse_product()
        if sign:
            locations.append(sign.location)
        operands.append(_apply_sign(sign, product))
    return join_operands("add", operands, locations)


def group_product(items: list[Item]) -> Syntax:
    return _ProductParser(items, []).parse_product()


def _apply_sign(sign: Token | None, operand: Syntax) -> Syntax:
    return Syntax("neg", sign.location, None, operand) if sign and sign.value == "-" else operand


def _has_free_index_in_items(items: list[Item], indices: set[str]) -> bool:
    """Return True if one of `indices` occurs in `items` outside any sum that binds it."""
    for item in items:
        if isinstance(item, Syntax):
            if has_free_index(item, indices, _INDEX_LETTERS):
                return True
        elif isinstance(item.value, BigOperator):
            indices = indices - _get_index_names(item.value.ranges)
            if any(has_free_index(each, indices, _INDEX_LETTERS) for each in item.value.ranges):
                return True
    return False


def has_free_index(node: Syntax, indices: set[str], bare_names: set[str] | None = None) -> bool:
    """Outside a subscript only the indices in `bare_names` count, or all if it is None."""
    if node.kind == "entry" and not indices.isdisjoint(node.value.indices):
        return True
    if node.kind == "name" and node.value in indices:
        return bare_names is None or node.value in bare_names
    if node.kind == "call" and node.value in BINDERS:
        indices = indices - _get_index_names(node.args[:-1])
    return any(has_free_index(arg, indices, bare_names) for arg in node.args)


def _get_index_names(ranges: tuple[Syntax, ...]) -> set[str]:
    names = (node.args[0] if node.kind in ("relation", "comparison") else node for node in ranges)
    return {node.value for node in names if node.kind == "name"}


def _check_kronecker_operand(node: Syntax) -> None:
    """`A ⊗ XᵀX` is A ⊗ (XᵀX), but papers write `A ⊗ B x` for both groupings."""
    is_gram = len(node.args) == 2 and "transpose" in (arg.kind for arg in node.args)
    if node.kind == "hadamard" or (node.kind == "mul" and not is_gram):
        cause = "It is ambiguous whether this product or the Kronecker product comes first"
        raise node.location.make_error(cause, _BRACKET_HINT)


class _ProductParser:
    def __init__(self, items: list[Item], remaining_terms: list[Term]) -> None:
        self.items = items[::-1]
        self.remaining_terms = remaining_terms  # the following terms, last first
        self.depth = 0

    def parse_product(self) -> Syntax:
        node = self.parse_factors()
        while self.items:
            operator, location = self.parse_operator()
            right = self.parse_factors()
            if operator == "⊗":
                _check_kronecker_operand(right)
            if self.items and (operator == ":" or self.items[-1].value == ":"):
                cause = "It is ambiguous which of these products comes first"
                raise self.items[-1].location.make_error(cause, _BRACKET_HINT)
            node = Syntax("call", location, _LOOSE_OPERATORS[operator], node, right)
        return node

    def is_at_loose_operator(self) -> bool:
        item = self.items[-1] if self.items else None
        return isinstance(item, Token) and item.type == "TIMES" and item.value in _LOOSE_OPERATORS

    def parse_factors(self) -> Syntax:
        kind, operands = "mul", [self.parse_operand()]
        locations: list[SourceLocation] = []
        while self.items and not self.is_at_loose_operator():
            operator, location = self.parse_operator()
            operand = self.parse_operand()
            if operator == "⊙":
                operand, operator = self.parse_juxtaposition(operand), ".*"
            if operator in ("/", "./", "slash"):
                numerator = join_operands(kind, operands, locations)
                if operator == "slash":
                    self.check_slash(numerator, operand, location)
                operator = "./" if operator == "./" else "/"
                kind, operands, locations = (
                    "mul",
                    [Syntax("div", location, operator, numerator, operand)],
                    [],
                )
                continue
            operator_kind = "hadamard" if operator == ".*" else "mul"
            if operator_kind != kind:
                kind, operands, locations = (
                    operator_kind,
                    [join_operands(kind, operands, locations)],
                    [],
                )
            operands.append(operand)
            locations.append(location)
        return join_operands(kind, operands, locations)

    def parse_operator(self) -> tuple[str, SourceLocation]:
        item = self.items[-1]
        if isinstance(item, Token) and item.type == "TIMES":
            self.items.pop()
            return item.value, item.location
        return "*", (item.leftmost if isinstance(item, Syntax) else item).location

    def peek_factor(self) -> Syntax | None:
        """The next factor, if no operator comes before it."""
        return self.items[-1] if self.items and isinstance(self.items[-1], Syntax) else None

    def parse_operand(self) -> Syntax:
        item = self.items.pop()
        if isinstance(item, Syntax):
            return item
        self.depth += 1
        check_nesting(self.depth, item.location)
        if item.type == "SIGN":
            result = _apply_sign(item, self.parse_operand())
        elif isinstance(item.value, BigOperator):
            result = self.parse_big_operator(item.value, item.location)
        else:
            result = self.parse_prefix_function(item)
        self.depth -= 1
        return result

    def parse_big_operator(self, operator: BigOperator, location: SourceLocation) -> Syntax:
        """The body is the rest of the term, and the following terms that use the index."""
        terms = [self.parse_product()]
        locations = []
        indices = _get_index_names(operator.ranges)
        while self.remaining_terms and _has_free_index_in_items(
            self.remaining_terms[-1].items, indices
        ):
            sign, items = self.remaining_terms.pop()
            assert sign is not None
            locations.append(sign.location)
            terms.append(_apply_sign(sign, group_product(items)))
        return Syntax(
            "call",
            location,
            operator.function,
            *operator.ranges,
            join_operands("add", terms, locations),
        )

    def parse_prefix_function(self, token: Token) -> Syntax:
        function = token.value
        factors = [self.parse_operand()]
        start = factors[0].leftmost
        is_closed = factors[0].kind == "call" and factors[0].value not in _FACTOR_FUNCTIONS
        while function != "sqrt" and not is_closed and (factor := self.peek_factor()):
            if factor.leftmost.kind == "call" and factor.leftmost.value not in _FACTOR_FUNCTIONS:
                break
            is_plain = start.kind in ("number", "name") and factor.leftmost.kind in (
                "number",
                "name",
            )
            is_in_argument = start.kind == "number" or factors[0].kind == "transpose"
            if not (is_plain and (is_in_argument or function in _GREEDY_FUNCTIONS)):
                cause = f"It is ambiguous whether {function} applies to this factor too"
                rewrites = suggest_arguments(function, factors[0], find_start(factor))
                raise factor.leftmost.location.make_error(cause, _BRACKET_HINT, rewrites=rewrites)
            factors.append(self.parse_operand())
        following = self.items[-1] if self.items else None
        if (
            isinstance(following, Token)
            and following.value in ("/", "slash")
            and function != "sqrt"
        ):
            cause = f"It is ambiguous whether {function} applies to the whole quotient"
            rewrites = suggest_arguments(function, factors[0], following.location)
            raise following.location.make_error(cause, _BRACKET_HINT, rewrites=rewrites)
        if self.is_at_loose_operator():
            cause = f"It is ambiguous whether {function} applies to the whole product"
            location = self.items[-1].location
            rewrites = suggest_arguments(function, factors[0], location)
            raise location.make_error(cause, _BRACKET_HINT, rewrites=rewrites)
        argument = join_operands(
            "mul", factors, [factor.leftmost.location for factor in factors[1:]]
        )
        if function == "log" and argument.kind == "call" and argument.value in ("det", "Gamma"):
            logarithm = replace(token, value="log" + argument.value.lower())
            return create_call(logarithm, list(argument.args))
        return create_call(token, [argument])

    def parse_juxtaposition(self, first: Syntax) -> Syntax:
        """In LaTeX, `y ⊙ Xθ` is y ⊙ (Xθ)."""
        factors = [first]
        while self.peek_factor():
            factors.append(self.parse_operand())
        node = join_operands("mul", factors, [factor.leftmost.location for factor in factors[1:]])
        if len(factors) > 1:
            node.value = "unbracketed"
        return node

    def check_slash(self, numerator: Syntax, denominator: Syntax, location: SourceLocation) -> None:
        """Papers write both `1/2 x` for x/2 and `x/2σ` for x/(2σ)."""
        factor = self.peek_factor()
        if factor is None:
            return
        is_coefficient = numerator.kind in ("number", "name", "neg") and denominator.kind != "norm"
        if not (is_coefficient and (factor.leftmost.spaced or factor.leftmost.kind == "norm")):
            cause = "It is ambiguous how much of what follows `/` is in the denominator"
            rewrites = suggest_denominators(location, factor, latex=True)
            raise location.make_error(cause, r"Write \frac{...}{...}.", rewrites=rewrites)

"""The grammar that the notation and LaTeX share. Only their scanners differ."""

from functools import cache
from typing import Any

from lark import Lark, Transformer, UnexpectedToken
from lark.lexer import Lexer

from derive.parsing.call_syntax import create_call
from derive.parsing.conditions import convert_to_comparison
from derive.parsing.operator_scope import Term, group_product, group_sum
from derive.parsing.source_location import SourceLocation
from derive.parsing.syntax import Syntax, Token

# A product stays a flat list here: operator_scope.py determines the scope of `Σ` and `log`.
GRAMMAR = """
list: statement | list _COMMA statement
?statement: relation | KEYWORD sum -> keyword
?relation: sum (RELATION sum)*
sum: terms
terms: product | terms SIGN product
product: signed | product TIMES signed | product operand
signed: operand | SIGN signed
operand: power | PREFIX signed
?power: postfix | postfix POWER exponent
?exponent: power | SIGN exponent
?postfix: atom | postfix POSTFIX | postfix METHOD OPEN list? CLOSE -> method_call
atom: ATOM | OPEN list CLOSE | FUNCTION OPEN list CLOSE
%declare ATOM FUNCTION METHOD PREFIX POSTFIX POWER TIMES SIGN RELATION KEYWORD OPEN CLOSE _COMMA
"""


class _SyntaxTransformer(Transformer[Any, Any]):
    def list(self, parts: Any) -> Any:
        return _append_item(parts) if len(parts) > 1 else parts

    def relation(self, parts: Any) -> Syntax:
        operands, signs = parts[::2], parts[1::2]
        if len(signs) == 1:
            return Syntax("relation", signs[0].location, signs[0].value, *operands)
        if signs[0].value == ":":  # the range in sum(j: t[j] >= t[i], ...)
            condition = convert_to_comparison(self.relation(parts[2:]))
            return Syntax("relation", signs[0].location, ":", operands[0], condition)
        node = Syntax("chain", signs[0].location, tuple(sign.value for sign in signs), *operands)
        node.locations = [sign.location for sign in signs]
        return node

    def keyword(self, parts: Any) -> Syntax:
        return Syntax("keyword", parts[0].location, parts[0].value, parts[1])

    def sum(self, parts: Any) -> Syntax:
        return group_sum(parts[0])

    def terms(self, parts: Any) -> Any:
        if len(parts) == 1:
            return [Term(None, parts[0])]
        return _append_item([parts[0], Term(*parts[1:])])

    def product(self, parts: Any) -> Any:
        items = parts[0]
        for part in parts[1:]:
            items += [part] if isinstance(part, Token) else part
        return items

    def signed(self, parts: Any) -> Any:
        if len(parts) == 1:
            return parts[0]
        parts[1].insert(0, parts[0])
        return parts[1]

    def operand(self, parts: Any) -> Any:
        return parts if len(parts) == 1 else self.signed(parts)

    def power(self, parts: Any) -> Syntax:
        base, operator, exponent = parts
        if base.kind == "div":  # a logarithm with a base
            raise operator.location.make_error(
                "It is ambiguous whether the power is inside or outside the logarithm",
                r"Write (\log_2 x)^2 or \log_2(x^2).",
            )
        if exponent.kind == "call" and exponent.location.is_at("!"):
            raise exponent.location.make_error(
                "It is ambiguous whether `!` applies to the exponent or to the power",
                "Put brackets around what you mean.",
            )
        return Syntax("power", operator.location, operator.value, base, exponent)

    def exponent(self, parts: Any) -> Syntax:
        return group_product(parts)

    def postfix(self, parts: Any) -> Syntax:
        base, operator = parts
        kind, value, *subtrees = operator.value
        return Syntax(kind, operator.location, value, base, *subtrees)

    def method_call(self, parts: Any) -> Syntax:
        receiver, method, _, *arguments, _ = parts
        return create_call(method, [receiver, *(arguments[0] if arguments else ())])

    def atom(self, parts: Any) -> Syntax:
        first = parts[0]
        if first.type == "ATOM":
            node = Syntax(first.value[0], first.location, first.value[1])
        elif first.type == "FUNCTION":
            node = create_call(first, [*map(convert_to_comparison, parts[2])])
        else:
            node = _build_bracketed(first, [*map(convert_to_comparison, parts[1])], parts[2])
        node.spaced = first.spaced
        return node


def _append_item(parts: list[Any]) -> list[Any]:
    parts[0].append(parts[1])
    return parts[0]


def _build_bracketed(opening: Token, inside: list[Syntax], closing: Token) -> Syntax:
    if opening.value == "⟨":
        return Syntax("call", opening.location, "dot", *inside)
    if len(inside) > 1:
        return Syntax("list", inside[1].leftmost.location, None, *inside)
    kind = {"‖": "norm", "|": "bars"}.get(opening.value, "group")
    return Syntax(kind, opening.location, closing.value, *inside)


class _NullLexer(Lexer):
    """A placeholder: the scanners supply the tokens, so Lark need not build a lexer."""

    def __init__(self, configuration: object) -> None:
        pass

    def lex(self, *state: Any) -> Any:
        return iter(())


@cache
def _get_parser() -> Lark:
    return Lark(
        GRAMMAR, parser="lalr", start="list", lexer=_NullLexer, transformer=_SyntaxTransformer()
    )


def parse_tokens(tokens: list[Token], end: SourceLocation) -> list[Syntax]:
    """Return one tree for each comma-separated statement in `tokens`."""
    parser: Any = _get_parser().parse_interactive()
    try:
        for token in tokens:
            parser.feed_token(token)
        trees: list[Syntax] = parser.feed_token(Token("$END", "", end))
    except UnexpectedToken as error:
        unexpected: Any = error.token
        if unexpected.type == "$END":
            cause = "The formula ends too soon" if tokens else "The formula is empty"
        elif unexpected.type == "RELATION":
            cause = f"`{unexpected.value}` is not allowed here"
        else:
            cause = "Something is missing before this"
        raise unexpected.location.make_error(
            cause, "A name, a number or a bracket should come here."
        ) from None
    for tree in trees:
        if tree.kind == "chain":
            raise tree.locations[1].make_error(
                f"`{tree.value[1]}` is not allowed here", "Write one relation at a time."
            )
    return trees

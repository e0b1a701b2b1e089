"""Checkers and expressions from short texts."""

from derive.check import Checker
from derive.parsing import parse, parse_given

GIVEN = (
    "X, Y: m x n; A, B: n x n; S: n x n symmetric; P: n x n positive definite; x, v: n; "
    "y: m; w: m positive; t, u: m binary; a, b: scalar; s: positive"
)


class CheckerFixture:
    def __init__(self, given=GIVEN, wrt="x", domain=()):
        self.scope = parse_given(given)
        variables = [self.parse_expression(name) for name in wrt.split(",")]
        self.checker = Checker(self.scope.symbols, variables, map(self.parse_expression, domain))

    def parse_expression(self, text):
        return parse(text, self.scope, internal=True)

    def check_equal(self, before, after):
        return self.checker.check_equal(self.parse_expression(before), self.parse_expression(after))

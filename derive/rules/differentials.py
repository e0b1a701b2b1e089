"""Rules that push d(·) inward. The first that matches is the one that applies."""

from functools import cache

import sympy

from derive.expr import Apply, Differential, Hadamard, Relation, make_sum, make_symbol
from derive.interop import from_sympy
from derive.ops import FUNCTIONS, OPERATIONS, Operation
from derive.printing import format_plain
from derive.rules.rule import Rule, collect_operation_rules
from derive.simplify import normalize_expression

_ARRAYS = "A, B, C: m x n"
_CHAIN = "A: m x k; B: k x n"


def _make_linearity_rule(operation: type[Operation]) -> Rule:
    name, operand = operation.spelling, "A" if "x" in operation.operand else "a"
    text = f"d({name}({operand})) = {name}(d({operand}))"
    return Rule(f"{name} is linear", text, f"{operand}: {operation.operand}")


# These come before linearity, which would destroy their patterns.
QUADRATIC = (
    *collect_operation_rules("quadratic"),
    Rule("inner product with itself", "d(a'*a) = 2*a'*d(a)", "a: n"),
    Rule("trace of a Gram matrix", "d(tr(A'*A)) = 2*tr(A'*d(A))", _ARRAYS),
    Rule("symmetric quadratic form", "d(a'*S*a) = 2*a'*S*d(a)", "a: n; S: n x n symmetric", "S"),
    Rule(
        "symmetric quadratic trace",
        "d(tr(A'*S*A)) = 2*tr(A'*S*d(A))",
        "A: m x n; S: m x m symmetric",
        "S",
    ),
)

# These produce no derivation step.
TRIVIAL = (
    Rule("negation", "d(-A) = -d(A)", _ARRAYS),
    Rule("transpose", "d(A') = d(A)'", _ARRAYS),
    Rule("constant multiple", "d(c*A) = c*d(A)", "c: scalar; A: m x n", "c"),
)

LINEAR = (
    *TRIVIAL,
    Rule("sum rule", "d(A + B) = d(A) + d(B)", _ARRAYS),
    Rule("constant left factor", "d(A*B) = A*d(B)", _CHAIN, "A"),
    Rule("constant right factor", "d(A*B) = d(A)*B", _CHAIN, "B"),
    Rule("multiple of a constant", "d(c*A) = d(c)*A", "c: scalar; A: m x n", "A"),
    Rule("constant entrywise factor", "d(C.*A) = C.*d(A)", _ARRAYS, "C"),
    Rule("constant denominator", "d(A./C) = d(A)./C", _ARRAYS, "C"),
    *collect_operation_rules("linear"),
    *(
        _make_linearity_rule(each)
        for each in OPERATIONS
        if each.is_linear and not any(entry.table == "linear" for entry in each.rules)
    ),
)

_SCALARS = "a, b, c, p: scalar"

NONLINEAR = (
    Rule("log of an absolute value", "d(log(abs(A))) = d(A)./A", _ARRAYS),
    Rule("product rule", "d(c*A) = d(c)*A + c*d(A)", "c: scalar; A: m x n"),
    Rule("product rule", "d(A*B) = d(A)*B + A*d(B)", _CHAIN),
    Rule("entrywise product rule", "d(A.*B) = d(A).*B + A.*d(B)", _ARRAYS),
    Rule("reciprocal rule", "d(c/b) = -c*d(b)/b^2", _SCALARS, "c"),
    Rule("entrywise reciprocal rule", "d(C./B) = -C.*d(B)./B.^2", _ARRAYS, "C"),
    Rule("quotient rule", "d(A/b) = d(A)/b - A*d(b)/b^2", "A: m x n; b: scalar"),
    Rule("entrywise quotient rule", "d(A./B) = d(A)./B - A.*d(B)./B.^2", _ARRAYS),
    Rule("power rule", "d(a^p) = p*a^(p - 1)*d(a)", _SCALARS, "p"),
    Rule("entrywise power rule", "d(A.^p) = p*A.^(p - 1).*d(A)", "A: m x n; p: scalar", "p"),
    Rule("entrywise power rule", "d(A.^C) = C.*A.^(C - 1).*d(A)", _ARRAYS, "C"),
    Rule("exponential rule", "d(C.^B) = C.^B.*log(C).*d(B)", _ARRAYS, "C"),
    Rule("general power rule", "d(A.^B) = A.^B.*(B.*d(A)./A + log(A).*d(B))", _ARRAYS),
    *collect_operation_rules("nonlinear"),
)


@cache
def make_chain_rule(name: str, order: int | None = None) -> Rule:
    """The rule of an entrywise function, from SymPy's derivative. `order` is polygamma's."""
    function = FUNCTIONS[name]
    names = function.parameters[order is not None :]
    reals = {sympy.Symbol(each, real=True): make_symbol(each, "m", "n") for each in names}
    fixed = [] if order is None else [sympy.Integer(order)]
    call = function.sympy_function(*fixed, *reals)
    given = f"{', '.join(names)}: m x n"
    derivatives = [from_sympy(call.diff(real), None, entrywise=True, names=reals) for real in reals]
    right = make_sum(map(Hadamard, derivatives, map(Differential, reals.values())))
    left = Differential(Apply(name, *(from_sympy(each, None) for each in fixed), *reals.values()))
    return Rule(
        f"chain rule for {name}",
        format_plain(Relation("=", left, normalize_expression(right))),
        given,
    )


def make_chain_rules() -> tuple[Rule, ...]:
    """The rule of every function in the table, with the first polygamma that has no name."""
    return tuple(
        make_chain_rule(name, 2 if "k" in each.parameters else None)
        for name, each in FUNCTIONS.items()
    )

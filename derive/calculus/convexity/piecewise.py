"""The curvature of a piecewise function of one affine quantity.

A continuous function is convex if each piece is, and its slope never falls at a breakpoint.
"""

from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import sympy

from derive.analysis.entrywise import is_entrywise, is_small, to_sympy_entry
from derive.analysis.linearity import is_affine
from derive.analysis.signs import Signs, infer_sympy_sign
from derive.expr import Apply, Expr, Hadamard, Mul, Transpose
from derive.expr.signs import AFFINE, ANY, NONNEGATIVE, NONPOSITIVE, NULL, POSITIVE, Sign
from derive.ops import FUNCTIONS

_MAX_SWITCH_COUNT = 8

# switch(c, a, b) is a where c > 0, and b elsewhere. SymPy must not fold it as it does Piecewise.
_switch = sympy.Function("switch", real=True)
_SWITCH_FORMS: dict[str, Any] = {
    "where": _switch,
    "step": lambda a: _switch(a, 1, 0),
    "abs": lambda a: _switch(a, a, -a),
    "relu": lambda a: _switch(a, a, 0),
    "sign": lambda a: _switch(a, 1, 0) - _switch(-a, 1, 0),
}


class _UndecidedError(Exception):
    """The pieces or their order do not follow from the known signs."""


class _Piece(NamedTuple):
    lower: Any  # None for no bound
    upper: Any
    value: Any


def classify_piecewise(expr: Expr, variables: Collection[Expr], signs: Signs) -> Sign:
    """Return the curvature of each entry of `expr`, or ANY if it is not of this form."""
    match expr:
        case Mul((Transpose(left), right)) if left.shape == right.shape and expr.is_scalar:
            expr = Hadamard(left, right)
    calls = (node for node in expr.walk() if isinstance(node, Apply))
    has_branch = any(call.function in ("where", "step") for call in calls)
    if not (has_branch and is_entrywise(expr) and is_small(expr)):
        return ANY
    try:
        function, u = _convert_to_univariate(expr, variables, signs)
        pieces = list(_split_pieces(_Piece(None, None, function), u))
        curvature = AFFINE.union(*(_get_piece_curvature(piece, u) for piece in pieces))
        for lower_piece, upper_piece in pairwise(pieces):
            curvature |= _get_slope_jump(function, lower_piece, upper_piece, u)
    except _UndecidedError:
        return ANY
    return curvature


def _convert_to_univariate(
    expr: Expr, variables: Collection[Expr], signs: Signs
) -> tuple[Any, Any]:
    """Return one entry of `expr` as a function of u, the operand of an innermost condition."""
    placeholders: dict[Expr, Any] = {}
    unknowns = []

    def make_placeholder(node: Expr) -> Any:
        if not node.depends_on(variables):
            return signs.make_placeholder(node, {})
        if isinstance(node, Apply) and node.function in _SWITCH_FORMS:
            args = (to_sympy_entry(arg, get_placeholder) for arg in node.args)
            return _SWITCH_FORMS[node.function](*args)
        if is_entrywise(node) and not (isinstance(node, Apply) and FUNCTIONS[node.function].kink):
            return None
        if not is_affine(node, variables):
            raise _UndecidedError
        unknowns.append(sympy.Dummy(real=True))
        return unknowns[-1]

    def get_placeholder(node: Expr) -> Any:
        if node not in placeholders:
            placeholders[node] = make_placeholder(node)
        return placeholders[node]

    function, u = to_sympy_entry(expr, get_placeholder), sympy.Dummy(real=True)
    innermost = _find_innermost_switch(function)
    if innermost is None or len(function.atoms(_switch)) > _MAX_SWITCH_COUNT:
        raise _UndecidedError
    condition = innermost.args[0]
    slopes = {x: condition.diff(x) for x in unknowns if condition.has(x)}
    if not slopes or any(slope.has(*unknowns) for slope in slopes.values()):
        raise _UndecidedError
    x, slope = next(iter(slopes.items()))
    function = function.xreplace({x: (u - condition.subs(x, 0)) / slope}).expand()
    divisors = (power.base for power in function.atoms(sympy.Pow) if power.exp.is_negative)
    if function.has(*unknowns) or not all(each.is_nonzero for each in divisors):
        raise _UndecidedError
    return function, u


def _find_innermost_switch(function: Any) -> Any:
    switches = (each for each in sympy.postorder_traversal(function) if each.func == _switch)
    return next(switches, None)


def _split_pieces(piece: _Piece, u: Any) -> Iterator[_Piece]:
    """Yield the smooth pieces of `piece` from left to right."""
    lower, upper, value = piece
    if (switch := _find_innermost_switch(value)) is None:
        yield piece
        return
    condition, first, second = switch.args
    sign = infer_sympy_sign(condition.subs(u, _make_interior_point(piece)))
    if sign == POSITIVE or sign <= NONPOSITIVE:
        branch = first if sign == POSITIVE else second
        yield from _split_pieces(_Piece(lower, upper, value.xreplace({switch: branch})), u)
        return
    slope = sympy.expand(condition.diff(u))
    if slope.has(u) or not (slope.is_positive or slope.is_negative):
        raise _UndecidedError
    root = sympy.expand(-condition.subs(u, 0) / slope)
    margins = [root - lower] if lower is not None else []
    margins += [upper - root] if upper is not None else []
    if not all(infer_sympy_sign(margin) <= NONNEGATIVE for margin in margins):
        raise _UndecidedError
    left, right = (second, first) if slope.is_positive else (first, second)
    yield from _split_pieces(_Piece(lower, root, value.xreplace({switch: left})), u)
    yield from _split_pieces(_Piece(root, upper, value.xreplace({switch: right})), u)


def _make_interior_point(piece: _Piece) -> Any:
    """Return an expression whose range is the open interval of `piece`."""
    t = sympy.Dummy(positive=True)
    if piece.lower is None:
        return sympy.Dummy(real=True) if piece.upper is None else piece.upper - t
    return piece.lower + t if piece.upper is None else (piece.lower + piece.upper * t) / (1 + t)


def _get_piece_curvature(piece: _Piece, u: Any) -> Sign:
    return infer_sympy_sign(piece.value.diff(u, 2).subs(u, _make_interior_point(piece)))


def _get_slope_jump(function: Any, left: _Piece, right: _Piece, u: Any) -> Sign:
    point = left.upper
    (exact,) = _split_pieces(_Piece(None, None, function.subs(u, point)), u)
    for piece in (left, right):
        if infer_sympy_sign(sympy.expand(piece.value.subs(u, point) - exact.value)) != NULL:
            raise _UndecidedError  # a discontinuity
    return infer_sympy_sign(sympy.expand((right.value - left.value).diff(u).subs(u, point)))

"""Random well-shaped trees of every kind of node, which are not in normal form."""

from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from derive import expr as e
from derive.ops.linalg import Det, Diag, Diagonal, Inverse, LogDet, MatrixPower, Trace
from derive.ops.reductions import Mean, Norm, Norm1, RowSum, Sum
from derive.ops.special import LogSumExp, Softmax
from derive.parsing import parse_given

SCOPE = parse_given(
    "X: m x n; A: n x n; B: m x m; y: m; theta, w_1: n; h: 1 x n; g: 1 x m; Z: n x m;"
    "lambda, rate, T: scalar; r = X*theta - y"
)
SIZES = {"m": 3, "n": 2}
_RANDOM = np.random.default_rng(0)
VALUES = {
    each.name: _RANDOM.uniform(0.5, 1.5, [SIZES.get(axis, axis) for axis in each.axes])
    for each in SCOPE.symbols
} | SIZES
_AXES = (1, "m", "n")
_NUMBERS = [2, 3, -1, Fraction(1, 2), Fraction(-2, 3), Fraction(1, 10), Fraction(1, 10**8)]
_BOUNDED = ["sin", "tanh", "abs", "sigmoid", "softplus", "relu", "arctan", "erf"]


def _generate_leaf(random, shape, indices):
    options = [each for each in (*SCOPE.symbols, *SCOPE.definitions) if each.shape == shape] * 3
    if shape.is_scalar:
        options += [e.Pi(), e.Size("m"), *map(e.Number, _NUMBERS)]
    else:
        options += [e.Zero(shape), e.make_ones(shape)]
    if shape.is_matrix and shape.rows == shape.columns:
        options += [e.Identity(shape.rows)] * 3
    if shape.columns == 1:
        for index in indices:
            owners = (s for s in SCOPE.symbols if s.shape == (index.size, shape.rows))
            options += [e.Entry(owner, index) for owner in owners] * 4
    return random.choice(options)


def generate_tree(random, shape, depth, indices=()):
    if depth == 0:
        return _generate_leaf(random, shape, indices)
    rows, columns = shape
    axis, other = random.choice(_AXES[1:]), random.choice(_AXES)
    index = e.Index("ijst"[len(indices)], axis)

    def generate_part(rows=rows, columns=columns, indices=indices):
        return generate_tree(random, e.Shape(rows, columns), random.randrange(depth), indices)

    def generate_mixed():
        return random.sample(
            [generate_part(), random.choice([generate_part, lambda: generate_part(1, 1)])()], 2
        )

    def generate_positive(expr):
        return e.Add(e.Apply("abs", expr), e.ONE)

    def generate_invertible(size):
        square = generate_part(size, size)
        return e.Add(e.Mul(square, e.Transpose(square)), e.Identity(size))

    options = [
        lambda: e.Add(*generate_mixed()),
        lambda: e.Add(generate_part(), e.Neg(generate_part()), generate_part()),
        lambda: e.Neg(generate_part()),
        lambda: e.Mul(
            *random.sample([generate_part(1, 1), generate_part(1, 1), generate_part()], 3)
        ),
        lambda: e.Mul(generate_part(rows, axis), generate_part(axis, columns)),
        lambda: e.Mul(
            generate_part(rows, axis),
            generate_part(1, 1),
            generate_part(axis, other),
            generate_part(other, columns),
        ),
        lambda: e.Mul(generate_part(1, axis), generate_part(axis, 1), generate_part()),
        lambda: e.Hadamard(*generate_mixed()),
        lambda: e.Div(
            generate_part(),
            generate_positive(random.choice([generate_part, lambda: generate_part(1, 1)])()),
        ),
        lambda: e.Div(generate_part(), e.Mul(e.TWO, e.Size("n"))),
        lambda: e.Power(generate_part(), e.Number(random.choice([2, 3]))),
        lambda: e.Power(
            generate_positive(generate_part()), _generate_leaf(random, e.SCALAR, indices)
        ),
        lambda: e.Power(
            generate_positive(generate_part(1, 1)), e.Neg(e.Apply("tanh", generate_part()))
        ),
        lambda: e.Transpose(generate_part(columns, rows)),
        lambda: e.Apply(random.choice(_BOUNDED), generate_part()),
        lambda: e.Apply(
            random.choice(["log", "sqrt", "loggamma"]), generate_positive(generate_part())
        ),
        lambda: e.Apply(
            random.choice(["huber", "clip"]),
            generate_part(),
            generate_positive(generate_part(1, 1)),
        ),
        lambda: e.IndexSum(index, generate_part(indices=(*indices, index))),
        lambda: Softmax(generate_part()),
    ]
    if shape.is_scalar:
        options += [
            lambda: random.choice([Sum, Mean, Norm, Norm1])(generate_part(axis, other)),
            lambda: random.choice([Trace, Det])(generate_part(axis, axis)),
            lambda: LogDet(generate_invertible(axis)),
            lambda: LogSumExp(generate_part(axis, 1)),
        ] * 2
    if shape.is_column:
        row = e.Index(index.name, rows)
        options += [
            lambda: Diagonal(generate_part(rows, rows)),
            lambda: random.choice([RowSum, LogSumExp])(generate_part(rows, axis)),
            lambda: e.Rows(row, generate_part(1, 1, (*indices, row))),
        ]
    if columns == 1 and indices:
        options += [lambda: e.Entry(generate_part(indices[-1].size, rows), indices[-1])] * 3
    if shape.is_matrix and rows == columns:
        options += [
            lambda: Inverse(generate_invertible(rows)),
            lambda: MatrixPower(random.choice([-2, 2]), generate_invertible(rows)),
            lambda: Diag(generate_part(rows, 1)),
        ]
    return random.choice(options)()


@st.composite
def expressions(draw, depth=4):
    shape = e.Shape(draw(st.sampled_from(_AXES)), draw(st.sampled_from(_AXES)))
    return generate_tree(draw(st.randoms(use_true_random=True)), shape, depth)

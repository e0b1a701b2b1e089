"""A SymPy expression keeps its value and its symbols, or is refused."""

import numpy as np
import pytest
import sympy

from derive import DeriveError, Problem
from derive.check import evaluate_reference

x, n = sympy.symbols("x n")
i, j = sympy.symbols("i j", integer=True)
A, w = sympy.MatrixSymbol("A", n, n), sympy.MatrixSymbol("w", n, 1)
u = sympy.IndexedBase("u")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (sympy.Dummy("a"), sympy.Dummy("a")),
        (sympy.Symbol("a"), sympy.Symbol("a", positive=True)),
        (sympy.Symbol("a", real=True), sympy.Dummy("a")),
        (sympy.Symbol("α"), sympy.Symbol("alpha")),
    ],
)
def test_distinct_symbols_with_one_name_stay_distinct(first, second):
    formula = first**2 * second
    problem = Problem(formula, [first, second])
    assert [each.to_sympy() for each in problem.gradient().result] == [2 * first * second, first**2]
    assert problem.compile().loss(3.0, 2.0) == 18
    assert problem.grade([2 * first * second, first**2])
    assert not problem.grade([2 * first * second, second**2])
    with pytest.raises(DeriveError, match="ambiguous"):
        Problem(formula, problem.objective.scope.symbols[0].name)


def test_problems_do_not_share_their_sympy_symbols():
    originals = [sympy.Dummy("x"), sympy.Symbol("x", real=True)]
    problems = [*(Problem(each**2, each) for each in originals), Problem("x^2", "x", "x: scalar")]
    gradients = [problem.gradient().result.to_sympy() for problem in problems]
    assert gradients == [2 * each for each in (*originals, x)]


def test_distinct_indices_with_one_name_stay_distinct():
    row, column = sympy.Dummy("i"), sympy.Dummy("i")
    inner = sympy.Sum(A[row, column] * w[column, 0], (column, 0, n - 1))
    problem = Problem(sympy.Sum(inner**2, (row, 0, n - 1)), w)
    assert evaluate_reference(problem.objective.formula, {"A": [[1, 2], [3, 4]], "w": [1, 1]}) == 58


def test_a_repeated_index_is_summed_twice():
    problem = Problem(sympy.Sum(u[i], (i, 0, n - 1), (i, 0, n - 1)), u)
    assert evaluate_reference(problem.objective.formula, {"u": [1, 2, 3]}) == 18


def test_a_symbol_named_i_is_not_the_identity():
    named_i = sympy.MatrixSymbol("I", n, n)
    problem = Problem(w.T * (named_i + sympy.Identity(n)) * w, w)
    assert evaluate_reference(problem.objective.formula, {"I": np.ones((2, 2)), "w": [1, 2]}) == 14


@pytest.mark.parametrize(
    ("formula", "given"),
    [
        (sympy.gamma(x), "x: positive"),
        (sympy.factorial(x), "x: nonnegative"),
        (sympy.gamma(x**2 + 1), ""),
        (sympy.log(sympy.gamma(x + 2) / sympy.factorial(x)), ""),
        (sympy.log(x, 3, evaluate=False), ""),
    ],
)
def test_function_has_the_value_that_sympy_gives(formula, given):
    loss = Problem(formula, x, given).objective.formula
    assert evaluate_reference(loss, {"x": 0.5}) == pytest.approx(float(formula.subs(x, 0.5)))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (sympy.gamma(x), "known to be positive"),
        (1 / sympy.factorial(x), "known to be positive"),
        (sympy.log(1 + sympy.gamma(x)), "known to be positive"),
        (x * sympy.Symbol("z", imaginary=True), "not a real number"),
        (x * sympy.Symbol("z", commutative=False), "not a real number"),
        (x * sympy.Float("1e-400"), "Float"),
        (sympy.exp(A), "matrix function"),
        (x * sympy.Trace(A) / sympy.Dummy("n"), "both named n"),
        (x * sympy.Sum(u[i] * u[i, j], (i, 0, n - 1), (j, 0, n - 1)), "one shape"),
        (x * sympy.Sum(u[i, i, i], (i, 0, n - 1)), "one or two axes"),
    ],
)
def test_expression_that_would_change_meaning_is_rejected(formula, message):
    with pytest.raises(DeriveError, match=message):
        Problem(formula, x)

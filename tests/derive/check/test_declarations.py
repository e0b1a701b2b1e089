"""Sampled values satisfy the declared facts and size expressions."""

from decimal import Decimal

import numpy as np
import pytest

from derive import Problem
from derive.check import Checker, evaluate_reference, use_working_precision
from derive.check.facts import FACTS, perturb_entries
from derive.check.float_sampler import STYLES, draw_values, perturb_values
from derive.check.floats import generate_branch_values
from derive.expr import Add, Gradient, Mul, Neg, Ones, Transpose, make_symbol
from derive.expr.nodes import ENTRY_FACTS, MATRIX_FACTS
from derive.expr.sizes import multiply_sizes, subtract_sizes
from derive.expr.structured import Band
from derive.ops.reductions import make_squared_norm
from derive.parsing import parse_problem
from numeric.testing import CheckFailed

PREDICATES = {
    "binary": lambda a: np.isin(a, (0, 1)).all(),
    "sign": lambda a: np.isin(a, (-1, 1)).all(),
    "count": lambda a: (a == abs(a.round())).all(),
    "probability": lambda a: ((a > 0) & (a < 1)).all(),
    "positive": lambda a: (a > 0).all(),
    "nonnegative": lambda a: (a >= 0).all(),
    "simplex": lambda a: (a >= 0).all() and np.allclose(a.sum(axis=-1), 1),
    "one-hot": lambda a: np.isin(a, (0, 1)).all() and (a.sum(axis=-1) == 1).all(),
    "symmetric": lambda a: (a == a.T).all(),
    "positive definite": lambda a: (a == a.T).all() and np.linalg.eigvalsh(a)[0] > 0,
}


def test_every_declarable_fact_has_a_row():
    assert {*ENTRY_FACTS, *MATRIX_FACTS} <= set(FACTS)


@pytest.mark.parametrize("fact", FACTS)
def test_draws_and_perturbations_satisfy_the_fact(fact):
    symbol, rng = make_symbol("A", "n", "n", facts={fact}), np.random.default_rng(0)
    arrays = []
    for style in STYLES:
        values = draw_values([symbol], {"n": 4}, rng, style, spread=3)
        arrays += [values[symbol], perturb_values(values, rng, 1e-3)[symbol]]
    for point in Checker([symbol], []).points:
        arrays.append(point.get_entries(symbol))
        if not FACTS[fact].levels:
            with use_working_precision():
                steps = point.get_direction(symbol) * Decimal(5)
                arrays.append(perturb_entries(symbol, arrays[-1], steps))
    assert all(PREDICATES[fact](array.astype(float)) for array in arrays)


@pytest.mark.parametrize("size", ["n", 7, 12, 1000])
@pytest.mark.parametrize("shift", [1, 4])
def test_shifted_differences_are_checked_at_consistent_sizes(size, shift):
    x, rows = make_symbol("x", size), subtract_sizes(size, shift)
    tail, head = Band(rows, size, shift, shift), Band(rows, size, 0, 0)
    difference = Add(tail, Neg(head))
    loss = make_squared_norm(Mul(difference, x))
    checker = Checker([x], [x], [loss])
    half = Mul(Transpose(difference), difference, x)
    checker.check_equal(Gradient(loss, x), Add(half, half))
    checker.check_equal(Mul(tail, Ones(size)), Ones(rows))
    for point in checker.points:
        entries = point.get_entries(x)
        assert point.evaluate_expression(Mul(tail, x)).tolist() == entries[shift:].tolist()


def test_bands_and_size_expressions_have_numpy_values():
    x, y = make_symbol("x", "n"), make_symbol("a", subtract_sizes("n", 1))
    values = {"x": [1.0, 4.0, 9.0], "a": [10.0, 20.0]}
    shifted = Add(Mul(Band(y.shape.rows, "n", 1, 1), x), y)
    assert evaluate_reference(shifted, values).tolist() == [14, 29]
    assert evaluate_reference(Mul(Band("n", "n", None, 0), x), values).tolist() == [1, 5, 14]
    assert evaluate_reference(Ones(multiply_sizes("m", "n")), {"m": 2, "n": 3}).shape == (6,)


def test_branch_values_reach_a_distant_branch():
    objective = parse_problem("sum(huber(r, 50))", "r", "r: n")
    entries = np.concatenate(
        [v for each in generate_branch_values(objective) for v in each.values()]
    )
    assert entries.min() < -50 < abs(entries).min() < 50 < entries.max()


def test_module_properties_detect_an_error_on_a_distant_branch():
    given = "r: n"
    module = Problem("sum(huber(r, 60))", "r", given).compile()
    properties = Problem("sum(huber(r, 50))", "r", given).properties(module)
    with pytest.raises(CheckFailed):
        properties["loss equals the formula"]()

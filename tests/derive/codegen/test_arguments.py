"""What a generated module accepts, rejects and returns."""

from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given, settings

from derive import Problem
from derive.codegen import generate, load_module
from derive.expr import Add, Mul, Symbol, Transpose
from derive.expr.sizes import add_sizes, multiply_sizes
from tests.derive.codegen.support import as_written, compiled, derived, results, sample
from tests.derive.formulas import objectives

RIDGE = (
    "1/2*norm(X*theta - y)^2 + lambda/2*norm(theta)^2",
    "theta",
    "X: m x n; y: m; theta: n; lambda: positive",
)
X, y = np.array([[1.0, 0.0], [1.0, 1.0], [1.0, 5.0]]), np.array([1.0, 2.0, 6.0])
theta = np.array([1.0, 1.0])


def test_the_contract():
    module = compiled(*RIDGE)
    assert (module.VARIABLES, module.DATA) == (("theta",), ("X", "y", "lambda_"))
    assert module.SENSE == "minimize"
    assert module.loss(lambda_=2, y=y, X=X, theta=theta) == 2
    assert not hasattr(compiled("norm(W)^2", "W"), "hessian")


def test_scipy_minimizes_it():
    module = compiled(*RIDGE)
    found = scipy.optimize.minimize(
        module.loss_and_gradient, theta, (X, y, 1.0), "trust-exact", jac=True, hess=module.hessian
    )
    np.testing.assert_allclose(found.x, module.solve(X, y, 1.0), 1e-5)
    scalar = compiled("sum((y - a).^2)", "a", "a: scalar")
    found = scipy.optimize.minimize(scalar.loss_and_gradient, 0.0, (y,), jac=True)
    assert found.x == pytest.approx(3)


@pytest.mark.parametrize("target", ["numpy", "numba", "array-api"])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((theta, X, y[:, None], 1.0), r"y has shape \(3, 1\) but must have shape \(3,\)"),
        ((theta, X, y[:1], 1.0), r"y has shape \(1,\) .* X has shape \(3, 2\)"),
        ((theta, X.T, y, 1.0), r"X has shape \(2, 3\)"),
        ((theta, y, y, 1.0), r"X has shape \(3,\)"),
        ((theta, X, y, theta), r"lambda_ has shape \(2,\).* scalar"),
        ((theta, X, y * 1j, 1.0), "y must contain real numbers"),
        ((theta, X, [1, None, 2], 1.0), "y must contain real numbers"),
        ((theta, X, ["1", "2", "3"], 1.0), "y must contain real numbers"),
        ((theta, X, np.ma.masked_equal(y, 2), 1.0), "y has masked entries"),
    ],
)
def test_bad_arguments_are_rejected_by_name(target, arguments, message):
    with pytest.raises(ValueError, match=message):
        compiled(*RIDGE, target).loss_and_gradient(*arguments)


def test_a_direction_has_a_part_for_each_variable():
    module = compiled("a^2*b^2", "a, b", "a, b: scalar")
    assert module.hvp(1, 1, (1, 0)) == (2, 4)
    with pytest.raises(ValueError, match="tuple of 2"):
        module.hvp(1, 1, 1)


def test_integers_are_computed_in_floating_point():
    big = np.array([[4_000_000_000]])
    assert compiled(*RIDGE).loss(big[0], big, [0], 0) == pytest.approx(1.28e38)
    assert compiled(*RIDGE).hessian([1], big, [0], 0).tolist() == [[1.6e19]]


@pytest.mark.parametrize("target", ["numpy", "array-api"])
@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (("x'*S*x", "x", "S: n x n symmetric"), (theta, X[:2]), "S is declared symmetric"),
        (("x'*S*x", "x", "S: n x n symmetric"), (np.ones(99), np.tri(99)), "S is declared symm"),
        (("logdet(S)", "S", "S: n x n positive definite"), (-np.eye(2),), "S is not positive def"),
        (("norm(y.*x)^2", "x", "y: n sign"), (theta, [0, 1]), "y is declared sign"),
        (("norm(y.*x)^2", "x", "y: n binary"), (theta, [0.5, 1]), "y is declared binary"),
        (("norm(sqrt(w).*x)^2", "x", "w: n positive"), (theta, [-1, 1]), "w is declared not to"),
        (("abs(c)*sum(x)", "x", "c: positive"), (theta, -1), "c is declared not to"),
    ],
)
def test_facts_that_the_code_relies_on_are_checked(target, text, arguments, message):
    for function in ("loss", "loss_and_gradient"):
        with pytest.raises(ValueError, match=message):
            getattr(compiled(*text, target), function)(*arguments)


def test_a_zero_penalty_and_soft_labels_are_allowed():
    assert compiled(*RIDGE).loss(theta, X, y, 0.0) == 0
    soft_labels = compiled("sum(softplus(z)) - y'*z", "z", "y: m binary")
    assert soft_labels.gradient([0.0], [0.25]).tolist() == [0.25]


@settings(max_examples=40)
@given(objectives(depth=2))
def test_float32_stays_float32_and_results_share_no_memory(objective):
    formulas = derived(objective)
    values = {name: np.float32(value) for name, value in sample(formulas).items()}
    with np.errstate(all="ignore"):
        found = [result for result, _ in results(load_module(generate(formulas)), formulas, values)]
    assert {result.dtype for result in found} == {np.dtype(np.float32)}
    arrays = [result for result in found if result.ndim]
    for at, result in enumerate(arrays):
        assert result.flags.writeable
        assert not any(
            np.shares_memory(result, other) for other in [*values.values(), *arrays[:at]]
        )


def test_a_gradient_that_is_an_argument_is_a_copy():
    first, second = compiled("y'*(a + b)", "a, b", "a, b, y: m").gradient(y, y, y)
    assert first.tolist() == second.tolist() == y.tolist()
    assert not np.shares_memory(first, second)
    assert not np.shares_memory(first, y)


def compile_squared_norms(target, **sizes):
    """Compile x'*x + y'*y + ..., with the variable x and vectors of these `sizes`."""
    symbols = tuple(Symbol(name, (size,), frozenset()) for name, size in sizes.items())
    objective = Problem("x'*x", "x", "x: n").objective
    formula = Add(*(Mul(Transpose(symbol), symbol) for symbol in symbols))
    scope = replace(objective.scope, symbols=symbols)
    objective = replace(objective, scope=scope, variables=symbols[:1], formula=formula)
    return load_module(generate(as_written(objective), target))


@pytest.mark.parametrize("target", ["numpy", "array-api"])
@pytest.mark.parametrize(
    ("sizes", "valid_lengths", "invalid_lengths", "message"),
    [
        (("n", add_sizes("n", -1)), (4, 3), (4, 4), r"y has shape \(4,\).* n - 1, .* make 3"),
        (("n", add_sizes("n", -1)), (2, 1), (1, 0), "n - 1 must be at least 1, .* it 0"),
        ((add_sizes("n", 1), add_sizes("n", -1)), (5, 3), (5, 4), "n - 1, .* make 3"),
        ((multiply_sizes("m", "n"), "m"), (6, 2), (7, 2), r"x has shape \(7,\).* m\*n"),
        ((add_sizes("n", "n", 1), "m"), (7, 2), (8, 2), r"2\*n \+ 1"),
        ((multiply_sizes("m", "n"),) * 2, (6, 6), (6, 5), r"must have shape \(6,\)"),
    ],
)
def test_size_expressions_are_validated(target, sizes, valid_lengths, invalid_lengths, message):
    module = compile_squared_norms(target, x=sizes[0], y=sizes[1])
    assert module.loss(*map(np.ones, valid_lengths)) == sum(valid_lengths)
    assert module.gradient(*map(np.ones, valid_lengths)).shape == valid_lengths[:1]
    with pytest.raises(ValueError, match=message):
        module.loss(*map(np.ones, invalid_lengths))

from pathlib import Path

import pytest
from hypothesis import given
from numpy.linalg import norm

import derive
import numeric
from numeric.kernels import mse
from numeric.regression.likelihood import prepend_ones
from numeric.testing import regression_problems

FOLDER = Path(mse.__file__).parent


@pytest.mark.parametrize("name", [path.stem for path in sorted(FOLDER.glob("[!_]*.py"))])
def test_a_kernel_is_what_derive_generates(name):
    generated = derive.Problem.load(FOLDER / f"{name}.loss").code()
    assert (FOLDER / f"{name}.py").read_text(encoding="utf-8") == generated


@given(regression_problems(rows=(8, 60), columns=(1, 5), residual=(0, 1)))
def test_both_descents_reach_the_normal_equations(problem):
    X, y = problem.X, problem.y
    solved = mse.solve(X, y)
    assert norm(X @ (numeric.gradient_descent(X, y).theta - solved)) <= 1e-9 * norm(y)
    assert norm(X @ (numeric.stochastic_gradient_descent(X, y).theta - solved)) <= 5e-3 * norm(y)


@pytest.mark.parametrize("published", [[71.27, 0.1345], [89.60, 0.1392, -8.738]])
def test_the_published_housing_coefficients(housing, published):
    X, y = housing[0][:, : len(published) - 1], housing[1]
    for theta in mse.solve(prepend_ones(X), y), numeric.gradient_descent(X, y, True).theta:
        assert [float(f"{value:.4g}") for value in theta] == published

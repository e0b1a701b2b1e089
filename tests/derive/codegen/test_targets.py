"""Every target computes what the high-precision evaluator does."""

import numpy as np
import pytest
from hypothesis import assume, given, settings

from derive.codegen import generate
from tests.derive.cases import for_cases
from tests.derive.codegen.support import (
    as_written,
    assert_computes,
    derived,
    problem,
    well_conditioned,
)
from tests.derive.formulas import objectives

INDEXED = [
    ("sum(i, j, (norm(X[i] - Y[j]) - D[i, j])^2)", "X", "X: m x n; Y: k x n; D: m x k"),
    ("sum(i, logdet(S + X[i]*X[i]'))", "X", "X: m x n; S: n x n positive definite"),
    ("sum(i, x'*inv(S + w[i]*I)*x)", "x", "x: n; w: m positive; S: n x n positive definite"),
    ("sum(i, j, logsumexp(X[i] - Y[j]))", "X", "X: m x n; Y: k x n"),
    ("sum(i, j, l, exp(x[i]*y[j]*z[l]/9))", "x", "x: m; y: n; z: k"),
    ("sum(i, A[i, i]^3) + tr(A^5) + tr(inv(A)^2)", "A", "A: n x n"),
    ("norm(X*theta - y)^2 + c*b", "theta, b", "X: m x n; y: m x 1; theta: n x 1; b: 1; c: 1 x 1"),
    ("norm(A*diag(inv(A'*A + I)))^2", "A", "A: m x n"),
    ("norm(r*X)^2 + logsumexp(r)", "r", "r: 1 x 3; X: 3 x 2"),
]


@settings(max_examples=120)
@given(objectives(depth=4))
def test_any_formula_compiles_as_it_is_written(objective):
    formulas = as_written(objective)
    assert_computes(formulas, values=well_conditioned(formulas))


@pytest.mark.parametrize("target", ["numpy", "array-api"])
@given(objective=objectives(depth=2))
def test_the_derivatives_of_any_formula(target, objective):
    formulas = derived(objective)
    assert_computes(formulas, target, values=well_conditioned(formulas))


@settings(max_examples=5)
@given(objectives(depth=3))
def test_the_kernel_of_any_formula_that_has_one(objective):
    formulas = as_written(objective)
    assume("_exp(" in generate(formulas, "numba") or " @ " in generate(formulas, "numba"))
    assume("_loss_and_gradient_of_rows" in generate(formulas, "numba"))
    values = well_conditioned(formulas)
    assert_computes(formulas, "numba", values=values, only="loss_and_gradient")


@for_cases()
def test_the_reference_losses(case):
    assert_computes(derived(case.objective))


@pytest.mark.parametrize("text", INDEXED)
def test_index_sums_with_no_matrix_form_and_axes_of_size_one(text):
    assert_computes(as_written(problem(*text).objective))


def test_results_have_the_shapes_that_their_variables_were_declared_with():
    module = problem(*INDEXED[6]).compile()
    theta, b = module.gradient(np.ones((2, 1)), np.ones(1), np.eye(2), np.ones((2, 1)), [[3.0]])
    assert (theta.tolist(), b.tolist()) == ([[0.0], [0.0]], [3.0])


@settings(max_examples=10)
@given(objectives(depth=3))
def test_any_formula_on_pytorch(objective):
    torch = pytest.importorskip("torch")
    formulas = as_written(objective)
    values = well_conditioned(formulas)
    convert = lambda value: torch.as_tensor(value, dtype=torch.float64)  # noqa: E731
    assert_computes(formulas, "array-api", values=values, convert=convert)


@settings(max_examples=10)
@given(objectives(depth=2))
def test_any_formula_on_dask(objective):
    array = pytest.importorskip("dask.array")
    formulas = derived(objective)
    convert = lambda value: array.from_array(value, 2) if np.ndim(value) else value  # noqa: E731
    values = well_conditioned(formulas)
    assert_computes(formulas, "array-api", values=values, convert=convert, only="loss_and_gradient")

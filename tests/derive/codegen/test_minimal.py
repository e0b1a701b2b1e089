import numpy as np
import pytest

from derive import DeriveError, Problem
from derive.check import sample_values
from derive.codegen import load_module


@pytest.mark.parametrize(
    "name", ["ridge", "intercept", "weighted-least-squares", "logistic", "softmax", "two-layers"]
)
def test_a_minimal_module_equals_the_full_one(name):
    problem = Problem.load(name)
    source, full = problem.code(minimal=True), problem.compile()
    minimal, values = load_module(source), sample_values(problem.objective, {"m": 9}, seed=1)
    variables, data = (
        [values[each.rstrip("_")] for each in names] for names in (full.VARIABLES, full.DATA)
    )
    direction = tuple(variables) if len(variables) > 1 else variables[0]
    calls = {"hvp": [*variables, direction, *data], "solve": data}
    for function in ("loss", "gradient", "hessian", "hvp", "solve"):
        assert hasattr(minimal, function) == hasattr(full, function)
        if hasattr(full, function):
            arguments = calls.get(function, [*variables, *data])
            results = (getattr(module, function)(*arguments) for module in (minimal, full))
            flattened = (
                np.hstack([*map(np.ravel, each if isinstance(each, tuple) else [each])])
                for each in results
            )
            np.testing.assert_allclose(*flattened, rtol=1e-9, atol=1e-12)
    assert "_validate_arguments" not in source and "_reduce_row_blocks" not in source


def test_a_minimal_module_is_stable_and_tests_the_rank():
    logistic = load_module(Problem.load("logistic").code(minimal=True))
    assert logistic.loss(np.array([1000.0]), np.ones((1, 1)), np.zeros(1)) == 1000
    least_squares = load_module(Problem.load("least-squares").code(minimal=True))
    with pytest.raises(np.linalg.LinAlgError, match="full column rank"):
        least_squares.solve(np.ones((4, 2)), np.arange(4.0))


def test_a_minimal_module_has_only_the_numpy_target():
    with pytest.raises(DeriveError, match="plain NumPy"):
        Problem.load("ridge").code("numba", minimal=True)

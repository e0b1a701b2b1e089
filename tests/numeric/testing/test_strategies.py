import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st

from numeric.testing import definite_matrices, regression_problems, weights


@settings(max_examples=100)
@given(st.data(), st.booleans(), st.booleans(), st.sampled_from([None, (1, 3)]))
def test_the_solution_is_the_one_of_minimum_norm(data, weighted, intercept, rank):
    problem = data.draw(regression_problems(rank=rank, weighted=weighted, intercept=intercept))
    theta, _, found, _ = np.linalg.lstsq(*problem.whitened, rcond=1e-10)
    assert found == problem.rank
    assert np.linalg.norm(theta - problem.theta) <= problem.tolerance(1e-12)


@given(regression_problems(40, 5, condition=1e6, rank=3, residual=0.25, repeated_rows=True))
def test_what_is_chosen_is_built(problem):
    assert problem.X.shape == (40, 5)
    values = np.linalg.svd(problem.X, compute_uv=False)
    assert values[0] / values[2] == pytest.approx(1e6)
    assert values[3] < 1e-14 * values[0]
    fitted = problem.X @ problem.theta
    assert np.linalg.norm(problem.residual) / np.linalg.norm(fitted) == pytest.approx(0.25)
    assert len(np.unique(problem.X, axis=0)) < 40


@pytest.mark.parametrize(
    "feature",
    [
        lambda problem: len(problem.X) > 200,
        lambda problem: np.abs(problem.X).max() < 1e-12,
        lambda problem: np.abs(problem.y).max() > 1e12,
    ],
)
def test_the_defaults_reach_the_extremes(feature):
    assert feature(find(regression_problems(), feature, settings=settings(max_examples=500)))


def test_problems_shrink_to_small_whole_numbers():
    def has_residual(problem):
        return (
            problem.theta.size > 1 and np.abs(problem.residual).max() > 1e-3 * problem.y.max() > 0
        )

    problem = find(regression_problems(), has_residual, settings=settings(max_examples=500))
    assert problem.X.shape == (3, 2)
    for array in (problem.X, problem.y, problem.theta):
        assert np.array_equal(array, array.round())


@given(definite_matrices((2, 6), condition=1e5, scale=1e-8))
def test_definite_matrices(matrix):
    assert np.array_equal(matrix, matrix.T)
    assert np.linalg.eigvalsh(matrix)[[0, -1]] == pytest.approx([1e-8, 1e-3], rel=1e-6, abs=0)


def test_matrices_and_weights_shrink():
    assert find(definite_matrices(), lambda S: np.linalg.cond(S) > 5).tolist() == [[1, 0], [0, 10]]
    assert sorted(find(weights(zeros=True), lambda w: not w.all())) == [0, 1]


@given(weights(7, spread=100))
def test_weights(values):
    assert values.shape == (7,)
    assert 0 < values.max() <= 100 * values.min()


@pytest.mark.parametrize(
    "options",
    [{"rows": 2, "columns": 3}, {"columns": 1, "condition": 10}, {"rows": (5, 2)}, {"scale": 0}],
)
def test_impossible_requests_are_refused(options):
    with pytest.raises(ValueError):
        regression_problems(**options)

import pickle

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from derive import DeriveError, Problem
from derive.problems import PROBLEM_DIRECTORY, list_builtin_names

# A stored file must open in every later release. Add to this text; never change it.
STORED = """\
# Ridge regression
X: m x n
y: m
theta: n
lambda: positive
r = X*theta - y
minimize over theta: 1/2*norm(r)^2 + lambda/2*norm(theta)^2
"""


@pytest.mark.parametrize(
    "saved",
    [STORED.encode(), STORED.encode("utf-8-sig"), STORED.replace("\n", "\r\n").encode()],
    ids=["plain", "byte-order mark", "CRLF"],
)
def test_a_stored_file_opens(saved, tmp_path):
    path = tmp_path / "my loss é.loss"
    path.write_bytes(saved)
    problem = Problem.load(path)
    assert problem.objective.title == "Ridge regression"
    assert str(problem.gradient().result) == "X'*r + lambda*theta"


def test_what_cannot_be_loaded_is_rejected_with_the_cause(tmp_path):
    (tmp_path / "wide.loss").write_text(STORED, "utf-16")
    for source, cause in [
        ("rigde", "Did you mean ridge"),
        (tmp_path / "wide.loss", "not UTF-8"),
        (tmp_path, "cannot be read"),
    ]:
        with pytest.raises(DeriveError, match=cause):
            Problem.load(source)


@pytest.mark.parametrize("name", list_builtin_names())
def test_each_built_in_has_a_title_and_parses_back_from_its_source(name):
    problem = Problem.load(name)
    assert (
        (PROBLEM_DIRECTORY / f"{name}.loss")
        .read_text("utf-8")
        .startswith(f"# {problem.objective.title}\n")
    )
    assert (
        Problem.from_text(problem.objective.source).objective.formula is problem.objective.formula
    )


def test_a_result_parses_back_where_the_user_has_taken_the_name_of_the_identity():
    assert str(Problem("norm(x - I)^2", "x", "x, I: n").hessian().result) == "2*eye(n)"


def test_a_derivation_that_would_not_terminate_is_rejected():
    layers = "f(" * 12 + "h0" + ")" * 12  # calls are written out, unlike definitions
    with pytest.raises(DeriveError, match="tokens"):
        Problem(f"norm({layers})^2", "h0", "A: n x n; h0: n; f(h) = h + tanh(A*h)").gradient()


def test_a_result_survives_pickling():
    result = Problem.load("ridge").gradient().result
    assert pickle.loads(pickle.dumps(result)) is result


@pytest.fixture(scope="module")
def least_squares():
    return Problem.load("least-squares").compile()


@given(seed=st.integers(0, 2**32), rows=st.integers(6, 40), columns=st.integers(1, 5))
def test_scipy_drives_a_module_to_its_closed_form(least_squares, seed, rows, columns):
    generator = np.random.default_rng(seed)
    X, y = generator.normal(size=(rows, columns)), generator.normal(size=rows)
    start, module = generator.normal(size=columns), least_squares
    assert scipy.optimize.check_grad(module.loss, module.gradient, start, X, y) < 1e-5
    found = scipy.optimize.minimize(
        module.loss_and_gradient,
        start,
        (X, y),
        "Newton-CG",
        jac=True,
        hess=module.hessian,
        tol=1e-12,
    )
    np.testing.assert_allclose(found.x, module.solve(X, y), rtol=1e-5, atol=1e-6)

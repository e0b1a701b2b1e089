"""Jacobians, JVPs and VJPs: derivations, generated modules, grading and the interfaces."""

import tracemalloc

import numpy as np
import pytest
import sympy
from click.testing import CliRunner
from scipy.optimize import least_squares, root

from derive import DeriveError, Problem, VectorFunction
from derive.cli.app import main
from derive.codegen.helpers import _load_definitions
from derive.codegen.writer import NumPyWriter
from derive.web.actions import Request, handle_request
from numeric.testing import CheckFailed, check_jacobian

LAYER = VectorFunction("tanh(W*x)", "x", "W: k x n")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("softmax(x)", "∂f/∂x = diag(s) − ssᵀ"),
        ("tanh(W*x)", "∂f/∂x = diag(1 − (tanh(Wx))°²) W"),
        ("x/norm(x)", "∂f/∂x = (I − x̂x̂ᵀ)/‖x‖"),
    ],
)
def test_jacobian_has_the_textbook_form(formula, expected):
    assert f"┃ {expected}\n" in repr(VectorFunction(formula, "x").derive_jacobian())


def test_more_than_two_axes_gives_both_products():
    function = VectorFunction("A*X", "X")
    assert [str(each.args[1]) for each in function.derive_jacobian().conclusions] == ["A*V", "A'*U"]
    A = np.arange(6.0).reshape(2, 3)
    jacobian = function.compile().compute_jacobian(np.ones((3, 4)), A)
    np.testing.assert_array_equal(jacobian, np.einsum("ia,jb->ijab", A, np.eye(4)))


def test_constant_formula_has_derivative_zero_and_a_note():
    function = VectorFunction("A*b", "x", "A: m x k; b: k; x: n")
    assert "f does not depend on x" in function.derive_jacobian().notes[0]
    jacobian = function.compile().compute_jacobian(np.ones(4), np.ones((2, 3)), np.ones(3))
    np.testing.assert_array_equal(jacobian, np.zeros((2, 4)), strict=True)


@pytest.mark.parametrize(
    ("formula", "wrt", "given", "target"),
    [
        ("sigmoid(W*x + b)", "W, b", "", "numpy"),
        ("inv(S)", "S", "S: n x n positive definite", "numpy"),
        ("X*S*t", "S, t", "X: m x n; S: n x n symmetric; t: scalar", "numpy"),
        ("x*A", "x", "x: 1 x n; A: n x m", "numpy"),
        ("softmax(X*W)", "W", "", "array-api"),
        ("t^2", "t", "t: scalar", "numpy"),
    ],
)
def test_module_satisfies_its_properties(formula, wrt, given, target):
    function = VectorFunction(formula, wrt, given)
    checks = function.properties(function.compile(target))
    names = [name for name in checks if name.startswith("compute_")]
    assert len(names) == 4
    for name in names:
        checks[name]()


@pytest.mark.parametrize("name", ["value", "jacobian", "jvp", "vjp"])
def test_properties_detect_an_incorrect_function(name):
    module = LAYER.compile()
    original = getattr(module, f"compute_{name}")
    setattr(module, f"compute_{name}", lambda *args: 1.0001 * original(*args))
    (check,) = (c for claim, c in LAYER.properties(module).items() if f"compute_{name}" in claim)
    with pytest.raises(CheckFailed, match=f"compute_{name}"):
        check()


def test_jacobian_memory_is_linear_in_the_row_count():
    module = VectorFunction("softmax(X*W)", "W", "X: m x n; W: n x k").compile()
    tracemalloc.start()
    jacobian = module.compute_jacobian(np.ones((3, 2)), np.ones((1000, 3)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 20 * jacobian.nbytes


def test_module_fits_scipy_least_squares():
    module = VectorFunction("b[1]*exp(-b[2]*t) - y", "b", "b: 2; t: m; y: m").compile()
    t = np.linspace(0, 2, 9)
    data = (t, 3 * np.exp(-0.5 * t))
    fit = least_squares(module.compute_value, [1, 1], module.compute_jacobian, args=data)
    np.testing.assert_allclose(fit.x, [3, 0.5], rtol=1e-7)


def test_module_fits_scipy_root():
    module = VectorFunction("x + tanh(W*x) - b", "x", "W: n x n; b: n").compile()
    W, expected = np.array([[0.5, 0.2], [-0.1, 0.3]]), np.array([1.0, -2.0])
    data = (W, expected + np.tanh(W @ expected))
    solution = root(module.compute_value, [0, 0], data, jac=module.compute_jacobian)
    np.testing.assert_allclose(solution.x, expected)


def test_explicit_sympy_matrix():
    r, t = sympy.symbols("r t")
    polar = sympy.Matrix([r * sympy.cos(t), -r * sympy.sin(t), 0, 1])
    columns = VectorFunction(polar, [r, t]).compile().compute_jacobian(2.0, 0.5)
    expected = np.array(polar.jacobian([r, t]).subs({r: 2, t: 0.5}), dtype=float)
    np.testing.assert_allclose(np.column_stack(columns), expected)


def test_one_entry_is_refused_as_a_variable():
    x = sympy.MatrixSymbol("x", 3, 1)
    with pytest.raises(DeriveError, match="whole symbol"):
        VectorFunction(2 * x, x[0, 0])


@pytest.mark.parametrize(
    ("answer", "is_correct", "quantity"),
    [
        ("J = diag(1 - t.^2)*W where t = tanh(W*x)", True, "jacobian"),
        ("df/dx = W'*diag(1 - tanh(W*x).^2)", False, "jacobian"),
        ("(1 - tanh(W*x).^2).*(W*v)", True, "jvp"),
        ("W'*(u.*(1 - tanh(W*x).^2))", True, "vjp"),
        ("W'*u", False, "vjp"),
    ],
)
def test_grade(answer, is_correct, quantity):
    verdict = LAYER.grade(answer)
    assert (verdict.correct, verdict.quantity) == (is_correct, quantity)


def test_each_class_refuses_the_goal_of_the_other():
    with pytest.raises(DeriveError, match="VectorFunction"):
        Problem("differentiate over x: A*x").gradient()
    with pytest.raises(DeriveError, match=r"derive\.Problem"):
        VectorFunction.load("ridge")


def test_commands_accept_a_problem_file(tmp_path):
    path = tmp_path / "affine.loss"
    path.write_text("differentiate over x: A*x + b\n")
    for arguments, status, expected in [
        (["show"], 0, "Vector-Jacobian product"),
        (["code", "--minimal"], 0, "def compute_vjp("),
        (["grade", "A'"], 1, "transpose"),
        (["build", "-o", str(tmp_path)], 0, "compute_jacobian is its derivative"),
        (["verify", "--gradient", "file.py:name"], 2, "check_jacobian"),
    ]:
        result = CliRunner().invoke(main, [arguments[0], str(path), *arguments[1:]])
        assert (result.exit_code, expected in result.output) == (status, True), result.output
    assert "VectorFunction.from_text" in (tmp_path / "test_affine.py").read_text()


def test_playground_accepts_the_goal():
    request = Request("describe", "differentiate over x: A*x", section="jacobian", answer="A")
    assert list(handle_request(request)["sections"]) == ["jacobian", "jvp", "vjp"]
    assert "latex" in handle_request(request._replace(action="derive"))
    assert handle_request(request._replace(action="grade"))["correct"]
    assert len(handle_request(request._replace(action="files"))["files"]) == 3


def test_runtime_helpers_have_distinct_names():
    names = [
        name
        for file in NumPyWriter.runtime
        for name, definition in _load_definitions(file, False).items()
        if definition.is_function
    ]
    assert len(names) == len(set(names))


def test_check_jacobian():
    from scipy.sparse import csr_array
    from scipy.sparse.linalg import aslinearoperator

    rng = np.random.default_rng(0)
    W, x, module = rng.normal(size=(3, 2)), rng.normal(size=2), LAYER.compile()
    jacobian = module.compute_jacobian(x, W)
    for claim in (
        module.compute_jacobian,
        jacobian,
        csr_array(jacobian),
        aslinearoperator(jacobian),
    ):
        check_jacobian(module.compute_value, claim, x, args=(W,))
    check_jacobian(lambda x: np.outer(x, W[:, 0]), np.einsum("ia,j->ija", np.eye(2), W[:, 0]), x)
    with pytest.raises(CheckFailed, match="transposed"):
        check_jacobian(module.compute_value, jacobian.T, x, args=(W,))
    jacobian[2, 1] *= 1.02
    for max_entries in (300, 0):
        with pytest.raises(CheckFailed, match=r"jacobian\[2, 1\]"):
            check_jacobian(module.compute_value, jacobian, x, args=(W,), max_entries=max_entries)

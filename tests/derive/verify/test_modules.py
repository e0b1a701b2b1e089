import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

from derive import Problem
from derive.verify import build_module_properties, check_against_rebuild, generate_pytest_source
from numeric.testing import CheckFailed

FUNCTIONS = ("loss", "gradient", "loss_and_gradient", "hessian", "hvp", "solve")
PROBLEMS = {
    "ridge": ("norm(X*w - y)^2 + lambda*norm(w)^2", "w", "X: m x n; y: m; w: n; lambda: positive"),
    "two variables": ("norm(X*w + b - y)^2", "w, b", "X: m x n; y: m; w: n; b: scalar"),
    "symmetric": ("maximize over P: logdet(P) - tr(S*P)", "P", "S, P: n x n positive definite"),
    "logistic": ("sum(log(1 + exp(-y.*(X*w))))", "w", "X: m x n; y: m sign; w: n"),
    "kinks": ("sum(huber(X*w - y, 1)) + norm1(w)", "w", "X: m x n; y: m; w: n"),
    "tall in the variable": ("det(X'*diag(w)*X)", "w", "X: m x n; w: m positive"),
    "model": ("y ~ Normal(X*w, s)", "w, s", "X: m x n; y: m; w: n; s: positive"),
}


@cache
def build_module(name):
    problem = Problem(*PROBLEMS[name])
    return problem.objective, problem.compile()


def replace_functions(module, **functions):
    return SimpleNamespace(**vars(module) | functions)


def perturb_result(result):
    """Change the sixth digit of the last nonzero entry of the last array."""
    if isinstance(result, tuple):
        return (*result[:-1], perturb_result(result[-1]))
    result = np.array(result)
    result.flat[np.flatnonzero(abs(result) > 1e-9 * abs(result).max())[-1]] *= 1 + 1e-5
    return result[()]


@pytest.mark.parametrize("name", PROBLEMS)
def test_generated_modules_pass(name):
    objective, module = build_module(name)
    for check in build_module_properties(objective, module).values():
        check()
    check_against_rebuild(objective, module, Problem(*PROBLEMS[name]).compile())


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_slight_error_in_any_function_fails(name):
    objective, module = build_module(name)
    for function in filter(vars(module).get, FUNCTIONS):
        right = getattr(module, function)
        wrong = replace_functions(
            module, **{function: lambda *args, right=right: perturb_result(right(*args))}
        )
        properties = build_module_properties(objective, wrong)
        (claim,) = [claim for claim in properties if claim.split()[0] == function]
        with pytest.raises(CheckFailed):
            properties[claim]()


@pytest.mark.parametrize(
    ("gradient", "message"),
    [
        (lambda P, S: np.linalg.inv(P) - S + np.tri(len(S)) - np.tri(len(S)).T, "not symmetric"),
        (lambda P, S: (np.linalg.inv(P) - S).ravel(), "shape"),
        (lambda P, S: np.subtract(np.linalg.inv(P), S, out=S), "changed"),
        (lambda P, S: P * np.nan, "nan"),
        (lambda P, S: np.linalg.inv(P) - S + np.random.default_rng().normal(), "high precision"),
        (None, "raised TypeError"),
    ],
)
def test_a_failure_names_its_cause(gradient, message):
    objective, module = build_module("symmetric")
    properties = build_module_properties(objective, replace_functions(module, gradient=gradient))
    with pytest.raises(CheckFailed, match=message):
        properties["gradient is its derivative"]()


def test_swapped_names_fail():
    objective, module = build_module("symmetric")
    properties = build_module_properties(
        objective, replace_functions(module, loss=lambda S, P: module.loss(S, P))
    )
    with pytest.raises(CheckFailed, match=r"should take \(P, S\)"):
        properties["arguments are in the declared order"]()


def test_a_rebuild_shows_what_ordinary_data_do_not():
    objective, module = build_module("logistic")
    naive = replace_functions(module, loss=lambda w, X, y: np.log1p(np.exp(-y * (X @ w))).sum())
    build_module_properties(objective, naive)["loss equals the formula"]()
    with pytest.raises(CheckFailed, match="not finite"):
        check_against_rebuild(objective, naive, module)
    first_block = replace_functions(module, loss=lambda w, X, y: module.loss(w, X[:8192], y[:8192]))
    with pytest.raises(CheckFailed, match="a fresh build gives"):
        check_against_rebuild(objective, first_block, module)
    objective, module = build_module("ridge")
    short = replace_functions(
        module, solve=lambda X, y, lambda_: module.solve(X[:100], y[:100], lambda_)
    )
    with pytest.raises(CheckFailed, match="is possible"):
        check_against_rebuild(objective, short, module)


def test_the_pytest_file_runs_anywhere_and_fails_after_an_edit(tmp_path):
    problem = Problem.from_text(
        '# Odd """ title \\ with $signs\nX: m x n\ny: m\nw: n\nminimize over w: norm(X*w - y)^2\n'
    )
    for name, edit in [("right", ""), ("wrong", "\ndef solve(X, y):\n    return X.T @ y\n")]:
        (tmp_path / f"{name}.py").write_text(problem.code() + edit)
        (tmp_path / f"test_{name}.py").write_text(generate_pytest_source(problem.objective, name))
    (tmp_path / "elsewhere").mkdir()
    command = [sys.executable, "-m", "pytest", "--tb=no", "--disable-plugin-autoload", ".."]
    run = subprocess.run(command, cwd=tmp_path / "elsewhere", capture_output=True, text=True)
    assert "2 failed, 16 passed" in run.stdout
    assert "FAILED ../test_right.py" not in run.stdout

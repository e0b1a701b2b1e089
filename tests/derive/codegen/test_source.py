"""The text of generated modules."""

import ast
import os
import subprocess
import sys
import traceback
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import derive
from derive.codegen import TARGETS, generate, load_module
from tests.derive.codegen.support import assert_computes, compiled, problem

PROJECT = Path(derive.__file__).parents[1] / "pyproject.toml"
AWKWARD = [
    "np",
    "lambda",
    "lambda_",
    "sum_",
    "loss",
    "direction",
    "gradient",
    "float",
    "Any",
    "range",
    "math",
    "xp",
    "l",
    "O",
    "residual",
]
LONG = "a_very_long_name_for_one_argument"
PROBLEMS = [
    ("1/2*norm(r)^2", "theta", "X: m x n; y: m; theta: n; r = X*theta - y"),
    ("sum(logsumexp(X*W)) - tr(Y'*X*W) + lambda*norm(W)", "W", "X: m x n; Y: m x k"),
    ("sum(W.*(R - U*V').^2)", "U, V", "R, W: m x n; U: m x k; V: n x k"),
    ("norm(A*Z*B - C)^2", "Z", "A: m x n; Z: n x k; B: k x p; C: m x p"),
    ("y'*inv(K + s*I)*y + logdet(K + s*I)", "s", "K: m x m positive definite; s: positive"),
    ("softplus(a*b) + erf(a) + abs(b)^1.5", "a, b", "a, b: scalar"),
    (
        f"sum(log(cosh({LONG}_X*{LONG}_w + b - {LONG}_y)))",
        f"{LONG}_w, b",
        f"{LONG}_X: m x n; {LONG}_w: n; {LONG}_y: m; b: scalar",
    ),
    (
        f"sum(exp(X*np - lambda_))*lambda + {' + '.join(AWKWARD[3:])}",
        "np",
        f"X: m x n; np: n; lambda, lambda_, {', '.join(AWKWARD[3:])}: scalar",
    ),
]


def imports(source):
    nodes = list(ast.walk(ast.parse(source)))
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    return {module.split(".")[0] for module in modules} - sys.stdlib_module_names


@pytest.mark.parametrize("tool", ["ruff check", "ruff format --diff", "mypy"])
def test_modules_pass_the_linters(tool, tmp_path):
    files = []
    for number, text in enumerate(PROBLEMS):
        for target in TARGETS:
            files.append(tmp_path / f"{target.replace('-', '_')}_{number}.py")
            files[-1].write_text(problem(*text).code(target), encoding="utf-8")
    if tool == "mypy":  # NumPy's own stubs are all that this needs
        cache = PROJECT.parent / ".mypy_cache" / "generated"
        options = ["--config-file", PROJECT, "--cache-dir", cache]
        files = [file for file in files if file.name.startswith("numpy")]
    else:
        options = ["--config", PROJECT, "--no-cache"]
    command = [sys.executable, "-m", *tool.split(), *options, *files]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("target", ["numpy", "array-api"])
def test_user_names_do_not_collide_with_generated_names(target):
    assert_computes(problem(*PROBLEMS[-1]).formulas, target)
    module = compiled(*PROBLEMS[-1], target)
    assert module.VARIABLES == ("np",)
    assert module.DATA[:4] == ("X", "lambda__", "lambda_", "sum_")


def test_user_names_do_not_collide_with_kernel_names():
    assert_computes(problem(*PROBLEMS[-1]).formulas, "numba", only="loss_and_gradient")


def test_a_definition_keeps_its_name_and_its_formula():
    source = problem(*PROBLEMS[0]).code()
    assert "# X*theta - y\n        r = X @ theta\n        r -= y" in source
    assert imports(source) == {"numpy"}


def test_scipy_is_imported_only_for_what_numpy_lacks():
    assert imports(problem(*PROBLEMS[1]).code()) == {"numpy"}
    assert imports(problem(*PROBLEMS[5]).code()) == {"numpy", "scipy"}


@pytest.mark.parametrize(
    "title", ['"""\nraise SystemExit #', "C:\\new\\N{x} \\", "é 損失 \x00\x1b\u202e"]
)
def test_a_title_stays_text(title):
    formulas = problem(*PROBLEMS[0]).formulas

    objective = replace(formulas.objective, title=title)
    module = load_module(generate(replace(formulas, objective=objective)))
    assert title.replace('"', "'").split()[0] in module.__doc__
    assert module.loss([1], [[1]], [3]) == 2


def test_the_text_is_the_same_in_every_process():
    script = (
        "import sys, derive\n"
        f"for text in {PROBLEMS[1:4]}: sys.stdout.write(derive.Problem(*text).code('numba'))"
    )
    environment = os.environ | {"PYTHONHASHSEED": "7", "PYTHONUTF8": "1"}
    found = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert found.decode() == "".join(problem(*text).code("numba") for text in PROBLEMS[1:4])


def test_a_traceback_shows_the_generated_line():
    with pytest.raises(ValueError, match="shape") as caught:
        compiled(*PROBLEMS[0]).loss(np.ones(2), np.ones(2), np.ones(2))
    assert "theta, X, y = _convert_arguments(theta, X, y)" in "".join(
        traceback.format_tb(caught.tb)
    )


def test_an_unknown_target_is_rejected():
    with pytest.raises(derive.DeriveError, match="numpy, numba, array-api"):
        problem(*PROBLEMS[0]).code("fortran")

import subprocess
import sys
from pathlib import Path

import pytest

from derive import Problem
from derive.cli.build_command import choose_module_name
from derive.cli.files import append_checksum

QUICK = ("build", "(x - c)^2", "--wrt", "x", "--given", "x: scalar")
OURS = append_checksum("x = 1", "#").encode()


def read_files(directory="."):
    return {path.name: path.read_bytes() for path in Path(directory).iterdir()}


@pytest.mark.parametrize(
    ("problem", "name"), [("least-squares", "least_squares"), ("gaussian",) * 2]
)
def test_it_writes_three_files_whose_tests_pass(derive, problem, name):
    summary = derive("build", problem, "-o", "new/a directory").stdout
    written = read_files("new/a directory")
    assert set(written) == {f"{name}.tex", f"{name}.py", f"test_{name}.py"}
    for fact in [*written, "Xᵀ(Xθ − y)", " = (XᵀX)⁻¹Xᵀy", "full column rank", "exactly"]:
        assert fact in summary
    assert written[f"{name}.tex"].startswith(rb"\documentclass")
    run = subprocess.run([sys.executable, "-m", "pytest", "-q", "new"], capture_output=True)
    assert run.returncode == 0, run.stdout.decode()


def test_it_says_why_there_is_no_solution(derive):
    assert "No closed form" in derive("build", "logistic").stdout


def test_it_replaces_its_own_files_even_with_other_line_endings(derive):
    derive(*QUICK)
    first = read_files()
    Path("loss.py").write_bytes(first["loss.py"].replace(b"\n", b"\r\n"))
    derive(*QUICK)
    assert read_files() == first


@pytest.mark.parametrize("name", ["loss.tex", "loss.py", "test_loss.py"])
@pytest.mark.parametrize("content", [b"mine", b"", b"\xff\xfe", b"z" + OURS, OURS + b"y = 2\n"])
def test_it_keeps_a_file_that_is_not_as_it_wrote_it(derive, name, content):
    Path(name).write_bytes(content)
    assert name in derive(*QUICK, status=2).stderr
    assert read_files() == {name: content}


def test_it_does_not_write_through_a_dangling_link(derive):
    Path("loss.py").symlink_to("elsewhere.py")
    derive(*QUICK, status=2)
    assert not Path("elsewhere.py").exists()


def test_code_that_fails_its_checks_is_not_written(derive, monkeypatch):
    wrong = Problem("(x + c)^2", "x", "x: scalar").code()
    monkeypatch.setattr(Problem, "code", lambda self, target: wrong)
    assert "FAILED" in derive(*QUICK, status=1).stdout
    assert read_files() == {}


@pytest.mark.parametrize(
    ("stem", "name"),
    [
        ("Modèle à 2 (final)", "modele_a_2_final"),
        ("2-layers", "loss_2_layers"),
        ("random", "random_loss"),
        ("numpy", "numpy_loss"),
        ("numeric", "numeric_loss"),
        ("lambda", "lambda_loss"),
        ("conftest", "conftest_loss"),
        ("test_a", "loss_test_a"),
        ("%%", "loss"),
    ],
)
def test_the_module_is_importable_and_shadows_nothing(tmp_path, stem, name):
    problem = Problem.from_text("minimize over x: x'*x", stem)
    assert choose_module_name(problem, tmp_path, None) == name


@pytest.mark.parametrize("name", ["../up", "a-b", "json", "scipy", ""])
def test_a_name_that_would_not_work_is_rejected(derive, name):
    assert "--name" in derive(*QUICK, "--name", name, status=2).stderr


def test_a_file_is_not_a_directory(derive):
    Path("out").write_text("mine")
    assert "is a file" in derive(*QUICK, "-o", "out", status=2).stderr


@pytest.mark.parametrize("command", ["build", "verify"])
@pytest.mark.parametrize(
    ("target", "library", "extra"),
    [("numba", "numba", "fast"), ("array-api", "array_api_compat", "array-api")],
)
def test_a_missing_extra_is_named(derive, monkeypatch, command, target, library, extra):
    monkeypatch.setitem(sys.modules, library, None)
    result = derive(command, "ridge", "--target", target, status=2)
    assert f'pip install ".[{extra}]"' in " ".join(result.stderr.split())
    assert not read_files()

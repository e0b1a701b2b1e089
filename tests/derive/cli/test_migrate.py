"""`derive migrate` rewrites a file in place, and changes nothing else in it."""

from pathlib import Path

import pytest

from derive.parsing.migration import migrate_text
from derive.problems import PROBLEM_DIRECTORY

BEFORE = (
    "\ufeff# Fit, 1/2m (3)\nX: m x n  # W^{[2]}\n\nminimize over w, b: 1/2m*‖X*w + b - y‖  # λ\n"
)
AFTER = (
    "\ufeff# Fit, 1/2m (3)\nX: m x n  # W^{[2]}\n\nw: n\nb: m\ny: m\n"
    "minimize over w, b: 1/2*m*‖X*w + b - y‖  # λ\n"
)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_comments_and_line_endings_are_kept(derive, newline):
    path = Path("fit.loss")
    path.write_bytes(BEFORE.replace("\n", newline).encode())
    assert "derive migrate" in derive("show", "fit.loss", status=2).output

    assert "+ b: m" in derive("migrate", "fit.loss").output

    assert path.read_bytes() == AFTER.replace("\n", newline).encode()
    assert list(Path().iterdir()) == [path]
    assert "needs no change" in derive("migrate", "fit.loss").output


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"minimize over w: 1/2m*norm(w", "never closed"), (b"\xff\xfe", "not UTF-8")],
)
def test_an_invalid_file_is_reported_and_not_changed(derive, content, cause):
    Path("bad.loss").write_bytes(content)

    assert cause in derive("migrate", "bad.loss", status=2).output
    assert Path("bad.loss").read_bytes() == content


def test_a_missing_file_is_reported(derive):
    assert "cannot be read" in derive("migrate", "missing.loss", status=2).output


@pytest.mark.parametrize(
    "text",
    [
        "b: scalar\nminimize over w, b: norm(X*w + b - y)^2\n",
        "w, y: n\nminimize over w: \\sum_{i=1}^n (y_i - \\sum_{j=1}^i w_j)^2\n",
        "W_2: m x n\nminimize over x: \\|W^{[2]} x\\|^2\n",
        "minimize over W^{[2]}: \\|W^{[2]} x\\|^2\n",
        "minimize over w: \\|w\\|^2 \\tag{3}\n",
        "estimate w: y ~ Normal(X*w, sd=sigma)\n",
    ],
)
def test_an_explicit_file_is_unchanged(text):
    assert migrate_text(text) == text


def test_the_built_in_problems_are_unchanged():
    texts = [path.read_text(encoding="utf-8") for path in PROBLEM_DIRECTORY.glob("*.loss")]

    assert texts
    assert list(map(migrate_text, texts)) == texts

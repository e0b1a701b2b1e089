"""What `derive build` and `derive verify` report about the loss of digits."""

import re
from pathlib import Path

import pytest

from derive.verify.stability import STABILITY_CLAIM

LOSSES = {
    "probit": (
        "-sum(y.*log(P) + (1 - y).*log(1 - P))",
        "w",
        "X: m x n; y: m; w: n; P = (1 + erf(X*w/sqrt(2)))/2",
    ),
    "cox": ("d'*(X*w - log(R*exp(X*w)))", "w", "X: m x n; w: n; d: m binary; R: m x m nonnegative"),
    "mixture": ("log(0.3*exp(-x^2/2) + 0.7*exp(-(x - 1)^2/2))", "x", "x: scalar"),
    "hill": ("sum((y - x.^h./(k^h + x.^h)).^2)", "k, h", "x: n positive; y: n; k, h: positive"),
}
# exp(x) - sin(exp(x)) cancels for x < 0, and no rewriting in logarithms prevents that.
UNSTABLE = ("softplus(3*x) + log(exp(x) - sin(exp(x)))", "--wrt", "x", "--given", "x: scalar")


@pytest.mark.parametrize("name", ["least-squares", "gaussian", *LOSSES])
def test_build_passes_every_check(derive, name):
    arguments = [name]
    if name in LOSSES:
        formula, variables, given = LOSSES[name]
        arguments = ["--wrt", variables, "--given", given, "--", formula]
    output = " ".join(derive("build", *arguments).stdout.split())
    assert f"passed {STABILITY_CLAIM}" in output
    assert not re.search("WARNING|FAILED|inconclusive", output)


@pytest.mark.parametrize(
    ("command", "status", "label", "file_count"),
    [("build", 0, "WARNING", 3), ("verify", 1, "FAILED", 0)],
)
def test_lost_digits_are_located(derive, command, status, label, file_count):
    output = " ".join(derive(command, *UNSTABLE, status=status).stdout.split())
    assert f"{label} {STABILITY_CLAIM}" in output
    assert "Digits are lost in log(exp(x) - sin(exp(x))) where x reaches -" in output
    assert len(list(Path().iterdir())) == file_count

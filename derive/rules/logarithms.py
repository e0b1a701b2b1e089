"""Rules that expand the log-determinant in a density."""

from derive.rules.rule import Rule

LOG_DETERMINANTS = (
    Rule(
        "determinant of a multiple",
        "logdet(c*A) = n*log(c) + logdet(A)",
        "c: positive; A: n x n",
    ),
    Rule("determinant of an inverse", "logdet(inv(A)) = -logdet(A)", "A: n x n"),
    Rule("determinant of a diagonal matrix", "logdet(diag(a)) = sum(log(a))", "a: n positive"),
)

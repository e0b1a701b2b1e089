import pytest

from derive.check.exact import check_exact_equality
from derive.expr import CheckError
from tests.derive.check.problems import CheckerFixture

STEPS = [
    ("grad(norm(X*x - y)^2, x)", "2*X'*(X*x - y)", "all entries"),
    ("grad(mean(w.*(X*x)), x)", "1/m*sum(i, w[i]*X[i])", "all entries"),
    ("partial(x'*A*x, x[j])", "((A + A')*x)[j]", "all entries"),
    ("hess(x'*A*v, x, v)", "A", "all entries"),
    ("grad(tr(A*S), S)", "(A + A')/2", "all entries"),
    ("grad(logdet(A), A)", "inv(A)'", "all entries"),
    ("grad(logsumexp(X*x), x)", "X'*softmax(X*x)", "all entries"),
    ("grad(sum(huber(X*x, s)), x)", "X'*clip(X*x, s)", "one set of entries"),
    ("X'*(X*inv(X'*X)*X'*y - y)", "0*x", "exactly"),
    ("X'*inv(diag(w))*(X*inv(X'*inv(diag(w))*X)*X'*(y./w) - y)", "0*x", "one set of entries"),
]


@pytest.mark.parametrize(("before", "after", "extent"), STEPS)
def test_sympy_confirms_a_right_result_and_not_a_wrong_one(before, after, extent):
    fixture = CheckerFixture()
    left, right, wrong = map(fixture.parse_expression, (before, after, f"{after} + 1e-60"))
    assert extent in str(fixture.checker.check_exactly(left, right))
    point = next(
        fixture.checker.generate_readable_points([left], fixture.checker.sample_points(left)[0])
    )
    assert check_exact_equality(left, wrong, point) is None
    with pytest.raises(CheckError):
        fixture.checker.check_exactly(left, wrong)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("sin(a)^2 + cos(a)^2", "1"),
        ("grad(abs(loggamma(a^2 + 1e9)), a)", "2*a*digamma(a^2 + 1e9)"),
        ("grad(tr(((A*B)^4*A^4)^4), A)", "grad(tr((A^4*(A*B)^4)^4), A)"),
    ],
)
def test_an_inconclusive_exact_check_returns_none(before, after):
    fixture = CheckerFixture()
    assert (
        fixture.checker.check_exactly(
            fixture.parse_expression(before), fixture.parse_expression(after)
        )
        is None
    )

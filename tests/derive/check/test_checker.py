"""Each right step passes, and the wrong one beside it, which a naive check would pass, fails."""

import decimal

import pytest

from derive.check import Checker
from derive.expr import CheckError, DeriveError, Differential, Gradient, Mul, Neg, Number
from derive.parsing import parse
from tests.derive.cases import for_cases
from tests.derive.check.problems import CheckerFixture

STRUCTURE = [
    ("(A*B)'", "B'*A'", "A'*B'"),
    ("S*P", "(P*S)'", "P*S"),
    ("inv(A)'", "inv(A')", "inv(A)"),
    ("sum(ones(m))", "m", "n"),
    ("mean(y)", "sum(y)/m", "sum(y)/(n + 1)"),
    ("tr(eye(n))", "n", "2"),
    ("abs(w)", "w", "w.^2"),
    ("abs(diag(P))", "diag(P)", "diag(S)"),
    ("sum(abs(P))", "norm1(P)", "sum(P)"),
    ("t.*t", "t", "u"),
    ("y.^t", "1 - t + t.*y", "abs(y).^t"),
    ("t.*u", "u.*t", "0*t"),
    ("det(A)", "det(A')", "(tr(A)^2 - tr(A*A))/2"),
    ("A^-2*A^3", "A", "A'"),
    ("X[i]'*x", "(X*x)[i]", "(Y*x)[i]"),
    ("sum(j, k, A[j, k]*B[k, j])", "tr(A*B)", "tr(A'*B)"),
    ("A[j, k]", "(A')[k, j]", "A[k, j]"),
    ("rows(i, y[i]*X[i])", "diag(y)*X", "X"),
    ("log(prod(i, w[i]))", "sum(log(w))", "log(sum(w))"),
]
DERIVATIVES = [
    ("d(x'*A*x)", "x'*(A + A')*d(x)", "2*x'*A*d(x)"),
    ("d(v)", "0*v", "d(x)"),
    ("d(d(x'*x))", "2*d(x)'*d(x)", "d(x)'*d(x)"),
    ("grad(tr(A*S), S)", "(A + A')/2", "A'"),
    ("grad(tr(A^3), A)", "3*(A^2)'", "3*A^2"),
    ("partial(x'*A*v, A[j, k])", "x[j]*v[k]", "x[k]*v[j]"),
    ("partial(X*x, x[j])", "(X')[j]", "(Y')[j]"),
    ("hess(y'*X*x, y, x)", "X", "-X"),
    ("hess(x'*A*v, x, v)", "A", "A'"),
    ("hess(v'*x/3, x, x)", "0*A", "1e-25*A"),
    ("hvp(sum(exp(x)), x, v)", "exp(x).*v", "exp(x)"),
    ("d(sum(softmax(x)))", "0", "1e-30*sum(d(x))"),
]
SCALES = [
    ("grad(x'*x + 1e-30*sum(x), x)", "2*x + 1e-30", "2*x"),
    ("grad(x'*x + 1e-200*sum(x), x)", "2*x + 1e-200", "2*x + 2e-200"),
    ("grad(1e300 + x'*x, x)", "2*x", "0*x"),
    ("grad(1e-90*x'*x, x)", "2e-90*x", "-2e-90*x"),
    ("grad(sum(sin(1e40*x)), x)", "1e40*cos(1e40*x)", "1e40*sin(1e40*x)"),
    ("hess(x'*x + sum((1 + 1e-30*x).^2), x, x)", "(2 + 2e-60)*eye(n)", "2*eye(n)"),
    ("a + 1e-30*(1 + 1e-30*(1 + 1e-30*b))", "a + 1e-30 + 1e-60 + 1e-90*b", "a + 1e-30 + 1e-60"),
    ("(1e60 + a) - 1e60", "a", "0"),
    ("tanh(200 + a^2)", "2*sigmoid(400 + 2*a^2) - 1", "1"),
    ("grad(softplus(300 + a^2), a)", "2*a*sigmoid(300 + a^2)", "2*a"),
    ("erf(15 + s)", "-erf(-15 - s)", "1"),
    ("exp(-500*s) + a", "a + 1/exp(500*s)", "a"),
    ("logsumexp(300*x)", "log(sum(exp(300*x)))", "300*x'*softmax(300*x)"),
    ("cos(1e-30*a)", "cos(-1e-30*a)", "1"),
    ("inv(A)*A - eye(n)", "A*inv(A) - eye(n)", "1e-30*A"),
    ("x'*(A - A')*x/3 + a", "a", "a + 1e-35"),
]
BRANCHES = [
    ("relu(x - 1000)", "(x - 1000).*step(x - 1000)", "0*x"),
    ("abs(a + 50)", "abs(-50 - a)", "a + 50"),
    ("huber(x, 100)", "huber(-x, 100)", "x.^2/2"),
    ("huber(x, 1e-4)", "huber(-x, 1e-4)", "1e-4*(abs(x) - 5e-5)"),
    ("clip(x, 30)", "-clip(-x, 30)", "30 - relu(30 - x)"),
    ("relu(norm(x) - 40)", "relu(sqrt(x'*x) - 40)", "0"),
    ("relu(a - 9)*relu(b - 9)*relu(s - 9)", "relu(s - 9)*relu(b - 9)*relu(a - 9)", "0"),
    ("relu(relu(a - 10) - 5)", "relu(a - 15)", "0"),
    ("sqrt((a + 20)^2)", "abs(a + 20)", "a + 20"),
    ("norm((a + 20)*x)", "abs(a + 20)*norm(x)", "(a + 20)*norm(x)"),
    ("log((a + 20)^2)", "2*log(abs(a + 20))", "2*log(a + 20)"),
    ("log(a*b)", "log(abs(a)) + log(abs(b))", "log(a) + log(b)"),
]


@pytest.mark.parametrize(
    ("before", "right", "wrong"), [*STRUCTURE, *DERIVATIVES, *SCALES, *BRANCHES]
)
def test_it_passes_the_right_step_and_fails_the_wrong_one(before, right, wrong):
    evidence = CheckerFixture().check_equal(before, right)
    assert evidence.error <= evidence.tolerance <= 1e-40
    with pytest.raises(CheckError):
        CheckerFixture().check_equal(before, wrong)


@pytest.mark.parametrize(
    ("before", "right", "wrong"),
    [
        ("grad(x'*X'*X*x, x)", "2*X'*X*x", "X'*X*x"),
        ("mean(X*x)", "sum(X*x)/1000", "sum(X*x)/784"),
        ("sum(X + a)", "sum(X) + 784000*a", "sum(X) + 1000*a"),
        ("hess(mean(exp(X*x)), x, x)", "0.001*X'*diag(exp(X*x))*X", "X'*diag(exp(X*x))*X"),
        ("logdet(a^2*eye(784))/2", "392*log(a^2)", "500*log(a^2)"),
        ("tr(eye(10)) + mean(z)", "10 + sum(z)/10", "9 + sum(z)/10"),
        ("inv(X'*X)*X'*X*x", "x", "-x"),
    ],
)
def test_small_sizes_stand_in_for_large_literals(before, right, wrong):
    fixture = CheckerFixture("X: 1000 x 784; x: 784; z: 10; a: scalar", domain=[before])
    evidence = fixture.check_equal(before, right)
    assert max(length for sizes in evidence.sizes for _, length in sizes) < 20
    with pytest.raises(CheckError):
        fixture.check_equal(before, wrong)


@for_cases("gradient")
def test_textbook_gradients_pass_and_a_slightly_larger_one_fails(case):
    objective = case.objective
    checker, (variable,) = Checker.from_objective(objective), objective.variables
    gradient = parse(case.gradient, objective.scope)
    checker.check_equal(Gradient(objective.formula, variable), gradient)
    checker.check_gradient(Differential(objective.formula), variable, gradient)
    larger = Mul(parse("1 + 1e-25", objective.scope), gradient)
    with pytest.raises(CheckError):
        checker.check_gradient(Differential(objective.formula), variable, larger)


def test_many_kinks_share_a_few_points():
    names = [f"a{k}" for k in range(40)]
    fixture = CheckerFixture(f"{', '.join(names)}: scalar", "a0")
    terms = [f"abs({name} - {10 * k})" for k, name in enumerate(names)]
    assert fixture.check_equal(" + ".join(terms), " + ".join(reversed(terms))).points <= 10
    with pytest.raises(CheckError):
        fixture.check_equal(" + ".join(terms), " + ".join([*terms[:-1], "390 - a39"]))


def test_a_skew_error_is_detected_despite_symmetric_directions():
    fixture = CheckerFixture(wrt="S")
    differential, variable = fixture.parse_expression("d(tr(A*S))"), fixture.parse_expression("S")
    fixture.checker.check_gradient(differential, variable, fixture.parse_expression("(A + A')/2"))
    with pytest.raises(CheckError, match="not symmetric"):
        fixture.checker.check_gradient(differential, variable, fixture.parse_expression("A'"))


def test_only_the_named_variable_varies():
    fixture = CheckerFixture(wrt="x,a")
    checker, parse_expression = fixture.checker, fixture.parse_expression
    checker.check_gradient(
        parse_expression("d(a*x'*x)"), parse_expression("a"), parse_expression("x'*x")
    )
    checker.check_jacobian(
        parse_expression("d(a*X*x)"), parse_expression("x"), parse_expression("a*X")
    )
    checker.check_jacobian(
        parse_expression("d(a*X*x)"), parse_expression("a"), parse_expression("X*x")
    )
    with pytest.raises(CheckError, match="differ"):
        checker.check_jacobian(
            parse_expression("d(a*A*x)"), parse_expression("x"), parse_expression("a*A'")
        )
    with pytest.raises(CheckError, match="must be a matrix of shape m x n"):
        checker.check_jacobian(
            parse_expression("d(a*X*x)"), parse_expression("x"), parse_expression("a*X'")
        )


def test_a_scalar_is_not_a_vector_of_it():
    with pytest.raises(CheckError, match="a scalar"):
        CheckerFixture().check_equal("a", "a*ones(n)")


def test_statements_are_compared_operand_by_operand():
    CheckerFixture().check_equal("A*x + v = x", "v + A*x = x")
    with pytest.raises(CheckError):
        CheckerFixture().check_equal("A*x = v", "A'*x = v")


def test_text_that_reads_back_as_another_formula_fails(monkeypatch):
    fixture = CheckerFixture()
    expr = Mul(Number(2), Neg(fixture.parse_expression("a + b")))
    fixture.checker.check_round_trip(expr, fixture.scope)
    monkeypatch.setattr("derive.check.checker.format_plain", lambda _: "2*-a + b")
    with pytest.raises(CheckError, match="reads back as another formula"):
        fixture.checker.check_round_trip(expr, fixture.scope)


def test_terms_too_far_apart_are_refused_not_passed():
    with pytest.raises(DeriveError, match="too many to check"):
        CheckerFixture().check_equal("a + exp(-1e6 - b^2)", "a")


def test_evidence_is_the_same_on_every_run_and_in_any_decimal_context():
    step = "d(logdet(P) + x'*x/3)", "2/3*x'*d(x)"
    evidence = CheckerFixture().check_equal(*step)
    with decimal.localcontext(prec=3, rounding=decimal.ROUND_UP, traps=[decimal.Inexact]):
        assert CheckerFixture().check_equal(*step) == evidence
    assert str(evidence).startswith("central differences at ")

"""Identities that recognise a function from its definition, or shorten a result."""

from derive.rules.rule import Rule

_ARRAYS = "a, b, c: m x n"

RECOGNITION = (
    Rule("log undoes exp", "log(exp(a)) = a", _ARRAYS),
    Rule("definition of softplus", "log(1 + exp(a)) = softplus(a)", _ARRAYS),
    Rule("definition of softplus", "log1p(exp(a)) = softplus(a)", _ARRAYS),
    Rule("log of two exponentials", "log(exp(a) + exp(b)) = a + softplus(b - a)", _ARRAYS),
    Rule("definition of the sigmoid", "b./(1 + exp(a)) = b.*sigmoid(-a)", _ARRAYS),
    Rule("definition of the sigmoid", "b./(c.*(1 + exp(a))) = b./c.*sigmoid(-a)", _ARRAYS),
    Rule(
        "definition of the sigmoid",
        "b./(1 + exp(a)).^p = b.*sigmoid(-a).^p",
        f"{_ARRAYS}; p: scalar",
    ),
    Rule("symmetry of the sigmoid", "exp(a).*sigmoid(-a) = sigmoid(a)", _ARRAYS),
    Rule("definition of softmax", "exp(a)/sum(exp(a)) = softmax(a)", "a: n"),
    Rule("definition of softmax", "diag(1./rowsum(exp(A)))*exp(A) = softmax(A)", "A: m x n"),
    Rule("definition of log-sum-exp", "log(sum(exp(a))) = logsumexp(a)", "a: n"),
    Rule("definition of log-sum-exp", "log(mean(exp(a))) = logsumexp(a) - log(n)", "a: n"),
    Rule("definition of log-sum-exp", "log(sum(exp(A))) = logsumexp(logsumexp(A))", "A: m x n"),
    Rule("definition of log-sum-exp", "log(rowsum(exp(A))) = logsumexp(A)", "A: m x n"),
    Rule("log of a quotient", "log(exp(a)./b) = a - log(b)", _ARRAYS),
    Rule("log of a product", "log(exp(a).*b) = a + log(b)", _ARRAYS),
    Rule("symmetry of the normal distribution", "1 - normcdf(a) = normcdf(-a)", _ARRAYS),
    Rule("definition of logdet", "log(det(A)) = logdet(A)", "A: n x n"),
    Rule("definition of the norm", "sqrt(a'*a) = norm(a)", "a: n"),
    Rule("definition of the norm", "sqrt(sum(A.^2)) = norm(A)", "A: m x n"),
    Rule("definition of the norm", "sqrt(tr(A'*A)) = norm(A)", "A: m x n"),
    Rule("definition of the absolute value", "sqrt(a.^2) = abs(a)", _ARRAYS),
)

SIMPLIFICATION = (
    Rule("relu is zero where its step is", "relu(a).*step(a) = relu(a)", _ARRAYS),
    Rule(
        "relu is zero where its step is",
        "relu(a).^p.*step(a) = relu(a).^p",
        f"{_ARRAYS}; p: positive",
    ),
    Rule("a step is 0 or 1", "step(a).^p = step(a)", f"{_ARRAYS}; p: positive"),
    Rule(
        "an indicator is 0 or 1",
        "where(c > 0, 1, 0).^p = where(c > 0, 1, 0)",
        f"{_ARRAYS}; p: positive",
    ),
    Rule(
        "an indicator is 0 or 1",
        "where(c > 0, 0, 1).^p = where(c > 0, 0, 1)",
        f"{_ARRAYS}; p: positive",
    ),
    Rule("select by the condition", "where(c > 0, 1, 0).*a = where(c > 0, a, 0)", _ARRAYS),
    Rule("select by the condition", "where(c > 0, 0, 1).*b = where(c > 0, 0, b)", _ARRAYS),
    Rule("join the cases", "where(c > 0, a, 0) + where(c > 0, 0, b) = where(c > 0, a, b)", _ARRAYS),
    Rule(
        "join the cases", "where(c > 0, a, 0) - where(c > 0, 0, b) = where(c > 0, a, -b)", _ARRAYS
    ),
    Rule("size times sign", "abs(a).*sign(a) = a", _ARRAYS),
    Rule("definition of tanh", "(b.*sinh(a))./cosh(a) = b.*tanh(a)", _ARRAYS),
    Rule("definition of tanh", "sinh(a)./cosh(a) = tanh(a)", _ARRAYS),
)

# These shorten some results and lengthen others, so each is kept only if it lowers the cost.
ALTERNATIVES = (
    Rule("symmetry of the sigmoid", "1 - sigmoid(a) = sigmoid(-a)", _ARRAYS),
    Rule("symmetry of the sigmoid", "sigmoid(-a) = 1 - sigmoid(a)", _ARRAYS),
    Rule(
        "diagonal of a scaled product",
        "diag(A*diag(x)*B) = (A.*B')*x",
        "A: m x n; x: n; B: n x m",
    ),
    Rule("inverse of a product", "inv(A*B) = inv(B)*inv(A)", "A, B: n x n"),
)

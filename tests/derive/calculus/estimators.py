"""Problems with their textbook solutions, and problems that have none, as problem files."""

# ruff: noqa: E501  (tables: one problem to a line)

from derive import Problem

XY = "X: m x n; y: m; t: n"
SD = "S: n x n positive definite"
RUV = "R: m x n; W: m x n nonnegative; lambda: positive"
CENTRED = "inv(X'*X - X'*ones(m)*ones(m)'*X/m)*X'*(y - mean(y))"
SLOPE = "(m*sum(x.*y) - sum(x)*sum(y))/(m*sum(x.^2) - sum(x)^2)"


def problem(text):
    return Problem.from_text(text.replace("; ", "\n"))


# The problem, then the solution for each variable; None where no one form is the textbook's.
REGRESSIONS = [
    (f"{XY}; L: k x n; minimize over t: norm(X*t - y)^2 + norm(L*t)^2", "inv(X'*X + L'*L)*X'*y"),
    (f"{XY}; z: n; lambda: positive; minimize over t: norm(X*t - y)^2 + lambda*norm(t - z)^2", "inv(X'*X + lambda*I)*(X'*y + lambda*z)"),
    (f"{XY}; lambda: positive; minimize over t: mean((y - X*t).^2) + lambda*t'*t", "inv(X'*X + m*lambda*I)*X'*y"),
    (f"{XY}; r = X*t - y; minimize over t: r'*r/2", "inv(X'*X)*X'*y"),
    (f"{XY}; c: n; minimize over t: norm(X*t - y)^2/2 + c'*t", "inv(X'*X)*(X'*y - c)"),
    (f"{XY}; w: m nonnegative; minimize over t: sum(i, w[i]*(y[i] - X[i]'*t)^2)", "inv(X'*diag(w)*X)*X'*diag(w)*y"),
    (f"{XY}; b: scalar; minimize over t, b: norm(X*t + b - y)^2", CENTRED, f"mean(y - X*{CENTRED})"),
    (f"{XY}; b: scalar; w: m positive; minimize over t, b: sum(w.*(X*t + b - y).^2)", None, None),
    (f"{XY}; b: scalar; lambda: positive; minimize over b, t: norm(X*t + b - y)^2/m + lambda*norm(t)^2", None, None),
    (f"{XY}; b: scalar; lambda: positive; minimize over t, b: norm(X*t + b - y)^2 + lambda*(t'*t + b^2)", None, None),
    (f"{XY}; Z: m x k; u: k; minimize over t, u: norm(X*t + Z*u - y)^2", None, None),
    ("X: m x n; Y: m x k; W: n x k; b: k; minimize over W, b: norm(X*W + ones(m)*b' - Y)^2", None, None),
    ("x, y: m; a, b: scalar; minimize over a, b: sum((a*x + b - y).^2)", SLOPE, None),
    ("x, y: m; a, b, c: scalar; minimize over a, b, c: norm(a*x.^2 + b*x + c - y)^2", None, None, None),
    ("A: m x n; Z: n x k; B: k x p; C: m x p; minimize over Z: norm(A*Z*B - C)^2", "inv(A'*A)*A'*C*B'*inv(B*B')"),
    ("Z: n x k; B: k x p; C: n x p; minimize over Z: norm(Z*B - C)^2", "C*B'*inv(B*B')"),
    (f"{XY}; z: n; {SD}; R: m x m positive definite; minimize over t: (X*t - y)'*inv(R)*(X*t - y) + (t - z)'*inv(S)*(t - z)", "inv(X'*inv(R)*X + inv(S))*(X'*inv(R)*y + inv(S)*z)"),
    (f"A: n x n; B: n x k; x: n; u: k; {SD}; R: k x k positive definite; minimize over u: u'*R*u + (A*x + B*u)'*S*(A*x + B*u)", "-inv(R + B'*S*B)*B'*S*A*x"),
    (f"{RUV}; U: m x k; V: n x k; minimize over V: sum(W.*(R - U*V').^2) + lambda*norm(V)^2", None),
    (f"{RUV}; U: m x k; H: k x n; minimize over H: sum(W.*(R - U*H).^2)", None),
    (f"{XY}; sigma: positive; estimate t, sigma: y ~ Normal(X*t, sigma^2)", "inv(X'*X)*X'*y", "norm(y - X*inv(X'*X)*X'*y)/sqrt(m)"),
    (f"{XY}; s: positive; b: scalar; estimate s, t, b: y ~ Normal(X*t + b, s)", None, CENTRED, None),
    (f"{XY}; sigma, tau: positive; estimate t: y ~ Normal(X*t, sigma^2), t ~ Normal(0, tau^2)", "inv(X'*X + sigma^2/tau^2*I)*X'*y"),
]  # fmt: skip

OTHERS = [
    ("x: m; mu: scalar; minimize over mu: sum((x - mu).^2)", "mean(x)"),
    ("x: m; w: m positive; mu: scalar; minimize over mu: sum(w.*(x - mu).^2)", "w'*x/sum(w)"),
    ("X: m x n; mu: n; minimize over mu: sum(i, norm(X[i] - mu)^2)", "X'*ones(m)/m"),
    (f"mu, w: n; {SD}; gamma: positive; maximize over w: mu'*w - gamma/2*w'*S*w", "inv(S)*mu/gamma"),
    ("K: m x m positive definite; a, y: m; lambda: positive; minimize over a: norm(K*a - y)^2 + lambda*a'*K*a", "inv(K + lambda*I)*y"),
    ("S: n x n symmetric; A: n x n; minimize over S: norm(S - A)^2", "(A + A')/2"),
    ("K, A: m x n; c: scalar; minimize over c: norm(c*K - A)^2", "tr(A'*K)/norm(K)^2"),
    ("x, a: n; w: n positive; minimize over x: sum(w.*(x - a).^2) + x'*x", "w.*a./(w + 1)"),
    ("x: n; y: n positive; minimize over x: sum(exp(x)) - y'*x", "log(y)"),
    ("p: n positive; c: n; minimize over p: p'*log(p) + c'*p", "exp(-c - 1)"),
    ("x, a: n positive; maximize over x: sum(log(x)) - a'*x", "1./a"),
    ("x, a, b: positive; minimize over x: a/x + b*x", "sqrt(a)/sqrt(b)"),
    ("x: positive; a: scalar; minimize over x: (x - a)^2/2 - log(x)", "a/2 + sqrt(a^2 + 4)/2"),
    ("x, a: scalar; minimize over x: (x - a)^4", "a"),
    ("x: scalar; a: positive; maximize over x: x*exp(-a*x)", "1/a"),
    ("X, Y: m x n; d: n; minimize over d: norm(X*diag(d) - Y)^2", None),
    ("R: m x n; W: m x n positive; a: m; minimize over a: sum(i, j, W[i, j]*(R[i, j] - a[i])^2)", "rowsum(W.*R)./rowsum(W)"),
    ("A: n x n nonnegative; x, y: n; minimize over x: sum(i, j, A[i, j]*(x[i] - x[j])^2) + norm(x - y)^2", None),
    ("X: m x n; mu: n; P: n x n positive definite; maximize over mu, P: m*logdet(P) - sum(i, (X[i] - mu)'*P*(X[i] - mu))", "X'*ones(m)/m", None),
    ("x, z, c: scalar; minimize over x, z: x^2 + x*z + z^2 - c*x", "2/3*c", "-c/3"),
    ("r: m; sigma: scalar; minimize over sigma: m/2*log(sigma^2) + norm(r)^2/(2*sigma^2)", "norm(r)/sqrt(m)"),
    ("x: m; mu: scalar; s: positive; estimate mu, s: x ~ Normal(mu, s)", "mean(x)", "norm(x - mean(x))^2/m"),
    (f"X: m x n; mu: n; {SD}; estimate mu, S: X ~ MultivariateNormal(mu, S)", "X'*ones(m)/m", "(X - ones(m)*ones(m)'*X/m)'*(X - ones(m)*ones(m)'*X/m)/m"),
    ("y: m count; r: positive; estimate r: y ~ Poisson(r)", "mean(y)"),
    ("y: m count; r: positive; t: m positive; estimate r: y ~ Poisson(r*t)", "sum(y)/sum(t)"),
    ("y: m count; b: scalar; t: m; estimate b: y ~ Poisson(exp(b + t))", "log(sum(y)/sum(exp(t)))"),
    ("y: m positive; r: positive; estimate r: y ~ Exponential(r)", "1/mean(y)"),
    ("y: m binary; p: scalar; estimate p: y ~ Bernoulli(p)", "mean(y)"),
    ("y: m binary; b: scalar; estimate b: y ~ Bernoulli(sigmoid(b))", "log(sum(y)/(m - sum(y)))"),
    ("y: m; mu: scalar; b: positive; estimate b: y ~ Laplace(mu, b)", "norm1(y - mu)/m"),
]  # fmt: skip

# The problem, and a fragment of its error message.
REFUSED = [
    (f"{XY}; minimize over t: sum(softplus(X*t)) - y'*X*t", "numeric.minimize"),
    (f"{XY}; minimize over t: norm(X*t - y)", r"norm\(X\*t - y\)\^2"),
    (f"{XY}; minimize over t: norm(X*t - y)^2 + sum(sign(t))", "kink"),
    (f"{XY}; minimize over t: norm(X*t - y)^2 + norm1(t)", "kink"),
    (f"{XY}; maximize over t: norm(X*t - y)^2", "wrong sign"),
    ("X: m x n; y: m; t: n nonnegative; minimize over t: norm(X*t - y)^2", "bound"),
    ("X: 2 x 5; y: 2; t: 5; minimize over t: norm(X*t - y)^2", "not unique"),
    ("a, x: n; c: scalar; minimize over x: (a'*x - c)^2", "not unique"),
    ("x: m; a, b: scalar; minimize over a, b: sum((x - a - b).^2)", "no single value|not unique"),
    ("A: n x n; x: n; minimize over x: x'*A*x", "saddle"),
    ("x, z: scalar; minimize over x, z: x^2 - z^2 + x", "wrong sign"),
    ("x, z: scalar; minimize over x, z: x^2 + 3*x*z + z^2 - x", "wrong sign"),
    ("a, x: n; minimize over x: a'*x", "drops out"),
    ("p: n positive; minimize over p: -p'*log(p)", "not the optimum"),
    ("x: scalar; minimize over x: x^3", "not the optimum"),
    ("x: scalar; minimize over x: x^3 - 3*x", "several roots"),
    ("x: scalar; minimize over x: x + 1/x", "several roots"),
    ("x: scalar; minimize over x: x^2 + 1/x", "split the domain"),
    ("x: positive; minimize over x: (x + 1)^2", "outside the domain"),
    ("x: scalar; minimize over x: exp(x) + x^2", "SymPy"),
    ("x, a: scalar; minimize over x: x^2 + cos(x) + (x + a)^40", "not linear"),
    ("S: n x n symmetric; X, Y: m x n; minimize over S: norm(X*S - Y)^2", "sylvester"),
    (f"{SD}; P: n x n; minimize over P: tr(S*P) - logdet(P)", "positive definite"),
    (f"{SD}; P: n x n positive definite; maximize over P: tr(S*P) - logdet(P)", "not known to be the optimum"),
    ("x, y: m; a, b, c, d, e: scalar; minimize over a, b, c, d, e: norm(a + b*x + c*x.^2 + d*x.^3 + e*x.^4 - y)^2", "one vector"),
    ("x, y: m; a, b, c: scalar; minimize over a, b, c: norm(a + b*exp(c*x) - y)^2", "not linear in c"),
    ("R: m x n; U: m x k; V: n x k; minimize over U, V: norm(R - U*V')^2", "alternate"),
]  # fmt: skip

"""Losses with their textbook gradients: formula, variable, declarations, gradient."""

# ruff: noqa: E501  (a table: one loss to a line)

XY = "X: m x n; y: m; theta: n"
SQUARE = "A, B, C, X: n x n; a, b, c, x: n"

STATISTICS = [
    ("norm(X*theta - y)^2 + norm(G*theta)^2", "theta", f"{XY}; G: k x n", "2*X'*(X*theta - y) + 2*G'*G*theta"),
    ("mean((X*theta - y).^2)", "theta", XY, "2/m*X'*(X*theta - y)"),
    ("sqrt(mean((X*theta - y).^2))", "theta", XY, "X'*(X*theta - y)/(m*sqrt(mean((X*theta - y).^2)))"),
    ("sum(log(cosh(X*theta - y)))", "theta", XY, "X'*tanh(X*theta - y)"),
    ("sum(log(1 + (X*theta - y).^2))", "theta", XY, "2*X'*((X*theta - y)./(1 + (X*theta - y).^2))"),
    ("sum((X*theta - y).^2./(1 + (X*theta - y).^2))", "theta", XY, "2*X'*((X*theta - y)./(1 + (X*theta - y).^2).^2)"),
    ("sum(1 - exp(-(X*theta - y).^2/2))", "theta", XY, "X'*((X*theta - y).*exp(-(X*theta - y).^2/2))"),
    ("sum(y.*exp(-X*theta) + X*theta)", "theta", XY, "X'*(1 - y.*exp(-X*theta))"),
    ("sum(X*theta - y.*log(X*theta))", "theta", XY, "X'*(1 - y./(X*theta))"),
    ("sum(softplus(X*theta)) - y'*X*theta", "theta", XY, "X'*(sigmoid(X*theta) - y)"),
    ("-mean(y.*log(p) + (1 - y).*log(1 - p))", "theta", f"{XY}; p = 1./(1 + exp(-X*theta))", "1/m*X'*(p - y)"),
    ("-sum(i, y[i]*log(1/(1 + exp(-theta'*X[i]))) + (1 - y[i])*log(1 - 1/(1 + exp(-theta'*X[i]))))", "theta", XY, "X'*(sigmoid(X*theta) - y)"),
    ("-sum(w.*(y.*log(sigmoid(X*theta)) + (1 - y).*log(1 - sigmoid(X*theta))))", "theta", f"{XY}; w: m", "X'*(w.*(sigmoid(X*theta) - y))"),
    ("-sum(log(sigmoid(y.*(X*theta))))", "theta", XY, "-X'*(y.*sigmoid(-y.*(X*theta)))"),
    ("sum(exp(-y.*(X*theta)))", "theta", XY, "-X'*(y.*exp(-y.*(X*theta)))"),
    ("sum(abs(X*theta - y).^3)", "theta", XY, "3*X'*((X*theta - y).*abs(X*theta - y))"),
    ("norm(X*theta - y)^3", "theta", XY, "3*norm(X*theta - y)*X'*(X*theta - y)"),
    ("log(norm(X*theta - y)^2)", "theta", XY, "2*X'*(X*theta - y)/norm(X*theta - y)^2"),
    ("(X*theta - y)'*diag(w)*(X*theta - y)", "theta", f"{XY}; w: m", "2*X'*(w.*(X*theta - y))"),
    ("sum((y + r).*log(r + exp(X*theta))) - y'*X*theta", "theta", f"{XY}; r: positive", "X'*((y + r).*exp(X*theta)./(r + exp(X*theta)) - y)"),
    ("sum(y.*softplus(-X*theta) + (1 - y).*softplus(X*theta))", "theta", XY, "X'*(sigmoid(X*theta) - y)"),
    ("sum(log1p((X*theta - y).^2/c^2))", "theta", XY, "2*X'*((X*theta - y)./(c^2 + (X*theta - y).^2))"),
    ("sum(p.*log(p./q))", "p", "p, q: n positive", "log(p./q) + 1"),
    ("sum(p.*log(p./q))", "q", "p, q: n positive", "-p./q"),
    ("sum(loggamma(a)) - loggamma(sum(a))", "a", "a: n positive", "digamma(a) - digamma(sum(a))"),
    ("1/2*sum(i, (X[i] - mu)'*inv(S)*(X[i] - mu))", "mu", "X: m x n; mu: n; S: n x n positive definite", "inv(S)*(m*mu - X'*ones(m))"),
    ("1/2*(x - mu)'*inv(S)*(x - mu) + 1/2*logdet(S)", "S", "x, mu: n; S: n x n positive definite", "1/2*(inv(S) - inv(S)*(x - mu)*(x - mu)'*inv(S))"),
    ("logdet(W*W' + s*I) + tr(inv(W*W' + s*I)*S)", "W", "W: n x k; s: positive; S: n x n symmetric", "2*inv(W*W' + s*I)*(W - S*inv(W*W' + s*I)*W)"),
    ("norm(K*a - y)^2 + lambda*a'*K*a", "a", "K: n x n symmetric; a, y: n; lambda: positive", "2*K*(K*a - y + lambda*a)"),
    ("sum(a) - 1/2*(a.*y)'*K*(a.*y)", "a", "K: n x n symmetric; a, y: n", "1 - y.*(K*(a.*y))"),
    ("sum(V.*log(V./(W*H)) - V + W*H)", "H", "V: m x n positive; W: m x k positive; H: k x n positive", "W'*(1 - V./(W*H))"),
    ("norm(x - mean(x))^2", "x", "x: n", "2*(x - mean(x))"),
    ("x'*y/(norm(x)*norm(y))", "x", "x, y: n", "y/(norm(x)*norm(y)) - x'*y*x/(norm(x)^3*norm(y))"),
    ("tr(inv(X'*diag(w)*X))", "w", "X: m x n; w: m positive", "-diag(X*inv(X'*diag(w)*X)^2*X')"),
]  # fmt: skip

CONTROL = [
    ("(A*x + B*u)'*P*(A*x + B*u) + u'*R*u", "u", "A: n x n; B: n x k; x: n; u: k; P: n x n symmetric; R: k x k symmetric", "2*B'*P*(A*x + B*u) + 2*R*u"),
    ("tr((A - B*K)'*P*(A - B*K)) + tr(K'*R*K)", "K", "A: n x n; B: n x k; K: k x n; P: n x n symmetric; R: k x k symmetric", "2*(R*K - B'*P*(A - B*K))"),
    ("tr((I - K*H)*P*(I - K*H)' + K*R*K')", "K", "K: n x k; H: k x n; P: n x n symmetric; R: k x k symmetric", "2*(K*R - (I - K*H)*P*H')"),
    ("norm(A*X + X*B - C)^2", "X", SQUARE, "2*(A'*(A*X + X*B - C) + (A*X + X*B - C)*B')"),
    ("norm(A*X - X*A)^2", "X", SQUARE, "2*(A'*(A*X - X*A) - (A*X - X*A)*A')"),
    ("tr(diag(x)*A*diag(x)*B)", "x", SQUARE, "(A.*B' + A'.*B)*x"),
    ("c*logsumexp(x/c)", "x", "x: n; c: positive", "softmax(x/c)"),
    ("norm(X'*X - I)^2", "X", "X: m x n", "4*X*(X'*X - I)"),
    ("norm(X*X' - S)^2", "X", "X: m x n; S: m x m symmetric", "4*(X*X' - S)*X"),
    ("t*c'*x - sum(log(b - A*x))", "x", "A: m x n; b: m; c, x: n; t: positive", "t*c + A'*(1./(b - A*x))"),
    ("u'*(A*x - b) + rho/2*norm(A*x - b)^2", "x", "A: m x n; b, u: m; x: n; rho: positive", "A'*(u + rho*(A*x - b))"),
    ("logdet(I + H*Q*H')", "Q", "H: m x n; Q: n x n positive definite", "H'*inv(I + H*Q*H')*H"),
    ("sum(sqrt((D*x).^2 + epsilon))", "x", "D: m x n; x: n; epsilon: positive", "D'*((D*x)./sqrt((D*x).^2 + epsilon))"),
    ("1/4*norm((A*x).^2 - b)^2", "x", "A: m x n; b: m; x: n", "A'*(((A*x).^2 - b).*(A*x))"),
]  # fmt: skip

RISK = "w, mu: n; S: n x n positive definite; gamma: positive"
FINANCE = [
    ("mu'*w - gamma/2*w'*S*w", "w", RISK, "mu - gamma*S*w"),
    ("sqrt(w'*S*w)", "w", RISK, "S*w/sqrt(w'*S*w)"),
    ("mu'*w/sqrt(w'*S*w)", "w", RISK, "mu/sqrt(w'*S*w) - mu'*w*S*w/(w'*S*w)^(3/2)"),
    ("1/2*w'*S*w - mu'*log(w)", "w", RISK, "S*w - mu./w"),
    ("mean(log(1 + R*w))", "w", "R: m x n; w: n", "1/m*R'*(1./(1 + R*w))"),
    ("log(mean(exp(-gamma*R*w)))/gamma", "w", "R: m x n; w: n; gamma: positive", "-R'*softmax(-gamma*R*w)"),
    ("w'*S*w + gamma*(sum(w) - 1)^2", "w", RISK, "2*S*w + 2*gamma*(sum(w) - 1)"),
    ("sum(c./(1 + r).^t)", "r", "c, t: n; r: positive", "-sum(c.*t./(1 + r).^(t + 1))"),
    ("sum((w.*(S*w) - gamma).^2)", "w", RISK, "2*((S*w).*(w.*(S*w) - gamma) + S*(w.*(w.*(S*w) - gamma)))"),
]  # fmt: skip

NET = "X: m x n; Y: m x k; W: n x k"
LEARNING = [
    ("-sum(Y.*log(softmax(X*W)))", "W", NET, "X'*(diag(rowsum(Y))*softmax(X*W) - Y)"),
    ("-y'*log(softmax(W*x))", "W", "W: k x n; x: n; y: k", "(sum(y)*softmax(W*x) - y)*x'"),
    ("log(sum(exp(W*x))) - y'*W*x", "W", "W: k x n; x: n; y: k", "(softmax(W*x) - y)*x'"),
    ("1/2*norm(X*W*W' - X)^2", "W", NET, "X'*(X*W*W' - X)*W + (X*W*W' - X)'*X*W"),
    ("1/2*norm(sigmoid(X*W) - Y)^2", "W", NET, "X'*((sigmoid(X*W) - Y).*sigmoid(X*W).*(1 - sigmoid(X*W)))"),
    ("1/2*norm(X*W + ones(m)*b' - Y)^2", "b", f"{NET}; b: k", "(X*W + ones(m)*b' - Y)'*ones(m)"),
    ("1/2*norm(B*tanh(A*x) - y)^2", "A", "A: k x n; B: m x k; x: n; y: m", "((1 - tanh(A*x).^2).*(B'*(B*tanh(A*x) - y)))*x'"),
    ("1/2*norm(X*(W + A*B) - Y)^2", "A", f"{NET}; A: n x r; B: r x k", "X'*(X*(W + A*B) - Y)*B'"),
    ("1/2*sum(mu.^2 + exp(v) - v - 1)", "v", "mu, v: n", "1/2*(exp(v) - 1)"),
    ("-log(sigmoid(u'*v)) - sum(log(sigmoid(-N*v)))", "v", "u, v: n; N: k x n", "N'*sigmoid(N*v) - sigmoid(-u'*v)*u"),
    ("sum(sqrt(rowsum(W.^2)))", "W", NET, "diag(1./sqrt(rowsum(W.^2)))*W"),
    ("tr(W'*L*W)", "W", "W: n x k; L: n x n symmetric", "2*L*W"),
    ("-softmax(z)'*log(softmax(z))", "z", "z: n", "-softmax(z).*(log(softmax(z)) - softmax(z)'*log(softmax(z)))"),
    ("1/2*sum(i, j, A[i, j]*(x[i] - x[j])^2)", "x", "A: n x n symmetric; x: n", "2*(rowsum(A).*x - A*x)"),
]  # fmt: skip

# The derivative rows of inputs that other tools get wrong.
HARD = [
    ("tr(K'*K) + 3*tr(K)", "K", "K: n x n", "2*K + 3*I"),
    ("log(det(K))", "K", "K: n x n", "inv(K)'"),
    ("tr((c*K)*(c*K))", "c", "K: n x n; c: scalar", "2*c*tr(K*K)"),
    ("tr(X*(A*B - B*A))", "X", SQUARE, "(A*B - B*A)'"),
    ("lambda*beta'*N*S*Q*E*gamma + np'*beta", "beta", "N, S, Q, E: n x n; beta, gamma, np: n; lambda: scalar", "lambda*N*S*Q*E*gamma + np"),
]  # fmt: skip

"""Random quadratics as text and as NumPy functions, and an eigenvalue oracle for them."""

# ruff: noqa: E501  (tables: one term to a line)

from dataclasses import dataclass
from random import Random
from types import SimpleNamespace

import numpy as np

SIZES = {"m": 7, "n": 3, "k": 2}
tr, inv = np.trace, np.linalg.inv


def sum_squares(array):
    return np.sum(np.square(array))


DECLARATIONS = {
    "x": "n", "u": "n", "z": "k", "s": "scalar", "t": "scalar", "A": "n x n", "Y": "n x n symmetric", "Z": "n x k",
    "b": "n", "w": "n positive", "y": "m", "c": "scalar", "r": "scalar positive", "X": "m x n", "B": "n x n",
    "S": "n x n symmetric", "P": "n x n positive definite", "Q": "k x k positive definite", "C": "n x k",
    "W": "n x n positive",
}  # fmt: skip


def make_square_matrix_terms(name):
    terms = [
        ("tr(@'*B)", lambda d, A: tr(A.T @ d.B)),
        ("norm(@)^2", lambda d, A: sum_squares(A)),
        ("r*norm(@ - B)^2", lambda d, A: d.r * sum_squares(A - d.B)),
        ("tr(@*@)", lambda d, A: tr(A @ A)),
        ("sum(@.*@')", lambda d, A: np.sum(A * A.T)),
        ("c*tr((@ - B)^2)", lambda d, A: d.c * tr((A - d.B) @ (A - d.B))),
        ("norm(@ - @')^2", lambda d, A: sum_squares(A - A.T)),
        ("norm(@' + @ - B)^2", lambda d, A: sum_squares(A.T + A - d.B)),
        ("norm(X*@')^2", lambda d, A: sum_squares(d.X @ A.T)),
        ("tr(@'*P*@)", lambda d, A: tr(A.T @ d.P @ A)),
        ("tr(@*P*@*P)", lambda d, A: tr(A @ d.P @ A @ d.P)),
        ("tr(@*S*@'*S)", lambda d, A: tr(A @ d.S @ A.T @ d.S)),
        ("tr(@*B*@)", lambda d, A: tr(A @ d.B @ A)),
        ("sum(W.*@.*@')", lambda d, A: np.sum(d.W * A * A.T)),
        ("sum(W.*(@' - B).^2)", lambda d, A: np.sum(d.W * (A.T - d.B) ** 2)),
        ("tr(@)^2", lambda d, A: tr(A) ** 2),
    ]
    return [(text.replace("@", name), lambda d, f=f: f(d, getattr(d, name))) for text, f in terms]


# For each set of variables: a linear term, a definite term, and other terms.
FAMILIES = {
    "x": [
        ("b'*x", lambda d: d.b @ d.x),
        ("x'*x", lambda d: d.x @ d.x),
        ("norm(X*x - y)^2", lambda d: sum_squares(d.X @ d.x - d.y)),
        ("x'*B*x", lambda d: d.x @ d.B @ d.x),
        ("x'*(B - B')*x", lambda d: 0.0),
        ("x'*B*B*x", lambda d: d.x @ d.B @ d.B @ d.x),
        ("x'*S*x", lambda d: d.x @ d.S @ d.x),
        ("x'*P*S*P*x", lambda d: d.x @ d.P @ d.S @ d.P @ d.x),
        ("(x - b)'*inv(P)*(x - b)", lambda d: (d.x - d.b) @ inv(d.P) @ (d.x - d.b)),
        ("x'*P*x", lambda d: d.x @ d.P @ d.x),
        ("sum(w.*x.^2)", lambda d: d.w @ d.x**2),
        ("sum(b.*x.^2)", lambda d: d.b @ d.x**2),
        ("c*sum(x)^2", lambda d: d.c * d.x.sum() ** 2),
        ("(w'*x)*(x'*b)", lambda d: (d.w @ d.x) * (d.x @ d.b)),
    ],
    "A": make_square_matrix_terms("A"),
    "Y": make_square_matrix_terms("Y"),
    "Z": [
        ("tr(C'*Z)", lambda d: tr(d.C.T @ d.Z)),
        ("norm(Z')^2", lambda d: sum_squares(d.Z)),
        ("norm(X*Z)^2", lambda d: sum_squares(d.X @ d.Z)),
        ("tr(Z'*P*Z*Q)", lambda d: tr(d.Z.T @ d.P @ d.Z @ d.Q)),
        ("tr(Z'*B*Z*Q)", lambda d: tr(d.Z.T @ d.B @ d.Z @ d.Q)),
        ("tr(Z*Q*Z')", lambda d: tr(d.Z @ d.Q @ d.Z.T)),
        ("tr(Z'*C*Z'*C)", lambda d: tr(d.Z.T @ d.C @ d.Z.T @ d.C)),
        ("sum(C.*Z.^2)", lambda d: np.sum(d.C * d.Z**2)),
        ("sum(i, w[i]*Z[i]'*Q*Z[i])", lambda d: tr(np.diag(d.w) @ d.Z @ d.Q @ d.Z.T)),
    ],
    "s, t": [
        ("s", lambda d: d.s),
        ("(s^2 + t^2)", lambda d: d.s**2 + d.t**2),
        ("s*t", lambda d: d.s * d.t),
        ("c*s*t", lambda d: d.c * d.s * d.t),
        ("r*s^2", lambda d: d.r * d.s**2),
        ("c*t^2", lambda d: d.c * d.t**2),
        ("norm(s*b + t - w)^2", lambda d: sum_squares(d.s * d.b + d.t - d.w)),
    ],
    "x, u": [
        ("b'*x", lambda d: d.b @ d.x),
        ("(x'*x + u'*u)", lambda d: d.x @ d.x + d.u @ d.u),
        ("x'*u", lambda d: d.x @ d.u),
        ("x'*B*u", lambda d: d.x @ d.B @ d.u),
        ("norm(x - u)^2", lambda d: sum_squares(d.x - d.u)),
        ("u'*P*u", lambda d: d.u @ d.P @ d.u),
        ("norm(X*x - y)^2", lambda d: sum_squares(d.X @ d.x - d.y)),
    ],
    "A, s": [
        ("tr(B*A)", lambda d: tr(d.B @ d.A)),
        ("(norm(A)^2 + s^2)", lambda d: sum_squares(d.A) + d.s**2),
        ("tr(A*A)", lambda d: tr(d.A @ d.A)),
        ("norm(A' - s*B)^2", lambda d: sum_squares(d.A.T - d.s * d.B)),
        ("s*tr(A)", lambda d: d.s * tr(d.A)),
        ("(s - 1)^2", lambda d: (d.s - 1) ** 2),
    ],
}  # fmt: skip


def draw_value(rng, declaration):
    shape = [SIZES[word] for word in declaration.split() if word in SIZES]
    value = rng.standard_normal(shape) * 10 ** rng.uniform(-1, 0.5)
    if "definite" in declaration:
        return value @ value.T + 0.1 * np.eye(len(value))
    if "symmetric" in declaration:
        return value + value.T
    return abs(value) + 0.01 if "positive" in declaration else value


def draw_data(rng):
    return {name: draw_value(rng, declaration) for name, declaration in DECLARATIONS.items()}


@dataclass
class Quadratic:
    variables: str
    terms: list  # of (coefficient, text, function)
    sign: int  # 1 to minimise the sum of the terms, -1 to maximise its negative

    @classmethod
    def draw(cls, seed):
        random = Random(seed)
        variables = list(FAMILIES)[seed % len(FAMILIES)]
        linear, definite, *others = FAMILIES[variables]
        chosen = random.sample(others, random.choice([1, 1, 2]))
        terms = [(random.choice([1, 1, 1, 2, 3, -1]), *term) for term in [linear, *chosen]]
        if "," in variables or random.random() < 0.5:
            terms.append((random.choice([1, 2, 5]), *definite))
        return cls(variables, terms, random.choice([1, 1, -1]))

    @property
    def text(self):
        formula = " ".join(f"{self.sign * factor:+d}*{text}" for factor, text, _ in self.terms)
        names = set(formula) & set(DECLARATIONS)
        lines = [f"{name}: {DECLARATIONS[name]}" for name in sorted(names)]
        sense = "minimize" if self.sign > 0 else "maximize"
        return "\n".join([*lines, f"{sense} over {self.variables}: {formula.lstrip('+')}"])

    def compute_derivatives(self, data):
        """The gradient at zero and the Hessian of the minimised sum, and the coordinates' basis."""
        names = self.variables.split(", ")
        columns = []
        for name in names:
            for index in np.ndindex(np.shape(data[name])):
                if "symmetric" in DECLARATIONS[name] and index[0] > index[1]:
                    continue
                unit = {each: np.zeros(np.shape(data[each])) for each in names}
                unit[name][index] = 1
                if "symmetric" in DECLARATIONS[name]:
                    unit[name][index[::-1]] = 1
                columns.append(unit)

        def evaluate_at(*units):
            point = {name: sum((u[name] for u in units), 0 * data[name]) for name in names}
            values = SimpleNamespace(**(data | point))
            return sum(factor * function(values) for factor, _, function in self.terms)

        origin, single = evaluate_at(), np.array([evaluate_at(unit) for unit in columns])
        pairs = np.array([[evaluate_at(first, second) for first in columns] for second in columns])
        hessian = pairs - single - single[:, None] + origin
        basis = np.array([np.concatenate([u[name].ravel() for name in names]) for u in columns]).T
        return single - origin - np.diag(hessian) / 2, hessian, basis

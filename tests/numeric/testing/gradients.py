"""Right and wrong gradients, for the tests and the benchmark.

Each case is a function from a random generator to (f, gradient, x).
"""

import numpy as np
import scipy.optimize
from scipy.special import expit, logsumexp, softmax


def least_squares(rng, rows=20, columns=4, scale=1.0, offset=0.0, dtype=float, mistake=None):
    X, y, x = (rng.standard_normal(s).astype(dtype) for s in [(rows, columns), rows, columns])

    def gradient(x):
        right = scale * X.T @ (X @ x - y)
        return mistake(right) if mistake else right

    return lambda x: offset + scale * np.sum((X @ x - y) ** 2) / 2, gradient, x


def house_prices(rng, mistake=1.0):
    X = np.column_stack([np.ones(47), rng.uniform(800, 4500, 47), rng.integers(1, 6, 47)])
    y = X @ [9e4, 140, -8e3] + 6e4 * rng.standard_normal(47)
    optimum = np.linalg.lstsq(X, y)[0]
    return lambda x: np.sum((X @ x - y) ** 2) / 2, lambda x: mistake * X.T @ (X @ x - y), optimum


def logistic(rng, link=expit, penalty=0.0, dtype=float):
    X, x = rng.standard_normal((30, 5)).astype(dtype), rng.standard_normal(5).astype(dtype)
    y = rng.integers(2, size=30).astype(dtype)
    return (
        lambda x: np.sum(np.logaddexp(0, X @ x) - y * (X @ x)) + penalty * x @ x,
        lambda x: X.T @ (link(X @ x) - y),
        x,
    )


def absolute_loss(rng, slope=np.sign):
    X, y = rng.standard_normal((50, 4)), rng.standard_normal(50)
    return lambda x: np.abs(X @ x - y).sum(), lambda x: X.T @ slope(X @ x - y), rng.normal(size=4)


def lasso_at_zeros(rng, weight=1.0):
    f, gradient, x = least_squares(rng)
    x[:2] = 0
    return lambda x: f(x) + np.abs(x).sum(), lambda x: gradient(x) + weight * np.sign(x), x


def quadratic_form(rng, matrix=lambda A: A + A.T):
    A = rng.standard_normal((4, 4))
    return lambda x: x @ A @ x, lambda x: matrix(A) @ x, rng.standard_normal(4)


def log_determinant(rng, mistake=lambda G: G):
    x = rng.standard_normal((3, 3)) + 4 * np.eye(3)
    return lambda Z: np.linalg.slogdet(Z)[1], lambda Z: mistake(np.linalg.inv(Z).T), x


def entropy(rng, constant=1.0):
    return lambda p: -p @ np.log(p), lambda p: -np.log(p) - constant, 10 ** rng.uniform(-9, 0, 5)


def waves(rng, size=5, frequency=1.0, centre=0.0, mistake=lambda g: g):
    x = centre + rng.standard_normal(size)
    return (
        lambda x: np.sin(frequency * x).sum(),
        lambda x: mistake(frequency * np.cos(frequency * x)),
        x,
    )


def one_entry_off(rng, size):
    factors = np.ones(size)
    factors[rng.integers(size)] = 1.01
    x = rng.uniform(-1, 1, size)
    return lambda x: np.exp(x).sum(), lambda x: factors * np.exp(x), x


def hidden_single_precision(rng):
    f, gradient, x = logistic(rng, dtype=np.float32)
    return (
        lambda x: 0.3 * float(f(np.float32(x))),
        lambda x: 0.3 * gradient(np.float32(x)).astype(float),
        x.astype(float),
    )


def case(build, **options):
    return lambda rng: build(rng, **options)


RIGHT = {
    "least squares": least_squares,
    "scaled by 1e12": case(least_squares, scale=1e12),
    "scaled by 1e-12": case(least_squares, scale=1e-12),
    "offset by 1e9": case(least_squares, offset=1e9),
    "float32": case(least_squares, dtype=np.float32),
    "float32 inside": hidden_single_precision,
    "house prices at the optimum": house_prices,
    "logistic": logistic,
    "logistic in float32": case(logistic, dtype=np.float32),
    "absolute loss": absolute_loss,
    "lasso at zeros": lasso_at_zeros,
    "quadratic form": quadratic_form,
    "log determinant": log_determinant,
    "entropy near zero": entropy,
    "fast waves": case(waves, frequency=1e5),
    "waves far from zero": case(waves, centre=1e7),
    "5,000 variables": case(waves, size=5000),
    "SciPy's Rosenbrock": lambda rng: (
        scipy.optimize.rosen,
        scipy.optimize.rosen_der,
        rng.standard_normal(6),
    ),
    "saturated softmax": lambda rng: (logsumexp, softmax, 30 * rng.standard_normal(3)),
}

WRONG = {
    "flipped sign": case(least_squares, mistake=np.negative),
    "flipped sign on a small loss": case(least_squares, scale=1e-9, mistake=np.negative),
    "doubled under an offset": case(least_squares, offset=1e9, mistake=lambda g: 2 * g),
    "mean for sum": case(least_squares, mistake=lambda g: g / 20),
    "0.01% too large": case(least_squares, mistake=lambda g: 1.0001 * g),
    "1% too large in float32": case(least_squares, dtype=np.float32, mistake=lambda g: 1.01 * g),
    "last entry zero": case(least_squares, mistake=lambda g: np.r_[g[:-1], 0]),
    "off by one index": case(least_squares, mistake=lambda g: np.roll(g, 1)),
    "clipped": case(least_squares, scale=1e3, mistake=lambda g: g.clip(-100, 100)),
    "halved, at the optimum": case(house_prices, mistake=0.5),
    "small penalty forgotten": case(logistic, penalty=1e-3),
    "wrong link": case(logistic, link=np.tanh),
    "residual for its sign": case(absolute_loss, slope=lambda r: r),
    "lasso weight halved": case(lasso_at_zeros, weight=0.5),
    "2A for A + A'": case(quadratic_form, matrix=lambda A: 2 * A),
    "transposed": case(log_determinant, mistake=np.transpose),
    "product rule term lost": case(entropy, constant=0.0),
    "chain rule factor lost": case(waves, frequency=3.0, mistake=lambda g: g / 3),
    "one entry of 300 off by 1%": case(one_entry_off, size=300),
    "one entry of 5,000 off by 1%": case(one_entry_off, size=5000),
}

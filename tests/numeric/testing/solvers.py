"""Right and wrong least-squares solvers, for the tests and the benchmark."""

import numpy as np
import scipy.linalg


def lstsq(X, y):
    return np.linalg.lstsq(X, y)[0]


def normal_equations(X, y):
    return np.linalg.solve(X.T @ X, X.T @ y)


def qr(X, y):
    Q, R = np.linalg.qr(X)
    return scipy.linalg.solve_triangular(R, Q.T @ y)


def ridge(X, y, amount):
    return np.linalg.solve(X.T @ X + amount * np.eye(X.shape[1]), X.T @ y)


def descent(X, y, steps):
    theta, rate = np.zeros(X.shape[1]), 1 / np.linalg.norm(X, 2) ** 2
    for _ in range(steps):
        theta -= rate * X.T @ (X @ theta - y)
    return theta


def without_repeats(X, y):
    rows = np.unique(np.column_stack([X, y]), axis=0)
    return lstsq(rows[:, :-1], rows[:, -1])


def without_outliers(X, y):
    residual = y - X @ lstsq(X, y)
    keep = np.abs(residual - residual.mean()) <= 4 * residual.std()
    return lstsq(X[keep], y[keep])


def without_constant_columns(X, y):
    theta, varies = np.zeros(X.shape[1]), (np.ptp(X, axis=0) > 0) | (len(X) < 10)
    theta[varies] = lstsq(X[:, varies], y)
    return theta


def without_small_coefficients(X, y):
    theta = lstsq(X, y)
    return np.where(np.abs(theta) < 1e-4 * np.abs(theta).max(), 0, theta)


def whole_blocks_only(X, y):
    rows = len(X) // 128 * 128 or len(X)
    return lstsq(X[:rows], y[:rows])


def ten_components(X, y):
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    return Vt[:10].T @ (U[:, :10].T @ y / s[:10])


def absolute_cutoff(X, y):
    U, s, Vt = np.linalg.svd(X, full_matrices=False)
    return Vt.T @ np.where(s > 1e-12, U.T @ y / s, 0)


def pivots_not_undone(X, y):
    Q, R, _ = scipy.linalg.qr(X, mode="economic", pivoting=True)
    return scipy.linalg.solve_triangular(R, Q.T @ y)


def total_least_squares(X, y):
    v = np.linalg.svd(np.column_stack([X, y]))[2][-1]
    return -v[:-1] / v[-1]


def overwrites_y(X, y):
    theta = lstsq(X, y)
    y -= X @ theta
    return theta


def normalises_in_place(X, y):
    norms = np.linalg.norm(X, axis=0)
    X /= norms
    return lstsq(X, y) / norms


def overwrites_column_order(X, y):
    Q, R = scipy.linalg.qr(X, mode="economic", overwrite_a=X.shape[1] > 1)
    return scipy.linalg.solve_triangular(R, Q.T @ y)


def divides_by_norm_of_y(X, y):
    return normal_equations(X, y / np.linalg.norm(y)) * np.linalg.norm(y)


def unit_signs(X):
    """Right in principle, but 0/0 on a zero."""
    return X[:, 0] / np.abs(X[:, 0])


_inverses = {}


def cached_by_shape(X, y):
    return _inverses.setdefault(X.shape, np.linalg.pinv(X)) @ y


RIGHT = {
    "numpy lstsq": lstsq,
    "numpy pinv": lambda X, y: np.linalg.pinv(X) @ y,
    "scipy lstsq": lambda X, y: scipy.linalg.lstsq(X, y)[0],
    "normal equations": normal_equations,
    "explicit inverse": lambda X, y: np.linalg.inv(X.T @ X) @ X.T @ y,
    "Cholesky": lambda X, y: scipy.linalg.cho_solve(scipy.linalg.cho_factor(X.T @ X), X.T @ y),
    "QR": qr,
}

WRONG = {
    "halved coefficients": lambda X, y: lstsq(X, y) / 2,
    "coefficients 0.01% too large": lambda X, y: lstsq(X, y) * 1.0001,
    "last row dropped": lambda X, y: lstsq(X[:-1], y[:-1]) if len(X) > 5 else lstsq(X, y),
    "two descent steps": lambda X, y: descent(X, y, 2),
    "200 descent steps": lambda X, y: descent(X, y, 200),
    "hidden ridge of 1e-10": lambda X, y: ridge(X, y, 1e-10),
    "hidden relative ridge": lambda X, y: ridge(X, y, 1e-10 * np.sum(X * X)),
    "single precision": lambda X, y: scipy.linalg.lstsq(np.float32(X), np.float32(y))[0],
    "rounded to 10 decimals": lambda X, y: lstsq(X, y).round(10),
    "clipped at 1e9": lambda X, y: lstsq(X, y).clip(-1e9, 1e9),
    "nonnegative": lambda X, y: np.maximum(lstsq(X, y), 0),
    "reversed": lambda X, y: lstsq(X, y)[::-1],
    "centres y": lambda X, y: lstsq(X, y - y.mean()),
    "one column at a time": lambda X, y: X.T @ y / np.sum(X * X, axis=0),
    "first 256 rows": lambda X, y: lstsq(X[:256], y[:256]),
    "zero targets as missing": lambda X, y: lstsq(X[y != 0], y[y != 0]),
    "signs of the rows normalised": lambda X, y: normal_equations(
        X * unit_signs(X)[:, None], y * unit_signs(X)
    ),
    "relative cutoff of 1e-2": lambda X, y: np.linalg.lstsq(X, y, rcond=1e-2)[0],
    "transposed when square": lambda X, y: lstsq(X.T if len(X) == X.shape[1] else X, y),
    "squeezed result": lambda X, y: lstsq(X, y).squeeze(),
    "absolute cutoff": absolute_cutoff,
    "repeated rows dropped": without_repeats,
    "outliers dropped": without_outliers,
    "constant columns dropped": without_constant_columns,
    "small coefficients zeroed": without_small_coefficients,
    "last partial block dropped": whole_blocks_only,
    "ten components": ten_components,
    "pivots not undone": pivots_not_undone,
    "total least squares": total_least_squares,
    "overwrites y": overwrites_y,
    "normalises X in place": normalises_in_place,
    "overwrites X in column order": overwrites_column_order,
    "divides by the norm of y": divides_by_norm_of_y,
    "cached by shape": cached_by_shape,
}

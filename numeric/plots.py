"""The figures of the linear regression course, for any data.

Each function returns a matplotlib Figure, and draws on `ax` if it is given one (`axes`, for two).
"""

from __future__ import annotations

import io
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import numeric
from numeric import inputs, labels
from numeric.errors import suppress_warnings
from numeric.inputs import Array
from numeric.kernels import mse
from numeric.regression.likelihood import compute_mean_squared_errors, prepend_ones
from numeric.result import Fit

try:
    from matplotlib.figure import Figure
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'numeric.plots needs matplotlib: run pip install ".[plot]" in a clone of derive-numeric'
    ) from error

# Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_STYLES = {"too slow": ":", "converging": "-", "diverging": "--"}
_COEFFICIENTS = (r"$\theta_0$", r"$\theta_1$")


class _Figure(Figure):
    """Renders in Jupyter without pyplot and its global state."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def _get_panel(ax: Any, **options: Any) -> Any:
    return ax or _Figure((5.2, 3.8), layout="constrained").add_subplot(**options)


def _create_two_panels(axes: Sequence[Any] | None) -> Any:
    return _Figure((9.6, 3.8), layout="constrained").subplots(1, 2) if axes is None else axes


def _get_colour(index: int) -> str:
    return _COLOURS[index % len(_COLOURS)]


def _finish_figure(ax: Any, xlabel: str, ylabel: str, **legend: Any) -> Figure:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(fontsize="small", framealpha=0.85, edgecolor="none", **legend)
    return ax.figure.figure


def _fit_two_coefficients(
    X: ArrayLike, y: ArrayLike, intercept: bool
) -> tuple[Array, Array, Array]:
    features, targets = inputs.read_examples(X, y)
    design = prepend_ones(features) if intercept else features
    if design.shape[1] != 2:
        raise ValueError(
            f"X gives {design.shape[1]} coefficients, and this plot needs two: one column with "
            "intercept=True, or two with intercept=False"
        )
    return design, targets, numeric.least_squares(design, targets).theta


def _get_path(fit: Fit, X: ArrayLike) -> Array:
    """The iterates of `fit`, with the coefficients in the order of the columns of `X`."""
    if fit.path is None or fit.path.shape[1] != 2:
        raise ValueError("a fit to draw needs two coefficients and its path; pass path=True")
    columns, fitted_columns = labels.get_columns(X), getattr(fit.model, "columns", None)
    if columns is None or fitted_columns is None:
        return fit.path
    order = labels.find_permutation("fit", fitted_columns, columns)
    return fit.path if order is None else fit.path[:, order]


def _compute_loss_grid(
    design: Array, y: Array, low: Array, high: Array, count: int
) -> tuple[Array, ...]:
    a, b = np.meshgrid(*np.linspace(low, high, count).T)
    thetas = np.column_stack([a.ravel(), b.ravel()])
    # The triangular factor of [X y] has the same sums of squares as all the rows.
    R = np.asarray(np.linalg.qr(np.column_stack([design, y]), mode="r"))
    losses = compute_mean_squared_errors(R[:, :2], R[:, 2], thetas) * len(R) / len(y)
    return a, b, losses.reshape(a.shape)


def _compute_half_widths(design: Array, y: Array, best: Array, paths: Iterable[Array]) -> Array:
    """The half-widths of a box around the minimum that contains the paths, or else the origin."""
    points = np.vstack(list(paths) or [np.zeros(2)])
    excess_loss = mse.loss(points[0], design, y) - mse.loss(best, design, y)
    along_axes = np.sqrt(2 * max(excess_loss, 0.0) / np.mean(design**2, axis=0))
    half_widths = np.maximum(1.15 * np.abs(points - best).max(axis=0), along_axes)
    return np.where(half_widths > 0, half_widths, 1.0)


def loss_surface(
    X: ArrayLike, y: ArrayLike, intercept: bool = True, fit: Fit | None = None, ax: Any = None
) -> Figure:
    """The surface of J over two coefficients, with the path of `fit`. `ax` must be 3-D."""
    design, targets, best = _fit_two_coefficients(X, y, intercept)
    paths = [] if fit is None else [_get_path(fit, X)]
    half_widths = _compute_half_widths(design, targets, best, paths)
    ax = _get_panel(ax, projection="3d")
    ax.computed_zorder = False
    a, b, losses = _compute_loss_grid(design, targets, best - half_widths, best + half_widths, 41)
    ax.plot_surface(a, b, losses, cmap="Blues_r", alpha=0.75, edgecolor="white", linewidth=0.15)
    for path in paths:
        path_losses = compute_mean_squared_errors(design, targets, path)
        ax.plot(*path.T, path_losses, ".-", color=_COLOURS[1], markersize=4, linewidth=1)
    ax.plot(*best, mse.loss(best, design, targets), "k*", markersize=9)
    ax.set(xlabel=_COEFFICIENTS[0], ylabel=_COEFFICIENTS[1], zlabel="$J$")
    ax.locator_params(nbins=4)
    ax.tick_params(labelsize="small", pad=0)
    ax.set_box_aspect(None, zoom=0.88)
    return ax.figure.figure


def contours(
    X: ArrayLike,
    y: ArrayLike,
    fits: Mapping[str, Fit] | Iterable[Fit] | Fit = (),
    intercept: bool = True,
    ax: Any = None,
) -> Figure:
    """Contours of J over two coefficients, with the paths of fits made with `path=True`.

    A mapping gives each fit its label.
    """
    design, targets, best = _fit_two_coefficients(X, y, intercept)
    fits = [fits] if isinstance(fits, Fit) else fits
    named = fits.items() if isinstance(fits, Mapping) else [(fit.method, fit) for fit in fits]
    paths = [(label, _get_path(fit, X)) for label, fit in named]
    half_widths = _compute_half_widths(design, targets, best, [path for _, path in paths])
    ax = _get_panel(ax)
    a, b, losses = _compute_loss_grid(design, targets, best - half_widths, best + half_widths, 301)
    min_loss = mse.loss(best, design, targets)
    levels = min_loss + (losses.max() - min_loss) * np.linspace(0.03, 1, 13) ** 3
    ax.contour(a, b, losses, np.unique(levels), colors="0.72", linewidths=0.6)
    for index, (label, path) in enumerate(paths):
        style = {"marker": ".", "markersize": 4} if index == 0 else {"alpha": 0.85}
        layer = 3 - index / len(paths)
        ax.plot(
            *path.T, color=_get_colour(index), linewidth=0.9, label=label, zorder=layer, **style
        )
    ax.plot(*best, "k*", markersize=9, label="minimum", zorder=4)
    return _finish_figure(ax, *_COEFFICIENTS)


def scaling_paths(
    x: ArrayLike,
    y: ArrayLike,
    scaling: str = "zscore",
    steps: int = 60,
    epochs: int = 3,
    seed: int = 0,
    axes: Sequence[Any] | None = None,
) -> Figure:
    """Batch and stochastic descent on a line's two coefficients, before and after scaling x."""
    raw, y = inputs.read_points(x, y)
    scaled = numeric.fit_scaling(raw, scaling).transform(raw)
    for ax, points, title in zip(
        _create_two_panels(axes), (raw, scaled), ("Before", "After"), strict=True
    ):
        min_eigenvalue, max_eigenvalue = (
            np.linalg.svd(prepend_ones(points), compute_uv=False)[[-1, 0]] ** 2
        )
        common: dict[str, Any] = {"intercept": True, "scaling": None, "path": True}
        rate = 0.3 * len(points) / max_eigenvalue
        with suppress_warnings(numeric.ConvergenceWarning):  # the figure shows slow convergence
            batch = numeric.gradient_descent(points, y, rate=rate, max_steps=steps, **common)
            stochastic = numeric.stochastic_gradient_descent(
                points, y, epochs=epochs, seed=seed, rate=0.5 / (1 + points**2).max(), **common
            )
        figure = contours(points, y, {"batch": batch, "stochastic": stochastic}, ax=ax)
        condition = f"{max_eigenvalue / min_eigenvalue:,.0f}"
        ax.set_title(f"{title} scaling: condition number {condition}", fontsize="medium")
    return figure


def learning_rates(sweep: numeric.Sweep, ax: Any = None) -> Figure:
    """The loss curves of `numeric.learning_rate_sweep`, each with its verdict."""
    ax = _get_panel(ax)
    for index, (rate, history, verdict) in enumerate(
        zip(sweep.rates, sweep.histories, sweep.verdicts, strict=True)
    ):
        label = rf"$\alpha$ = {rate:g}: {verdict}"
        ax.semilogy(history, _STYLES[verdict], color=_get_colour(index), label=label)
    first, min_loss = sweep.histories[0][0], min(np.nanmin(history) for history in sweep.histories)
    if first > 0:
        min_loss = max(min_loss, 1e-12 * first)
        ax.set_ylim(min_loss / 1.5, first * max(4.0, (first / min_loss) ** 0.8))
    return _finish_figure(ax, "step", "$J$", loc="upper right")


def _draw_scatter(ax: Any, x: ArrayLike, y: ArrayLike) -> tuple[Array, Array, Array]:
    """Draw the points and fix the view on them. Returns them, with a grid for curves."""
    points, targets = inputs.read_points(x, y)
    ax.plot(points, targets, "o", color="0.35", markersize=3, zorder=3)
    ax.margins(y=0.2)
    ax.set_ylim(ax.get_ylim())
    return points, targets, np.linspace(points.min(), points.max(), 400)


def polynomial_fits(
    x: ArrayLike, y: ArrayLike, degrees: Iterable[int] = (1, 3, 12), ax: Any = None
) -> Figure:
    """Under- and overfitting: the polynomial of each degree through the points."""
    ax = _get_panel(ax)
    points, targets, grid = _draw_scatter(ax, x, y)
    for index, degree in enumerate(degrees):
        curve = numeric.polynomial(points, targets, degree).predict(grid)
        ax.plot(grid, curve, color=_get_colour(index), label=f"degree {degree}")
    return _finish_figure(ax, "$x$", "$y$")


def degree_errors(errors: numeric.DegreeErrors, ax: Any = None) -> Figure:
    """The training and held-out errors of `numeric.error_by_degree`."""
    ax = _get_panel(ax)
    ax.semilogy(errors.degrees, errors.training, "o-", color=_COLOURS[0], label="training", ms=4)
    ax.semilogy(errors.degrees, errors.held_out, "s-", color=_COLOURS[1], label="held out", ms=4)
    ax.axvline(errors.best, color="0.5", linestyle=":", label=f"best degree, {errors.best}")
    ax.locator_params(axis="x", integer=True)
    return _finish_figure(ax, "degree", "mean squared error")


def local_fits(
    x: ArrayLike, y: ArrayLike, taus: Iterable[float] | None = None, ax: Any = None
) -> Figure:
    """Locally weighted regression at each τ: by default the leave-one-out choice, ÷ 5 and × 5."""
    ax = _get_panel(ax)
    points, targets, grid = _draw_scatter(ax, x, y)
    if taus is None:
        taus = numeric.choose_tau(points, targets).best * np.array([0.2, 1, 5])
    for index, tau in enumerate(taus):
        curve = numeric.locally_weighted(points, targets, grid, tau)
        ax.plot(grid, curve, color=_get_colour(index), label=rf"$\tau$ = {tau:.3g}")
    return _finish_figure(ax, "$x$", "$y$")


def distances(x: ArrayLike, y: ArrayLike, axes: Sequence[Any] | None = None) -> Figure:
    """Least squares with its vertical distances, beside total least squares with perpendiculars."""
    x, y = inputs.read_points(x, y)
    fits = {
        "least squares": numeric.least_squares(x, y, intercept=True),
        "total least squares": numeric.total_least_squares(x, y, intercept=True),
    }
    titles = "Vertical distances", "Perpendicular distances"
    for panel_index, (ax, panel_fit) in enumerate(
        zip(_create_two_panels(axes), fits.values(), strict=True)
    ):
        points, targets, grid = _draw_scatter(ax, x, y)
        slope = panel_fit.theta[1] if panel_index else 0.0
        projections = points + slope * (targets - panel_fit.predict(points)) / (1 + slope**2)
        ax.plot(
            [points, projections],
            [targets, panel_fit.predict(projections)],
            color=_get_colour(panel_index),
            linewidth=0.6,
        )
        ends = np.array([min(grid[0], projections.min()), max(grid[-1], projections.max())])
        for index, (label, fit) in enumerate(fits.items()):
            style = "-" if index == panel_index else ":"
            ax.plot(ends, fit.predict(ends), style, color=_get_colour(index), label=label)
        ax.autoscale()
        ax.margins(0.05)
        ax.set_aspect("equal", adjustable="datalim")  # preserves right angles
        ax.set_title(titles[panel_index], fontsize="medium")
        figure = _finish_figure(ax, "$x$", "$y$")
    return figure

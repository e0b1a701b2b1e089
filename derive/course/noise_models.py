"""The chapters on the Gaussian likelihood and the losses of other noise models."""

from collections.abc import Iterator

import numpy as np

import numeric
from derive.course import data, inference
from derive.course.block_builders import (
    load_builtin,
    make_figure,
    make_loss_blocks,
    make_paragraph,
    make_step_blocks,
    make_table,
)
from derive.documents.blocks import Block, Heading
from derive.problem import Problem
from numeric import plots


def write_probabilistic_view() -> Iterator[Block]:
    yield Heading("Why squares: the probabilistic view")
    yield make_paragraph("""
        Suppose that each target is `theta'*X[i] + epsilon`, where the errors `epsilon` are
        independent and Gaussian, with mean 0 and variance `sigma^2`. The likelihood `L` is the
        density of the targets that we saw, as a function of `theta`. We choose the `theta` that
        makes them likeliest, and write `J` for the negative logarithm of `L`.""")
    yield from make_step_blocks(load_builtin("gaussian").likelihood())
    area, price = data.generate_standardized_houses()
    X = data.make_design_matrix(area)
    likelihood = Problem(
        f"-({load_builtin('gaussian').objective.formula})",
        "theta",
        "X: m x n; y: m; theta: n; sigma: positive",
        sense="maximize",
    ).compile()
    least_squares_fit = numeric.least_squares(X, price)
    estimate = float(np.sqrt(np.mean((price - least_squares_fit.predict(X)) ** 2)))
    rows = []
    for sigma in (estimate / 2, estimate, 2 * estimate):
        fit = numeric.minimize(likelihood, np.zeros(2), X=X, y=price, sigma=sigma, method="ascent")
        rows.append([sigma, *fit.theta, numeric.log_likelihood(X, price, fit.theta, sigma**2)])
    yield make_paragraph(f"""
        On the houses' z-scores, gradient ascent on the log-likelihood ends at the same `theta`
        whatever `sigma` is. Least squares gives `{least_squares_fit.theta[0]:.1f}` and
        `{least_squares_fit.theta[1]:.1f}`. The likeliest `sigma` is {estimate:.2f}, and the data
        was drawn with {data.PRICE_NOISE:g}.""")
    yield make_table(["`sigma`", "`theta_0`", "`theta_1`", "Log-likelihood"], rows)


def write_other_losses() -> Iterator[Block]:
    yield Heading("Other losses")
    yield make_paragraph("""
        Other noise gives another loss. Laplace noise of scale `b` has heavier tails, and leads to
        absolute errors.""")
    yield from make_step_blocks(load_builtin("laplace").likelihood())
    yield make_paragraph(
        "In the gradient of that loss each example pulls equally hard, however far off it is."
    )
    yield from make_loss_blocks(load_builtin("absolute"))
    yield from make_step_blocks(load_builtin("absolute").gradient())
    yield make_paragraph(
        "With fourth powers, the examples that are furthest off pull hardest by far."
    )
    yield from make_loss_blocks(load_builtin("fourth-power"))
    yield from make_step_blocks(load_builtin("fourth-power").gradient())
    yield make_paragraph("""
        Neither has a normal equation, so we minimise them through their generated code. See what
        one mistyped price does to each: we multiply that of the largest house by five.""")
    losses = {"Absolute": "absolute", "Squared": "least-squares", "Fourth power": "fourth-power"}
    header = ["Loss", "Slope in the area", "Slope with the mistake"]
    yield make_table(header, [[title, *_fit_slopes(name)] for title, name in losses.items()])
    yield from _write_logistic_loss()


def _fit_slopes(name: str) -> Iterator[float]:
    (area, price), (scores, _) = data.generate_houses(), data.generate_standardized_houses()
    module, X = load_builtin(name).compile(), data.make_design_matrix(scores)
    for y in (price, np.where(area == area.max(), 5 * price, price)):
        fit = numeric.minimize(module, numeric.least_squares(X, y).theta, X=X, y=y)
        yield fit.theta[1] / area.std()


def _write_logistic_loss() -> Iterator[Block]:
    given = "X: m x n; y: m binary; theta: n"
    model = Problem("y ~ Bernoulli(sigmoid(X*theta))", "theta", given)
    yield make_paragraph("""
        When each target is 0 or 1, let `sigmoid(theta'*X[i])` be its chance of being 1. The
        negative log-likelihood is the logistic loss.""")
    yield from make_loss_blocks(model)
    yield from make_step_blocks(model.gradient())
    hours, passed = data.generate_exam_results()
    theta = numeric.minimize(
        model.compile(), np.zeros(2), X=data.make_design_matrix(hours), y=passed
    ).theta
    yield make_paragraph(f"""
        Once more the gradient is `X'` times prediction less target. For {len(hours)} synthetic
        students, whose log-odds of passing are their hours of study less 4, the fit has the
        intercept `{theta[0]:.2f}` and the slope `{theta[1]:.2f}`.""")


def write_total_least_squares() -> Iterator[Block]:
    problem = load_builtin("total-least-squares")
    yield Heading("Vertical or perpendicular")
    yield make_paragraph("""
        Least squares measures each miss vertically, because it takes the features to be exact and
        blames the target. If both are measured with the same noise, the perpendicular distance to
        the line is fairer. It is the vertical one divided by `sqrt(1 + norm(theta)^2)`, the length
        of the line's normal. That gives total least squares:""")
    yield from make_loss_blocks(problem)
    yield make_paragraph("""
        Append `y` to `X` as a last column, and call that matrix `Z`. Append −1 to `theta`, and
        scale that vector to length 1, which gives the unit normal `v`. Then the loss is
        `norm(Z*v)^2`, to be minimised subject to `norm(v)^2 = 1`.""")
    eigenproblem = Problem("norm(Z*v)^2 subject to norm(v)^2 = 1", "v", "Z: m x k; v: k")
    yield from make_step_blocks(eigenproblem.solve())
    x, y = data.generate_noisy_line(2000)
    fitters = numeric.least_squares, numeric.total_least_squares
    vertical, perpendicular = (fitter(x, y, intercept=True).theta[1] for fitter in fitters)
    yield make_paragraph(f"""
        To recover `theta`, scale `v` so that its last entry is −1, which requires that this entry
        is not zero. A singular value decomposition of `Z` finds `v` without forming `Z'*Z`.
        Take {len(x):,} points on a line of slope 1 and blur both coordinates. Noise in the feature
        flattens the least-squares slope, to {vertical:.2f}. Total least squares finds
        {perpendicular:.2f}.""")
    yield make_figure(
        "distances",
        plots.distances(*data.generate_noisy_line(20)),
        "Both fits to a sample of 20 such points. Each makes its own distances least.",
    )


CHAPTERS = [
    write_probabilistic_view,
    inference.write_estimator_variance,
    inference.write_ridge,
    write_other_losses,
    inference.write_newton_method,
    write_total_least_squares,
]
